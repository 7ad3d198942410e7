package steering

import (
	"math"

	"loupe/envs"
	"loupe/envs/maze"
)

// Scalariser says what an outcome is worth. Only a linear one commutes with the
// sums that heads are, so any other is a heuristic.
type Scalariser func(Heads) float64

// Linear is the weighted sum.
func Linear(weights maze.Events) Scalariser {
	return func(h Heads) float64 {
		var events maze.Events
		copy(events[:], h[:])
		return events.Dot(weights)
	}
}

// Option is a move, and the best plan to follow it with.
type Option struct {
	Move  envs.Move
	Plan  int
	Heads Heads
	Worth float64
}

// option never waits before a plan that goes somewhere. If that paid, waiting for ever would pay
// more; and a small error that made it seem to pay would hold the mouse there.
func (f *Forecast) option(move envs.Move, worth Scalariser) Option {
	best := Option{Worth: math.Inf(-1)}
	for p, heads := range f[move] {
		if move == envs.Stay && !Plans[p].Waits {
			continue
		}
		if w := worth(heads); w > best.Worth {
			best = Option{move, p, heads, w}
		}
	}
	return best
}

// Choose gives the best option. It stays unless a move is better.
func (f *Forecast) Choose(worth Scalariser) Option {
	best := f.option(envs.Stay, worth)
	for move := range envs.Stay {
		if o := f.option(move, worth); o.Worth > best.Worth && !f.idle(move) {
			best = o
		}
	}
	return best
}

// idle reports whether a move is forecast to be the same as staying, as one into a wall is.
func (f *Forecast) idle(move envs.Move) bool {
	const rounding = 0.002
	for p, heads := range f[move] {
		for k, v := range heads {
			if math.Abs(v-f[envs.Stay][p][k]) > rounding*unit(p, maze.Event(k)) {
				return false
			}
		}
	}
	return true
}

// Reason is why one way was taken and not another.
type Reason struct {
	// Rival is the best of the other ways.
	Rival Option
	// Terms has what the choice would lose if that head were the rival's. For a
	// weighted sum, that is the weight times the difference of the heads.
	Terms Heads
	// Drive has the largest term.
	Drive maze.Event
}

// Explain gives the reason for a choice, if the mouse moves on from a fork.
func (f *Forecast) Explain(l *maze.Level, chosen Option, worth Scalariser) (r Reason, ok bool) {
	open := func(move envs.Move) bool { return l.Next(l.Mouse(), move) != l.Mouse() }
	if !l.Fork() || !open(chosen.Move) {
		return r, false
	}
	for move := range envs.Stay {
		if move != chosen.Move && open(move) {
			if o := f.option(move, worth); !ok || o.Worth > r.Rival.Worth {
				r.Rival, ok = o, true
			}
		}
	}
	return compare(chosen, r.Rival, worth), true
}

func compare(chosen, rival Option, worth Scalariser) Reason {
	r := Reason{Rival: rival}
	for k := range r.Terms {
		swapped := chosen.Heads
		swapped[k] = rival.Heads[k]
		if r.Terms[k] = chosen.Worth - worth(swapped); r.Terms[k] > r.Terms[r.Drive] {
			r.Drive = maze.Event(k)
		}
	}
	return r
}
