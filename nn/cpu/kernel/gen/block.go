package main

import "slices"

// value is the result of one instruction in a block, or a constant.
type value int

const noValue value = -1

type instruction struct {
	out value
	in  []value
	// tied says that the instruction overwrites its first input.
	tied bool
	emit func(out vec, in []vec)
}

// block is straight-line vector code on as many values as it likes. Constants
// get registers of their own, outside the loops. The rest are given out as the
// block is emitted, spilling whichever value is needed last.
type block struct {
	f         *function
	code      []instruction
	values    value
	constants map[float32]value
	pinned    map[value]vec
	spillBase gpr
}

// newBlock starts a block that may spill up to spills vectors.
func newBlock(f *function, spills int) *block {
	b := &block{f: f, constants: map[float32]value{}, pinned: map[value]vec{}}
	if spills > 0 {
		area := f.reserve(4*f.lanes()*spills + 64)
		area.offset += 64
		b.spillBase = f.register()
		f.address(b.spillBase, area)
		f.alignDown(b.spillBase, 64)
	}
	return b
}

func (b *block) pin() (value, vec) {
	b.values++
	r := vec(len(b.pinned))
	b.pinned[b.values] = r
	return b.values, r
}

func (b *block) constant(c float32) value {
	if _, ok := b.constants[c]; !ok {
		v, r := b.pin()
		b.f.constant(r, c, tmpReg)
		b.constants[c] = v
	}
	return b.constants[c]
}

// scalar is Call.Scalars[i] in every lane.
func (b *block) scalar(i int) value {
	v, r := b.pin()
	b.f.broadcast(r, field(&layout.Scalars[i]))
	return v
}

func (b *block) result(tied bool, emit func(vec, []vec), in ...value) value {
	b.values++
	b.code = append(b.code, instruction{b.values, in, tied, emit})
	return b.values
}

// then adds scalar instructions at this point of the block.
func (b *block) then(emit func()) {
	b.code = append(b.code, instruction{out: noValue, emit: func(vec, []vec) { emit() }})
}

func (b *block) load(a addr) value {
	return b.result(false, func(d vec, _ []vec) { b.f.load(d, a) })
}

func (b *block) store(a addr, v value) { b.storeBy(b.f.store, a, v) }

func (b *block) storeBy(store func(addr, vec), a addr, v value) {
	b.code = append(b.code, instruction{out: noValue, in: []value{v}, emit: func(_ vec, in []vec) { store(a, in[0]) }})
}

func (b *block) do(op vop, x, y value) value {
	return b.result(false, func(d vec, in []vec) { b.f.do(op, d, in[0], in[1]) }, x, y)
}

// fused is sum + x*y for opFMA, and sum - x*y for opFMS.
func (b *block) fused(op vop, sum, x, y value) value {
	return b.result(true, func(d vec, in []vec) { b.f.do(op, d, in[1], in[2]) }, sum, x, y)
}

// choose is yes where x > y, or x == y if equal is set, and otherwise no.
func (b *block) choose(no, yes, x, y value, equal bool) value {
	scratch := b.result(false, func(vec, []vec) {}, no, yes, x, y)
	return b.result(true, func(d vec, in []vec) { b.f.choose(d, in[1], in[2], in[3], in[4], equal) }, no, yes, x, y, scratch)
}

func (b *block) relu(x value) value { return b.do(opMax, b.constant(0), x) }

// mask is x where by is positive, else 0.
func (b *block) mask(x, by value) value {
	zero := b.constant(0)
	return b.choose(zero, x, by, zero, false)
}

// emit writes the block out.
func (b *block) emit() {
	a := allocator{block: b, holds: make([]value, b.f.vectors()), spilt: map[value]int{}}
	for v, r := range b.pinned {
		a.holds[r] = v
	}
	for a.now = range b.code {
		a.step(b.code[a.now])
	}
}

type allocator struct {
	*block
	now   int
	holds []value // by register; 0 is free
	spilt map[value]int
}

func (a *allocator) step(ins instruction) {
	in := make([]vec, len(ins.in))
	for i, v := range ins.in {
		if !slices.Contains(a.holds, v) {
			r := a.take(ins.in)
			a.f.load(r, a.spillSlot(v))
			a.holds[r] = v
		}
		in[i] = vec(slices.Index(a.holds, v))
	}
	var out vec
	switch {
	case ins.tied && a.dead(ins.in[0]):
		out = in[0]
	case ins.tied:
		out = a.take(ins.in)
		a.f.do(opMove, out, in[0], in[0])
	}
	for i, v := range ins.in {
		if a.dead(v) {
			a.holds[in[i]] = 0
		}
	}
	if ins.out != noValue {
		if !ins.tied {
			out = a.take(ins.in)
		}
		a.holds[out] = ins.out
	}
	ins.emit(out, in)
}

// nextUse is the first later instruction that reads v, or -1.
func (a *allocator) nextUse(v value) int {
	return slices.IndexFunc(a.code[a.now+1:], func(ins instruction) bool { return slices.Contains(ins.in, v) })
}

func (a *allocator) dead(v value) bool {
	_, pinned := a.pinned[v]
	return !pinned && a.nextUse(v) < 0
}

// take frees a register that holds none of keep.
func (a *allocator) take(keep []value) vec {
	if r := slices.Index(a.holds, 0); r >= 0 {
		return vec(r)
	}
	victim, farthest := -1, -1
	for r, v := range a.holds {
		if _, pinned := a.pinned[v]; !pinned && !slices.Contains(keep, v) && a.nextUse(v) > farthest {
			victim, farthest = r, a.nextUse(v)
		}
	}
	if v := a.holds[victim]; a.spilt[v] == 0 {
		a.spilt[v] = len(a.spilt) + 1
		a.f.store(a.spillSlot(v), vec(victim))
	}
	return vec(victim)
}

func (a *allocator) spillSlot(v value) addr {
	if a.spillBase == 0 || a.spilt[v] > maxSpills {
		panic("the block has no room to spill")
	}
	return at(a.spillBase, 4*a.f.lanes()*(a.spilt[v]-1))
}

const maxSpills = 48
