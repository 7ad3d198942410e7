package onnx

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"loupe/nn/tensor"
)

// input is one of a graph's, with every size settled.
type input struct {
	name  string
	kind  elementType
	sizes []int
	batch int // its dimension, or -1
	// open has the names of the dimensions that a run may give any size, and "" for the others.
	open []string
}

// layout is the inputs of a graph, and the size of the batch that it is tried on.
type layout struct {
	inputs []input
	batch  int
	// dynamic says that the file leaves the batch's size open.
	dynamic bool
}

// layOut finds the batch, and gives the other open dimensions their sizes.
func layOut(infos []valueInfo, sizes map[string]int) (l layout) {
	symbol := batchSymbol(infos, sizes)
	l.dynamic, l.batch = symbol != "", 2
	for _, info := range infos {
		in := input{name: info.name, kind: info.kind, batch: -1, open: make([]string, len(info.dims))}
		if _, err := tensor.Try(in.kind.check); err != nil {
			tensor.Failf("its input %.80q has %w", in.name, err)
		} else if in.kind.isFloat() && in.kind != float32Type {
			tensor.Failf("its input %.80q has %w: float16 or float64, whose rounding float32 would not match; export it in float32", in.name, errType)
		} else if !info.shaped {
			tensor.Failf("its input %.80q has no shape", in.name)
		}
		for dim, d := range info.dims {
			name := d.symbol(info, dim)
			size, given := sizes[name]
			switch {
			case d.size == 0:
				tensor.Failf("its input %.80q: %w", in.name, errEmpty)
			case d.size > 0:
				size = int(min(d.size, mostIndex))
			case l.dynamic && in.batch < 0 && (name == symbol || dim == 0 && !hasSymbol(info, symbol) && !given):
				in.batch, size = dim, l.batch
			case !given && len(info.dims) == 4:
				in.open[dim], size = name, 224
			case !given:
				in.open[dim], size = name, 16
			}
			in.sizes = append(in.sizes, size)
		}
		product(in.sizes)
		l.inputs = append(l.inputs, in)
	}
	if !l.dynamic {
		l.findFixedBatch()
	}
	return l
}

func (d dimension) symbol(info valueInfo, dim int) string {
	return cmp.Or(d.name, fmt.Sprint(info.name, "_", dim))
}

func hasSymbol(info valueInfo, symbol string) bool {
	return slices.ContainsFunc(info.dims, func(d dimension) bool { return d.name == symbol })
}

// batchSymbol names the open dimension that is called a batch, or else the first input's first, unless that has been given a size.
func batchSymbol(infos []valueInfo, sizes map[string]int) (symbol string) {
	for i, info := range infos {
		for dim, d := range info.dims {
			name := d.symbol(info, dim)
			if d.size < 0 && (strings.Contains(strings.ToLower(d.name), "batch") && !strings.Contains(strings.ToLower(symbol), "batch") || i+dim == 0) {
				symbol = name
			}
		}
	}
	if _, given := sizes[symbol]; given {
		return ""
	}
	return symbol
}

// findFixedBatch takes the first input's first dimension for the batch, if every input has that size first, or
// second as a recurrent state does.
func (l *layout) findFixedBatch() {
	l.batch = firstOr(l.inputs[0].sizes, 1)
	for i, in := range l.inputs {
		l.inputs[i].batch = slices.Index(in.sizes[:min(2, len(in.sizes))], l.batch)
		if l.inputs[i].batch == 1 && l.batch > 1 && in.sizes[0] > 1 {
			l.inputs[i].batch = -1
		}
	}
	if l.batch > 1 && slices.ContainsFunc(l.inputs, func(in input) bool { return in.batch < 0 }) {
		*l = l.whole()
	}
}

// whole is l with no batch: all that the graph takes is one example.
func (l layout) whole() layout {
	l.inputs, l.batch, l.dynamic = slices.Clone(l.inputs), 1, false
	for i := range l.inputs {
		l.inputs[i].batch = -1
	}
	return l
}

func (l layout) resizable() bool {
	return slices.ContainsFunc(l.inputs, func(in input) bool { return len(present(in.open)) > 0 })
}

// axes names an input's dimensions as layers usually read them.
func (in input) axes() []string {
	sizes := in.sizes
	if in.batch >= 0 {
		sizes = slices.Delete(slices.Clone(sizes), in.batch, in.batch+1)
	}
	var axes []string
	switch rank := len(sizes); {
	case rank == 1 && (in.kind == int64Type || in.kind == int32Type || in.kind == boolType):
		axes = []string{"position"}
	case rank == 2 && in.batch == 1 && sizes[0] <= 4 && in.open[0] == "":
		axes = []string{"layer", "feature"}
	case rank <= 2:
		axes = []string{"position", "feature"}[2-rank:]
	case rank <= 4 && sizes[rank-1] <= 4 && sizes[rank-1] < sizes[rank-3]:
		axes = []string{"position", "y", "x", "channel"}[4-rank:]
	case rank <= 4:
		axes = []string{"position", "channel", "y", "x"}[4-rank:]
	default:
		for dim := range rank {
			axes = append(axes, fmt.Sprint("axis", dim))
		}
	}
	if in.batch >= 0 {
		axes = slices.Insert(axes, in.batch, "")
	}
	return axes
}

// shape is that of one example.
func (in input) shape() (shape tensor.Shape) {
	for dim, axis := range in.axes() {
		if axis != "" {
			shape = shape.With(axis, in.sizes[dim])
		}
	}
	return shape
}

// placeholders stand for one example.
func (l layout) placeholders() map[string]*value {
	tape, values := tensor.NewTape(), map[string]*value{}
	for _, in := range l.inputs {
		values[in.name] = valueOf(in.kind, tape.Placeholder(in.shape()), in.axes())
	}
	return values
}
