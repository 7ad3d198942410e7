package interp

import (
	"slices"
	"unsafe"

	lua "github.com/yuin/gopher-lua"
)

// layout is lua.LTable's, which a test holds it to. Its keys list every key outside the
// array that has ever been set, so walks would slow down with each that is removed.
type layout struct {
	Metatable lua.LValue
	array     []lua.LValue
	dict      map[lua.LValue]lua.LValue
	strdict   map[string]lua.LValue
	keys      []lua.LValue
	k2i       map[lua.LValue]int
}

// List makes a table that owns some items, none of which is nil.
func List(items []lua.LValue) *lua.LTable {
	return (*lua.LTable)(unsafe.Pointer(&layout{Metatable: lua.LNil, array: items}))
}

// IsList reports whether the keys of a table are 1, 2, ... with no gaps.
func IsList(table *lua.LTable) bool {
	t := (*layout)(unsafe.Pointer(table))
	return len(t.dict)+len(t.strdict) == 0 && !slices.ContainsFunc(t.array[:table.Len()], func(v lua.LValue) bool { return v.Type() == lua.LTNil })
}

// Lists cuts items, none of which is nil, into n tables of the given lengths, which are allocated together.
func Lists(items []lua.LValue, n int, length func(i int) int) []lua.LValue {
	lists, tables := make([]lua.LValue, n), make([]layout, n)
	for i := range lists {
		t, size := &tables[i], length(i)
		t.Metatable, t.array, items = lua.LNil, items[:size:size], items[size:]
		lists[i] = (*lua.LTable)(unsafe.Pointer(t))
	}
	return lists
}

// A ledger lets walks pass over removed keys. It lies among the keys of a table that has more than fewKeys.
//
// Lua lets a walk remove keys and put them back, so these keep their slots until a new key
// comes, which ends all walks. Those at the front are buried: their slots are skipped meanwhile.
type ledger struct {
	lua.LUserData
	first  int  // slots before it are empty
	known  int  // slots from it on have been added since the last look
	grown  bool // a new key has come since a walk began
	buried map[lua.LValue]int
}

const fewKeys = 16

// ledgerKey has the ledger's slot in k2i.
var ledgerKey lua.LValue = new(lua.LUserData)

// Next is Lua's next: the list part in order, and then the other keys in the order set.
// It gives LNil after the last, and false if key is not the table's.
func Next(table *lua.LTable, key lua.LValue) (next, value lua.LValue, ok bool) {
	t := (*layout)(unsafe.Pointer(table))
	n, _ := key.(lua.LNumber)
	slot := 0
	if key == lua.LNil || n >= 1 && n < lua.LNumber(lua.MaxArrayIndex) && n == lua.LNumber(int(n)) {
		for i := int(n); i < len(t.array); i++ {
			if t.array[i] != lua.LNil {
				return lua.LNumber(i + 1), t.array[i], true
			}
		}
		for len(t.array) > int(n) { // the rest is empty
			t.array = t.array[:len(t.array)-1]
		}
		slot = t.begin(table)
	} else if slot, ok = t.after(key); !ok {
		return lua.LNil, lua.LNil, false
	}
	for _, key := range t.keys[slot:] {
		if value := table.RawGetH(key); value != lua.LNil {
			return key, value, true
		}
	}
	return lua.LNil, lua.LNil, true
}

// ledger is nil for a table that has none. It returns buried keys that have been set again to their slots.
func (t *layout) ledger() *ledger {
	if len(t.keys) <= fewKeys {
		return nil
	}
	slot, kept := t.k2i[ledgerKey]
	if !kept {
		return nil
	}
	l := t.keys[slot].(*ledger)
	for _, key := range t.keys[l.known:] {
		slot, returned := l.buried[key]
		if returned {
			delete(l.buried, key)
			l.first = min(l.first, slot)
		} else {
			slot, l.grown = l.known, true
			l.known++
		}
		t.keys[slot], t.k2i[key] = key, slot
	}
	t.keys = t.keys[:l.known]
	return l
}

// after is the slot at which a walk goes on from key.
func (t *layout) after(key lua.LValue) (slot int, ok bool) {
	l := t.ledger()
	if slot, ok = t.k2i[key]; ok || l == nil {
		return slot + 1, ok
	}
	slot, ok = l.buried[key]
	return max(slot+1, l.first), ok
}

// begin is the slot at which a walk starts.
func (t *layout) begin(table *lua.LTable) int {
	removed := func(key lua.LValue) bool { return table.RawGetH(key) == lua.LNil }
	l := t.ledger()
	if (l == nil || l.grown) && len(t.keys) > 2*(len(t.dict)+len(t.strdict))+fewKeys {
		l, t.keys, t.k2i = nil, slices.Clone(slices.DeleteFunc(t.keys, removed)), map[lua.LValue]int{}
		for slot, key := range t.keys {
			t.k2i[key] = slot
		}
	}
	if len(t.keys) <= fewKeys {
		return 0
	}
	if l == nil {
		l = &ledger{known: len(t.keys) + 1, buried: map[lua.LValue]int{}}
		t.k2i[ledgerKey], t.keys = len(t.keys), append(t.keys, l)
	}
	for l.grown = false; l.first < len(t.keys) && removed(t.keys[l.first]); l.first++ {
		if key := t.keys[l.first]; key != lua.LNil && key != l {
			l.buried[key], t.keys[l.first] = l.first, lua.LNil
			delete(t.k2i, key)
		}
	}
	return l.first
}

func next(L *lua.LState) int {
	key, value, ok := Next(L.CheckTable(1), L.Get(2))
	if !ok {
		L.RaiseError("invalid key to 'next'")
	}
	if key == lua.LNil {
		return results(L, lua.LNil)
	}
	return results(L, key, value)
}
