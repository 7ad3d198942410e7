// Package gorgonia connects loupe with Gorgonia: it converts tensors both ways, and loads a
// network that was built as a Gorgonia graph as a model with sites.
package gorgonia

import (
	"fmt"
	"slices"

	g "gorgonia.org/gorgonia"
	dense "gorgonia.org/tensor"

	"loupe/nn/tensor"
)

// ToDense copies a tensor, with its axes in order.
func ToDense(t *tensor.Tensor) *dense.Dense {
	if len(t.Axes()) == 0 {
		return dense.New(dense.FromScalar(t.Floats()[0]))
	}
	return dense.New(dense.WithShape(t.Shape()...), dense.WithBacking(slices.Clone(t.Floats())))
}

// FromValue copies a tensor or a scalar of float32 or float64, and names its axes.
func FromValue(v g.Value, axes ...string) (*tensor.Tensor, error) {
	if view, ok := v.(dense.View); ok && view.IsMaterializable() {
		v = view.Materialize()
	}
	var values []float32
	switch data := v.Data().(type) {
	case float32:
		values = []float32{data}
	case float64:
		values = []float32{float32(data)}
	case []float32:
		values = slices.Clone(data)
	case []float64:
		for _, x := range data {
			values = append(values, float32(x))
		}
	default:
		return nil, fmt.Errorf("the values are %v, and must be float32 or float64", v.Dtype())
	}
	return tensor.From(values, axes, v.Shape())
}
