package interp

import (
	"sort"

	lua "github.com/yuin/gopher-lua"
)

func (m *machine) openTable() {
	m.library("table", map[string]lua.LGFunction{"concat": tableConcat, "remove": tableRemove, "sort": tableSort})
}

func tableConcat(L *lua.LState) int {
	t, separator := L.CheckTable(1), optString(L, 2, "")
	var pieces []string
	for i, last := optInt(L, 3, 1), optInt(L, 4, length(t)); i <= last; i++ {
		s, ok := asString(item(t, i))
		if !ok {
			L.RaiseError("invalid value (%s) at index %d in table for 'concat'", item(t, i).Type(), i)
		}
		pieces = append(pieces, s)
	}
	return results(L, lua.LString(join(L, pieces, separator)))
}

func tableRemove(L *lua.LState) int {
	t := L.CheckTable(1)
	n := length(t)
	if i := optInt(L, 2, n); i >= 1 && i <= n {
		return results(L, t.Remove(i))
	}
	return 0
}

func tableSort(L *lua.LState) int {
	t, less := L.CheckTable(1), L.OptFunction(2, nil)
	items := make([]lua.LValue, length(t))
	for i := range items {
		items[i] = item(t, i+1)
	}
	sort.Slice(items, func(i, j int) bool {
		if less == nil {
			return L.LessThan(items[i], items[j])
		}
		return lua.LVAsBool(apply(L, less, items[i], items[j]))
	})
	for i, v := range items {
		t.RawSetInt(i+1, v)
	}
	return 0
}
