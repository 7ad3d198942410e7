package sae

import (
	"cmp"
	"math"
	"math/bits"

	"loupe/internal/ceil"
	"loupe/nn"
	"loupe/nn/cpu"
	"loupe/nn/cpu/kernel"
	"loupe/sae/internal/vec"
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
	// They must pass floor, which is not negative, or else each feature's own cut.
	floor float32
	cut   []float32
	// most, unless 0, keeps that many of the largest in each row. Of equals, the
	// first is kept. It cannot be used with cut.
	most int
	// screen, if set, is up to date with the encoder, and finds the same sooner.
	screen *screen
	// trusting takes the screen's values as they are. Its 16-bit integers are finer than bfloat16, and multiply faster.
	trusting bool
	// room, if set, holds the result until the next run with it.
	room *codeRoom
}

// codeRoom is memory that one run after another can use.
type codeRoom struct {
	blocks  [][]Entry
	entries []Entry
}

// run divides the features among the threads if the rows are too few to.
func (s scan) run(x nn.Matrix) *Code {
	const leastWeights = 1 << 17 // for a thread
	parts := min(nn.Threads()/max(1, ceil.Div(x.Rows, scanRows/2)), s.encoder.Rows*x.Cols/leastWeights)
	if parts < 2 || x.Rows == 0 || s.screen != nil {
		return s.byRows(x)
	}
	size := ceil.Div(s.encoder.Rows, parts)
	found := make([]*Code, ceil.Div(s.encoder.Rows, size))
	inBlocks(s.encoder.Rows, size, func(p, from, to int) {
		part := scan{encoder: vec.Span(s.encoder, from, to), bias: s.bias[from:to], floor: s.floor, most: s.most}
		if s.cut != nil {
			part.cut = s.cut[from:to]
		}
		found[p] = part.byRows(x)
	})
	code, w := &Code{Starts: make([]int, 1, x.Rows+1)}, borrow()
	defer w.release()
	for i := range x.Rows {
		for p, part := range found {
			for _, e := range part.Row(i) {
				code.Entries = append(code.Entries, Entry{e.Index + int32(p*size), e.Value})
			}
		}
		end := code.Starts[i] + len(w.largest(code.Entries[code.Starts[i]:], s.most))
		code.Starts, code.Entries = append(code.Starts, end), code.Entries[:end]
	}
	return code
}

func (s scan) byRows(x nn.Matrix) *Code {
	shifts := make([]float32, ceil.To(s.encoder.Rows, kernel.MaskRows))
	shift(shifts[copy(shifts, s.bias):], float32(math.Inf(-1)))
	for f := range s.cut {
		shifts[f] -= s.least(f) - s.floor
	}
	size := scanRows
	if x.Cols > 1024 && s.screen == nil || x.Rows < scanRows*nn.Threads() {
		size /= 2
	}
	code, room := &Code{Starts: make([]int, x.Rows+1)}, cmp.Or(s.room, new(codeRoom))
	room.blocks = resized(room.blocks, ceil.Div(x.Rows, size))
	inBlocks(x.Rows, size, func(b, from, to int) {
		w := borrow()
		defer w.release()
		lists, total := s.block(w, vec.Span(x, from, to), shifts), 0
		for i, list := range lists {
			code.Starts[from+i+1], total = len(list), total+len(list)
		}
		room.blocks[b] = resized(room.blocks[b], total)[:0]
		for _, list := range lists {
			room.blocks[b] = append(room.blocks[b], list...)
		}
	})
	for i := range x.Rows {
		code.Starts[i+1] += code.Starts[i]
	}
	room.entries = resized(room.entries, code.Starts[x.Rows])
	nn.Parallel(len(room.blocks), func(b int) { copy(room.entries[code.Starts[b*size]:], room.blocks[b]) })
	code.Entries = room.entries
	return code
}

// resized has length n and any values. One that had to grow has room to grow again.
func resized[T any](values []T, n int) []T {
	if cap(values) < n {
		return make([]T, n, n+cap(values)/8)
	}
	return values[:n]
}

// least is what a feature must pass.
func (s scan) least(f int) float32 {
	if s.cut == nil {
		return s.floor
	}
	return max(s.cut[f], 0)
}

// product fills pre with a row for each of a chunk of features, and a lane for
// each row of a block. Lane j is within margins[j] of the truth.
type product struct {
	lanes   int
	margins []float32
	chunk   func(pre []float32, first, count int)
}

// transposed packs the rows of x as the columns of panels.
func transposed(packed []float32, x nn.Matrix, panel int) {
	if len(packed) != x.Rows*x.Cols {
		clear(packed)
	}
	for j := 0; j < x.Rows; j += panel {
		part := vec.Span(x, j, min(j+panel, x.Rows)).T()
		nn.MatrixOf(packed[j*x.Cols:], x.Cols, panel).View(0, x.Cols, 0, part.Cols).CopyFrom(part)
	}
}

func (s scan) exactly(w *scratch, x nn.Matrix) product {
	set, lanes := cpu.Kernels(), vec.Padded(x.Rows)
	tile, _ := set.TileFor(lanes)
	packed := w.room(0, lanes*x.Cols)
	transposed(packed, x, tile.Cols)
	return product{lanes, w.zeros(3, 1, lanes).Data, func(pre []float32, first, count int) {
		for top := 0; top < count; {
			rows, stride := min(tile.Rows, count-top), s.encoder.RowStride
			p := kernel.Product{M: rows, N: lanes, K: x.Cols, Panel: tile.Cols, Batch: (count - top) / rows,
				A: kernel.Operand{Data: s.encoder.Data[(first+top)*stride:], Row: stride, Col: 1, Step: [4]int{rows * stride}},
				B: kernel.Operand{Data: packed, Row: tile.Cols, Col: tile.Cols * x.Cols},
				C: kernel.Operand{Data: pre[top*lanes:], Row: lanes, Step: [4]int{rows * lanes}}}
			set.Multiply(&p)
			top += rows * p.Batch
		}
	}}
}

// block gives a list for each row of x. While it searches, their values are upper bounds.
func (s scan) block(w *scratch, x nn.Matrix, shifts []float32) [][]Entry {
	var p product
	if s.screen == nil {
		p = s.exactly(w, x)
	} else {
		p = s.screen.roughly(w, x)
	}
	if s.trusting {
		clear(p.margins)
	}
	pre, lists, spare := w.room(1, scanFeatures*p.lanes), w.emptyLists(x.Rows), w.zeros(2, 2, p.lanes)
	floor, masks := spare.Row(0), spare.Row(1)
	vec.Blend(floor, -1, p.margins, 0, p.margins)
	shift(floor, s.floor)
	var kept [scanRows]int // by the last thinning of each list

	for first := 0; first < s.encoder.Rows; first += scanFeatures {
		count := min(scanFeatures, s.encoder.Rows-first)
		p.chunk(pre, first, count)
		for top := 0; top < count; top += kernel.MaskRows {
			cpu.Kernels().Above(masks, pre[top*p.lanes:], shifts[first+top:], floor)
			for j, mask := range masks[:x.Rows] {
				if mask == 0 {
					continue
				}
				list, margin := lists[j], p.margins[j]
				for left := uint32(mask); left != 0; left &= left - 1 {
					r := top + bits.TrailingZeros32(left)
					list = append(list, Entry{int32(first + r), pre[r*p.lanes+j] + s.bias[first+r] + margin})
				}
				if s.most > 0 && len(list) >= 3*max(s.most, kept[j]) {
					list, floor[j] = w.contenders(list, s.most, 2*margin)
					floor[j], kept[j] = max(floor[j], s.floor)-margin, len(list)
				}
				lists[j] = list
			}
		}
	}
	for j, list := range lists {
		if s.screen != nil && !s.trusting {
			if s.most > 0 && len(list) > s.most {
				list, _ = w.contenders(list, s.most, 2*p.margins[j])
			}
			list = s.confirm(w, vec.Whole(x, j), list)
		}
		lists[j] = w.largest(list, s.most)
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

// contenders keeps, in their order, the entries that are at most slack below the
// kth largest, and gives that bar.
func (w *scratch) contenders(list []Entry, k int, slack float32) ([]Entry, float32) {
	bar, n := max(w.kth(list, k)-slack, 0), 0
	for _, e := range list {
		list[n] = e
		n += int((math.Float32bits(bar) - 1 - math.Float32bits(e.Value)) >> 31)
	}
	return list[:n], bar
}

// largest keeps the k largest entries, in their order, or all if k is 0.
func (w *scratch) largest(list []Entry, k int) []Entry {
	if k == 0 || len(list) <= k {
		return list
	}
	list, least := w.contenders(list, k, 0)
	for i := len(list) - 1; len(list) > k; i-- {
		if list[i].Value == least {
			list = append(list[:i], list[i+1:]...)
		}
	}
	return list
}
