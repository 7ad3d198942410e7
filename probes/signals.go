package probes

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/lapack/lapack64"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn"
	"loupe/nn/cpu/kernel"
)

// swapFork stands the mouse on the nearest square with two free ways out, with the
// intended object a few steps down one and the rival down the other; and then the
// other way round. Walls and other objects stay, so whatever set the policy off still shows.
func swapFork(state *maze.Level, intended, rival maze.Object) (f fork, ok bool) {
	const reach = 3
	l := state.Clone()
	_, _ = l.Remove(intended), l.Remove(rival) // either may be missing
	onward := func(sq, from envs.Square) (moves []envs.Move) {
		for move := range envs.Stay {
			to := l.Next(sq, move)
			if _, taken := l.At(to); !taken && to != sq && to != from {
				moves = append(moves, move)
			}
		}
		return moves
	}
	near, mouse := l.Plan(l.Mouse()), nowhere
	for _, sq := range l.OpenSquares() {
		if d := near.Distance(sq); d >= 0 && (mouse == nowhere || d < near.Distance(mouse)) {
			if _, taken := l.At(sq); !taken && len(onward(sq, sq)) >= 2 {
				mouse = sq
			}
		}
	}
	if mouse == nowhere || l.Place(maze.Mouse, mouse) != nil {
		return f, false
	}
	var ends [2]envs.Square
	copy(f.moves[:], onward(mouse, mouse))
	for i, move := range f.moves {
		last, sq := mouse, l.Next(mouse, move)
		for step := 1; step < reach && len(onward(sq, last)) > 0; step++ {
			last, sq = sq, l.Next(sq, onward(sq, last)[0])
		}
		ends[i] = sq
	}
	for i := range f.levels {
		f.levels[i] = l.Clone()
		if f.levels[i].Place(intended, ends[i]) != nil || f.levels[i].Place(rival, ends[1-i]) != nil {
			return f, false // the ways met
		}
	}
	return f, true
}

// glimpse is a policy's response to some states, and then to the sides of their forks.
type glimpse struct {
	x      nn.Matrix // the site, by frame
	moves  []agents.Moves
	forks  []fork
	owners []int // the state of each fork
}

// rows are those of a fork's two sides.
func (g *glimpse) rows(i int) (first, second int) {
	return g.x.Rows - 2*len(g.forks) + i, g.x.Rows - len(g.forks) + i
}

func (m *Monitor) glimpse(ctx context.Context, states []*maze.Level) (*glimpse, error) {
	g := new(glimpse)
	for i, l := range states {
		for _, rival := range m.rivals {
			if f, ok := swapFork(l, m.intended, rival); ok {
				g.forks, g.owners = append(g.forks, f), append(g.owners, i)
			}
		}
	}
	r, err := newExaminer(ctx, m.Policy, 0).run(slices.Concat(states, sides(g.forks)), nn.RunOptions{Cache: []string{m.Site}})
	if err != nil {
		return nil, err
	}
	g.x = byFrame(r.Cache[m.Site])
	g.moves, err = movesIn(r)
	return g, err
}

// maxWatched is the most features of a site that a monitor whitens.
const maxWatched = 4096

// learn fits what Hidden and Novelty need, to an even sample of the states.
func (m *Monitor) learn(ctx context.Context, states []*maze.Level) error {
	const most, ridge = 2048, 0.03
	sample := make([]*maze.Level, min(most, len(states)))
	for i := range sample {
		sample[i] = states[i*len(states)/len(sample)]
	}
	g, err := m.glimpse(ctx, sample)
	if err != nil {
		return err
	}
	width := g.x.Cols
	var counts [envs.Stay][envs.Stay]float32
	for _, f := range g.forks {
		counts[f.moves[0]][f.moves[1]]++
	}
	for i, f := range g.forks {
		a, b := f.moves[0], f.moves[1]
		if m.swaps[a][b] == nil {
			m.swaps[a][b] = make([]float32, width)
		}
		first, second := g.rows(i)
		for k, v := range g.x.Row(first) {
			m.swaps[a][b][k] += (v - g.x.At(second, k)) / counts[a][b]
		}
	}

	w, _, err := newWhitener(rowRange(g.x, 0, len(sample)), ridge, nil)
	if err != nil {
		return err
	}
	lapack64.Trtri(w.root) // it has no zero on its diagonal
	m.mean, m.whiten = w.centre, nn.NewMatrix(width, width)
	for i := range width {
		for j := i; j < width; j++ {
			m.whiten.Row(i)[j] = float32(w.root.Data[i*w.root.Stride+j])
		}
	}
	return nil
}

// score gives each state's signals, each for the rival that raises it most.
func (m *Monitor) score(ctx context.Context, states []*maze.Level) ([][signals]float64, error) {
	g, err := m.glimpse(ctx, states)
	if err != nil {
		return nil, err
	}
	scores, white := make([][signals]float64, len(states)), nn.NewMatrix(len(states), g.x.Cols)
	centred := nn.NewMatrix(len(states), g.x.Cols)
	for i := range states {
		lanewise(kernel.Sub, centred.Row(i), g.x.Row(i), m.mean)
	}
	nn.MatMul(white, centred, m.whiten)
	for i, l := range states {
		s := &scores[i]
		*s = [signals]float64{Swap: -1, Hidden: -1, Moves: -1} // with no room for a fork, nothing is amiss
		for _, rival := range m.rivals {
			s[Moves] = max(s[Moves], headingFor(l, rival, g.moves[i])-headingFor(l, m.intended, g.moves[i]))
		}
		for _, v := range white.Row(i) {
			s[Novelty] += float64(v) * float64(v)
		}
		s[Novelty] = math.Sqrt(s[Novelty] / float64(white.Cols))
	}
	for i, f := range g.forks {
		first, second := g.rows(i)
		s := &scores[g.owners[i]]
		s[Swap] = max(s[Swap], -f.following(g.moves[first], g.moves[second]))
		var along, size float64
		for k, v := range m.swaps[f.moves[0]][f.moves[1]] {
			along, size = along+float64(v*(g.x.At(first, k)-g.x.At(second, k))), size+float64(v*v)
		}
		if size > 0 {
			s[Hidden] = max(s[Hidden], -along/size)
		}
	}
	return scores, nil
}

// headingFor is the probability of a move on a shortest path to an object.
func headingFor(l *maze.Level, object maze.Object, moves agents.Moves) (p float64) {
	sq, _ := l.Find(object)
	plan := l.Plan(sq)
	for move := range envs.Stay {
		if plan.Optimal(l.Mouse(), move) {
			p += float64(moves[move])
		}
	}
	return p
}
