package gorgonia

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	g "gorgonia.org/gorgonia"
	dense "gorgonia.org/tensor"

	"loupe/nn"
	"loupe/nn/linalg"
	"loupe/nn/ops"
	"loupe/nn/optest"
	"loupe/nn/tensor"
)

type builder struct {
	*g.ExprGraph
	rng *rand.Rand
}

func newBuilder() builder { return builder{g.NewGraph(), rand.New(rand.NewPCG(1, 1))} }

func (b builder) node(name string, t *tensor.Tensor) *g.Node {
	return g.NewTensor(b.ExprGraph, g.Float32, len(t.Axes()), g.WithShape(t.Shape()...), g.WithName(name), g.WithValue(ToDense(t)))
}

func (b builder) draw(name, shape string) *g.Node {
	return b.node(name, optest.Draw(b.rng, tensor.Sample{Shape: shape}))
}

// run gives Gorgonia's value of out, and its gradients of the sum of that times some weights.
func (b builder) run(t *testing.T, out *g.Node, weights *tensor.Tensor, of ...*g.Node) (value g.Value, grads []g.Value) {
	t.Helper()
	g.Read(out, &value)
	flat := g.Must(g.Reshape(out, dense.Shape{weights.Len()}))
	nodes := tensor.Must(g.Grad(g.Must(g.Sum(g.Must(g.HadamardProd(flat, b.node("weights", ops.Merge(weights, "all", weights.Axes()...)))))), of...))
	grads = make([]g.Value, len(nodes))
	for i, n := range nodes {
		g.Read(n, &grads[i])
	}
	machine := g.NewTapeMachine(b.ExprGraph)
	defer machine.Close()
	if err := machine.RunAll(); err != nil {
		t.Fatal(err)
	}
	return value, grads
}

func same(t *testing.T, what string, got *tensor.Tensor, want g.Value) {
	t.Helper()
	flat := tensor.Must(FromValue(want, positional(want.Shape()).Axes...))
	if err := optest.Same(what, got, reshaped(flat, tensor.ShapeOf(got))); err != nil {
		t.Error(err)
	}
}

// Gorgonia's gather, and its sums over the inner axes of four, are wrong, so those are left to finite differences.
func TestTheTablesGradientsMatchGorgonias(t *testing.T) {
	type twin struct {
		tensor.Case
		theirs func(in g.Nodes) (*g.Node, error)
	}
	const matrix = "a 3, b 4"
	twins := []twin{
		{tensor.On(ops.Contract{Keep: []string{"a", "c"}}, matrix, "b 4, c 5"), func(in g.Nodes) (*g.Node, error) { return g.Mul(in[0], in[1]) }},
		{tensor.On(ops.Contract{Keep: []string{"n", "a", "c"}}, "n 2, a 3, b 4", "n 2, b 4, c 5"), func(in g.Nodes) (*g.Node, error) { return g.BatchedMatMul(in[0], in[1]) }},
		{tensor.On(tensor.Reduce{How: tensor.Sum, Axes: []string{"b"}}, matrix), func(in g.Nodes) (*g.Node, error) { return g.Sum(in[0], 1) }},
		{tensor.On(tensor.Reduce{How: tensor.Mean, Axes: []string{"a"}}, matrix), func(in g.Nodes) (*g.Node, error) { return g.Mean(in[0], 0) }},
		{tensor.On(tensor.Reduce{How: tensor.Max, Axes: []string{"b"}}, matrix), func(in g.Nodes) (*g.Node, error) { return g.Max(in[0], 1) }},
		{tensor.On(tensor.SoftmaxAlong{Axis: "b"}, matrix), func(in g.Nodes) (*g.Node, error) { return g.SoftMax(in[0], 1) }},
		{tensor.On(tensor.ConcatAlong{Axis: "a"}, matrix, "a 2, b 4"), func(in g.Nodes) (*g.Node, error) { return g.Concat(0, in...) }},
		{tensor.On(tensor.Slice{Axis: "a", From: 1, To: 3}, matrix), func(in g.Nodes) (*g.Node, error) { return g.Slice(in[0], g.S(1, 3)) }},
		{tensor.On(tensor.Mul, matrix, "a 1, b 4"), func(in g.Nodes) (*g.Node, error) { return g.BroadcastHadamardProd(in[0], in[1], nil, []byte{0}) }},
		{tensor.On(ops.Conv{Axis: "c", Window: ops.Square(3, 2, 1), Groups: 1}, "n 2, c 2, y 5, x 5", "o 3, c 2, y 3, x 3"), func(in g.Nodes) (*g.Node, error) {
			return g.Conv2d(in[0], in[1], dense.Shape{3, 3}, []int{1, 1}, []int{2, 2}, nil)
		}},
		{tensor.On(ops.Pool{Window: ops.Square(2, 2, 0)}, "n 2, c 2, y 4, x 6"), func(in g.Nodes) (*g.Node, error) {
			return g.MaxPool2D(in[0], dense.Shape{2, 2}, []int{0, 0}, []int{2, 2})
		}},
	}
	for f, theirs := range map[tensor.Function]func(*g.Node) (*g.Node, error){
		tensor.Neg: g.Neg, tensor.Abs: g.Abs, tensor.Sqrt: g.Sqrt, tensor.Exp: g.Exp, tensor.Log: g.Log, tensor.Tanh: g.Tanh,
		tensor.Sigmoid: g.Sigmoid, tensor.ReLU: g.Rectify, ops.Sin: g.Sin, ops.Cos: g.Cos, ops.Log1p: g.Log1p, ops.Softplus: g.Softplus,
	} {
		twins = append(twins, twin{tensor.Cases(string(f))[0], func(in g.Nodes) (*g.Node, error) { return theirs(in[0]) }})
	}
	for f, theirs := range map[tensor.Function]func(a, b *g.Node) (*g.Node, error){
		tensor.Add: g.Add, tensor.Sub: g.Sub, tensor.Mul: g.HadamardProd, tensor.Div: g.HadamardDiv, tensor.Pow: g.Pow,
	} {
		positive := tensor.Sample{Shape: matrix, Positive: true}
		twins = append(twins, twin{tensor.Case{Op: f, In: []tensor.Sample{positive, positive}}, func(in g.Nodes) (*g.Node, error) { return theirs(in[0], in[1]) }})
	}
	for _, c := range twins {
		t.Run(tensor.Name(c.Op), func(t *testing.T) {
			b := newBuilder()
			in, nodes := optest.Inputs(b.rng, c.Case), g.Nodes{}
			for i, x := range in {
				nodes = append(nodes, b.node(fmt.Sprint("x", i), x))
			}
			out := tensor.Do(c.Op, in...)
			weights := nn.Noise(out, 1)
			value, want := b.run(t, g.Must(c.theirs(nodes)), weights, nodes...)
			_, got, err := tensor.Grad(func(v []*tensor.Tensor) (*tensor.Tensor, error) { return tensor.Do(c.Op, v...).Mul(weights) }, in...)
			if err != nil {
				t.Fatal(err)
			}
			same(t, "the value", out, value)
			for i := range got {
				same(t, fmt.Sprint("gradient ", i), got[i], want[i])
			}
		})
	}
}

func TestAGraphLoadsAsAModelWithSites(t *testing.T) {
	b := newBuilder()
	image := b.draw("image", "n 3, c 2, y 8, x 8")
	kernel, weight := b.draw("kernel", "o 4, c 2, y 3, x 3"), b.draw("fc.weight", "i 64, o 5")
	conv := g.Must(g.Conv2d(image, kernel, dense.Shape{3, 3}, []int{1, 1}, []int{1, 1}, nil))
	pooled := g.Must(g.MaxPool2D(g.Must(g.Rectify(conv)), dense.Shape{2, 2}, []int{0, 0}, []int{2, 2}))
	hidden := g.Must(g.Mul(g.Must(g.Reshape(pooled, dense.Shape{3, 64})), weight))
	hidden = g.Must(g.Tanh(g.Must(g.Div(g.Must(g.BroadcastAdd(hidden, b.draw("fc.bias", "n 1, o 5"), nil, []byte{0})), g.NewConstant(float32(9))))))
	centred := g.Must(g.BroadcastSub(hidden, g.Must(g.Mean(hidden, 1)), nil, []byte{1}))
	out := g.Must(g.SoftMax(g.Must(g.Concat(1, centred, g.Must(g.Square(hidden))))))

	m, err := Load(Network{Inputs: map[string]*g.Node{"image": image}, Outputs: map[string]*g.Node{"y": out}, Sites: map[string]*g.Node{"pooled": pooled}})
	if err != nil {
		t.Fatal(err)
	}
	in := nn.Images(tensor.Must(FromValue(image.Value(), "batch", "channel", "y", "x")))
	weights, grads := nn.Noise(tensor.New([]string{"batch", "feature"}, []int{3, 10}), 1), m.NewGradients()
	r, atSites, err := m.Gradient(t.Context(), in, nn.GradientOptions{Sites: []string{"image"}, Weights: grads,
		Metric: func(*nn.Result) (map[string]*nn.Tensor, error) { return map[string]*nn.Tensor{"y": weights}, nil }})
	if err != nil {
		t.Fatal(err)
	}
	value, want := b.run(t, out, weights, image, weight)
	same(t, "the output", r.Outputs["y"], value)
	same(t, "the gradient at the image", atSites["image"], want[0])
	id := slices.IndexFunc(m.Params(), func(p *nn.Param) bool { return p.Name == "fc.weight" })
	same(t, "the weight's gradient", tensor.Must(tensor.From(grads[id], []string{"i", "o"}, []int{64, 5})), want[1])

	ablated := tensor.Must(m.Run(t.Context(), tensor.Must(in.Take([]int{0, 2})), nn.RunOptions{Hooks: []nn.Hook{{Site: "pooled", Edit: nn.Zero(nil)}}})).Outputs["y"]
	if spread := ops.Deviation(ablated, []string{"batch"}, 0).Total(tensor.Max); spread != 0 || ablated.Size("batch") != 2 {
		t.Errorf("without the pooled map, the outputs are %v", ablated)
	}
}

func TestWhatCannotBeLoadedIsRefused(t *testing.T) {
	for want, build := range map[string]func(b builder, x *g.Node) (*g.Node, error){
		"mixes the examples": func(_ builder, x *g.Node) (*g.Node, error) { return g.SoftMax(x, 0) },
		"moves its axis":     func(b builder, x *g.Node) (*g.Node, error) { return g.Add(x, b.draw("each", "n 3, f 3")) },
		"not one that loupe": func(_ builder, x *g.Node) (*g.Node, error) { return g.Transpose(x) },
		"has no value": func(b builder, x *g.Node) (*g.Node, error) {
			return g.Mul(x, g.NewMatrix(b.ExprGraph, g.Float32, g.WithShape(3, 3), g.WithName("w")))
		},
	} {
		b := newBuilder()
		x := b.draw("x", "n 3, f 3")
		_, err := Load(Network{Inputs: map[string]*g.Node{"x": x}, Outputs: map[string]*g.Node{"y": g.Must(build(b, x))}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTensorsConvertBothWays(t *testing.T) {
	x := optest.Draw(rand.New(rand.NewPCG(1, 1)), tensor.Sample{Shape: "a 2, b 3"})
	turned := ToDense(x)
	if err := turned.T(); err != nil {
		t.Fatal(err)
	}
	for _, back := range []*tensor.Tensor{tensor.Must(FromValue(turned, "b", "a")), tensor.Must(linalg.FromGonum(tensor.Must(linalg.ToGonum(x)).T(), "b", "a"))} {
		if err := optest.Same("the transpose", back, tensor.Must(x.Permute("b", "a"))); err != nil {
			t.Error(err)
		}
	}
}

func ExampleLoad() {
	graph := g.NewGraph()
	x := g.NewMatrix(graph, g.Float32, g.WithShape(32, 2), g.WithName("x"))
	w := g.NewMatrix(graph, g.Float32, g.WithShape(2, 3), g.WithName("w"), g.WithInit(g.Ones()))
	hidden := g.Must(g.Mul(x, w))
	y := g.Must(g.Sum(hidden, 1))

	model, _ := Load(Network{Inputs: map[string]*g.Node{"x": x}, Outputs: map[string]*g.Node{"y": y}, Sites: map[string]*g.Node{"hidden": hidden}})
	input, _ := tensor.From([]float32{1, 2}, []string{"feature"}, []int{2})
	ablate := nn.Hook{Site: "hidden", Edit: nn.Zero(nn.Where{"feature": {0}})}
	r, _ := model.Run(context.Background(), nn.Images(input), nn.RunOptions{Hooks: []nn.Hook{ablate}})
	fmt.Println(r.Outputs["y"].Floats())
	// Output: [6]
}
