package sae

import (
	"math"
	"runtime"
	"sync"
	"weak"

	"loupe/nn"
	"loupe/nn/ops"
	"loupe/nn/tensor"
	"loupe/sae/internal/vec"
)

// This file defines an autoencoder by the op table, which is how it runs on a GPU. Rows have
// the axes row and value, and their features row and feature.

func number(v float32) *nn.Tensor { return tensor.Scalar(v) }

func along(axis string, values []float32) *nn.Tensor { return tensor.FlatOf(values).Vector(axis) }

func shapeOf(rows string, n int, cols string, width int) tensor.Shape {
	return tensor.Shape{Axes: []string{rows, cols}, Sizes: []int{n, width}}
}

// asTensor presents a matrix whose rows are contiguous. It copies one with gaps.
func asTensor(m nn.Matrix, rows, cols string) *nn.Tensor {
	if m.RowStride != m.Cols || m.ColStride != 1 {
		packed := nn.NewMatrix(m.Rows, m.Cols)
		packed.CopyFrom(m)
		m = packed
	}
	return tensor.FlatOf(m.Data).Shaped(shapeOf(rows, m.Rows, cols, m.Cols))
}

// sent has the copies on a device of matrices of weights, by where those start, for as long as they last.
var sent sync.Map

func weightsOn(d tensor.Device, m nn.Matrix, rows, cols string) *nn.Tensor {
	key := weak.Make(&m.Data[0])
	found, ok := sent.Load(key)
	if !ok || found.(tensor.Flat).Len() != m.Rows*m.Cols {
		found = asTensor(m, rows, cols).To(d).Flat()
		sent.Store(key, found)
		runtime.AddCleanup(&m.Data[0], func(key any) { sent.Delete(key) }, any(key))
	}
	return found.(tensor.Flat).Shaped(shapeOf(rows, m.Rows, cols, m.Cols))
}

// Changed must follow a change to Encoder, Decoder or Skip once they have been used, as a GPU keeps copies.
func (s *SAE) Changed() {
	for _, m := range []nn.Matrix{s.Encoder, s.Decoder, s.Skip} {
		if len(m.Data) > 0 {
			sent.Delete(weak.Make(&m.Data[0]))
		}
	}
}

// deviceFor gives the GPU, if one has been picked and encoding so many of the host's rows repays copying them.
func (s *SAE) deviceFor(rows int) tensor.Device {
	d := tensor.Picked()
	if d == nil || s.Kind == Identity || float64(rows)*float64(s.Features())*float64(s.Width()) < leastDeviceWork {
		return nil
	} else if !d.Holds(2*s.Features()*s.Width() + 4*min(rows*s.Features(), mostDense)) {
		return nil
	}
	return d
}

// leastDeviceWork counts multiplications, and mostDense the features of all the rows that a GPU encodes at once.
var leastDeviceWork, mostDense = float64(1 << 30), 1 << 27

// encoded is the features of some rows, with any means and scales that were taken from them.
type encoded struct{ features, means, scales *nn.Tensor }

// encodeRows is Encode. It has no features if s has none.
func (s *SAE) encodeRows(x *nn.Tensor) (e encoded) {
	d := x.Device()
	if s.centres() {
		e.means = tensor.Mean.Of(x, "value")
		x = tensor.Sub.Of(x, e.means)
	}
	if s.Norm != "" {
		count, epsilon := s.scaling()
		e.scales = tensor.Mul.Of(tensor.Norm.Of(x, "value"), number(1/float32(math.Sqrt(float64(count)))))
		e.scales = tensor.Where.Of(tensor.Add.Of(e.scales, number(epsilon)), e.scales, number(1))
		x = tensor.Div.Of(x, tensor.Add.Of(e.scales, number(epsilon)))
	}
	if s.SubtractBias {
		x = tensor.Sub.Of(x, along("value", s.DecoderBias))
	}
	if s.Features() == 0 {
		return e
	} else if s.Kind == Identity && s.Features() == s.Width() {
		return encoded{features: tensor.Do(tensor.Rename{From: "value", To: "feature"}, x)}
	}
	product := ops.Dot(x, weightsOn(d, s.Encoder, "feature", "value"), "value")
	if s.Kind == Identity {
		return encoded{features: product}
	}
	pre := tensor.Add.Of(product, along("feature", s.EncoderBias).To(d))
	switch {
	case s.Kind == Gated:
		e.features = gated(pre, product, along("feature", s.gains()).To(d), along("feature", s.MagnitudeBias).To(d))
	case s.Threshold != nil:
		e.features = above(pre, tensor.ReLU.Of(along("feature", s.Threshold)).To(d))
	case s.GroupMax:
		groups := ops.Split(pre, "feature", shapeOf("group", s.K, "feature", -1))
		e.features = ops.Merge(largest(groups, 1), "feature", "group", "feature")
	case s.Kind == TopK:
		e.features = largest(pre, s.K)
	default:
		e.features = tensor.ReLU.Of(pre)
	}
	return e
}

func above(pre, cut *nn.Tensor) *nn.Tensor {
	return tensor.Where.Of(tensor.Greater.Of(pre, cut), pre, number(0))
}

// gated takes the pre-activations with and without their bias.
func gated(pre, product, gains, bias *nn.Tensor) *nn.Tensor {
	return tensor.Where.Of(tensor.Greater.Of(pre, number(0)), tensor.ReLU.Of(tensor.Add.Of(tensor.Mul.Of(gains, product), bias)), number(0))
}

// largest keeps k of each row's positive pre-activations. Of equals, the first is kept.
func largest(pre *nn.Tensor, k int) *nn.Tensor {
	if k >= pre.Size("feature") {
		return tensor.ReLU.Of(pre)
	}
	values, chosen := ops.Argsort{Axis: "feature", Descending: true, First: k}.Sort(pre)
	return tensor.Do(tensor.Scatter{Axis: "feature"}, tensor.ReLU.Of(values), chosen, pre)
}

// directions sums the decoder's rows, each times its feature.
func (s *SAE) directions(features *nn.Tensor) *nn.Tensor {
	return ops.Dot(features, weightsOn(features.Device(), s.Decoder, "feature", "value"), "feature")
}

// restored undoes the scaling of the rows, and gives them a share of their means.
func (e encoded) restored(x, share *nn.Tensor) *nn.Tensor {
	if e.scales != nil {
		x = tensor.Mul.Of(x, e.scales)
	}
	if e.means != nil {
		x = tensor.Add.Of(x, tensor.Mul.Of(share, e.means))
	}
	return x
}

// reconstructRows is Reconstruct.
func (s *SAE) reconstructRows(x *nn.Tensor) *nn.Tensor {
	e := s.encodeRows(x)
	out := e.restored(tensor.Add.Of(s.directions(e.features), along("value", s.DecoderBias)), number(1))
	if s.Skip.Rows > 0 {
		in := tensor.Do(tensor.Rename{From: "value", To: "in"}, x)
		out = tensor.Add.Of(out, ops.Dot(in, weightsOn(x.Device(), s.Skip, "value", "in"), "in"))
	}
	return out
}

// inParts applies f to as many rows at a time as have room for their features.
func (s *SAE) inParts(x *nn.Tensor, f func(rows *nn.Tensor) *nn.Tensor) *nn.Tensor {
	var parts []*nn.Tensor
	for first, size := 0, s.rowsAtOnce(); first < x.Size("row"); first += size {
		rows := tensor.Do(tensor.Slice{Axis: "row", From: first, To: min(first+size, x.Size("row"))}, x)
		part := f(rows)
		if rows.Len() == x.Len() {
			return part
		}
		part.Flat() // so that its features can go
		parts = append(parts, part)
	}
	return tensor.Do(tensor.ConcatAlong{Axis: "row"}, parts...)
}

func (s *SAE) rowsAtOnce() int { return max(1, mostDense/max(1, s.Features())) }

// Of implements nn.Formula.
func (t *spliced) Of(x *nn.Tensor) *nn.Tensor {
	return t.inParts(x, func(x *nn.Tensor) *nn.Tensor {
		e, lost, inner := t.encodeRows(x), number(0), along("value", t.offset[:t.Width()]).To(x.Device())
		if t.noError {
			lost = number(1)
		}
		if e.features != nil {
			weights := along("feature", t.weights).To(x.Device())
			if t.shared {
				total, moved := tensor.Sum.Of(e.features, "feature"), tensor.Sum.Of(tensor.Mul.Of(weights, e.features), "feature")
				positive := tensor.Greater.Of(total, number(0))
				lost = tensor.Where.Of(positive, tensor.Div.Of(tensor.Neg.Of(moved), tensor.Where.Of(positive, total, number(1))), number(0))
			}
			inner = tensor.Add.Of(t.directions(tensor.Mul.Of(e.features, tensor.Add.Of(weights, lost))), inner)
		}
		if t.noError || t.shared {
			inner = tensor.Add.Of(inner, tensor.Mul.Of(lost, along("value", t.DecoderBias)))
		}
		return tensor.Add.Of(tensor.Mul.Of(x, tensor.Sub.Of(number(1), lost)), e.restored(inner, lost))
	})
}

// encodeOn is Encode on a device, from which only the features that fire come back.
func (s *SAE) encodeOn(d tensor.Device, x nn.Matrix) *Code {
	code := &Code{Starts: make([]int, 1, x.Rows+1)}
	for first := 0; first < x.Rows; first += s.rowsAtOnce() {
		rows := asTensor(vec.Span(x, first, min(first+s.rowsAtOnce(), x.Rows)), "row", "value")
		e := s.encodeRows(rows.To(d))
		fires := tensor.Greater.Of(e.features, number(0))
		most := max(1, int(tensor.Sum.Of(fires, "feature").Total(tensor.Max)))
		chosen := tensor.Do(ops.Argsort{Axis: "feature", Descending: true, First: most}, fires) // equals keep their order
		byRow := func(t *nn.Tensor) []float32 { return tensor.Must(t.Permute("row", "feature")).Floats() }
		values, indices := byRow(tensor.Do(tensor.Gather{Axis: "feature"}, e.features, chosen)), byRow(chosen)
		for i, v := range values {
			if v > 0 {
				code.Entries = append(code.Entries, Entry{int32(indices[i]), v})
			}
			if i%most == most-1 {
				code.Starts = append(code.Starts, len(code.Entries))
			}
		}
		if e.means != nil {
			code.Means = append(code.Means, e.means.Floats()...)
		}
		if e.scales != nil {
			code.Scales = append(code.Scales, e.scales.Floats()...)
		}
	}
	return code
}
