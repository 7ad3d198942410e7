package chat

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"
	"github.com/tidwall/gjson"
)

// A template comes with a download, so what it may take is bounded.
const (
	longestTemplate = 1 << 18
	longestText     = 1 << 26
	longestRange    = 100_000 // as in Jinja's sandbox
	// Work counts the bytes that are made or read, and stepWork for each operation or item.
	mostWork, stepWork = 1 << 32, 512
)

// failure ends a rendering, by a panic that Render turns into its error.
type failure string

func fail(format string, args ...any) {
	panic(failure("the chat template failed: " + fmt.Sprintf(format, args...)))
}

// refuse names what Jinja could render, and loupe cannot render exactly.
func refuse(format string, args ...any) {
	panic(failure("the chat template uses " + fmt.Sprintf(format, args...) + ", which is not supported"))
}

// renderer is the state of one rendering.
type renderer struct {
	now           time.Time
	work, printed int64
	macros        int  // how many are running
	broken        bool // a break is on its way out of a loop
	// kinds has the Python types of lists that are not lists, such as tuples.
	kinds map[*jinja.List]string
	// safe has the strings that Jinja may hold as Markup.
	safe map[string]bool
}

func render(source string, variables *jinja.Dict, now time.Time) string {
	if len(source) > longestTemplate {
		fail("it has %d bytes, and may have %d", len(source), longestTemplate)
	}
	program, data := rewrite(source)
	template, err := jinja.Compile(program)
	if err != nil {
		fail("%v", err)
	}
	r := &renderer{now: now, kinds: map[*jinja.List]string{}, safe: map[string]bool{}}
	for name, run := range r.primitives() {
		data[name] = jinja.NewCallable(name, func(args []value, _ map[string]value) (value, error) { return r.charged(run(args)), nil })
	}
	for name, f := range globals {
		data["v_"+name] = r.bound(name, f, jinja.None())
	}
	for name, v := range variables.Data {
		data["v_"+name] = v
	}
	text, err := template.RenderValues(data)
	if err != nil {
		fail("%v", err)
	}
	return text
}

// primitives are what a rewritten template calls.
func (r *renderer) primitives() map[string]func(a []value) value {
	return map[string]func(a []value) value{
		"_print":     func(a []value) value { return r.print(a[0]) },
		"_tuple":     func(a []value) value { return r.sequence(tuple, a) },
		"_dict":      dictOf,
		"_operate":   func(a []value) value { return r.operate(a[0], a[1].AsString(), a[2]) },
		"_sign":      func(a []value) value { return signed(a[0].AsString(), a[1]) },
		"_compare":   func(a []value) value { return jinja.NewBool(r.chain(a)) },
		"_attribute": func(a []value) value { return r.attribute(a[0], a[1].AsString()) },
		"_index":     func(a []value) value { return r.index(a[0], a[1]) },
		"_slice":     func(a []value) value { return r.slice(a[0], a[1], a[2], a[3]) },
		"_call":      func(a []value) value { return r.call(a[0], a[1], a[2]) },
		"_filter":    func(a []value) value { return r.filter(a[1].AsString(), a[0], a[2].AsList().Items, a[3].AsDict()) },
		"_test": func(a []value) value {
			return jinja.NewBool(r.test(a[1].AsString(), a[0], a[2].AsList().Items, a[3].AsDict()))
		},
		"_iterate": func(a []value) value { return jinja.NewList(r.items(a[0])) },
		"_unpack":  func(a []value) value { return jinja.NewList(r.unpack(a[0], integer(a[1]))) },
		"_assign":  func(a []value) value { return assign(a[0], a[1].AsString(), a[2]) },
		"_macro":   func(a []value) value { return r.macro(a[0].AsString(), a[1], a[2]) },
		"_omitted": func(a []value) value { return jinja.NewBool(isObject(a[0], "omitted")) },
		"_break":   func([]value) value { return r.setBroken(true) },
		"_broken":  func([]value) value { return r.setBroken(false) },
	}
}

// setBroken gives the state before.
func (r *renderer) setBroken(broken bool) value {
	before := r.broken
	r.broken = broken
	return jinja.NewBool(before)
}

func (r *renderer) spend(work int) {
	r.work += int64(work)
	if r.work > mostWork {
		fail("it takes too many steps")
	}
}

// charged counts an operation that gave v.
func (r *renderer) charged(v value) value {
	r.spend(stepWork)
	if v.IsString() {
		checkLength(float64(len(v.AsString())))
		r.spend(len(v.AsString()))
	}
	return v
}

// checkLength takes a float, since it may be a product that no integer holds.
func checkLength(bytes float64) {
	if bytes > longestText {
		fail("it writes more than %d MB", longestText>>20)
	}
}

func (r *renderer) print(v value) value {
	text := r.str(v)
	r.printed += int64(len(text))
	checkLength(float64(r.printed))
	return jinja.NewString(text)
}

// function is a filter, a test, a method or a global.
type function struct {
	// parameters has their names, and after = any default, as JSON. For "*", run gets a list and a dictionary.
	parameters string
	run        func(r *renderer, self value, a []value) value
}

func (r *renderer) apply(name string, f function, self value, positional []value, named *jinja.Dict) value {
	if f.parameters == "*" {
		return f.run(r, self, []value{jinja.NewList(positional), dictOf(flatten(named))})
	}
	names := strings.Fields(f.parameters)
	defaults := make([]string, len(names))
	for i := range names {
		names[i], defaults[i], _ = strings.Cut(names[i], "=")
	}
	return f.run(r, self, arrange(name, names, positional, named, func(i int) value {
		if defaults[i] == "" {
			fail("%s needs the argument %s", name, names[i])
		}
		return fromJSON(gjson.Parse(defaults[i]), 0)
	}))
}

// arrange gives a value for each parameter.
func arrange(function string, parameters []string, positional []value, named *jinja.Dict, omitted func(i int) value) []value {
	if len(positional) > len(parameters) {
		refuse("%s with %d arguments", function, len(positional))
	}
	for _, key := range named.Keys {
		if !slices.Contains(parameters[len(positional):], key) {
			refuse("%s with the argument %.40s", function, key)
		}
	}
	all := slices.Clone(positional)
	for i := len(all); i < len(parameters); i++ {
		v, given := named.Get(parameters[i])
		if !given {
			v = omitted(i)
		}
		all = append(all, v)
	}
	return all
}

// callable makes a function that call can call.
func callable(run func(positional []value, named *jinja.Dict) value) value {
	return jinja.NewCallable("function", func(a []value, _ map[string]value) (value, error) {
		return run(a[0].AsList().Items, a[1].AsDict()), nil
	})
}

func (r *renderer) bound(name string, f function, self value) value {
	return callable(func(positional []value, named *jinja.Dict) value { return r.apply(name, f, self, positional, named) })
}

func (r *renderer) call(f, positional, named value) value {
	switch {
	case isObject(f, "function"):
		return invoke(f, positional, named)
	case isObject(f, "loop.cycle"): // the library's own
		return invoke(f, positional.AsList().Items...)
	}
	fail("it calls a value of the type %s", r.typeOf(f))
	return f
}

func invoke(f value, args ...value) value {
	result, err := f.AsCallable().Fn(args, nil)
	if err != nil {
		fail("%v", err)
	}
	return result
}

// macro checks the arguments of the library's macro, and how deep it goes.
func (r *renderer) macro(name string, body, parameters value) value {
	names := r.texts(parameters)
	return callable(func(positional []value, named *jinja.Dict) value {
		r.macros++
		defer func() { r.macros-- }()
		if r.macros > deepest {
			fail("the macro %.40s is nested over %d deep", name, deepest)
		}
		return invoke(body, arrange(name, names, positional, named, func(int) value { return object("omitted", jinja.None()) })...)
	})
}

func assign(namespace value, name string, v value) value {
	if !isObject(namespace, "namespace") {
		fail("it sets the attribute %.40s of what is not a namespace", name)
	}
	invoke(namespace).AsDict().Set(name, v)
	return jinja.None()
}

var globals = map[string]function{
	"raise_exception": {"message", func(r *renderer, _ value, a []value) value {
		panic(failure("the chat template refuses these messages: " + r.str(a[0])))
	}},
	"strftime_now": {"format", func(r *renderer, _ value, a []value) value { return jinja.NewString(strftime(r.now, text(a[0]))) }},
	"range":        {"*", func(r *renderer, _ value, a []value) value { return r.count(a[0].AsList().Items) }},
	"dict":         {"*", (*renderer).newDict},
	"namespace":    {"*", func(r *renderer, self value, a []value) value { return object("namespace", r.newDict(self, a)) }},
	"joiner":       {`sep=",\u0020"`, newJoiner},
	"cycler":       {"*", newCycler},
	"lipsum":       unsupported("lipsum"),
}

func unsupported(name string) function {
	return function{"*", func(_ *renderer, self value, _ []value) value {
		refuse("%s", name)
		return self
	}}
}

func (r *renderer) count(args []value) value {
	if len(args) < 1 || len(args) > 3 {
		fail("range takes one to three numbers")
	} else if len(args) == 1 {
		args = []value{jinja.NewInt(0), args[0]}
	}
	end, step := integer(args[1]), 1
	if len(args) == 3 {
		step = integer(args[2])
	}
	var items []value
	for i := integer(args[0]); step == 0 || step > 0 && i < end || step < 0 && i > end; i += step {
		if len(items) == longestRange {
			fail("a range counts past %d", longestRange)
		}
		items = append(items, whole(i))
	}
	return r.sequence(numbers, items)
}

func (r *renderer) newDict(_ value, a []value) value {
	var pairs []value
	for _, source := range a[0].AsList().Items {
		if source.IsDict() {
			source = r.pairs(source)
		}
		for _, pair := range r.items(source) {
			pairs = append(pairs, r.unpack(pair, 2)...)
		}
	}
	return dictOf(append(pairs, flatten(a[1].AsDict())...))
}

func newJoiner(_ *renderer, _ value, a []value) value {
	next := jinja.NewString("")
	return callable(func([]value, *jinja.Dict) value {
		given := next
		next = a[0]
		return given
	})
}

func newCycler(_ *renderer, _ value, a []value) value {
	items, at, cycler := a[0].AsList().Items, 0, jinja.NewDict()
	if len(items) == 0 {
		fail("a cycler needs an item")
	}
	move := func(to int) {
		at = to % len(items)
		cycler.AsDict().Set("current", items[at])
	}
	move(0)
	cycler.AsDict().Set("next", callable(func([]value, *jinja.Dict) value {
		defer move(at + 1)
		return items[at]
	}))
	cycler.AsDict().Set("reset", callable(func([]value, *jinja.Dict) value {
		move(0)
		return jinja.None()
	}))
	return object("namespace", cycler)
}
