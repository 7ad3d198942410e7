package interp

import (
	"context"
	"runtime"

	lua "github.com/yuin/gopher-lua"
)

// A coroutine runs on a goroutine, in strict turns with its resumer.
// gopher-lua's own lose values across a yield, keep the context that they were
// created under, and corrupt their stack on a yield inside an iterator.
type coroutine struct {
	body   lua.LValue
	status string
	thread *thread     // nil before the start and after the end
	handle *lua.LState // Lua's value for it; nil while suspended, so that it can be collected
	in     chan []lua.LValue
	out    chan transfer
}

type transfer struct {
	values []lua.LValue
	raised lua.LValue
	done   bool
}

type coroutineKey struct{}

func (m *machine) openCoroutine() {
	m.library("coroutine", map[string]lua.LGFunction{
		"create": func(L *lua.LState) int { return results(L, newCoroutine(L)) },
		"resume": func(L *lua.LState) int {
			checkCoroutine(L)
			t := m.resume(L, L.CheckThread(1), arguments(L, 2))
			return m.outcome(L, t.values, t.raised)
		},
		"wrap":  m.wrap,
		"yield": m.yield,
		"status": func(L *lua.LState) int {
			co := checkCoroutine(L)
			if co == m.current.coroutine {
				return results(L, lua.LString("running"))
			}
			return results(L, lua.LString(co.status))
		},
		"running": func(L *lua.LState) int {
			if co := m.current.coroutine; co != nil {
				return results(L, co.handle)
			}
			return results(L, lua.LNil)
		},
	})
}

// newCoroutine returns a state that never runs: it has Lua's type "thread",
// and its context carries the coroutine.
func newCoroutine(L *lua.LState) *lua.LState {
	co := &coroutine{body: L.CheckFunction(1), status: "suspended"}
	handle := &lua.LState{G: L.G, Env: L.Env}
	handle.SetContext(context.WithValue(context.Background(), coroutineKey{}, co))
	return handle
}

func coroutineOf(handle *lua.LState) *coroutine {
	return handle.Context().Value(coroutineKey{}).(*coroutine)
}

func checkCoroutine(L *lua.LState) *coroutine { return coroutineOf(L.CheckThread(1)) }

func (m *machine) resume(L, handle *lua.LState, args []lua.LValue) transfer {
	co := coroutineOf(handle)
	switch {
	case co == m.current.coroutine:
		return transfer{raised: lua.LString("cannot resume running coroutine")}
	case co.status != "suspended":
		return transfer{raised: lua.LString("cannot resume " + co.status + " coroutine")}
	case m.nestedTooDeep():
		return transfer{raised: lua.LString(overflowMessage)}
	}
	if co.thread == nil {
		co.thread = m.takeThread()
		co.thread.coroutine = co
		co.in, co.out = make(chan []lua.LValue), make(chan transfer)
		runtime.AddCleanup(handle, func(in chan []lua.LValue) { close(in) }, co.in)
		go func() {
			values, raised := co.thread.run(co.body, <-co.in, nil)
			co.out <- transfer{values, raised, true}
		}()
	}
	co.status, co.handle = "normal", handle
	co.thread.attach(Context(L))
	co.in <- args
	t := <-co.out
	co.thread.detach()
	co.status, co.handle = "suspended", nil
	if t.done {
		m.releaseThread(co.thread)
		co.status, co.thread, co.body = "dead", nil, nil
	}
	return t
}

func (m *machine) yield(L *lua.LState) int {
	co := m.current.coroutine
	if co == nil || co.thread != m.current {
		throw(lua.LString("attempt to yield across metamethod/C-call boundary"))
	}
	co.out <- transfer{values: arguments(L, 1)}
	values, resumed := <-co.in
	if !resumed {
		runtime.Goexit() // the handle was collected
	}
	return results(L, values...)
}

func (m *machine) wrap(L *lua.LState) int {
	handle := newCoroutine(L)
	return results(L, L.NewFunction(func(L *lua.LState) int {
		t := m.resume(L, handle, arguments(L, 1))
		if message, ok := asString(t.raised); ok {
			caller, _ := m.current.frame(1)
			throw(lua.LString(caller.position() + message))
		} else if t.raised != nil {
			throw(t.raised)
		}
		return results(L, t.values...)
	}))
}
