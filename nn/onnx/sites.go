package onnx

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"loupe/nn/tensor"
)

type site struct {
	name string
	t    *tensor.Tensor
}

var (
	quotedScope = regexp.MustCompile(`'([^']*)'`)
	unusable    = regexp.MustCompile(`^[^A-Za-z0-9_]|[^A-Za-z0-9_.:-]`)
)

// cleaned is a name that loupe allows.
func cleaned(name string) string {
	name = unusable.ReplaceAllString(name, "_")
	return name[max(0, len(name)-180):]
}

// modulesOf lists the PyTorch modules that a node was made in, outermost first. The newer exporter lists them, between the
// model and the node. The older names a node as /layer1/layer1.0/conv/Conv, where a number comes with its container's name.
func modulesOf(n *nodeProto) (modules []string) {
	const deepest = 64
	if scopes := quotedScope.FindAllStringSubmatch(n.scopes, deepest); len(scopes) > 0 {
		for _, scope := range scopes[:len(scopes)-1] {
			if scope[1] != "" {
				modules = append(modules, cleaned(scope[1]))
			}
		}
		return modules
	}
	parts := strings.SplitN(n.name, "/", deepest)
	if len(parts) < 3 || parts[0] != "" {
		return nil
	}
	whole, previous := "", ""
	for _, part := range parts[1 : len(parts)-1] {
		if rest, within := strings.CutPrefix(part, previous+"."); within && previous != "" {
			whole += "." + rest
		} else {
			whole = strings.TrimPrefix(whole+"."+part, ".")
		}
		modules, previous = append(modules, cleaned(whole)), part
	}
	return modules
}

// layers are the ops that get a site even if no module ends with them.
var layers = strings.Fields(`Conv ConvTranspose Gemm MatMul Einsum MaxPool AveragePool GlobalAveragePool GlobalMaxPool LSTM GRU RNN Attention
	BatchNormalization LayerNormalization GroupNormalization InstanceNormalization RMSNormalization
	Relu LeakyRelu PRelu Elu Selu Celu Gelu Mish Swish HardSwish HardSigmoid Sigmoid Tanh Softplus Softmax LogSoftmax`)

// isLayer reports whether a node does work worth a site: that of a layer, or the joining of two streams.
func (c *call) isLayer() bool {
	op, _ := c.result.t.Origin()
	streams := map[*tensor.Tensor]bool{}
	for _, v := range c.in {
		if v != nil && v.varies() {
			streams[v.t] = true
		}
	}
	joins := len(streams) > 1 && slices.Contains([]string{"Add", "Mul", "Concat"}, c.op)
	return joins || slices.Contains(layers, c.op) || slices.Contains([]string{"linear", "gelu"}, tensor.Name(op))
}

// namer hands out names that are not yet taken.
type namer map[string]int

func (taken namer) fresh(name, ending string) string {
	for base := name; taken[name+ending] > 0; taken[base+ending]++ {
		name = fmt.Sprint(base, "_", taken[base+ending])
	}
	taken[name+ending]++
	return name + ending
}

// sites names the live placeholders that are worth it, in the order that they run. A layer that is no module's
// output is named by its module and its op.
func (tr *translation) sites(live map[*tensor.Tensor]bool, taken namer) (all []site) {
	var steps []*call
	for _, c := range tr.steps {
		if i := slices.IndexFunc(c.results, func(v *value) bool { return v.varies() && live[v.t] }); i >= 0 {
			c.result, steps = c.results[i], append(steps, c)
		}
	}
	names, maker := moduleOutputs(steps)
	for i, c := range steps {
		t := c.result.t
		if op, _ := t.Origin(); maker[t] != i || op == nil {
			continue
		}
		if names[t] == "" && (c.isLayer() || len(c.inner) > 0) {
			names[t] = c.fallbackName()
		}
		if names[t] == "" {
			continue
		}
		name := taken.fresh(names[t], "_out")
		for _, s := range c.inner {
			if live[s.t] && s.t != t {
				all = append(all, site{taken.fresh(strings.TrimSuffix(name, "_out")+"."+s.name, ""), s.t})
			}
		}
		all = append(all, site{name, t})
	}
	return all
}

var callNumber = regexp.MustCompile(`_\d+$`)

// moduleOutputs names each value after a module whose call ends with it, and finds the step that made it. The
// innermost module has first claim, unless it has been called before, as the one ReLU of a ResNet's block has.
func moduleOutputs(steps []*call) (names map[*tensor.Tensor]string, maker map[*tensor.Tensor]int) {
	names, maker = map[*tensor.Tensor]string{}, map[*tensor.Tensor]int{}
	called, again := map[string]bool{}, map[*tensor.Tensor]bool{}
	for i, c := range steps {
		t := c.result.t
		if _, made := maker[t]; !made {
			maker[t] = i
		}
		for depth, module := range slices.Backward(c.modules) {
			if i+1 < len(steps) && within(steps[i+1], module, depth) || !within(steps[maker[t]], module, depth) {
				continue
			}
			repeats := called[module] || called[callNumber.ReplaceAllString(module, "")]
			if names[t] == "" || again[t] && !repeats {
				names[t], again[t] = module, repeats
			}
			called[module] = true
		}
		// The older exporter folds a batch norm into the convolution before it, whose own output is then nowhere.
		if c.op == "Conv" && c.has(2) && strings.HasPrefix(c.in[2].weight, "onnx::Conv") && names[t] != "" {
			names[t] += "_bn"
		}
	}
	return names, maker
}

func within(c *call, module string, depth int) bool {
	return depth < len(c.modules) && c.modules[depth] == module
}

func (c *call) fallbackName() string {
	op, _ := c.result.t.Origin()
	kind := strings.ToLower(c.op)
	if name := tensor.Name(op); name == "linear" || name == "gelu" {
		kind = name
	}
	switch {
	case len(c.modules) > 0:
		return c.layer() + "." + kind
	case c.owner() != "":
		return cleaned(c.owner())
	}
	return kind
}
