package bindings

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"loupe/bindings/api"
	"loupe/bindings/interp"
)

func TestAnExportPrintsWhatTheSessionDid(t *testing.T) {
	t.Chdir(t.TempDir())
	r, typed := start(t)
	for _, entry := range []string{
		"local x = 20", "x + 1 -- a comment", "function f(n)\n  return n * 2\nend", "f(x);", "error('no')\n", "print('once')",
		"x, 'two'", "y = {}", "(y).z = 3", "y", "if x then return end", "local x", "x", "",
	} {
		_ = r.Enter(t.Context(), entry) // one fails on purpose
	}
	want := typed.String()
	for range 2 {
		if err := r.Enter(t.Context(), `export("session.lua")`); err != nil {
			t.Fatal(err)
		}
	}
	source, _ := os.ReadFile("session.lua")
	again, replayed := start(t)
	if err := again.Run(t.Context(), Script{"session.lua", string(source)}, nil); err != nil || replayed.String() != want || !strings.Contains(want, "40") {
		t.Errorf("%s\ngave %q, %v; want %q", source, replayed, err, want)
	}
	if err := again.Enter(t.Context(), `export("session.lua")`); err == nil {
		t.Error("another session replaced the file")
	}
}

func TestHelpOnAnyValue(t *testing.T) {
	for topic, want := range map[string]string{
		"envs": "Example", "nn.impala{}": "policy:run", `"level.size"`: "level.size", "envs.mazes{ n = 2 }": "list of 2", "3": "number",
		"string.rep": "Repeats", "function(a, b) end": "function(a, b), defined at stdin:1", "(nn.impala{}:run(envs.mazes{}))": "logits",
	} {
		r, out := start(t)
		if err := r.Enter(t.Context(), "help("+topic+")"); err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("help(%s) gave %q, %v", topic, out, err)
		}
	}
}

func TestTheExamplesOfLuasOwnFunctionsRun(t *testing.T) {
	lines, err := os.ReadFile("api/standard.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(lines)) {
		name, _, _ := strings.Cut(line, "(")
		_, example, _ := strings.Cut(api.StandardPage(name), "Example\n")
		r, _ := start(t)
		if err := r.Enter(t.Context(), example); err != nil || !strings.Contains(example, name) {
			t.Errorf("%s: %s gave %v", name, example, err)
		}
	}
}

func TestAnnotationsCoverEveryFunction(t *testing.T) {
	r, _ := start(t)
	text, count := Annotations(), 0
	if _, err := interp.Load(r.state, text, "loupe.lua"); err != nil {
		t.Fatal(err)
	}
	for _, m := range describe() {
		count += len(m.all())
	}
	if got := strings.Count(text, "\nfunction "); got != count {
		t.Errorf("%d of %d functions are described", got, count)
	}
	if !strings.Contains(text, "---@return loupe.level[]") || !strings.Contains(text, `"hard"|"easy"`) {
		t.Error("results or choices have lost their types")
	}
}

func TestTenThousandRunsLeaveMemoryFlat(t *testing.T) {
	r, _ := start(t)
	live := func(entries int) int64 {
		for range entries {
			const entry = `out, cache = net:run(level, { cache = "*", hooks = { ["*"] = function(x) return x * 2 end } })`
			if err := r.Enter(t.Context(), entry); err != nil {
				t.Fatal(err)
			}
		}
		runtime.GC()
		runtime.GC() // pools empty on the second
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	small, _ := filepath.Abs("../nn/testdata/designed.safetensors")
	if err := r.Enter(t.Context(), "net, level = nn.load([["+small+"]]), envs.mazes{}[1]"); err != nil {
		t.Fatal(err)
	}
	// One run's cache is over 48 kB. The session's text, for export, is 100 bytes an entry.
	before := live(100)
	growth := live(10_000) - before
	t.Logf("the heap grew by %d bytes", growth)
	if growth > 2<<20 {
		t.Fail()
	}
}

func FuzzEntries(f *testing.F) {
	for _, seed := range []string{declaring, `local a, b = "x\"", [==[y]==] --[[ local ]] local function f() end`, `net:run(x, { cache = "emb`, `t[1].x:y{ a = 1,`} {
		f.Add(seed, "n=3")
	}
	r, _ := start(f)
	f.Fuzz(func(t *testing.T, source, arg string) {
		r.Complete(source)
		_, _ = r.ScriptHelp("s.lua", Script{"s.lua", source})
		_ = r.Check(Script{"s.lua", source}, []string{arg})
		if _, err := interp.Load(r.state, source, "s.lua"); err == nil {
			new(session).add(source, false, 0, nil)
		} else if _, err := interp.Load(r.state, "return "+source, "s.lua"); err == nil {
			new(session).add(source, true, 1, nil)
		}
	})
}
