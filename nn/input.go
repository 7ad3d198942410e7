package nn

import (
	"errors"
	"slices"

	"loupe/nn/graph"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// Input is a batch of examples of any kind: frames, texts or tensors. The zero value is none, for a run that resumes.
type Input struct {
	n      int
	frames func(i int, rgb []byte)
	scenes graph.Scenes
	values *Tensor
	named  map[string]*Tensor
	texts  [][]int
	alike  bool
}

// Frames is n frames that draw writes on demand, as bytes: row, column, RGB.
// It is called from many goroutines, and may be asked for a frame again.
func Frames(n int, draw func(i int, rgb []byte)) Input { return Input{n: n, frames: draw} }

// Images is a tensor of the input site's axes, in any order, with values from 0
// to 1. Without a batch axis it is one image.
func Images(t *Tensor) Input { return Input{n: max(1, t.Size("batch")), values: t} }

// Named gives a model its inputs by name. Each has the axis batch, unless there is one example, and those of
// its site: by name in any order, or under other names in the site's order. A state may be among them.
func Named(inputs map[string]*Tensor) Input {
	in := Input{named: inputs}
	for _, t := range inputs {
		in.n = max(in.n, 1, t.Size("batch"))
	}
	return in
}

// Take is some of the examples, whatever their kind, in the order given.
func (in Input) Take(examples []int) (Input, error) {
	out := Input{n: len(examples)}
	for _, i := range examples {
		if err := tensor.CheckIndex("example", i, in.n); err != nil {
			return out, err
		} else if in.texts != nil {
			out.texts = append(out.texts, in.texts[i])
		}
	}
	if in.frames != nil {
		out.frames = func(i int, rgb []byte) { in.frames(examples[i], rgb) }
	}
	if in.scenes != nil {
		out.scenes = func(i int, into *graph.Scene) { in.scenes(examples[i], into) }
	}
	return tensor.Try(func() Input {
		take := func(t *Tensor) *Tensor { return tensor.Do(tensor.Take{Axis: "batch", Indices: examples}, t) }
		if in.values != nil {
			out.values = take(in.values)
		}
		if in.named != nil {
			out.named = map[string]*Tensor{}
		}
		for name, t := range in.named {
			out.named[name] = take(t)
			if t.Size("batch") != in.n {
				tensor.Failf("the input %s has the shape %s, and there are %d examples", name, t.Describe(), in.n)
			}
		}
		return out
	})
}

// labelled gives t the axes of a site, if it has their sizes in order and uses none of their names otherwise.
func labelled(t *Tensor, site tensor.Shape) *Tensor {
	want := site
	if len(t.Axes()) > len(site.Axes) {
		want = batched(t.Shape()[0], site)
	}
	if len(tensor.ShapeOf(t).Others(want.Axes...)) == 0 || !slices.Equal(t.Shape(), want.Sizes) {
		return t
	}
	for i, axis := range t.Axes() {
		if axis != want.Axes[i] && (want.Size(axis) > 0 || axis == graph.Batch) {
			return t
		}
	}
	return ops.Label(t, want.Axes...)
}

// Takes reports whether in is the kind of input that m reads.
func (m *Model) Takes(in Input) bool { return (in.texts != nil) == m.graph.Sequence }

// Len is the number of examples.
func (in Input) Len() int { return in.n }

// Alike says that each frame differs from the one before in only a few pixels.
// Runs then recompute just what those reach, which may move a result's last bits.
func (in Input) Alike() Input {
	in.alike = true
	return in
}

var errEmpty = errors.New("the input is empty: a run needs at least one frame")

// describe gives the shape of n examples.
func (s Site) describe(n int) string {
	return tensor.Describe(append([]string{"batch"}, s.Axes...), append([]int{n}, s.Shape...))
}

// must is for tensor operations whose arguments come from the graph.
func must(t *Tensor, err error) *Tensor {
	if err != nil {
		panic(err)
	}
	return t
}
