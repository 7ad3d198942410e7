package interp

import (
	"io"
	"math"
	"runtime"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

func (m *machine) openBase() {
	nextFunction, ipairsFunction := m.root.NewFunction(next), m.root.NewFunction(nextItem)
	globals := m.library("_G", map[string]lua.LGFunction{
		"assert":         assert,
		"collectgarbage": collectGarbage,
		"error":          m.raise,
		"ipairs":         func(L *lua.LState) int { return results(L, ipairsFunction, L.CheckTable(1), lua.LNumber(0)) },
		"pairs":          func(L *lua.LState) int { return results(L, nextFunction, L.CheckTable(1), lua.LNil) },
		"pcall":          m.pcall,
		"print":          m.print,
		"rawset":         rawSet,
		"select":         selectArguments,
		"setmetatable":   setMetatable,
		"tonumber":       toNumber,
		"tostring":       func(L *lua.LState) int { return results(L, lua.LString(ToString(L, L.CheckAny(1)))) },
		"unpack":         unpack,
		"xpcall":         m.xpcall,
	})
	globals.RawSetString("next", nextFunction)
	globals.RawSetString("_printregs", lua.LNil)
	globals.RawSetString("_GOPHER_LUA_VERSION", lua.LNil)
}

func (m *machine) print(L *lua.LState) int {
	fields := make([]string, L.GetTop())
	for i := range fields {
		fields[i] = ToString(L, L.Get(i+1))
	}
	line := join(L, fields, "\t")
	if m.Printable != nil {
		line = m.Printable(line)
	}
	if _, err := io.WriteString(m.Stdout, line+"\n"); err != nil {
		L.RaiseError("print: %s", err)
	}
	return 0
}

func assert(L *lua.LState) int {
	if !lua.LVAsBool(L.CheckAny(1)) {
		caller, _ := machineOf(L).current.frame(1)
		throw(lua.LString(caller.position() + optString(L, 2, "assertion failed!")))
	}
	return L.GetTop()
}

func collectGarbage(L *lua.LState) int {
	switch option := optString(L, 1, "collect"); option {
	case "count":
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return results(L, lua.LNumber(stats.HeapAlloc)/1024)
	case "step":
		runtime.GC()
		return results(L, lua.LTrue)
	case "collect":
		runtime.GC()
	case "stop", "restart", "setpause", "setstepmul":
	default:
		L.ArgError(1, "invalid option '"+option+"'")
	}
	return results(L, lua.LNumber(0))
}

func nextItem(L *lua.LState) int {
	i := checkInt(L, 2) + 1
	if v := item(L.CheckTable(1), i); v != lua.LNil {
		return results(L, lua.LNumber(i), v)
	}
	return 0
}

// item is rawget(t, i). RawGetInt misses keys outside the table's list part.
func item(t *lua.LTable, i int) lua.LValue {
	if i < 1 || i >= lua.MaxArrayIndex {
		return t.RawGetH(lua.LNumber(i))
	}
	return t.RawGetInt(i)
}

func rawSet(L *lua.LState) int {
	L.RawSet(L.CheckTable(1), L.CheckAny(2), L.CheckAny(3))
	return results(L, L.Get(1))
}

func selectArguments(L *lua.LState) int {
	top := L.GetTop()
	if L.Get(1) == lua.LString("#") {
		return results(L, lua.LNumber(top-1))
	}
	i := checkInt(L, 1)
	if i < 0 {
		i += top
	}
	if i < 1 {
		L.ArgError(1, "index out of range")
	}
	return max(0, top-i)
}

func setMetatable(L *lua.LState) int {
	t := L.CheckTable(1)
	L.CheckAny(2)
	L.CheckTypes(2, lua.LTNil, lua.LTTable)
	if L.GetMetaField(t, "__metatable") != lua.LNil {
		L.RaiseError("cannot change a protected metatable")
	}
	t.Metatable = L.Get(2)
	return results(L, t)
}

func toNumber(L *lua.LState) int {
	base := optInt(L, 2, 10)
	if base == 10 {
		if x, ok := asNumber(L.CheckAny(1)); ok {
			return results(L, lua.LNumber(x))
		}
		return results(L, lua.LNil)
	}
	if base < 2 || base > 36 {
		L.ArgError(2, "base out of range")
	}
	digits := strings.ToLower(strings.Trim(checkString(L, 1), spaces))
	digits, negative := strings.CutPrefix(digits, "-")
	if base == 16 {
		digits = strings.TrimPrefix(digits, "0x")
	}
	n, err := strconv.ParseUint(strings.TrimPrefix(digits, "+"), base, 64)
	if err != nil && n != math.MaxUint64 { // too large a number saturates
		return results(L, lua.LNil)
	}
	if negative {
		return results(L, -lua.LNumber(n))
	}
	return results(L, lua.LNumber(n))
}

func unpack(L *lua.LState) int {
	t := L.CheckTable(1)
	first, last := optInt(L, 2, 1), optInt(L, 3, length(t))
	reserve(L, last-first+1)
	for i := first; i <= last; i++ {
		L.Push(item(t, i))
	}
	return max(0, last-first+1)
}
