//go:build gpu

package cuda

import (
	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// loans are the copies of an engine's weights that the op table reads. They last until any weight changes.
type loans struct {
	version, steps int
	byParam        map[*graph.Param]tensor.Flat
}

// Weight implements graph.Holder.
func (e *Engine) Weight(p *graph.Param) (values tensor.Flat) {
	e.device.work(func(s *session) {
		if l := &e.loans; l.byParam == nil || l.version != e.graph.Version || l.steps != s.steps {
			*l = loans{e.graph.Version, s.steps, map[*graph.Param]tensor.Flat{}}
		}
		if values = e.loans.byParam[p]; values.Exists() {
			return
		}
		values = s.newFlat(p.Len())
		if p.Packed == nil {
			e.refresh(s)
			s.copyOut(values, e.weights.of(p))
		} else {
			s.write(s.address(values), whole(tensor.BytesOf(p.Floats())))
		}
		if s.err == nil {
			e.loans.byParam[p] = values
		}
	})
	return values
}

// SetWeight implements graph.Holder.
func (e *Engine) SetWeight(p *graph.Param, values tensor.Flat) {
	e.device.work(func(s *session) {
		e.refresh(s)
		s.copy(e.weights.of(p), s.reach(values), values.Len())
		e.weights.repack(s)
		e.weights.ahead, s.steps = true, s.steps+1
	})
}

// Gradients implements graph.Holder.
func (e *Engine) Gradients() (all tensor.Flat, offsets []int) {
	e.device.work(func(s *session) {
		e.refresh(s)
		all, offsets = tensor.FlatOn(e.device, &block{e.gradientRoom(s), e}, e.weights.size), e.weights.offsets
	})
	return all, offsets
}

func (e *Engine) gradientRoom(s *session) ptr {
	if e.grads == null {
		e.grads = s.alloc(e.weights.size)
		bequeath(s, e, e.grads)
	}
	return e.grads
}
