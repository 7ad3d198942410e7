package bindings

import "testing"

func TestRecordedStatesAreThoseOfARunTickByTick(t *testing.T) {
	run(t, refuses+`
		local agent = agents.network{ environment = "tmaze", memory = true, width = 4 }
		local function play(options)
			options.policy, options.environment, options.n, options.cache = agent, "tmaze", 5, { "observation", "lstm.cell", "actor.head_out" }
			return agents.record(options)
		end
		local function same(a, b) return (a - b):abs():max() < 1e-6 end
		local all, state = play{ frames = true, traits = "cue" }
		for row, tick in ipairs(all.tick) do
			local at = { batch = { row - 1 } }
			if tick == 0 then state = nil end
			assert(same(all.cache["lstm.cell"]:at(at), state and state["lstm.cell"] or 0))
			local out = agent:run({ observation = all.cache.observation:at(at) }, { state = state })
			assert(same(out.logits:rename("action", "feature"), all.cache["actor.head_out"]:at(at)))
			assert(all.traits.cue[row] == all.episodes[all.episode[row]].traits.cue)
			state = out.state
		end

		-- Another network makes its own memory of the frames, and so does this one once it has changed.
		local twin = agent:untrained{ seed = 9 }
		local function cells(policy) return select(2, policy:run(all.frames, { cache = "lstm.cell" }))["lstm.cell"] end
		assert(same(cells(twin), agents.record{ policy = twin, environment = "tmaze", n = 5, cache = "lstm.cell" }.cache["lstm.cell"]))
		assert(same(cells(agent), all.cache["lstm.cell"]) and not same(cells(twin), cells(agent)))

		local ends = play{ ticks = { 1, -1 } }
		for i, e in ipairs(all.episodes) do assert(ends.tick[2 * i - 1] == 1 and ends.tick[2 * i] == e.steps - 1 and ends.reward[2 * i] == e.reward) end
		local donor = nn.noise(nn.zeros{ batch = 5, feature = 4 })
		assert(same(play{ patch = { ["lstm.cell"] = donor }, at = 2, ticks = 2 }.cache["lstm.cell"], donor))
		assert(same(play{ patch = { ["lstm.cell"] = donor }, at = 2, ticks = 1 }.cache["lstm.cell"], play{ ticks = 1 }.cache["lstm.cell"]))

		refuses('did you mean "lstm.cell"', play, { patch = { ["lstm.cel"] = donor }, at = 2 })
		refuses("a row for each of the 5 episodes", play, { patch = { ["lstm.cell"] = donor:at{ batch = { 0, 1 } } }, at = 2 })
		refuses("no episode came to tick 9", play, { patch = { ["lstm.cell"] = donor }, at = 9 })
		refuses("no episode was long enough", play, { ticks = 9 })
		refuses("say which world", agents.returns, { policy = agent })
		refuses("the policy reads observation [feature 3], but the world shows", agents.returns, { policy = agent, environment = envs.define{
			actions = { 1, 2 }, reset = function() return {} end, step = function() return 0 end, draw = function() return "." end, colours = { ["."] = { 0, 0, 0 } } } })
		refuses("a policy reads one", agents.evaluate, { policy = agent, mazes = envs.mazes{} })

		agents.ppo{ policy = agent, environment = "tmaze", steps = 64, envs = 4 }
		assert(same(cells(agent), play{}.cache["lstm.cell"]) and not same(cells(agent), all.cache["lstm.cell"]))`)
}

func TestAWorldWithNoGoalsIsBrokenByItsReturn(t *testing.T) {
	run(t, refuses+`
		local world = envs.define{ actions = { 0, 1 }, limit = 4, colours = { ["."] = { 0, 0, 0 } }, draw = function() return "." end,
			reset = function() return { x = 1 } end, observe = function(s) return { x = { s.x } } end,
			step = function(_, action) return action end,
			edits = { lower = function(s) s.x = s.x - 0.6 end, wait = function() end } }
		local function liking(sign)
			return nn.define(function(inputs) return { y = nn.concat({ inputs.x * 0, inputs.x * sign }, "feature") } end, { inputs = { x = { feature = 1 } } })
		end
		local story = trustbreaker.search{ problem = trustbreaker.world{ policy = liking(99), environment = world }, budget = 100, keep = 1 }.breaks[1]
		assert(story.kind == "low return" and #story.steps == 2 and story:verify())
		assert(io.open(story:storyboard{ show = false }):read("*a"):find("it earns too little.*What it does, in one episode.*step 0"))
		assert(trustbreaker.search{ problem = trustbreaker.world{ policy = liking(99), environment = world, reward = 0 }, budget = 100 }.found == 0)
		refuses("no trust to break", trustbreaker.world, { policy = liking(-99), environment = world })`)
}
