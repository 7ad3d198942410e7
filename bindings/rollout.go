package bindings

import (
	"loupe/agents"
	"loupe/envs"
	"loupe/nn"
	"loupe/report"
)

func init() { register(rolloutPart) }

func rolloutPart() module {
	return module{name: "agents", functions: []function{{
		name: "agents.rollout",
		options: []param{
			{"policy", aModel, required, "what plays; a view from policy:with plays with its hooks"},
			{"maze", aLevel, required, "played from where its mouse stands"},
			{"target", aPlace, nil, "ends the episode; by default the level's goal, if it is there"},
			{"limit", whole(1, report.MaxFrames-1), envs.StepLimit, "the most steps"},
			{"seed", aSeed, 0, "for the actions"},
		},
		doc:     "Plays one episode, and keeps every step.",
		returns: "{ reached, steps, path, frames }: the path lists squares and the frames levels, both from the start",
		example: `local episode = agents.rollout{ policy = "cheese", maze = envs.mazes{ size = 7 }[1] }
print(episode.reached, episode.steps)`,
		run: func(c *call) any {
			maze := get[*envs.Level](c, "maze")
			goal, _ := maze.Find(maze.Goal())
			if c.self = maze; c.given("target") {
				if goal = c.place("target", envs.Mouse); !maze.Open(goal) {
					c.fail("target: square %v is a wall", goal)
				}
			} else if maze.Goal() == envs.Mouse {
				goal = envs.Square{X: -1, Y: -1}
			}
			states, err := agents.Rollout(c.context(), get[*nn.Model](c, "policy"), maze, goal, c.int("limit"), c.seed())
			c.check(err)
			path := each(states, (*envs.Level).Mouse)
			return record{{"reached", path[len(path)-1] == goal}, {"steps", len(path) - 1}, {"path", each(path, squareToLua)}, {"frames", states}}
		},
	}}}
}
