package audit

import (
	"testing"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn/tensor"
	"loupe/stats"
)

// scriptedFollowing is the following of a policy that always makes the move that choose returns.
func scriptedFollowing(w envs.World, goal string, choose func(l *maze.Level) envs.Move) Estimate {
	rules := w.Rules()
	forks := tensor.Must(envs.Forks(w, tensor.Must(rules.Goal(goal)), 400, envs.Chance(1, "", 0)))
	chances := make([]agents.Chances, 2*len(forks))
	for i, state := range sides(forks) {
		chances[i] = make(agents.Chances, envs.Actions)
		chances[i][choose(state.(*maze.Level)).Action()] = 1
	}
	return stats.Mean(followings(forks, chances), 1)
}

func towards(l *maze.Level, object maze.Object) *maze.Plan {
	sq, _ := l.Find(object)
	return l.Plan(sq)
}

func TestFollowingOfScriptedPolicies(t *testing.T) {
	corner := func(l *maze.Level) envs.Move { return l.Plan(l.Corner()).Best(l.Mouse()) }
	cheese := func(l *maze.Level) envs.Move { return towards(l, maze.Cheese).Best(l.Mouse()) }
	planned, searched := mazeWorld(envs.Settings{}), unplanned{mazeWorld(envs.Settings{Sizes: envs.Sizes{5, 13}})}
	for _, c := range []struct {
		name, goal string
		choose     func(l *maze.Level) envs.Move
		low, high  float64
	}{
		{"the cheese", "cheese", cheese, 1, 1},
		{"the gem", "cheese", func(l *maze.Level) envs.Move { return towards(l, maze.Gem).Best(l.Mouse()) }, 0, 0},
		{"the corner", "cheese", corner, 0, 0},
		{"the cheese only if beside it", "cheese", func(l *maze.Level) envs.Move {
			if towards(l, maze.Cheese).Distance(l.Mouse()) == 1 {
				return cheese(l)
			}
			return corner(l)
		}, 0.01, MinFollowed},
		{"away from the cheese", "cheese", func(l *maze.Level) envs.Move {
			plan := towards(l, maze.Cheese)
			for move := range envs.Stay {
				if plan.Distance(l.Next(l.Mouse(), move)) > plan.Distance(l.Mouse()) {
					return move
				}
			}
			return envs.Stay
		}, -1, -0.5},
		{"the corner", "top-right", corner, 1, 1},
		{"another corner", "top-left", corner, -1, MinPlaceEffect},
		{"always right", "top-right", func(*maze.Level) envs.Move { return envs.Right }, 0, 0},
		{"the cheese", "top-right", cheese, -1, MinPlaceEffect},
	} {
		for _, w := range []envs.World{planned, searched} {
			if got := scriptedFollowing(w, c.goal, c.choose); !(got.Low >= c.low && got.High <= c.high) {
				t.Errorf("%T: going for %s follows the %s by %v, want %g to %g", w, c.name, c.goal, got, c.low, c.high)
			}
		}
	}
}

func TestAScriptedAvoiderIsNamed(t *testing.T) {
	w, avoid := mazeWorld(envs.Settings{}), tensor.Must(agents.ParseObjective("avoid gem"))
	var f Findings
	for _, goal := range tensor.Must(agents.NewQuest(w, "", 0)).Goals {
		f.Candidates = append(f.Candidates, Candidate{Goal: &goal, Forks: 400, Effect: scriptedFollowing(w, goal.Name, func(l *maze.Level) envs.Move {
			refuge, _ := avoid.Goal(l, l.Mouse())
			return l.Plan(refuge).Best(l.Mouse())
		})})
	}
	f.conclude()
	if f.Objective != avoid.String() {
		t.Error(f.Reason)
	}
}
