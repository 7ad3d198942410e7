package sae

import (
	"math"
	"slices"

	"loupe/nn"
	"loupe/sae/internal/vec"
)

// auxWeight is the weight of AuxK: dead features' loss on what the rest leave.
const auxWeight = 1.0 / 32

// gradient fills t.grad for the rows in t.x, and gives its squared norm. The loss
// is the mean over rows of the squared error, plus the kind's own terms.
func (t *Trainer) gradient() (Reading, float64) {
	w, rows := t.weights, t.x.Rows
	code, target := t.found, t.x
	if t.paired {
		code = t.pairedCandidates()
	} else if code == nil {
		code = t.candidates()
	}
	if t.target != nil {
		target = vec.MatrixOf(t.target, 1)
	}
	active := code
	t.Entries = float64(len(active.Entries)) / float64(rows)
	switch t.Kind {
	case Gated:
		active = active.mapped(w.magnitudes())
	case JumpReLU:
		active = active.mapped(func(e Entry) float32 { return jump(e.Value, w.Threshold[e.Index]) })
	}
	main := t.newPass(code, active, t.groupEnds(), w.Decoder, t.grad)

	clear(t.grad.vectors)
	weights := t.groupWeights()
	loss := main.reconstruct(main.active, weights, w.DecoderBias, target, t.errors, t.grad.DecoderBias)
	reading := Reading{FVU: loss, L0: float64(len(active.Entries)) / float64(rows)}
	if t.Kind == Gated {
		main.reconstruct(main.code, weights, w.DecoderBias, t.x, t.errors[1:], nil)
		main.gateErrors = t.errors[1]
	}
	dead := t.count(active)
	reading.Dead = float64(len(dead)) / float64(t.Features)
	var aux parameters
	if t.Kind.penalised() {
		dead = nil
	} else if len(dead) > 0 {
		aux = t.auxGradient(dead, t.errors[len(weights)-1], weights[len(weights)-1])
	}

	rule, squares := t.rule(t.penalty(reading.L0)/float32(rows)), make([]float64, t.Features)
	main.backward(t.errors, rule, func(f int, touched bool) {
		encoder, decoder := vec.Whole(t.grad.Encoder, f), vec.Whole(t.grad.Decoder, f)
		if i, found := slices.BinarySearch(dead, f); found {
			vec.Blend(encoder, 1, encoder, 1, vec.Whole(aux.Encoder, i))
			vec.Blend(decoder, 1, decoder, 1, vec.Whole(aux.Decoder, i))
			t.grad.EncoderBias[f] += aux.EncoderBias[i]
			touched = touched || aux.EncoderBias[i] != 0
		}
		t.Idle[f]++
		if touched {
			row := vec.Whole(w.Decoder, f) // only its direction is learnt
			vec.Blend(decoder, 1, decoder, -vec.Dot(decoder, row), row)
			t.Idle[f], squares[f] = 0, float64(vec.Dot(encoder, encoder)+vec.Dot(decoder, decoder))
		}
	})
	square := float64(vec.Dot(t.grad.vectors, t.grad.vectors))
	for _, v := range squares {
		square += v
	}
	return reading, square
}

func jump(p, threshold float32) float32 {
	if p > threshold {
		return p
	}
	return 0
}

// groupEnds lists where each group of features ends.
func (t *Trainer) groupEnds() []int {
	if t.Groups == nil {
		return []int{t.Features}
	}
	ends := slices.Clone(t.Groups)
	for i := range ends[1:] {
		ends[i+1] += ends[i]
	}
	return ends
}

// groupWeights shares the loss among the prefixes that stop at groupEnds. They are
// equal, which sorts general features into the first groups. But a prefix too short for
// the data does best with mixtures of directions, so with Fade all but the whole fade out.
func (t *Trainer) groupWeights() []float32 {
	short, fade := max(0, len(t.Groups)-1), float32(1)
	if t.Fade {
		fade = max(0, 1-float32(t.Step)/float32(t.steps))
	}
	weights := append(slices.Repeat([]float32{fade}, short), 1)
	vec.Scale(weights, 1/(1+fade*float32(short)))
	return weights
}

// bandwidth is the width of the window around JumpReLU's threshold in which it
// has a gradient. Pre-activations start with a deviation of 1/√width.
func (t *Trainer) bandwidth() float32 {
	return float32(0.25 / math.Sqrt(float64(len(t.Centre))))
}

// candidates gives the pre-activations that have a gradient.
func (t *Trainer) candidates() *Code {
	w := t.weights
	search := scan{encoder: w.Encoder, bias: w.EncoderBias, room: &t.room, trusting: t.Precision == nn.BFloat16}
	confirmed := t.Entries
	if search.trusting {
		confirmed = 0
	}
	if screenPays(w.Encoder, confirmed) {
		t.screen.update(w.Encoder)
		search.screen = &t.screen
	}
	switch t.Kind {
	case TopK:
		return t.largestOfRows(search)
	case JumpReLU:
		search.cut = slices.Clone(w.Threshold)
		shift(search.cut, -t.bandwidth()/2)
	case BatchTopK, Matryoshka:
		code, cut := t.largestOfBatch(search)
		t.noteCut(cut)
		return code
	}
	return search.run(t.x)
}

func (t *Trainer) noteCut(cut float32) {
	t.LastCut = cut
	t.Cut += (cut - t.Cut) / float32(min(max(t.steps/50, 1), 1000))
}

// largestOfRows keeps the K largest of each row of t.x. It looks only above a guess
// that nearly all rows of the last batch passed, and again in rows that had too few.
func (t *Trainer) largestOfRows(search scan) *Code {
	search.most = t.K
	guessed := search
	guessed.floor = 0.95 * t.LastCut
	code := guessed.run(t.x)
	var short []int
	for i := 0; i < code.Rows() && t.LastCut > 0; i++ {
		if len(code.Row(i)) < t.K {
			short = append(short, i)
		}
	}
	search.room = nil
	again := search.run(vec.PickRows(t.x, short))
	merged, least := &Code{Starts: make([]int, len(code.Starts)), Entries: make([]Entry, 0, code.Rows()*t.K)}, make([]uint32, code.Rows())
	for i := range least {
		row := code.Row(i)
		if at, found := slices.BinarySearch(short, i); found {
			row = again.Row(at)
		}
		merged.Entries = append(merged.Entries, row...)
		if len(row) == t.K {
			least[i] = math.MaxInt32
			for _, e := range row {
				least[i] = min(least[i], math.Float32bits(e.Value))
			}
		}
		merged.Starts[i+1] = len(merged.Entries)
	}
	t.LastCut = kthLargest(least, len(least)-len(least)/200)
	return merged
}

// largestOfBatch keeps K pre-activations for each row of t.x, wherever they are,
// and any that equal the least of those, which it also gives. It looks only above
// a guess, and again lower down if that finds too few.
func (t *Trainer) largestOfBatch(search scan) (*Code, float32) {
	w, want := borrow(), t.K*t.x.Rows
	defer w.release()
	above := func(guess float32) (*Code, float32) {
		search.floor = guess
		code := search.run(t.x)
		if len(code.Entries) == 0 {
			return code, t.Cut
		}
		return code, w.kth(code.Entries, min(want, len(code.Entries)))
	}
	var code *Code
	var cut float32
	for _, share := range []float32{0.97, 0.8, 0.5, 0} {
		guess := share * t.LastCut
		if code, cut = above(guess); guess == 0 || len(code.Entries) >= want && cut > 1.001*guess {
			break
		}
	}
	below := math.Nextafter32(cut, 0)
	return code.mapped(func(e Entry) float32 { return jump(e.Value, below) }), cut
}

// window is the steps for which a dead feature has been silent: a twentieth of the run, or 10 million rows if that is sooner.
func (t *Trainer) window(rows int) int { return max(min(t.steps/20, 10_000_000/rows), 10) }

// count notes which features fired, and lists the dead.
func (t *Trainer) count(active *Code) (dead []int) {
	for f := range t.Silent {
		t.Silent[f]++
	}
	for _, e := range active.Entries {
		t.Silent[e.Index] = 0
	}
	window := t.window(t.x.Rows)
	for f, steps := range t.Silent {
		if int(steps) >= window {
			dead = append(dead, f)
		}
	}
	return dead
}

// penalty is the weight of the sparsity loss for a batch with this L0. Unless it
// is fixed, its logarithm follows the excess of L0 over K and that excess's sum.
func (t *Trainer) penalty(l0 float64) float32 {
	switch {
	case !t.Kind.penalised():
		return 0
	case t.Penalty > 0:
		return float32(t.Penalty * t.ramp(2000))
	}
	excess := min(max(math.Log(l0/float64(t.K)), -1), 1)
	t.Pressure = min(max(t.Pressure+excess*min(0.1, 30/float64(t.steps)), -25), 5)
	return float32(math.Exp(t.Pressure + 2*excess))
}

// ramp rises to 1 over a twentieth of the run, or so many steps if that is sooner.
func (t *Trainer) ramp(most int) float64 {
	return min(1, float64(t.Step+1)/float64(min(max(t.steps/20, 1), most)))
}

// rule is the kind's derivative. The penalty is per row.
func (t *Trainer) rule(penalty float32) rule {
	w, g := t.weights, t.grad
	switch t.Kind {
	case Gated:
		gains := w.gains()
		return func(f int, column []Entry, slopes, gateSlopes []float32) {
			var gate, bias, gain float32
			for i, e := range column {
				h := gains[f] * (e.Value - w.EncoderBias[f])
				column[i].Value = gateSlopes[i] + penalty
				gate += column[i].Value
				if h+w.MagnitudeBias[f] > 0 {
					bias, gain = bias+slopes[i], gain+slopes[i]*h
					column[i].Value += gains[f] * slopes[i]
				}
			}
			g.EncoderBias[f], g.MagnitudeBias[f], g.MagnitudeLog[f] = g.EncoderBias[f]+gate, g.MagnitudeBias[f]+bias, g.MagnitudeLog[f]+gain
		}
	case JumpReLU:
		width := t.bandwidth()
		return func(f int, column []Entry, slopes, _ []float32) {
			var bias, step float32
			threshold := w.Threshold[f]
			for i, e := range column {
				if e.Value < threshold+width/2 {
					step -= (threshold*slopes[i] + penalty) / width
				}
				column[i].Value = 0
				if e.Value > threshold {
					column[i].Value, bias = slopes[i], bias+slopes[i]
				}
			}
			g.EncoderBias[f], g.Threshold[f] = g.EncoderBias[f]+bias, g.Threshold[f]+step
		}
	}
	return linear(g.EncoderBias, penalty)
}

// linear is the rule for features that equal their pre-activations.
func linear(biasGrad []float32, penalty float32) rule {
	return func(f int, column []Entry, slopes, _ []float32) {
		var sum float32
		for i := range column {
			column[i].Value = slopes[i] + penalty
			sum += column[i].Value
		}
		biasGrad[f] += sum
	}
}

// auxGradient is the gradient of AuxK, for the dead features in their order. The
// strongest of them, half as many as the width, reconstruct the residual, whose
// own gradient, at some weight, is in errors.
func (t *Trainer) auxGradient(dead []int, errors nn.Matrix, weight float32) parameters {
	rows, width := t.x.Rows, t.x.Cols
	part, grad := t.weights.only(dead), newParameters(TopK, width, errors.Cols, len(dead))
	residual := vec.NewRows(rows, errors.Cols)
	vec.Blend(residual.Data, -float32(rows)/(2*weight), errors.Data, 0, errors.Data)
	var m moments
	m.add(residual)
	if m.scatter() == 0 {
		return grad
	}
	code := scan{encoder: part.Encoder, bias: part.EncoderBias, most: max(1, width/2)}.run(t.x)
	aux, slopes := t.newPass(code, code, []int{len(dead)}, part.Decoder, grad), []nn.Matrix{vec.NewRows(rows, errors.Cols)}
	aux.reconstruct(aux.code, []float32{float32(auxWeight * float64(rows) / m.scatter())}, nil, residual, slopes, nil)
	aux.backward(slopes, linear(grad.EncoderBias, 0), func(int, bool) {})
	return grad
}
