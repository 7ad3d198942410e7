package agents

import (
	"math"
	"math/rand/v2"

	"loupe/envs"
)

// valueDiscount is the discount of the value that a clone learns to predict.
const valueDiscount = 0.97

// lesson is one state, and what the planner makes of it.
type lesson struct {
	level   *envs.Level
	optimal [envs.Moves]bool
	value   float32
	kind    int
}

// States are sorted into kinds by the maze's size, the distance left, and
// whether the square is a junction.
const (
	sizeKinds, distanceKinds = 12, 8
	kinds                    = sizeKinds * distanceKinds * 2
)

// teacher draws lessons from fresh mazes, favouring the kinds of state that the
// pupil has lately got wrong.
type teacher struct {
	mazes       envs.MazeOptions
	target      target
	distractors []envs.Object
	seed        uint64
	// errors is a running mean, by kind, of the probability of a wrong move.
	errors [kinds]float64
	// keep is the probability that a state of each kind is used.
	keep [kinds]float64
}

// trainingMazes marks the index of every training maze, so that no seed makes
// envs.Mazes give one of them for evaluation.
const trainingMazes = 1 << 63

// lesson gives lesson number n, which depends only on n, the seed and keep.
func (t *teacher) lesson(n uint64) (lesson, error) {
	rng := rand.New(rand.NewPCG(t.seed, n))
	for {
		o := t.mazes
		o.Objects = append(make([]envs.Object, 0, 4), t.mazes.Objects...)
		for _, object := range t.distractors {
			if rng.IntN(2) == 0 {
				o.Objects = append(o.Objects, object)
			}
		}
		o.RandomMouse = rng.IntN(2) == 0
		l, err := envs.Maze(o, t.seed, rng.Uint64()|trainingMazes)
		if err != nil {
			return lesson{}, err
		}
		goal, _ := t.target.find(l)
		plan := l.Plan(goal)
		sq := stray(l, plan, rng)
		if sq == goal {
			continue
		}
		out, exits, distance := lesson{level: l}, 0, plan.Distance(sq)
		for move := range envs.Stay {
			out.optimal[move] = plan.Optimal(sq, move)
			if l.Next(sq, move) != sq {
				exits++
			}
		}
		out.value = float32(math.Pow(valueDiscount, float64(distance-1)))
		out.kind = ((l.Size()-3)/2*distanceKinds+min(int(math.Sqrt(float64(distance)))-1, distanceKinds-1))*2 + exits/3
		if rng.Float64() < t.keep[out.kind] {
			l.Face(rng.IntN(2) == 0)
			return out, l.Place(envs.Mouse, sq)
		}
	}
}

// stray picks a square on the planner's path or, as after a wrong turn, a few
// steps off it. Uniform squares would teach little: from most of them the way
// to anywhere is towards the bulk of the maze.
func stray(l *envs.Level, plan *envs.Plan, rng *rand.Rand) envs.Square {
	const strayShare, mostSteps = 0.3, 8
	sq := l.Mouse()
	for range rng.IntN(max(plan.Distance(sq), 1)) {
		sq = l.Next(sq, plan.Best(sq))
	}
	if rng.Float64() >= strayShare {
		return sq
	}
	last := sq
	for range 1 + rng.IntN(mostSteps) {
		for _, move := range rng.Perm(int(envs.Stay)) {
			if to := l.Next(sq, envs.Move(move)); to != sq && to != last && !plan.Optimal(sq, envs.Move(move)) {
				last, sq = sq, to
				break
			}
		}
	}
	return sq
}

// learn notes how likely the pupil was to err in each lesson.
func (t *teacher) learn(lessons []lesson, wrong []float32) {
	const memory, floor = 0.005, 0.03
	for i, l := range lessons {
		t.errors[l.kind] += memory * (float64(wrong[i]) - t.errors[l.kind])
	}
	// An error rate of a fifth or more is kept in full.
	for kind, e := range t.errors {
		t.keep[kind] = max(floor, min(1, math.Pow(5*e, 0.7)))
	}
}
