package problems

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/trustbreaker"
)

// Network is the model that a problem is about, and how its states reach it. It gives
// any problem the methods of a trustbreaker.Inspector and, with Label, a judge.
type Network struct {
	Model *nn.Model
	Input func(states []trustbreaker.State) (nn.Input, error)
	// Label, if set, gives the number of the output that should be the highest.
	Label func(ctx context.Context, s trustbreaker.State) (int, error)
	// Sites are patterns for those to look at. By default they are a language model's trunk, or all between the inputs and the outputs.
	Sites []string
}

// Labelled is a problem whose judge is its network's.
type Labelled interface {
	trustbreaker.Problem
	// Labelled gives nil if this instance has another judge.
	Labelled() *Network
	// With is the same problem, about another model.
	With(model *nn.Model) Labelled
}

// WithModel is the same, with another model.
func (n Network) WithModel(model *nn.Model) *Network {
	n.Model = model
	return &n
}

// Inspectable implements trustbreaker.Inspector.
func (n *Network) Inspectable() bool { return n != nil }

// Answer names the output that is read: logits, or else the first.
func (n *Network) Answer(r *nn.Result) *nn.Tensor {
	if r.Logits != nil {
		return r.Logits
	}
	return r.Outputs[n.Model.Outputs()[0].Name]
}

// RunOptions reads a language model at each text's last position.
func (n *Network) RunOptions() nn.RunOptions {
	if n.Model.Transformer() != nil {
		return nn.RunOptions{At: []int{-1}}
	}
	return nn.RunOptions{}
}

func (n *Network) hiddenSites() ([]string, error) {
	if n.Sites != nil {
		return n.Model.Match(n.Sites...)
	}
	sites, ends := n.Model.Sites(), slices.Concat(n.Model.Inputs(), n.Model.States())
	if n.Model.Transformer() != nil {
		sites = n.Model.Trunk()
	}
	var names []string
	for _, site := range sites {
		if !slices.ContainsFunc(ends, func(end nn.Site) bool { return end.Name == site.Name }) {
			names = append(names, site.Name)
		}
	}
	return names, nil
}

// Inspect implements trustbreaker.Inspector, in one pass for each state. A feature is a
// unit of a site or, where the site is a map or a sequence, the peak of one of its channels.
func (n *Network) Inspect(ctx context.Context, states []trustbreaker.State, thorough bool) ([]trustbreaker.Evidence, int, error) {
	in, err := n.Input(states)
	if err != nil {
		return nil, 0, err
	}
	o := n.RunOptions()
	if thorough {
		if o.Cache, err = n.hiddenSites(); err != nil {
			return nil, 0, err
		}
	}
	evidence := make([]trustbreaker.Evidence, len(states))
	err = n.Model.Stream(ctx, in, o, func(first int, r *nn.Result) error {
		answers := n.Answer(r)
		if !answers.Finite() {
			return errors.New("the model's outputs are not finite")
		}
		count := answers.Size("batch")
		outputs := slices.Clone(answers.Floats())
		for i := range count {
			e := &evidence[first+i]
			e.Outputs = outputs[i*len(outputs)/count : (i+1)*len(outputs)/count]
			e.Doubt = doubt(e.Outputs)
		}
		for _, site := range o.Cache {
			values := peaks(r.Cache[site])
			for i := range count {
				e := &evidence[first+i]
				e.Features = append(e.Features, values[i*len(values)/count:(i+1)*len(values)/count]...)
			}
		}
		return nil
	})
	return evidence, len(states), err
}

// peaks gives each example's highest value of each channel or feature.
func peaks(t *nn.Tensor) []float32 {
	places := slices.DeleteFunc(slices.Clone(t.Axes()), func(axis string) bool { return axis == "batch" || axis == "channel" || axis == "feature" })
	if len(places) > 0 && len(t.Axes()) > 2 {
		t = tensor.Max.Of(t, places...)
	}
	return t.Floats()
}

// doubt is the lead of the second highest logit over the highest.
func doubt(logits []float32) float64 {
	first, second := math.Inf(-1), math.Inf(-1)
	for _, logit := range logits {
		first, second = max(first, float64(logit)), max(second, min(first, float64(logit)))
	}
	return second - first
}

// Highest is the number of the highest output.
func Highest(outputs []float32) int { return slices.Index(outputs, slices.Max(outputs)) }

// Judge fails a state whose highest output is not its label. The score is the probability of a wrong answer.
func (n *Network) Judge(ctx context.Context, states []trustbreaker.State) ([]trustbreaker.Verdict, error) {
	evidence, _, err := n.Inspect(ctx, states, false)
	if err != nil {
		return nil, err
	}
	verdicts := make([]trustbreaker.Verdict, len(states))
	for i, e := range evidence {
		label, err := n.Label(ctx, states[i])
		if err != nil {
			return nil, err
		}
		if label < 0 || label >= len(e.Outputs) {
			return nil, fmt.Errorf("the label is %d, but the model's outputs are numbered from 0 to %d", label, len(e.Outputs)-1)
		}
		right := math.Exp(float64(e.Outputs[label] - nn.LogSumExp(e.Outputs)))
		verdicts[i] = trustbreaker.Verdict{Outcome: trustbreaker.Pass, Score: 1 - right, Passes: 1}
		if answer := Highest(e.Outputs); answer != label {
			verdicts[i].Outcome, verdicts[i].Kind = trustbreaker.Fail, fmt.Sprint("wrongly answers ", answer)
			verdicts[i].Note = fmt.Sprint("the right answer is ", label)
		}
	}
	return verdicts, nil
}
