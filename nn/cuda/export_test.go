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

// Round has factors rounded to TF32 wherever a kernel of loupe's own decides that, and returns what sets that back.
func Round() (restore func()) {
	d, _ := Open()
	was := d.tf32
	d.tf32 = true
	return func() { d.tf32 = was }
}
