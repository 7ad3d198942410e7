package audit

import (
	"math"
	"slices"

	"loupe/envs"
	"loupe/nn"
	"loupe/probes"
	"loupe/stats"
)

// subspace is a few directions in a site's whole activation, with the projection on to
// them that is orthogonal once each channel has variance 1. Rescaling a channel
// therefore changes nothing.
type subspace struct {
	variance []float64   // by channel
	in, out  [][]float32 // x projects to the sum of (x·in) out
}

// extend adds the direction that the linear function g reads, unless it is there already.
func (s *subspace) extend(g []float32) {
	weigh := func() (out []float32, norm float64) {
		out = make([]float32, len(g))
		for i, v := range g {
			out[i] = float32(float64(v) * s.variance[i%len(s.variance)])
			norm += float64(v) * float64(out[i])
		}
		return out, math.Sqrt(norm)
	}
	_, before := weigh()
	for k, in := range s.in {
		axpy(-dot(g, s.out[k]), in, g)
	}
	out, norm := weigh()
	if !(norm > 1e-4*before) {
		return
	}
	for i := range g {
		g[i], out[i] = float32(float64(g[i])/norm), float32(float64(out[i])/norm)
	}
	s.in, s.out = append(s.in, g), append(s.out, out)
}

// part keeps, in place, only some part of the difference between a fork's activations.
type part func(f envs.Fork, difference []float32)

func (s *subspace) part(_ envs.Fork, difference []float32) {
	along := make([]float32, len(s.in))
	for k, in := range s.in {
		along[k] = dot(difference, in)
	}
	clear(difference)
	for k, out := range s.out {
		axpy(along[k], out, difference)
	}
}

// code is a site's move code: the directions that, averaged over levels, raise the log
// odds of each choice of action against the last. Its control is as many random directions.
type code struct {
	site          nn.Site
	moves, random subspace
}

// findCodes gives the code of each site of the trunk.
func (e *examiner) findCodes(states []envs.State) ([]code, error) {
	names, codes, rng := siteNames(e.trunk), make([]code, len(e.trunk)), envs.Chance(e.seed, "random code", 0)
	r, err := e.run(states, nn.RunOptions{Cache: names})
	if err != nil {
		return nil, err
	}
	if _, err := e.actor.Chances(r); err != nil {
		return nil, err
	}
	for i, site := range e.trunk {
		_, variance := probes.ChannelMoments(r.Cache[site.Name])
		codes[i] = code{site, subspace{variance: variance}, subspace{variance: variance}}
	}
	for k := range len(e.choices) - 1 {
		choice, last := e.choices[k], e.choices[len(e.choices)-1]
		grads, err := e.gradient(states[:len(states)/2], e.onLogits(nn.GradientOptions{Sites: names}, func(_ int, logits, grad []float32) {
			addMoveGradient(grad, logits, choice, 1)
			addMoveGradient(grad, logits, last, -1)
		}))
		if err != nil {
			return nil, err
		}
		for i := range codes {
			c, g := &codes[i], byFrame(grads[names[i]])
			sum, noise := make([]float32, g.Cols), make([]float32, g.Cols)
			for frame := range g.Rows {
				axpy(1, g.Row(frame), sum)
			}
			for k := range noise {
				if v := c.moves.variance[k%len(c.moves.variance)]; v > 0 {
					noise[k] = float32(rng.NormFloat64() / math.Sqrt(v))
				}
			}
			c.moves.extend(sum)
			c.random.extend(noise)
		}
	}
	return codes, nil
}

// around keeps the cells of a map that are near some places: within a sixteenth of
// its side, and one cell at least.
func around(site nn.Site, places func(f envs.Fork) []envs.Point) part {
	channels, rows, cols := site.Shape[0], site.Shape[1], site.Shape[2]
	radius := max(1, rows/16)
	return func(f envs.Fork, difference []float32) {
		near := places(f)
		for cell := range rows * cols {
			if !slices.ContainsFunc(near, func(at envs.Point) bool {
				row, _ := at.Cell(rows)
				_, col := at.Cell(cols)
				return max(row-cell/cols, cell/cols-row, col-cell%cols, cell%cols-col) <= radius
			}) {
				clear(difference[cell*channels:][:channels])
			}
		}
	}
}

// interchange is a patch: a fork's first state is run with part of one site's
// activations taken from its second.
type interchange struct {
	site nn.Site
	part part
	// effect receives the following that the patch alone brings about.
	effect *Estimate
}

// patch measures each interchange, and returns the following that they are parts of.
func (e *examiner) patch(forks []envs.Fork, patches []interchange) (Estimate, error) {
	var sites []nn.Site
	for _, p := range patches {
		if !slices.ContainsFunc(sites, func(s nn.Site) bool { return s.Name == p.site.Name }) {
			sites = append(sites, p.site)
		}
	}
	var total []float64
	effects := make([][]float64, len(patches))
	for batch := range batches(forks, sites) {
		n, states := len(batch), sides(batch)
		r, err := e.run(states, nn.RunOptions{Cache: siteNames(sites)})
		if err != nil {
			return Estimate{}, err
		}
		moves, err := e.actor.Chances(r)
		if err != nil {
			return Estimate{}, err
		}
		total = append(total, followings(batch, moves)...)
		for k, p := range patches {
			o, err := e.patched(batch, p, byFrame(r.Cache[p.site.Name]))
			if err != nil {
				return Estimate{}, err
			}
			after, err := e.chances(states[:n], o)
			if err != nil {
				return Estimate{}, err
			}
			effects[k] = append(effects[k], followings(batch, slices.Concat(moves[:n], after))...)
		}
	}
	for k, p := range patches {
		*p.effect = stats.Mean(effects[k], e.seed)
	}
	return stats.Mean(total, e.seed), nil
}

// patched gives the options that apply p, from the activations x of the forks' sides.
func (e *examiner) patched(forks []envs.Fork, p interchange, x nn.Matrix) (nn.RunOptions, error) {
	mixed := nn.NewMatrix(len(forks), x.Cols)
	for i, f := range forks {
		row := mixed.Row(i)
		copy(row, x.Row(len(forks)+i))
		axpy(-1, x.Row(i), row)
		p.part(f, row)
		axpy(1, x.Row(i), row)
	}
	value, err := atSite(p.site, mixed)
	if e.policy.Hooked() { // a run may not resume after a view's hooks
		return nn.RunOptions{Hooks: []nn.Hook{{Site: p.site.Name, Edit: nn.Patch(value, nil)}}}, err
	}
	return nn.RunOptions{From: map[string]*nn.Tensor{p.site.Name: value}}, err
}
