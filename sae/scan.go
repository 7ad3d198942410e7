package sae

import (
	"math"
	"math/bits"

	"loupe/nn"
	"loupe/nn/cpu"
	"loupe/nn/cpu/kernel"
)

// A block of rows is transposed once and stays in L2, while the encoder streams
// past it. Each chunk of pre-activations is searched while it is still in L1, so
// the whole matrix of them never exists.
const (
	scanRows     = 128
	scanFeatures = 4 * kernel.MaskRows
)

// scan finds the large pre-activations x·encoderᵀ + bias.
type scan struct {
	encoder nn.Matrix
	bias    []float32
	// cut, if set, has for each feature a value that it must pass, besides 0.
	cut []float32
	// most, unless 0, keeps that many of the largest in each row. Of equals, the
	// first is kept.
	most int
}

func (s scan) run(x nn.Matrix) *Code {
	shifts := make([]float32, roundUp(s.encoder.Rows, kernel.MaskRows))
	for f := range shifts {
		switch {
		case f >= len(s.bias):
			shifts[f] = float32(math.Inf(-1))
		case s.cut != nil:
			shifts[f] = s.bias[f] - max(s.cut[f], 0)
		default:
			shifts[f] = s.bias[f]
		}
	}
	size := scanRows
	if x.Cols > 1024 || x.Rows < scanRows*nn.Threads() {
		size /= 2
	}
	code, blocks := &Code{Starts: make([]int, x.Rows+1)}, make([][]Entry, ceilDiv(x.Rows, size))
	inBlocks(x.Rows, size, func(b, from, to int) {
		w := borrow()
		defer w.release()
		lists, total := s.block(w, span(x, from, to), shifts), 0
		for i, list := range lists {
			code.Starts[from+i+1], total = len(list), total+len(list)
		}
		blocks[b] = make([]Entry, 0, total)
		for _, list := range lists {
			blocks[b] = append(blocks[b], list...)
		}
	})
	for i := range x.Rows {
		code.Starts[i+1] += code.Starts[i]
	}
	code.Entries = make([]Entry, code.Starts[x.Rows])
	nn.Parallel(len(blocks), func(b int) { copy(code.Entries[code.Starts[b*size]:], blocks[b]) })
	return code
}

// block gives a list for each row of x. Rows are the lanes of its vectors.
func (s scan) block(w *scratch, x nn.Matrix, shifts []float32) [][]Entry {
	set, lanes := cpu.Kernels(), padded(x.Rows)
	tile, _ := set.TileFor(lanes)
	packed := w.room(0, lanes*x.Cols)
	if lanes != x.Rows {
		clear(packed)
	}
	for j := 0; j < x.Rows; j += tile.Cols {
		part := span(x, j, min(j+tile.Cols, x.Rows)).T()
		nn.MatrixOf(packed[j*x.Cols:], x.Cols, tile.Cols).View(0, x.Cols, 0, part.Cols).CopyFrom(part)
	}
	pre, lists := w.room(1, scanFeatures*lanes), w.emptyLists(x.Rows)
	spare := w.zeros(2, 2, lanes)
	floor, masks := spare.Row(0), spare.Row(1)

	for first := 0; first < s.encoder.Rows; first += scanFeatures {
		count := min(scanFeatures, s.encoder.Rows-first)
		for top := 0; top < count; {
			rows, stride := min(tile.Rows, count-top), s.encoder.RowStride
			p := kernel.Product{M: rows, N: lanes, K: x.Cols, Panel: tile.Cols, Batch: (count - top) / rows,
				A: kernel.Operand{Data: s.encoder.Data[(first+top)*stride:], Row: stride, Col: 1, Step: [4]int{rows * stride}},
				B: kernel.Operand{Data: packed, Row: tile.Cols, Col: tile.Cols * x.Cols},
				C: kernel.Operand{Data: pre[top*lanes:], Row: lanes, Step: [4]int{rows * lanes}}}
			set.Multiply(&p)
			top += rows * p.Batch
		}
		for top := 0; top < count; top += kernel.MaskRows {
			set.Above(masks, pre[top*lanes:], shifts[first+top:], floor)
			for j, mask := range masks[:x.Rows] {
				if mask == 0 {
					continue
				}
				list := lists[j]
				for left := uint32(mask); left != 0; left &= left - 1 {
					r := top + bits.TrailingZeros32(left)
					list = append(list, Entry{int32(first + r), pre[r*lanes+j] + s.bias[first+r]})
				}
				if s.most > 0 && len(list) >= 2*s.most {
					list, floor[j] = w.largest(list, s.most)
				}
				lists[j] = list
			}
		}
	}
	for j, list := range lists {
		if s.most > 0 && len(list) > s.most {
			lists[j], _ = w.largest(list, s.most)
		}
	}
	return lists
}

// kth is the kth largest of the values, which are not negative.
func (w *scratch) kth(entries []Entry, k int) float32 {
	w.bits = w.bits[:0]
	for _, e := range entries {
		w.bits = append(w.bits, math.Float32bits(e.Value))
	}
	return kthLargest(w.bits, k)
}

// largest keeps the k largest entries, in their order, and gives the least of them.
func (w *scratch) largest(list []Entry, k int) ([]Entry, float32) {
	least, n := w.kth(list, k), 0
	for _, e := range list {
		list[n] = e
		n += int((math.Float32bits(least) - 1 - math.Float32bits(e.Value)) >> 31)
	}
	for i := n - 1; n > k; i-- {
		if list[i].Value == least {
			n = i + copy(list[i:], list[i+1:n])
		}
	}
	return list[:n], least
}
