package nn

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"loupe/nn/tensor"
)

// MetricOf makes a Metric of a formula in tensor ops, which gets a result whose tensors are variables.
func MetricOf(formula func(r *Result) (*Tensor, error)) Metric {
	return func(r *Result, differentiate bool) (*Tensor, map[string]*Tensor, error) {
		tape, tracked := tensor.NewTape(), *r
		defer tape.Close()
		var names []string
		var variables []*Tensor
		track := func(name string, t *Tensor) *Tensor {
			if t == nil {
				return nil
			}
			names, variables = append(names, name), append(variables, tape.Variable(t))
			return variables[len(variables)-1]
		}
		tracked.Logits, tracked.Value, tracked.Cache = track("logits", r.Logits), track("value", r.Value), map[string]*Tensor{}
		for _, site := range slices.Sorted(maps.Keys(r.Cache)) {
			tracked.Cache[site] = track(site, r.Cache[site])
		}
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
			} else if byName[names[i]] = grad; grad.Total(tensor.Norm)*0 != 0 {
				return nil, nil, fmt.Errorf("the metric: its gradient at %s is not finite", names[i])
			}
		}
		return value.Detach(), byName, err
	}
}
