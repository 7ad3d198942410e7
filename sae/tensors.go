package sae

import (
	"cmp"
	"fmt"
	"slices"

	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/sae/internal/vec"
)

// vectorAxes is nil for a shape that holds no vectors.
func vectorAxes(s tensor.Shape) []string {
	switch {
	case s.Size("channel") > 0:
		return []string{"channel"}
	case s.Size("feature") == 0:
		return nil
	case s.Size("head") > 0:
		return []string{"head", "feature"}
	}
	return []string{"feature"}
}

// Layout divides a site's axes into those of the places in an example, and those of the vector at each.
func Layout(site nn.Site) (places, vector tensor.Shape) {
	whole := tensor.Shape{Axes: site.Axes, Sizes: site.Shape}
	inner := vectorAxes(whole)
	return whole.Without(inner...), whole.Only(inner...)
}

// Arranged is t with the axes of its vectors last, and how many axes come before.
func (p Place) Arranged(t *nn.Tensor) (_ *nn.Tensor, outer int, err error) {
	inner := vectorAxes(tensor.ShapeOf(t))
	if inner == nil {
		return nil, 0, fmt.Errorf("an autoencoder reads vectors along a channel or feature axis, but the tensor's shape is %s", t.Describe())
	} else if inner[0] == "head" && p.OneHead {
		if t, err = t.Select("head", p.Head); err != nil {
			return nil, 0, err
		}
		inner = inner[1:]
	}
	axes := slices.DeleteFunc(slices.Clone(t.Axes()), func(axis string) bool { return slices.Contains(inner, axis) })
	t, err = t.Permute(append(axes, inner...)...)
	return t, len(axes), err
}

// Rows gives the vectors of a tensor of the place's site, in the order of its
// other axes, padding included. It copies nothing that a run returned whole.
func (p Place) Rows(t *nn.Tensor) (nn.Matrix, error) {
	t, outer, err := p.Arranged(t)
	if err != nil {
		return nn.Matrix{}, err
	}
	return vec.MatrixOf(t, outer), nil
}

// RealRows is Rows without the padding of texts of mixed length.
func (p Place) RealRows(t *nn.Tensor) (nn.Matrix, error) {
	x, err := p.Rows(t)
	if err != nil || !t.IsRagged() {
		return x, err
	}
	marks, err := tensor.From(slices.Repeat([]float32{1}, t.Len()), t.Axes(), t.Shape())
	if err == nil {
		marks, err = marks.Like(t)
	}
	if err != nil {
		return x, err
	}
	present, err := p.Rows(marks)
	var rows []int
	for i := range present.Rows {
		if present.At(i, 0) != 0 {
			rows = append(rows, i)
		}
	}
	return vec.PickRows(x, rows), err
}

// arrange is Arranged, for vectors of the autoencoder's width.
func (s *SAE) arrange(t *nn.Tensor) (_ *nn.Tensor, outer int, err error) {
	arranged, outer, err := s.Arranged(t)
	if err == nil && (tensor.Shape{Sizes: arranged.Shape()[outer:]}).Len() != s.Width() {
		err = fmt.Errorf("this autoencoder has width %d, but the tensor's shape is %s", s.Width(), t.Describe())
	} else if err == nil && !arranged.Finite() {
		err = errNotFinite // no feature would fire
	}
	return arranged, outer, err
}

// onDevice applies f to the vectors of an arranged tensor, if they are on a GPU or repay going there, and gives its result a shape.
func (s *SAE) onDevice(t *nn.Tensor, shape tensor.Shape, f func(rows *nn.Tensor) *nn.Tensor) (_ *nn.Tensor, ok bool) {
	rows := t.Len() / s.Width()
	d := cmp.Or(t.Device(), s.deviceFor(rows))
	if d == nil || !d.Holds(shape.Len()) {
		return nil, false
	}
	out := s.inParts(t.To(d).Flat().Shaped(shapeOf("row", rows, "value", s.Width())), f)
	return tensor.Must(out.Permute("row", tensor.ShapeOf(out).Others("row")[0])).Flat().Shaped(shape), true
}

// EncodeTensor gives a tensor with a last axis, feature, in place of the vectors' own.
func (s *SAE) EncodeTensor(t *nn.Tensor) (*nn.Tensor, error) {
	t, outer, err := s.arrange(t)
	if err != nil {
		return nil, err
	}
	axes, shape := slices.Concat(t.Axes()[:outer], []string{"feature"}), slices.Concat(t.Shape()[:outer], []int{s.Features()})
	if _, err := tensor.Check(axes, shape); err != nil {
		return nil, err
	}
	if features, ok := s.onDevice(t, tensor.Shape{Axes: axes, Sizes: shape}, func(x *nn.Tensor) *nn.Tensor { return s.encodeRows(x).features }); ok {
		return features.Like(t)
	}
	code, features := s.Encode(vec.MatrixOf(t, outer)), tensor.Blank(tensor.Shape{Axes: axes, Sizes: shape})
	code.Scatter(vec.MatrixOf(features, outer))
	return features.Like(t)
}

// ReconstructTensor gives a tensor like t, without the head axis if it reads one head.
func (s *SAE) ReconstructTensor(t *nn.Tensor) (*nn.Tensor, error) {
	arranged, outer, err := s.arrange(t)
	if err != nil {
		return nil, err
	}
	out, ok := s.onDevice(arranged, tensor.ShapeOf(arranged), s.reconstructRows)
	if !ok {
		rows, _ := s.Reconstruct(vec.MatrixOf(arranged, outer))
		out, err = tensor.From(rows.Data, arranged.Axes(), arranged.Shape())
	}
	if err == nil && len(out.Axes()) == len(t.Axes()) {
		out, err = out.Permute(t.Axes()...)
	}
	if err != nil {
		return nil, err
	}
	return out.Like(arranged)
}
