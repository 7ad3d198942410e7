package nn

import (
	"fmt"
	"slices"

	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// Descent is an Optimiser for tensors that belong to no model, such as a steering vector.
type Descent struct {
	optimiser *Optimiser
	shapes    []tensor.Shape
}

// NewDescent starts an optimiser for tensors of the shapes that these have.
func NewDescent(like []*Tensor, o OptimiserOptions) (d *Descent, err error) {
	g, d := new(graph.Graph), new(Descent)
	for i, t := range like {
		g.Declare(fmt.Sprint(i), t.Shape()...).Data = tensor.Alloc(t.Len())
		d.shapes = append(d.shapes, tensor.ShapeOf(t))
	}
	d.optimiser, err = NewOptimiser(&Model{network: &network{graph: g, executor: &graph.Executor{}}}, o)
	return d, err
}

// Step gives the tensors after one step against their gradients, with the rate multiplied by scale.
func (d *Descent) Step(tensors, grads []*Tensor, scale float64) ([]*Tensor, error) {
	if len(tensors) != len(d.shapes) || len(grads) != len(d.shapes) {
		return nil, fmt.Errorf("the optimiser is for %d tensors, but got %d, and %d gradients", len(d.shapes), len(tensors), len(grads))
	}
	params, flat := d.optimiser.model.Params(), make(Gradients, len(grads))
	for i, shape := range d.shapes {
		if !shape.Equal(tensor.ShapeOf(tensors[i])) || !shape.Equal(tensor.ShapeOf(grads[i])) {
			return nil, fmt.Errorf("the optimiser is for the shape %s, but got %s with a gradient of %s", shape, tensors[i].Describe(), grads[i].Describe())
		}
		copy(params[i].Data, must(tensors[i].Permute(shape.Axes...)).Floats())
		flat[i] = slices.Clone(must(grads[i].Permute(shape.Axes...)).Floats())
		if !Finite(flat[i]) {
			return nil, fmt.Errorf("the gradient of %s is not finite: lower the rate, or look for a log or a root of 0", shape)
		}
	}
	err := d.optimiser.Step(flat, scale)
	stepped := make([]*Tensor, len(params))
	for i, shape := range d.shapes {
		stepped[i] = must(must(tensor.From(slices.Clone(params[i].Data), shape.Axes, shape.Sizes)).Like(tensors[i]))
	}
	return stepped, err
}
