package interp

import (
	"iter"

	lua "github.com/yuin/gopher-lua"
)

// Code yields the instructions and constants of a Lua function, and of those that it
// defines. Line numbers and the names of locals are not among them.
func Code(fn *lua.LFunction) iter.Seq[any] {
	return func(yield func(any) bool) {
		for queue := []*lua.FunctionProto{fn.Proto}; len(queue) > 0; queue = queue[1:] {
			p := queue[0]
			queue = append(queue, p.FunctionPrototypes...)
			constants := append([]lua.LValue(nil), p.Constants...)
			for i, constant := range constants {
				for name, operator := range operators {
					if constant == operator {
						constants[i] = lua.LString(name)
					}
				}
			}
			if !yield([]any{p.NumParameters, p.IsVarArg, p.Code, constants}) {
				return
			}
		}
	}
}

// Reads lists the values, as they are now, of the globals and upvalues that a Lua
// function may read. Of a table that is only indexed by a constant, as p is in
// p.size, it lists that entry.
func Reads(fn *lua.LFunction) []lua.LValue {
	upvalues := make([]lua.LValue, len(fn.Upvalues))
	for i, u := range fn.Upvalues {
		upvalues[i] = u.Value()
	}
	return reads(fn.Proto, fn.Env, upvalues)
}

// instruction has the fields of one of gopher-lua's.
type instruction struct{ op, a, b, c, bx int }

func decode(code uint32) instruction {
	return instruction{op: int(code >> 26), a: int(code >> 18 & 0xff), b: int(code & 0x1ff), c: int(code >> 9 & 0x1ff), bx: int(code & 0x3ffff)}
}

// reads takes nil for an upvalue that is a local of an enclosing function, which has yet to run.
func reads(p *lua.FunctionProto, env *lua.LTable, upvalues []lua.LValue) (values []lua.LValue) {
	for pc := 0; pc < len(p.Code); pc++ {
		switch in := decode(p.Code[pc]); in.op {
		case lua.OP_GETGLOBAL:
			if v, plain := entry(env, p.Constants[in.bx]); plain {
				values = append(values, narrow(p, pc, v))
			} else {
				values = append(values, env)
			}
		case lua.OP_GETUPVAL:
			if upvalues[in.b] != nil {
				values = append(values, narrow(p, pc, upvalues[in.b]))
			}
		case lua.OP_CLOSURE:
			inner := p.FunctionPrototypes[in.bx]
			captured := make([]lua.LValue, inner.NumUpvalues)
			for i := range captured { // each is named by one of the instructions that follow
				pc++
				if from := decode(p.Code[pc]); from.op == lua.OP_GETUPVAL {
					captured[i] = upvalues[from.b]
				}
			}
			values = append(values, reads(inner, env, captured)...)
		}
	}
	return values
}

// narrow follows v, which the instruction at pc has loaded, through the look-ups by constant that overwrite it.
func narrow(p *lua.FunctionProto, pc int, v lua.LValue) lua.LValue {
	const isConstant = 1 << 8
	register := decode(p.Code[pc]).a
	for _, code := range p.Code[pc+1:] {
		in := decode(code)
		table, isTable := v.(*lua.LTable)
		if !isTable || in.op != lua.OP_GETTABLE && in.op != lua.OP_GETTABLEKS || in.a != register || in.b != register || in.c&isConstant == 0 {
			break
		}
		inner, plain := entry(table, p.Constants[in.c&^isConstant])
		if !plain {
			break
		}
		v = inner
	}
	return v
}

// entry is t[key], if no metatable has a say in it.
func entry(t *lua.LTable, key lua.LValue) (v lua.LValue, plain bool) {
	v = t.RawGet(key)
	return v, v != lua.LNil || t.Metatable == lua.LNil
}
