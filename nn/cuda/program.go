//go:build gpu

package cuda

import (
	"fmt"
	"slices"

	"loupe/internal/ceil"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// functions are those of kernels/program.cu, in its order.
var functions = []tensor.Function{
	"detach", tensor.Add, tensor.Sub, tensor.Mul, tensor.Div, tensor.Neg, tensor.Abs, tensor.ReLU,
	tensor.Greater, tensor.AtLeast, tensor.Less, tensor.AtMost, tensor.Equal, tensor.NotEqual,
	tensor.Maximum, tensor.Minimum, tensor.Where, tensor.Sqrt, tensor.Exp,
	tensor.Pow, tensor.Sign, tensor.Log, tensor.Tanh, tensor.Sigmoid, ops.SiLU, ops.GELU, ops.GELUTanh, ops.Softplus, ops.ELU,
	ops.Sin, ops.Cos, ops.Acos, ops.Erf, ops.Log1p, ops.Floor, ops.Ceil, ops.Round,
}

// Knows implements tensor.Device.
func (*Device) Knows(f tensor.Function) bool { return slices.Contains(functions, f) }

// encodedProgram is Program in kernels/program.cu.
type encodedProgram struct {
	loops               encodedLoops
	leaves, steps, _, _ int32
	step                [tensor.ProgramSteps]encodedStep
	constants           [3 * tensor.ProgramSteps]float32
}

type encodedStep struct {
	function, out int16
	in            [3]int32
}

// lastResult is LAST there.
const lastResult = -1

// encode gives a register to each step that one after the next reads, and counts the registers.
func encode(p *tensor.Program) (e encodedProgram, registers int) {
	steps := p.Steps
	if p.Result.Kind == tensor.ConstantOperand {
		steps = []tensor.Step{{Function: functions[0], In: [3]tensor.Operand{p.Result}}}
	}
	e.leaves, e.steps = int32(len(p.Leaves)), int32(len(steps))
	copy(e.constants[:], p.Constants)
	lastRead := map[tensor.Operand]int{}
	for i, s := range steps {
		for _, x := range s.In {
			lastRead[x] = i
		}
	}
	var busyUntil []int
	for k := range p.Leaves {
		busyUntil = append(busyUntil, lastRead[tensor.Operand{Kind: tensor.LeafOperand, Index: k}])
	}
	for i, s := range steps {
		to := &e.step[i]
		to.function, to.out = int16(slices.Index(functions, s.Function)), -1
		for k, x := range s.In {
			switch {
			case x.Kind == tensor.ConstantOperand:
				to.in[k] = int32(lastResult - 1 - x.Index)
			case x.Kind == tensor.LeafOperand && (i > 0 || x.Index > 0):
				to.in[k] = int32(x.Index)
			case x.Kind == tensor.StepOperand && x.Index < i-1:
				to.in[k] = int32(e.step[x.Index].out)
			default:
				to.in[k] = lastResult
			}
		}
		if until := lastRead[tensor.Operand{Kind: tensor.StepOperand, Index: i}]; until > i+1 {
			free := slices.IndexFunc(busyUntil, func(end int) bool { return end <= i })
			if free < 0 {
				free, busyUntil = len(busyUntil), append(busyUntil, 0)
			}
			to.out, busyUntil[free] = int16(free), until
		}
	}
	return e, len(busyUntil)
}

// Run implements tensor.Device.
func (d *Device) Run(p *tensor.Program) {
	shape, along := p.Loops, false
	if p.Reduces {
		shape, along = grouped(p)
	}
	var memory [operands]tensor.Flat
	strides := make([][]int, 1+len(p.Leaves))
	for k, t := range append([]*tensor.Tensor{p.Out}, p.Leaves...) {
		memory[k], strides[k] = t.Located(shape.Axes...)
	}
	l := newLoops(shape, 4, strides...)
	e, registers := encode(p)
	e.loops = l.encoded()
	variant := 2
	if len(p.Leaves) > variant {
		variant = tensor.ProgramLeaves
	}
	d.work(func(s *session) {
		program, out, leaves := described(s, e), s.address(memory[0]), []any{}
		for _, leaf := range memory[1:] {
			leaves = append(leaves, s.address(leaf))
		}
		if !p.Reduces {
			g := each(l.passes())
			g.shared = 4 * threads * registers
			s.launch(fmt.Sprint("map_", variant), g, append([]any{program, out, l.passes()}, leaves...)...)
			return
		}
		f := newFolding(l, along)
		launch := func(rows, lanes int, partial, earlier ptr, shares int) {
			s.launch(fmt.Sprint("reduce_", variant), grid{x: ceil.Div(f.kept, threads/lanes), y: rows, shared: 4 * threads * max(2, registers)},
				append([]any{program, out, int(p.How), f.kept, f.terms, lanes, along, float32(shape.Len() / p.Out.Len()), partial, earlier, shares}, leaves...)...)
		}
		if shares := f.shares(s.processors); shares == 1 {
			launch(1, f.lanes, null, null, 0)
		} else {
			partial := s.alloc(8 * shares * f.kept)
			launch(shares, f.lanes, partial, null, 0)
			launch(1, nextPower(shares/4, 1, threads), null, partial, shares)
		}
	})
}

// grouped orders a reduction's loops with those kept together, and those reduced. The innermost stays so, and along says that it is reduced.
func grouped(p *tensor.Program) (_ tensor.Shape, along bool) {
	var kept, reduced []string
	for i, axis := range p.Loops.Axes {
		if p.Loops.Sizes[i] == 1 {
			continue
		}
		along = p.Out.Size(axis) == 0
		if along {
			reduced = append(reduced, axis)
		} else {
			kept = append(kept, axis)
		}
	}
	if along {
		return p.Loops.Only(append(kept, reduced...)...), true
	}
	return p.Loops.Only(append(reduced, kept...)...), false
}

// folding is Folding in kernels/program.cu.
type folding struct{ kept, terms, lanes int }

func newFolding(l loops, along bool) folding {
	f := folding{kept: 1, terms: 1}
	for level, own := range l.all {
		if own.strides[0] == 0 {
			f.terms *= l.turns(level)
		} else {
			f.kept *= l.turns(level)
		}
	}
	word32(2 * f.kept * f.terms)
	if along { // neighbouring lanes read neighbouring values
		f.lanes = nextPower(f.terms/8, nextPower(f.terms, 1, 8), threads)
	} else {
		f.lanes = nextPower(f.terms/8, 1, threads/nextPower(f.kept, 1, 32))
	}
	return f
}

// shares is how many blocks should divide each result's terms, to fill the device.
func (f folding) shares(processors int) int {
	return max(1, min(8*processors/ceil.Div(f.kept, threads/f.lanes), f.terms/(8*f.lanes)))
}
