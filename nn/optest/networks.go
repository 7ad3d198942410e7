package optest

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"loupe/internal/seeded"
	"loupe/nn/graph"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

func convolve(g *graph.Graph, x *graph.Node, channels int, window tensor.Window, biased bool) *graph.Node {
	weights := []*graph.Param{g.Declare(fmt.Sprint("weight ", len(g.Nodes)), channels, x.Shape.C, window[0].Size, window[1].Size)}
	if biased {
		weights = append(weights, g.Declare(fmt.Sprint("bias ", len(g.Nodes)), channels))
	}
	return g.Apply(ops.Conv{Axis: "channel", Window: window, Groups: 1}, []*graph.Node{x}, weights...)
}

func batchNorm(g *graph.Graph, x *graph.Node) *graph.Node {
	var weights []*graph.Param
	for i, name := range []string{"weight", "bias", "mean", "variance"} {
		weights = append(weights, g.Declare(fmt.Sprint(name, " ", len(g.Nodes)), x.Shape.C))
		weights[i].Fixed = i >= 2
	}
	weights[3].Start = new(float32(0.7))
	return g.Apply(ops.BatchNorm{Axis: "channel", Epsilon: 0.01}, []*graph.Node{x}, weights...)
}

// networks have the kinds that only some back ends claim, among ops that none does.
var networks = []Case{
	{"strided", graph.Shape{C: 4, H: 21, W: 25}, 3, func(g *graph.Graph, x *graph.Node) {
		x = convolve(g, g.ReLU("relu", convolve(g, x, 20, ops.Square(8, 4, 0), true)), 64, ops.Square(2, 1, 0), true)
		g.Linear("fc", g.Flatten("flat", x), 5)
	}},
	{"phases", graph.Shape{C: 4, H: 84, W: 40}, 3, func(g *graph.Graph, x *graph.Node) {
		x = convolve(g, convolve(g, x, 20, ops.Square(8, 4, 0), true), 70, ops.Square(4, 2, 1), false)
		convolve(g, convolve(g, x, 5, ops.Square(3, 1, 2), true), 3, ops.Square(2, 1, 0), true)
	}},
	{"large phases", graph.Shape{C: 5, H: 96, W: 93}, 1, func(g *graph.Graph, x *graph.Node) { convolve(g, x, 16, ops.Square(5, 2, 2), true) }},
	{"lopsided", graph.Shape{C: 18, H: 6, W: 13}, 2, func(g *graph.Graph, x *graph.Node) {
		window := tensor.Window{{Axis: "y", Size: 1, Stride: 3, Dilation: 1, After: 2}, {Axis: "x", Size: 4, Stride: 1, Dilation: 1, Before: 3}}
		convolve(g, convolve(g, x, 18, window, false), 130, window, true)
	}},
	{"bottleneck", graph.Shape{C: 3, H: 23, W: 18}, 5, func(g *graph.Graph, x *graph.Node) {
		x = g.MaxPool("pool", g.ReLU("relu", batchNorm(g, convolve(g, x, 8, ops.Square(7, 2, 3), false))))
		y := batchNorm(g, convolve(g, g.ReLU("relu", convolve(g, x, 17, ops.Square(3, 2, 1), false)), 17, ops.Square(3, 1, 1), false))
		x = g.ReLU("relu", g.Add("sum", y, batchNorm(g, convolve(g, x, 17, ops.Square(1, 2, 0), false))))
		x = g.Apply(tensor.Reduce{How: tensor.Mean, Axes: []string{"y", "x"}}, []*graph.Node{x})
		g.Apply(ops.Linear{Axis: "channel"}, []*graph.Node{x}, g.Declare("fc", 4, 17), g.Declare("fc bias", 4))
	}},
	{"shared", graph.Shape{C: 3, H: 7, W: 9}, 1, func(g *graph.Graph, x *graph.Node) {
		for _, first := range []func() *graph.Node{
			func() *graph.Node { return g.Conv("conv", x, 3) },
			func() *graph.Node { return convolve(g, x, 3, ops.Square(5, 1, 2), true) },
		} {
			owner := first()
			x = g.Apply(owner.Op, []*graph.Node{owner}, owner.Weights()...)
		}
		g.Apply(ops.Pool{Window: ops.Square(2, 2, 0)}, []*graph.Node{g.Apply(ops.Pool{Window: ops.Square(3, 1, 0)}, []*graph.Node{x})})
	}},
	{"mixed", graph.Shape{C: 5, H: 6, W: 6}, 37, func(g *graph.Graph, x *graph.Node) {
		x = g.Conv("conv", x, 4)
		y := g.Conv("conv", g.Apply(ops.GELU, []*graph.Node{x}), 4)
		g.Add("sum", g.Apply(ops.Normalise{Axes: []string{"y", "x"}, Epsilon: 0.1}, []*graph.Node{y}), x)
	}},
}

// NetworkChecks compares a back end, under an executor, with the op table alone. They include every op of the table, after a convolution.
func NetworkChecks() (checks []Check) {
	for _, c := range networks {
		for _, mode := range []Mode{Forward, Fused, Observed, Curved} {
			checks = append(checks, Check{c.Name + "/" + string(mode), func(backend NewBackend) error { return c.againstTable(backend, mode) }})
		}
	}
	for _, name := range tensor.Ops() {
		if c := tensor.Cases(name)[0]; name != "pick" { // which indexes the batch
			network := Case{name, graph.Shape{C: 2, H: 3, W: 3}, 2, func(g *graph.Graph, x *graph.Node) { afterConv(g, x, c) }}
			checks = append(checks, Check{"op " + name, func(backend NewBackend) error { return network.againstTable(backend, Fused) }})
		}
	}
	return checks
}

// afterConv applies a case's op to its samples, the first of which is nudged by a convolution's result.
func afterConv(g *graph.Graph, x *graph.Node, c tensor.Case) {
	x = g.Conv("conv", x, 2)
	nudge := g.Apply(tensor.Mul, []*graph.Node{g.Apply(tensor.Reduce{How: tensor.Mean, Axes: x.Dims.Axes}, []*graph.Node{x}), g.ConstantNode(tensor.Scalar(0.01))})
	var in []*graph.Node
	for _, t := range Inputs(seeded.Rand(1, 1), c) {
		in = append(in, g.ConstantNode(t))
	}
	in[0] = g.Apply(tensor.Add, []*graph.Node{in[0], nudge})
	g.Apply(c.Op, in)
}

func (c Case) againstTable(backend NewBackend, mode Mode) (err error) {
	var jobs [2]*graph.Job
	for i, share := range []func(*graph.Node) bool{Shares["nothing"], func(*graph.Node) bool { return true }} {
		rng := seeded.Rand(1, uint64(c.N))
		g := c.Graph(rng)
		executor, dirt := Sharing(backend, share)(g), c.Job(g, rng, mode)
		jobs[i] = c.Job(g, rng, mode)
		err = cmp.Or(err, executor.Run(context.Background(), dirt), executor.Run(context.Background(), jobs[i]))
	}
	for id, want := range jobs[0].Sites {
		if want.Keep != nil {
			err = cmp.Or(err, Near(fmt.Sprint("node ", id), jobs[1].Sites[id].Keep, widen(want.Keep)))
		}
	}
	for id, want := range slices.Backward(jobs[0].Sites) {
		if want.Grad != nil {
			err = cmp.Or(err, Near(fmt.Sprint("gradient of node ", id), jobs[1].Sites[id].Grad, widen(want.Grad)))
		}
	}
	for id, want := range jobs[0].Weights {
		err = cmp.Or(err, Near(fmt.Sprint("gradient of weight ", id), jobs[1].Weights[id], widen(want)))
	}
	return err
}
