package sae

import (
	"math"

	"loupe/internal/ceil"
	"loupe/nn"
)

// inBlocks calls do, on all threads, for runs of size that cover 0 to n.
func inBlocks(n, size int, do func(block, from, to int)) {
	nn.Parallel(ceil.Div(n, size), func(b int) { do(b, b*size, min((b+1)*size, n)) })
}

func mean(x []float32) float32 {
	var sum float64
	for _, v := range x {
		sum += float64(v)
	}
	return float32(sum / float64(len(x)))
}

func shift(x []float32, by float32) {
	for i := range x {
		x[i] += by
	}
}

// kthLargest takes the bits of positive floats, which sort as the floats do,
// and overwrites them. k counts from 1. Its loops have no branch to mispredict.
func kthLargest(bits []uint32, k int) float32 {
	for {
		a, b, c := bits[0], bits[len(bits)/2], bits[len(bits)-1]
		pivot := max(min(a, b), min(max(a, b), c))
		above, below := 0, 0
		for _, v := range bits {
			above += int((pivot - v) >> 31)
			below += int((v - pivot) >> 31)
		}
		n := 0
		switch {
		case k <= above:
			for _, v := range bits {
				bits[n] = v
				n += int((pivot - v) >> 31)
			}
		case k <= len(bits)-below:
			return math.Float32frombits(pivot)
		default:
			k -= len(bits) - below
			for _, v := range bits {
				bits[n] = v
				n += int((v - pivot) >> 31)
			}
		}
		bits = bits[:n]
	}
}
