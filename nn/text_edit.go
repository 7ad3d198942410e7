package nn

import (
	"cmp"
	"fmt"
	"slices"

	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// After is a key of Where for a language model. It selects the positions that follow the one listed,
// which counts from the start.
const After = "after"

// ModelBound is a Transform that suits only some language models.
type ModelBound interface{ FitsModel(m *Model) error }

// prompts gives the texts' lengths in the first run of a KVCache, or in this run if there is none.
// An edit's value with an axis along the text is for those tokens, and leaves later ones alone.
func (r *textRun) prompts() []int {
	if r.KVCache != nil && r.KVCache.prompts != nil {
		return r.KVCache.prompts
	}
	return r.ends
}

// EditsEachText reports whether an edit of m's, or among the hooks, has a value for each text of a batch.
func (m *Model) EditsEachText(hooks []Hook) bool {
	return slices.ContainsFunc(slices.Concat(m.hooks, hooks), func(h Hook) bool {
		return h.Edit != nil && h.Edit.value.Size("batch") > 1
	})
}

// tokenAxis names the axis of a site that has a row for each token.
func tokenAxis(n *graph.Node) string {
	if n.Paired() {
		return "query"
	}
	return "position"
}

// withValues leaves out the indices along an axis of a text that e's value does not reach.
func (p *textPass) withValues(e *Edit, axis string, text int, indices []int) []int {
	if e.value.Size(axis) == 0 || !slices.Contains(tensor.TextAxes, axis) {
		return indices
	}
	end, _ := slices.BinarySearch(indices, p.prompts()[p.first+text])
	return indices[:end]
}

// edit adds an edit at a site, if it suits that in this run.
func (r *textRun) edit(n *graph.Node, e *Edit) error {
	longest, width := slices.Max(r.prompts()), n.Shape.Len()
	if _, some := e.where["head"]; some || e.width == n.Shape.C {
		width = n.Shape.C
	}
	reach := longest
	if r.KVCache != nil && e.value.Size(tokenAxis(n)) == 0 {
		reach = r.text.Context
	}
	if err := cmp.Or(e.fitsVectors(r.textSite(n, r.text.Context), "feature", width), e.fitsShape(r.textSite(n, longest), len(r.ends), reach)); err != nil {
		return err
	}
	if bound, ok := e.transform.(ModelBound); ok {
		if err := bound.FitsModel(r.Model); err != nil {
			return err
		}
	}
	for _, axis := range e.value.Axes() {
		if lengths := e.value.Lengths(axis); lengths != nil && !slices.Equal(lengths, r.prompts()) {
			return fmt.Errorf("its value comes from texts of other lengths, along %q", axis)
		}
	}
	r.edits[n] = append(slices.Clip(r.edits[n]), e)
	return nil
}

// tokens lists the positions that e changes in a text.
func (e *Edit) tokens(n *graph.Node, length int) []int {
	return slices.DeleteFunc(e.chosen(tokenAxis(n), length), func(at int) bool {
		return slices.ContainsFunc(e.where[After], func(bound int) bool { return at <= bound })
	})
}

// lower turns an edit into the engine's. Keys are chosen by a text's length, so
// at a paired site there is one for each length.
func (p *textPass) lower(e *Edit, n *graph.Node) (edits []graph.Edit) {
	axes, _ := p.textShape(n, 1)
	inner := axes[len(axes)-1]
	value, strides := e.value.Strided("batch", axes[0], "head", inner)
	byWidth := map[int]int{}
	for text, end := range p.Ends {
		width := n.Shape.C
		if n.Paired() {
			width = end
		}
		if _, made := byWidth[width]; !made {
			out := e.lowered()
			out.Value, out.Strides, out.Offsets = value, [4]int{2: strides[2], 3: strides[3]}, slices.Repeat([]int{-1}, p.Rows(n))
			out.Y, out.X, out.C = []int{0}, e.chosen("head", max(1, n.Shape.W)), p.withValues(e, inner, text, e.chosen(inner, width))
			byWidth[width], edits = len(edits), append(edits, out)
		}
		for _, at := range p.withValues(e, axes[0], text, e.tokens(n, end)) {
			if row := p.Starts[text+1] - end + at; row >= p.Starts[text] {
				edits[byWidth[width]].Offsets[row] = (p.first+text)*strides[0] + at*strides[1]
			}
		}
	}
	return edits
}
