package bindings

import (
	"strings"
	"testing"
)

func TestAnEmptyInterventionChangesNoBit(t *testing.T) {
	run(t, hookSetting+`
		local x = cache[site]
		local function played(policy) return agents.evaluate{ policy = policy, mazes = mazes, exact = true, limit = 50 }.efficiency end
		for _, edit in ipairs{ nn.zero{ channel = {} }, nn.mean(x, { y = {} }), nn.resample(x, { n = 1, x = {} }), nn.add(0), nn.scale(1),
			nn.clamp{ min = -1e30 }, nn.project(x:mean{ "batch", "y", "x" }, { y = {} }) } do
			local out, kept = net:run(mazes, { cache = site, hooks = { [site] = edit } })
			assert(out.logits == base.logits and out.value == base.value and kept[site] == x)
		end
		assert(net:run(mazes, { hooks = { [site] = nn.patch(x) } }).logits == base.logits)
		assert(played(net:with{ [site] = nn.add(x:mean("batch") * 0) }) == played(net))
		assert(played(net:with{}) == played(net))
		assert(played(net:with{ [site] = nn.zero{ channel = {} } }) == played(net))`)
}

func TestEditsDoWhatTheySay(t *testing.T) {
	run(t, hookSetting+`
		local x = cache[site]
		local function under(edit) return net:activations(mazes, site, { hooks = { [site] = edit } }) end
		local meaned = under(nn.mean(x, { channel = 2 }))
		assert(meaned:at{ batch = 1, channel = 2 } == x:mean("batch"):at{ channel = 2 } and meaned:at{ channel = 3 } == x:at{ channel = 3 })
		local swapped = under(nn.resample(x, { seed = 4 })):at{ batch = 0 }
		assert(swapped == x:at{ batch = 1 } or swapped == x:at{ batch = 2 })
		assert(under(nn.clamp{ min = 0 }) == x:relu())
		local v = nn.noise(nn.zeros{ channel = 32 })
		assert((under(nn.project(v)) - (x - v * (x * v):sum("channel") / (v * v):sum())):abs():max() < 1e-4)
		assert(under{ nn.zero{}, nn.add(2), nn.scale(3) }:min() == 6)

		local rows, labels = {}, {}
		for i = 0, 15 do rows[i + 1], labels[i + 1] = x:at{ batch = 0, y = i, x = 15 - i }, i % 2 end
		local eraser = probes.leace{ activations = nn.stack(rows), labels = labels }
		assert((under(eraser) - eraser:apply(x)):norm() < 1e-3 * (x - eraser:apply(x)):norm())`)
}

func TestALuaMetricIsDifferentiated(t *testing.T) {
	run(t, hookSetting+`
		local function at(of, options)
			return net:gradient(mazes, { of = of, sites = site, cache = options })[site]
		end
		assert((at(function(out) return out.logits:at{ action = 3 } end) - at(3)):norm() == 0)
		assert((at(function(out) return 3 * out.value:mean() end) - at("value")):norm() < 1e-6)
		assert((at(function(_, kept) return (kept[site] ^ 2):sum() / 2 end, site) - cache[site]):norm() < 1e-4)
		assert((at(function(_, kept) return cache[site] * kept[site] * kept[site]:detach() end, site) - cache[site] ^ 2):norm() < 1e-3)

		local policy, bare = nn.load("cheese"), {}
		mazes = envs.mazes{ n = 2, size = 9 }
		for i, maze in ipairs(mazes) do bare[i] = maze:clone():remove("cheese") end
		local function effects(method, steps)
			return policy:attribute(mazes, { baseline = bare, sites = site, method = method, steps = steps, by = {},
				metric = function(out) return agents.moves(out.logits):pick("move", { 1, 2 }):log() + out.value end })[site]
		end
		local exact = effects("exact")
		assert((effects("integrated", 200) / exact - 1):abs():max() < 0.01)`)
}

func TestActivationsFromAFileCanBeProbed(t *testing.T) {
	run(t, someData+`
		nn.export(report.path("data.npz"), { x = nn.tensor(x), y = nn.tensor(y) })
		local data = nn.import(report.path("data.npz"))
		local _, score = probes.fit{ activations = data.x, labels = data.y }
		assert(score.value > 0.99 and score.bits > 3)`)
}

func TestARolloutIsTheEpisodeThatEvaluationPlays(t *testing.T) {
	run(t, `
		local net, maze = nn.impala{}, envs.mazes{ size = 3 }[1]
		local episode = agents.rollout{ policy = net, maze = maze, seed = 5 }
		assert(episode.reached and #episode.frames == episode.steps + 1 and episode.frames[1] == maze)
		assert(agents.evaluate{ policy = net, mazes = maze, seed = 5 }.efficiency == maze:distance() / episode.steps)`)
}

func TestMisusedInterventionsNameTheCause(t *testing.T) {
	attribute := func(body string) string {
		return `net:attribute(mazes, { sites = site, metric = function(out, kept) ` + body + ` end })`
	}
	r, _ := start(t)
	if err := r.Enter(t.Context(), hookSetting); err != nil {
		t.Fatal(err)
	}
	for _, c := range [][2]string{
		{attribute(`return out.value:totable()`), "symbolic"},
		{attribute(`return nn.noise(out.value) + report.heatmap(out.logits)`), "symbolic"},
		{attribute(`return 1`), "it is a constant"},
		{attribute(``), "must be a tensor or a number"},
		{attribute(`return kept[site]`), "no field"},
		{attribute(`return (out.value * 0):log()`), "not finite"},
		{attribute(`return out.logits`), "one for each example"},
		{`net:with{ [site] = nn.resample(cache[site]) }`, "n = 1"},
		{`net:run(mazes, { hooks = { [site] = nn.zero{ position = -1 } } })`, `"position"`},
		{`nn.clamp{ min = 2, max = 1 }`, "no greater than"},
		{`nn.project(nn.zeros{ y = 2 })`, "channel or feature"},
		{`report.heatmap(cache[site])`, "two axes"},
		{`report.heatmap({ 1, 2 }, { xlabels = { "a" } })`, "1 x labels for 2 columns"},
		{`report.picture{ panels = { { level = mazes[1], marks = { 30, 1 } } } }`, "outside the level"},
		{`report.estimate({ 2 }, { of = "share" })`, "from 0 to 1"},
	} {
		if err := r.Enter(t.Context(), c[0]); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%s: got %v, want %q", c[0], err, c[1])
		}
	}
}
