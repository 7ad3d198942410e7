package interp

import (
	"errors"
	"strings"
	"testing"

	lua "github.com/yuin/gopher-lua"
)

func TestTracebackCrossesProtectedCalls(t *testing.T) {
	L := New(Options{})
	var raised *Error
	err := run(t.Context(), t, L, "local function inner() error('deep') end\nlocal function outer() inner() end\nouter()")
	if !errors.As(err, &raised) || raised.Message != "test:1: deep" {
		t.Fatalf("got %v", err)
	}
	rest := raised.Traceback
	for _, line := range []string{"test:1:", "test:2:", "test:3:"} {
		var found bool
		if _, rest, found = strings.Cut(rest, line); !found {
			t.Errorf("%s is missing or out of order in\n%s", line, raised.Traceback)
		}
	}
	if err := run(t.Context(), t, L, "\nlocal _, text = pcall(function()\nreturn (debug.traceback()) end)\nassert(text:find('test:3:.*test:2:'), text)"); err != nil {
		t.Error(err)
	}
}

func TestAGoPanicIsALuaError(t *testing.T) {
	L := New(Options{})
	L.Register("faulty", func(*lua.LState) int { panic("oops") })
	err := run(t.Context(), t, L, `
		local n = 0
		local function up() n = n + 1 end
		assert(not pcall(faulty) and not coroutine.resume(coroutine.create(faulty)))
		up(); assert(n == 1)
		faulty()`)
	if err == nil || err.Error() != "test:6: internal error: oops" {
		t.Errorf("got %v", err)
	}
}

func TestNestedCall(t *testing.T) {
	L := New(Options{})
	L.Register("host", func(L *lua.LState) int {
		values, err := Call(Context(L), L, L.Get(1), arguments(L, 2)...)
		if err != nil {
			Raise(L, err)
		}
		return results(L, values...)
	})
	err := run(t.Context(), t, L, `
		local n, token = 0, {}
		local function up(by) n = n + by; return n, by end
		assert(select("#", host(host, up, 1)) == 2)
		assert(select(2, pcall(host, host, error, token)) == token)
		assert(host(up, 2) == 3 and n == 3)
		local function forever() return (host(forever)) end
		assert(select(2, pcall(forever)):find("stack overflow"))`)
	if err != nil {
		t.Error(err)
	}
}
