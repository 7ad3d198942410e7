package chat

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

// rewriter writes a template again in the part of Jinja that the library runs exactly: conditions,
// loops, variables, macros and calls. Each operation on values becomes a call of a primitive,
// each literal a constant, and a template's own name x becomes v_x.
type rewriter struct {
	pieces    []piece
	tokens    []token // what is left of the present tag
	out       strings.Builder
	constants map[string]value
	depth     int
	// jumps counts the breaks and continues of the loop that the present tag may leave, or is nil.
	jumps *int
	// read lists the names in expressions so far, and assigned those whose attributes were set.
	read, assigned []string
}

const deepest = 100 // of tags, expressions, values and calls of macros

func rewrite(source string) (program string, constants map[string]value) {
	w := &rewriter{pieces: scan(source), constants: map[string]value{}}
	w.body()
	return w.out.String(), w.constants
}

// statement ends with a newline, which the library drops. Without text between tags it takes quadratic time.
func (w *rewriter) statement(format string, args ...any) {
	w.out.WriteString("{% " + fmt.Sprintf(format, args...) + " %}\n")
}

func (w *rewriter) print(expression string) { w.out.WriteString("{{ _print(" + expression + ") }}") }

func (w *rewriter) constant(v value) string {
	name := fmt.Sprint("c_", len(w.constants))
	w.constants[name] = v
	return name
}

func (w *rewriter) quote(text string) string { return w.constant(jinja.NewString(text)) }

// temporary is a name that nothing else has.
func (w *rewriter) temporary() string { return w.constant(jinja.None()) }

// nest counts a level until the function that it gives is called.
func (w *rewriter) nest() (leave func()) {
	w.depth++
	if w.depth > deepest {
		fail("it is nested over %d deep", deepest)
	}
	return func() { w.depth-- }
}

// body rewrites up to one of some closing tags, and gives its name. With none, it goes on to the end.
func (w *rewriter) body(closing ...string) string {
	defer w.nest()()
	for w.endTag(); len(w.pieces) > 0; w.endTag() {
		p := w.pieces[0]
		w.pieces, w.tokens = w.pieces[1:], p.tokens
		switch {
		case p.opener == "{{":
			w.print(w.tuple(w.expression))
		case p.opener == "{%":
			name := w.name()
			if slices.Contains(closing, name) {
				return name
			}
			w.tag(name)
		case p.text != "":
			w.print(w.quote(p.text))
		}
	}
	if len(closing) > 0 {
		fail("it lacks an %s", closing[len(closing)-1])
	}
	return ""
}

func (w *rewriter) endTag() {
	if len(w.tokens) > 0 {
		fail("%.40q is out of place", w.tokens[0].text)
	}
}

func (w *rewriter) tag(name string) {
	switch name {
	case "if":
		w.conditional()
	case "for":
		w.loop()
	case "break", "continue":
		w.jump(name)
	case "set":
		w.set()
	case "macro":
		w.macro()
	case "with":
		w.with()
	case "filter":
		text := w.temporary()
		filtered := w.filters(w.filter(text))
		w.capture(text, "endfilter")
		w.print(filtered)
	case "generation": // it only marks the assistant's text, for training
		w.scope(nil, func() { w.body("endgeneration") })
	default:
		refuse("the tag %.40q", name)
	}
}

// scope keeps what inner sets to itself, as a loop of one turn.
func (w *rewriter) scope(jumps *int, inner func()) {
	outer := w.jumps
	w.jumps = jumps
	w.statement("for _once in [0]")
	inner()
	w.statement("endfor")
	w.jumps = outer
}

func (w *rewriter) conditional() {
	next := "if"
	for next == "if" || next == "elif" {
		w.statement("%s %s", next, w.tuple(w.or))
		next = w.body("elif", "else", "endif")
	}
	if next == "else" {
		w.statement("else")
		w.body("endif")
	}
	w.statement("endif")
}

// loop gives each turn a scope, where the library would carry variables into the next.
func (w *rewriter) loop() {
	bind := w.target()
	w.expect("in")
	items, before := "_iterate("+w.tuple(w.or)+")", len(w.read)
	var tested []string
	if w.accept("if") {
		items = w.kept(items, bind)
		tested = slices.Clone(w.read[before:])
	}
	if w.accept("recursive") {
		refuse(`a "recursive" loop`)
	}
	jumps, next, assigned := 0, "", len(w.assigned)
	w.statement("for _item in %s", items)
	w.statement("set v_loop = loop")
	w.scope(&jumps, func() {
		bind("_item")
		next = w.body("else", "endfor")
	})
	w.statement("if _broken()")
	w.statement("break")
	w.statement("endif")
	if slices.ContainsFunc(tested, func(name string) bool { return slices.Contains(w.assigned[assigned:], name) }) {
		refuse("a loop whose condition reads a namespace that the loop changes")
	} else if next == "else" && jumps > 0 {
		refuse("a loop with both else and break or continue")
	} else if next == "else" {
		w.statement("else")
		w.scope(nil, func() { w.body("endfor") })
	}
	w.statement("endfor")
}

// kept lists the items that pass a loop's condition.
func (w *rewriter) kept(items string, bind func(string)) string {
	list := w.temporary()
	w.statement("set %s = []", list)
	w.statement("for _item in %s", items)
	bind("_item")
	w.statement("if %s", w.expression())
	w.statement("set _ = %s.append(_item)", list)
	w.statement("endif")
	w.statement("endfor")
	return list
}

// jump leaves the turn's scope. After a break, _broken then ends the loop itself.
func (w *rewriter) jump(name string) {
	if w.jumps == nil {
		refuse("%s anywhere but directly in a loop", name)
	}
	*w.jumps++
	if name == "break" {
		w.statement("set _ = _break()")
	}
	w.statement("break")
}

// target reads what is assigned to, and gives the function that assigns an expression to it.
func (w *rewriter) target() (bind func(expression string)) {
	defer w.nest()()
	var parts []func(string)
	for len(parts) == 0 || w.accept(",") {
		parts = append(parts, w.oneTarget())
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return func(expression string) {
		items := w.temporary()
		w.statement("set %s = _unpack(%s, %d)", items, expression, len(parts))
		for i, part := range parts {
			part(fmt.Sprintf("%s[%d]", items, i))
		}
	}
}

func (w *rewriter) oneTarget() func(string) {
	if w.accept("(") {
		defer w.expect(")")
		return w.target()
	}
	name := w.name()
	if !w.accept(".") {
		return func(expression string) { w.statement("set v_%s = %s", name, expression) }
	}
	attribute := w.quote(w.name())
	w.assigned = append(w.assigned, name)
	return func(expression string) { w.statement("set _ = _assign(v_%s, %s, %s)", name, attribute, expression) }
}

func (w *rewriter) set() {
	bind := w.target()
	if w.accept("=") {
		bind(w.tuple(w.expression))
		return
	}
	text := w.temporary()
	filtered := w.filters(text)
	w.capture(text, "endset")
	bind(filtered)
}

// capture sets a variable to what the body writes.
func (w *rewriter) capture(variable, closing string) {
	w.statement("set %s", variable)
	w.scope(nil, func() { w.body(closing) })
	w.statement("endset")
}

func (w *rewriter) with() {
	var binds []func()
	for len(w.tokens) > 0 {
		bind, held := w.oneTarget(), w.temporary()
		w.expect("=")
		w.statement("set %s = %s", held, w.expression())
		binds = append(binds, func() { bind(held) })
		w.accept(",")
	}
	w.scope(nil, func() {
		for _, bind := range binds {
			bind()
		}
		w.body("endwith")
	})
}

// macro leaves defaults to the body, since the library cuts a list of parameters at every comma.
func (w *rewriter) macro() {
	name := w.name()
	var names, parameters []string
	defaults := map[string]string{}
	w.expect("(")
	w.commas(")", func() {
		parameter := w.name()
		names, parameters = append(names, w.quote(parameter)), append(parameters, "v_"+parameter)
		defaults["v_"+parameter] = "_undefined"
		if w.accept("=") {
			defaults["v_"+parameter] = w.expression()
		}
	})
	w.statement("macro v_%s(%s)", name, strings.Join(parameters, ", "))
	for _, parameter := range parameters {
		w.statement("if _omitted(%s)", parameter)
		w.statement("set %s = %s", parameter, defaults[parameter])
		w.statement("endif")
	}
	before := len(w.read)
	w.scope(nil, func() { w.body("endmacro") })
	for _, special := range []string{"varargs", "kwargs", "caller"} {
		if slices.Contains(w.read[before:], special) && defaults["v_"+special] == "" {
			refuse("a macro's %s", special)
		}
	}
	w.statement("endmacro")
	w.statement("set v_%s = _macro(%s, v_%[1]s, %[3]s)", name, w.quote(name), listed(names...))
}
