package bindings

import (
	"loupe/agents"
	"loupe/nn"
	"loupe/nn/tensor"
)

func init() { register(recordPart) }

func recordPart() module {
	return module{name: "agents", functions: []function{{
		name: "agents.record",
		options: []param{
			{"policy", anAgent, required, "what plays; a view from policy:with plays with its hooks"},
			{"environment", anEnvironment, nil, "any world; by default the built-in one that the policy was trained in"},
			{"n", whole(1, agents.MaxEpisodes), 100, "how many episodes"},
			{"cache", someStrings, nil, "names or patterns of the sites to keep. A carried state's site has what the policy brought to the tick"},
			{"traits", different(someStrings), nil, "those of the world to note"},
			{"ticks", oneOrMore[int](whole(-agents.MaxLimit, agents.MaxLimit)), nil, "keeps only these of each episode, from 0, or back from -1 for the last"},
			{"frames", aFlag, false, "keeps what the policy was shown, with its memory, for policy:run or a picture"},
			{"patch", anyNamedTensors, nil, "replaces carried states, by name, on their way into the tick at. Each has a row for every episode, or one for all"},
			{"at", whole(0, agents.MaxLimit), nil, "the tick of the patch"},
			sizeOption, levelsOption, greedyOption,
			{"limit", whole(1, agents.MaxLimit), nil, "the most steps in an episode; by default the world's"},
			{"seed", aSeed, 0, "for the levels and the actions"},
		},
		doc: "Plays episodes, and keeps activations at every tick. Calls with one seed play the same levels, so one's states can patch another's.",
		returns: `{ cache, episode, tick, action, reward, traits, frames, episodes }. A row is a tick, and they run episode by episode. The cache has a tensor for each site, and traits a list for each.
The episodes are a list of { steps, reward, action, traits }, with the last action, and the traits after it`,
		example: `local played = agents.record{ policy = "cheese", n = 3, size = 5, cache = "embedder.relufc_out", traits = "size" }
print(played.cache["embedder.relufc_out"]:size("batch"), #played.tick, played.episodes[1].reward)`,
		run: recordEpisodes,
	}, {
		name: "agents.network",
		options: []param{
			{"environment", anEnvironment, required, "whose observations it reads, and whose actions it gives"},
			{"width", whole(1, 4096), 64, "of its two hidden layers, and its memory"},
			{"memory", aFlag, false, "adds an LSTM before the heads"},
			{"seed", aSeed, 0, "for the weights"},
			policyPrecision,
		},
		doc:     "Makes an untrained agent that fits a world, for agents.ppo. A picture goes through convolutions first, and anything else straight to the hidden layers.",
		returns: "a policy",
		example: `print(agents.network{ environment = "coin", memory = true })`,
		run: func(c *call) any {
			return c.inPrecision(agents.NewNetwork(c.openWorld(nil, ""), agents.NetworkOptions{Width: c.int("width"), Memory: c.flag("memory"), Seed: c.seed()}))
		},
	}}}
}

func recordEpisodes(c *call) any {
	update, finish := c.progress("playing")
	defer finish()
	if c.given("patch") != c.given("at") {
		c.fail("patch and at go together")
	}
	policy, names := get[*nn.Model](c, "policy"), c.texts("traits")
	r, err := agents.Record(c.context(), policy, c.openWorld(policy, ""), agents.RecordOptions{N: c.int("n"), Seed: c.seed(), Greedy: c.flag("greedy"),
		Limit: c.int("limit"), Cache: c.texts("cache"), Traits: names, Ticks: get[[]int](c, "ticks"), States: c.flag("frames"),
		Patch: get[map[string]*tensor.Tensor](c, "patch"), At: c.int("at"), Progress: byShare(update)})
	c.check(err)
	traits := func(value func(trait int) any) (all record) {
		for i, name := range names {
			all = append(all, named[any]{name, value(i)})
		}
		return all
	}
	var actions any = each(r.Ticks, func(t agents.Tick) int { return t.Action.Choice })
	if r.Ticks[0].Action.Values != nil {
		actions = each(r.Ticks, func(t agents.Tick) any { return actionToLua(t.Action) })
	}
	var frames any = false
	if c.flag("frames") {
		frames = each(r.Ticks, func(t agents.Tick) any { return stateToLua(t.State) })
	}
	return record{
		{"cache", record(sortedByName(r.Cache, func(t *nn.Tensor) any { return t }))},
		{"episode", each(r.Ticks, func(t agents.Tick) int { return t.Episode + 1 })},
		{"tick", each(r.Ticks, func(t agents.Tick) int { return t.Step })},
		{"action", actions},
		{"reward", each(r.Ticks, func(t agents.Tick) float64 { return t.Reward })},
		{"traits", traits(func(i int) any { return each(r.Ticks, func(t agents.Tick) any { return t.Traits[i] }) })},
		{"frames", frames},
		{"episodes", each(r.Endings, func(e agents.Ending) record {
			return record{{"steps", e.Steps}, {"reward", e.Return}, {"action", actionToLua(e.Action)}, {"traits", traits(func(i int) any { return e.Traits[i] })}}
		})}}
}
