package main

import (
	"fmt"
	"unsafe"

	"loupe/nn/cpu/kernel"
)

// The first registers have one job in every kernel.
const (
	callReg gpr = iota
	tmpReg
	firstFree
)

// function is a kernel being written. Loop state lives in frame slots, which
// leaves the registers to the loop's body.
type function struct {
	machine
	frame, labels int
	next          gpr
}

var layout kernel.Call

// field addresses a field of the kernel's Call, given that field of layout.
func field[T any](p *T) addr {
	return at(callReg, int(uintptr(unsafe.Pointer(p))-uintptr(unsafe.Pointer(&layout))))
}

func begin(m machine, name string) *function {
	m.enter(name, callReg)
	return &function{machine: m, next: firstFree}
}

func (f *function) end() { f.leave(f.frame) }

func (f *function) register() gpr {
	if f.next == numGPRs {
		panic("out of general registers")
	}
	f.next++
	return f.next - 1
}

func (f *function) reserve(bytes int) addr {
	f.frame += bytes
	return at(stack, f.frame-bytes)
}

func (f *function) newLabel() string {
	f.labels++
	return fmt.Sprintf("l%d", f.labels)
}

// copyOf puts the integer at a in a new slot.
func (f *function) copyOf(a addr) addr {
	f.loadInt(tmpReg, a)
	return f.keep(tmpReg)
}

func (f *function) keep(r gpr) addr {
	slot := f.reserve(8)
	f.storeInt(slot, r)
	return slot
}

// loadBytesOf loads a stride of the Call, converted from floats to bytes.
func (f *function) loadBytesOf(r gpr, stride *int) {
	f.loadInt(r, field(stride))
	f.shiftLeft(r, 2)
}

// bytesOf is loadBytesOf into a new slot.
func (f *function) bytesOf(stride *int) addr {
	f.loadBytesOf(tmpReg, stride)
	return f.keep(tmpReg)
}

// multiples holds 1, 3 and 5 times a stride: enough to address six rows.
type multiples [3]gpr

func (f *function) multiplesOf(stride *int, rows int) multiples {
	m := multiples{f.register()}
	f.loadBytesOf(m[0], stride)
	for i := 1; 2*i+1 < min(rows, 6); i++ {
		m[i] = f.register()
		f.address(m[i], addr{base: m[0], index: m[0], scale: 2 * i})
	}
	return m
}

func (m multiples) at(base gpr, row int) addr {
	if row%2 == 1 {
		return addr{base: base, index: m[row/2], scale: 1}
	}
	return addr{base: base, index: m[0], scale: row}
}

// cursor maps each operand in use to the slot that holds its current address.
type cursor map[int]addr

// repeat emits a loop of count/by passes. Each sees its own copy of from, which
// advance moves on, an operand at a time, in tmpReg.
func (f *function) repeat(count *int, by int, from cursor, advance func(operand int), body func(cursor)) {
	here := cursor{}
	for o := range layout.X {
		if slot, ok := from[o]; ok {
			here[o] = f.copyOf(slot)
		}
	}
	top := f.newLabel()
	f.loadInt(tmpReg, field(count))
	f.label(top)
	left := f.keep(tmpReg)
	body(here)
	for o := range layout.X {
		if slot, ok := here[o]; ok {
			f.loadInt(tmpReg, slot)
			advance(o)
			f.storeInt(slot, tmpReg)
		}
	}
	f.loadInt(tmpReg, left)
	f.countDown(tmpReg, by, top)
}

// loops emits the three loops of a Call over the operands whose bits are set.
// Before the innermost loop starts, it emits setUp, if there is one.
func (f *function) loops(operands int, setUp, body func(cursor)) {
	start, steps := cursor{}, [3]cursor{{}, {}, {}}
	for o := range layout.X {
		if operands>>o&1 != 0 {
			start[o] = field(&layout.X[o].Data)
			for level := range steps {
				steps[level][o] = f.bytesOf(&layout.X[o].Step[level])
			}
		}
	}
	var nest func(level int, from cursor)
	nest = func(level int, from cursor) {
		if level == len(steps) {
			body(from)
			return
		}
		if level == len(steps)-1 && setUp != nil {
			setUp(from)
		}
		f.repeat(&layout.N[level], 1, from,
			func(o int) { f.addInt(tmpReg, steps[level][o]) },
			func(c cursor) { nest(level+1, c) })
	}
	nest(0, start)
}
