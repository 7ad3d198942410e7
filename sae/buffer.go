package sae

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"loupe/internal/pick"
	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/sae/internal/vec"
)

// buffer is rows to take batches from. They are on the GPU, if one has been picked and has room.
type buffer struct {
	values tensor.Flat
	width  int
	batch  []float32 // room for one on the host
}

func deviceHolding(values int) tensor.Device {
	if d := tensor.Picked(); d != nil && d.Holds(values) {
		return d
	}
	return nil
}

func newBuffer(rows, width int) *buffer {
	return &buffer{values: tensor.NewFlat(deviceHolding(rows*width), rows*width), width: width}
}

func bufferOf(x nn.Matrix) *buffer {
	return &buffer{values: asTensor(x, "row", "value").To(deviceHolding(x.Rows * x.Cols)).Flat(), width: x.Cols}
}

// put copies some rows of x, to those from first on.
func (b *buffer) put(first int, x *nn.Tensor, rows []int) {
	if len(rows) > 0 {
		copyRows(b.values.From(first*b.width), x, rows)
	}
}

// take gives some rows, until the next call.
func (b *buffer) take(rows []int) *nn.Tensor {
	all := shapeOf("row", b.values.Len()/b.width, "value", b.width)
	if b.values.Device() != nil {
		return tensor.Do(tensor.Take{Axis: "row", Indices: rows}, b.values.Current().Shaped(all))
	}
	b.batch = resized(b.batch, len(rows)*b.width)
	return copyRows(tensor.FlatOf(b.batch), b.values.Shaped(all), rows)
}

func copyRows(to tensor.Flat, x *nn.Tensor, rows []int) *nn.Tensor {
	out := to.Shaped(shapeOf("row", len(rows), "value", x.Size("value")))
	if out.Device() != nil || x.Device() != nil {
		out.Write(tensor.Do(tensor.Take{Axis: "row", Indices: rows}, x))
		return out
	}
	dst, src := vec.MatrixOf(out, 1), vec.MatrixOf(x, 1)
	inBlocks(len(rows), scanRows, func(_, first, end int) {
		for i := first; i < end; i++ {
			copy(dst.Row(i), src.Row(rows[i]))
		}
	})
	return out
}

// stream runs the model for the readers or, if it has a twin, each for half of them.
func (r *run) stream(ctx context.Context, examples []Example, visit func(reader int, c placedChunk) error) error {
	if r.twin == nil {
		return streamInPlace(ctx, r.model, examples, r.readers, visit)
	}
	half := len(r.readers) / 2
	if err := streamInPlace(ctx, r.model, examples, r.readers[:half], visit); err != nil {
		return err
	}
	return streamInPlace(ctx, r.twin, examples, r.readers[half:], func(i int, c placedChunk) error { return visit(half+i, c) })
}

// store puts all of the data in the buffers if it fits, so that the model runs once
// however often training goes round.
func (r *run) store(ctx context.Context) error {
	var at cursor
	stored, rows := map[exampleID][]int{}, make([]int, len(r.readers))
	examples, err := r.data.take(&at, r.Seed, true, func(e Example, id exampleID) bool {
		stored[id] = slices.Clone(rows)
		for i, reader := range r.readers {
			rows[i] += reader.count(e)
		}
		return slices.Max(rows) > r.Buffer
	})
	if err != nil || slices.Max(rows) > r.Buffer {
		return err
	}
	clear(rows)
	r.stored = stored
	return r.stream(ctx, examples, func(i int, c placedChunk) error {
		r.buffers[i].put(rows[i], c.all, c.rows)
		rows[i] += len(c.rows)
		return nil
	})
}

// fill takes the next rows of the data, as many as order has. It says where each buffer
// has them, in that order, and gives the cursor after their examples.
func (r *run) fill(ctx context.Context, order []int) (places [][]int, at cursor, err error) {
	var ids []exampleID
	rows, found, left := len(order), 0, make([]int, len(r.readers))
	at = r.filledFrom
	examples, err := r.data.take(&at, r.Seed, false, func(e Example, id exampleID) bool {
		least := rows
		for i, reader := range r.readers {
			least, left[i] = min(least, reader.count(e)), left[i]+reader.count(e)
		}
		ids, found = append(ids, id), found+least
		return found >= rows
	})
	if err != nil {
		return nil, at, err
	}
	// A site with larger maps than another has too many rows, and takes a random share.
	filled, rngs := make([]int, len(r.readers)), make([]*rand.Rand, len(r.readers))
	for i := range rngs {
		rngs[i] = seeded.Rand(r.Seed+uint64(at.Piece), 1<<33+uint64(at.Epoch))
	}
	takes := func(i int) bool {
		taken := rngs[i].IntN(left[i]) < rows-filled[i]
		left[i]--
		if taken {
			filled[i]++
		}
		return taken
	}
	if r.stored == nil {
		return slices.Repeat([][]int{order}, len(r.readers)), at, r.stream(ctx, examples, func(i int, c placedChunk) error {
			before, first := filled[0], filled[i]
			var taken []int
			for _, row := range c.rows {
				if takes(i) {
					taken = append(taken, row)
				}
			}
			r.buffers[i].put(first, c.all, taken)
			r.advance(filled[0] - before)
			return nil
		})
	}
	for i, reader := range r.readers {
		var taken []int
		for k, e := range examples {
			first := r.stored[ids[k]]
			if first == nil {
				return nil, at, errors.New("the data changed during training")
			}
			for row := range reader.count(e) {
				if takes(i) {
					taken = append(taken, min(first[i]+row, r.Buffer-1))
				}
			}
		}
		places = append(places, pick.At(taken, order))
	}
	r.advance(rows)
	return places, at, nil
}
