package interp

import (
	"fmt"
	"iter"
	"reflect"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// A frame is one level of the call stack. The zero frame stands for a caller
// that a tail call has replaced.
type frame struct {
	thread *thread
	fn     *lua.LFunction
	debug  *lua.Debug
}

// frames yields the levels of the stack, innermost first, through protected
// calls and up to the start of the coroutine. Level n costs n steps.
func (t *thread) frames() iter.Seq2[int, frame] {
	return func(yield func(int, frame) bool) {
		level := 0
		for on := t; on != nil && on.coroutine == t.coroutine; on = on.caller {
			for i := 0; ; i++ {
				if _, more := on.GetStack(i + 1); !more {
					break // level i is the thread's entry
				}
				debug, _ := on.GetStack(i)
				fn, _ := on.GetInfo("fl", debug, nil)
				f := frame{on, fn.(*lua.LFunction), debug}
				if f.fn == on.entry { // GetStack's answer for a replaced caller
					f = frame{}
				}
				if !yield(level, f) {
					return
				}
				level++
			}
		}
	}
}

func (t *thread) frame(level int) (frame, bool) {
	if t != nil && level >= 0 {
		for i, f := range t.frames() {
			if i == level {
				return f, true
			}
		}
	}
	return frame{}, false
}

func (f frame) isLua() bool { return f.fn != nil && !f.fn.IsG }

// position is "file:line: ", or empty outside Lua code.
func (f frame) position() string {
	if !f.isLua() {
		return ""
	}
	return fmt.Sprintf("%s:%d: ", f.fn.Proto.SourceName, f.debug.CurrentLine)
}

// name is what the caller called the function, or empty.
func (f frame) name() string {
	if f.fn == nil {
		return ""
	}
	if _, err := f.thread.GetInfo("n", f.debug, nil); err != nil || strings.ContainsAny(f.debug.Name, "<(?") {
		return ""
	}
	return f.debug.Name
}

// position is that of the innermost Lua code.
func (t *thread) position() string {
	for _, f := range t.frames() {
		if f.isLua() {
			return f.position()
		}
	}
	return ""
}

// failedCall words the error of calling what is not a function, with the name
// of the variable and the type of its value.
func (t *thread) failedCall() string {
	if f, _ := t.frame(0); f.isLua() {
		// gopher-lua records calls by program counter, but exports only lines.
		pc := int(reflect.ValueOf(f.debug).Elem().FieldByName("frame").Elem().FieldByName("Pc").Int()) - 1
		for _, call := range f.fn.Proto.DbgCalls {
			if call.Pc == pc && call.Name != "?" {
				register := int(f.fn.Proto.Code[pc]>>18) & 0xff // the instruction's operand A
				return fmt.Sprintf("attempt to call '%s' (a %s value)", call.Name, t.Get(register+1).Type())
			}
		}
	}
	return "attempt to call a value that is not a function"
}

// traceback lists the innermost calls, from the given level on.
func (t *thread) traceback(first int) string {
	const maxLines, maxLevels = 20, 1000
	lines := []string{"stack traceback:"}
	for level, f := range t.frames() {
		if len(lines) > maxLines || level > maxLevels {
			lines = append(lines, "...")
			break
		}
		if level < first || isOperator(f.fn) {
			continue
		}
		if line := f.String(); f.fn != nil || line != lines[len(lines)-1] {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n\t")
}

func (f frame) String() string {
	position, name := f.position(), f.name()
	if !f.isLua() {
		position = "[Go]: "
	}
	switch {
	case f.fn == nil:
		return "(tail call): ?"
	case f.isLua() && f.fn.Proto.LineDefined == 0:
		return position + "in main chunk"
	case name != "":
		return fmt.Sprintf("%sin function '%s'", position, name)
	case f.isLua():
		return fmt.Sprintf("%sin function <%s:%d>", position, f.fn.Proto.SourceName, f.fn.Proto.LineDefined)
	}
	return position + "?"
}

// raise is Lua's error.
func (m *machine) raise(L *lua.LState) int {
	v, level := L.Get(1), optInt(L, 2, 1)
	if message, ok := asString(v); ok && level > 0 {
		f, _ := m.current.frame(level)
		if isOperator(f.fn) {
			f, _ = m.current.frame(level + 1)
		}
		v = lua.LString(f.position() + message)
	}
	throw(v)
	return 0
}

func (m *machine) openDebug() {
	noLocals := func(L *lua.LState) int { // gopher-lua gives the values of one variable under another's name
		L.RaiseError("loupe's Lua cannot reach a function's locals by number")
		return 0
	}
	m.library("debug", map[string]lua.LGFunction{
		"traceback": m.debugTraceback, "getinfo": m.debugGetInfo, "getlocal": noLocals, "setlocal": noLocals,
	})
	for _, name := range []string{"getfenv", "setfenv"} {
		m.library("_G", map[string]lua.LGFunction{name: m.byLevel(m.root.GetGlobal(name).(*lua.LFunction).GFunction)})
	}
}

// byLevel puts a function in place of a first argument that is its level. gopher-lua's levels end at the nearest pcall.
func (m *machine) byLevel(call lua.LGFunction) lua.LGFunction {
	return func(L *lua.LState) int {
		if level, ok := L.Get(1).(lua.LNumber); ok && level != 0 {
			f, found := m.current.frame(int(level))
			if !found {
				L.ArgError(1, "invalid level")
			} else if f.fn == nil {
				L.RaiseError("no function environment for tail call at level %d", int(level))
			}
			L.Replace(1, f.fn)
		}
		return call(L)
	}
}

// subject removes a debug function's optional coroutine argument, and returns
// the thread to inspect (nil if it has no frames) and its first level of interest.
func (m *machine) subject(L *lua.LState) (*thread, int) {
	if L.Get(1).Type() != lua.LTThread {
		return m.current, 1
	}
	co := checkCoroutine(L)
	L.Remove(1)
	return co.thread, 0
}

func (m *machine) debugTraceback(L *lua.LState) int {
	t, first := m.subject(L)
	message, ok := asString(L.Get(1))
	if ok {
		message += "\n"
	} else if L.GetTop() > 0 {
		return results(L, L.Get(1))
	}
	return results(L, lua.LString(message+t.traceback(optInt(L, 2, first))))
}

func (m *machine) debugGetInfo(L *lua.LState) int {
	t, _ := m.subject(L)
	f := frame{debug: &lua.Debug{CurrentLine: -1}}
	info := L.CreateTable(0, 10)
	if fn, ok := L.Get(1).(*lua.LFunction); ok {
		f.fn = fn
	} else if f, ok = t.frame(checkInt(L, 1)); !ok {
		return results(L, lua.LNil)
	} else if name := f.name(); name != "" {
		info.RawSetString("name", lua.LString(name))
	}
	what, source, prefix, line, first, last := "tail", "(tail call)", "=", -1, -1, -1
	if f.fn != nil {
		what, source = "C", "[C]"
		info.RawSetString("func", f.fn)
		info.RawSetString("nups", lua.LNumber(len(f.fn.Upvalues)))
	}
	if f.isLua() {
		p := f.fn.Proto
		what, source, prefix, line, first, last = "Lua", p.SourceName, "@", f.debug.CurrentLine, p.LineDefined, p.LastLineDefined
		if first == 0 {
			what = "main"
		}
	}
	info.RawSetString("what", lua.LString(what))
	info.RawSetString("source", lua.LString(prefix+source))
	info.RawSetString("short_src", lua.LString(source))
	info.RawSetString("currentline", lua.LNumber(line))
	info.RawSetString("linedefined", lua.LNumber(first))
	info.RawSetString("lastlinedefined", lua.LNumber(last))
	return results(L, info)
}
