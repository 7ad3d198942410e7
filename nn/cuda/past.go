//go:build gpu

package cuda

import (
	"slices"

	"loupe/internal/ceil"
	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// past is what the device holds of a graph.Past: for each remembered node, the rows of text after text, each with room to grow.
type past struct {
	at ptr
	// bases has each text's first row, and then the number of rows.
	bases []int
	// offsets has by node the floats, for each row, of the nodes before it.
	offsets map[int]int
	rounded bool
	// chosen has the likeliest token after each text, as of the last job. A job writes to choosing, as it may have to start again.
	chosen, choosing ptr
}

func (p *past) rows() int { return p.bases[len(p.bases)-1] }

func (p *past) halves(n *graph.Node) bool { return p.rounded && n.Shape.C%viewAlignment == 0 }

func (p *past) of(n *graph.Node) view {
	v := vectorsAt(p.at.plus(p.offsets[n.ID]*p.rows()), n.Shape)
	v.half = p.halves(n)
	return v
}

// leastGrowth is the tokens that a text gets room for at least, if so many are expected. A long one gets as many as it has.
const leastGrowth = 256

// preparePast makes room for the job's tokens.
func (p *plan) preparePast(s *session) {
	t := p.job.Texts
	old, _ := t.Past.Held.(*past)
	p.past = old
	fits := old != nil
	for text := 0; fits && text < len(t.Ends); text++ {
		fits = t.Ends[text] <= old.bases[text+1]-old.bases[text]
	}
	if fits {
		return
	}
	grown, floats := &past{bases: []int{0}, offsets: map[int]int{}, rounded: p.weights.rounded}, 0
	for text, end := range t.Ends {
		growth := max(end, leastGrowth)
		if t.Past.Expected > 0 {
			growth = min(growth, t.Past.Expected)
		}
		grown.bases = append(grown.bases, grown.bases[text]+ceil.To(end+growth, 4))
	}
	remembered := slices.DeleteFunc(slices.Clone(p.graph.Nodes), func(n *graph.Node) bool { return !n.Remembered })
	for _, n := range remembered {
		grown.offsets[n.ID], floats = floats, floats+n.Shape.Len()/(1+bit(grown.halves(n)))
	}
	grown.at = s.alloc(floats*grown.rows() + 2*len(t.Ends))
	grown.chosen = grown.at.plus(floats * grown.rows())
	grown.choosing = grown.chosen.plus(len(t.Ends))
	if s.err != nil {
		return
	}
	for i := 0; old != nil && i < len(remembered)*len(t.Ends); i++ {
		n, text := remembered[i/len(t.Ends)], i%len(t.Ends)
		to, from := grown.of(n), old.of(n)
		if earlier := t.Ends[text] - t.Starts[text+1] + t.Starts[text]; earlier > 0 {
			s.activate(to.from(grown.bases[text]*to.row), earlier, to.row, activation{kind: identity}, from.from(old.bases[text]*from.row), view{})
		}
	}
	if old != nil {
		s.copy(grown.chosen, old.chosen, len(t.Ends))
		s.pool.disown(old.at)
	}
	bequeath(s, grown, grown.at)
	p.past, t.Past.Held = grown, grown
}

// Forget implements graph.Resident.
func (e *Engine) Forget(p *graph.Past) {
	if held, ok := p.Held.(*past); ok {
		e.device.mu.Lock()
		defer e.device.mu.Unlock()
		e.device.pool.disown(held.at)
		p.Held = nil
	}
}

// Wait implements graph.Resident.
func (e *Engine) Wait() error { return e.device.Wait() }

// remember adds the chunk's keys or values to those of earlier jobs.
func (c *chunk) remember(n *graph.Node) {
	if c.past == nil {
		c.remembered[n.ID] = make([]float32, c.size(n))
		c.download(c.remembered[n.ID], c.value(n))
		return
	}
	if c.places == null {
		var places []int32
		for text, end := range c.texts.Ends {
			for left := c.texts.Starts[text+1] - c.texts.Starts[text]; left > 0; left-- {
				places = append(places, int32(c.bases[text]+end-left))
			}
		}
		c.places = constant(c.session, places)
	}
	c.moves = append(c.moves, move{c.viewOf(n), c.past.of(n), n.Shape, c.n, c.share(c.values[n.ID]), c.places})
}

// choose notes each text's likeliest token, and starts it on its way to the host without waiting for it.
func (c *chunk) choose(logits *graph.Node) {
	rows, width, chosen := c.rows(logits), logits.Shape.C, c.past.choosing.plus(c.firstText)
	blocks := min(64, ceil.Div(width, 4*threads))
	best, expected := c.alloc(2*rows*blocks), c.expects
	c.launch("likeliest", grid{x: blocks, y: rows, shared: 16}, best, c.value(logits), null, width)
	c.launch("likeliest", grid{y: rows, shared: 16}, chosen, null, best, blocks)
	c.download(c.job.Texts.Past.Chosen[c.firstText:][:rows], chosen)
	c.expects = expected
	c.free(best)
}

// The rest is for a cache in the host's memory, which serves the regions of graphs that the device does not run whole.

// afterCached gives a buffer of the keys or values of n, each text's after its past.
func (c *chunk) afterCached(n *graph.Node) ptr {
	t, width := c.texts, n.Shape.Len()
	all := c.alloc(c.bases[len(t.Ends)] * width)
	for text, end := range t.Ends {
		at, own := all.plus(c.bases[text]*width), (t.Starts[text+1]-t.Starts[text])*width
		if earlier := end*width - own; earlier > 0 {
			c.write(at, whole(tensor.BytesOf(t.KVCache[n.ID][text][:earlier])))
		}
		c.combine(at.plus(end*width-own), own, term{1, c.value(n).plus(t.Starts[text] * width)}, term{}, term{}, 0)
	}
	return all
}

// extendCache appends the job's keys and values, if all went well. Trying again replaces them.
func (c *chunk) extendCache() {
	if len(c.remembered) == 0 {
		return
	}
	c.wait()
	if c.err != nil {
		return
	}
	t := c.texts
	for id, values := range c.remembered {
		width := c.graph.Nodes[id].Shape.Len()
		for text, end := range t.Ends {
			own := values[t.Starts[text]*width : t.Starts[text+1]*width]
			t.KVCache[id][text] = append(t.KVCache[id][text][:end*width-len(own)], own...)
		}
	}
}
