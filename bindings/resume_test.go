package bindings

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"loupe/report"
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

// Each search is cut short at its judge's tenth call, or runs to its end and counts them.
func TestASearchResumesOnlyAgainstTheSameJudge(t *testing.T) {
	const source = `
		local depth = %d
		local problem = trustbreaker.problem{ version = %s,
			start = function(random) return random(1000) end, propose = function(_, random) return random(1000) end,
			apply = function(state, step) return state + step end,
			judge = function(state) print("judged") %s return state > depth and "fail" or "pass" end }
		trustbreaker.search{ problem = problem, budget = 20, minimise = false, resume = [[%s]] }`
	for _, c := range []struct {
		version, more string
		depth, calls  int
	}{
		{"nil", "", 1e6, 13}, {"nil", "", 2e6, 22}, {`"1"`, "", 2e6, 22},
		{"nil", "os.time()", 1e6, 22}, {`"1"`, "os.time()", 1e6, 13}, {`"1"`, "os.time()", 2e6, 22},
		{"nil", "depth = depth + 1", 1e6, 22},
	} {
		folder := t.TempDir()
		calls := func(depth, most int) (n int) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			r := New(Host{Err: report.Terminal{Writer: io.Discard}, Getenv: func(string) string { return "" },
				Out: report.Terminal{Writer: onWrite(func() {
					n++
					if n == most {
						cancel()
					}
				})}})
			defer r.Close()
			if err := r.Run(ctx, Script{"test.lua", fmt.Sprintf(source, depth, c.version, c.more, folder)}, nil); err != nil && n != most {
				t.Fatal(err)
			}
			return n
		}
		calls(1e6, 10)
		if got := calls(c.depth, -1); got != c.calls {
			t.Errorf("%+v took %d calls", c, got)
		}
	}
}

type onWrite func()

func (notify onWrite) Write(text []byte) (int, error) {
	notify()
	return len(text), nil
}
