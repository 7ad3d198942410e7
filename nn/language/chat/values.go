package chat

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"
)

type value = jinja.Value

// Python's types that the library holds as lists.
const (
	list    = "list"
	tuple   = "tuple"
	numbers = "range"
	view    = "view of a dict"
)

// object stands for a value of a Python type that the library lacks. Invoking it gives its content.
func object(kind string, content value) value {
	return jinja.NewCallable(kind, func([]value, map[string]value) (value, error) { return content, nil })
}

func isObject(v value, kind string) bool { return v.IsCallable() && v.AsCallable().Name == kind }

// generator is what filters such as map give. Unlike a list it is true when empty, and has no length.
func generator(items []value) value {
	used := false
	return jinja.NewCallable("generator", func([]value, map[string]value) (value, error) {
		if used {
			refuse("one generator twice")
		}
		used = true
		return jinja.NewList(items), nil
	})
}

func (r *renderer) sequence(kind string, items []value) value {
	r.spend(stepWork * len(items))
	v := jinja.NewList(items)
	if kind != list {
		r.kinds[v.AsList()] = kind
	}
	return v
}

func (r *renderer) typeOf(v value) string {
	switch {
	case v.IsList() && r.kinds[v.AsList()] != "":
		return r.kinds[v.AsList()]
	case v.IsList():
		return list
	case v.IsCallable():
		return v.AsCallable().Name
	case v.IsString():
		return "string"
	case v.IsDict():
		return "dict"
	case isNumber(v):
		return "number"
	case v.IsNone():
		return "none"
	}
	return "undefined"
}

func isWhole(v value) bool  { return v.IsInt() || v.IsBool() }
func isNumber(v value) bool { return v.IsNumber() || v.IsBool() }
func whole(n int) value     { return jinja.NewInt(int64(n)) }

func integer(v value) int {
	switch {
	case v.IsInt():
		return int(v.AsInt())
	case !v.IsBool():
		fail("it has another value where a whole number belongs")
	case v.AsBool():
		return 1
	}
	return 0
}

func float(v value) float64 {
	if v.IsFloat() {
		return v.AsFloat()
	}
	return float64(integer(v))
}

func text(v value) string {
	if !v.IsString() {
		fail("it has another value where a string belongs")
	}
	return v.AsString()
}

func (r *renderer) texts(v value) (all []string) {
	for _, item := range r.items(v) {
		all = append(all, text(item))
	}
	return all
}

func (r *renderer) listOf(texts []string) value {
	r.spend(stepWork * len(texts))
	return jinja.FromGoValue(texts)
}

// dictOf takes keys and values by turns.
func dictOf(pairs []value) value {
	d := jinja.NewDict()
	for pair := range slices.Chunk(pairs, 2) {
		if !pair[0].IsString() {
			refuse("a dict with a key that is not a string")
		}
		d.AsDict().Set(pair[0].AsString(), pair[1])
	}
	return d
}

func flatten(d *jinja.Dict) (pairs []value) {
	for _, key := range d.Keys {
		pairs = append(pairs, jinja.NewString(key), d.Data[key])
	}
	return pairs
}

// pairs is a dict's items().
func (r *renderer) pairs(d value) value {
	var all []value
	for pair := range slices.Chunk(flatten(d.AsDict()), 2) {
		all = append(all, r.sequence(tuple, pair))
	}
	return r.sequence(view, all)
}

// items is what a loop over v goes through. It may share v's memory.
func (r *renderer) items(v value) []value {
	switch {
	case isObject(v, "generator"):
		return r.items(invoke(v))
	case v.IsList():
		r.spend(stepWork * v.AsList().Len())
		return v.AsList().Items
	case v.IsDict():
		return r.listOf(v.AsDict().Keys).AsList().Items
	case v.IsString():
		r.spend(stepWork * len(v.AsString()))
		return jinja.FromGoValue(strings.Split(v.AsString(), "")).AsList().Items
	case !v.IsUndefined():
		fail("it goes through a value of the type %s", r.typeOf(v))
	}
	return nil
}

func (r *renderer) unpack(v value, n int) []value {
	items := r.items(v)
	if len(items) != n {
		fail("it unpacks %d values into %d", len(items), n)
	}
	return items
}

func (r *renderer) length(v value) int {
	switch {
	case v.IsString():
		r.spend(len(v.AsString()))
		return utf8.RuneCountInString(v.AsString())
	case v.IsList():
		return v.AsList().Len()
	case v.IsDict():
		return v.AsDict().Len()
	case !v.IsUndefined():
		fail("it takes the length of a value of the type %s", r.typeOf(v))
	}
	return 0
}

// attribute is v.name, which prefers a method to a key.
func (r *renderer) attribute(v value, name string) value {
	if v.IsUndefined() {
		fail("it reads %.40q of what is undefined", name)
	} else if f, has := methodOf(r.typeOf(v), name); has {
		return r.bound(name, f, v)
	} else if isObject(v, "namespace") {
		v = invoke(v)
	}
	if v.IsDict() {
		return v.AsDict().Data[name]
	}
	return jinja.Undefined()
}

// index is v[key], which prefers a key to a method.
func (r *renderer) index(v, key value) value {
	switch {
	case v.IsDict() && key.IsString() && v.AsDict().Has(key.AsString()):
		return v.AsDict().Data[key.AsString()]
	case key.IsString() || v.IsUndefined():
		return r.attribute(v, r.str(key))
	case !isWhole(key) || !v.IsString() && !v.IsList() || r.typeOf(v) == view:
		return jinja.Undefined()
	}
	at, n := integer(key), r.length(v)
	if at < -n || at >= n {
		return jinja.Undefined()
	} else if v.IsString() {
		return jinja.NewString(string([]rune(v.AsString())[(at+n)%n]))
	}
	return v.AsList().Get((at + n) % n)
}

func (r *renderer) slice(v, from, to, step value) value {
	switch {
	case v.IsString():
		r.spend(4 * len(v.AsString()))
		return r.likeSafe(v, jinja.NewString(string(sliced([]rune(v.AsString()), from, to, step))))
	case !v.IsList() || r.typeOf(v) == view:
		fail("it slices a value of the type %s", r.typeOf(v))
	}
	return r.sequence(r.typeOf(v), sliced(v.AsList().Items, from, to, step))
}

// sliced is Python's items[from:to:by].
func sliced[T any](items []T, from, to, by value) (picked []T) {
	n, step := len(items), 1
	if !by.IsNone() {
		step = max(-n-1, min(integer(by), n+1))
	}
	if step == 0 {
		fail("a slice has a step of 0")
	} else if step > 0 {
		for i := bound(from, n, 0, 0, n); i < bound(to, n, n, 0, n); i += step {
			picked = append(picked, items[i])
		}
		return picked
	}
	for i := bound(from, n, n-1, -1, n-1); i > bound(to, n, -1, -1, n-1); i += step {
		picked = append(picked, items[i])
	}
	return picked
}

// bound is an end of a slice of n items.
func bound(v value, n, absent, least, most int) int {
	if v.IsNone() {
		return absent
	}
	at := integer(v)
	if at < 0 {
		at += n
	}
	return max(least, min(at, most))
}

func (r *renderer) isSafe(v value) bool {
	return len(r.safe) > 0 && v.IsString() && r.safe[v.AsString()]
}

// likeSafe gives a result, which is Markup if the string that it was made from is.
func (r *renderer) likeSafe(source, result value) value {
	if r.isSafe(source) && result.IsString() {
		r.safe[result.AsString()] = true
	}
	return result
}

// checkUnescaped refuses a string that Markup would escape for HTML on taking it in.
func (r *renderer) checkUnescaped(markup, other value) {
	if r.isSafe(markup) && !r.isSafe(other) && strings.ContainsAny(r.str(other), `<>&'"`) {
		refuse(`the filter "safe" on text that is then joined to other text`)
	}
}
