package probes

import (
	"math"
	"testing"

	"loupe/nn"
)

func TestAColumnThatVariesOnlyByRoundingIsConstant(t *testing.T) {
	x := nn.NewMatrix(40, 2)
	for i := range x.Rows {
		x.Row(i)[0] = math.Float32frombits(math.Float32bits(3.7) + uint32(i%3))
		x.Row(i)[1] = 1e6 + float32(i%3)
	}
	m, err := momentsOf(padded(x), nil)
	if err != nil || m.variance[0] != 0 || math.Abs(m.variance[1]-0.67) > 0.02 {
		t.Errorf("the variances are %v (%v), want 0 and 0.67", m.variance, err)
	}
}
