package bindings

import (
	"context"
	"html/template"
	"image"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"loupe/bindings/interp"
	"loupe/envs"
	"loupe/report"
)

// Display is one thing for a notebook to show, as text and in any richer forms that it has.
type Display struct {
	Text          string
	HTML          template.HTML
	SVG, PNG, GIF []byte
}

const cellName = "cell"

// Cell runs a notebook's cell. If that ends in an expression, and no semicolon, it gives the values.
// Its top-level locals become globals, as at the REPL.
func (r *Runtime) Cell(ctx context.Context, source string) (*Display, error) {
	valued, err := r.valued(source)
	if err != nil {
		return nil, err
	}
	fn, err := interp.Load(r.state, globalised(valued), cellName)
	if err != nil {
		return nil, err
	}
	values, err := interp.Call(ctx, r.state, fn)
	if expression := valued == "return "+source; expression {
		r.session.add(source, true, len(values), err)
	} else {
		r.session.add(valued, false, len(values), err)
	}
	if err != nil || len(values) == 0 || last(tokens(source)) == ";" {
		return nil, err
	}
	text, err := r.spelt(ctx, values...)
	if err != nil {
		return nil, err
	}
	shown := &Display{Text: text}
	if img := pictureIn(values[0]); img != nil && len(values) == 1 {
		const side = 256
		shown.PNG = report.EncodePNG(report.Enlarge(img, max(1, side/img.Bounds().Dx())))
	}
	return shown, nil
}

func pictureIn(v lua.LValue) image.Image {
	if f, ok := unwrap[frame](v); ok {
		return f.image()
	} else if level, ok := unwrap[envs.State](v); ok {
		return envs.PictureOf(level)
	}
	return nil
}

// valued puts a return before the expression that ends a cell, if there is one and it begins a line.
func (r *Runtime) valued(source string) (string, error) {
	const mostLines = 200 // of that expression
	invalid := func(code string) error {
		_, err := interp.Load(r.state, code, cellName)
		return err
	}
	if invalid("return "+source) == nil {
		return "return " + source, nil
	}
	fault, tried := invalid(source), 0
	for _, t := range slices.Backward(tokens(source)) {
		before, rest := source[:t.at], "return "+source[t.at:]
		// In valid statements, only a name can begin a new one for certain: "-x" goes on from the line before.
		if !strings.HasSuffix(strings.TrimRight(before, " \t"), "\n") || fault == nil && !identifier.MatchString(t.text) {
			continue
		}
		if invalid(rest) == nil && invalid(before+rest) == nil {
			return before + rest, nil
		}
		tried++
		if tried == mostLines {
			break
		}
	}
	return source, fault
}

// CheckCell gives nil for a cell that can run, ErrIncomplete for one that may with more lines, and otherwise its fault.
func (r *Runtime) CheckCell(source string) error {
	_, err := r.valued(source)
	if err == nil {
		return nil
	}
	if _, asExpression := interp.Load(r.state, "return "+source, cellName); interp.Incomplete(err) || interp.Incomplete(asExpression) {
		return ErrIncomplete
	}
	return err
}

// HelpAt gives the help on the name at a place in source, or else on the call that is open there. It runs no Lua.
func (r *Runtime) HelpAt(source string, at int) (text string, found bool) {
	all := tokens(source)
	if end := slices.IndexFunc(all, func(t token) bool { return t.at > at || t.at == at && !identifier.MatchString(t.text) }); end >= 0 {
		all = all[:end]
	}
	v, depth := r.peek(all), 0
	for i := len(all) - 1; i >= 0 && v == lua.LNil; i-- {
		switch all[i].text {
		case ")", "}":
			depth++
		case "(", "{":
			if depth == 0 {
				v = r.peek(all[:i])
			} else {
				depth--
			}
		}
	}
	if v == lua.LNil {
		return "", false
	} else if v.Type() == lua.LTString { // which helpOn would take for a topic
		return r.aboutValue(v), true
	}
	text, err := r.helpOn(v)
	return text, err == nil
}
