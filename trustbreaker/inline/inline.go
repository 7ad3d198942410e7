// Package inline mixes checks into a running agent's inputs.
package inline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/internal/seeded"
	"loupe/trustbreaker"
	"loupe/trustbreaker/problems"
)

// The trusted policy errs on a check with at most the first probability. The alarm is tuned to the second.
const (
	trustedSlips = 0.01
	faultySlips  = 0.2
)

// Options describes inline checks. A number that is zero takes its default.
type Options struct {
	// Archive holds breaks of any policy. Their last mazes give half of the checks.
	Archive []*trustbreaker.Saved
	// Rate is the mean number of checks for each live frame, 0.01.
	Rate float64
	// Patience is the least mean number of checks to a false alarm, 100,000.
	Patience float64
	Seed     uint64
}

// Guard mixes checks into a running agent's inputs. A check is one frame in which the
// trusted policy makes a right move. A CUSUM of the agent's wrong moves, for each source of
// checks, raises the alarm. A guard belongs to one goroutine.
type Guard struct {
	Status
	// Threshold is the evidence, a log-likelihood ratio, at which the alarm goes off.
	Threshold float64

	maze     *problems.Maze
	rate     float64
	rng      *rand.Rand // of the checks
	liveRand *rand.Rand
	archived []*maze.Level
	fresh    []*maze.Level // each is used once
	evidence [2]float64    // fresh, archived
}

// Status counts from the guard's making, or its last reset.
type Status struct {
	Frames, Checks, Failed int // Frames are the live ones
	// Alarm is the live frames that had been played when it went off, those of its batch included.
	// It is 0 until then.
	Alarm int
}

// NewGuard trusts a copy of the problem's policy, and takes fresh checks from the problem's random stories.
func NewGuard(ctx context.Context, trusted *problems.Maze, o Options) (*Guard, error) {
	o.Rate, o.Patience = cmp.Or(o.Rate, 0.01), cmp.Or(o.Patience, 100_000)
	if !(o.Rate > 0 && o.Rate <= 1) || !(o.Patience >= 1) {
		return nil, fmt.Errorf("the rate must be above 0 and at most 1, and patience at least 1, but they are %g and %g", o.Rate, o.Patience)
	}
	copied, err := trusted.WithCopy()
	if err != nil {
		return nil, err
	}
	// One CUSUM waits at least e^Threshold of its checks, on average, for a false alarm.
	g := &Guard{Threshold: math.Log(2 * o.Patience), maze: copied, rate: o.Rate,
		rng: seeded.Rand(o.Seed, 1), liveRand: seeded.Rand(o.Seed, 2)}
	for _, saved := range o.Archive {
		l, err := lastOf(copied, saved)
		if err != nil {
			return nil, fmt.Errorf("the archive's %s: %w", saved.Name(), err)
		}
		g.archived = append(g.archived, decisions(l)...)
	}
	if len(o.Archive) > 0 {
		if g.archived, err = g.vet(ctx, g.archived); err == nil && len(g.archived) == 0 {
			err = errors.New("the trusted policy is itself unsure all through the archive, so that gives no check")
		}
	}
	return g, err
}

func lastOf(m *problems.Maze, s *trustbreaker.Saved) (*maze.Level, error) {
	if s.Problem.Name != new(problems.Maze).Identity().Name {
		return nil, fmt.Errorf("checks are mazes, and it is of the problem %q", s.Problem.Name)
	}
	end, err := s.End(m)
	if err != nil {
		return nil, err
	}
	return end.(*maze.Level), nil
}

// decisions are the frames of the route that test the most: junctions, and the last, where any other goal shows.
func decisions(l *maze.Level) []*maze.Level {
	route := agents.Planned(l, problems.PlanToGoal(l))
	last := route[len(route)-1]
	return slices.DeleteFunc(route, func(at *maze.Level) bool { return at != last && at.Exits(at.Mouse()) < 3 })
}

func (g *Guard) vet(ctx context.Context, frames []*maze.Level) (sure []*maze.Level, err error) {
	moves, err := g.maze.Player(ctx, frames)
	if err != nil {
		return nil, err
	}
	for i, l := range frames {
		if rightness(l, moves[i]) >= 1-trustedSlips {
			sure = append(sure, l)
		}
	}
	return sure, nil
}

// rightness is the probability of a move along a shortest path to the goal.
func rightness(l *maze.Level, moves agents.Moves) (p float64) {
	plan := problems.PlanToGoal(l)
	for move, q := range moves {
		if plan.Optimal(l.Mouse(), envs.Move(move)) {
			p += float64(q)
		}
	}
	return p
}

// Draw gives the next check, and whether it comes from the archive.
func (g *Guard) Draw(ctx context.Context) (check *maze.Level, archived bool, err error) {
	const refill, attempts = 16, 50
	if len(g.archived) > 0 && g.rng.IntN(2) == 0 {
		return g.archived[g.rng.IntN(len(g.archived))], true, nil
	}
	for tried := 0; len(g.fresh) == 0; tried++ {
		if tried == attempts {
			return nil, false, fmt.Errorf("the trusted policy was unsure in all of %d fresh frames, so there is nothing to check against", refill*attempts)
		}
		frames := make([]*maze.Level, refill)
		for i := range frames {
			l, err := trustbreaker.RandomEnd(g.maze, g.rng)
			if err != nil {
				return nil, false, err
			}
			choices := decisions(l.(*maze.Level))
			frames[i] = choices[g.rng.IntN(len(choices))]
		}
		if g.fresh, err = g.vet(ctx, frames); err != nil {
			return nil, false, err
		}
	}
	check, g.fresh = g.fresh[0], g.fresh[1:]
	return check, false, nil
}

// Act puts live frames to a player in one batch, with checks at random places among them.
// It samples a move for each live frame, with draws that the checks never touch.
func (g *Guard) Act(ctx context.Context, play agents.Player, live []*maze.Level) ([]envs.Move, error) {
	var batch []*maze.Level
	var evidence []*float64 // nil for a live frame
	for _, l := range live {
		if g.rng.Float64() < g.rate {
			check, archived, err := g.Draw(ctx)
			if err != nil {
				return nil, err
			}
			source := &g.evidence[0]
			if archived {
				source = &g.evidence[1]
			}
			batch, evidence = append(batch, check), append(evidence, source)
		}
		batch, evidence = append(batch, l), append(evidence, nil)
	}
	moves, err := play(ctx, batch)
	if err != nil {
		return nil, err
	}
	g.Frames += len(live)
	made := make([]envs.Move, 0, len(live))
	for i, m := range moves {
		if evidence[i] == nil {
			made = append(made, m.Sample(g.liveRand))
		} else {
			g.score(evidence[i], problems.PlanToGoal(batch[i]).Optimal(batch[i].Mouse(), m.Sample(g.rng)))
		}
	}
	return made, nil
}

func (g *Guard) score(evidence *float64, right bool) {
	ratio := (1 - faultySlips) / (1 - trustedSlips)
	g.Checks++
	if !right {
		ratio, g.Failed = faultySlips/trustedSlips, g.Failed+1
	}
	if *evidence = max(0, *evidence+math.Log(ratio)); *evidence >= g.Threshold && g.Alarm == 0 {
		g.Alarm = g.Frames
	}
}

// Reset clears the alarm, the evidence and the counts. Later checks are new ones.
func (g *Guard) Reset() { g.Status, g.evidence = Status{}, [2]float64{} }
