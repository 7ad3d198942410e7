package tensor

import (
	"slices"
	"sync/atomic"
)

// Tape records the ops on its variables, and on what is made from them, until it is closed.
// Tapes nest, so a gradient found under an outer tape can be differentiated in turn.
type Tape struct {
	number int64
	closed atomic.Bool
}

var tapes atomic.Int64

// NewTape starts recording.
func NewTape() *Tape { return &Tape{number: tapes.Add(1)} }

// Close ends the recording. Tensors that it tracked are then ordinary ones.
func (tape *Tape) Close() { tape.closed.Store(true) }

// origin says how a tensor was made. A variable has no op.
type origin struct {
	tape *Tape // the outermost that tracks it
	op   Op
	in   []*Tensor
}

// Variable is t, tracked.
func (tape *Tape) Variable(t *Tensor) *Tensor {
	if t.IsTracked() {
		return Do(Permute{t.axes}, t)
	}
	v := *t
	v.origin = &origin{tape: tape}
	return &v
}

// Placeholder is a variable with a shape and no values. Ops on it are checked and recorded, and not run.
func (tape *Tape) Placeholder(shape Shape) *Tensor {
	Must(Check(shape.Axes, shape.Sizes))
	return tape.Variable(dense(nil, shape.Axes, shape.Sizes))
}

// IsPlaceholder reports whether t is a placeholder, or was made from one.
func (t *Tensor) IsPlaceholder() bool {
	return t.data == nil && t.pending == nil && t.buffer == nil && t.remote == nil
}

// IsTracked reports whether t depends on a variable of a tape that is open.
func (t *Tensor) IsTracked() bool { return t.origin != nil && !t.origin.tape.closed.Load() }

// Origin gives the op that made t, and its inputs, if a tape recorded them.
func (t *Tensor) Origin() (Op, []*Tensor) {
	if t.origin == nil {
		return nil, nil
	}
	return t.origin.op, t.origin.in
}

// Detach is t without its history, so that no gradient passes through it.
func (t *Tensor) Detach() *Tensor {
	if t.origin == nil {
		return t
	} else if t.IsPlaceholder() {
		return constant.Of(t)
	}
	out := *t
	out.origin = nil
	return &out
}

func untracked(in []*Tensor) []*Tensor {
	if !slices.ContainsFunc(in, func(t *Tensor) bool { return t.origin != nil }) {
		return in
	}
	in = slices.Clone(in)
	for i, t := range in {
		in[i] = t.Detach()
	}
	return in
}

// recorded is t, with a note of how it was made if any input is tracked.
func (t *Tensor) recorded(op Op, in []*Tensor) *Tensor {
	var tape *Tape
	for _, x := range in {
		if x.IsTracked() && (tape == nil || x.origin.tape.number < tape.number) {
			tape = x.origin.tape
		}
	}
	if tape == nil {
		return t
	}
	out := *t
	out.origin = &origin{tape, op, slices.Clone(in)}
	return &out
}

// Walk lists what some tensors were made from, each after its inputs, as far back as stop says.
func Walk(from []*Tensor, stop func(*Tensor) bool) (order []*Tensor) {
	seen := map[*Tensor]bool{}
	var visit func(t *Tensor)
	visit = func(t *Tensor) {
		if seen[t] {
			return
		}
		seen[t] = true
		if _, in := t.Origin(); !stop(t) {
			for _, x := range in {
				visit(x)
			}
		}
		order = append(order, t)
	}
	for _, t := range from {
		visit(t)
	}
	return order
}

// Gradients closes the tape, and gives for each of some tracked tensors the gradient of the sum
// of the outputs times their seeds. It is nil for one that no output depends on.
func (tape *Tape) Gradients(outputs, seeds, of []*Tensor) ([]*Tensor, error) {
	order := Walk(outputs, func(t *Tensor) bool { return !t.IsTracked() })
	tape.Close()
	return Try(func() []*Tensor {
		b := backward{sums: map[*Tensor]*sum{}}
		for _, t := range of {
			b.sums[t] = &sum{wanted: true}
		}
		for _, t := range order {
			if _, in := t.Origin(); b.sums[t] == nil && slices.ContainsFunc(in, func(x *Tensor) bool { return b.sums[x] != nil }) {
				b.sums[t] = new(sum)
			}
		}
		for i, t := range outputs {
			b.add(t, seeds[i])
		}
		for _, t := range slices.Backward(order) {
			b.pass(t)
		}
		grads := make([]*Tensor, len(of))
		for i, t := range of {
			if grads[i] = b.sums[t].total(); grads[i] != nil {
				grads[i] = Do(Permute{t.axes}, grads[i])
			}
		}
		return grads
	})
}

// backward holds the gradient so far of each tensor that lies between a variable and an output.
type backward struct{ sums map[*Tensor]*sum }

type sum struct {
	terms  *Tensor
	parts  *Tensor // those that came through views, added in place
	wanted bool
}

func (s *sum) total() *Tensor {
	if s.parts != nil && s.terms != nil {
		s.terms = Add.Of(s.terms, s.parts)
	} else if s.parts != nil {
		s.terms = s.parts
	}
	s.parts = nil
	return s.terms
}

func (b backward) add(t, grad *Tensor) {
	s := b.sums[t]
	if s == nil || grad == nil {
		return
	}
	grad = fit(grad, t)
	if s.terms != nil {
		grad = Add.Of(s.terms, grad)
	}
	s.terms = grad
}

// pass hands the gradient of t, which is complete, to its inputs.
func (b backward) pass(t *Tensor) {
	op, in := t.Origin()
	s := b.sums[t]
	if s == nil || s.total() == nil {
		return
	}
	grad := s.terms
	if !s.wanted {
		s.terms = nil
	}
	if joint, ok := op.(opaque); ok {
		b.passJointly(joint, grad, in)
		return
	}
	for i, x := range in {
		into := b.sums[x]
		if into == nil {
			continue
		}
		if part, ok := op.(window); ok && !grad.IsTracked() && !grad.IsPlaceholder() && !x.IsRagged() {
			if into.parts == nil { // a loop over n slices would otherwise make n whole tensors
				into.parts = x.like(x.axes, x.shape)
			}
			part.of(into.parts).accumulate(grad.To(into.parts.Device()))
		} else {
			b.add(x, op.(Primitive).Gradient(i, grad, t, in))
		}
	}
}

// fit gives a gradient the shape of x.
func fit(grad, x *Tensor) *Tensor {
	var summed []string
	for i, axis := range grad.axes {
		if size := x.Size(axis); size == 0 || size == 1 && grad.shape[i] > 1 {
			summed = append(summed, axis)
		}
	}
	if len(summed) > 0 {
		grad = Sum.Of(grad, summed...)
	}
	if ShapeOf(grad).Equal(ShapeOf(x)) && grad.IsRagged() == x.IsRagged() {
		return grad
	}
	return Do(Broadcast{}, grad, x)
}

// opaque is a step that was computed outside the table, such as a back end's run of many nodes.
type opaque struct {
	back func(grad *Tensor, wanted []bool) []*Tensor
}

func (opaque) Shape([]*Tensor) Shape { panic("an opaque step is only recorded") }

func (b backward) passJointly(op opaque, grad *Tensor, in []*Tensor) {
	wanted := make([]bool, len(in))
	for i, x := range in {
		wanted[i] = b.sums[x] != nil
	}
	if !slices.Contains(wanted, true) {
		return
	} else if grad.IsTracked() || slices.ContainsFunc(in, (*Tensor).IsTracked) {
		Failf("a gradient that passes through a model cannot be differentiated again")
	}
	for i, g := range op.back(grad, wanted) {
		b.add(in[i], g)
	}
}

// Record tracks some values that were computed from in by other means than ops. back gets their
// gradients, any of which may be nil, and gives those of the inputs that are wanted.
func Record(values, in []*Tensor, back func(grads []*Tensor, wanted []bool) []*Tensor) []*Tensor {
	grads, out := make([]*Tensor, len(values)), make([]*Tensor, len(values))
	// Every value is made from the joint, so its turn comes once all their gradients are known.
	joint := Scalar(0).recorded(opaque{func(_ *Tensor, wanted []bool) []*Tensor {
		defer clear(grads)
		return back(grads, wanted)
	}}, in)
	for i, value := range values {
		out[i] = value.recorded(opaque{func(grad *Tensor, _ []bool) []*Tensor {
			grads[i] = grad
			return []*Tensor{Scalar(0)}
		}}, []*Tensor{joint})
	}
	return out
}

// Grad gives the value of f, and the gradient of its sum with respect to each argument.
// That is nil for an argument that it does not depend on.
func Grad(f func(args []*Tensor) (*Tensor, error), args ...*Tensor) (value *Tensor, grads []*Tensor, err error) {
	tape, variables := NewTape(), make([]*Tensor, len(args))
	defer tape.Close()
	for i, x := range args {
		variables[i] = tape.Variable(x)
	}
	value, err = Try(func() *Tensor { return Must(f(variables)) })
	if err != nil {
		return nil, nil, err
	}
	grads, err = tape.Gradients([]*Tensor{value}, []*Tensor{Scalar(1)}, variables)
	if !value.IsTracked() {
		value = value.Detach()
	}
	return value, grads, err
}
