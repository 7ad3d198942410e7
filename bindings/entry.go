package bindings

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"loupe/bindings/interp"
)

// ErrIncomplete says that an entry may become valid with more lines.
var ErrIncomplete = errors.New("the input ends in the middle of a statement")

// Enter runs what was typed at the REPL and prints its values, if it has any.
// Its top-level locals become globals, so that later entries see them.
func (r *Runtime) Enter(ctx context.Context, source string) error {
	const name = "stdin"
	fn, asExpression := interp.Load(r.state, "return "+source, name)
	if asExpression != nil {
		_, err := interp.Load(r.state, source, name)
		if err != nil && (interp.Incomplete(err) || interp.Incomplete(asExpression)) {
			return ErrIncomplete
		} else if err != nil {
			return err
		}
		if fn, err = interp.Load(r.state, globalised(source), name); err != nil {
			return err
		}
	}
	values, err := interp.Call(ctx, r.state, fn)
	r.session.add(source, asExpression == nil, len(values), err)
	if err != nil {
		return err
	}
	return r.show(ctx, values...)
}

// token is a name, number, string or punctuation mark, and its offset in the source.
type token struct {
	text string
	at   int
}

var (
	longOpening = regexp.MustCompile(`^(?:--)?\[(=*)\[`)
	shortToken  = regexp.MustCompile(`^(?s:--[^\n]*|"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?|\w+|\.\.+|[=~<>]=|.)`)
)

// tokens splits source, which may be unfinished, and drops spaces and comments.
func tokens(source string) []token {
	var all []token
	for at := 0; at < len(source); {
		text := shortToken.FindString(source[at:])
		if opening := longOpening.FindStringSubmatch(source[at:]); opening != nil {
			closing := "]" + opening[1] + "]"
			if text = source[at:]; strings.Contains(text, closing) {
				text = text[:strings.Index(text, closing)+len(closing)]
			}
		}
		if strings.TrimSpace(text) != "" && !strings.HasPrefix(text, "--") {
			all = append(all, token{text, at})
		}
		at += len(text)
	}
	return all
}

// globalised drops the word local from the top level of valid source.
func globalised(source string) string {
	all := append(tokens(source), token{at: len(source)})
	var b strings.Builder
	depth, copied := 0, 0
	for i, t := range all {
		switch t.text {
		case "function", "do", "if", "repeat":
			depth++
		case "end", "until":
			depth--
		case "local":
			if depth > 0 {
				continue
			}
			b.WriteString(source[copied:t.at])
			copied = t.at + len(t.text)
			last := i + 1
			for all[last+1].text == "," {
				last += 2
			}
			if all[i+1].text != "function" && all[last+1].text != "=" {
				end := all[last].at + len(all[last].text)
				b.WriteString(source[copied:end] + " = nil")
				copied = end
			}
		}
	}
	return b.String() + source[copied:]
}
