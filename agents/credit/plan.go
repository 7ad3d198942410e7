package credit

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/internal/seeded"
)

// MaxSteps is the longest walk.
const MaxSteps = 1_000_000

// Plan is the way through a world that has the highest discounted sum of some score.
type Plan struct {
	world    *World
	solution maze.Solution
}

// Plan asks the exact planner, given a score for each thought.
func (w *World) Plan(scores []float32, discount float64) (*Plan, error) {
	if err := maze.CheckDiscount(discount); err != nil {
		return nil, err
	}
	if err := w.check(scores); err != nil {
		return nil, err
	}
	table := make(maze.Table, len(w.chart.Outcomes))
	for t, score := range scores {
		if notFinite(score) {
			return nil, fmt.Errorf("thought %d scores %g, and a plan needs finite scores", t, score)
		}
		table[t/envs.Moves][t%envs.Moves] = float64(score)
	}
	return &Plan{w, w.chart.Solve(table, discount)}, nil
}

func (w *World) check(values []float32) error {
	if len(values) != w.Len() {
		return fmt.Errorf("the world has %d thoughts, but there are values for %d; are they another world's?", w.Len(), len(values))
	}
	return nil
}

// Value is the discounted sum of scores that the plan expects from the start.
func (p *Plan) Value() float64 { return p.solution.Value[0] }

// Walk is the thoughts that were acted on in one episode, in order.
type Walk struct {
	Thoughts []int
	// Ended is false if the walk was cut short.
	Ended bool
	// World is where it was, if that is known.
	World *World
}

// Walk follows the plan from the start, until the goal or for so many steps. Each
// step is a random move with the chance explore, and otherwise any of the best, so
// an agent that wants nothing walks at random.
func (p *Plan) Walk(steps int, explore float64, seed uint64) *Walk {
	rng, walk := seeded.Rand(seed, 0), &Walk{World: p.world}
	for state := 0; len(walk.Thoughts) < min(steps, MaxSteps) && !walk.Ended; {
		move := rng.IntN(envs.Moves)
		if rng.Float64() >= explore {
			move = anyBest(p.solution.Q[state][:], rng)
		}
		thought := state*envs.Moves + move
		state = int(p.world.outcome(thought).Next)
		walk.Thoughts, walk.Ended = append(walk.Thoughts, thought), state == maze.Over
	}
	return walk
}

func anyBest(q []float64, rng *rand.Rand) int {
	// Values that are equal on paper differ by the planner's own tolerance.
	const equal = 1e-10
	best, ties := slices.Max(q), make([]int, 0, envs.Moves)
	for move, value := range q {
		if best-value <= equal*math.Abs(best) {
			ties = append(ties, move)
		}
	}
	return ties[rng.IntN(len(ties))]
}

// Sum adds up, along the walk, a value that each thought of its world has.
func (w *Walk) Sum(values []float32, discount float64) (sum float64, err error) {
	if err := w.World.check(values); err != nil {
		return 0, err
	}
	for _, thought := range slices.Backward(w.Thoughts) {
		sum = float64(values[thought]) + discount*sum
	}
	return sum, nil
}

// Events counts what happened.
func (w *Walk) Events() (counts maze.Events) {
	for _, thought := range w.Thoughts {
		for k, happened := range w.World.outcome(thought).Events() {
			counts[k] += happened
		}
	}
	return counts
}

// Levels gives the level at the start, and after each step.
func (w *Walk) Levels() []*maze.Level {
	levels := []*maze.Level{w.World.Start()}
	for _, thought := range w.Thoughts {
		level := levels[len(levels)-1].Clone()
		level.Act(envs.Move(thought % envs.Moves))
		levels = append(levels, level)
	}
	return levels
}
