package chat

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/ardanlabs/jinja"
)

// str is Python's.
func (r *renderer) str(v value) string {
	switch {
	case v.IsString():
		return v.AsString()
	case v.IsUndefined():
		return ""
	}
	return r.repr(v)
}

func (r *renderer) repr(v value) string {
	w := writer{renderer: r, comma: ", ", colon: ": "}
	w.write(v, 0)
	return w.out.String()
}

// writer is Python's repr, or with json its json.dumps.
type writer struct {
	*renderer
	out                 strings.Builder
	comma, colon        string
	json, ascii, sorted bool
	indent              *string
}

func (w *writer) put(text string) {
	w.spend(len(text))
	checkLength(float64(w.out.Len() + len(text)))
	w.out.WriteString(text)
}

var jsonWords = map[string]string{"None": "null", "True": "true", "False": "false", "inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}

func (w *writer) write(v value, depth int) {
	w.descend(depth)
	switch kind := w.typeOf(v); {
	case v.IsString() && w.json:
		w.put(quoteJSON(v.AsString(), w.ascii))
	case w.isSafe(v):
		refuse(`the filter "safe" on text that is then printed in a list or dict`)
	case v.IsString():
		w.put(quotePython(v.AsString()))
	case kind == tuple && !w.json && w.length(v) == 1:
		w.members("(", ",)", 1, depth, func(int) { w.write(v.AsList().Get(0), depth+1) })
	case kind == tuple && !w.json:
		w.members("(", ")", w.length(v), depth, func(i int) { w.write(v.AsList().Get(i), depth+1) })
	case kind == list || kind == tuple:
		w.members("[", "]", w.length(v), depth, func(i int) { w.write(v.AsList().Get(i), depth+1) })
	case v.IsDict():
		w.dict(v.AsDict(), depth)
	case v.IsNone() || isNumber(v):
		word := spell(v)
		if w.json && jsonWords[word] != "" {
			word = jsonWords[word]
		}
		w.put(word)
	case v.IsUndefined() && !w.json:
		w.put("Undefined")
	default:
		refuse("the text of a value of the type %s", kind)
	}
}

func (w *writer) dict(d *jinja.Dict, depth int) {
	keys := d.Keys
	if w.sorted {
		keys = slices.Sorted(slices.Values(keys))
	}
	w.members("{", "}", len(keys), depth, func(i int) {
		w.write(jinja.NewString(keys[i]), depth+1)
		w.put(w.colon)
		w.write(d.Data[keys[i]], depth+1)
	})
}

func (w *writer) members(opening, closing string, n, depth int, member func(i int)) {
	newline := func(depth int) {
		if w.indent != nil && n > 0 {
			w.put("\n" + repeat(*w.indent, depth))
		}
	}
	w.put(opening)
	for i := range n {
		if i > 0 {
			w.put(w.comma)
		}
		newline(depth + 1)
		member(i)
	}
	newline(depth)
	w.put(closing)
}

// spell writes a number, a truth value or None.
func spell(v value) string {
	switch {
	case v.IsNone():
		return "None"
	case v.IsBool():
		return []string{"False", "True"}[integer(v)]
	case v.IsInt():
		return strconv.FormatInt(v.AsInt(), 10)
	}
	x := v.AsFloat()
	switch size := math.Abs(x); {
	case math.IsNaN(x) || math.IsInf(x, 0):
		return strings.ToLower(strings.TrimPrefix(fmt.Sprint(x), "+"))
	case size != 0 && size < 1e-4 || size >= 1e16:
		return strconv.FormatFloat(x, 'e', -1, 64)
	case x == math.Trunc(x):
		return strconv.FormatFloat(x, 'f', 1, 64)
	}
	return strconv.FormatFloat(x, 'f', -1, 64)
}

var shortEscapes = map[rune]string{'\\': `\\`, '\n': `\n`, '\r': `\r`, '\t': `\t`}

// quoted puts s between marks, and takes from escape the spelling of each other character.
func quoted(s string, mark rune, escape func(rune) string) string {
	var out strings.Builder
	for _, c := range s {
		switch {
		case c == mark:
			out.WriteString(`\` + string(c))
		case shortEscapes[c] != "":
			out.WriteString(shortEscapes[c])
		default:
			out.WriteString(escape(c))
		}
	}
	return string(mark) + out.String() + string(mark)
}

func quotePython(s string) string {
	mark := '\''
	if strings.Contains(s, "'") && !strings.Contains(s, `"`) {
		mark = '"'
	}
	return quoted(s, mark, func(c rune) string {
		switch {
		case unicode.IsPrint(c):
			return string(c)
		case c <= 0xff:
			return fmt.Sprintf(`\x%02x`, c)
		case c <= 0xffff:
			return fmt.Sprintf(`\u%04x`, c)
		}
		return fmt.Sprintf(`\U%08x`, c)
	})
}

func quoteJSON(s string, ascii bool) string {
	return quoted(s, '"', func(c rune) (escaped string) {
		switch {
		case c == '\b':
			return `\b`
		case c == '\f':
			return `\f`
		case c >= ' ' && (c <= '~' || !ascii):
			return string(c)
		}
		for _, unit := range utf16.AppendRune(nil, c) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	})
}

// toJSON is transformers' own filter. It takes ensure_ascii, indent, separators and sort_keys.
func toJSON(r *renderer, v value, a []value) value {
	w := writer{renderer: r, json: true, ascii: a[0].IsTruthy(), sorted: a[3].IsTruthy(), comma: ", ", colon: ": "}
	if !a[1].IsNone() {
		w.comma, w.indent = ",", new(indentation(a[1]))
	}
	if !a[2].IsNone() {
		separators := r.unpack(a[2], 2)
		w.comma, w.colon = text(separators[0]), text(separators[1])
	}
	w.write(v, 0)
	return jinja.NewString(w.out.String())
}

// indentation is a string, or so many spaces.
func indentation(v value) string {
	if v.IsString() {
		return v.AsString()
	}
	return repeat(" ", integer(v))
}

var (
	percentField = regexp.MustCompile(`(?s)%[-+ #\d.]*.?`)
	numericField = regexp.MustCompile(`^%0?\d{0,2}(d|(\.\d\d?)?f)$`)
	braceField   = regexp.MustCompile(`\{\{|\}\}|\{[^{}]*\}|[{}]`)
	plainField   = regexp.MustCompile(`^\{\w*\}$`)
	timeField    = regexp.MustCompile(`(?s)%-?.?`)
)

// fill replaces each field of a format.
func fill(format string, fields *regexp.Regexp, replace func(field string) string) string {
	total := 0
	return fields.ReplaceAllStringFunc(format, func(field string) string {
		filled := replace(field)
		total += len(filled) + stepWork
		checkLength(float64(total))
		return filled
	})
}

// percent is Python's format % argument.
func (r *renderer) percent(format string, argument value) string {
	args := []value{argument}
	if r.typeOf(argument) == tuple {
		args = r.items(argument)
	}
	filled := fill(format, percentField, func(field string) string {
		if field == "%%" {
			return "%"
		} else if len(args) == 0 {
			fail("the format %.40q has too few arguments", format)
		}
		v := args[0]
		args = args[1:]
		switch numeric := numericField.MatchString(field); {
		case field == "%s":
			return r.str(v)
		case field == "%r":
			return r.repr(v)
		case numeric && strings.HasSuffix(field, "d"):
			return fmt.Sprintf(field, integer(truncated(v)))
		case numeric:
			return fmt.Sprintf(field, float(v))
		}
		refuse("the format %.20q", field)
		return ""
	})
	if len(args) > 0 {
		fail("the format %.40q has too many arguments", format)
	}
	return filled
}

// format is Python's method of strings, for fields that are only a name or a number.
func format(r *renderer, self value, a []value) value {
	next := 0
	return jinja.NewString(fill(self.AsString(), braceField, func(field string) string {
		if field == "{{" || field == "}}" {
			return field[:1]
		} else if !plainField.MatchString(field) {
			refuse("the format %.20q", field)
		}
		name := field[1 : len(field)-1]
		v, given := a[1].AsDict().Get(name)
		at, err := strconv.Atoi(name)
		if name == "" {
			at, err, next = next, nil, next+1
		}
		if err == nil && at < r.length(a[0]) {
			v = a[0].AsList().Get(at)
		} else if !given {
			fail("the format %.40q has too few arguments", self.AsString())
		}
		r.checkUnescaped(self, v)
		return r.str(v)
	}))
}

var timeLayouts = map[string]string{
	"%Y": "2006", "%y": "06", "%m": "01", "%-m": "1", "%B": "January", "%b": "Jan", "%d": "02", "%-d": "2", "%e": "_2", "%j": "002", "%F": "2006-01-02",
	"%A": "Monday", "%a": "Mon", "%H": "15", "%I": "03", "%p": "PM", "%M": "04", "%S": "05", "%T": "15:04:05", "%%": "%",
}

func strftime(t time.Time, format string) string {
	return fill(format, timeField, func(field string) string {
		if timeLayouts[field] == "" {
			refuse("the time format %q", field)
		}
		return t.Format(timeLayouts[field])
	})
}
