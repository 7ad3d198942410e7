package sae

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"

	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/nn/models"
	"loupe/nn/ops"
	"loupe/nn/resume"
	"loupe/nn/tensor"
	"loupe/sae/internal/vec"
)

// TranscoderOptions is Options, whose Sites, Head and Checkpoint do not apply: a run resumes from the Cache. The Kind is BatchTopK by default, or TopK.
// The Buffer is 16,384 rows by default, or as many as fit in 1 GB.
type TranscoderOptions struct {
	Options
	Form Form // Skip
	// OutputsOnly trains on the squared error of the outputs alone, as published, and as cross-layer transcoders always are.
	// Otherwise they learn the MLPs' effects too: how each responds to the earlier features, where the logits feel it.
	OutputsOnly bool
	// Starting, if set, is called unless the cache has the result.
	Starting func()
}

// TrainTranscoders trains one for each block, all from one pass of the model.
func TrainTranscoders(ctx context.Context, m *nn.Model, data Data, o TranscoderOptions) (*Transcoders, error) {
	r, lesson, err := planTranscoders(m, data, o)
	if err != nil {
		return nil, err
	}
	folder := ""
	if o.Cache != "" {
		if err := r.identify(ctx); err == nil {
			r.key += fmt.Sprint("; transcoders ", lesson.form, ", effects ", lesson.effects)
			folder = r.cacheFolder()
		} else if !errors.Is(err, nn.ErrUnknown) {
			return nil, err
		}
	}
	if folder != "" {
		if found, err := transcodersIn(m, folder); err == nil {
			return found, nil
		} else if err := os.MkdirAll(o.Cache, 0o777); err != nil {
			return nil, err
		}
		r.Checkpoint = folder + ".state"
	}
	if o.Starting != nil {
		o.Starting()
	}
	t, err := lesson.teach(ctx, r)
	if err != nil || folder == "" {
		return t, err
	} else if err := t.Save(folder); err != nil {
		return nil, err
	}
	_ = os.Remove(r.Checkpoint)     // a short run never wrote it
	return transcodersIn(m, folder) // for the bits that a later call will get
}

// teach trains from the run's checkpoint, if it has one, and otherwise from the start.
func (tr *transcoding) teach(ctx context.Context, r *run) (_ *Transcoders, err error) {
	if r.trainers, err = tr.allocate(r.steps); err != nil {
		return nil, err
	}
	if tr.effects {
		if err := tr.weighOutputs(ctx, r.data); err != nil {
			return nil, err
		}
	}
	if err := r.restore(); err != nil {
		return nil, err
	} else if _, err := r.train(ctx); err != nil {
		return nil, err
	}
	trained := tr.finished()
	for _, s := range trained {
		s.Model = r.Model
	}
	return NewTranscoders(tr.model, trained...)
}

// Cost is roughly what training takes.
type Cost struct{ CoreMinutes, Bytes, FileBytes float64 }

// Cost refuses what TrainTranscoders would. The model first writes so many tokens.
func (o TranscoderOptions) Cost(m *nn.Model, written int) (Cost, error) {
	const perMinute = 60 * 60e9 // multiply-adds on a recent core, with all that goes on around them
	r, lesson, err := planTranscoders(m, Data{}, o)
	if err != nil {
		return Cost{}, err
	}
	model, width, weights := m.Transformer(), float64(lesson.width), 0.0
	for layer := range lesson.layers {
		weights += float64(lesson.Features) * float64(lesson.width+lesson.outputs(layer))
		if lesson.form == Skip {
			weights += width * width
		}
	}
	all, buffer := float64(m.NumParams()), float64(r.Buffer)*2*float64(model.Layers)*width
	blocks := all - width*float64(model.Vocabulary)
	if lesson.effects { // the MLPs run again, and the skips and weighings take five more products
		blocks += 2*blocks/3 + 5*width*width*float64(model.Layers)
	}
	work := float64(written)*all + float64(r.Rows)*(blocks+weights)
	return Cost{work / perMinute, 4 * (all + 6*weights + buffer), 4 * weights}, nil
}

func planTranscoders(m *nn.Model, data Data, o TranscoderOptions) (_ *run, _ *transcoding, err error) {
	if err := CheckTranscodable(m); err != nil {
		return nil, nil, err
	}
	o.Kind, o.Checkpoint = cmp.Or(o.Kind, BatchTopK), ""
	layers, width := m.Transformer().Layers, m.Transformer().Width
	lesson := &transcoding{form: cmp.Or(o.Form, Skip), layers: make([]transcodingLayer, layers), width: width, model: m}
	lesson.effects = !o.OutputsOnly && lesson.form != CrossLayer
	if o.Kind != BatchTopK && o.Kind != TopK {
		return nil, nil, fmt.Errorf("transcoders are trained as batchtopk or topk, and not as %s", o.Kind)
	} else if !slices.Contains([]Form{Plain, Skip, CrossLayer}, lesson.form) {
		return nil, nil, fmt.Errorf("transcoders are plain, skip or cross-layer, and not %.40q", o.Form)
	}
	sites, outputs := make([]string, 2*layers), 0
	for i := range lesson.layers {
		l := &lesson.layers[i]
		if l.reads, l.gain, l.bias, err = inputOf(m, i, mlpInput); err != nil {
			return nil, nil, err
		}
		l.writes = models.Site(i, "hook_mlp_out")
		sites[i], sites[layers+i] = l.reads, l.writes
		outputs += lesson.outputs(i)
	}
	o.Buffer = cmp.Or(o.Buffer, min(1<<14, 1<<28/(2*layers*width)))
	r := &run{Options: o.Options, model: m, data: data, joint: lesson}
	if r.readers, err = readersOf(m, sites); err != nil {
		return nil, nil, err
	} else if r.steps, err = r.schedule(2 * layers * width); err != nil {
		return nil, nil, err
	} else if lesson.Recipe, err = r.withDefaults(width, r.steps); err != nil {
		return nil, nil, err
	}
	if err := tensor.Fits(5*float64(lesson.Features)*float64(layers*width+outputs) + float64(r.Buffer)*float64(2*layers*width)); err != nil {
		return nil, nil, fmt.Errorf("training %d transcoders of %d features %w", layers, lesson.Features, err)
	}
	return r, lesson, nil
}

// transcoding trains transcoders, as Trainers with targets. Its batches are each layer's input, and then each one's output.
type transcoding struct {
	Recipe
	model   *nn.Model
	form    Form
	effects bool
	width   int
	layers  []transcodingLayer
}

type transcodingLayer struct {
	*Trainer
	reads, writes string
	// The MLP's input is the site that it reads times gain, plus bias, if there are any.
	gain, bias []float32
	// Its output is trained on as (weigh y - outCentre) / outScale. Without effects, weigh and its inverse are nil.
	weigh, unweigh *nn.Tensor
	outCentre      []float32
	outScale       float32
	// skip maps the one to the other, both normalised.
	skip    *nn.Tensor
	descent *nn.Descent
}

func (tr *transcoding) outputs(layer int) int {
	if tr.form == CrossLayer {
		return tr.width * (len(tr.layers) - layer)
	}
	return tr.width
}

func (l *transcodingLayer) input(x *nn.Tensor) *nn.Tensor {
	if l.gain == nil {
		return x
	}
	return tensor.Add.Of(l.gained(x), along("value", l.bias)).Settle()
}

// gained is what a change in the site does to the input.
func (l *transcodingLayer) gained(change *nn.Tensor) *nn.Tensor {
	if l.gain == nil {
		return change
	}
	return tensor.Mul.Of(change, along("value", l.gain))
}

func standardised(x *nn.Tensor, centre []float32, scale float32) *nn.Tensor {
	return scaled(tensor.Sub.Of(x, along("value", centre)), 1/scale)
}

// targets gives the layers' outputs, normalised.
func (tr *transcoding) targets(batches []*nn.Tensor) (ys []*nn.Tensor) {
	for i, l := range tr.layers {
		ys = append(ys, standardised(through(l.weigh, batches[len(tr.layers)+i]), l.outCentre, l.outScale))
	}
	return ys
}

// allocate gives each layer a trainer of zeros, for start or a checkpoint to fill.
func (tr *transcoding) allocate(steps int) (trainers []*Trainer, err error) {
	for i := range tr.layers {
		l := &tr.layers[i]
		if l.Trainer, err = newTrainer(tr.Recipe, steps, tr.width, tr.outputs(i)); err != nil {
			return nil, err
		}
		l.paired, l.outCentre = tr.effects, make([]float32, tr.width)
		l.placed = tr.form == CrossLayer // a device's kernels take rows of one width
		if tr.form == Skip {
			l.skip = tensor.Full(shapeOf("value", tr.width, "in", tr.width), 0)
			if l.descent, err = nn.NewDescent([]*nn.Tensor{l.skip}, nn.OptimiserOptions{Adam: 1}); err != nil {
				return nil, err
			}
		}
		trainers = append(trainers, l.Trainer)
	}
	return trainers, nil
}

func (tr *transcoding) arrays() (resume.Arrays, error) {
	arrays := resume.Arrays{}
	for _, l := range tr.layers {
		arrays[l.writes+" centre"], arrays[l.writes+" scale"] = slices.Clone(l.outCentre), []float32{l.outScale}
		if l.skip != nil {
			moments, err := l.descent.State()
			if err != nil {
				return nil, err
			}
			arrays[l.writes+" skip"] = slices.Clone(l.skip.Floats())
			arrays[l.writes+" skip mean"], arrays[l.writes+" skip power"] = moments.Mean[0], moments.Square[0]
		}
	}
	return arrays, nil
}

func (tr *transcoding) takeUp(arrays resume.Arrays) error {
	for i := range tr.layers {
		l := &tr.layers[i]
		l.outCentre, l.outScale = arrays[l.writes+" centre"], arrays[l.writes+" scale"][0]
		if l.skip != nil {
			l.skip = tensor.FlatOf(arrays[l.writes+" skip"]).Shaped(tensor.ShapeOf(l.skip))
			moments := nn.OptimiserState{Steps: l.Step, Mean: nn.Gradients{arrays[l.writes+" skip mean"]}, Square: nn.Gradients{arrays[l.writes+" skip power"]}}
			if err := l.descent.Restore(moments); err != nil {
				return err
			}
		}
	}
	return nil
}

// eachLayer shares the layers among the threads, unless a GPU has them.
func (tr *transcoding) eachLayer(visit func(i int, l *transcodingLayer)) {
	if tensor.Picked() == nil {
		nn.Parallel(len(tr.layers), func(i int) { visit(i, &tr.layers[i]) })
		return
	}
	for i := range tr.layers {
		visit(i, &tr.layers[i])
	}
}

func (tr *transcoding) start(sample []*nn.Tensor, _ int) error {
	errs := make([]error, len(tr.layers))
	tr.eachLayer(func(i int, l *transcodingLayer) {
		if err := l.start(sample[i], sample[len(tr.layers)+i]); err != nil {
			errs[i] = fmt.Errorf("layer %d: %w", i, err)
		}
	})
	return cmp.Or(errs...)
}

func (l *transcodingLayer) start(site, output *nn.Tensor) (err error) {
	x, y := vec.MatrixOf(l.input(site), 1), through(l.weigh, output)
	if l.Centre, l.Scale, err = spread(x); err != nil {
		return err
	}
	if l.outCentre, l.outScale, err = spread(vec.MatrixOf(y, 1)); err != nil {
		return err
	}
	l.seed(x, vec.MatrixOf(standardised(y, l.outCentre, l.outScale), 1))
	return nil
}

// seed starts each feature as one row's input and output, with some noise, at the strength that fits the sample best.
func (l *transcodingLayer) seed(x, y nn.Matrix) {
	const noise = 0.5
	l.normalise(x)
	w := l.weights
	nn.Parallel(l.Features, func(f int) {
		rng := seeded.Rand(l.Seed, uint64(f))
		start := func(row, example []float32) {
			copy(row, example)
			vec.Unit(row)
			for j := range example {
				row[j] += float32(noise * rng.NormFloat64() / math.Sqrt(float64(len(example))))
			}
			vec.Unit(row)
		}
		start(vec.Whole(w.Encoder, f), l.x.Row(f%x.Rows))
		start(vec.Whole(w.Decoder, f), y.Row(f%x.Rows))
	})
	last := max(0, x.Rows-512) // the rows that seeded the fewest features
	l.normalise(vec.Span(x, last, x.Rows))
	code, cut := l.largestOfBatch(scan{encoder: w.Encoder, bias: w.EncoderBias})
	var along, square float64
	for i, decoded := 0, w.Decode(code); i < decoded.Rows; i++ {
		row := decoded.Row(i)[:y.Cols]
		along, square = along+vec.InnerProduct(row, y.Row(last+i)), square+vec.InnerProduct(row, row)
	}
	strength := float32(min(max(along/max(square, 1e-9), 0.05), 1))
	vec.Scale(w.Encoder.Data, strength)
	l.Cut = strength * cut
	if l.Kind.batched() {
		l.LastCut = l.Cut
	}
}

func (tr *transcoding) step(ctx context.Context, batches []*nn.Tensor) ([]Reading, error) {
	return tensor.Try(func() (readings []Reading) {
		xs, ys := make([]*nn.Tensor, len(tr.layers)), tr.targets(batches)
		if tr.effects {
			return tr.stepEffects(ctx, batches, ys)
		}
		tr.eachLayer(func(i int, l *transcodingLayer) { xs[i] = l.input(batches[i]) })
		if tr.form == CrossLayer {
			ys = tr.shareOut(xs, ys)
		}
		readings = make([]Reading, len(tr.layers))
		tr.eachLayer(func(i int, l *transcodingLayer) { readings[i] = l.learn(xs[i], ys[i]) })
		return readings
	})
}

// shareOut gives each cross-layer transcoder, as its target, what the others leave of its own and the later outputs.
func (tr *transcoding) shareOut(xs, ys []*nn.Tensor) (targets []*nn.Tensor) {
	left := nn.NewMatrix(ys[0].Size("row"), len(ys)*tr.width)
	from := func(layer int) nn.Matrix { return left.View(0, left.Rows, layer*tr.width, left.Cols) }
	for i, y := range ys {
		from(i).View(0, left.Rows, 0, tr.width).CopyFrom(vec.MatrixOf(y, 1))
	}
	blend := func(into nn.Matrix, factor float32, part nn.Matrix) {
		for i := range into.Rows {
			vec.Blend(into.Row(i), 1, into.Row(i), factor, part.Row(i))
		}
	}
	var decoded []nn.Matrix
	for i, l := range tr.layers {
		l.normalise(vec.MatrixOf(xs[i], 1))
		l.found = l.candidates()
		decoded = append(decoded, l.weights.Decode(l.found))
		blend(from(i), -1, decoded[i])
	}
	for i, own := range decoded {
		blend(own, 1, from(i))
		targets = append(targets, asTensor(own, "row", "value"))
	}
	return targets
}

func (l *transcodingLayer) learn(x, y *nn.Tensor) Reading {
	if l.skip == nil {
		l.target = y
		return l.train(x)
	}
	in, rate := ops.Label(standardised(x, l.Centre, l.Scale), "row", "in").Settle(), l.rate()
	l.target = tensor.Sub.Of(y, ops.Dot(in, l.skip, "in"))
	reading := l.train(x)
	slopes := asTensor(l.errors[0], "row", "value")
	if r := l.resident; r != nil {
		slopes = scaled(r.matrix(r.left, 0, "row", x.Size("row")), 2/float32(x.Size("row")))
	}
	l.skip = tensor.Must(l.descent.Step([]*nn.Tensor{l.skip}, []*nn.Tensor{ops.Dot(slopes, in, "row")}, rate))[0]
	return reading
}

// finished gives transcoders of the MLPs' inputs, in the sites' own units.
func (tr *transcoding) finished() (all []*SAE) {
	for i, l := range tr.layers {
		l.fetch()
		s := newTranscoder(tr.Kind, i, tr.width, tr.outputs(i), tr.Features)
		s.K = tr.K
		copy(s.DecoderBias, l.outCentre)
		all = append(all, s)
	}
	for i, l := range tr.layers {
		s, w := all[i], l.weights
		// Features grow by outScale, so that what they write in their own layer keeps its length.
		for f := range tr.Features {
			vec.Blend(s.Encoder.Row(f), l.outScale/l.Scale, w.Encoder.Row(f), 0, w.Encoder.Row(f))
			s.EncoderBias[f] = l.outScale*w.EncoderBias[f] - float32(vec.InnerProduct(s.Encoder.Row(f), l.Centre))
		}
		shift(s.Threshold, l.outScale*l.Cut)
		for later := range s.Outputs() / tr.width {
			from, to, scale := later*tr.width, (later+1)*tr.width, tr.layers[i+later].outScale
			for f := range tr.Features {
				vec.Blend(s.Direction(f)[from:to], scale/l.outScale, w.Direction(f)[from:to], 0, w.Direction(f)[from:to])
			}
			bias := all[i+later].DecoderBias[:tr.width]
			vec.Blend(bias, 1, bias, scale, w.DecoderBias[from:to])
		}
		if l.skip != nil {
			s.Skip = vec.MatrixOf(scaled(l.skip, l.outScale/l.Scale), 1)
			for j := range tr.width {
				s.DecoderBias[j] -= float32(vec.InnerProduct(s.Skip.Row(j), l.Centre))
			}
		}
		if tr.effects {
			l.unweighed(s)
		}
	}
	return all
}

// newTranscoder makes one of zeros, for a layer's MLP.
func newTranscoder(kind Kind, layer, width, outputs, features int) *SAE {
	s := &SAE{Kind: kind, Place: Place{Site: models.Site(layer, "hook_mlp_out")}, Transcoder: true, Input: mlpInput,
		Encoder: vec.NewRows(features, width), Decoder: vec.NewRows(features, outputs),
		EncoderBias: make([]float32, features), DecoderBias: make([]float32, outputs), Labels: map[int]string{}, Sources: map[int]Source{}}
	if kind.thresholded() {
		s.Threshold = make([]float32, features)
	}
	return s
}
