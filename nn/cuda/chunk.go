//go:build gpu

package cuda

import (
	"context"
	"slices"

	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// chunk is n of a job's examples, from first on, as they go through the device.
type chunk struct {
	*session
	*plan
	ctx         context.Context
	first, n    int
	weightGrads ptr
	// By node: its value and gradient, its value before curved edits, and what
	// else its op saves for the backward pass.
	values, gradients, unedited, saved []ptr
	// unread counts the steps that have yet to read each value.
	unread []int

	// The rest is for sequence jobs. texts describes the chunk as if it were all.
	texts                  *graph.Texts
	firstText, firstPicked int
	// deferred has by node the values that are not plain, and moves the launches that wait for company.
	deferred []deferred
	moves    []move
	// bases has the row of each text's first key, and then the number of keys.
	bases []int
	// These tables are made when they are first needed. places has the row of the past that each token goes to.
	taskLists       map[taskKey]taskList
	turns           []turns
	rowEnds, places ptr
	// By node, centred has scores as their softmax reads them, and remembered the keys or values that will join the host's cache.
	centred    map[int]ptr
	remembered map[int][]float32
}

// newChunk takes n examples, or in a sequence job n texts, from first on.
func (p *plan) newChunk(ctx context.Context, s *session, first, n int, grads ptr) *chunk {
	byNode := func() []ptr { return make([]ptr, len(p.flags)) }
	c := &chunk{session: s, plan: p, ctx: ctx, first: first, n: n, weightGrads: grads,
		values: byNode(), gradients: byNode(), unedited: byNode(), saved: byNode(), unread: slices.Clone(p.readers)}
	all := p.job.Texts
	if all == nil {
		return c
	}
	c.first, c.n = all.Starts[first], all.Starts[first+n]-all.Starts[first]
	c.firstText, c.deferred, c.bases = first, make([]deferred, len(p.flags)), []int{0}
	c.taskLists, c.centred, c.remembered = map[taskKey]taskList{}, map[int]ptr{}, map[int][]float32{}
	for i, end := range all.Ends[first:][:n] {
		c.bases = append(c.bases, c.bases[i]+end)
	}
	if p.past != nil {
		c.bases = p.past.bases[first:]
	}
	shifted := func(tokens []int) []int {
		tokens = slices.Clone(tokens)
		for i := range tokens {
			tokens[i] -= c.first
		}
		return tokens
	}
	c.firstPicked, _ = slices.BinarySearch(all.Picked, c.first)
	end, _ := slices.BinarySearch(all.Picked, c.first+c.n)
	c.texts = &graph.Texts{Starts: shifted(all.Starts[first:][:n+1]), Ends: all.Ends[first:][:n], Keys: all.Keys,
		Picked: shifted(all.Picked[c.firstPicked:end]), KVCache: slices.Clone(all.KVCache), Past: all.Past}
	for id, past := range all.KVCache {
		if len(past) > 0 {
			c.texts.KVCache[id] = past[first:][:n]
		}
	}
	return c
}

// extent is which of the job's examples a node has in the chunk, and the shape of each.
func (c *chunk) extent(n *graph.Node) (first, count int, shape graph.Shape) {
	switch {
	case c.texts == nil:
		return c.first, c.n, n.Shape
	case n.Narrow && c.texts.Picked != nil:
		return c.firstPicked, len(c.texts.Picked), c.texts.Shape(n)
	}
	return c.first, c.n, c.texts.Shape(n)
}

// size is the floats in the chunk's value of a node.
func (c *chunk) size(n *graph.Node) int {
	_, count, shape := c.extent(n)
	return count * shape.Len()
}

// window is the chunk's part of the job's array for graph.Given, Kept, Seeded or Derived at a node.
func (c *chunk) window(which graph.Flags, n *graph.Node) tensor.Flat {
	first, count, shape := c.extent(n)
	return c.job.Sites[n.ID].Values(which).Slice(first*shape.Len(), (first+count)*shape.Len())
}

// room gives a buffer for a node's value: that of the tensor which keeps it, if there is one, so that nothing is copied.
func (c *chunk) room(n *graph.Node) ptr {
	if c.job.Sites[n.ID].Device.Keep.Exists() {
		if at := c.address(c.window(graph.Kept, n)); at%256 == 0 {
			return at
		}
	}
	return c.alloc(c.size(n))
}
