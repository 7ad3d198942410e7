package kernel

import (
	"math"
	"unsafe"

	"github.com/x448/float16"
)

// Format is how a product's B is stored. In one of 16 bits, K is even, and
// each row of B holds two terms in the room of one: see [Format.Index].
type Format int

// The formats.
const (
	Float32 Format = iota
	BFloat16
	Float16
	// BothBFloat16 is BFloat16, with an A that holds pairs of terms too, as [Set.Round] writes them.
	// It needs [Set.MultipliesHalves], and alone of these allows panels narrower than the widest tile.
	BothBFloat16
)

// Terms is how many a row of B holds.
func (f Format) Terms() int {
	if f == Float32 {
		return 1
	}
	return 2
}

// Index is where a row of B, of some columns, has the first or the second term of a column, among its Halves.
func (f Format) Index(term, column, columns int) int {
	if f == Float16 {
		return term*columns + column
	}
	return 2*column + term
}

// Halves views words as 16-bit values.
func Halves(words []float32) []uint16 {
	return unsafe.Slice((*uint16)(unsafe.Pointer(unsafe.SliceData(words))), 2*len(words))
}

// Narrow rounds to the nearest value of a 16-bit format, and of two to the even one.
func (f Format) Narrow(v float32) uint16 {
	if f == Float16 {
		return float16.Fromfloat32(v).Bits()
	}
	bits := math.Float32bits(v)
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}

// Widen is exact.
func (f Format) Widen(half uint16) float32 {
	if f == Float16 {
		return float16.Frombits(half).Float32()
	}
	return math.Float32frombits(uint32(half) << 16)
}

// MultipliesHalves reports whether the set has products of two bfloat16 values on this machine.
func (s Set) MultipliesHalves() bool { return s == AVX512 && hasBFloat16() }

// halfProduct runs a block of a product whose B has 16 bits.
func (s Set) halfProduct(f Format, rows, cols int, c *Call) {
	switch {
	case s == Go:
		twinHalfProduct(f, c, rows)
	case f == BFloat16 && rows == 1 && tiles[s][0].Cols == Align && c.N[1]%2 == 0: // one panel's few sums would wait for each other
		c.N[1], c.X[2].Col = c.N[1]/2, c.X[2].Step[1]
		for i := range c.X {
			c.X[i].Step[1] *= 2
		}
		s.special(twoPanelKernel, c)
	case f == BothBFloat16:
		s.special(bothProductKernel+s.tileRows(cols)+rows-1, c)
	default:
		s.special(int(f-BFloat16)*tiles[s][0].Rows+rows-1-s.halfKernels(), c)
	}
}

// halfKernels counts those for BFloat16 and Float16, which come before the special ones.
func (s Set) halfKernels() int { return 2 * tiles[s][0].Rows }

func twinHalfProduct(f Format, c *Call, rows int) {
	out, left, right := &c.X[0], &c.X[1], &c.X[2]
	for i := range c.N[0] * c.N[1] * c.N[2] {
		dst, a, b, add := c.pass(i)
		for r := range rows {
			var sum [Align]float32
			for k := range 2 * c.Width {
				for j := range sum {
					sum[j] += a[r*left.Row+k*left.Col] * f.Widen(Halves(b[k/2*right.Row:])[f.Index(k%2, j, Align)])
				}
			}
			for j, v := range sum {
				if add != nil {
					v += add[r*c.X[3].Row+j]
				}
				dst[r*out.Row+j] = v
			}
		}
	}
}
