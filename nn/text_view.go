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
		return Site{n.Site, []string{"head", "query", "key"}, []int{n.Shape.W, length, length}, true}
	case !n.Shape.Flat():
		return Site{n.Site, []string{"position", "head", "feature"}, []int{length, n.Shape.W, n.Shape.C}, true}
	case n.Narrow && m.text.Pooled:
		return Site{"logits", []string{m.text.Axis}, []int{n.Shape.C}, false}
	case n.Narrow:
		return Site{"logits", []string{"position", m.text.Axis}, []int{length, n.Shape.C}, true}
	}
	return Site{n.Site, []string{"position", "feature"}, []int{length, n.Shape.C}, true}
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
func (p *textPass) view(n *graph.Node, x tensor.Flat, text int, result bool) *Tensor {
	x = x.Slice(p.offset(n, text), p.offset(n, text+1))
	axes, shape := p.textShape(n, x.Len()/p.Shape(n).Len())
	t := x.Shaped(tensor.Shape{Axes: axes, Sizes: shape})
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

// even reports whether the texts need no padding.
func (p *textPass) even() bool {
	lengths := p.counts()
	return slices.Min(lengths) == slices.Max(lengths) && slices.Min(p.Ends) == p.Keys
}

// wrap presents the values of n. It copies them only to pad or to pick.
func (p *textPass) wrap(n *graph.Node, x tensor.Flat, result bool) *Tensor {
	lengths, texts, picked := p.counts(), len(p.Ends), len(p.At) > 0 && result
	axes, shape := p.textShape(n, lengths[0])
	switch {
	case n.Narrow && p.lone():
		return x.Shaped(batched(texts, tensor.Shape{}.With(p.text.Axis, n.Shape.C)))
	case result && p.Packed && !picked && !n.Paired() || n.Narrow && p.Spans != nil:
		return p.packed(n, x)
	case p.even() && !picked:
		t := x.Shaped(batched(texts, tensor.Shape{Axes: axes, Sizes: shape}))
		return must(t.Permute(append([]string{"batch"}, p.textSite(n, 1).Axes...)...))
	case x.Device() != nil:
		return p.gathered(n, x, picked)
	}
	parts := make([]*Tensor, texts)
	for text := range parts {
		parts[text] = p.view(n, x, text, result)
	}
	return must(tensor.Stack("batch", parts))
}

// gathered is wrap's padding or picking for all texts at once, as suits a device.
func (p *textPass) gathered(n *graph.Node, x tensor.Flat, picked bool) *Tensor {
	lengths, site := p.counts(), p.textSite(n, 1).Axes
	axis, longest := tokenAxis(n), slices.Max(lengths)
	var rows []int
	used := tensor.New([]string{"batch", axis}, []int{len(lengths), longest})
	for text, length := range lengths {
		if picked {
			rows = append(rows, p.row(text))
		}
		for i := 0; i < longest && !picked; i++ {
			rows = append(rows, p.Starts[text]+min(i, length-1))
			used.Floats()[text*longest+min(i, length-1)] = 1
		}
	}
	t := tensor.Do(tensor.Take{Axis: "row", Indices: rows}, p.packed(n, x))
	if picked {
		t, site = must(t.Rename("row", "batch")), slices.DeleteFunc(site, func(other string) bool { return other == axis })
	} else {
		t = tensor.Do(tensor.Split{Axis: "row", Into: tensor.ShapeOf(used)}, t)
		t = must(tensor.Where.Of(used, t, tensor.Scalar(0)).Ragged(lengths, axis))
	}
	return must(must(t.Ragged(p.Ends, "key")).Permute(append([]string{"batch"}, site...)...))
}

// packed presents the values of n with one axis, row, for all tokens.
func (p *textPass) packed(n *graph.Node, x tensor.Flat) *Tensor {
	axes, shape := p.textShape(n, p.Rows(n))
	axes[0] = "row"
	return x.Shaped(tensor.Shape{Axes: axes, Sizes: shape})
}

// unwrap is the inverse of wrap, into new memory, for a tensor from anywhere.
func (p *textPass) unwrap(n *graph.Node, t *Tensor, result bool) (tensor.Flat, error) {
	t = p.executor.Reachable(t.Detach())
	x := tensor.NewFlat(t.Device(), p.Size(n))
	if t.Size("row") == p.Rows(n) && t.Len() == x.Len() && t.Axes()[0] == "row" {
		x.Write(t.Flat())
		return x, nil
	}
	if t.Len() == x.Len() && p.even() && !t.IsRagged() && (len(p.At) == 0 || !result) {
		if whole := p.wrap(n, x, result); tensor.ShapeOf(whole).Equal(tensor.ShapeOf(t)) { // which is a view
			whole.Write(t)
			return x, nil
		}
	}
	x.Clear()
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
			return tensor.Flat{}, fmt.Errorf("%s has shape %s, but got a tensor of shape %s", p.textSite(n, 1).Name, p.wrap(n, x, result).Describe(), t.Describe())
		}
		into.Write(part)
	}
	return x, nil
}
