package gorgonia

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	g "gorgonia.org/gorgonia"

	"loupe/nn"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// Network names the nodes of a graph that matter. The first axis of each is the batch. The others are
// called feature; position and feature; or channel, y and x. Any other variable must have a value, and is a weight.
type Network struct{ Inputs, Outputs, Sites map[string]*g.Node }

// Load makes a model, with a copy of the weights, that takes batches of any size. It
// refuses an op that it does not know, or one that mixes the examples of a batch.
func Load(network Network) (*nn.Model, error) {
	return tensor.Try(func() *nn.Model {
		l := &loader{Design: nn.NewNetwork(), sites: map[*g.Node]string{}, done: map[*g.Node]value{}, weights: map[string]*tensor.Tensor{}}
		for _, name := range slices.Sorted(maps.Keys(network.Inputs)) {
			l.input(name, network.Inputs[name])
		}
		for name, n := range network.Sites {
			l.sites[n] = name
		}
		outputs := map[string]*tensor.Tensor{}
		for _, name := range slices.Sorted(maps.Keys(network.Outputs)) {
			outputs[name] = named(l.convert(network.Outputs[name]), name)
		}
		for _, name := range l.sites {
			tensor.Failf("no output depends on the site %s", name)
		}
		m := tensor.Must(l.Model(outputs, 0))
		m.Update(func(params []*nn.Param) {
			for _, p := range params {
				copy(p.Data, l.weights[p.Name].Floats())
			}
		})
		return m
	})
}

// value is a node for one example. Its axes are numbered. If it is batched, the node's first axis is the batch times its own.
type value struct {
	*tensor.Tensor
	batched bool
}

type loader struct {
	*nn.Design
	batch   int
	sites   map[*g.Node]string // those not yet met
	done    map[*g.Node]value
	weights map[string]*tensor.Tensor
}

var numbered = []string{"0", "1", "2", "3", "4", "5", "6"}

func positional(sizes []int) tensor.Shape {
	if len(sizes) > len(numbered) {
		tensor.Failf("a node has the shape %v, and may have %d axes", sizes, len(numbered))
	}
	return tensor.Shape{Axes: numbered[:len(sizes)], Sizes: sizes}
}

func reshaped(t *tensor.Tensor, shape tensor.Shape) *tensor.Tensor {
	return tensor.Do(tensor.Split{Axis: "all", Into: shape}, ops.Merge(t, "all", t.Axes()...))
}

func siteShape(name string, sizes []int) tensor.Shape {
	if len(sizes) == 0 || len(sizes) > 4 || sizes[0] != 1 {
		tensor.Failf("%s must have the batch as its first axis, and at most three others", name)
	}
	return tensor.Shape{Axes: [][]string{{}, {"feature"}, {"position", "feature"}, {"channel", "y", "x"}}[len(sizes)-1], Sizes: sizes[1:]}
}

// named drops the batch, and names the other axes.
func named(v value, name string) *tensor.Tensor {
	return reshaped(v.Tensor, siteShape(name, v.Shape()))
}

func (l *loader) input(name string, n *g.Node) {
	if l.batch == 0 && n.Dims() > 0 {
		l.batch = n.Shape()[0]
	}
	shape := l.shapeOf(n, true)
	l.done[n] = value{reshaped(l.Input(name, siteShape(name, shape.Sizes)), shape), true}
}

func (l *loader) shapeOf(n *g.Node, batched bool) tensor.Shape {
	sizes := n.Shape()
	if batched {
		if len(sizes) == 0 || l.batch == 0 || sizes[0]%l.batch != 0 {
			mixes(n)
		}
		sizes[0] /= l.batch
	}
	return positional(sizes)
}

func mixes(n *g.Node) {
	tensor.Failf("%.80s mixes the examples of a batch, or moves its axis: load the network without its loss", n.Name())
}

var weightName = regexp.MustCompile(`^\w[\w.-]{0,99}$`)

func (l *loader) convert(n *g.Node) value {
	v, done := l.done[n]
	if done {
		return v
	}
	var in []value
	for children := n.Graph().From(n.ID()); children != nil && children.Next(); {
		in = append(in, l.convert(children.Node().(*g.Node)))
	}
	switch {
	case len(in) > 0:
		v = l.apply(n, in)
	case n.Value() == nil:
		tensor.Failf("%.80s has no value, and is not among the inputs", n.Name())
	default:
		v.Tensor = tensor.Must(FromValue(n.Value(), positional(n.Value().Shape()).Axes...))
		if name := n.Name(); n.IsVar() {
			if !weightName.MatchString(name) || l.weights[name] != nil {
				name = fmt.Sprint("weight.", len(l.weights))
			}
			l.weights[name], v.Tensor = v.Tensor, l.Weight(name, tensor.ShapeOf(v.Tensor), nil)
		}
	}
	if name, ok := l.sites[n]; ok {
		v.Tensor = reshaped(l.Site(name, named(v, name)), tensor.ShapeOf(v.Tensor))
		delete(l.sites, n)
	}
	l.done[n] = v
	return v
}
