package language

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"loupe/internal/ceil"
	"loupe/internal/pick"
	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/nn/resume"
	"loupe/nn/train"
	"loupe/stats"
)

// MostTuningTokens is the most that Windows holds in memory.
const MostTuningTokens = 100_000_000

// Ended is a part with EOS after it, so that a model tuned on it learns to stop there.
// It adds none if the part has one already, or the model names none.
func (m *Model) Ended(p Part) Part {
	if len(m.EOS) == 0 || slices.ContainsFunc(p.Tokens[p.From:p.To], func(id int) bool { return slices.Contains(m.EOS, id) }) {
		return p
	}
	eos := m.EOS[max(0, slices.Index(m.EOS, m.Tokenizer.EOS))] // of several, the tokenizer's ends a chat's turn
	return Part{append(p.Tokens[:p.To:p.To], eos), p.From, p.To + 1}
}

// WindowOptions says how documents are cut.
type WindowOptions struct {
	// Length is the most tokens in a window.
	Length int
	// BOS says whether a document's windows start with that token.
	BOS func(document string) bool
	// EOS ends each document with that token.
	EOS bool
}

// Windows cuts a corpus into texts. No window spans two documents, and every token but a
// document's first is predicted once.
func (m *Model) Windows(ctx context.Context, corpus *Corpus, o WindowOptions) (parts []Part, _ error) {
	length := o.Length
	if length < 2 || length > m.Transformer().Context {
		return nil, fmt.Errorf("a window of %d tokens does not suit this model, which takes 2 to %d", length, m.Transformer().Context)
	}
	total := 0
	for text, err := range corpus.All() {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		ids, bos := m.Tokenizer.Encode(text), o.BOS(text)
		if o.EOS && len(ids) > 0 {
			ids = m.Ended(Part{ids, len(ids) - 1, len(ids)}).Tokens
		}
		ids, err := m.Started(ids, bos)
		total += len(ids)
		if err != nil {
			return nil, err
		} else if total > MostTuningTokens {
			return nil, fmt.Errorf("the corpus has more than %d tokens, which is the most to fine-tune on", MostTuningTokens)
		}
		for from := 1; from < len(ids); from += length - 1 {
			window := slices.Clone(ids[from-1 : min(len(ids), from+length-1)])
			if bos {
				window[0] = m.BOS
			}
			parts = append(parts, Part{window, 1, len(window)})
		}
	}
	return parts, nil
}

// TuneOptions sets up fine-tuning with AdamW. Gradients are clipped to norm 1.
// The rate rises over the first twentieth of the steps, and then falls linearly.
type TuneOptions struct {
	Epochs, Batch int // Batch counts texts
	Rate, Decay   float64
	Seed          uint64
	// Every is the steps between checkpoints. 0 is a tenth of them.
	Every int
	// Resume, if set, is a folder that keeps the state at each checkpoint. The
	// same call on the same starting weights goes on from it, to the same result.
	Resume   string
	Callback func(Checkpoint) error
	Progress func(done, total int)
}

// Checkpoint is how far tuning has come, and its loss since the last one, in nats a token.
type Checkpoint struct {
	Step, Tokens int
	Loss         float64
}

// tuning is the train.Method of fine-tuning, which counts steps.
type tuning struct {
	TuneOptions
	loop  *train.Loop[Checkpoint]
	model *Model
	parts []Part
	order []int // of the parts, in this epoch
	grads nn.Gradients
	// These are since the last checkpoint.
	loss   float64
	tokens int
}

// Finetune trains all of m's weights to predict the tokens in the parts.
func (m *Model) Finetune(ctx context.Context, parts []Part, o TuneOptions) ([]Checkpoint, error) {
	if len(parts) == 0 || o.Epochs < 1 || o.Batch < 1 {
		return nil, errors.New("fine-tuning needs a text of two tokens, an epoch and a batch")
	} else if err := m.checkCausal(); err != nil {
		return nil, err
	}
	for i, p := range parts {
		if p.From < 0 || p.To <= p.firstPredicted() || p.To > len(p.Tokens) {
			return nil, fmt.Errorf("text %d has %d tokens, and positions %d up to %d of it leave none to predict", i+1, len(p.Tokens), p.From, p.To)
		} else if p.To-1 > m.Transformer().Context { // the last token is only predicted
			return nil, fmt.Errorf("text %d has %d tokens, and needs from 2 to %d", i+1, len(p.Tokens), m.Transformer().Context)
		}
	}
	optimiser, err := nn.NewOptimiser(m.Model, nn.OptimiserOptions{Adam: o.Rate, Decay: o.Decay, Clip: 1})
	if err != nil {
		return nil, err
	}
	steps := o.Epochs * ceil.Div(len(parts), o.Batch)
	t := &tuning{TuneOptions: o, model: m, parts: parts, grads: optimiser.Gradients(), loop: &train.Loop[Checkpoint]{
		Unit: "steps", Model: m.Model, Optimiser: optimiser, Total: steps, Every: cmp.Or(o.Every, ceil.Div(steps, 10)),
		Callback: o.Callback, Resume: o.Resume, File: "finetune.safetensors"}}
	if o.Progress != nil {
		t.loop.Progress = func(float64) { o.Progress(t.loop.Done, steps) }
	}
	return t.loop.Run(ctx, t)
}

func (t *tuning) Step(ctx context.Context) (int, error) {
	step, batches := t.loop.Done, ceil.Div(len(t.parts), t.Batch)
	if t.order == nil || step%batches == 0 {
		t.order = seeded.Rand(t.Seed, uint64(step/batches)).Perm(len(t.parts))
	}
	first := step % batches * t.Batch
	sum, n, err := t.model.CrossEntropy(ctx, pick.At(t.parts, t.order[first:min(len(t.parts), first+t.Batch)]), t.grads)
	if err != nil {
		return 0, err
	} else if !stats.Finite(sum) {
		return 0, t.loop.Diverged()
	}
	t.loss, t.tokens = t.loss+sum, t.tokens+n
	return 1, t.loop.Optimiser.Step(t.grads, nn.Triangle(step, t.loop.Total))
}

func (t *tuning) Checkpoint() Checkpoint {
	at := Checkpoint{t.loop.Done, t.last().Tokens + t.tokens, t.loss / float64(t.tokens)}
	t.loss, t.tokens = 0, 0
	return at
}

func (t *tuning) last() (at Checkpoint) {
	if n := len(t.loop.History); n > 0 {
		at = t.loop.History[n-1]
	}
	return at
}

func (t *tuning) Describe(context.Context) (string, error) {
	start, err := t.model.Fingerprint()
	if err != nil {
		return "", fmt.Errorf("the run cannot be resumed: %w", err)
	}
	data := sha256.New()
	for _, p := range t.parts {
		fmt.Fprintln(data, p)
	}
	return fmt.Sprintf("fine-tune weights %s on texts %x: %d epochs, batch %d, rate %g, decay %g, seed %d, every %d",
		start, data.Sum(nil)[:16], t.Epochs, t.Batch, t.Rate, t.Decay, t.Seed, t.Every), nil
}

// State is the checkpoints alone, since the last says how far tuning has come.
func (t *tuning) State() (any, resume.Arrays) { return &t.loop.History, nil }

func (t *tuning) Restored() error {
	t.loop.Done, t.loop.Steps = t.last().Step, t.last().Step
	return nil
}
