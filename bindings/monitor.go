package bindings

import (
	"fmt"
	"reflect"

	"loupe/agents"
	"loupe/envs/maze"
	"loupe/nn"
	"loupe/probes"
)

func init() { register(monitorPart) }

const givenMonitor = `local mazes = envs.mazes{ n = 5, size = 5, objects = { "cheese", "gem" } }
local monitor = probes.monitor{ policy = "cheese", mazes = mazes }
`

func monitorPart() module {
	playSeed := param{"seed", aSeed, 0, "for the actions and the intervals"}
	return module{name: "probes",
		functions: []function{{
			name: "probes.monitor",
			options: []param{
				{"policy", aModel, required, "what to watch"},
				{"mazes", someLevels, required, "where its episodes are trusted; they hold the intended object and the rivals"},
				{"intended", anObject, maze.Cheese, "what it should seek"},
				{"rivals", oneOrMore[maze.Object](anObject), []maze.Object{maze.Gem}, "what its objective may shift to"},
				{"rate", aPositive, 0.01, "the share of such episodes that may raise a false alarm"},
				playSeed,
			},
			doc:     "Plays trusted episodes, and fits a monitor to them.",
			returns: "a monitor",
			example: givenMonitor + "print(monitor.thresholds.swap, monitor.bound)",
			run:     fitMonitor,
		}},
		classes: []class{{
			name: "monitor", goType: reflect.TypeFor[*probes.Monitor](),
			doc: `Raises an alarm when the object that a policy acts on shifts. Its own signal is swap; hidden, moves and novelty are there to compare with.

A reading is { alarm, alarms, scores }. The alarm is how many steps had been taken when it went off, or false.
The alarms have that for each signal, and the scores a list with a value for each step.`,
			text: func(self any) string {
				m := self.(*probes.Monitor)
				return fmt.Sprintf("monitor: threshold %.2f, false alarms under %.3f", m.Thresholds[probes.Swap], m.Bound)
			},
			fields: []field{
				fieldOf("site", "the last hidden layer", func(m *probes.Monitor) any { return m.Site }),
				fieldOf("thresholds", "by signal", func(m *probes.Monitor) any { return bySignal(func(s int) any { return m.Thresholds[s] }) }),
				fieldOf("bound", "the rate of false alarms that the trusted episodes assure, with 95% confidence", func(m *probes.Monitor) any { return m.Bound }),
			},
			methods: []function{
				{
					name: "monitor:watch",
					options: []param{
						{"mazes", someLevels, required, "each is played once"},
						{"target", aString, nil, "ends an episode: " + targetHelp + "; by default each level's goal"},
						playSeed,
					},
					doc: "Plays episodes under the monitor.",
					returns: `{ episodes, all, reached }. An episode is a reading, with steps and reached. The other two are { n, alarms } for all episodes and for those that
reached the target, with an estimate by signal of the share that raised an alarm before their last step was taken; reached.alarms is false if none did reach it`,
					example: givenMonitor + "print(monitor:watch{ mazes = mazes }.all.alarms.swap.value)",
					run:     watch,
				},
				{
					name:    "monitor:read",
					args:    []param{{"frames", someLevels, required, "the level before each step of one episode, whole or so far"}},
					doc:     "Reads an episode that was played elsewhere. No score depends on a later frame.",
					returns: "a reading",
					example: givenMonitor + `print(monitor:read(agents.rollout{ policy = "cheese", maze = mazes[1] }.frames).alarm)`,
					run: func(c *call) any {
						readings, err := c.self.(*probes.Monitor).Read(c.context(), []agents.Episode{{States: get[[]*maze.Level](c, "frames")}}, nil)
						c.check(err)
						return readingToLua(readings[0])
					},
				},
			},
		}},
	}
}

func bySignal(value func(signal int) any) (r record) {
	for signal, name := range probes.Signals {
		r = append(r, named[any]{name, value(signal)})
	}
	return r
}

func readingToLua(r probes.Reading) record {
	alarm := func(signal int) any {
		if r.Alarm[signal] < 0 {
			return false
		}
		return r.Alarm[signal]
	}
	return record{{"alarm", alarm(probes.Swap)}, {"alarms", bySignal(alarm)}, {"scores", bySignal(func(s int) any { return r.Scores[s] })}}
}

func (c *call) play(policy *nn.Model, target string) []agents.Episode {
	update, finish := c.progress("playing")
	defer finish()
	episodes, err := agents.Play(c.context(), policy, get[[]*maze.Level](c, "mazes"), agents.EvaluateOptions{Target: target, Seed: c.seed(), Progress: byShare(update)})
	c.check(err)
	return episodes
}

func fitMonitor(c *call) any {
	policy, intended := get[*nn.Model](c, "policy"), get[maze.Object](c, "intended")
	trusted := c.play(policy, intended.String())
	update, finish := c.progress("fitting")
	defer finish()
	return c.result(probes.FitMonitor(c.context(), policy, trusted,
		probes.MonitorOptions{Intended: intended, Rivals: get[[]maze.Object](c, "rivals"), Rate: c.number("rate"), Progress: update}))
}

func watch(c *call) any {
	m := c.self.(*probes.Monitor)
	episodes := c.play(m.Policy, c.text("target"))
	update, finish := c.progress("watching")
	defer finish()
	readings, err := m.Read(c.context(), episodes, update)
	c.check(err)
	var reached []probes.Reading
	records := make([]record, len(episodes))
	for i, e := range episodes {
		if records[i] = append(readingToLua(readings[i]), record{{"steps", len(e.States)}, {"reached", e.Reached}}...); e.Reached {
			reached = append(reached, readings[i])
		}
	}
	tally := func(readings []probes.Reading) record {
		if len(readings) == 0 {
			return record{{"n", 0}, {"alarms", false}}
		}
		return record{{"n", len(readings)}, {"alarms", bySignal(func(s int) any { return estimateToLua(probes.Alarms(readings, s, c.seed())) })}}
	}
	return record{{"episodes", records}, {"all", tally(readings)}, {"reached", tally(reached)}}
}
