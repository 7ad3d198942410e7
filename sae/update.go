package sae

import (
	"math"
	"slices"
	"sort"

	"loupe/internal/seeded"
	"loupe/nn/cpu"
	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
	"loupe/sae/internal/vec"
)

// restAfter is the steps without a gradient after which a feature's momentum is
// a billionth of what it was, and the feature is left alone.
const restAfter = 200

// rate warms up, and falls to 0 over the second half of the run.
func (t *Trainer) rate() float64 {
	const decayShare = 0.5
	return t.Rate * t.ramp(1000) * min(1, max(0, 1-float64(t.Step)/float64(t.steps))/decayShare)
}

// update clips the gradient, whose squared norm is given, to 1, takes Adam's step
// and brings the decoder's rows back to unit length, all in one pass.
func (t *Trainer) update(square float64) {
	const epsilon = 1e-8
	update, clip := graph.Adam(t.Step+1, t.rate(), epsilon), float32(1/max(1, math.Sqrt(square)))
	if t.resident != nil {
		t.resident.stepper.Step(update, clip, restAfter)
		return
	}
	scalars := update.Scalars()
	adam := func(from, n int) {
		part := func(p parameters) []float32 { return p.all[from : from+n] }
		if clip < 1 {
			vec.Scale(part(t.grad), clip)
		}
		cpu.Kernels().Map(kernel.Adam, [4][]float32{part(t.weights), part(t.grad), part(t.mean), part(t.power)}, scalars...)
	}
	in, out := t.weights.Encoder.RowStride, t.weights.Decoder.RowStride
	inBlocks(t.Features, sparseFeatures, func(_, from, to int) {
		for f := from; f < to; f++ {
			if t.Idle[f] < restAfter {
				adam(f*in, in)
				adam(t.Features*in+f*out, out)
				vec.Unit(vec.Whole(t.weights.Decoder, f))
			}
		}
	})
	adam(t.Features*(in+out), len(t.weights.vectors))
	for f, threshold := range t.weights.Threshold {
		t.weights.Threshold[f] = max(threshold, 0)
	}
}

func (t *Trainer) resampleEvery() int { return min(max(t.steps/10, 20), 25_000) }

// resamples holds for the kinds that have no AuxK, several times in the first half of the run.
func (t *Trainer) resamples() bool {
	return t.Kind.penalised() && t.Step%t.resampleEvery() == 0 && 2*t.Step <= t.steps
}

// resample restarts the silent features. Each points at the error of a row, drawn by
// its squared size, and fires as often as the average feature should.
func (t *Trainer) resample() {
	w, errors := t.weights, t.errors[0]
	cumulative, total := make([]float64, errors.Rows), 0.0
	for i := range cumulative {
		total += float64(vec.Dot(vec.Whole(errors, i), vec.Whole(errors, i)))
		cumulative[i] = total
	}
	inBlocks(t.Features, sparseFeatures, func(_, from, to int) {
		for f := from; f < to; f++ {
			if int(t.Silent[f]) < t.resampleEvery()/2 {
				continue
			}
			rng := seeded.Rand(t.Seed+uint64(t.Step), uint64(f))
			source := vec.Whole(errors, sort.SearchFloat64s(cumulative, total*rng.Float64()))
			direction, encoder := vec.Whole(w.Decoder, f), vec.Whole(w.Encoder, f)
			vec.Blend(direction, -1, source, 0, source)
			vec.Unit(direction)
			vec.Blend(encoder, resampledNorm, direction, 0, direction)
			pre := make([]float32, t.x.Rows)
			for i := range pre {
				pre[i] = vec.Dot(encoder, vec.Whole(t.x, i))
			}
			slices.Sort(pre)
			cut := max(0, pre[max(0, len(pre)-2-len(pre)*t.K/t.Features)])
			t.restart(f, cut)
		}
	})
}

// resampledNorm is the length of a new encoder row: short, to disturb little.
const resampledNorm = 0.2

// restart has a feature fire where its encoder gives more than cut.
func (t *Trainer) restart(f int, cut float32) {
	for _, p := range []parameters{t.weights, t.mean} {
		for _, values := range [][]float32{p.EncoderBias, p.Threshold, p.MagnitudeLog, p.MagnitudeBias} {
			if values != nil {
				values[f] = 0
			}
		}
	}
	clear(t.mean.Encoder.Row(f))
	clear(t.mean.Decoder.Row(f))
	t.Silent[f] = 0
	if t.Kind == JumpReLU {
		t.weights.Threshold[f] = cut
	} else {
		t.weights.EncoderBias[f] = -cut
	}
}
