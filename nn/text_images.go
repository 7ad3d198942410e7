package nn

import (
	"errors"
	"fmt"
	"maps"

	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// ErrReadsTexts is for images that are given to a language model.
var ErrReadsTexts = errors.New("this model reads texts, not images")

// givePatches gives a transformer of images its input: an empty token, and then each patch's channels, rows and columns.
func (r *textRun) givePatches(in Input) error {
	image := r.text.Image
	switch {
	case image.Side == 0 && in.values != nil:
		return ErrReadsTexts
	case image.Side > 0 && in.texts != nil:
		return errors.New("this model reads images, not texts")
	case in.values == nil:
		return nil
	}
	want := tensor.Shape{Axes: []string{"batch", "channel", "y", "x"}, Sizes: []int{in.n, image.Channels, image.Side, image.Side}}
	x := ops.Expand(in.values, want.Only("batch"))
	if !tensor.ShapeOf(x).Equal(want) {
		return fmt.Errorf("the model takes images of the shape %s, not %s", want, in.values.Describe())
	} else if err := r.admit(x); err != nil {
		return err
	}
	across := image.Side / image.Patch
	for _, axis := range []string{"y", "x"} {
		x = ops.Split(ops.Slice(x, axis, 0, across*image.Patch, 1), axis, tensor.Shape{Axes: []string{"patch " + axis, axis}, Sizes: []int{across, image.Patch}})
	}
	x = ops.Merge(ops.Merge(x, "position", "patch y", "patch x"), "feature", "channel", "y", "x")
	r.given = maps.Clone(r.given)
	r.given[r.input] = tensor.Do(ops.Pad{Axis: "position", Before: 1}, x)
	return nil
}
