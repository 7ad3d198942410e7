package interp

import (
	"context"
	"errors"
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// Error is an error that Lua code raised and did not catch.
type Error struct {
	Value     lua.LValue // what was raised; need not be a string
	Message   string     // starts with "file:line:" where that is known
	Traceback string     // "stack traceback:", then a line for each call
}

func (e *Error) Error() string { return e.Message }

// clip bounds a message, which is copied into a record, a report and a terminal.
func clip(message string) string {
	const longest = 1 << 16
	if len(message) <= longest {
		return message
	}
	return message[:longest] + " [...]"
}

// ExitError reports a call of os.exit. Lua code cannot catch it.
type ExitError struct{ Code int }

func (e *ExitError) Error() string { return fmt.Sprintf("exit status %d", e.Code) }

// Call calls fn in protected mode and returns its results. It may be used
// inside a function that Lua called. The error is an *Error, an *ExitError, or
// ctx's error once ctx has ended; the interpreter stays usable after each.
func Call(ctx context.Context, L *lua.LState, fn lua.LValue, args ...lua.LValue) ([]lua.LValue, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m := machineOf(L)
	var traceback string
	values, raised := m.protect(ctx, fn, args, func(v lua.LValue) lua.LValue {
		traceback = m.current.traceback(0)
		return v
	})
	if raised != nil {
		if stop := m.stopped(ctx); stop == nil {
			return nil, &Error{Value: raised, Message: clip(m.describe(ctx, raised)), Traceback: traceback}
		}
	} else if m.exit == nil {
		return values, nil
	}
	err := m.stopped(ctx)
	if m.current == nil {
		m.exit = nil
	}
	return nil, err
}

// Context returns the context of the innermost running Call.
func Context(L *lua.LState) context.Context {
	if t := machineOf(L).current; t != nil {
		return t.ctx
	}
	return context.Background()
}

// Raise raises err in Lua, from a Go function that Lua called. An error from
// Call keeps its value and position; any other gains the caller's position.
func Raise(L *lua.LState, err error) {
	if raised := (*Error)(nil); errors.As(err, &raised) && raised.Error() == err.Error() {
		throw(raised.Value)
	}
	L.RaiseError("%s", err)
}

// throw raises v as it is.
func throw(v lua.LValue) {
	panic(&lua.ApiError{Type: lua.ApiErrorError, Object: v})
}

// stopped returns why no more Lua code may run under ctx, or nil.
func (m *machine) stopped(ctx context.Context) error {
	if m.exit != nil {
		return m.exit
	}
	return ctx.Err()
}

// checkStopped keeps a function that catches errors from catching an exit or
// a cancellation.
func (m *machine) checkStopped(L *lua.LState) {
	if err := m.stopped(Context(L)); err != nil {
		throw(lua.LString(err.Error()))
	}
}

// describe words an error value for a person.
func (m *machine) describe(ctx context.Context, v lua.LValue) string {
	if s, ok := asString(v); ok {
		return s
	}
	if method := m.root.GetMetaField(v, "__tostring"); method != lua.LNil {
		if values, _ := m.protect(ctx, method, []lua.LValue{v}, nil); len(values) > 0 {
			if s, ok := asString(values[0]); ok {
				return s
			}
		}
	}
	return fmt.Sprintf("(error object is a %s value)", v.Type())
}

// A thread runs one protected call or coroutine at a time. On an error
// gopher-lua closes every upvalue of the thread, which is right only if all of
// the thread's frames are being abandoned.
type thread struct {
	*lua.LState
	m     *machine
	entry *lua.LFunction // enter, the bottom frame

	ctx       context.Context
	caller    *thread
	depth     int        // length of the chain of callers
	coroutine *coroutine // that this thread is part of, or nil
	handler   func(lua.LValue) lua.LValue
	raised    lua.LValue
}

const overflowMessage = "stack overflow (too many nested protected calls and coroutines)"

// protect calls fn on another thread and returns its results, or the value it
// raised. A handler may replace that value while the failed frames still stand.
func (m *machine) protect(ctx context.Context, fn lua.LValue, args []lua.LValue, handler func(lua.LValue) lua.LValue) ([]lua.LValue, lua.LValue) {
	if m.nestedTooDeep() {
		return nil, lua.LString(overflowMessage)
	}
	t := m.takeThread()
	if m.current != nil {
		t.coroutine = m.current.coroutine
	}
	t.attach(ctx)
	if ctx.Done() == nil {
		t.RemoveContext() // saves a check at every instruction
	}
	values, raised := t.run(fn, args, handler)
	t.detach()
	m.releaseThread(t)
	return values, raised
}

func (m *machine) nestedTooDeep() bool { return m.current != nil && m.current.depth >= maxNesting }

func (m *machine) takeThread() *thread {
	if n := len(m.idle); n > 0 {
		t := m.idle[n-1]
		m.idle = m.idle[:n-1]
		return t
	}
	t := &thread{m: m}
	t.LState, _ = m.root.NewThread()
	t.entry = t.NewFunction(t.enter)
	return t
}

func (m *machine) releaseThread(t *thread) {
	const maxIdle = 16
	if len(m.idle) < maxIdle {
		t.Env, t.coroutine, t.handler, t.raised = m.root.Env, nil, nil, nil
		m.idle = append(m.idle, t)
	}
}

// attach makes t the running thread, and detach hands back to its caller.
func (t *thread) attach(ctx context.Context) {
	t.ctx, t.caller, t.depth = ctx, t.m.current, 0
	if t.caller != nil {
		t.depth = t.caller.depth + 1
	}
	t.SetContext(ctx)
	t.m.current = t
}

func (t *thread) detach() { t.m.current, t.caller = t.caller, nil }

func (t *thread) run(fn lua.LValue, args []lua.LValue, handler func(lua.LValue) lua.LValue) ([]lua.LValue, lua.LValue) {
	t.handler = handler
	t.Push(t.entry)
	t.Push(fn)
	if t.PCall(1+results(t.LState, args...), lua.MultRet, nil) != nil {
		return nil, t.raised
	}
	values := arguments(t.LState, 1)
	t.SetTop(0)
	return values, nil
}

// unwinding has a trace, so that PCall does not spend time on building one.
var unwinding = &lua.ApiError{Object: lua.LNil, StackTrace: "none"}

func (t *thread) enter(L *lua.LState) int {
	defer func() {
		p := recover()
		if p == nil {
			return
		}
		t.raised = t.errorValue(p)
		if t.handler != nil && t.m.stopped(t.ctx) == nil {
			t.raised = t.handler(t.raised)
		}
		// Raising closes the thread's upvalues, which a bare panic has not done.
		L.Panic = func(*lua.LState) { panic(unwinding) }
		L.Error(lua.LNil, 0)
	}()
	if fn := L.Get(1); fn.Type() != lua.LTFunction && L.GetMetaField(fn, "__call") == lua.LNil {
		throw(lua.LString(fmt.Sprintf("attempt to call a %s value", fn.Type())))
	}
	L.Call(L.GetTop()-1, lua.MultRet)
	return L.GetTop()
}

// errorValue turns a recovered panic into the value that Lua sees.
func (t *thread) errorValue(p any) lua.LValue {
	raised, ok := p.(*lua.ApiError)
	if !ok {
		if p == "lua callstack overflow" {
			return lua.LString(t.position() + "stack overflow")
		}
		return lua.LString(fmt.Sprintf("%sinternal error: %v", t.position(), p))
	}
	text, ok := raised.Object.(lua.LString)
	if !ok || raised.Type == lua.ApiErrorError {
		return raised.Object
	}
	message := strings.TrimPrefix(string(text), " ") // left by an empty position
	if position, ok := strings.CutSuffix(message, "attempt to call a non-function object"); ok {
		message = position + t.failedCall()
	}
	return lua.LString(message)
}

func (m *machine) pcall(L *lua.LState) int {
	values, raised := m.protect(Context(L), L.CheckAny(1), arguments(L, 2), nil)
	return m.outcome(L, values, raised)
}

func (m *machine) xpcall(L *lua.LState) int {
	ctx, handler := Context(L), L.CheckAny(2)
	values, raised := m.protect(ctx, L.Get(1), nil, func(v lua.LValue) lua.LValue {
		values, raised := m.protect(ctx, handler, []lua.LValue{v}, nil)
		if raised != nil {
			return lua.LString("error in error handling")
		}
		return append(values, lua.LNil)[0]
	})
	return m.outcome(L, values, raised)
}

// outcome returns true and the values, or false and what was raised.
func (m *machine) outcome(L *lua.LState, values []lua.LValue, raised lua.LValue) int {
	m.checkStopped(L)
	if raised != nil {
		return results(L, lua.LFalse, raised)
	}
	L.Push(lua.LTrue)
	return 1 + results(L, values...)
}
