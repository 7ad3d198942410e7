package interp

import (
	"errors"
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

const spaces = " \t\n\v\f\r"

// ToString is Lua's tostring. A __tostring method runs unprotected.
func ToString(L *lua.LState, v lua.LValue) string {
	if method := L.GetMetaField(v, "__tostring"); method != lua.LNil {
		s, ok := asString(apply(L, method, v))
		if !ok {
			L.RaiseError("'__tostring' must return a string")
		}
		return s
	}
	if s, ok := asString(v); ok {
		return s
	}
	return v.String()
}

// FormatNumber prints x as Lua 5.1 does, to 14 significant digits.
func FormatNumber(x float64) string {
	switch {
	case math.IsNaN(x):
		return "nan"
	case math.IsInf(x, 1):
		return "inf"
	case math.IsInf(x, -1):
		return "-inf"
	case x == math.Trunc(x) && math.Abs(x) < 1e14:
		return strconv.FormatInt(int64(x), 10)
	}
	return strconv.FormatFloat(x, 'g', 14, 64)
}

// parseNumber reads what C's strtod does. Go's syntax differs: it has
// underscores and octal, and wants an exponent after hexadecimal digits.
func parseNumber(s string) (float64, bool) {
	s = strings.Trim(s, spaces)
	if strings.Contains(s, "_") {
		return 0, false
	}
	if strings.ContainsAny(s, "xX") && !strings.ContainsAny(s, "pP") {
		s += "p0"
	}
	x, err := strconv.ParseFloat(s, 64)
	return x, err == nil || errors.Is(err, strconv.ErrRange)
}

// asString and asNumber apply Lua's coercions between the two types.
func asString(v lua.LValue) (string, bool) {
	switch v := v.(type) {
	case lua.LString:
		return string(v), true
	case lua.LNumber:
		return FormatNumber(float64(v)), true
	}
	return "", false
}

func asNumber(v lua.LValue) (float64, bool) {
	switch v := v.(type) {
	case lua.LNumber:
		return float64(v), true
	case lua.LString:
		return parseNumber(string(v))
	}
	return 0, false
}

func checkString(L *lua.LState, n int) string {
	s, ok := asString(L.Get(n))
	if !ok {
		L.TypeError(n, lua.LTString)
	}
	return s
}

func optString(L *lua.LState, n int, otherwise string) string {
	if L.Get(n) == lua.LNil {
		return otherwise
	}
	return checkString(L, n)
}

func checkNumber(L *lua.LState, n int) float64 {
	x, ok := asNumber(L.Get(n))
	if !ok {
		L.TypeError(n, lua.LTNumber)
	}
	return x
}

// checkInt truncates, and saturates where sums of two results cannot overflow.
func checkInt(L *lua.LState, n int) int {
	const limit = math.MaxInt >> 2
	x := checkNumber(L, n)
	if math.IsNaN(x) {
		return 0
	}
	return int(max(-limit, min(x, limit)))
}

func optInt(L *lua.LState, n, otherwise int) int {
	if L.Get(n) == lua.LNil {
		return otherwise
	}
	return checkInt(L, n)
}

// checkLength refuses to build a string of n bytes if that is too many.
func checkLength(L *lua.LState, n float64) {
	if n > maxString {
		L.RaiseError("resulting string too large: %.0f bytes, and the limit is %d", n, maxString)
	}
	if n > 1<<20 && machineOf(L).Fits != nil {
		if err := machineOf(L).Fits(n); err != nil {
			L.RaiseError("the resulting string %s", err)
		}
	}
}

// join is strings.Join, for a result that checkLength allows.
func join(L *lua.LState, pieces []string, separator string) string {
	size := float64(len(separator)) * float64(len(pieces)-1)
	for _, piece := range pieces {
		size += float64(len(piece))
	}
	checkLength(L, size)
	return strings.Join(pieces, separator)
}

// reserve makes room for n results in one step, or refuses them.
func reserve(L *lua.LState, n int) {
	if n > maxResults {
		L.RaiseError("too many results: %d, and the limit is %d", n, maxResults)
	}
	top := L.GetTop()
	L.SetTop(top + max(n, 0))
	L.SetTop(top)
}
