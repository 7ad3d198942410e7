package bindings

import (
	"context"
	"errors"
	"testing"

	lua "github.com/yuin/gopher-lua"
)

const hookSetting = `net, mazes, site = nn.impala{}, envs.mazes{ n = 3, size = 5 }, "embedder.block2.res1.resadd_out"
base, cache = net:run(mazes, { cache = site })
`

func TestAViewsFunctionSeesOneFrameAtATime(t *testing.T) {
	run(t, hookSetting+`
		local calls = 0
		local centred = net:with{ [site] = function(x) calls = calls + 1; return x - x:mean() end }
		local nested = centred:with{ [site] = nn.zero{ channel = 1 } }
		assert(calls == 0)
		local together = centred:run(mazes).value
		assert(calls == 3 and together ~= base.value)
		for i, maze in ipairs(mazes) do assert(math.abs(centred:run(maze).value:sum() - together:at{ batch = i - 1 }) < 1e-5) end

		local first = cache[site]:slice("batch", 0, 1)
		local patched = net:with{ [site] = function() return first end }:run(mazes).value
		assert((patched - base.value:at{ batch = 0 }):norm() < 1e-5)`)
}

func TestARunsFunctionSeesTheWholeBatch(t *testing.T) {
	run(t, `
		local sizes = {}
		nn.impala{}:run(envs.mazes{ n = 300 }, { outputs = false, hooks = { ["*block1.maxpool_out"] = function(x)
			table.insert(sizes, x:size("batch"))
		end } })
		assert(#sizes == 1 and sizes[1] == 300)`)
}

func TestAHookCannotChangeMazesInUse(t *testing.T) {
	run(t, hookSetting+`
		local function efficiency(meddle)
			local view = net:with{ [site] = meddle }
			return agents.evaluate{ policy = view, mazes = mazes, limit = 200 }.efficiency
		end
		local plain = efficiency(function() end)
		assert(plain > 0 and plain == efficiency(function()
			for _, maze in ipairs(mazes) do
				for _, square in ipairs(maze:squares()) do pcall(maze.toggle, maze, square) end
			end
		end))`)
}

func TestAnInterruptedHookLeavesNoTrace(t *testing.T) {
	r, _ := start(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r.state.Register("interrupt", func(*lua.LState) int { cancel(); return 0 })
	err := r.Enter(ctx, hookSetting+`
		while true do pcall(net.run, net, mazes, { hooks = { [site] = function(x) interrupt(); return x * 2 end } }) end`)
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want a cancellation", err)
	}
	if err := r.Enter(t.Context(), `assert(net:run(mazes, { cache = site }).logits == base.logits)`); err != nil {
		t.Error(err)
	}
}
