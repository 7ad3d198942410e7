package sae

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"loupe/internal/pick"
	"loupe/internal/seeded"
	"loupe/sae/internal/vec"
)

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
	return stream(ctx, r.model, examples, r.readers, func(i int, c chunk) error {
		vec.Span(r.buffers[i], rows[i], rows[i]+c.x.Rows).CopyFrom(c.x)
		rows[i] += c.x.Rows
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
		return slices.Repeat([][]int{order}, len(r.readers)), at, stream(ctx, r.model, examples, r.readers, func(i int, c chunk) error {
			before := filled[0]
			for row := range c.x.Rows {
				if takes(i) {
					copy(r.buffers[i].Row(filled[i]-1), c.x.Row(row))
				}
			}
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
