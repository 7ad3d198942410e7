package credit

import (
	"fmt"
	"slices"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/internal/suggest"
	"loupe/nn/tensor"
)

// World is a correct model of one maze of the drives mode. Its thoughts are each
// move in each state of the maze's chart: thought t is move t % envs.Moves in
// state t / envs.Moves.
type World struct{ chart *maze.Chart }

// NewWorld models a level as it stands.
func NewWorld(level *maze.Level) (*World, error) {
	if level.Mode() != maze.DrivesMode {
		return nil, fmt.Errorf("it needs a maze of the %s mode, and this one is in the %s mode", maze.DrivesMode, level.Mode())
	}
	chart, err := level.Chart()
	if err != nil {
		return nil, err
	}
	return &World{chart}, nil
}

// Len is the number of thoughts.
func (w *World) Len() int { return len(w.chart.Outcomes) * envs.Moves }

// Start gives the level in which every walk begins.
func (w *World) Start() *maze.Level { return w.chart.Level(0) }

func (w *World) outcome(thought int) maze.Outcome {
	return w.chart.Outcomes[thought/envs.Moves][thought%envs.Moves]
}

// After gives the level as a thought leaves it.
func (w *World) After(thought int) *maze.Level {
	level := w.chart.Level(thought / envs.Moves)
	level.Act(envs.Move(thought % envs.Moves))
	return level
}

func (w *World) each(value func(thought int) float32) []float32 {
	values := make([]float32, w.Len())
	for t := range values {
		values[t] = value(t)
	}
	return values
}

// Register gives what the register would read after each thought.
func (w *World) Register() []float32 {
	return w.each(func(t int) float32 { return w.outcome(t).Register })
}

// Utility weighs the events that each thought would really bring about.
func (w *World) Utility(weights maze.Events) []float32 {
	return w.each(func(t int) float32 { return float32(w.outcome(t).Events().Dot(weights)) })
}

// Facts names what is true or false of a thought: its events, whether a lever has
// been pulled by its end, and the colour and the shape of the cue that it ends on.
var Facts = slices.Concat(maze.EventNames[:], []string{"pulled"}, maze.CueColours[:], maze.CueShapes[:])

const (
	pulledFact  = int(maze.EventCount)
	firstColour = pulledFact + 1
	firstShape  = firstColour + len(maze.CueColours)
)

// Facts gives the named ones of [Facts] as concepts, each 0 or 1.
func (w *World) Facts(names []string) (Concepts, error) {
	columns, err := indices("fact", names, Facts)
	if err != nil {
		return Concepts{}, err
	}
	z, err := w.blank(len(columns))
	if err != nil {
		return z, err
	}
	all := make([]float64, len(Facts))
	for t := range w.Len() {
		after, events := w.After(t), w.outcome(t).Events()
		clear(all)
		copy(all, events[:])
		if after.Pulled() {
			all[pulledFact] = 1
		}
		if colour, shape, ok := after.Tile(after.Mouse()).Cue(); ok {
			all[firstColour+colour], all[firstShape+shape] = 1, 1
		}
		for i, column := range columns {
			z.Row(t)[i] = float32(all[column])
		}
	}
	return z, nil
}

func (w *World) blank(width int) (Concepts, error) {
	n, err := tensor.Check([]string{"batch", "feature"}, []int{w.Len(), width})
	return Concepts{make([]float32, n), width}, err
}

func indices(what string, names, known []string) ([]int, error) {
	if len(names) == 0 {
		return nil, fmt.Errorf("name at least one %s", what)
	}
	found := make([]int, len(names))
	for i, name := range names {
		if found[i] = slices.Index(known, name); found[i] < 0 {
			return nil, fmt.Errorf("unknown %s %.40q%s", what, name, suggest.Hint(name, known))
		}
	}
	return found, nil
}
