package interp

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

const (
	maxMatchDepth   = 5000
	openCapture     = -1
	positionCapture = -2
)

// A matcher backtracks over a Lua pattern. gopher-lua's has no %f. In its
// methods, s indexes the text and p the pattern; -1 means no match.
type matcher struct {
	L             *lua.LState
	text, pattern string
	captures      []capture
	steps         int
}

type capture struct{ start, end int }

// search returns the first match that starts at s or, unless anchored, later.
func (m *matcher) search(s int, anchored bool) (start, end int) {
	for ; s <= len(m.text); s++ {
		m.captures = m.captures[:0]
		if end := m.match(s, 0, 0); end >= 0 {
			return s, end
		} else if anchored {
			break
		}
	}
	return -1, -1
}

func (m *matcher) match(s, p, depth int) int {
	depth++
	if depth > maxMatchDepth {
		m.L.RaiseError("pattern too complex")
	}
	m.steps++
	if m.steps%4096 == 0 {
		machineOf(m.L).checkStopped(m.L)
	}
	for s >= 0 && p < len(m.pattern) {
		switch rest := m.pattern[p:]; {
		case rest[0] == '(':
			c := capture{s, openCapture}
			if strings.HasPrefix(rest, "()") {
				c.end, p = positionCapture, p+1
			}
			m.captures = append(m.captures, c)
			if s = m.match(s, p+1, depth); s < 0 {
				m.captures = m.captures[:len(m.captures)-1]
			}
			return s
		case rest[0] == ')':
			i := len(m.captures) - 1
			for i >= 0 && m.captures[i].end != openCapture {
				i--
			}
			if i < 0 {
				m.L.RaiseError("invalid pattern capture")
			}
			m.captures[i].end = s
			if s = m.match(s, p+1, depth); s < 0 {
				m.captures[i].end = openCapture
			}
			return s
		case rest == "$":
			if s < len(m.text) {
				return -1
			}
			return s
		case strings.HasPrefix(rest, "%b"):
			s, p = m.balanced(s, rest[2:]), p+4
		case strings.HasPrefix(rest, "%f"):
			if !strings.HasPrefix(rest, "%f[") {
				m.L.RaiseError("missing '[' after '%s' in pattern", "%f")
			}
			set := m.class(p + 2)
			if inClass(m.at(s-1), set) || !inClass(m.at(s), set) {
				return -1
			}
			p += 2 + len(set)
		case len(rest) > 1 && rest[0] == '%' && rest[1]-'0' < 10:
			earlier, ok := m.capture(int(rest[1]) - '1').(lua.LString)
			if !ok || !strings.HasPrefix(m.text[s:], string(earlier)) {
				return -1
			}
			s, p = s+len(earlier), p+2
		default:
			class := m.class(p)
			if p += len(class); p < len(m.pattern) && strings.IndexByte("?*+-", m.pattern[p]) >= 0 {
				return m.repeat(s, p, class, depth)
			} else if s == len(m.text) || !inClass(m.text[s], class) {
				return -1
			}
			s++
		}
	}
	return s
}

// repeat matches class under the quantifier at p, and the rest of the pattern.
func (m *matcher) repeat(s, p int, class string, depth int) int {
	fits := func(i int) bool { return i < len(m.text) && inClass(m.text[i], class) }
	quantifier, last := m.pattern[p], s
	if quantifier == '-' {
		for ; ; s++ {
			if end := m.match(s, p+1, depth); end >= 0 || !fits(s) {
				return end
			}
		}
	}
	for fits(last) && (quantifier != '?' || last == s) {
		last++
	}
	for ; last > s || last == s && quantifier != '+'; last-- {
		if end := m.match(last, p+1, depth); end >= 0 {
			return end
		}
	}
	return -1
}

func (m *matcher) at(s int) byte {
	if s < 0 || s >= len(m.text) {
		return 0
	}
	return m.text[s]
}

func (m *matcher) balanced(s int, pair string) int {
	if len(pair) < 2 {
		m.L.RaiseError("unbalanced pattern")
	}
	if m.at(s) != pair[0] {
		return -1
	}
	for i, open := s+1, 1; i < len(m.text); i++ {
		switch m.text[i] {
		case pair[1]:
			open--
			if open == 0 {
				return i + 1
			}
		case pair[0]:
			open++
		}
	}
	return -1
}

// class returns the character, escape or set that starts at p.
func (m *matcher) class(p int) string {
	rest, last := m.pattern[p:], 0
	switch rest[0] {
	case '%':
		last = 1
	case '[':
		first := len(rest) - len(strings.TrimPrefix(rest[1:], "^"))
		for last = first; last < len(rest) && (last == first || rest[last] != ']'); last++ {
			if rest[last] == '%' {
				last++
			}
		}
	}
	if last >= len(rest) {
		m.L.RaiseError("malformed pattern (%q is unfinished)", rest)
	}
	return rest[:last+1]
}

func inClass(c byte, class string) bool {
	if len(class) == 1 {
		return class == "." || class[0] == c
	} else if class[0] == '%' {
		return inNamedClass(c, class[1])
	}
	set, negated := strings.CutPrefix(class[1:len(class)-1], "^")
	found := false
	for i := 0; i < len(set) && !found; i++ {
		switch {
		case set[i] == '%' && i+1 < len(set):
			found, i = inNamedClass(c, set[i+1]), i+1
		case i+2 < len(set) && set[i+1] == '-':
			found, i = set[i] <= c && c <= set[i+2], i+2
		default:
			found = set[i] == c
		}
	}
	return found != negated
}

var namedClasses = [256]string{
	'a': "[a-zA-Z]", 'c': "[\x00-\x1f\x7f]", 'd': "[0-9]", 'l': "[a-z]", 'p': "[!-/:-@[-`{-~]",
	's': "[\t-\r ]", 'u': "[A-Z]", 'w': "[a-zA-Z0-9]", 'x': "[0-9a-fA-F]", 'z': "\x00",
}

func inNamedClass(c, name byte) bool {
	if class := namedClasses[name|0x20]; class != "" {
		return inClass(c, class) == (name >= 'a')
	}
	return c == name
}

func (m *matcher) capture(i int) lua.LValue {
	if i < 0 || i >= len(m.captures) || m.captures[i].end == openCapture {
		m.L.RaiseError("invalid or unfinished capture %d", i+1)
	}
	c := m.captures[i]
	if c.end == positionCapture {
		return lua.LNumber(c.start + 1)
	}
	return lua.LString(m.text[c.start:c.end])
}

// values returns the captures, or the whole match if there are none.
func (m *matcher) values(start, end int) []lua.LValue {
	if len(m.captures) == 0 {
		return []lua.LValue{lua.LString(m.text[start:end])}
	}
	values := make([]lua.LValue, len(m.captures))
	for i := range values {
		values[i] = m.capture(i)
	}
	return values
}

// finder is string.find if positions are wanted, or else string.match.
func finder(positions bool) lua.LGFunction {
	return func(L *lua.LState) int {
		text, pattern, from := checkString(L, 1), checkString(L, 2), optInt(L, 3, 1)
		if from < 0 {
			from += len(text) + 1
		}
		from = max(0, min(from-1, len(text)))
		if positions && (L.ToBool(4) || !strings.ContainsAny(pattern, "^$*+?.([%-")) {
			if i := strings.Index(text[from:], pattern); i >= 0 {
				return results(L, lua.LNumber(from+i+1), lua.LNumber(from+i+len(pattern)))
			}
			return results(L, lua.LNil)
		}
		pattern, anchored := strings.CutPrefix(pattern, "^")
		m := matcher{L: L, text: text, pattern: pattern}
		start, end := m.search(from, anchored)
		if start < 0 {
			return results(L, lua.LNil)
		} else if !positions {
			return results(L, m.values(start, end)...)
		}
		return results(L, lua.LNumber(start+1), lua.LNumber(end)) + results(L, m.values(start, end)[:len(m.captures)]...)
	}
}

func stringGmatch(L *lua.LState) int {
	m, from := matcher{text: checkString(L, 1), pattern: checkString(L, 2)}, 0
	return results(L, L.NewFunction(func(L *lua.LState) int {
		m.L = L
		start, end := m.search(from, false)
		if start < 0 {
			return 0
		}
		from = max(end, start+1)
		return results(L, m.values(start, end)...)
	}))
}

func stringGsub(L *lua.LState) int {
	text := checkString(L, 1)
	pattern, anchored := strings.CutPrefix(checkString(L, 2), "^")
	L.CheckTypes(3, lua.LTString, lua.LTNumber, lua.LTTable, lua.LTFunction)
	m, limit := matcher{L: L, text: text, pattern: pattern}, optInt(L, 4, len(text)+1)
	if anchored {
		limit = min(limit, 1)
	}
	var out strings.Builder
	count, copied := 0, 0
	for from := 0; count < limit; count++ {
		start, end := m.search(from, anchored)
		if start < 0 {
			break
		}
		replacement := m.replacement(L.Get(3), start, end)
		checkLength(L, float64(out.Len()+start-copied+len(replacement)+len(text)-end))
		out.WriteString(text[copied:start])
		out.WriteString(replacement)
		copied, from = end, max(end, start+1)
	}
	return results(L, lua.LString(out.String()+text[copied:]), lua.LNumber(count))
}

func (m *matcher) replacement(with lua.LValue, start, end int) string {
	values := m.values(start, end)
	switch with.(type) {
	case *lua.LTable:
		with = m.L.GetTable(with, values[0])
	case *lua.LFunction:
		with = apply(m.L, with, values...)
	default:
		template, _ := asString(with)
		return m.expand(template, m.text[start:end], values)
	}
	if !lua.LVAsBool(with) {
		return m.text[start:end]
	}
	s, ok := asString(with)
	if !ok {
		m.L.RaiseError("invalid replacement value (a %s)", with.Type())
	}
	return s
}

func (m *matcher) expand(template, whole string, values []lua.LValue) string {
	var pieces []string
	for {
		i := strings.IndexByte(template, '%')
		if i < 0 || i+1 == len(template) {
			return join(m.L, append(pieces, template), "")
		}
		text := template[i+1 : i+2]
		switch n := int(text[0] - '0'); {
		case n > 9:
		case n == 0:
			text = whole
		case n > len(values):
			m.L.RaiseError("invalid capture index %d in replacement", n)
		default:
			text, _ = asString(values[n-1])
		}
		pieces, template = append(pieces, template[:i], text), template[i+2:]
	}
}
