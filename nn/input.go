package nn

import (
	"errors"
	"slices"

	"loupe/nn/graph"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// Input is a batch of examples. The zero value is none, for a run that resumes.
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
// its site: by name in any order, or under other names in the site's order.
func Named(inputs map[string]*Tensor) Input { return Input{named: inputs} }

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

// Len is the number of examples. It is 0 for Named ones, which a run counts.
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
