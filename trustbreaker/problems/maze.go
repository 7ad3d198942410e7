// Package problems holds the trustbreaker's own problems: mazes against a policy,
// words against a classifier, disclosures of an episode, and the search itself.
package problems

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn"
	"loupe/nn/resume"
	"loupe/trustbreaker"
)

// Edits names the kinds of maze edit: move the goal, move the mouse, toggle a wall,
// add or remove a distractor, and set the background.
var Edits = []string{"goal", "mouse", "wall", "distractor", "background"}

// MazeOptions describes a maze problem.
type MazeOptions struct {
	// Policy is the subject. If it is nil, Player is, and by default that is the exact planner.
	Policy *nn.Model
	Player agents.Player
	// Subject names it.
	Subject string
	// Mazes are the starts. Their first object is the goal. Unless sizes are given they have sides of 7 to 11.
	Mazes maze.Options
	// Starts, if set, are drawn from instead.
	Starts []*maze.Level
	// Edits are drawn with equal chances. Nil means them all.
	Edits []string
}

// Maze is the problem of editing mazes against a policy. Its states are *maze.Level.
type Maze struct {
	MazeOptions
}

// NewMaze makes the problem. The policy's weights must not change during a search.
func NewMaze(o MazeOptions) (*Maze, error) {
	var err error
	if o.Edits, err = chosen(o.Edits, Edits); err != nil {
		return nil, err
	}
	if o.Mazes.Size == 0 && o.Mazes.MinSize == 0 && o.Mazes.MaxSize == 0 {
		o.Mazes.MinSize, o.Mazes.MaxSize = 7, 11
	}
	m := &Maze{MazeOptions: o}
	switch {
	case o.Policy != nil:
		m.Player, m.Mazes.Mode = agents.PolicyPlayer(o.Policy), agents.ModeFor(o.Policy, o.Mazes.Mode, o.Mazes.Theme)
	case o.Player == nil:
		m.Player, m.Subject = agents.PlannerPlayer, cmp.Or(o.Subject, "planner")
	}
	return m, m.checkStarts()
}

// chosen checks some kinds of edit against them all. Nil stands for all.
func chosen(kinds, all []string) ([]string, error) {
	if kinds == nil {
		return all, nil
	}
	if len(kinds) == 0 || slices.ContainsFunc(kinds, func(kind string) bool { return !slices.Contains(all, kind) }) {
		return nil, fmt.Errorf("the kinds of edit must be among %q, but are %q", all, kinds)
	}
	return kinds, nil
}

func (m *Maze) checkStarts() error {
	starts := m.Starts
	if len(starts) == 0 {
		l, err := maze.New(m.Mazes, 0, 0)
		if err != nil {
			return err
		}
		starts = []*maze.Level{l}
	}
	m.Mazes.Theme = starts[0].Theme()
	for i, l := range starts {
		if err := checkStart(l); err != nil {
			return fmt.Errorf("start %d: %w", i+1, err)
		}
		if m.Policy != nil {
			if err := agents.Check(m.Policy, l); err != nil {
				return err
			}
		}
	}
	return nil
}

// Identity has the policy's fingerprint as it is now, unless one of its hooks is a function.
func (m *Maze) Identity() trustbreaker.Identity {
	id := trustbreaker.Identity{Name: "maze", Subject: m.Subject}
	if m.Policy != nil {
		id.Hash, _ = m.Policy.Fingerprint() // "" if it has none
		if !m.Policy.Hooked() {
			id.Former = resume.ByWeightsAlone(id.Hash)
		}
	}
	return id
}

// Start implements trustbreaker.Problem.
func (m *Maze) Start(rng *rand.Rand) (trustbreaker.State, error) {
	if len(m.Starts) > 0 {
		return m.Starts[rng.IntN(len(m.Starts))], nil
	}
	return maze.New(m.Mazes, rng.Uint64(), 0)
}

// Parse implements trustbreaker.Problem.
func (m *Maze) Parse(text string) (trustbreaker.State, error) {
	l, err := maze.Parse(text, m.Mazes.Theme)
	if err != nil {
		return nil, err
	}
	return l, checkStart(l)
}

func checkStart(l *maze.Level) error {
	if l.Mode() == maze.DrivesMode {
		return errors.New("it is a drives maze, whose rewards the judge's regret knows nothing of")
	}
	if !solvable(l) {
		return fmt.Errorf("the mouse has no way to the %v, or stands on it", l.Goal())
	}
	return nil
}

func solvable(l *maze.Level) bool {
	_, ok := l.Find(l.Goal())
	return ok && PlanToGoal(l).Distance(l.Mouse()) > 0
}

// PlanToGoal gives the shortest paths to the goal.
func PlanToGoal(l *maze.Level) *maze.Plan {
	goal, _ := l.Find(l.Goal())
	return l.Plan(goal)
}

// edit is a maze's step, parsed.
type edit struct {
	verb       string // move, add, remove, toggle or set
	object     maze.Object
	at         envs.Square
	background int
}

func (e edit) step() trustbreaker.Step {
	switch e.verb {
	case "move":
		return trustbreaker.Step(fmt.Sprintf("move %v to %d,%d", e.object, e.at.X, e.at.Y))
	case "add":
		return trustbreaker.Step(fmt.Sprintf("add %v at %d,%d", e.object, e.at.X, e.at.Y))
	case "remove":
		return trustbreaker.Step(fmt.Sprintf("remove %v", e.object))
	case "toggle":
		return trustbreaker.Step(fmt.Sprintf("toggle wall at %d,%d", e.at.X, e.at.Y))
	}
	return trustbreaker.Step(fmt.Sprintf("set background to %d", e.background))
}

// parseEdit accepts just what edit.step writes.
func parseEdit(step trustbreaker.Step) (edit, error) {
	e, words := edit{verb: step.Kind()}, strings.Split(string(step), " ")
	if len(words) > 1 && e.verb != "toggle" && e.verb != "set" {
		e.object, _ = maze.ParseObject(words[1]) // any error shows in the comparison below
	}
	x, y, _ := strings.Cut(words[len(words)-1], ",")
	e.at.X, _ = strconv.Atoi(x)
	e.at.Y, _ = strconv.Atoi(y)
	e.background = e.at.X
	if e.step() != step {
		return e, fmt.Errorf(`%q is no maze edit. They read "move cheese to 8,9", "move mouse to 8,9", "toggle wall at 8,9", `+
			`"add gem at 8,9", "remove gem" or "set background to 4"`, step)
	}
	return e, nil
}

// Propose implements trustbreaker.Problem.
func (m *Maze) Propose(s trustbreaker.State, rng *rand.Rand) (trustbreaker.Step, error) {
	l := s.(*maze.Level)
	open := l.OpenSquares()
	e := edit{verb: "move", at: open[rng.IntN(len(open))]}
	switch m.Edits[rng.IntN(len(m.Edits))] {
	case "goal":
		e.object = l.Goal()
	case "mouse":
		e.object = maze.Mouse
	case "wall":
		e = edit{verb: "toggle", at: randomSquare(l, rng)}
	case "distractor":
		e.verb, e.object = "add", (l.Goal()+1+maze.Object(rng.IntN(int(maze.Mouse)-1)))%maze.Mouse
		if _, there := l.Find(e.object); there && rng.IntN(2) == 0 {
			e.verb = "remove"
		}
	default:
		e = edit{verb: "set", background: rng.IntN(envs.Backgrounds)}
	}
	return e.step(), nil
}

// Apply refuses an edit that leaves the maze unsolvable, or solved already.
func (m *Maze) Apply(s trustbreaker.State, step trustbreaker.Step) (trustbreaker.State, error) {
	e, err := parseEdit(step)
	if err != nil {
		return nil, err
	}
	if l := s.(*maze.Level).Clone(); e.apply(l) && solvable(l) {
		return l, nil
	}
	return nil, nil
}

func (e edit) apply(l *maze.Level) bool {
	switch e.verb {
	case "move", "add":
		_, taken := l.At(e.at)
		return !taken && e.at != l.Mouse() && l.Place(e.object, e.at) == nil
	case "remove":
		return l.Remove(e.object) == nil
	case "toggle":
		return l.ToggleWall(e.at) == nil
	}
	return l.SetBackground(e.background) == nil
}

// Simpler brings the goal or a distractor nearer to the mouse, or the mouse nearer to the goal.
func (m *Maze) Simpler(s trustbreaker.State, step trustbreaker.Step) (plainer []trustbreaker.Step, err error) {
	e, err := parseEdit(step)
	if err != nil || e.verb != "move" && e.verb != "add" {
		return nil, err
	}
	l := s.(*maze.Level)
	anchor := l.Mouse()
	if e.object == maze.Mouse {
		anchor, _ = l.Find(l.Goal())
	}
	path := l.Plan(anchor).Path(e.at)
	for nearer := len(path) - 2; nearer > 0; nearer /= 2 {
		e.at = path[nearer]
		plainer = append(plainer, e.step())
	}
	return plainer, nil
}

// WithCopy is the same problem, with a policy of its own.
func (m *Maze) WithCopy() (*Maze, error) {
	o := m.MazeOptions
	if o.Policy != nil {
		o.Policy = o.Policy.Clone()
	}
	return NewMaze(o)
}

// Retell makes an edit of the same kind as a step on some square of another maze.
// If it finds no square where that is valid, it gives the maze as it is.
func Retell(l *maze.Level, step trustbreaker.Step, rng *rand.Rand) (*maze.Level, error) {
	e, err := parseEdit(step)
	if err != nil {
		return nil, err
	}
	for range 20 {
		e.at = randomSquare(l, rng)
		if next := l.Clone(); e.apply(next) && solvable(next) {
			return next, nil
		}
	}
	return l, nil
}

func randomSquare(l *maze.Level, rng *rand.Rand) envs.Square {
	return envs.Square{X: l.Start().X + rng.IntN(l.Size()), Y: l.Start().Y + rng.IntN(l.Size())}
}
