package sae

import (
	"slices"
	"sync"

	"loupe/nn"
	"loupe/nn/cpu"
	"loupe/nn/cpu/kernel"
	"loupe/nn/tensor"
)

// Entry is one feature of one row.
type Entry struct {
	Index int32
	Value float32
}

// Code holds the features of some rows, leaving out those that are 0.
type Code struct {
	// Row i is Entries[Starts[i]:Starts[i+1]], in ascending order of Index.
	Starts  []int
	Entries []Entry
	// Means and Scales, if set, hold what Centre and Norm took from each row. A
	// feature adds its value times its direction times the row's scale.
	Means, Scales []float32
}

// Rows is the number of rows.
func (c *Code) Rows() int { return len(c.Starts) - 1 }

// Row lists the features of a row, sharing memory.
func (c *Code) Row(i int) []Entry { return c.Entries[c.Starts[i]:c.Starts[i+1]] }

// At is the value of one feature in one row.
func (c *Code) At(row, feature int) float32 {
	if found := within(c.Row(row), feature, feature+1); len(found) > 0 {
		return found[0].Value
	}
	return 0
}

// Scale is the factor between a row's decoded features and the site.
func (c *Code) Scale(row int) float32 {
	if c.Scales == nil {
		return 1
	}
	return c.Scales[row]
}

// Scatter writes the values into a matrix with a column for each feature, and zeros between them.
func (c *Code) Scatter(dense nn.Matrix) {
	inBlocks(c.Rows(), scanRows, func(_, from, to int) {
		for i := from; i < to; i++ {
			row := dense.Row(i)
			clear(row)
			for _, e := range c.Row(i) {
				row[e.Index] = e.Value
			}
		}
	})
}

// CodeOf lists the values that are not 0, of a matrix with a column for each feature.
func CodeOf(dense nn.Matrix) *Code {
	c := &Code{Starts: make([]int, 1, dense.Rows+1), Entries: make([]Entry, 0, dense.Rows*dense.Cols)}
	for i := range dense.Rows {
		for f, v := range dense.Row(i) {
			if v != 0 {
				c.Entries = append(c.Entries, Entry{int32(f), v})
			}
		}
		c.Starts = append(c.Starts, len(c.Entries))
	}
	return c
}

// Keep is a copy with only some of the entries, which it gives by their places in Entries.
func (c *Code) Keep(kept func(entry int) bool) *Code {
	entry := -1
	return c.mapped(func(e Entry) float32 {
		if entry++; kept(entry) {
			return e.Value
		}
		return 0
	})
}

// mapped is a copy with each value replaced, and without those that become 0.
func (c *Code) mapped(value func(Entry) float32) *Code {
	out := &Code{make([]int, len(c.Starts)), make([]Entry, 0, len(c.Entries)), c.Means, c.Scales}
	for i := range c.Rows() {
		for _, e := range c.Row(i) {
			if v := value(e); v != 0 {
				out.Entries = append(out.Entries, Entry{e.Index, v})
			}
		}
		out.Starts[i+1] = len(out.Entries)
	}
	return out
}

// within is the entries whose index is from low up to high.
func within(row []Entry, low, high int) []Entry {
	row = row[firstFrom(row, low):]
	return row[:firstFrom(row, high)]
}

func firstFrom(row []Entry, index int) int {
	low, high := 0, len(row)
	for low < high {
		if middle := int(uint(low+high) / 2); int(row[middle].Index) < index {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

// scratch is one thread's working memory.
type scratch struct {
	terms  [termsAtOnce]kernel.Term
	floats [4][]float32
	bits   []uint32
	lists  [][]Entry
}

// termsAtOnce rows of a wide site fit in L2, where a second pass finds them.
const termsAtOnce = 64

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func borrow() *scratch      { return scratches.Get().(*scratch) }
func (w *scratch) release() { scratches.Put(w) }

// room gives n floats of one of the buffers, with whatever they held.
func (w *scratch) room(buffer, n int) []float32 {
	if len(w.floats[buffer]) < n {
		w.floats[buffer] = tensor.Alloc(n)
	}
	return w.floats[buffer][:n]
}

func (w *scratch) zeros(buffer, rows, cols int) nn.Matrix {
	data := w.room(buffer, rows*cols)
	clear(data)
	return nn.MatrixOf(data, rows, cols)
}

func (w *scratch) emptyLists(n int) [][]Entry {
	w.lists = append(w.lists, make([][]Entry, max(0, n-len(w.lists)))...)
	for i := range n {
		w.lists[i] = w.lists[i][:0]
	}
	return w.lists[:n]
}

func (w *scratch) termsOf(entries []Entry, rows nn.Matrix) []kernel.Term {
	terms := w.terms[:len(entries)]
	for i, e := range entries {
		terms[i] = kernel.Term{Offset: int(e.Index) * rows.RowStride, Value: e.Value}
	}
	return terms
}

// addRows adds to a padded row the rows that the entries name, times their values.
func (w *scratch) addRows(dst []float32, entries []Entry, rows nn.Matrix) {
	for some := range slices.Chunk(entries, termsAtOnce) {
		cpu.Kernels().AddTerms(dst, w.termsOf(some, rows), rows.Data)
	}
}

// dots gives the product of a padded row with each row that the entries name.
func (w *scratch) dots(out []float32, x []float32, entries []Entry, rows nn.Matrix) {
	for some := range slices.Chunk(entries, termsAtOnce) {
		terms := w.termsOf(some, rows)
		cpu.Kernels().Dots(terms, x, rows.Data)
		for i, t := range terms {
			out[i] = t.Value
		}
		out = out[len(terms):]
	}
}
