package tampering

import (
	"context"
	"math"

	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/sae"
)

// head is fixed random projections of a text's last vector, from which centre is taken first.
type head struct {
	weights nn.Matrix // a row for each output
	centre  []float32
}

var headReading = nn.RunOptions{Cache: []string{nn.FinalSite}, At: []int{-1}, NoOutputs: true}

// newHead scales the projections so that, in a sample, outputs start with a deviation of at most a half.
func newHead(ctx context.Context, m *nn.Model, sample []Row, outputs int, seed uint64) (*head, error) {
	in, err := sae.Input(m, examplesOf(sample))
	if err != nil {
		return nil, err
	}
	r, err := m.Run(ctx, in, headReading)
	if err != nil {
		return nil, err
	}
	x := rowsOf(r.Cache[nn.FinalSite])
	h := &head{weights: nn.NewMatrix(outputs, x.Cols), centre: make([]float32, x.Cols)}
	for i := range x.Rows {
		for j, v := range x.Row(i) {
			h.centre[j] += v / float32(x.Rows)
		}
	}
	var square float64
	for i := range x.Rows {
		for j, v := range x.Row(i) {
			square += float64((v-h.centre[j])*(v-h.centre[j])) / float64(x.Rows)
		}
	}
	rng := seeded.Rand(seed, 0)
	for i := range h.weights.Data {
		h.weights.Data[i] = float32(rng.NormFloat64() / (2 * math.Sqrt(max(square, float64(x.Cols)))))
	}
	return h, nil
}

func (h *head) logits(r *nn.Result) nn.Matrix {
	x := rowsOf(r.Cache[nn.FinalSite])
	logits := nn.NewMatrix(x.Rows, h.weights.Rows)
	for i := range x.Rows {
		for j := range logits.Cols {
			for k, w := range h.weights.Row(j) {
				logits.Row(i)[j] += w * (x.Row(i)[k] - h.centre[k])
			}
		}
	}
	return logits
}

// back takes a gradient at the logits to the vectors.
func (h *head) back(grad nn.Matrix) map[string]*nn.Tensor {
	seed := tensor.New([]string{"batch", "feature"}, []int{grad.Rows, h.weights.Cols})
	nn.MatMul(rowsOf(seed), grad, h.weights)
	return map[string]*nn.Tensor{nn.FinalSite: seed}
}
