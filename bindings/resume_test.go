package bindings

import (
	"fmt"
	"strings"
	"testing"
)

// A run that has been resumed from its end calls back for no checkpoint.
func TestPPOResumesOnlyWhatIsUnchanged(t *testing.T) {
	r, _ := start(t)
	const source = aTinyPolicy + `
		local rare, weights, calls = 1, { bonus = 1 }, 0
		local function world(step)
			return envs.define{ limit = 5, actions = { 1, 2 }, colours = { a = { 1, 2, 3 } }, step = step,
				reset = function() return {} end, draw = function() return "a" end }
		end
		local function trains(options)
			local trained = false
			options.policy, options.steps, options.envs, options.resume = options.policy or tiny(), 8, 2, report.path("states")
			options.callback = function() trained = true end
			agents.ppo(options)
			return trained
		end
		local lottery = world(function() return math.random() < 1e-9 and rare or 0 end)
		assert(trains{ environment = lottery } and not trains{ environment = lottery })
		rare = 2
		assert(trains{ environment = lottery } and not trains{ environment = lottery })

		local function bonus() return math.random() < 1e-9 and weights.bonus or 0 end
		assert(trains{ rewards = bonus } and not trains{ rewards = bonus })
		weights.bonus = 2
		assert(trains{ rewards = bonus })

		local function view(hook) return tiny():with{ a_out = hook } end
		assert(trains{} and trains{ policy = view(nn.zero{ channel = 0 }) } and trains{ policy = view(nn.zero{ channel = 1 }) })
		assert(not trains{} and not trains{ policy = view(nn.zero{ channel = 1 }) })

		for _ = 1, 2 do
			calls = 0
			assert(trains{ environment = world(function() calls = calls + 1; return calls / 1000 end) })
			assert(trains{ environment = world(function() return os.time() * 0 end) })
		end`
	if err := r.Run(t.Context(), Script{"test.lua", source}, nil); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"have changed since it began", "it depends on os.time"} {
		if said := fmt.Sprint(r.host.Err.Writer); strings.Count(said, want) != 2 {
			t.Errorf("no %q in %s", want, said)
		}
	}
}
