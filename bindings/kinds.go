package bindings

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"loupe/bindings/interp"
)

// kind is a type of argument: its name in prose, and its conversion to Go.
type kind struct {
	name    string
	convert func(*Runtime, lua.LValue) (any, error)
}

// errKind is what convert returns when it has nothing to add to the kind's name.
var errKind = errors.New("wrong kind of value")

// explain words the failure to convert v, which the user knows as subject.
func (k kind) explain(r *Runtime, subject string, v lua.LValue, err error) error {
	if errors.Is(err, errKind) {
		return fmt.Errorf("%s must be %s, not %s", subject, k.name, r.brief(v))
	}
	return fmt.Errorf("%s: %w", subject, err)
}

// largestWhole is the last integer that a Lua number holds exactly.
const largestWhole = 1 << 53

var (
	aValue    = kind{"any value", func(_ *Runtime, v lua.LValue) (any, error) { return v, nil }}
	aString   = plain("a string", func(v lua.LString) any { return string(v) })
	aFlag     = plain("true or false", func(v lua.LBool) any { return bool(v) })
	aFunction = plain("a function", func(v *lua.LFunction) any { return v })
	aTable    = plain("a table", func(v *lua.LTable) any { return v })
	anyNumber = plain("a number", func(v lua.LNumber) any { return float64(v) }) // NaN and infinities too
	aNumber   = between(math.Inf(-1), math.Inf(1))
	aPositive = kind{"a number above 0", between(math.SmallestNonzeroFloat64, math.Inf(1)).convert}
	aSeed     = whole(0, largestWhole)
	anIndex   = whole(0, largestWhole)
	aCount    = whole(1, largestWhole)

	someStrings = oneOrMore[string](aString)
)

func plain[T lua.LValue](name string, convert func(T) any) kind {
	return kind{name, func(_ *Runtime, v lua.LValue) (any, error) {
		if t, ok := v.(T); ok {
			return convert(t), nil
		}
		return nil, errKind
	}}
}

// between is a finite float64 in a closed range.
func between(low, high float64) kind {
	return kind{"a number" + bounds(low, high), func(_ *Runtime, v lua.LValue) (any, error) {
		if n, ok := v.(lua.LNumber); ok && float64(n) >= low && float64(n) <= high && !math.IsInf(float64(n), 0) {
			return float64(n), nil
		}
		return nil, errKind
	}}
}

// whole is an int in a closed range.
func whole(low, high float64) kind {
	return kind{"a whole number" + bounds(low, high), func(_ *Runtime, v lua.LValue) (any, error) {
		n, ok := v.(lua.LNumber)
		if f := float64(n); !ok || f != math.Trunc(f) || f < low || f > high {
			return nil, errKind
		} else if math.Abs(f) > largestWhole {
			return nil, fmt.Errorf("%g is too large to be exact", f)
		}
		return int(n), nil
	}}
}

func bounds(low, high float64) string {
	from, to := strconv.FormatFloat(low, 'f', -1, 64), strconv.FormatFloat(high, 'f', -1, 64)
	switch {
	case low > -largestWhole && high < largestWhole:
		return " from " + from + " to " + to
	case low > -largestWhole:
		return " from " + from
	case high < largestWhole:
		return " up to " + to
	}
	return ""
}

// oneOf is a string from a fixed set.
func oneOf(choices ...string) kind {
	quoted := make([]string, len(choices))
	for i, choice := range choices {
		quoted[i] = strconv.Quote(choice)
	}
	return kind{alternatives(quoted), func(_ *Runtime, v lua.LValue) (any, error) {
		if s, ok := v.(lua.LString); ok && slices.Contains(choices, string(s)) {
			return string(s), nil
		}
		return nil, errKind
	}}
}

func alternatives(words []string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
}

// object is userdata that holds a T.
func object[T any](name string) kind {
	return kind{name, func(_ *Runtime, v lua.LValue) (any, error) {
		if t, ok := unwrap[T](v); ok {
			return t, nil
		}
		return nil, errKind
	}}
}

func unwrap[T any](v lua.LValue) (value T, ok bool) {
	if u, isObject := v.(*lua.LUserData); isObject {
		value, ok = u.Value.(T)
	}
	return value, ok
}

// listOf is a []T, where item converts to T.
func listOf[T any](name string, item kind) kind {
	return kind{name, func(r *Runtime, v lua.LValue) (any, error) {
		table, ok := v.(*lua.LTable)
		if !ok || !interp.IsList(table) {
			return nil, errKind
		}
		list := make([]T, table.Len())
		for i := range list {
			value, err := item.convert(r, table.RawGetInt(i+1))
			if err != nil {
				return nil, item.explain(r, fmt.Sprint("item ", i+1), table.RawGetInt(i+1), err)
			}
			list[i] = value.(T)
		}
		return list, nil
	}}
}

// oneOrMore refuses an empty list, which the packages below would take for all, none or the default.
func oneOrMore[T any](item kind) kind {
	return mapped(anyNumberOf[T](item), func(_ *Runtime, list []T) (any, error) {
		if len(list) == 0 {
			return nil, errors.New("the list is empty, and needs at least one item")
		}
		return list, nil
	})
}

// anyNumberOf is listOf, where a lone item stands for a list of one.
func anyNumberOf[T any](item kind) kind {
	name := item.name + ", or a list of them"
	return either(name, listOf[T](name, item), mapped(item, func(_ *Runtime, one T) (any, error) { return []T{one}, nil }))
}

// different is a list of strings with none repeated.
func different(k kind) kind {
	return mapped(k, func(_ *Runtime, list []string) (any, error) {
		seen := map[string]bool{}
		for _, s := range list {
			if seen[s] {
				return nil, fmt.Errorf("%q is listed twice", s)
			}
			seen[s] = true
		}
		return list, nil
	})
}

// either is the first of kinds that takes the value.
func either(name string, kinds ...kind) kind {
	return kind{name, func(r *Runtime, v lua.LValue) (any, error) {
		for _, k := range kinds {
			if value, err := k.convert(r, v); !errors.Is(err, errKind) {
				return value, err
			}
		}
		return nil, errKind
	}}
}

// mapped is k, which converts to T, followed by a further conversion.
func mapped[T any](k kind, then func(*Runtime, T) (any, error)) kind {
	return kind{k.name, func(r *Runtime, v lua.LValue) (any, error) {
		value, err := k.convert(r, v)
		if err != nil {
			return nil, err
		}
		return then(r, value.(T))
	}}
}

// tableOf is a table with described keys, converted to arguments.
func tableOf(name string, keys []param) kind {
	return mapped(kind{name, aTable.convert}, func(r *Runtime, t *lua.LTable) (any, error) { return r.readOptions(keys, t) })
}

// named is one entry of a table keyed by strings.
type named[T any] struct {
	name  string
	value T
}

// mapOf is a []named[T] in the order written, where item converts to T.
func mapOf[T any](name string, item kind) kind {
	return mapped(kind{name, aTable.convert}, func(r *Runtime, t *lua.LTable) (any, error) {
		var entries []named[T]
		for key, v := range pairs(t) {
			name, ok := key.(lua.LString)
			if !ok {
				return nil, errKind
			}
			value, err := item.convert(r, v)
			if err != nil {
				return nil, item.explain(r, strconv.Quote(string(name)), v, err)
			}
			entries = append(entries, named[T]{string(name), value.(T)})
		}
		return entries, nil
	})
}
