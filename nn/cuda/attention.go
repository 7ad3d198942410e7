//go:build gpu

package cuda

import (
	"cmp"
	"slices"

	"loupe/nn/graph"
	"loupe/nn/tensor"
)

type sightKey struct{ narrow, ofKeys bool }

// sight gives a Sight of kernels/sequence.cu for each of a node's rows, or for each key.
func (c *chunk) sight(n *graph.Node, ofKeys bool) ptr {
	t := c.texts
	key := sightKey{n.Narrow && t.Picked != nil, ofKeys}
	if c.sights[key] != null {
		return c.sights[key]
	}
	var rows, keys []int
	for text, end := range t.Ends {
		base, first := len(keys)/3, len(rows)/3
		for token := t.Starts[text]; token < t.Starts[text+1]; token++ {
			if _, picked := slices.BinarySearch(t.Picked, token); picked || !key.narrow {
				rows = append(rows, base, end, end-(t.Starts[text+1]-token))
			}
		}
		for position := range end {
			keys = append(keys, first, len(rows)/3, position)
		}
	}
	if ofKeys {
		rows = keys
	}
	c.sights[key] = upload(c.session, rows)
	return c.sights[key]
}

// withCached gives a reference to the keys or values of n, each text's after its past.
func (c *chunk) withCached(n *graph.Node) ptr {
	t, width := c.texts, n.Shape.Len()
	if !t.Remembers(n) {
		return c.share(c.value(n))
	}
	total := 0
	for _, end := range t.Ends {
		total += end * width
	}
	all, at := c.alloc(total), 0
	for text, end := range t.Ends {
		own := (t.Starts[text+1] - t.Starts[text]) * width
		if past := end*width - own; past > 0 {
			c.write(all.plus(at), whole(tensor.BytesOf(t.KVCache[n.ID][text][:past])))
		}
		at += end * width
		c.combine(all.plus(at-own), own, term{1, c.value(n).plus(t.Starts[text] * width)}, term{}, term{}, 0)
	}
	return all
}

// extendCache appends the job's keys and values, if all went well. Trying again
// replaces them.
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

// pair runs a kernel of attention for a Scores or Mix node, and gives a buffer like that of out.
func (c *chunk) pair(kernel string, n, out *graph.Node, a, b ptr, more ...any) ptr {
	heads, keys := n.Shape.W, n.In[1].Shape
	return c.fill(kernel, c.size(out), append([]any{a, b, c.sight(n, kernel == "mix_back"), heads, heads / keys.W, keys.C, c.texts.Keys}, more...)...)
}

// scores gives a node's value, or from its gradient, that at the products of queries and keys.
func (c *chunk) scores(n *graph.Node, keys, grad ptr) ptr {
	return c.pair("dots", n, n, c.value(n.In[0]), keys, n.Factor, cmp.Or(n.Window, c.texts.Keys), n.Cap, grad)
}

// softmax gives a node's value, or from its gradient, that at its input.
func (c *chunk) softmax(n *graph.Node, grad ptr) ptr {
	span := c.texts.Keys
	return c.byRows("softmax", c.size(n), c.size(n)/span, c.value(n.In[0]), c.sight(n, false), n.Shape.W, span, grad)
}

func (c *chunk) attend(n *graph.Node) ptr {
	if n.Kind == graph.Softmax {
		return c.softmax(n, null)
	}
	keys := c.withCached(n.In[1])
	defer c.free(keys)
	if n.Kind == graph.Scores {
		return c.scores(n, keys, null)
	}
	return c.pair("mix", n, n, c.value(n.In[0]), keys)
}

func (c *chunk) attendBack(n *graph.Node, grad ptr, give func(to *graph.Node, find func() ptr)) {
	in, last := n.In[0], n.In[len(n.In)-1]
	x, keys := c.value(in), c.value(last)
	switch n.Kind {
	case graph.Softmax:
		give(in, func() ptr { return c.softmax(n, grad) })
	case graph.Scores:
		products := c.scores(n, keys, grad)
		give(in, func() ptr { return c.pair("mix", n, in, products, keys) })
		give(last, func() ptr { return c.pair("mix_back", n, last, products, x) })
		c.free(products)
	default:
		give(in, func() ptr { return c.pair("dots", n, in, grad, keys, float32(1), 0, float32(0), null) })
		give(last, func() ptr { return c.pair("mix_back", n, last, x, grad) })
	}
}
