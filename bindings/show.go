package bindings

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"loupe/bindings/interp"
	"loupe/report"
)

const (
	shownEntries = 50 // of each table
	shownItems   = 20 // of each list
	shownDepth   = 5
	shownValues  = 2000 // in all
	shownWidth   = 78
)

var identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// show prints values for a person to read.
func (r *Runtime) show(ctx context.Context, values ...lua.LValue) error {
	if len(values) == 0 {
		return nil
	}
	text, err := r.spelt(ctx, values...)
	if err == nil {
		r.print(text + "\n")
	}
	return err
}

// spelt is the text that show prints.
func (r *Runtime) spelt(ctx context.Context, values ...lua.LValue) (string, error) {
	p := printer{Runtime: r}
	separator := "\t"
	texts := make([]string, len(values))
	for i, v := range values {
		class := r.classOf(v)
		custom, _ := r.state.GetMetaField(v, "__tostring").(*lua.LFunction)
		switch {
		case class != nil && class.picture != nil:
			texts[i] = class.picture(r, v.(*lua.LUserData).Value)
		case class != nil:
			texts[i] = report.EscapeLines(class.text(v.(*lua.LUserData).Value))
		case custom != nil:
			results, err := interp.Call(ctx, r.state, custom, v)
			if err != nil {
				return "", err
			}
			texts[i] = report.EscapeLines(append(results, lua.LNil)[0].String())
		case v.Type() == lua.LTString:
			texts[i] = report.EscapeLines(v.String())
		default:
			texts[i] = p.value(v, "")
		}
		if texts[i] = strings.TrimSuffix(texts[i], "\n"); strings.Contains(texts[i], "\n") {
			separator = "\n"
		}
	}
	return strings.Join(texts, separator), nil
}

// brief describes v on one short line.
func (r *Runtime) brief(v lua.LValue) string {
	const longest = 60
	switch v := v.(type) {
	case lua.LString:
		if len(v) > longest {
			return fmt.Sprintf("%q... (%d bytes)", string(v[:longest]), len(v))
		}
		return strconv.Quote(string(v))
	case lua.LNumber:
		return interp.FormatNumber(float64(v))
	case *lua.LTable:
		if text := (&printer{Runtime: r}).value(v, ""); len(text) <= longest && !strings.Contains(text, "\n") {
			return text
		}
		return "a table"
	case *lua.LFunction:
		return "a function"
	}
	if class := r.classOf(v); class != nil {
		return "a " + class.name
	}
	return v.String()
}

func shortNumber(v float64) string {
	if v == math.Trunc(v) && math.Abs(v) <= largestWhole {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strings.ToLower(strconv.FormatFloat(v, 'g', 7, 64))
}

// printer lays out nested tables.
type printer struct {
	*Runtime
	open  []*lua.LTable // being printed, outermost first
	count int
}

func (p *printer) value(v lua.LValue, indent string) string {
	p.count++
	switch d := p.described[v].(type) {
	case *function:
		return "function " + d.signature()
	case *module:
		return fmt.Sprintf("module %s: see help(%[1]s)", d.name)
	}
	if class := p.classOf(v); class != nil {
		lines := strings.Split(strings.TrimSpace(class.text(v.(*lua.LUserData).Value)), "\n")
		return "<" + report.Escape(lines[len(lines)-1]) + ">"
	}
	switch v := v.(type) {
	case *lua.LTable:
		return p.table(v, indent)
	case lua.LNumber:
		if len(p.open) > 0 {
			return shortNumber(float64(v))
		}
	case *lua.LFunction:
		return "function"
	}
	return p.brief(v)
}

func (p *printer) table(t *lua.LTable, indent string) string {
	if slices.Contains(p.open, t) {
		return "<cycle>"
	}
	if len(p.open) == shownDepth || p.count > shownValues {
		return "{...}"
	}
	p.open = append(p.open, t)
	defer func() { p.open = p.open[:len(p.open)-1] }()

	var parts []string
	listed, hidden, flat := 0, 0, true
	for key, value := range pairs(t) {
		inList := key == lua.LNumber(listed+1)
		if inList {
			listed++
		}
		if len(parts) == shownEntries || (inList && listed > shownItems && t.Len() > shownEntries) {
			hidden++
			continue
		}
		part := p.value(value, indent+"  ")
		if name, ok := key.(lua.LString); ok && identifier.MatchString(string(name)) {
			part = string(name) + " = " + part
		} else if !inList {
			part = "[" + p.value(key, indent+"  ") + "] = " + part
		}
		flat = flat && inList && value.Type() == lua.LTNumber
		parts = append(parts, part)
	}
	if hidden > 0 {
		parts = append(parts, fmt.Sprintf("... %d more", hidden))
	}
	line := strings.Join(parts, ", ")
	switch {
	case len(parts) == 0:
		return "{}"
	case len(indent)+len(line) <= shownWidth-4 && !strings.Contains(line, "\n"):
		return "{ " + line + " }"
	case flat:
		line = strings.Join(report.Wrap(line, shownWidth-len(indent)-2), "\n  "+indent)
	default:
		line = strings.Join(parts, ",\n  "+indent)
	}
	return "{\n  " + indent + line + "\n" + indent + "}"
}
