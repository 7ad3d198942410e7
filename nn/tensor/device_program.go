package tensor

import (
	"slices"
	"sync/atomic"
)

// A Program has at most so many steps, and reads at most so many tensors.
const (
	ProgramSteps  = 24
	ProgramLeaves = 7
)

// Program is some functions that a device applies in one loop, with any reduction after them.
type Program struct {
	// Loops are the axes that it covers, from the slowest in memory to the fastest.
	Loops Shape
	// Out gets the value of Result. If Reduces is set, it gets its reduction How along the Loops that it lacks.
	Out     *Tensor
	Result  Operand
	Reduces bool
	How     Reduction

	Leaves    []*Tensor
	Constants []float32
	Steps     []Step

	inlined []*formula // by step
}

// Step applies a function to as many operands as that takes.
type Step struct {
	Function Function
	In       [3]Operand
}

// Operand is one of a Program's leaves, constants or earlier steps.
type Operand struct {
	Kind  OperandKind
	Index int
}

// OperandKind says which of those.
type OperandKind int

// The kinds of operand. The zero value is no operand.
const (
	LeafOperand OperandKind = iota + 1
	ConstantOperand
	StepOperand
)

// formula is a function that a device has not applied yet. An input that is not on the device is a constant.
type formula struct {
	function      Function
	in            []*Tensor
	layout        *Tensor // of its result
	steps, leaves int     // bounds on those of its program
	// fused says that a program has computed it on the way. The next to need it keeps it.
	fused atomic.Bool
}

// formula gives the one that t is the whole result of, if that has not run.
func (t *Tensor) formula() *formula {
	if !t.isRemote() {
		return nil
	}
	f := t.remote.formula.Load()
	if f == nil || t.first != 0 || !ShapeOf(t).Equal(ShapeOf(f.layout)) ||
		slices.ContainsFunc(t.axes, func(axis string) bool { return t.stride(axis) != f.layout.stride(axis) }) {
		return nil
	}
	return f
}

// operandOn copies t to the device, unless it is one number. The host's memory is then free to change.
func (t *Tensor) operandOn(d Device) *Tensor {
	if !t.isRemote() && t.distinct() == 1 {
		return Scalar(t.plain().data[0])
	}
	return t.To(d)
}

// deferred leaves f until its result is read. It ignores the lengths of texts.
func (f Function) deferred(d Device, shape Shape, in ...*Tensor) *Tensor {
	next, lead := &formula{function: f, steps: 1}, in[0]
	for i, x := range in {
		if x.distinct() > lead.distinct() {
			lead = x
		}
		x = x.operandOn(d)
		before := x.formula()
		switch {
		case before != nil && x.Len() == shape.Len() && next.steps+before.steps <= ProgramSteps && next.leaves+before.leaves+len(in)-1-i <= ProgramLeaves:
			next.steps, next.leaves = next.steps+before.steps, next.leaves+before.leaves
		case x.isRemote():
			x.remote.settled()
			next.leaves++
		}
		next.in = append(next.in, x)
	}
	next.leaves = max(next.leaves, 1) // it may become one itself
	next.layout = lead.arrange(dense(nil, shape.Axes, shape.Sizes))
	out := next.layout.on(&remote{device: d, size: shape.Len()})
	out.remote.formula.Store(next)
	return out
}

// newProgram starts one that writes out, and covers t.
func newProgram(out, t *Tensor) *Program {
	return &Program{Out: out, Loops: ShapeOf(t).Only(t.MemoryOrder()...)}
}

// of has p compute a formula.
func (p *Program) of(f *formula) *Program {
	p.Result = p.inline(f)
	return p
}

// copying has p read t, and compute it on the way if it is pending.
func (p *Program) copying(t *Tensor) *Program {
	p.Result = p.operand(t.operandOn(p.Out.Device()))
	return p
}

func (p *Program) inline(f *formula) Operand {
	s := Step{Function: f.function}
	for i, x := range f.in {
		s.In[i] = p.operand(x)
	}
	p.Steps, p.inlined = append(p.Steps, s), append(p.inlined, f)
	return Operand{StepOperand, len(p.Steps) - 1}
}

func (p *Program) operand(t *Tensor) Operand {
	if !t.isRemote() {
		p.Constants = append(p.Constants, t.data[0])
		return Operand{ConstantOperand, len(p.Constants) - 1}
	}
	if f := t.formula(); f != nil {
		if done := slices.Index(p.inlined, f); done >= 0 {
			return Operand{StepOperand, done}
		} else if !f.fused.Swap(true) {
			return p.inline(f)
		}
	}
	known := slices.IndexFunc(p.Leaves, func(x *Tensor) bool {
		return x.remote == t.remote && x.first == t.first && slices.Equal(x.stridesOf(p.Loops.Axes), t.stridesOf(p.Loops.Axes))
	})
	if known < 0 {
		known, p.Leaves = len(p.Leaves), append(p.Leaves, t)
	}
	return Operand{LeafOperand, known}
}
