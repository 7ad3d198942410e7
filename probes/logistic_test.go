package probes

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"loupe/nn"
	"loupe/nn/tensor"
)

// Wide fits take most steps without the Hessian, and correlated features make them factor it.
func TestAWideLogisticFitEndsAtItsMinimum(t *testing.T) {
	for _, shared := range []float32{0, 0.9, 0.99} {
		t.Run(fmt.Sprint(shared), func(t *testing.T) {
			rng, x, labels := rand.New(rand.NewPCG(1, 1)), nn.NewMatrix(900, 400), make([]float64, 900)
			for i := range x.Rows {
				row := x.Row(i)
				for j := range row {
					row[j] = float32(rng.NormFloat64()) + shared*row[max(0, j-1)]
				}
				labels[i] = max(0, math.Copysign(1, float64(row[5]-row[40])+rng.NormFloat64()))
			}
			l := newLogistic(tensor.Must(standardise(x)), tensor.Must(newResponse(labels)), 0)
			w := l.minimise(t.Context(), l.start, x.Rows, 1, finely)
			for j, slope := range l.at(w, 0, x.Rows, 1).slope {
				if math.Abs(float64(slope)) > 2e-3 {
					t.Fatalf("the slope along feature %d is %g", j, slope)
				}
			}
		})
	}
}

func TestLogisticFitsAtExtremePenalties(t *testing.T) {
	for _, rows := range []int{40, 3000} {
		x, data := noise(rows, 50, 0, 1)
		for i, v := range data.Labels[0] { // a plane parts the classes
			data.Labels[0][i] = max(0, math.Copysign(1, v))
			x.Row(i)[2] = x.Row(i)[1]
		}
		for _, penalty := range []float64{1e-30, 1e-6, 1e15} {
			p := tensor.Must(Train(t.Context(), data, FitOptions{Spec: Spec{Kind: Logistic, Penalty: penalty}}))
			w := tensor.Must(p.Direction(0)).Floats()
			if s := tensor.Must(p.Score(data, 0)); slices.Max(w) != w[0] || !(w[0] > 0) || penalty < 1 && s.Value < 1 {
				t.Errorf("%d rows at the penalty %g score %v with the weights %v", rows, penalty, s, w[:4])
			}
		}
	}
}
