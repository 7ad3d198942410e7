package nn

import (
	"fmt"
	"maps"
	"slices"

	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// After is a key of Where for a language model. It selects the positions that follow the one listed.
const After = "after"

// fits refuses an edit that does not suit a site in this run.
func (r *textRun) fits(e *Edit, n *graph.Node) error {
	site, width := textSite(n, slices.Max(r.ends)), n.Shape.Len()
	if _, some := e.where["head"]; some || e.width == n.Shape.C {
		width = n.Shape.C
	}
	if err := e.fitsVectors(textSite(n, r.text.Context), "feature", width); err != nil {
		return err
	}
	for i, axis := range e.value.Axes() {
		size, k, lengths := e.value.Shape()[i], slices.Index(site.Axes, axis), e.value.Lengths(axis)
		if axis == "batch" && size != 1 && size != len(r.ends) || axis != "batch" && (k < 0 || size != site.Shape[k]) {
			return fmt.Errorf("its value has shape %s, which does not fit the site's %s", e.value.Describe(),
				tensor.Describe(append([]string{"batch"}, site.Axes...), append([]int{len(r.ends)}, site.Shape...)))
		} else if lengths != nil && !slices.Equal(lengths, r.ends) {
			return fmt.Errorf("its value comes from texts of other lengths, along %q", axis)
		}
	}
	for _, axis := range slices.Sorted(maps.Keys(e.where)) {
		k := slices.Index(site.Axes, axis)
		if axis == After {
			continue
		} else if k < 0 {
			return fmt.Errorf("it selects by %q, but the site's shape is %s", axis, tensor.Describe(site.Axes, site.Shape))
		}
		size, along := site.Shape[k], slices.Contains(tensor.TextAxes, axis)
		if along && r.Past != nil {
			size = r.text.Context
		}
		for _, index := range e.where[axis] {
			if err := tensor.CheckIndex(axis, index, size); err != nil && (index >= 0 || !along || -index > size) {
				return err
			}
		}
	}
	return nil
}

// chosen lists the selected indices below size. Negative ones count from there.
func (e *Edit) chosen(axis string, size int) (indices []int) {
	listed, named := e.where[axis]
	for index := 0; !named && index < size; index++ {
		indices = append(indices, index)
	}
	for _, index := range listed {
		if index >= -size && index < size {
			indices = append(indices, (index+size)%size)
		}
	}
	slices.Sort(indices)
	return slices.Compact(indices)
}

// tokens lists the positions that e changes in a text.
func (e *Edit) tokens(n *graph.Node, length int) []int {
	along := "position"
	if n.Paired() {
		along = "query"
	}
	return slices.DeleteFunc(e.chosen(along, length), func(at int) bool {
		return slices.ContainsFunc(e.where[After], func(bound int) bool { return at <= bound })
	})
}

// lower turns an edit into the engine's. Keys are chosen by a text's length, so
// at a paired site there is one for each length.
func (p *textPass) lower(e *Edit, n *graph.Node) (edits []graph.Edit) {
	axes, _ := p.stored(n, 1)
	inner := axes[len(axes)-1]
	value, strides := e.value.Strided("batch", axes[0], "head", inner)
	byWidth := map[int]int{}
	for text, end := range p.Ends {
		width := n.Shape.C
		if n.Paired() {
			width = end
		}
		if _, made := byWidth[width]; !made {
			out := e.base
			out.Value, out.Strides, out.Offsets = value, [4]int{2: strides[2], 3: strides[3]}, slices.Repeat([]int{-1}, p.Rows(n))
			out.Y, out.X, out.C = []int{0}, e.chosen("head", max(1, n.Shape.W)), e.chosen(inner, width)
			byWidth[width], edits = len(edits), append(edits, out)
		}
		for _, at := range e.tokens(n, end) {
			if row := p.Starts[text+1] - end + at; row >= p.Starts[text] {
				edits[byWidth[width]].Offsets[row] = (p.first+text)*strides[0] + at*strides[1]
			}
		}
	}
	return edits
}
