package interp

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	lua "github.com/yuin/gopher-lua"
)

// grammar expands $X at random. Deep in a program only a rule's first choice
// is taken, so that one must lead to an end. Programs avoid what Lua leaves
// open: holes in lists, and effects inside expressions.
var grammar = map[byte][]string{
	'V': {"a", "b", "c", "G", "o.x", "o[K]"},
	'I': {"1", "2", "3", "0", "-1", "-2", "7"},
	'N': {"$I", "0.5", "#l", "($N + $N)", "($N - $N)", "($N * $N + 0)", "($N % 3)", "($N % -2.5)", "($N / 7 + 0)", `("010" + $N)`, "#$T", "select('#', $L)"},
	'T': {`"ab (c1) 2.5x"`, `"aab"`, `""`, "($T .. $N)", "($N .. $T .. $T)", "($T):sub($I, $I)", "($T):upper()", "($T):rep(2)", "($T):reverse()",
		`("%5.2f|%g|%d|%-4s"):format($N, $N, $N, $T)`, `(($T):gsub("$P$P", "<%0%1>"))`, "table.concat(l, $T)"},
	'P': {"a", ".-", "%w+", "%d*", "(%a)", "()", "[^a-b]?", "%b()", "%f[%w]", "(%S+)", "[%p%s]", "$P$P"},
	'E': {"$V", "$V", "nil", "false", "true", "$N", "$T", "($E and $E)", "($E or $E)", "($E and $E or $E)", "(not $E)", "($E == $E)", "($N < $N)",
		"id($L)", "(id($L))", "...", "o:get($E)", "({$L})[$I]", "({$E, $E, k = id($E)})[$I]", "({$W$W$W$W$W$L})[50 + $I]", "m[$T]", "(m + $N)", "($T .. m)",
		`($T):find("$P$P", $I)`, `($T):match("$P$P")`, "($T):byte($I, $I)", "unpack(l, $I, $I)"},
	'W': {"1, 2, 3, 4, 5, 6, 7, 8, 9, a, "},
	'L': {"$E", "$E, $L"},
	'B': {"$S", "$S $B", "$S $S $B"},
	'S': {"$V = $E;", "$V, $V = $L;", "$V, $V, $V = $L;", "show($L);", "local a, c = $L;", "local b = function() return b end; show(type(b()));",
		"if $E then $B elseif $E then $B else $B end", "for i = $I, 2 do local a = i; $B end", "for _, b in ipairs{1, 2} do $B end",
		"for c in next, {5} do $B end", "do local i = 0; repeat i = i + 1; $B until i > 1 or $E end",
		"while true do if $E then local b = $E; fs[#fs + 1] = function() return b end; break end $B break end",
		"fs[#fs + 1] = function(...) a, b = b, $E; return a, c end;", "show(pcall(function(...) $B error($T, 0) end, $L));",
		"show((function(c, a, ...) $B return $L end)($L));", "show(xpcall(function(...) $B error({}) end, type));",
		"do local co = coroutine.wrap(function(...) a, b = coroutine.yield($L); return $L end); show(co($L)); show(co($L)) end",
		"table.insert(l, 1, $N);", "l[#l + 1] = $N;", "l[#l] = nil;", "show(table.remove(l));", "table.sort(l);",
		`for a, b in ($T):gmatch("$P$P") do show(a, b) end`},
}

const prelude = `
local function show(...)
  local t = {...}
  for i = 1, select("#", ...) do t[i] = type(t[i]) == "function" and "f" or tostring(t[i]) end
  emit(table.concat(t, ","))
end
local function id(...) return ... end
local m = setmetatable({}, {__index = function(_, k) return #k end, __add = function(_, x) return x end, __concat = function() return "m" end})
local function program(body)
  G, K = 4, 1
  show(pcall(body, 1, false, "c", {get = function(self, v) return v, self.x end}, {3, 1, 2}, {}, 8, 9), G)
  emit("END")
end
`

var symbol = regexp.MustCompile(`\$[A-Z]`)

func expand(r *rand.Rand, text string, depth int) string {
	return symbol.ReplaceAllStringFunc(text, func(s string) string {
		choices := grammar[s[1]]
		if depth > 6 && len(choices[0]) != 1 {
			choices = choices[:1]
		}
		return expand(r, choices[r.IntN(len(choices))], depth+1)
	})
}

// outputs runs each program on its own in L, and returns what each printed.
func outputs(L *lua.LState, programs []string, run func(source string) error) []string {
	var out strings.Builder
	L.Register("emit", func(L *lua.LState) int { out.WriteString(L.ToString(1) + "\n"); return 0 })
	printed := make([]string, len(programs))
	for i, program := range programs {
		out.Reset()
		if err := run(prelude + program); err != nil {
			out.WriteString(err.Error())
		}
		printed[i] = out.String()
	}
	return printed
}

// LOUPE_LUA_PROGRAMS sets how many programs are compared.
func TestRandomProgramsMatchLua51(t *testing.T) {
	reference, err := exec.LookPath("lua5.1")
	if err != nil {
		t.Skip("lua5.1 is not installed")
	}
	count := 300
	if s := os.Getenv("LOUPE_LUA_PROGRAMS"); s != "" {
		if count, err = strconv.Atoi(s); err != nil || count < 1 {
			t.Fatalf("LOUPE_LUA_PROGRAMS is %q, want a positive count", s)
		}
	}
	programs := make([]string, count)
	for seed := range programs {
		body := expand(rand.New(rand.NewPCG(uint64(seed), 0)), "$B $B $B", 0)
		programs[seed] = fmt.Sprintf("program(function(a, b, c, o, l, fs, ...) %s for _, f in ipairs(fs) do show(f()) end return a, b, c, o.x, o[K], unpack(l) end);\n", body)
	}
	cmd := exec.Command(reference, "-")
	cmd.Stdin = strings.NewReader("emit = print" + prelude + strings.Join(programs, ""))
	printed, err := cmd.CombinedOutput()
	want := strings.SplitAfter(string(printed), "END\n")
	if err != nil || len(want) != count+1 {
		t.Fatalf("lua5.1: %v: %.500s", err, printed)
	}

	mended := New(Options{})
	for seed, got := range outputs(mended, programs, func(source string) error { return run(t.Context(), t, mended, source) }) {
		if got != want[seed] {
			t.Fatalf("seed %d: %s\ngot:\n%s\nwant:\n%s", seed, programs[seed], got, want[seed])
		}
	}

	plain, wrong := lua.NewState(), 0
	sample := programs[:min(count, 50)]
	for seed, got := range outputs(plain, sample, plain.DoString) {
		if got != want[seed] {
			wrong++
		}
	}
	t.Logf("unmended gopher-lua is wrong on %d of %d programs", wrong, len(sample))
	if wrong == 0 {
		t.Error("the comparison does not detect gopher-lua's faults")
	}
}
