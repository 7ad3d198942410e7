package interp

import (
	"math"
	"math/rand/v2"

	lua "github.com/yuin/gopher-lua"

	"loupe/internal/seeded"
)

// WithChance makes math.random draw from rng, until restore is called.
func WithChance(L *lua.LState, rng *rand.Rand) (restore func()) {
	m := machineOf(L)
	before := m.random
	m.random = rng
	return func() { m.random = before }
}

func (m *machine) openMath() {
	source := seeded.Source(0, 0)
	m.random = rand.New(source)
	lib := m.library("math", map[string]lua.LGFunction{
		"randomseed": func(L *lua.LState) int {
			source.Seed(math.Float64bits(checkNumber(L, 1)), 0)
			return 0
		},
		"random": func(L *lua.LState) int {
			top := L.GetTop()
			if top == 0 {
				return results(L, lua.LNumber(m.random.Float64()))
			}
			low, high := 1, checkInt(L, 1)
			if top > 1 {
				low, high = high, checkInt(L, 2)
			}
			if low > high {
				L.ArgError(min(top, 2), "interval is empty")
			}
			return results(L, lua.LNumber(low+m.random.IntN(high-low+1)))
		},
	})
	lib.RawSetString("huge", lua.LNumber(math.Inf(1)))
	lib.RawSetString("mod", lib.RawGetString("fmod"))
}
