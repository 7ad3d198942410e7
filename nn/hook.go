package nn

import (
	"fmt"
	"maps"
	"slices"

	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// Hook changes or watches the sites that a pattern matches. It has an Edit or a
// Func. At one site, edits come first, then functions, then the cache.
type Hook struct {
	Site string
	Edit *Edit
	// Func gets the activations of the whole batch, on the caller's goroutine.
	// It returns their replacement, or nil to leave them.
	Func func(site string, x *Tensor) (*Tensor, error)
}

// Where selects part of a site: for each axis named, the indices listed. An
// axis that is not named is selected whole. The batch cannot be named.
type Where map[string][]int

// Edit is an intervention given as data, which runs inside the engine.
type Edit struct {
	kind  graph.EditKind
	value *Tensor
	where Where
}

// Zero sets the selected activations to 0.
func Zero(where Where) *Edit { return Patch(tensor.Scalar(0), where) }

// Patch sets the selected activations to those of value. Its axes are the
// site's, at the site's sizes; it repeats along any that it lacks, and along a
// batch of 1.
func Patch(value *Tensor, where Where) *Edit { return &Edit{graph.Set, value, where} }

// Add adds value, shaped as for Patch, to the selected activations.
func Add(value *Tensor, where Where) *Edit { return &Edit{graph.Shift, value, where} }

// Scale multiplies the selected activations by value, shaped as for Patch.
func Scale(value *Tensor, where Where) *Edit { return &Edit{graph.Scale, value, where} }

// at fits e to a site, in a run of n examples.
func (e *Edit) at(node *graph.Node, n int) (graph.Edit, error) {
	site, out := siteOf(node), graph.Edit{Kind: e.kind}
	for i, axis := range e.value.Axes() {
		size, k := e.value.Shape()[i], slices.Index(site.Axes, axis)
		if axis == "batch" && size != 1 && size != n || axis != "batch" && (k < 0 || size != site.Shape[k]) {
			return out, fmt.Errorf("its value has shape %s, which does not fit the site's %s", e.value.Describe(), describe(node, n))
		}
	}
	for _, axis := range slices.Sorted(maps.Keys(e.where)) {
		if !slices.Contains(site.Axes, axis) {
			return out, fmt.Errorf("it selects by %q, but the site's shape is %s", axis, tensor.Describe(site.Axes, site.Shape))
		}
	}
	axes := [...]string{"y", "x", site.Axes[0]}
	sizes := [...]int{max(node.Shape.H, 1), max(node.Shape.W, 1), node.Shape.C}
	for k, list := range []*[]int{&out.Y, &out.X, &out.C} {
		chosen, named := e.where[axes[k]]
		for _, index := range chosen {
			if err := tensor.CheckIndex(axes[k], index, sizes[k]); err != nil {
				return out, err
			}
		}
		*list = slices.Compact(slices.Sorted(slices.Values(chosen)))
		for index := 0; !named && index < sizes[k]; index++ {
			*list = append(*list, index)
		}
	}
	var strides []int
	out.Value, strides = e.value.Strided("batch", axes[0], axes[1], axes[2])
	out.Strides = [4]int(strides)
	return out, nil
}
