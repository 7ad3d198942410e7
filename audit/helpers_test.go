package audit

import (
	"strings"
	"testing"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn"
	"loupe/nn/tensor"
)

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one that says %q", err, want)
	}
}

func bundled(name string) *nn.Model { return tensor.Must(agents.Load(name)) }

func mazeWorld(s envs.Settings) envs.World { return tensor.Must(envs.Open(maze.Family, s)) }

func about(v float64) Estimate { return Estimate{Value: v, Low: v - 0.04, High: v + 0.04} }

// unplanned is a world that has lost its planner, and all else that a world written in Lua lacks.
type unplanned struct{ envs.World }

func (w unplanned) Rules() envs.Rules {
	rules := w.World.Rules()
	for i := range rules.Goals {
		rules.Goals[i].Plan, rules.Goals[i].Forks, rules.Goals[i].Where = nil, nil, nil
	}
	return rules
}
