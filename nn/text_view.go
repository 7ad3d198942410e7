package nn

import (
	"fmt"
	"slices"

	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// textSite describes a node's value for one text of some length.
func (m *Model) textSite(n *graph.Node, length int) Site {
	switch {
	case n.Paired():
		return Site{n.Site, []string{"head", "query", "key"}, []int{n.Shape.W, length, length}}
	case !n.Shape.Flat():
		return Site{n.Site, []string{"position", "head", "feature"}, []int{length, n.Shape.W, n.Shape.C}}
	case n.Narrow && m.text.Pooled:
		return Site{"logits", []string{m.text.Axis}, []int{n.Shape.C}}
	case n.Narrow:
		return Site{"logits", []string{"position", m.text.Axis}, []int{length, n.Shape.C}}
	}
	return Site{n.Site, []string{"position", "feature"}, []int{length, n.Shape.C}}
}

// offset is where a text's values start among those of n.
func (p *textPass) offset(n *graph.Node, text int) int {
	if n.Narrow && p.Picked != nil {
		row, _ := slices.BinarySearch(p.Picked, p.Starts[text])
		return row * n.Shape.Len()
	}
	return p.Starts[text] * p.Shape(n).Len()
}

func (p *textPass) stored(n *graph.Node) tensor.Shape {
	if n.Paired() {
		return batched(p.Rows(n), n.Stored.With("key", p.Keys))
	}
	return batched(p.Rows(n), n.Stored)
}

// textShape is the axes and shape, in memory, of so many tokens of n.
func (p *textPass) textShape(n *graph.Node, tokens int) ([]string, []int) {
	if n.Paired() {
		return []string{"query", "head", "key"}, []int{tokens, n.Shape.W, p.Keys}
	}
	if n.Narrow {
		return []string{"position", p.text.Axis}, []int{tokens, n.Shape.C}
	}
	site := p.textSite(n, tokens)
	return site.Axes, site.Shape
}

// view is one text's part of the values of n. As a result, it is cut down to the position asked for.
func (p *textPass) view(n *graph.Node, x []float32, text int, result bool) *Tensor {
	x = x[p.offset(n, text):p.offset(n, text+1)]
	axes, shape := p.textShape(n, len(x)/p.Shape(n).Len())
	t := must(tensor.From(x, axes, shape))
	if n.Paired() {
		t = must(must(t.Slice("key", 0, p.Ends[text])).Permute("head", "query", "key"))
	}
	switch {
	case p.lone() && n.Narrow:
		return must(t.Select(axes[0], 0))
	case len(p.At) > 0 && result:
		return must(t.Select(axes[0], p.row(text)-p.Starts[text]))
	}
	return t
}

// wrap presents the values of n. It copies them only to pad or to pick.
func (p *textPass) wrap(n *graph.Node, x []float32, result bool) *Tensor {
	lengths, texts, picked := p.counts(), len(p.Ends), len(p.At) > 0 && result
	axes, shape := p.textShape(n, lengths[0])
	switch even := slices.Min(lengths) == slices.Max(lengths) && slices.Min(p.Ends) == p.Keys; {
	case n.Narrow && p.lone():
		return must(tensor.From(x, []string{"batch", p.text.Axis}, []int{texts, n.Shape.C}))
	case result && p.Packed && !picked && !n.Paired() || n.Narrow && p.Spans != nil:
		return p.packed(n, x)
	case even && !picked:
		t := must(tensor.From(x, append([]string{"batch"}, axes...), append([]int{texts}, shape...)))
		return must(t.Permute(append([]string{"batch"}, p.textSite(n, 1).Axes...)...))
	}
	parts := make([]*Tensor, texts)
	for text := range parts {
		parts[text] = p.view(n, x, text, result)
	}
	return must(tensor.Stack("batch", parts))
}

// packed presents the values of n with one axis, row, for all tokens.
func (p *textPass) packed(n *graph.Node, x []float32) *Tensor {
	axes, shape := p.textShape(n, p.Rows(n))
	axes[0] = "row"
	return must(tensor.From(x, axes, shape))
}

// unwrap is the inverse of wrap, into new memory, for a tensor from anywhere.
func (p *textPass) unwrap(n *graph.Node, t *Tensor, result bool) ([]float32, error) {
	x, t := tensor.Alloc(p.Size(n)), t.Detach()
	if t.Size("row") == p.Rows(n) && t.Len() == len(x) && t.Axes()[0] == "row" {
		copy(x, t.Floats())
		return x, nil
	}
	longest := slices.Max(p.counts())
	for text := range p.Ends {
		into, part, err := p.view(n, x, text, result), t, error(nil)
		if t.Size("batch") == len(p.Ends) {
			part = must(t.Select("batch", text))
		} else if len(p.Ends) > 1 {
			err = errEmpty
		}
		for _, axis := range tensor.TextAxes { // padding that has lost its mark
			if size := into.Size(axis); err == nil && size > 0 && !t.IsRagged() && part.Size(axis) == longest {
				part, err = part.Slice(axis, 0, size)
			}
		}
		if err == nil {
			part, err = part.Permute(into.Axes()...)
		}
		if err != nil || !slices.Equal(part.Shape(), into.Shape()) {
			return nil, fmt.Errorf("%s has shape %s, but got a tensor of shape %s", p.textSite(n, 1).Name, p.wrap(n, x, result).Describe(), t.Describe())
		}
		// The last axis is contiguous, and at most two come before it.
		axes, shape := append([]string{"", ""}, into.Axes()...), append([]int{1, 1}, into.Shape()...)
		last := len(axes) - 1
		data, strides := into.Strided(axes[last-2], axes[last-1])
		for i, line := range slices.Collect(slices.Chunk(part.Floats(), shape[last])) {
			copy(data[i/shape[last-1]*strides[0]+i%shape[last-1]*strides[1]:], line)
		}
	}
	return x, nil
}
