//go:build gpu

package cuda_test

import (
	"maps"
	"slices"
	"testing"

	"loupe/nn"
	"loupe/nn/cuda"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// keepAll has results of any size stay on the device.
func keepAll(t *testing.T) {
	was := tensor.FewValues
	tensor.FewValues = 1
	t.Cleanup(func() { tensor.FewValues = was })
}

// resident holds some tensors to those of the processor. On the device, no more than a few numbers may come to the host meanwhile.
func resident(t *testing.T, work func() []*nn.Tensor) {
	t.Helper()
	keepAll(t)
	d, err := cuda.Open()
	check(t, err)
	var shapes []string
	agree(t, 1e-4, func() (all [][]float32) {
		before := d.Counts()
		results := work()
		if used := d.Counts().Since(before); used.Downloaded > 4*used.Waits {
			t.Errorf("values went to the host: %+v", used)
		}
		for i, x := range results {
			if len(shapes) == i {
				shapes = append(shapes, x.Describe())
			} else if x.Describe() != shapes[i] || x.Device() == nil {
				t.Errorf("result %d is %s on %v, want %s on the GPU", i, x.Describe(), x.Device(), shapes[i])
			}
			all = append(all, x.Floats())
		}
		return all
	})
}

func inOrder(tensors map[string]*nn.Tensor) (all []*nn.Tensor) {
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		all = append(all, tensors[name])
	}
	return all
}

// everyUse keeps two sites, and then resumes from, patches, hooks and differentiates them.
func everyUse(t *testing.T, m *nn.Model, in nn.Input, o nn.RunOptions, early, late string) (all []*nn.Tensor) {
	run := func(in nn.Input, o nn.RunOptions) *nn.Result {
		r, err := m.Run(t.Context(), in, o)
		check(t, err)
		all = append(append(all, r.Logits), inOrder(r.Cache)...)
		return r
	}
	halved := tensor.Mul.Of(run(in, nn.RunOptions{Cache: []string{early}}).Cache[early], tensor.Scalar(0.5))
	squash := func(_ string, x *nn.Tensor) (*nn.Tensor, error) { return x.Apply(tensor.Tanh), nil }
	o.Cache = append(o.Cache, late)
	resumed := o
	resumed.From = map[string]*nn.Tensor{early: halved}
	run(in, resumed)
	for _, hooks := range [][]nn.Hook{nil, {{Site: early, Edit: nn.Patch(halved, nil)}}, {{Site: late, Func: squash}}} {
		o.Hooks = hooks
		run(in, o)
		metric := nn.MetricOf(func(r *nn.Result) (*nn.Tensor, error) {
			return tensor.Add.Of(tensor.Norm.Of(r.Logits, r.Logits.Axes()...), tensor.Mean.Of(r.Cache[late], r.Cache[late].Axes()...)), nil
		})
		_, grads, err := m.Gradient(t.Context(), in, nn.GradientOptions{RunOptions: o, Metric: metric.Gradient, Sites: []string{early, late}})
		check(t, err)
		all = append(all, inOrder(grads)...)
	}
	return all
}

func TestTheResultsOfFramesStayOnTheDevice(t *testing.T) {
	resident(t, func() []*nn.Tensor {
		return everyUse(t, small(t), mazes(t, 2), nn.RunOptions{}, "layer6_out", "layer9_out")
	})
}

func TestTheResultsOfTextsStayOnTheDevice(t *testing.T) {
	for _, texts := range [][][]int{{{1, 2, 3}, {4, 5, 6}}, {{1, 2, 3}, {4, 5, 6, 7, 8}, {9, 10}}} {
		for _, o := range []nn.RunOptions{{}, {At: []int{-1}}, {Packed: true}} {
			resident(t, func() []*nn.Tensor {
				m, err := nn.NewTransformer(nn.TransformerConfig{Family: nn.GPT2, Layers: 2, Heads: 2, Width: 16, Context: 16, Vocabulary: 11}, 1)
				check(t, err)
				o.Cache = []string{"blocks.1.attn.hook_pattern", "blocks.1.attn.hook_z"}
				return everyUse(t, m, nn.Tokens(texts), o, "blocks.1.hook_resid_pre", "blocks.1.hook_mlp_out")
			})
		}
	}
}

func TestAModelOnTheProcessorTakesTensorsOfTheDevice(t *testing.T) {
	keepAll(t)
	host := small(t)
	agree(t, 1e-4, func() [][]float32 {
		r, err := small(t).Run(t.Context(), mazes(t, 2), nn.RunOptions{Cache: []string{"layer6_out"}})
		check(t, err)
		r, err = host.Run(t.Context(), nn.Input{}, nn.RunOptions{From: r.Cache, Hooks: []nn.Hook{{Site: "layer6_out", Edit: nn.Add(r.Cache["layer6_out"], nil)}}})
		check(t, err)
		return [][]float32{r.Logits.Floats()}
	})
}

func TestSmallResultsComeWithTheRun(t *testing.T) {
	on(t, "cuda")
	d, _ := cuda.Open()
	m, before := small(t), d.Counts()
	r, err := m.Run(t.Context(), mazes(t, 2), nn.RunOptions{})
	check(t, err)
	if used := d.Counts().Since(before); r.Logits.Device() != nil || r.Value.Device() != nil || used.Waits != 1 {
		t.Errorf("the run took %+v", used)
	}
}

// mixed has convolutions, which the engine claims, among ops that the table does.
func mixed(t *testing.T) *nn.Model {
	d, shape := nn.NewNetwork(), tensor.Shape{Axes: []string{"channel", "y", "x"}, Sizes: []int{3, 6, 6}}
	weight := func(name string, sizes ...int) *nn.Tensor {
		return d.Weight(name, tensor.Shape{Axes: []string{"a", "b", "c", "d"}[:len(sizes)], Sizes: sizes}, nil)
	}
	x := d.Input("in", shape)
	for _, name := range []string{"first", "second"} {
		x = tensor.Do(ops.Conv{Axis: "channel", Window: ops.Square(3, 1, 1), Groups: 1}, x, weight(name+".weight", 3, 3, 3, 3), weight(name+".bias", 3))
		x = tensor.Do(ops.Linear{Axis: "x"}, ops.GELU.Of(d.Site(name, x)), weight("across", 6, 6))
	}
	m, err := d.Model(map[string]*nn.Tensor{"logits": tensor.Mean.Of(x, "y", "x")}, 1)
	check(t, err)
	return m
}

func TestADefinedNetworkTrainsOnTheDevice(t *testing.T) {
	x := noiseRows(8, 4, 3*6*6).Flat().Shaped(tensor.Shape{Axes: []string{"batch", "channel", "y", "x"}, Sizes: []int{4, 3, 6, 6}})
	metric := nn.MetricOf(func(r *nn.Result) (*nn.Tensor, error) { return tensor.Norm.Of(r.Logits, r.Logits.Axes()...), nil })
	squash := nn.Hook{Site: "second", Func: func(_ string, x *nn.Tensor) (*nn.Tensor, error) { return x.Apply(tensor.Tanh), nil }}
	resident(t, func() []*nn.Tensor {
		m := mixed(t)
		optimiser, err := nn.NewOptimiser(m, nn.OptimiserOptions{Adam: 0.01, Clip: 1})
		check(t, err)
		o := nn.GradientOptions{Metric: metric.Gradient, Weights: optimiser.Gradients()}
		var all []*nn.Tensor
		for step := range 4 {
			o.Hooks = []nn.Hook{squash}[:step%2]
			r, _, err := m.Gradient(t.Context(), nn.Images(x), o)
			check(t, err)
			check(t, optimiser.Step(o.Weights, 1))
			all = append(all, r.Logits)
		}
		return all
	})
}

func TestTensorsDescendOnTheDevice(t *testing.T) {
	resident(t, func() []*nn.Tensor {
		x, weights := noiseRows(9, 12, 5).To(tensor.Picked()), []*nn.Tensor{noiseRows(10, 1, 5), noiseRows(11, 12, 1)}
		descent, err := nn.NewDescent(weights, nn.OptimiserOptions{Adam: 0.1, Clip: 1})
		check(t, err)
		for range 3 {
			_, grads, err := tensor.Grad(func(w []*nn.Tensor) (*nn.Tensor, error) {
				return tensor.Norm.Of(tensor.Sub.Of(tensor.Mul.Of(x, w[0]), w[1]), x.Axes()...), nil
			}, weights[0].To(x.Device()), weights[1].To(x.Device()))
			check(t, err)
			weights, err = descent.Step(weights, grads, 1)
			check(t, err)
		}
		return weights
	})
}

func TestAttributionOnTheDevice(t *testing.T) {
	keepAll(t)
	metric := nn.MetricOf(func(r *nn.Result) (*nn.Tensor, error) {
		return tensor.Do(tensor.SoftmaxAlong{Axis: "token", Log: true}, r.Logits).Pick("token", []int{3, 4})
	})
	for _, method := range []nn.Method{nn.Linear, nn.Integrated, nn.Exact} {
		agree(t, 1e-3, func() [][]float32 {
			m, err := nn.NewTransformer(nn.TransformerConfig{Family: nn.GPT2, Layers: 1, Heads: 2, Width: 16, Context: 8, Vocabulary: 11}, 1)
			check(t, err)
			o := nn.AttributionOptions{Metric: metric, Sites: []string{"blocks.0.attn.hook_z"}, By: []string{"head"}, Method: method, Steps: 2}
			o.At, o.Baseline = []int{-1}, nn.Tokens([][]int{{7, 8, 9}, {10, 0}})
			a, err := m.Attribute(t.Context(), nn.Tokens([][]int{{1, 2, 3}, {4, 5}}), o)
			check(t, err)
			effect := a.Effects[o.Sites[0]].Effect
			if method != nn.Exact && effect.Device() != tensor.Picked() {
				t.Errorf("the %s effects are on %v", method, effect.Device())
			}
			return [][]float32{effect.Floats()}
		})
	}
}
