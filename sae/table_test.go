package sae

import (
	"slices"
	"testing"

	"loupe/nn"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

func tensorOf(m nn.Matrix, axes ...string) *nn.Tensor {
	whole := m.Clone()
	return tensor.Must(tensor.From(whole.Data, axes, []int{m.Rows, m.Cols}))
}

func vectorOf(values []float32, axis string) *nn.Tensor {
	return tensor.Must(tensor.From(slices.Clone(values), []string{axis}, []int{len(values)}))
}

func (p parameters) tensors() []*nn.Tensor {
	return []*nn.Tensor{tensorOf(p.Encoder, "feature", "width"), vectorOf(p.EncoderBias, "feature"),
		tensorOf(p.Decoder, "feature", "width"), vectorOf(p.DecoderBias, "width")}
}

func TestSparseGradientsAreTheOpTables(t *testing.T) {
	for _, kind := range []Kind{TopK, BatchTopK, ReLU} {
		trainer := midway(kind, 5)
		clear(trainer.Silent) // which leaves out AuxK
		chosen, marks := trainer.candidates(), nn.NewMatrix(trainer.x.Rows, trainer.Features)
		for i := range marks.Rows {
			for _, e := range chosen.Row(i) {
				marks.Row(i)[e.Index] = 1
			}
		}
		x, weights := tensorOf(trainer.x, "row", "width"), trainer.weights.tensors()
		_, want, err := tensor.Grad(func(w []*nn.Tensor) (*nn.Tensor, error) {
			code := tensor.Mul.Of(tensor.Add.Of(ops.Dot(x, w[0], "width"), w[1]), tensorOf(marks, "row", "feature"))
			gap := tensor.Sub.Of(tensor.Add.Of(ops.Dot(code, w[2], "feature"), w[3]), x)
			penalty := tensor.Mul.Of(tensor.Sum.Of(code, "feature"), tensor.Scalar(float32(trainer.Penalty)))
			return tensor.Mean.Of(tensor.Add.Of(ops.Dot(gap, gap, "width"), penalty), "row"), nil
		}, weights...)
		if err != nil {
			t.Fatal(err)
		}
		want[2] = tensor.Sub.Of(want[2], tensor.Mul.Of(weights[2], ops.Dot(want[2], weights[2], "width"))) // rows keep their length
		trainer.gradient()
		for i, got := range trainer.grad.tensors() {
			if gap := tensor.Sub.Of(got, want[i]).Total(tensor.Norm) / want[i].Total(tensor.Norm); !(gap < 1e-5) {
				t.Errorf("%s: gradient %d is off by %g of its length", kind, i, gap)
			}
		}
	}
}
