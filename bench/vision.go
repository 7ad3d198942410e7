package main

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/nn/checkpoint"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// vision is a well-known shape of network, with random weights.
type vision struct {
	name                   string
	channels, side, images int
	flops                  float64 // of one image, by direct convolution
	forward                func(d *nn.Design, x *nn.Tensor) *nn.Tensor
}

func init() {
	for _, v := range []vision{{"nature", 4, 84, 512, 18.7e6, natureCNN}, {"resnet18", 3, 224, 64, 3.63e9, resNet18}} {
		for _, task := range []string{v.name + "-forward", v.name + "-train"} {
			tasks[task] = v.start
			added = append(added, trial{name: task, prepares: true, run: func(b *bench) ([]row, error) { return v.race(b, task) }})
		}
	}
}

func convolve(d *nn.Design, name string, x *nn.Tensor, channels, size, stride, padding int, biased bool) *nn.Tensor {
	return nn.Module{Design: d, Name: name, NoBias: !biased}.Conv(x, channels, ops.Conv{Axis: "channel", Window: ops.Square(size, stride, padding), Groups: 1})
}

func natureCNN(d *nn.Design, x *nn.Tensor) *nn.Tensor {
	for i, layer := range [][3]int{{32, 8, 4}, {64, 4, 2}, {64, 3, 1}} {
		x = tensor.ReLU.Of(convolve(d, fmt.Sprint(2*i), x, layer[0], layer[1], layer[2], 0, true))
	}
	x = tensor.ReLU.Of(nn.Module{Design: d, Name: "7"}.Linear(ops.Merge(x, "feature", x.Axes()...), "feature", 512))
	return nn.Module{Design: d, Name: "9"}.Linear(x, "feature", 18)
}

func resNet18(d *nn.Design, x *nn.Tensor) *nn.Tensor {
	normed := func(name string, x *nn.Tensor, channels, size, stride int) *nn.Tensor {
		x = convolve(d, name+".0", x, channels, size, stride, size/2, false)
		return nn.Module{Design: d, Name: name + ".1"}.BatchNorm(x, ops.BatchNorm{Axis: "channel", Epsilon: 1e-5})
	}
	x = tensor.Do(ops.Pool{Window: ops.Square(3, 2, 1)}, tensor.ReLU.Of(normed("0", x, 64, 7, 2)))
	for i := range 8 {
		block, channels, stride := fmt.Sprint(3+i), 64<<(i/2), 1
		if channels > x.Size("channel") {
			stride = 2
		}
		y := normed(block+".second", tensor.ReLU.Of(normed(block+".first", x, channels, 3, stride)), channels, 3, 1)
		if stride > 1 {
			x = normed(block+".skip", x, channels, 1, stride)
		}
		x = tensor.ReLU.Of(tensor.Add.Of(y, x))
	}
	return nn.Module{Design: d, Name: "13"}.Linear(tensor.Mean.Of(x, "y", "x"), "channel", 1000)
}

// write saves the network, with no weight at a value that would hide a fault, and the images.
func (v vision) write(j job) error {
	d := nn.NewNetwork()
	x := d.Input("image", tensor.Shape{Axes: []string{"channel", "y", "x"}, Sizes: []int{v.channels, v.side, v.side}})
	m, err := d.Model(map[string]*nn.Tensor{"logits": v.forward(d, x)}, seed)
	if err != nil {
		return err
	}
	rng := seeded.Rand(seed, 0)
	m.Update(func(params []*nn.Param) {
		for _, p := range params {
			for i := 0; len(p.Shape) == 1 && i < len(p.Data); i++ {
				p.Data[i] += (rng.Float32() - 0.5) / 10
			}
		}
	})
	if err := m.Save(j.weights(), false); err != nil {
		return err
	}
	images := v.imagesOf(j)
	return checkpoint.Write(filepath.Join(j.Dir, "images"), &checkpoint.File{Tensors: map[string]checkpoint.Tensor{"images": {Shape: images.Shape(), Data: images.Floats()}}}, false)
}

func (v vision) imagesOf(j job) *nn.Tensor {
	return nn.Noise(tensor.Full(tensor.Shape{Axes: []string{"batch", "y", "x", "channel"}, Sizes: []int{j.N, v.side, v.side, v.channels}}, 0), seed)
}

func (v vision) race(b *bench, task string) ([]row, error) {
	j := b.fill(job{Task: task, N: b.size(v.images, 4)})
	if err := v.write(j); err != nil {
		return nil, err
	}
	m := match{job: j, env: torchEnv, script: "vision.py", target: 1.5, flops: v.flops, tolerance: outputTolerance}
	if strings.HasSuffix(task, "train") {
		m.flops, m.tolerance = 3*v.flops, gradientTolerance
	}
	return m.run(b)
}

func (v vision) start(j job) (work, error) {
	m, err := nn.Load(j.weights())
	if err != nil {
		return work{}, err
	}
	in := nn.Images(v.imagesOf(j))
	if strings.HasSuffix(j.Task, "train") {
		return classify(m, in)
	}
	var r *nn.Result
	return work{
		items:   j.N,
		run:     func() (err error) { r, err = m.Run(ctx, in, nn.RunOptions{}); return err },
		outputs: func() [][]float32 { return [][]float32{r.Logits.Floats()} },
	}, nil
}

// classify takes Adam steps on the mean cross-entropy. Its outputs are the first step's gradients.
func classify(m *nn.Model, in nn.Input) (work, error) {
	optimiser, err := nn.NewOptimiser(m, nn.OptimiserOptions{Adam: adamRate})
	o := nn.GradientOptions{Weights: m.NewGradients(), Loss: func(i int, out, grad nn.Row) {
		total := float64(nn.LogSumExp(out.Logits))
		for class, logit := range out.Logits {
			grad.Logits[class] = float32(math.Exp(float64(logit)-total)) / float32(in.Len())
		}
		grad.Logits[i%len(out.Logits)] -= 1 / float32(in.Len())
	}}
	run := func() error {
		if _, _, err := m.Gradient(ctx, in, o); err != nil {
			return err
		}
		return optimiser.Step(o.Weights, 1)
	}
	return work{run: run, items: in.Len(), outputs: func() (outputs [][]float32) {
		for _, p := range slices.SortedFunc(slices.Values(m.Params()), func(a, b *nn.Param) int { return strings.Compare(a.Name, b.Name) }) {
			if !p.Fixed {
				outputs = append(outputs, o.Weights[p.ID])
			}
		}
		return outputs
	}}, err
}
