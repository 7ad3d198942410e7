package sae

import (
	"fmt"
	"math"

	"loupe/nn"
	"loupe/sae/internal/vec"
)

// layerNormEpsilon is added to the deviation that LayerNorm divides by.
const layerNormEpsilon = 1e-5

func (s *SAE) centres() bool { return s.Centre || s.Norm == LayerNorm }

// scaling says that a row's scale is its norm over √count, and that it is
// divided by that scale plus epsilon.
func (s *SAE) scaling() (count, epsilon float32) {
	if s.Norm == LayerNorm {
		return float32(max(1, s.Width()-1)), layerNormEpsilon
	}
	return float32(s.Width()), 0
}

// prepare gives the rows as the encoder sees them, and what it took from each.
func (s *SAE) prepare(x nn.Matrix) (u nn.Matrix, means, scales []float32) {
	if x.Cols != s.Width() {
		panic(fmt.Sprintf("an autoencoder of width %d was given rows of %d", s.Width(), x.Cols))
	}
	if s.centres() {
		means = make([]float32, x.Rows)
	}
	if s.Norm != "" {
		scales = make([]float32, x.Rows)
	}
	u = vec.NewRows(x.Rows, x.Cols)
	count, epsilon := s.scaling()
	inBlocks(x.Rows, scanRows, func(_, from, to int) {
		vec.Span(u, from, to).CopyFrom(vec.Span(x, from, to))
		for i := from; i < to; i++ {
			row, factor, bias := u.Row(i), float32(1), float32(0)
			if means != nil {
				means[i] = mean(row)
				shift(row, -means[i])
			}
			if scales != nil {
				scales[i] = float32(math.Sqrt(float64(vec.Dot(vec.Whole(u, i), vec.Whole(u, i)) / count)))
				if scales[i]+epsilon == 0 {
					scales[i] = 1
				}
				factor = 1 / (scales[i] + epsilon)
			}
			if s.SubtractBias {
				bias = -1
			}
			vec.Blend(row, factor, row, bias, s.DecoderBias)
		}
	})
	return u, means, scales
}

// Encode gives the features of each row of x, which has Width columns.
func (s *SAE) Encode(x nn.Matrix) *Code {
	if s.Kind == Identity && s.Features() == s.Width() {
		return CodeOf(x)
	} else if s.Kind == Identity {
		picked := nn.NewMatrix(x.Rows, s.Features())
		nn.MatMul(picked, x, s.Encoder.T())
		return CodeOf(picked)
	}
	if d := s.deviceFor(x.Rows); d != nil && x.Cols == s.Width() {
		return s.encodeOn(d, x)
	}
	u, means, scales := s.prepare(x)
	search := scan{encoder: s.Encoder, bias: s.EncoderBias, cut: s.Threshold}
	if s.Kind == TopK && !s.GroupMax {
		search.most = s.K
	}
	code := search.run(u)
	switch {
	case s.Kind == Gated:
		code = code.mapped(s.magnitudes())
	case s.GroupMax && s.Features() > 0:
		code = groupMaxima(code, s.Features()/s.K)
	}
	code.Means, code.Scales = means, scales
	return code
}

// gains is exp(MagnitudeLog).
func (s *SAE) gains() []float32 {
	gains := make([]float32, len(s.MagnitudeLog))
	for f, v := range s.MagnitudeLog {
		gains[f] = float32(math.Exp(float64(v)))
	}
	return gains
}

// magnitudes gives Gated's feature for the pre-activation of an open gate.
func (s *SAE) magnitudes() func(Entry) float32 {
	gains := s.gains()
	return func(e Entry) float32 {
		return max(0, gains[e.Index]*(e.Value-s.EncoderBias[e.Index])+s.MagnitudeBias[e.Index])
	}
}

func groupMaxima(c *Code, size int) *Code {
	out := &Code{Starts: make([]int, len(c.Starts))}
	for i := range c.Rows() {
		for _, e := range c.Row(i) {
			last := len(out.Entries) - 1
			if last < out.Starts[i] || int(out.Entries[last].Index)/size != int(e.Index)/size {
				out.Entries = append(out.Entries, e)
			} else if e.Value > out.Entries[last].Value {
				out.Entries[last] = e
			}
		}
		out.Starts[i+1] = len(out.Entries)
	}
	return out
}

// Decode gives the rows that a code stands for. It leaves out Skip.
func (s *SAE) Decode(c *Code) nn.Matrix {
	out := nn.NewMatrix(c.Rows(), s.Outputs())
	inBlocks(c.Rows(), scanRows, func(_, from, to int) {
		w := borrow()
		defer w.release()
		for i := from; i < to; i++ {
			sum := w.zeros(0, 1, s.Decoder.RowStride).Data
			w.addRows(sum, c.Row(i), s.Decoder)
			vec.Blend(out.Row(i), c.Scale(i), sum, c.Scale(i), s.DecoderBias)
			if c.Means != nil {
				shift(out.Row(i), c.Means[i])
			}
		}
	})
	return out
}

// Reconstruct encodes and decodes the rows of x.
func (s *SAE) Reconstruct(x nn.Matrix) (nn.Matrix, *Code) {
	code := s.Encode(x)
	out := s.Decode(code)
	if s.Skip.Rows > 0 {
		nn.MatMulAdd(out.View(0, x.Rows, 0, x.Cols), 1, x, s.Skip.T())
	}
	return out, code
}

// Slopes takes the gradient of a metric at the site, for the rows of c. It gives
// the gradient at each of c's entries, with the error term held constant.
func (s *SAE) Slopes(c *Code, grad nn.Matrix) []float32 {
	slopes := make([]float32, len(c.Entries))
	inBlocks(c.Rows(), scanRows, func(_, from, to int) {
		w := borrow()
		defer w.release()
		g := w.zeros(0, 1, s.Decoder.RowStride).Data
		for i := from; i < to; i++ {
			vec.Blend(g[:s.Outputs()], c.Scale(i), grad.Row(i), 0, grad.Row(i))
			w.dots(slopes[c.Starts[i]:], g, c.Row(i), s.Decoder)
		}
	})
	return slopes
}
