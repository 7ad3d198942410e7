package nn

import "loupe/nn/cpu"

// Precision is that of the factors of products. Sums and activations are float32 in either.
type Precision string

// The precisions. The zero value stands for Float32.
const (
	Float32  Precision = "float32"
	BFloat16 Precision = "bfloat16"
)

// Precision is the one that was asked for, whether or not this processor can use it.
func (m *Model) Precision() Precision {
	switch {
	case m.text != nil:
		return Precision(m.text.Precision())
	case m.graph.BFloat16:
		return BFloat16
	}
	return Float32
}

// SetPrecision changes it for m, its views and its later copies, which must not be running. The weights stay
// float32, and no file records it. It has no effect on a transformer, which gets its own as it is loaded.
func (m *Model) SetPrecision(p Precision) { m.graph.BFloat16 = p == BFloat16 && m.text == nil }

// MatMul is the package's, at this precision.
func (p Precision) MatMul(c, a, b Matrix) {
	if p != BFloat16 {
		MatMul(c, a, b)
	} else if !offload(c, 1, a, b, false) {
		cpu.MatMulRounded(c, 1, a, b, false)
	}
}

// MatMulAdd is the package's, at this precision.
func (p Precision) MatMulAdd(c Matrix, alpha float32, a, b Matrix) {
	if p != BFloat16 {
		MatMulAdd(c, alpha, a, b)
	} else if !offload(c, alpha, a, b, true) {
		cpu.MatMulRounded(c, alpha, a, b, true)
	}
}
