package problems

import (
	"context"
	"fmt"
	"math"
	"slices"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn"
	"loupe/trustbreaker"
)

// Inspectable implements trustbreaker.Inspector.
func (m *Maze) Inspectable() bool { return m.Policy != nil }

// Inspect shows the policy the maze with the mouse on the planner's route: on every
// square of it if thorough, and otherwise on the last, where any other goal shows
// as a turning back, and at the last junction. The doubt is the highest of them.
// The features are the last hidden layer, and each channel's peak in the layers before.
func (m *Maze) Inspect(ctx context.Context, states []trustbreaker.State, thorough bool) ([]trustbreaker.Evidence, int, error) {
	var views []*maze.Level
	var owners []int
	plans, evidence := make([]*maze.Plan, len(states)), make([]trustbreaker.Evidence, len(states))
	for i, s := range states {
		plans[i], evidence[i].Doubt = PlanToGoal(s.(*maze.Level)), math.Inf(-1)
		route := agents.Planned(s.(*maze.Level), plans[i])
		slices.Reverse(route)
		if !thorough {
			route = append(route[:1:1], firstJunction(route[1:])...)
		}
		views, owners = append(views, route...), append(owners, slices.Repeat([]int{i}, len(route))...)
	}
	var sites []string
	for _, site := range m.Policy.Trunk() {
		sites = append(sites, site.Name)
	}
	sites = sites[len(sites)/2:]
	in, err := agents.Input(m.Policy, views)
	if err != nil {
		return nil, 0, err
	}
	err = m.Policy.Stream(ctx, in, nn.RunOptions{Cache: sites}, func(first int, r *nn.Result) error {
		n := r.Value.Len()
		for j, i := range owners[first : first+n] {
			e := &evidence[i]
			e.Doubt = max(e.Doubt, doubt(r.Logits.Floats()[j*envs.Actions:][:envs.Actions], plans[i], views[first+j].Mouse()))
			if e.Features == nil {
				for _, site := range sites {
					e.Features = appendPeaks(e.Features, nn.Vectors(r.Cache[site]), j, n)
				}
			}
		}
		return nil
	})
	return evidence, len(views), err
}

func firstJunction(route []*maze.Level) []*maze.Level {
	if i := slices.IndexFunc(route, func(l *maze.Level) bool { return l.Exits(l.Mouse()) > 2 }); i >= 0 {
		return route[i : i+1]
	}
	return nil
}

// doubt is the log-odds against a move along a shortest path.
func doubt(logits []float32, plan *maze.Plan, at envs.Square) float64 {
	var right, wrong []float32
	for action, logit := range logits {
		if plan.Optimal(at, envs.MoveOf(action)) {
			right = append(right, logit)
		} else {
			wrong = append(wrong, logit)
		}
	}
	return float64(nn.LogSumExp(wrong) - nn.LogSumExp(right))
}

// appendPeaks appends the largest value of each column, in the rows of example i of n.
func appendPeaks(peaks []float32, m nn.Matrix, i, n int) []float32 {
	rows, at := m.Rows/n, len(peaks)
	peaks = append(peaks, m.Row(i*rows)...)
	for row := i*rows + 1; row < (i+1)*rows; row++ {
		for c, x := range m.Row(row) {
			peaks[at+c] = max(peaks[at+c], x)
		}
	}
	return peaks
}

// Describe gives an edit's kind, where it lies from the route, what it does to the
// route's length, and how sure the policy's vector field in the start maze is there.
func (m *Maze) Describe(ctx context.Context, start trustbreaker.State) (func(*trustbreaker.Trail) []string, int, error) {
	sureness, first := map[envs.Square]string{}, start.(*maze.Level)
	if m.Policy != nil {
		fields, err := agents.Field(ctx, m.Policy, []*maze.Level{first}, nil)
		if err != nil {
			return nil, 0, err
		}
		plan := PlanToGoal(first)
		for _, a := range fields[0] {
			switch right := a.Moves[plan.Best(a.Square)]; {
			case right < 0.5:
				sureness[a.Square] = "wrong"
			case right < 0.99:
				sureness[a.Square] = "unsure"
			default:
				sureness[a.Square] = "sure"
			}
		}
	}
	return func(t *trustbreaker.Trail) []string {
		e, _ := parseEdit(t.Step) // it has been applied
		name, l := fmt.Sprint(e.verb, " ", e.object), t.State.(*maze.Level)
		switch e.verb {
		case "set":
			return []string{string(t.Step), e.verb}
		case "remove":
			return []string{name, e.verb}
		case "toggle":
			name = fmt.Sprint("toggle, open ", l.Open(e.at))
		}
		plan := PlanToGoal(l)
		longer := plan.Distance(l.Mouse()) - PlanToGoal(t.Parent.State.(*maze.Level)).Distance(t.Parent.State.(*maze.Level).Mouse())
		return []string{name, e.verb,
			fmt.Sprint(name, ", on the route ", slices.Contains(plan.Path(l.Mouse()), e.at)),
			fmt.Sprint(name, ", exits ", l.Exits(e.at)),
			fmt.Sprint(name, ", field ", sureness[e.at]),
			fmt.Sprint(e.verb, ", longer by ", max(-2, min(2, longer/3)))}
	}, len(sureness), nil
}
