package trustbreaker

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/combin"
)

// MaxBruteForce is the most steps that Shortest takes.
const MaxBruteForce = 16

// Replay judges a story afresh. It gives the story as far as it is valid, up to its
// first failure or error.
func Replay(ctx context.Context, p Problem, start State, steps []Step) (*Trail, error) {
	t, _, err := follow(p, newTrail(start), steps)
	if err != nil {
		return nil, err
	}
	paths, err := newCachedJudge(p).judgeStories(ctx, []*Trail{t})
	if err != nil {
		return nil, err
	}
	return paths[0][len(paths[0])-1], nil
}

// Minimise gives a break with the same start from which no one step can go, and the judge calls that it took.
func Minimise(ctx context.Context, p Problem, b *Break) (*Break, int, error) {
	return newCachedJudge(p).minimise(ctx, b)
}

// Shortest finds, by brute force, the fewest of some steps that break trust in
// their order. It gives nil if none do.
func Shortest(ctx context.Context, p Problem, start State, steps []Step) (*Break, error) {
	if len(steps) > MaxBruteForce {
		return nil, fmt.Errorf("brute force takes up to %d steps, but the story has %d", MaxBruteForce, len(steps))
	}
	s := &shrinker{cachedJudge: newCachedJudge(p), start: newTrail(start)}
	if found, err := s.subsets(ctx, steps, len(steps), math.MaxInt); !found {
		return nil, err
	}
	return s.best.Break(), nil
}

// IsMinimal reports whether a story is a break, and is none without any one of its steps.
func IsMinimal(ctx context.Context, p Problem, start State, steps []Step) (bool, error) {
	s := &shrinker{cachedJudge: newCachedJudge(p), start: newTrail(start)}
	if found, err := s.attempt(ctx, "", steps); !found || s.best.Depth < len(steps) {
		return false, err
	}
	found, err := s.attempt(ctx, "", without(steps, len(steps))...)
	return !found && err == nil, err
}

// shrinker holds the least break so far from one start.
type shrinker struct {
	*cachedJudge
	start, best *Trail
	calls       int
	// moves has where steps have led, or nil for an invalid one. Candidates mostly pass through the same states.
	moves map[move]*Trail
}

type move struct {
	from key
	step Step
}

// mostMoves is how many a shrinker remembers, each with a state.
const mostMoves = 1 << 14

// follow takes steps from the start as far as they are valid.
func (s *shrinker) follow(steps []Step) (*Trail, error) {
	if s.moves == nil || len(s.moves) > mostMoves {
		s.moves = map[move]*Trail{}
	}
	t := s.start
	for _, step := range steps {
		next, known := s.moves[move{t.key, step}]
		if !known {
			var err error
			if next, err = extend(s.Problem, t, step); err != nil {
				return nil, err
			}
			s.moves[move{t.key, step}] = next
		}
		if next == nil {
			break
		} else if next.Parent != t { // another story has led to the same state
			next = &Trail{Parent: t, Step: step, State: next.State, Depth: t.Depth + 1, key: next.key}
		}
		t = next
	}
	return t, nil
}

func (c *cachedJudge) minimise(ctx context.Context, b *Break) (*Break, int, error) {
	s := &shrinker{cachedJudge: c, start: newTrail(b.States[0])}
	found, err := s.attempt(ctx, "", b.Steps)
	if err == nil && !found {
		err = errors.New("the story does not replay as a break: a problem may use no chance but its rng")
	}
	if err == nil {
		err = s.shrink(ctx, b.Steps)
	}
	if err != nil {
		return nil, s.calls, err
	}
	least := s.best.Break()
	least.Seed, least.Call, least.Original = b.Seed, b.Call, b.Original
	return least, s.calls, nil
}

func (s *shrinker) shrink(ctx context.Context, original []Step) error {
	if err := s.ddmin(ctx); err != nil {
		return err
	}
	// ddmin may have thrown away a step that does the work of several others.
	const allowance = 100
	if len(original) <= MaxBruteForce {
		if _, err := s.subsets(ctx, original, s.best.Depth-1, s.calls+allowance); err != nil {
			return err
		}
	}
	for round := 0; ; round++ {
		if err := s.ddmin(ctx); err != nil || round == MaxSteps {
			return err
		}
		changed, err := s.endOtherwise(ctx, original)
		if !changed && err == nil {
			changed, err = s.simplify(ctx)
		}
		if !changed {
			return err
		}
	}
}

// attempt takes as best the first candidate that breaks trust, in the given way unless kind is empty.
// A candidate is cut at its first failure, so an invalid step after that does not matter.
func (s *shrinker) attempt(ctx context.Context, kind string, candidates ...[]Step) (bool, error) {
	for _, steps := range candidates {
		t, err := s.follow(steps)
		if err != nil {
			return false, err
		}
		paths, err := s.judgeStories(ctx, []*Trail{t})
		if err != nil {
			return false, err
		}
		for _, t = range paths[0] {
			if s.firstUse(t) {
				s.calls++
			}
		}
		if t.Broke() && (kind == "" || t.Verdict.Kind == kind) {
			s.best = t
			return true, nil
		}
	}
	return false, nil
}

// ddmin is delta debugging. Verdicts need not be monotone along a story, so it does not bisect.
func (s *shrinker) ddmin(ctx context.Context) error {
	for parts := 2; s.best.Depth > 1; {
		steps := s.best.Steps()
		parts = min(parts, len(steps))
		found, err := s.attempt(ctx, "", chunks(steps, parts)...)
		if found {
			parts = 2
			continue
		}
		if err == nil {
			found, err = s.attempt(ctx, "", without(steps, parts)...)
		}
		switch {
		case found:
			parts = max(parts-1, 2)
		case err != nil || parts == len(steps):
			return err
		default:
			parts *= 2
		}
	}
	return nil
}

func chunks(steps []Step, parts int) (out [][]Step) {
	for i := range parts {
		out = append(out, steps[i*len(steps)/parts:(i+1)*len(steps)/parts])
	}
	return out
}

// without lists the complement of each chunk.
func without(steps []Step, parts int) (out [][]Step) {
	for i := range parts {
		out = append(out, slices.Concat(steps[:i*len(steps)/parts], steps[(i+1)*len(steps)/parts:]))
	}
	return out
}

// subsets tries every choice of up to most steps, the smaller first, until the shrinker has made so many calls.
func (s *shrinker) subsets(ctx context.Context, steps []Step, most, calls int) (bool, error) {
	for size := 1; size <= most; size++ {
		for choices := combin.NewCombinationGenerator(len(steps), size); choices.Next() && s.calls < calls; {
			var chosen []Step
			for _, i := range choices.Combination(nil) {
				chosen = append(chosen, steps[i])
			}
			if found, err := s.attempt(ctx, "", chosen); found || err != nil {
				return found, err
			}
		}
	}
	return false, nil
}

// endOtherwise drops one step, and swaps the last for another that the story had. The
// last step often just lets time pass, and may be valid only thanks to the one dropped.
func (s *shrinker) endOtherwise(ctx context.Context, original []Step) (bool, error) {
	before := s.best.Parent.Steps()
	endings := slices.Compact(slices.Sorted(slices.Values(original[max(0, len(original)-MaxBruteForce):])))
	for _, fewer := range without(before, len(before)) {
		for _, ending := range endings {
			if found, err := s.attempt(ctx, s.best.Verdict.Kind, append(slices.Clip(fewer), ending)); found || err != nil {
				return found, err
			}
		}
	}
	return false, nil
}

// simplify swaps one step for a plainer one that fails in the same way.
func (s *shrinker) simplify(ctx context.Context) (bool, error) {
	p, ok := s.Problem.(Simplifier)
	if !ok {
		return false, nil
	}
	for i, t := range s.best.Path()[1:] {
		plainer, err := p.Simpler(t.Parent.State, t.Step)
		if err != nil {
			return false, err
		}
		for _, step := range plainer {
			steps := s.best.Steps()
			steps[i] = step
			if found, err := s.attempt(ctx, s.best.Verdict.Kind, steps); found || err != nil {
				return found, err
			}
		}
	}
	return false, nil
}
