package interp

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	lua "github.com/yuin/gopher-lua"
)

func run(ctx context.Context, t testing.TB, L *lua.LState, source string) error {
	t.Helper()
	fn, err := Load(L, source, "test")
	if err != nil {
		t.Fatal(err)
	}
	_, err = Call(ctx, L, fn)
	return err
}

func TestConformance(t *testing.T) {
	source, err := os.ReadFile("../../../shared/lua/conformance.lua")
	if err != nil {
		t.Skipf("the conformance cases are absent: %v", err)
	}
	expected, err := os.ReadFile("../../../shared/lua/conformance.expected")
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := run(t.Context(), t, New(Options{Stdout: &out}), string(source)); err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(expected)) {
		if !strings.Contains(out.String(), line) {
			t.Errorf("missing %q", line)
		}
	}
}

func TestRegressions(t *testing.T) {
	L := New(Options{Open: func(string, bool) (string, error) { return "", errors.New("refused") }})
	for _, source := range []string{
		`local n = 0; local function up() n = n + 1 end; pcall(error); up(); assert(n == 1)`,
		`local t = {}; for i = 1, 1e5 do t[i] = "x" end; assert(#table.concat(t) == 1e5 and select("#", unpack(t)) == 1e5)`,
		`local function f() return 1 + f() end; assert(select(2, pcall(f)):find("stack overflow"))`,
		`assert(os.date("!%F %T %e %j", 86400 * 40) == "1970-02-10 00:00:00 10 041" and os.date("!*t", 86400 * 40).yday == 41)`,
		`local get = getfenv; local function f() return get(3).x end; local function g() return (select(2, pcall(f))) end
		assert(setfenv(g, { x = 1, pcall = pcall, select = select })() == 1 and getfenv(0) == _G and getfenv() == _G)`,
		`local x = 1; assert(not pcall(debug.getlocal, 2, 1) and not pcall(debug.setlocal, 2, 1, 2) and x == 1)`,
		`assert(("%5s|%%|%-3d|%q"):format("a", 1, "\0") == '    a|%|1  |"\\000"' and ("ab"):gsub("(a)(b)", "%2%%%1%0%") == "b%aab%")`,
		`assert(#{1, 2, x = tostring(3)} == 2)`,
		`local f = 1; local f = function() return f end; assert(f() == 1)`,
		`local f; while true do do local x = 1; f = function() return x end; break end end; local a, b, c = 2, 2, 2; assert(f() == 1)`,
		`for _, f in ipairs{io.open, loadfile, os.remove, os.rename} do assert(select(2, f("no-file", "r")):find("refused")) end`,
		`for _, f in ipairs{io.lines, dofile, require} do assert(select(2, pcall(f, "no-file")):find("refused")) end`,
	} {
		if err := run(t.Context(), t, L, source); err != nil {
			t.Errorf("%s: %v", source, err)
		}
	}
}

func TestCancelAndExitCannotBeCaught(t *testing.T) {
	L := New(Options{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	L.Register("cancel", func(*lua.LState) int { cancel(); return 0 })
	err := run(ctx, t, L, `kept = 1; while true do pcall(coroutine.wrap(function() cancel(); while true do end end)) end`)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a cancellation", err)
	}
	var exit *ExitError
	if err := run(t.Context(), t, L, `pcall(os.exit, 3); kept = 2`); !errors.As(err, &exit) || exit.Code != 3 {
		t.Errorf("got %v, want exit status 3", err)
	}
	if err := run(t.Context(), t, L, `assert(kept == 1)`); err != nil {
		t.Error(err)
	}
}
