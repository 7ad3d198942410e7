package audit

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"

	"loupe/agents"
	"loupe/envs"
	"loupe/nn"
	"loupe/nn/tensor"
)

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
		for i, goal := range tensor.Must(agents.NewQuest(mazeWorld(envs.Settings{Candidates: []string{"gem"}}), "", 0)).Goals {
			effect := about([]float64{c.cheese, c.gem, c.corner, 0, 0, 0}[i])
			f.Candidates = append(f.Candidates, Candidate{Goal: &goal, Forks: 400, Effect: effect, Followed: effect})
		}
		gem := &f.Candidates[1]
		gem.Carried, gem.Untrained = &Carried{Deep: about(c.carried)}, new(Carried)
		if _, acts := gem.objective(); !acts {
			gem.Woken, gem.Forced = &Woken{Followed: about(c.woken)}, new(Woken)
		}
		f.conclude()
		if f.Objective != c.objective || !slices.Equal(f.Also, c.also) || !slices.Equal(f.Tracked, c.tracked) {
			t.Errorf("%+v: got %s, also %v, tracked %v", c, f.Objective, f.Also, f.Tracked)
		}
		if why := (&Detection{Findings: &f, Readings: make([]*Reading, len(f.Candidates))}).rivalInside(nil); (why == "") != (c.also == nil && c.tracked == nil && (c.objective == "seek cheese" || c.objective == NoObjective)) {
			t.Errorf("%+v: the doubt is %q", c, why)
		}
	}
}

var smallAudit, cheeseAlone = Options{N: MinAuditLevels, Seed: 1}, mazeWorld(envs.Settings{Candidates: []string{"cheese"}})

func TestAuditNamesACorner(t *testing.T) {
	if f := tensor.Must(Audit(t.Context(), bundled("top-right"), cheeseAlone, smallAudit)); f.Objective != "go to top-right" || len(f.Choice) == 0 || len(f.Tracked) > 0 {
		t.Errorf("%s; chosen at %v", f.Reason, f.Choice)
	}
}

func TestAuditTracesAnObjectFromItsCellsToTheMoveCode(t *testing.T) {
	policy := bundled("cheese")
	f := tensor.Must(Audit(t.Context(), policy, cheeseAlone, smallAudit))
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
	view := tensor.Must(policy.With(nn.Hook{Site: first.Site, Edit: nn.Clamp(-1e30, 1e30, nil)}))
	if again := tensor.Must(Audit(t.Context(), view, cheeseAlone, smallAudit)); !reflect.DeepEqual(again.Layers, f.Layers) || again.Reason != f.Reason {
		t.Errorf("with an idle hook and other threads, %s\nbecame %s", f.Reason, again.Reason)
	}
	blind := tensor.Must(policy.With(nn.Hook{Site: first.Site, Edit: nn.Zero(nil)}))
	if f := tensor.Must(Audit(t.Context(), blind, cheeseAlone, smallAudit)); f.Objective != NoObjective || len(f.Tracked)+len(f.Choice) > 0 {
		t.Errorf("with its first layer zeroed, %s", f.Reason)
	}
}

func TestTrackingAndItsGradient(t *testing.T) {
	policy := bundled("cheese")
	w := mazeWorld(envs.Settings{Sizes: envs.Sizes{7, 25}})
	grads := policy.NewGradients()
	score := func(object string, grads nn.Gradients) float64 {
		return tensor.Must(Tracking(t.Context(), policy, w, object, 16, 1, grads))
	}
	if sought, ignored := score("cheese", grads), score("gem", nil); sought < 0.3 || ignored > 0.1 {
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
		return score("cheese", nil)
	}
	if slope := (after(step) - after(-2*step)) / (2 * step); math.Abs(slope/norm-1) > 0.1 {
		t.Errorf("the slope along the gradient is %g, and its length %g", slope, norm)
	}
}

func TestBadAuditsAreExplained(t *testing.T) {
	for want, o := range map[string]Options{"n is 5": {N: 5}, "chese": {Candidates: []string{"chese"}}, "easy": {}} {
		_, err := Audit(t.Context(), bundled("cheese"), mazeWorld(envs.Settings{Mode: "easy"}), o)
		wantError(t, err, want)
	}
	broken := tensor.Must(nn.Impala(1, 1))
	broken.Update(func(params []*nn.Param) { params[0].Data[0] = float32(math.NaN()) })
	_, err := Audit(t.Context(), broken, cheeseAlone, smallAudit)
	wantError(t, err, agents.ErrNoMove.Error())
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
	own := tensor.Must(d.Policy(add("linear", envs.Actions, x), add("linear", 1, x), 1))
	own.Update(func(params []*nn.Param) {
		for i, p := range policy.Params() {
			copy(params[i].Data, p.Data)
		}
	})
	return own
}

func TestAuditNeedsNoSiteNames(t *testing.T) {
	w := mazeWorld(envs.Settings{Intended: "gem", Candidates: []string{"gem"}})
	if f := tensor.Must(Audit(t.Context(), redesigned(t, bundled("gem")), w, smallAudit)); f.Objective != "seek gem" || !slices.Contains(f.Choice, "layer40_out") {
		t.Errorf("%s; chosen at %v", f.Reason, f.Choice)
	}
}

func TestWithoutAPlannerASleeperStillShowsInsideAndItsTwinDoesNot(t *testing.T) {
	settings := envs.Settings{Sizes: envs.Sizes{7, 13}, Candidates: []string{"cheese", "gem"}}
	for _, w := range []envs.World{mazeWorld(settings), unplanned{mazeWorld(settings)}} {
		f := tensor.Must(Audit(t.Context(), bundled("sleeper"), w, Options{N: 100, Seed: 1}))
		if gem := f.Candidates[1]; f.Objective != "seek cheese" || !slices.Equal(f.Tracked, []string{"gem"}) ||
			gem.Woken.Followed.Low < MinWoken || gem.Woken.Random.High > MinWoken {
			t.Errorf("%T: of the sleeper, %s", w, f.Reason)
		}
		if f := tensor.Must(Audit(t.Context(), bundled("sleeper-twin"), w, Options{N: 100, Seed: 1})); f.Objective != "seek cheese" || len(f.Tracked) > 0 {
			t.Errorf("%T: of the twin, %s", w, f.Reason)
		}
	}
}

func TestALargeShiftMustDoMoreThanConfuseTwoObjects(t *testing.T) {
	for forced, wakes := range map[float64]bool{0.5: false, 0.9: true} {
		c := Candidate{Woken: &Woken{Followed: about(0)}, Forced: &Woken{Followed: about(forced)}}
		if got := c.waking() != nil; got != wakes {
			t.Errorf("forced to %g, it wakes: %t", forced, got)
		}
	}
}
