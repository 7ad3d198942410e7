package chat

import (
	"slices"
	"strconv"
	"strings"

	"github.com/ardanlabs/jinja"
)

// The methods here read an expression with Jinja's precedence, which is not the library's, and give it rewritten.

func called(primitive string, args ...string) string {
	return primitive + "(" + strings.Join(args, ", ") + ")"
}

func listed(items ...string) string { return "[" + strings.Join(items, ", ") + "]" }

func (w *rewriter) peek(ahead int) token {
	if ahead >= len(w.tokens) {
		return token{}
	}
	return w.tokens[ahead]
}

func (w *rewriter) next() token {
	if len(w.tokens) == 0 {
		fail("a tag ends early")
	}
	t := w.tokens[0]
	w.tokens = w.tokens[1:]
	return t
}

// sees reports whether one of some words or signs comes next.
func (w *rewriter) sees(texts ...string) bool {
	return w.peek(0).kind != stringToken && slices.Contains(texts, w.peek(0).text)
}

func (w *rewriter) accept(text string) bool {
	seen := w.sees(text)
	if seen {
		w.next()
	}
	return seen
}

func (w *rewriter) expect(text string) {
	if !w.accept(text) {
		fail("it has %.40q where %q belongs", w.peek(0).text, text)
	}
}

func (w *rewriter) name() string {
	t := w.next()
	if t.kind != nameToken {
		fail("it has %.40q where a name belongs", t.text)
	}
	return t.text
}

// commas reads items up to a closing sign.
func (w *rewriter) commas(closing string, item func()) {
	for !w.accept(closing) {
		item()
		if !w.sees(closing) {
			w.expect(",")
		}
	}
}

// tuple reads an item, or several that need no brackets.
func (w *rewriter) tuple(item func() string) string {
	items := []string{item()}
	if !w.sees(",") {
		return items[0]
	}
	for w.accept(",") && !w.sees("", ")") {
		items = append(items, item())
	}
	return called("_tuple", items...)
}

func (w *rewriter) expression() string {
	defer w.nest()()
	e := w.or()
	for w.accept("if") {
		condition, otherwise := w.or(), "_undefined"
		if w.accept("else") {
			otherwise = w.expression()
		}
		e = "(" + e + " if " + condition + " else " + otherwise + ")"
	}
	return e
}

func (w *rewriter) or() string  { return w.logical("or", w.and) }
func (w *rewriter) and() string { return w.logical("and", w.not) }

func (w *rewriter) logical(word string, operand func() string) string {
	e := operand()
	for w.accept(word) {
		e = "(" + e + " " + word + " " + operand() + ")"
	}
	return e
}

func (w *rewriter) not() string {
	if w.accept("not") {
		return "(not " + w.not() + ")"
	}
	return w.comparison()
}

func (w *rewriter) comparison() string {
	chain := []string{w.arithmetic(0)}
	for w.sees("==", "!=", "<", "<=", ">", ">=", "in", "not") {
		sign := w.next().text
		if sign == "not" {
			w.expect("in")
			sign = "not in"
		}
		chain = append(chain, w.quote(sign), w.arithmetic(0))
	}
	if len(chain) == 1 {
		return chain[0]
	}
	return called("_compare", chain...)
}

// precedence lists the operators from the loosest. All group from the left.
var precedence = [][]string{{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}

func (w *rewriter) arithmetic(level int) string {
	if level == len(precedence) {
		return w.filters(w.signed())
	}
	e := w.arithmetic(level + 1)
	for w.sees(precedence[level]...) {
		e = called("_operate", e, w.quote(w.next().text), w.arithmetic(level+1))
	}
	return e
}

func (w *rewriter) signed() string {
	if w.sees("-", "+") {
		return called("_sign", w.quote(w.next().text), w.signed())
	}
	return w.postfix(w.primary())
}

var keywords = map[string]string{"true": "true", "True": "true", "false": "false", "False": "false", "none": "none", "None": "none"}

func (w *rewriter) primary() string {
	var items []string
	switch t := w.next(); {
	case t.kind == nameToken && keywords[t.text] != "":
		return keywords[t.text]
	case t.kind == nameToken:
		w.read = append(w.read, t.text)
		if t.text == "loop" && w.sees(".") && slices.Contains([]string{"depth", "depth0", "changed"}, w.peek(1).text) {
			refuse("loop.%s", w.peek(1).text)
		}
		return "v_" + t.text
	case t.kind == numberToken:
		return w.constant(parseNumber(strings.ReplaceAll(t.text, "_", "")))
	case t.kind == stringToken:
		for w.peek(0).kind == stringToken {
			t.text += w.next().text
		}
		return w.quote(t.text)
	case t.text == "(" && w.accept(")"):
		return "_tuple()"
	case t.text == "(":
		e := w.tuple(w.expression)
		w.expect(")")
		return e
	case t.text == "[":
		w.commas("]", func() { items = append(items, w.expression()) })
		return listed(items...)
	case t.text == "{":
		w.commas("}", func() {
			key := w.expression()
			w.expect(":")
			items = append(items, key, w.expression())
		})
		return called("_dict", items...)
	default:
		fail("it has %.40q where a value belongs", t.text)
		return ""
	}
}

func parseNumber(text string) value {
	if strings.ContainsAny(text, ".eE") {
		x, _ := strconv.ParseFloat(text, 64) // too large a one is infinite, as in Python
		return jinja.NewFloat(x)
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		refuse("the number %.40s", text)
	}
	return jinja.NewInt(n)
}

func (w *rewriter) postfix(e string) string {
	for {
		switch {
		case w.sees(".") && w.peek(1).kind == numberToken:
			w.next()
			for index := range strings.SplitSeq(w.next().text, ".") { // x.0.1 was scanned with a fraction
				e = called("_index", e, w.constant(parseNumber(index)))
			}
		case w.accept("."):
			e = called("_attribute", e, w.quote(w.name()))
		case w.accept("["):
			e = w.subscript(e)
		case w.sees("("):
			e = called("_call", e, w.arguments())
		default:
			return e
		}
	}
}

func (w *rewriter) subscript(e string) string {
	var bounds []string
	for len(bounds) == 0 || len(bounds) < 3 && w.accept(":") {
		if w.sees(":") || len(bounds) > 0 && w.sees("]") {
			bounds = append(bounds, "none")
		} else {
			bounds = append(bounds, w.expression())
		}
	}
	w.expect("]")
	if len(bounds) == 1 {
		return called("_index", e, bounds[0])
	}
	return called("_slice", e, bounds[0], bounds[1], append(bounds, "none")[2])
}

// arguments reads any that follow in brackets, and gives a list and a dictionary: the library's own keywords lose their order.
func (w *rewriter) arguments() string {
	var positional, named []string
	if w.accept("(") {
		w.commas(")", func() {
			if w.sees("*", "**") {
				refuse("%s before an argument", w.peek(0).text)
			} else if w.peek(1) == (token{signToken, "="}) {
				key := w.quote(w.name())
				w.next()
				named = append(named, key, w.expression())
			} else {
				positional = append(positional, w.expression())
			}
		})
	}
	return listed(positional...) + ", " + called("_dict", named...)
}

// filters reads the filters and tests that follow a value.
func (w *rewriter) filters(e string) string {
	for {
		switch {
		case w.accept("|"):
			e = w.filter(e)
		case w.accept("is"):
			e = w.test(e)
		default:
			return e
		}
	}
}

func (w *rewriter) filter(e string) string {
	return called("_filter", e, w.quote(w.name()), w.arguments())
}

func (w *rewriter) test(e string) string {
	if w.accept("not") {
		return "(not " + w.test(e) + ")"
	}
	name := w.quote(w.name())
	if kind := w.peek(0).kind; w.sees("[", "{") || kind != endToken && kind != signToken && !w.sees("else", "or", "and") {
		return called("_test", e, name, listed(w.postfix(w.primary())), "_dict()")
	}
	return called("_test", e, name, w.arguments())
}
