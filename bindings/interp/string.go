package interp

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

func (m *machine) openString() {
	lib := m.library("string", map[string]lua.LGFunction{
		"byte": stringByte, "format": stringFormat, "lower": shiftCase('A', 'a'), "upper": shiftCase('a', 'A'),
		"find": finder(true), "match": finder(false), "gmatch": stringGmatch, "gfind": stringGmatch, "gsub": stringGsub,
		"rep": func(L *lua.LState) int {
			s, n := checkString(L, 1), max(0, checkInt(L, 2))
			checkLength(L, float64(len(s))*float64(n))
			return results(L, lua.LString(strings.Repeat(s, n)))
		},
	})
	metatable := m.root.NewTable()
	metatable.RawSetString("__index", lib)
	lib.RawSetString("__index", lua.LNil)
	coerceStrings(metatable)
	m.root.SetMetatable(lua.LString(""), metatable)
}

func stringByte(L *lua.LState) int {
	s := checkString(L, 1)
	absolute := func(i int) int {
		if i < 0 {
			return max(0, len(s)+i+1)
		}
		return i
	}
	first := absolute(optInt(L, 2, 1))
	first, last := max(first, 1), min(absolute(optInt(L, 3, first)), len(s))
	reserve(L, last-first+1)
	for i := first; i <= last; i++ {
		L.Push(lua.LNumber(s[i-1]))
	}
	return max(0, last-first+1)
}

// shiftCase changes ASCII letters only, so that other bytes survive.
func shiftCase(from, to byte) lua.LGFunction {
	return func(L *lua.LState) int {
		s := []byte(checkString(L, 1))
		for i, c := range s {
			if c-from < 26 {
				s[i] = c - from + to
			}
		}
		return results(L, lua.LString(s))
	}
}

var (
	directive = regexp.MustCompile(`^%([-+ #0]*)(\d{0,2})(\.\d{0,2})?(.?)`) // flags, width, precision, verb
	quoter    = strings.NewReplacer(`"`, `\"`, `\`, `\\`, "\n", "\\\n", "\r", `\r`, "\x00", `\000`)
)

func stringFormat(L *lua.LState) int {
	var pieces []string
	format, size := checkString(L, 1), 0
	for n := 2; ; {
		start := strings.IndexByte(format, '%')
		if start < 0 {
			return results(L, lua.LString(join(L, append(pieces, format), "")))
		}
		part, text := directive.FindStringSubmatch(format[start:]), "%"
		if part[0] != "%%" {
			text = formatArgument(L, n, part)
			n++
		}
		size += len(text)
		checkLength(L, float64(size))
		pieces, format = append(pieces, format[:start], text), format[start+len(part[0]):]
	}
}

// formatArgument takes the parts of a directive.
func formatArgument(L *lua.LState, n int, part []string) string {
	spec, flags, width, precision, verb := part[0], part[1], part[2], part[3], part[4]
	prefix := "%" + flags + width + precision
	var text string // padded below, since Go counts runes where C counts bytes
	switch verb {
	case "d", "i":
		return fmt.Sprintf(prefix+"d", int64(checkNumber(L, n)))
	case "o", "u", "x", "X":
		return fmt.Sprintf(prefix+strings.Replace(verb, "u", "d", 1), uint64(int64(checkNumber(L, n))))
	case "e", "E", "f", "g", "G":
		x := checkNumber(L, n)
		if math.IsInf(x, 0) || math.IsNaN(x) {
			text = FormatNumber(x)
			break
		}
		if precision == "" {
			prefix += ".6"
		}
		return fmt.Sprintf(prefix+verb, x)
	case "c":
		text = string([]byte{byte(checkInt(L, n))})
	case "q":
		text = checkString(L, n)
		checkLength(L, float64(len(text)+3*strings.Count(text, "\x00")))
		return `"` + quoter.Replace(text) + `"`
	case "s":
		text = checkString(L, n)
		if precision != "" {
			limit, _ := strconv.Atoi(precision[1:])
			text = text[:min(limit, len(text))]
		}
	default:
		L.RaiseError("invalid option '%s' to 'format'", spec)
	}
	size, _ := strconv.Atoi(width)
	padding := strings.Repeat(" ", max(0, size-len(text)))
	if strings.Contains(flags, "-") {
		return text + padding
	}
	return padding + text
}
