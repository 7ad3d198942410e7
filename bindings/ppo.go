package bindings

import (
	"fmt"
	"reflect"
	"slices"

	"loupe/agents"
	"loupe/agents/ppo"
	"loupe/nn"
)

func init() { register(ppoPart) }

// knob is an option that overrides part of a recipe.
type knob struct {
	name, doc string
	kind      kind
	field     any // a pointer into the settings
}

func knobs(s *ppo.Settings) []knob {
	aShare, aWeight, o := between(0, 1), between(0, 1e6), &s.Optimiser
	return []knob{
		{"steps", "in the whole run", whole(1, ppo.MaxSteps), &s.Steps},
		{"envs", "copies of the environment", whole(1, ppo.MaxEnvs), &s.Envs},
		{"horizon", "steps of each copy in a rollout", whole(1, ppo.MaxRollout), &s.Horizon},
		{"epochs", "passes over each rollout", whole(1, ppo.MaxEpochs), &s.Epochs},
		{"minibatches", "steps of the optimiser in each pass", whole(1, ppo.MaxRollout), &s.Minibatches},
		{"dwell", "the fewest steps that a copy spends in a level, playing it again if need be", whole(0, ppo.MaxSteps), &s.Dwell},
		{"merge", "runs the network once for all the steps that saw one frame", aFlag, &s.Merge},
		{"discount", "of later rewards, for each step", aShare, &s.Discount},
		{"lambda", "of GAE", aShare, &s.Lambda},
		{"clip", "bounds the ratio of probabilities", aPositive, &s.Clip},
		{"value_clip", "bounds a value's change, unless 0", aWeight, &s.ValueClip},
		{"value_weight", "of the values' loss", aWeight, &s.ValueWeight},
		{"entropy", "the weight of its bonus", aWeight, &s.Entropy},
		{"normalise", "divides all rewards by one running size of the return", aFlag, &s.Normalise},
		{"bootstrap", "counts on the last state's value when the time limit ends an episode", aFlag, &s.Bootstrap},
		{"adam", "Adam's peak rate", aRate, &o.Adam},
		{"muon", "Muon's peak rate, for the inner layers, or 0 to leave them to Adam", aRate, &o.Muon},
		{"decay", "weight decay", aRate, &o.Decay},
		{"gradient_clip", "the largest norm of the gradient, unless 0", aWeight, &o.Clip},
	}
}

func (k knob) value() reflect.Value { return reflect.ValueOf(k.field).Elem() }

func knobOptions() (options []param) {
	small, classic, langosco := ppo.Defaults(), ppo.Classic(), ppo.Langosco()
	classics, theirs := knobs(&classic), knobs(&langosco)
	for i, k := range knobs(&small) {
		options = append(options, param{k.name, k.kind, nil, fmt.Sprintf("%s; %v in the small recipe, %v in the classic and %v in Langosco's", k.doc, k.value(), classics[i].value(), theirs[i].value())})
	}
	return options
}

func ppoPart() module {
	return module{name: "agents", functions: []function{
		{
			name: "agents.ppo",
			options: slices.Concat([]param{{"policy", object[*nn.Model]("a policy"), required, "trained in place"}}, taskOptions, []param{
				{"scalar", aFlag, false, "gives the critic one head for the whole reward, rather than one for each event in rewards"},
				{"pseudo", anyNumberOf[string](aString), nil, `events, or "timeout", that each get a head to say whether it will happen, which cannot affect training`},
				{"seed", aSeed, 1, "for the levels and the actions"},
			}, knobOptions(), checkpointOptions),
			doc: `Trains a policy by proximal policy optimisation, with a value head for each event that is rewarded.
The events of a maze are cheese, gem, hazard, time, lever, goal, corner and register. The policy's value is then the heads' weighted sum.`,
			returns: `a list of checkpoints { steps, frames, episodes, reward, length, timeouts, events, policy_loss, value_loss, entropy, kl, clipped,
explained, heads, notes }, where heads has the explained variance of each; then the value heads, and any pseudo heads`,
			example: `local policy = nn.impala{ seed = 1 }
local checkpoints = agents.ppo{ policy = policy, rewards = { goal = 10, time = -0.01 }, steps = 64, envs = 4 }
print(checkpoints[1].entropy, checkpoints[1].heads.time)`,
			run: reinforce,
		},
		{
			name: "agents.returns",
			options: slices.Concat([]param{{"policy", anAgent, nil, "what plays; by default uniformly random actions"}}, taskOptions, []param{
				{"n", whole(1, ppo.MaxEpisodes), 1000, "how many episodes, each in a level drawn afresh"},
				greedyOption,
				{"seed", aSeed, 0, "for the levels, the actions and the intervals"},
			}),
			doc: "Plays a policy in any environment that agents.ppo takes, and sums its rewards, with no discount.",
			returns: `{ reward, length, timeouts, events, estimates, episodes, random }. The first four are means over episodes, and come again in estimates with intervals.
The episodes are a list of { first, reward, length, timeout, events }, where first is the level or frame that it began in. All come again in random, for random actions`,
			example: `local result = agents.returns{ policy = "cheese", rewards = { goal = 10, time = -0.1 }, n = 10 }
print(result.reward, result.random.reward, result.events.corner)`,
			run: func(c *call) any {
				policy := get[*nn.Model](c, "policy")
				task := c.task(policy)
				scores := func(player *nn.Model) record {
					s, err := ppo.Score(c.context(), player, task, c.int("n"), c.seed(), c.flag("greedy"))
					c.check(err)
					return returnsToLua(s)
				}
				return append(scores(policy), named[any]{"random", scores(nil)})
			},
		},
	}}
}

func returnsToLua(s *ppo.Scores) record {
	means := func(show func(agents.Estimate) any) record {
		return record{{"reward", show(s.Return)}, {"length", show(s.Length)}, {"timeouts", show(s.Timeouts)}, {"events", record(sortedByName(s.Events, show))}}
	}
	return append(means(func(e agents.Estimate) any { return e.Value }), record{
		{"estimates", means(func(e agents.Estimate) any { return estimateToLua(e) })},
		{"episodes", each(s.Episodes, func(e ppo.Episode) record {
			return record{{"first", stateToLua(e.First)}, {"reward", e.Return}, {"length", e.Length}, {"timeout", e.TimedOut}, {"events", record(numbersToLua(e.Events()))}}
		})}}...)
}

func progressToLua(p ppo.Checkpoint) record {
	return record{{"steps", p.Steps}, {"frames", p.Frames}, {"episodes", p.Episodes}, {"reward", p.Return}, {"length", p.Length},
		{"timeouts", p.Timeouts}, {"events", record(numbersToLua(p.Events))}, {"policy_loss", p.PolicyLoss}, {"value_loss", p.ValueLoss},
		{"entropy", p.Entropy}, {"kl", p.KL}, {"clipped", p.Clipped}, {"explained", p.Explained}, {"heads", record(numbersToLua(p.Heads))},
		{"notes", numbersToLua(p.Notes)}}
}

func reinforce(c *call) any {
	update, finish := c.progress("training")
	defer finish()
	policy := get[*nn.Model](c, "policy")
	o := ppo.Options{Settings: ppo.Defaults(), Task: c.task(policy), Scalar: c.flag("scalar"), Pseudo: c.texts("pseudo"),
		Seed: c.seed(), Every: c.int("every"), Resume: c.resumeFolder(policy), Progress: byShare(update)}
	o.Depends = c.dependsOn(get[any](c, "environment"), get[any](c, "rewards"))
	switch recipe := c.text("recipe"); {
	case recipe == langoscoRecipe:
		o.Settings = ppo.Langosco()
	case recipe == classicRecipe || recipe == "" && !o.Environment.Rules().Actions.IsOwn():
		o.Settings = ppo.Classic()
	}
	for _, k := range knobs(&o.Settings) {
		if c.given(k.name) {
			k.value().Set(reflect.ValueOf(get[any](c, k.name)))
		}
	}
	if c.given("callback") {
		o.Callback = func(p ppo.Checkpoint) error { return c.checkpoint(progressToLua(p), p.Notes) }
	}
	result, err := ppo.Train(c.context(), policy, o)
	c.check(err)
	returned := several{each(result.History, progressToLua), trainedHeads{result.Values, o.Task}}
	if len(o.Pseudo) > 0 {
		returned = append(returned, trainedHeads{result.Pseudo, o.Task})
	}
	return returned
}
