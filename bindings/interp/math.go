package interp

import (
	"math"
	"math/rand/v2"

	lua "github.com/yuin/gopher-lua"
)

func (m *machine) openMath() {
	source := rand.NewPCG(0, 0)
	random := rand.New(source)
	lib := m.library("math", map[string]lua.LGFunction{
		"randomseed": func(L *lua.LState) int {
			source.Seed(math.Float64bits(checkNumber(L, 1)), 0)
			return 0
		},
		"random": func(L *lua.LState) int {
			top := L.GetTop()
			if top == 0 {
				return results(L, lua.LNumber(random.Float64()))
			}
			low, high := 1, checkInt(L, 1)
			if top > 1 {
				low, high = high, checkInt(L, 2)
			}
			if low > high {
				L.ArgError(min(top, 2), "interval is empty")
			}
			return results(L, lua.LNumber(low+random.IntN(high-low+1)))
		},
	})
	lib.RawSetString("huge", lua.LNumber(math.Inf(1)))
	lib.RawSetString("mod", lib.RawGetString("fmod"))
}
