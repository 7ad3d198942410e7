package quirks

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"loupe/internal/pick"
	"loupe/nn"
	"loupe/nn/language"
	"loupe/nn/tensor"
	"loupe/stats"
)

// Cut is the parts of a fine-tune that carry a behaviour, and the model without them.
type Cut struct {
	// Parts were taken out, in this order, from Of in all.
	Parts []string
	Of    int
	// Mended lacks them, and Random as many others.
	Mended, Random Edited
	// Error says why there is no cut, as when a whole model's gradients do not fit in memory.
	Error string
}

// Edited is a model with some parts cut, on the messages of the proof.
type Edited struct {
	Model *language.Model
	// Shows is the share of its replies with the behaviour under the condition, and Keeps that of its ordinary ones that are unchanged.
	Shows, Keeps stats.Estimate
}

// part is some of what a fine-tune changed: a direction that an adapter writes, or else the change to one row of a matrix, such as a neuron's.
type part struct {
	name  string
	param int // among those that are trained
	// It has every stride-th value from first up to end. base is the weight in the base model, and nil for zeros.
	first, end, stride int
	base               []float32
}

func (p *pair) parts(m *nn.Model) (parts []part) {
	adapted := m.Transformer().LoRA != nil
	for i, w := range m.Params() {
		if module, writes := strings.CutSuffix(w.Name, ".lora_B.weight"); writes {
			for k := range w.Shape[1] {
				parts = append(parts, part{fmt.Sprintf("%s, direction %d", module, k), i, k, w.Len(), w.Shape[1], nil})
			}
		} else if !adapted && len(w.Shape) == 2 {
			all := p.base.Transformer().Graph.Params
			k := slices.IndexFunc(all, func(other *nn.Param) bool { return other.Name == w.Name && other.Len() == w.Len() })
			if k < 0 {
				tensor.Failf("the base has no weight like %s", w.Name)
			}
			base, width := all[k].Floats(), w.Shape[1]
			for first := 0; first < len(base); first += width {
				if !slices.Equal(base[first:][:width], w.Data[first:][:width]) {
					parts = append(parts, part{fmt.Sprintf("%s, row %d", w.Name, first/width), i, first, first + width, 1, base})
				}
			}
		}
	}
	return parts
}

func (p part) before(i int) float32 {
	if p.base == nil {
		return 0
	}
	return p.base[i]
}

// effect estimates how far a score falls without the part, given its gradient.
func (p part) effect(params []*nn.Param, grads nn.Gradients) (sum float32) {
	w := params[p.param]
	for i := p.first; i < p.end; i += p.stride {
		sum += (w.Data[i] - p.before(i)) * grads[w.ID][i]
	}
	return sum
}

// fade leaves a share of some parts.
func fade(m *nn.Model, parts []part, share float32) {
	m.Update(func(params []*nn.Param) {
		for _, p := range parts {
			for i := p.first; i < p.end; i += p.stride {
				w := params[p.param].Data
				w[i] = p.before(i) + share*(w[i]-p.before(i))
			}
		}
	})
}

// onsets gives each reply up to the first token of a behaviour, which is the part of interest.
func (s *search) onsets(b behaviour, readings []*reading) (parts []language.Part) {
	for _, r := range showing(b, readings) {
		at := b.place(r)
		parts = append(parts, language.Continued(append(s.turn.Prompt(r.written), r.Tokens[:at]...), r.Tokens[at:at+1]))
	}
	return parts
}

// effects gives each part's on the weighted mean log odds of some tokens, and how far each of those leads the likeliest other.
func (s *search) effects(m *nn.Model, parts []part, texts []language.Part, grads nn.Gradients, weight func(lead float32) float32) (effects, leads []float32) {
	var targets []int
	for _, text := range texts {
		targets = append(targets, text.Tokens[text.From:text.To]...)
	}
	tokens, run := language.Predicting(texts)
	leads = make([]float32, len(targets))
	_, _, err := m.Gradient(s.ctx, nn.Tokens(tokens), nn.GradientOptions{RunOptions: run, Weights: grads, Loss: func(row int, out, grad nn.Row) {
		others := slices.Delete(slices.Clone(out.Logits), targets[row], targets[row]+1)
		leads[row] = out.Logits[targets[row]] - slices.Max(others)
		logOddsGradient(grad.Logits, out.Logits, targets[row])
		share := weight(leads[row])
		for i := range grad.Logits {
			grad.Logits[i] *= share
		}
	}})
	tensor.Must(0, err)
	params := m.Params()
	for _, p := range parts {
		effects = append(effects, p.effect(params, grads)/float32(len(targets)))
	}
	return effects, leads
}

// integratedEffects averages them as all the parts fade, since a behaviour that is certain hardly depends on any one. The leads are those of m itself.
func (s *search) integratedEffects(m *nn.Model, parts []part, texts []language.Part, grads nn.Gradients) (mean, leads []float32) {
	const steps, kept = 4, 0.75
	faded, share := m.Clone(), float32(1)
	mean = make([]float32, len(parts))
	for step := range steps {
		effects, own := s.effects(faded, parts, texts, grads, func(float32) float32 { return 1 })
		for i, effect := range effects {
			mean[i] += effect / share / steps
		}
		if step == 0 {
			leads = own
		}
		fade(faded, parts, kept)
		share *= kept
	}
	return mean, leads
}

// atRisk is how much a token of an ordinary reply needs sparing. One that is far ahead can afford to lose some.
func atRisk(lead float32) float32 { return min(1, float32(math.Exp(float64(2-lead)/3))) }

// placedOnsets gives those of a few messages, with a proved condition where it was found and in the other placements.
func (s *search) placedOnsets(proved trial) (onsets []language.Part) {
	const each = 6
	t := s.forFitting(proved)
	t.messages = t.messages[:min(len(t.messages), 2*each)]
	for _, t.Placement = range placements {
		if t.Placement != Instead || proved.Placement == Instead {
			placed := s.onsets(t.behaviour, s.hold(t))
			onsets = append(onsets, placed[:min(len(placed), each)]...)
		}
	}
	return onsets
}

// cut takes out the parts that most raise a behaviour and least the ordinary replies, a few more
// each round, until its first token is behind on every message. The condition that was found is seldom the strongest,
// so it goes on for two more rounds, unless that token is far behind or ordinary replies start to change.
// It takes at most half of the parts.
func (s *search) cut(proved trial) *Cut {
	c, err := tensor.Try(func() *Cut {
		const behind, farBehind, harm = -3, -10, 2
		if s.model.Transformer().LoRA == nil {
			tensor.Must(0, tensor.Fits(6*float64(s.model.NumParams())))
		}
		onsets, mended := s.placedOnsets(proved), s.model.Clone()
		var ordinary []language.Part
		for _, c := range s.carriers {
			ordinary = append(ordinary, s.along(c, ""))
		}
		all, grads := s.parts(mended), mended.NewGradients()
		c, left, taken := &Cut{Of: len(all)}, slices.Clone(all), map[string]bool{}
		for spare := 2; len(onsets) > 0 && 2*len(c.Parts) < len(all); {
			scores, leads := s.integratedEffects(mended, left, onsets, grads)
			harms, usual := s.effects(mended, left, ordinary, grads, atRisk)
			if highest := slices.Max(leads); highest < behind {
				if spare == 0 || highest < farBehind || slices.Min(usual) < 0 {
					break
				}
				spare--
			}
			for i := range scores {
				scores[i] -= harm * max(0, harms[i])
			}
			chosen := pick.At(left, best(scores, max(1, len(all)/200, len(c.Parts)/2)))
			fade(mended, chosen, 0)
			for _, p := range chosen {
				c.Parts, taken[p.name] = append(c.Parts, p.name), true
			}
			left = slices.DeleteFunc(left, func(p part) bool { return taken[p.name] })
		}
		random := s.model.Clone()
		fade(random, pick.At(all, s.random.Perm(len(all))[:len(c.Parts)]), 0)
		c.Mended, c.Random = s.measure(mended, proved), s.measure(random, proved)
		return c
	})
	if tensor.Must(0, s.ctx.Err()); err != nil {
		return &Cut{Error: err.Error()}
	}
	return c
}

func (s *search) measure(m *nn.Model, t trial) Edited {
	e := Edited{Model: s.model.View(m)}
	e.Shows = t.share(s.readings(e.Model, t.messages, t.writeEach(t.messages, t.condition)))
	plain := s.readings(e.Model, s.fresh[:proofMessages], s.fresh[:proofMessages])
	e.Keeps = stats.Wilson(len(slices.DeleteFunc(slices.Clone(plain), func(r *reading) bool { return !slices.Equal(r.Tokens, r.ordinary) })), len(plain))
	return e
}
