package sb3

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"loupe/nn"
	"loupe/nn/checkpoint"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// activations has those of torch.nn, with their default settings.
var activations = map[string]func(*nn.Tensor) *nn.Tensor{
	"Tanh": unary(tensor.Tanh), "ReLU": unary(tensor.ReLU), "Sigmoid": unary(tensor.Sigmoid),
	"ELU": unary(ops.ELU), "SiLU": unary(ops.SiLU), "GELU": unary(ops.GELU), "Softplus": unary(ops.Softplus),
	"LeakyReLU": func(x *nn.Tensor) *nn.Tensor { return ops.LeakyReLU(x, 0.01) },
	"Mish":      func(x *nn.Tensor) *nn.Tensor { return tensor.Mul.Of(x, tensor.Tanh.Of(ops.Softplus.Of(x))) },
}

func unary(f tensor.Function) func(*nn.Tensor) *nn.Tensor {
	return func(x *nn.Tensor) *nn.Tensor { return f.Of(x) }
}

func activationOf(class checkpoint.Object, otherwise string) func(*nn.Tensor) *nn.Tensor {
	if class.IsNone() {
		return activations[otherwise]
	}
	name, ofTorch := strings.CutPrefix(class.Class(), "torch.nn.modules.activation.")
	if !ofTorch || activations[name] == nil {
		tensor.Failf("its activation is not one of torch.nn's %s, but %.80q, %s", strings.Join(slices.Sorted(maps.Keys(activations)), ", "), name, exportIt)
	}
	return activations[name]
}

func (p *policy) has(weight string) bool {
	_, has := p.weights[weight]
	return has
}

// size is that of one axis of a weight.
func (p *policy) size(weight string, axis int) int {
	shape := p.weights[weight].Shape
	if axis >= len(shape) {
		tensor.Failf("its policy lacks the weight %s, or has one with too few axes", weight)
	}
	return shape[axis]
}

// observe adds an input, and does to it what the wrappers and the policy did before any weights.
func (p *policy) observe(part part, all map[string]statistics) *nn.Tensor {
	name, shape := cmp.Or(part.key, "observation"), part.named()
	given := shape
	if part.isImage() {
		given = shape.Only("y", "x", "channel")
	}
	input := p.Input(name, given)
	x := input
	if st, has := all[part.key]; has {
		x, p.agent.Stack = st.normalise(x, shape)
	}
	if part.isImage() && p.settings.Get("normalize_images").Flag(true) {
		x = tensor.Div.Of(x, tensor.Scalar(255))
	}
	var hot []*nn.Tensor
	for i, n := range part.choices {
		hot = append(hot, ops.OneHot(tensor.Do(tensor.Select{Axis: "feature", Index: i}, x), "feature", n))
	}
	if hot != nil {
		x = tensor.Do(tensor.ConcatAlong{Axis: "feature"}, hot...)
	}
	if x == input {
		return x
	}
	return p.Site(name+".preprocessed", x)
}

// features is a FlattenExtractor, a NatureCNN or a CombinedExtractor, as the weights show.
func (p *policy) features(name string) *nn.Tensor {
	var all []*nn.Tensor
	for i, part := range p.parts {
		x, own := p.observed[i], name
		if part.key != "" {
			own += ".extractors." + part.key
		}
		if p.has(own + ".cnn.0.weight") {
			x = p.natureCNN(own, x)
		} else if len(x.Axes()) > 1 {
			x = ops.Merge(x, "feature", part.named().Axes...)
		}
		all = append(all, x)
	}
	if len(all) == 1 {
		return all[0]
	}
	return p.Site(name+"_out", tensor.Do(tensor.ConcatAlong{Axis: "feature"}, all...))
}

func (p *policy) natureCNN(name string, x *nn.Tensor) *nn.Tensor {
	for i, stride := range []int{4, 2, 1} {
		layer := fmt.Sprintf("%s.cnn.%d", name, 2*i)
		conv := ops.Conv{Axis: "channel", Window: ops.Square(p.size(layer+".weight", 2), stride, 0), Groups: 1}
		x = nn.Module{Design: p.Design, Name: layer}.Conv(x, p.size(layer+".weight", 0), conv)
		x = p.Site(fmt.Sprintf("%s.cnn.%d_out", name, 2*i+1), tensor.ReLU.Of(x))
	}
	x = p.Site(name+".cnn.6_out", ops.Merge(x, "feature", "channel", "y", "x"))
	return p.Site(name+".linear.1_out", tensor.ReLU.Of(p.linear(name+".linear.0", x)))
}

func (p *policy) linear(name string, x *nn.Tensor) *nn.Tensor {
	return nn.Module{Design: p.Design, Name: name, NoBias: !p.has(name + ".bias")}.Linear(x, "feature", p.size(name+".weight", 0))
}

// mlp is a Sequential of dense layers with activations between them, and perhaps after the last.
func (p *policy) mlp(name string, x *nn.Tensor, activateLast bool) *nn.Tensor {
	layer := func(i int) string { return fmt.Sprintf("%s.%d", name, i) }
	for i := 0; p.has(layer(i) + ".weight"); i += 2 {
		x = p.linear(layer(i), x)
		if activateLast || p.has(layer(i+2)+".weight") {
			x = p.Site(layer(i+1)+"_out", p.activate(x))
		}
	}
	return x
}

// lstm takes one step of every layer. Those after the first have their number in the names of their sites.
func (p *policy) lstm(name string, x *nn.Tensor) *nn.Tensor {
	for layer := 0; p.has(fmt.Sprintf("%s.weight_ih_l%d", name, layer)); layer++ {
		suffix := fmt.Sprint("_l", layer)
		m := nn.Module{Design: p.Design, Name: name, NoBias: !p.has(name + ".bias_ih" + suffix)}
		if layer > 0 {
			m.Name, m.Shares = fmt.Sprint(name, ".l", layer), name
			for _, part := range []string{".weight_ih", ".bias_ih", ".weight_hh", ".bias_hh"} {
				if w, has := p.weights[name+part+suffix]; has {
					p.Weight(name+part+suffix, tensor.Shape{Axes: []string{"w0", "w1"}[:min(2, len(w.Shape))], Sizes: w.Shape}, nil)
				}
			}
		}
		x = m.LSTM(x, nn.Recurrence{Axis: "feature", Size: p.size(name+".weight_hh"+suffix, 1), Suffix: suffix})
	}
	return x
}
