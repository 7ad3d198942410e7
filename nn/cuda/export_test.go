//go:build gpu

package cuda

// Pretend sets the device's processors and the size of a large product, and
// returns what sets them back.
func Pretend(processors, product int) (restore func()) {
	d, _ := Open()
	processors, d.processors, product, largeProduct = d.processors, processors, largeProduct, product
	return func() { d.processors, largeProduct = processors, product }
}

func Widen(x []float32) []float64 {
	wide := make([]float64, len(x))
	for i, v := range x {
		wide[i] = float64(v)
	}
	return wide
}
