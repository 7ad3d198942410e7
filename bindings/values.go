package bindings

import (
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	lua "github.com/yuin/gopher-lua"

	"loupe/bindings/interp"
	"loupe/internal/pick"
	"loupe/nn/tensor"
	"loupe/report"
)

// record is a result with fixed fields: reading any other from Lua is an error.
type record []named[any]

// dictionary is a result whose keys vary: an ordinary table.
type dictionary []named[any]

// printed is a record that print and the REPL show as a table.
type printed struct {
	table report.Table
	record
}

// toLua converts a Go value. A described type becomes userdata and a slice a list.
func (r *Runtime) toLua(value any) lua.LValue {
	switch v := value.(type) {
	case nil:
		return lua.LNil
	case lua.LValue:
		return v
	case bool:
		return lua.LBool(v)
	case int:
		return lua.LNumber(v)
	case float32:
		return lua.LNumber(v)
	case float64:
		return lua.LNumber(v)
	case string:
		return lua.LString(v)
	case *tensor.Tensor:
		if v.IsPlaceholder() {
			return &lua.LUserData{Value: v, Metatable: r.metatables[reflect.TypeFor[layer]()], Env: r.state.Env}
		}
	case []int:
		return wholeList(v)
	case []float64:
		return boxedList(each(v, func(x float64) lua.LNumber { return lua.LNumber(x) }))
	case []string:
		return boxedList(each(v, func(s string) lua.LString { return lua.LString(s) }))
	case [][]bool:
		return nestedLists(v, func(flag bool) lua.LValue { return lua.LBool(flag) })
	case record:
		table := r.toLua(dictionary(v)).(*lua.LTable)
		table.Metatable = r.recordMeta
		return table
	case printed:
		table, meta := r.toLua(v.record).(*lua.LTable), r.state.NewTable()
		meta.RawSetString("__index", r.recordMeta.RawGetString("__index"))
		meta.RawSetString("__tostring", r.state.NewFunction(func(L *lua.LState) int {
			L.Push(lua.LString(strings.TrimSuffix(v.table.String(), "\n")))
			return 1
		}))
		table.Metatable = meta
		return table
	case dictionary:
		table := r.state.CreateTable(0, len(v))
		for _, entry := range v {
			table.RawSetString(entry.name, r.toLua(entry.value))
		}
		return table
	}
	if meta, ok := r.metatables[reflect.TypeOf(value)]; ok {
		return &lua.LUserData{Value: value, Metatable: meta, Env: r.state.Env}
	}
	list := reflect.ValueOf(value)
	if list.Kind() != reflect.Slice {
		panic(fmt.Sprintf("%T has no Lua form", value))
	}
	return r.list(list.Len(), func(i int) lua.LValue { return r.toLua(list.Index(i).Interface()) })
}

func (r *Runtime) list(n int, item func(i int) lua.LValue) *lua.LTable {
	table := r.state.CreateTable(n, 0)
	for i := range n {
		table.RawSetInt(i+1, item(i))
	}
	return table
}

// nestedLists makes a list for each row.
func nestedLists[T any](rows [][]T, convert func(T) lua.LValue) *lua.LTable {
	size := 0
	for _, row := range rows {
		size += len(row)
	}
	items := make([]lua.LValue, 0, size)
	for _, row := range rows {
		for _, v := range row {
			items = append(items, convert(v))
		}
	}
	return interp.List(interp.Lists(items, len(rows), func(i int) int { return len(rows[i]) }))
}

// smallNumbers are those from 0, which lists of labels and indices can share.
var smallNumbers = boxed(each(pick.Range(256), func(n int) lua.LNumber { return lua.LNumber(n) }))

func wholeList(values []int) *lua.LTable {
	if slices.ContainsFunc(values, func(n int) bool { return n < 0 || n >= len(smallNumbers) }) {
		return boxedList(each(values, func(n int) lua.LNumber { return lua.LNumber(n) }))
	}
	items := make([]lua.LValue, len(values))
	for i, n := range values {
		items[i] = smallNumbers[n]
	}
	return interp.List(items)
}

func boxedList[T lua.LNumber | lua.LString](values []T) *lua.LTable {
	return interp.List(boxed(values))
}

// boxed points each item into values, as the interpreter does for its own numbers, which spares an allocation for each.
func boxed[T lua.LNumber | lua.LString](values []T) []lua.LValue {
	items, item := make([]lua.LValue, len(values)), any(*new(T)).(lua.LValue)
	for i := range values {
		(*[2]unsafe.Pointer)(unsafe.Pointer(&item))[1] = unsafe.Pointer(&values[i])
		items[i] = item
	}
	return items
}

// each is short for pick.Map.
func each[T, U any](items []T, convert func(T) U) []U { return pick.Map(items, convert) }

// pairs yields the list part of t, then its other keys in the order first set.
func pairs(t *lua.LTable) iter.Seq2[lua.LValue, lua.LValue] {
	return func(yield func(lua.LValue, lua.LValue) bool) {
		key, value, _ := interp.Next(t, lua.LNil)
		for key != lua.LNil && yield(key, value) {
			key, value, _ = interp.Next(t, key)
		}
	}
}

func stringKeys(t *lua.LTable) []string {
	var keys []string
	for key := range pairs(t) {
		if s, ok := key.(lua.LString); ok {
			keys = append(keys, string(s))
		}
	}
	return keys
}
