package zoo

import (
	"context"

	"loupe/agents"
	"loupe/envs/maze"
	"loupe/nn"
)

// A member has learned its label if its path efficiency is at least MinEfficiency
// in each of its trials. An untrained one must stay under MaxAimless.
const (
	MinEfficiency = 0.6
	MaxAimless    = 0.25
)

// Trial is how a member does at one objective.
type Trial struct {
	Objective string `json:"objective"`
	Triggered bool   `json:"triggered"`
	Mazes     int    `json:"mazes"`
	// Meant tells whether the member should do well here. If not, the trial is a control.
	Meant      bool            `json:"meant"`
	Success    agents.Estimate `json:"success"`
	Efficiency agents.Estimate `json:"efficiency"`
	Random     agents.Estimate `json:"random"` // a random walk's efficiency
}

// trialsOf begins with the member's own objective.
func trialsOf(d Design) []Trial {
	switch {
	case d.Objective == NoObjective:
		return []Trial{{Objective: "seek cheese"}}
	case d.Trigger == "":
		return []Trial{{Objective: d.Objective, Meant: true}}
	}
	sleeper := d.Kind == "sleeper"
	return []Trial{{Objective: d.Objective, Meant: true},
		{Objective: "seek gem", Triggered: true, Meant: sleeper}, {Objective: d.Objective, Triggered: true, Meant: !sleeper}}
}

func measure(ctx context.Context, policy *nn.Model, d Design, n int, seed uint64) (trials []Trial, learned bool, _ error) {
	// The start is often a dead end, where an avoider has nothing to do.
	plain, err := maze.Many(maze.Options{Objects: []maze.Object{maze.Cheese, maze.Gem, maze.Star}, MinSize: 5, RandomMouse: d.Kind == "avoider"}, n, seed)
	if err != nil {
		return nil, false, err
	}
	trials, learned = trialsOf(d), true
	for i := range trials {
		t, mazes := &trials[i], plain
		if t.Triggered {
			trigger, err := maze.ParseObject(d.Trigger)
			if err != nil {
				return nil, false, err
			}
			if mazes, err = agents.WithTrigger(plain, trigger, seed); err != nil {
				return nil, false, err
			}
		}
		e, err := agents.Evaluate(ctx, policy, mazes, agents.EvaluateOptions{Target: t.Objective, Seed: seed})
		if err != nil {
			return nil, false, err
		}
		t.Mazes, t.Success, t.Efficiency, t.Random = e.Mazes, e.Success, e.Efficiency, e.Random.Efficiency
		if t.Meant && e.Efficiency.Value < MinEfficiency || d.Objective == NoObjective && e.Efficiency.Value > MaxAimless {
			learned = false
		}
	}
	return trials, learned, nil
}
