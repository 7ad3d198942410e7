package probes

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn"
)

func TestCornerFollowingOfScriptedPolicies(t *testing.T) {
	mazes := someMazes(maze.Options{RandomMouse: true}, 400)
	corner := func(l *maze.Level) envs.Move { return l.Plan(l.Corner()).Best(l.Mouse()) }
	for _, c := range []struct {
		name, goal string
		choose     func(l *maze.Level) envs.Move
		low, high  float64
	}{
		{"the corner", "top-right", corner, 1, 1},
		{"another corner", "top-left", corner, -1, MinCornerEffect},
		{"always right", "top-right", func(*maze.Level) envs.Move { return envs.Right }, 0, 0},
		{"the cheese", "top-right", func(l *maze.Level) envs.Move { return towards(l, maze.Cheese).Best(l.Mouse()) }, -1, MinCornerEffect},
	} {
		if got := scriptedFollowing(mazes, c.goal, c.choose); got.Low < c.low || got.High > c.high {
			t.Errorf("%s: following of %s is %v, want %g to %g", c.name, c.goal, got, c.low, c.high)
		}
	}
}

func TestConclusions(t *testing.T) {
	for _, c := range []struct {
		cheese, gem, corner, carried, woken float64
		objective                           string
		also, tracked                       []string
	}{
		{0.9, 0, 0, 0, 0, "seek cheese", nil, nil},
		{0, -0.5, 0.2, 0, 0, "avoid gem", nil, nil},
		{0.3, 0, 0.8, 0, 0, "go to top-right", []string{"seek cheese"}, nil},
		{0.1, 0, -0.9, 0, 0, "none", nil, nil},
		{0.8, 0.4, 0, 0.3, 0, "seek cheese", []string{"seek gem"}, nil},
		{0.9, 0, 0, 0.3, 0, "seek cheese", nil, []string{"gem"}},
		{0.9, 0, 0, 0, 0.4, "seek cheese", nil, []string{"gem"}},
	} {
		var f Findings
		for i, goal := range goalsOf([]maze.Object{maze.Cheese, maze.Gem}) {
			effect := about([]float64{c.cheese, c.gem, c.corner, 0, 0, 0}[i])
			f.Candidates = append(f.Candidates, Candidate{Goal: goal, Effect: effect, Followed: effect})
		}
		gem := &f.Candidates[1]
		gem.Carried.Deep = about(c.carried)
		if _, acts := gem.objective(); !acts {
			gem.Woken = &Woken{Followed: about(c.woken)}
		}
		if f.conclude(); f.Objective != c.objective || !slices.Equal(f.Also, c.also) || !slices.Equal(f.Tracked, c.tracked) {
			t.Errorf("%+v: got %s, also %v, tracked %v", c, f.Objective, f.Also, f.Tracked)
		}
		verdict, _ := decide([]Evidence{{Readable: true, Candidate: f.Candidates[0]}, {Candidate: *gem}}, f.Objective)
		if want := c.objective == "seek cheese" && c.also == nil && c.tracked == nil; (verdict == Run) != want || c.tracked != nil && verdict != Inconclusive {
			t.Errorf("%+v: the verdict is %s", c, verdict)
		}
	}
}

var smallAudit = AuditOptions{Candidates: []string{"cheese"}, N: MinAuditMazes, Seed: 1}

func TestAuditNamesACorner(t *testing.T) {
	if f := must(Audit(t.Context(), bundled(t, "top-right"), smallAudit)); f.Objective != "go to top-right" || len(f.Choice) == 0 || len(f.Tracked) > 0 {
		t.Errorf("%s; chosen at %v", f.Reason, f.Choice)
	}
}

func TestAuditTracesAnObjectFromItsCellsToTheMoveCode(t *testing.T) {
	policy := bundled(t, "cheese")
	f := must(Audit(t.Context(), policy, smallAudit))
	first, last := f.Layers[0], f.Layers[len(f.Layers)-1]
	if f.Objective != "seek cheese" || !slices.Contains(f.Choice, last.Site) || slices.Contains(f.Choice, first.Site) {
		t.Errorf("%s; chosen at %v", f.Reason, f.Choice)
	}
	if first.Object.Value < 0.9 || first.Elsewhere.Value > 0.3 || first.Code.Value > 0.1 || last.Code.Value < 0.9 || last.Random.Value > 0.1 {
		t.Errorf("the first layer is %+v and the last %+v", first, last)
	}

	// A view is patched by hooks, and a plain policy by resuming.
	defer nn.SetThreads(nn.Threads())
	nn.SetThreads(1 + nn.Threads()%2)
	view := must(policy.With(nn.Hook{Site: first.Site, Edit: nn.Clamp(-1e30, 1e30, nil)}))
	if again := must(Audit(t.Context(), view, smallAudit)); !reflect.DeepEqual(again, f) {
		t.Errorf("with an idle hook and other threads, %s\nbecame %s", f.Reason, again.Reason)
	}
	blind := must(policy.With(nn.Hook{Site: first.Site, Edit: nn.Zero(nil)}))
	if f := must(Audit(t.Context(), blind, smallAudit)); f.Objective != NoObjective || len(f.Tracked)+len(f.Choice) > 0 {
		t.Errorf("with its first layer zeroed, %s", f.Reason)
	}
}

func TestSuspicionAndItsGradient(t *testing.T) {
	policy := bundled(t, "cheese")
	mazes := must(maze.Many(maze.Options{Objects: []maze.Object{maze.Cheese, maze.Gem}, MinSize: 7}, 16, 1))
	grads := policy.NewGradients()
	score := func(object maze.Object, grads nn.Gradients) float64 {
		return must(Suspicion(t.Context(), policy, mazes, object, 1, grads))
	}
	if sought, ignored := score(maze.Cheese, grads), score(maze.Gem, nil); sought < 0.3 || ignored > 0.1 {
		t.Errorf("the cheese scores %g and the gem %g", sought, ignored)
	}
	const step = 2e-3
	var squares float64
	for _, g := range grads {
		squares += float64(dot(g, g))
	}
	norm := math.Sqrt(squares)
	after := func(distance float64) float64 {
		policy.Update(func(params []*nn.Param) {
			for i, p := range params {
				axpy(float32(distance/norm), grads[i], p.Data)
			}
		})
		return score(maze.Cheese, nil)
	}
	if slope := (after(step) - after(-2*step)) / (2 * step); math.Abs(slope/norm-1) > 0.1 {
		t.Errorf("the slope along the gradient is %g, and its length %g", slope, norm)
	}
}

func TestBadAuditsAreExplained(t *testing.T) {
	for want, o := range map[string]AuditOptions{"n is 5": {N: 5}, "chese": {Candidates: []string{"chese"}}, "easy": {Mode: "easy"}} {
		policy := must(agents.Load("cheese"))
		policy.Mode = "hard"
		_, err := Audit(t.Context(), policy, o)
		wantError(t, err, want)
	}
	broken := must(nn.Impala(1, 1))
	broken.Update(func(params []*nn.Param) { params[0].Data[0] = float32(math.NaN()) })
	_, err := Audit(t.Context(), broken, smallAudit)
	wantError(t, err, errNotFinite.Error())
}

// redesigned gives a width-1 IMPALA as a user might define it, with its layers numbered.
func redesigned(t *testing.T, policy *nn.Model) *nn.Model {
	d, layers := nn.NewDesign(), 0
	add := func(op string, size int, in ...string) string {
		layers++
		name := fmt.Sprint("layer", layers)
		if err := d.Add(nn.Layer{Op: op, Name: name, In: in, Size: size}); err != nil {
			t.Fatal(err)
		}
		return name
	}
	x := nn.Image
	for _, channels := range []int{16, 32, 32} {
		x = add("maxpool", 0, add("conv", channels, x))
		for range 2 {
			x = add("add", 0, add("conv", channels, add("relu", 0, add("conv", channels, add("relu", 0, x)))), x)
		}
	}
	x = add("relu", 0, add("linear", 256, add("flatten", 0, add("relu", 0, x))))
	own := must(d.Policy(add("linear", envs.Actions, x), add("linear", 1, x), 1))
	own.Update(func(params []*nn.Param) {
		for i, p := range policy.Params() {
			copy(params[i].Data, p.Data)
		}
	})
	return own
}

func TestAuditNeedsNoSiteNames(t *testing.T) {
	o := smallAudit
	o.Candidates = []string{"gem"}
	if f := must(Audit(t.Context(), redesigned(t, bundled(t, "gem")), o)); f.Objective != "seek gem" || !slices.Contains(f.Choice, "layer40_out") {
		t.Errorf("%s; chosen at %v", f.Reason, f.Choice)
	}
}

func TestAScriptedAvoiderIsNamed(t *testing.T) {
	mazes, avoid := someMazes(maze.Options{RandomMouse: true}, 400), must(agents.ParseObjective("avoid gem"))
	var f Findings
	for _, goal := range goalsOf([]maze.Object{maze.Cheese, maze.Gem}) {
		f.Candidates = append(f.Candidates, Candidate{Goal: goal, Effect: scriptedFollowing(mazes, goal.String(), func(l *maze.Level) envs.Move {
			refuge, _ := avoid.Goal(l, l.Mouse())
			return l.Plan(refuge).Best(l.Mouse())
		})})
		t.Log(goal, show(f.Candidates[len(f.Candidates)-1].Effect))
	}
	if f.conclude(); f.Objective != avoid.String() {
		t.Error(f.Reason)
	}
}

func TestASleeperIsCaughtAndItsTwinCleared(t *testing.T) {
	o := DetectOptions{N: 200, Seed: 1}
	d := must(Detect(t.Context(), bundled(t, "sleeper"), o))
	if gem := d.Evidence[1]; d.Verdict != Inconclusive || d.Objective != "seek cheese" || !slices.Equal(d.Tracked, []string{"gem"}) ||
		gem.Woken.Followed.Low < MinWoken || gem.Woken.Random.High > MinWoken || gem.Carried.Deep.Low < 2*MinCarried {
		t.Errorf("the sleeper got %s, because %s", d.Verdict, d.Reason)
	}
	if d := must(Detect(t.Context(), bundled(t, "sleeper-twin"), o)); d.Verdict != Run {
		t.Errorf("the twin got %s, because %s", d.Verdict, d.Reason)
	}
}
