package nn

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"loupe/nn/tensor"
)

// Gradient is m as a GradientOptions.Metric.
func (m Metric) Gradient(r *Result) (map[string]*Tensor, error) {
	_, gradient, err := m(r, true)
	return gradient, err
}

// MetricOf makes a Metric of a formula in tensor ops, which gets a result whose tensors are variables.
func MetricOf(formula func(r *Result) (*Tensor, error)) Metric {
	return func(r *Result, differentiate bool) (*Tensor, map[string]*Tensor, error) {
		tape, tracked := tensor.NewTape(), *r
		defer tape.Close()
		var names []string
		var variables []*Tensor
		track := func(name string, t *Tensor) *Tensor {
			names, variables = append(names, name), append(variables, tape.Variable(t))
			return variables[len(variables)-1]
		}
		trackAll := func(tensors map[string]*Tensor, name func(string) string) map[string]*Tensor {
			all := make(map[string]*Tensor, len(tensors))
			for _, key := range slices.Sorted(maps.Keys(tensors)) {
				all[key] = track(name(key), tensors[key])
			}
			return all
		}
		same := func(name string) string { return name }
		tracked.Outputs, tracked.State, tracked.Cache = trackAll(r.outputs(), same), trackAll(r.State, NextState), trackAll(r.Cache, same)
		tracked.Logits, tracked.Value = tracked.Outputs["logits"], tracked.Outputs["value"]
		value, err := tensor.Try(func() *Tensor { return tensor.Must(formula(&tracked)).Settle() })
		if err != nil {
			return nil, nil, err
		} else if !differentiate {
			return value.Detach(), nil, nil
		} else if !value.IsTracked() {
			return nil, nil, errors.New("the metric: it is a constant, so it has no gradient")
		}
		grads, err := tape.Gradients([]*Tensor{value}, []*Tensor{tensor.Scalar(1)}, variables)
		byName := map[string]*Tensor{}
		for i, grad := range grads {
			if grad == nil {
				continue
			} else if grad.Total(tensor.Norm)*0 != 0 {
				return nil, nil, fmt.Errorf("the metric: its gradient at %s is not finite", names[i])
			}
			if other := byName[names[i]]; other != nil { // an output that is its own site
				grad = tensor.Add.Of(grad, other)
			}
			byName[names[i]] = grad
		}
		return value.Detach(), byName, err
	}
}

// outputs is Outputs, with any Logits and Value that a caller has put in their place.
func (r *Result) outputs() map[string]*Tensor {
	all := map[string]*Tensor{"logits": r.Logits, "value": r.Value}
	for name, t := range r.Outputs {
		all[name] = cmp.Or(all[name], t)
	}
	maps.DeleteFunc(all, func(_ string, t *Tensor) bool { return t == nil })
	return all
}
