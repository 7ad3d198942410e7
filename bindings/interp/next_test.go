package interp

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"unsafe"

	lua "github.com/yuin/gopher-lua"
)

func TestTheLayoutIsGopherLuas(t *testing.T) {
	describe := func(of reflect.Type) (text string) {
		for field := range of.Fields() {
			text += fmt.Sprintln(field.Name, field.Type, field.Offset)
		}
		return text
	}
	if ours, theirs := describe(reflect.TypeFor[layout]()), describe(reflect.TypeFor[lua.LTable]()); ours != theirs {
		t.Errorf("a table has\n%s\nand layout has\n%s", theirs, ours)
	}
}

func name(i int) lua.LValue { return lua.LString(fmt.Sprint("k", i)) }

func TestWalksDoNotPayForRemovedKeys(t *testing.T) {
	const n = 2000
	window, queue := new(lua.LTable), new(lua.LTable)
	for i := range n {
		window.RawSet(name(i), lua.LTrue)
		window.RawSet(name(i-5), lua.LNil)
		queue.RawSet(name(i), lua.LTrue)
		Next(window, lua.LNil)
		if slots := len((*layout)(unsafe.Pointer(window)).keys); slots > 2*5+fewKeys+1 {
			t.Fatalf("after %d keys, a walk of 5 visits %d slots", i, slots)
		}
	}
	for i := range n {
		key, _, _ := Next(queue, lua.LNil)
		inner := (*layout)(unsafe.Pointer(queue))
		if key != name(i) || inner.keys[inner.ledger().first] != key {
			t.Fatalf("the walk for key %d gave %s, from slot %d", i, key, inner.ledger().first)
		}
		queue.RawSet(key, lua.LNil)
	}
}

// Within a walk, keys are removed and put back, and further walks begin.
func TestEachWalkMeetsEachKeyOnce(t *testing.T) {
	rng, table, held := rand.New(rand.NewPCG(1, 2)), new(lua.LTable), map[lua.LValue]bool{}
	set := func(key lua.LValue, present bool) {
		if present {
			held[key] = true
			table.RawSet(key, key)
		} else {
			delete(held, key)
			table.RawSet(key, lua.LNil)
		}
	}
	var walk func(depth int)
	walk = func(depth int) {
		met, clearing := map[lua.LValue]bool{}, rng.Float64()*float64(depth)/2
		for key, _, ok := Next(table, lua.LNil); key != lua.LNil || !ok; key, _, ok = Next(table, key) {
			if !ok || met[key] || !held[key] {
				t.Fatalf("met %s: valid %t, before %t, held %t", key, ok, met[key], held[key])
			}
			met[key] = true
			set(key, false)
			if depth > 0 && rng.IntN(4) == 0 {
				walk(0)
			}
			set(key, rng.Float64() >= clearing)
		}
		for key := range held {
			if !met[key] {
				t.Fatalf("missed %s", key)
			}
		}
	}
	for range 300 {
		for range rng.IntN(60) {
			i := rng.IntN(400)
			set([]lua.LValue{name(i), name(i), lua.LNumber(i % 20), lua.LNumber(-i)}[rng.IntN(4)], true)
		}
		walk(rng.IntN(3))
	}
}
