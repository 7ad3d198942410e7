//go:build gpu

package cuda

import (
	"loupe/internal/ceil"
	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// These are in kernels/dictionary.cu.
const (
	widestBlock                  = 1024 // WIDEST
	candidateRoom                = 512  // ROOM
	choosers                     = 128
	crowd, crowdShares, bandRows = 256, 16, 32
)

// dictionary is a graph.DictionaryStepper.
type dictionary struct {
	graph.Dictionary
	device *Device
	// squares has the squared norm of each feature's gradient, with its bias, and then that of all the rest.
	squares, nextIdle tensor.Flat

	// The rest is for TopK. The copies in float16, and the lengths of the encoder's rows, follow the weights unless they are stale.
	halfEncoder, halfDecoder, halfBias, lengths tensor.Flat
	stale                                       bool
	// A batch leaves counts and bits as zeros.
	counts, bits tensor.Flat
}

// NewDictionaryStepper implements graph.DictionaryDevice.
func (d *Device) NewDictionaryStepper(of graph.Dictionary) graph.DictionaryStepper {
	if of.Stride > 4*widestBlock {
		return nil
	}
	return &dictionary{Dictionary: of, device: d, stale: true, squares: tensor.NewFlat(d, of.Features+1), nextIdle: tensor.NewFlat(d, of.Features)}
}

func (d *dictionary) quads() int { return d.Stride / 4 }

// perRow is a grid whose blocks have a thread for each quad of a row.
func (d *dictionary) perRow(blocks, shared int) grid {
	return grid{x: blocks, threads: ceil.To(d.quads(), 32), shared: 32 + shared}
}

// row is the address of one in the weights. The decoder's follow the encoder's, and the two biases follow those.
func (d *dictionary) row(s *session, i int) ptr { return s.address(d.Weights).plus(i * d.Stride) }

func (d *dictionary) Changed() { d.stale = true }

func (d *dictionary) Project() float64 {
	d.project(d.Features, nil, tensor.Flat{}, tensor.Flat{}, tensor.Flat{})
	vectors := d.Grad.From(2 * d.Features * d.Stride)
	others := tensor.Do(tensor.ConcatAlong{Axis: "values"}, vectors.Slice(0, d.Stride).Vector("values"), vectors.From(d.Stride+d.Features).Vector("values"))
	d.squares.From(d.Features).Shaped(tensor.Shape{}).Write(tensor.Sum.Of(tensor.Mul.Of(others, others), "values"))
	return d.square()
}

func (d *dictionary) Add(features []int, encoder, decoder, bias tensor.Flat) float64 {
	d.project(len(features), features, encoder, decoder, bias)
	return d.square()
}

func (d *dictionary) square() float64 { return d.squares.Current().Vector("values").Total(tensor.Sum) }

func (d *dictionary) project(count int, features []int, encoder, decoder, bias tensor.Flat) {
	d.device.work(func(s *session) {
		s.launch("dictionary_project", d.perRow(count, 0), s.address(d.Grad), s.address(d.squares), d.Features, d.row(s, d.Features), d.quads(),
			upload(s, features), s.address(encoder), s.address(decoder), s.address(bias), d.Width)
	})
}

func (d *dictionary) Step(u graph.Update, clip float32, rest int) {
	d.device.work(func(s *session) {
		d.step(s, s.address(d.Grad), u, clip, rest)
		s.copyOut(d.Idle, s.address(d.nextIdle))
	})
}

// step with no gradient only makes the copies.
func (d *dictionary) step(s *session, grad ptr, u graph.Update, clip float32, rest int) {
	s.launch("dictionary_step", d.perRow(ceil.Div(d.Weights.Len(), d.Stride), 0), s.address(d.Weights), grad, s.address(d.Mean), s.address(d.Power),
		d.Weights.Len()/4, d.Positive/4, d.Features, d.quads(), s.address(d.squares), s.address(d.Idle), s.address(d.nextIdle), float32(rest),
		clip, u.MeanShare, u.SquareShare, u.Rate, u.Epsilon, s.address(d.halfEncoder), s.address(d.halfDecoder), s.address(d.halfBias), s.address(d.lengths))
}

// scored is the features with those of zeros after them that cuBLAS needs.
func (d *dictionary) scored() int { return ceil.To(d.Features, 8) }

// prepare makes what TopK keeps from batch to batch.
func (d *dictionary) prepare(s *session, rows int) {
	zeros := func(n int) tensor.Flat {
		f := s.newFlat(n)
		s.copyOut(f, null)
		return f
	}
	if d.stale {
		d.halfEncoder, d.halfBias, d.lengths = zeros(d.scored()*d.Stride/2), zeros(d.scored()/2), zeros(d.Features)
		if s.tf32 {
			d.halfDecoder = s.newFlat(d.Features * d.Stride / 2)
		}
		d.step(s, null, graph.Update{}, 0, 0)
	}
	if words := d.Features * ceil.Div(rows, 32); d.stale || d.bits.Len() != words {
		d.counts, d.bits = zeros(d.Features), zeros(words)
	}
	d.stale = s.err != nil
	s.flush()
}

// TopK multiplies in float16 to find each row's candidates. All after that reads only the rows of the
// features that fire. If factors may be rounded, it reads those in float16 too, which keeps the 11 bits of TF32.
func (d *dictionary) TopK(b graph.TopKBatch) (sums graph.TopKSums, done bool) {
	rows, quads, result := b.Rows.Len()/d.Width, d.quads(), make([]float32, 4)
	err := d.device.do(func(s *session) {
		if b.K > candidateRoom/4 || !s.hasBlas() {
			return
		}
		d.prepare(s, rows)
		x, errors, decoder, bias := s.address(b.X), s.address(b.Errors), d.row(s, d.Features), d.row(s, 2*d.Features+1)
		halfX, norms, limits, scores := s.alloc(rows*d.Stride/2), s.alloc(rows), s.alloc(4), s.alloc(rows*d.scored()/2)
		s.launch("dictionary_rows", grid{x: 1 + ceil.Div(rows, threads/32), shared: 16}, x, halfX, norms, s.address(b.Rows), rows, d.Width, quads,
			s.address(b.Centre), b.Scale, limits, s.address(d.lengths), bias, d.Features)
		s.flush() // the rest is the same for every batch, wherever that lies
		encoder := layer{weights: view{at: s.address(d.halfEncoder), row: d.Stride, half: true}, outs: d.scored(), ins: d.Stride,
			bias: bias, halfBias: s.address(d.halfBias), float16: true}
		done = s.blasLayer(view{at: scores, row: d.scored(), half: true}, encoder, view{at: halfX, row: d.Stride, half: true}, rows, false)
		if !done {
			return
		}
		code := s.alloc(2 * rows * b.K)
		s.launch("dictionary_choose", grid{x: rows, threads: choosers, shared: d.Stride + 2*candidateRoom + 2*choosers + 2}, code, b.K, scores, d.Features, x, norms, quads,
			d.row(s, 0), bias, limits, !s.tf32)

		kind, halfErrors, directions, readErrors, readX := "float", null, decoder, errors, x
		if s.tf32 {
			halfErrors = s.alloc(rows * d.Stride / 2)
			kind, directions, readErrors, readX = "half", s.address(d.halfDecoder), halfErrors, halfX
		}
		crowded, bands := min(d.Features, 1+rows*b.K/crowd), ceil.Div(rows, bandRows)
		losses, partial, banded := s.alloc(rows), s.alloc(crowded*crowdShares*(2*d.Stride+4)), s.alloc(bands*d.Stride)
		columns := []any{s.address(d.bits), s.address(d.counts), s.alloc(crowded), s.alloc(d.Features), s.alloc(d.Features * rows), rows}
		launch := func(name string, g grid, args ...any) { s.launch("dictionary_"+name, g, append(args, columns...)...) }
		launch("decode_"+kind, d.perRow(rows, 2*ceil.To(b.K, 8)), errors, halfErrors, losses, code, b.K, directions, d.row(s, 2*d.Features), x, quads, limits)
		if quads > threads {
			kind += "_wide"
		}
		const room = 2*32*8 + 2*(crowd+8) + 1
		launch("shares_"+kind, d.perRow(bands+4*s.processors, room), partial, banded, limits, decoder, readErrors, readX, quads)
		launch("back_"+kind, d.perRow(1+d.Features, room), s.address(d.Grad), s.address(d.squares), d.Features, partial, banded, decoder, readErrors, readX, quads, 2/float32(rows))
		summary := s.alloc(len(result))
		s.launch("dictionary_tally", grid{threads: widestBlock, shared: 32}, summary, losses, rows, s.address(d.counts), s.address(d.squares),
			s.address(d.Silent), d.Features, float32(b.Window))
		s.download(result, summary)
	})
	if err != nil {
		d.stale = true
		tensor.Failf("%w", err)
	}
	return graph.TopKSums{Error: result[0], Entries: result[1], Square: result[2], Dead: result[3]}, done
}
