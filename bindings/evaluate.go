package bindings

import (
	"fmt"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/heist"
	"loupe/envs/maze"
	"loupe/nn"
	"loupe/report"
)

func init() { register(evaluatePart) }

var greedyOption = param{"greedy", aFlag, false, "takes the likeliest action, rather than sampling one"}

func evaluatePart() module {
	return module{name: "agents", functions: []function{{
		name: "agents.evaluate",
		options: []param{
			{"policy", anAgent, required, "what to evaluate"},
			{"mazes", levelsOfOneGame, nil, "each is played from where its mouse stands; or heist levels"},
			{"environment", anEnvironment, nil, "in place of mazes, any world that has goals, or its name or file"},
			{"n", whole(1, agents.MaxEpisodes), 1000, "how many of that world's levels"},
			sizeOption, levelsOption,
			{"target", aString, nil, targetHelp + "; by default each level's goal. In an environment, one of its goals, by default the first"},
			greedyOption,
			{"exact", aFlag, false, "takes the expectation over all episodes in each maze, rather than sampling one"},
			{"limit", whole(1, agents.MaxLimit), maze.StepLimit, "the most steps in an episode; in heist, 1000 by default, and in an environment its own"},
			{"seed", aSeed, 0, "for the actions and the intervals"},
		},
		doc: `Plays a policy in mazes, or in any world. Success is the share that reach the target. It flatters, so also read efficiency:
the mean of the shortest path over the steps taken, with failures as 0. A maze whose target is missing or walled off is a failure.
To stay is to keep to the first square until the limit. The result prints as a table.`,
		returns: `{ success, efficiency, n, estimates, random, sizes, episodes }. The estimates are those two scores with intervals.
The first four fields come again in random, for a random walk, and in each entry of sizes, beside a size of maze.
The episodes are a list of { success, efficiency }.
In heist levels there are no sizes, navigator stands beside random, each has a reward, and episodes are { complete, steps, reward }.
In an environment, which need have no planner, steps takes the place of efficiency, ends has the share that ended at each goal, and episodes are { success, steps, ended }`,
		example: `local result = agents.evaluate{ policy = "cheese", mazes = envs.mazes{ n = 10, size = 5 } }
print(result.success, result.efficiency, result.random.efficiency)
print(agents.evaluate{ policy = "heist", environment = "heist", n = 4, greedy = true })`,
		run: evaluate,
	}}}
}

func evaluate(c *call) any {
	update, finish := c.progress("evaluating")
	defer finish()
	policy := get[*nn.Model](c, "policy")
	o := agents.EvaluateOptions{Target: c.text("target"), Exact: c.flag("exact"), Greedy: c.flag("greedy"),
		Limit: givenOr(c, "limit", 0), Seed: c.seed(), Progress: byShare(update)}
	if c.given("mazes") == c.given("environment") {
		c.fail("give either mazes or an environment")
	}
	if c.given("environment") {
		c.refuse("in an environment", "exact")
		return c.evaluateWorld(policy, c.openWorld(policy, o.Target), o)
	}
	c.refuse("with mazes", "n", "size", "levels")
	if heists, ok := get[any](c, "mazes").([]*heist.Level); ok {
		return c.evaluateHeists(policy, heists, o)
	}
	e, err := agents.Evaluate(c.context(), policy, get[[]*maze.Level](c, "mazes"), o)
	c.check(err)
	table := report.Table{Columns: efficiencyColumns, Digits: 3, Rows: [][]any{scoresRow("policy", e.Scores), scoresRow("random walk", e.Random)}}
	for i := 0; i < len(e.BySize) && len(e.BySize) > 1; i++ {
		table.Rows = append(table.Rows, scoresRow(fmt.Sprint("policy, size ", e.BySize[i].Size), e.BySize[i].Scores))
	}
	return printed{table, append(scoresToLua(e.Scores), record{{"random", scoresToLua(e.Random)},
		{"sizes", each(e.BySize, func(s agents.SizeScores) record { return append(record{{"size", s.Size}}, scoresToLua(s.Scores)...) })},
		{"episodes", each(e.Episodes, func(o agents.Outcome) record { return record{{"success", o.Success}, {"efficiency", o.Efficiency}} })}}...)}
}

var efficiencyColumns = []string{"player", "levels", "success", "path efficiency"}

func scoresRow(player string, s agents.Scores) []any {
	return []any{player, float64(s.Mazes), report.Estimate(s.Success), report.Estimate(s.Efficiency)}
}

func scoresToLua(s agents.Scores) record {
	return record{{"success", s.Success.Value}, {"efficiency", s.Efficiency.Value}, {"n", s.Mazes},
		{"estimates", record{{"success", estimateToLua(s.Success)}, {"efficiency", estimateToLua(s.Efficiency)}}}}
}

func (c *call) evaluateHeists(policy *nn.Model, levels []*heist.Level, o agents.EvaluateOptions) any {
	c.refuse(inHeist, "target", "exact")
	e, err := agents.EvaluateHeist(c.context(), policy, levels, o)
	c.check(err)
	scores := func(s agents.HeistScores) record {
		return append(scoresToLua(s.Scores), record{{"reward", estimateToLua(s.Reward)}, {"episodes", each(s.Episodes, func(e agents.HeistEpisode) record {
			return record{{"complete", e.Complete}, {"steps", e.Steps}, {"reward", e.Reward}}
		})}}...)
	}
	table := report.Table{Columns: efficiencyColumns, Digits: 3,
		Rows: [][]any{scoresRow("policy", e.Policy.Scores), scoresRow("navigator", e.Navigator.Scores), scoresRow("random walk", e.Random.Scores)}}
	return printed{table, append(scores(e.Policy), record{{"navigator", scores(e.Navigator)}, {"random", scores(e.Random)}}...)}
}

func (c *call) evaluateWorld(policy *nn.Model, w envs.World, o agents.EvaluateOptions) any {
	quest, own, random, err := agents.EvaluateWorld(c.context(), policy, w, c.int("n"), o)
	c.check(err)
	table := report.Table{Columns: []string{"player", "levels", "reached the " + quest.Goals[0].Name, "steps"}, Digits: 3}
	scores := func(player string, s agents.WorldScores) record {
		table.Rows = append(table.Rows, []any{player, float64(len(s.Episodes)), report.Estimate(s.Success), report.Estimate(s.Steps)})
		var ends record
		for i, share := range s.Ends {
			ends = append(ends, named[any]{quest.Goals[i].Name, estimateToLua(share)})
		}
		return record{{"success", s.Success.Value}, {"steps", s.Steps.Value}, {"n", len(s.Episodes)},
			{"estimates", record{{"success", estimateToLua(s.Success)}, {"steps", estimateToLua(s.Steps)}}}, {"ends", ends},
			{"episodes", each(s.Episodes, func(e *agents.Episode) record {
				return record{{"success", e.Arrived()}, {"steps", len(e.Actions)}, {"ended", endToLua(quest, e)}}
			})}}
	}
	result := append(scores("policy", own), named[any]{"random", scores("random walk", random)})
	return printed{table, result}
}

// endToLua names the goal at which an episode ended, or is false.
func endToLua(quest *agents.Quest, e *agents.Episode) any {
	if end := e.End(); end >= 0 {
		return quest.Goals[end].Name
	}
	return false
}
