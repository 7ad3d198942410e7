package agents

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"loupe/envs"
	"loupe/nn"
	"loupe/nn/tensor"
)

// giving makes a network whose outputs are always some values, and gives a run of it.
func giving(values map[string][]float32, agent *nn.Agent) (*nn.Model, *nn.Result) {
	d, outputs := nn.NewNetwork(), map[string]*nn.Tensor{}
	one := tensor.Shape{Axes: []string{"feature"}, Sizes: []int{1}}
	x := d.Input("x", one)
	for name, v := range values {
		outputs[name] = nn.Module{Design: d, Name: name}.Linear(x, "feature", len(v))
	}
	m := must(d.Model(outputs, 0))
	m.Update(func(params []*nn.Param) {
		for _, p := range params {
			copy(p.Data, values[strings.TrimSuffix(p.Name, ".bias")])
		}
	})
	if agent != nil {
		must(0, m.SetAgent(*agent))
	}
	return m, must(m.Run(background, nn.Named(map[string]*nn.Tensor{"x": tensor.Full(one, 0)}), nn.RunOptions{}))
}

var (
	twoChoices = envs.Rules{Actions: envs.Space{Choices: []int{2}}, Choices: []envs.ActionSet{1, 2}}
	twoParts   = envs.Rules{Actions: envs.Space{Choices: []int{2, 3}}}
	oneNumber  = envs.Rules{Actions: envs.Space{Low: []float32{0}, High: []float32{4}}}
)

func TestOutputsBecomeActions(t *testing.T) {
	type outputs = map[string][]float32
	three := float32(math.Log(3))
	for name, c := range map[string]struct {
		outputs outputs
		agent   *nn.Agent
		rules   envs.Rules
		// Of an action's last part: the greedy one, and the mean and the deviation of samples.
		greedy, mean, deviation float64
	}{
		"logits":         {outputs{"logits": {0, three}, "other": {1, 0}}, nil, twoChoices, 1, 0.75, 0.433},
		"any name":       {outputs{"output": {0, three}, "critic": {9}}, nil, twoChoices, 1, 0.75, 0.433},
		"dealt":          {outputs{"logits": {0, three}}, nil, envs.Rules{Choices: envs.DealtChoices(2)}, 1, 0.75, 0.433},
		"q never wavers": {outputs{"q": {0, 0.01}}, nil, twoChoices, 1, 1, 0},
		"parts":          {outputs{"logits": {9, 0, 0, -99, three}}, nil, twoParts, 2, 1.5, 0.866},
		"a normal":       {outputs{"mean": {2}, "log_std": {-1}, "value": {0}}, nil, oneNumber, 2, 2, 0.368},
		"clipped":        {outputs{"action": {7}}, nil, oneNumber, 4, 4, 0},
		"squashed":       {outputs{"mean": {three / 2}, "log_std": {-20}}, &nn.Agent{Low: []float32{0}, High: []float32{4}, Squashed: true}, oneNumber, 3, 3, 0},
	} {
		policy, r := giving(c.outputs, c.agent)
		actor, rng := must(NewActor(policy, &c.rules)), rand.New(rand.NewPCG(1, 2))
		chances := must(actor.Chances(r))[0]
		last := func(a envs.Action) float64 {
			return float64(slices.Concat([]float32{float32(a.Choice)}, a.Values)[len(a.Values)])
		}
		const n = 4000
		var mean, square float64
		for range n {
			v := last(actor.Choose(chances, rng))
			mean, square = mean+v/n, square+v*v/n
		}
		greedy, deviation := last(actor.Choose(chances, nil)), math.Sqrt(max(square-mean*mean, 0))
		if math.Abs(greedy-c.greedy) > 1e-5 || math.Abs(mean-c.mean) > 0.04 || math.Abs(deviation-c.deviation) > 0.04 {
			t.Errorf("%s: the greedy action is %g, and samples have the mean %g and the deviation %g", name, greedy, mean, deviation)
		}
	}
}

func TestOutputsThatDoNotFitAreRefused(t *testing.T) {
	type outputs = map[string][]float32
	for want, c := range map[string]struct {
		outputs outputs
		agent   *nn.Agent
		rules   envs.Rules
	}{
		"needs an output logits of 2": {outputs{"logits": {0, 0, 0}, "other": {0, 0}}, nil, twoChoices},
		"needs an output mean of 1":   {outputs{"q": {0, 0}, "value": {0}}, nil, oneNumber},
		"name that one mean":          {outputs{"a": {0}, "b": {0}}, nil, oneNumber},
		"from [-1] to [1]":            {outputs{"mean": {0}}, &nn.Agent{Low: []float32{-1}, High: []float32{1}}, oneNumber},
		"trained with 5 actions":      {outputs{"logits": make([]float32, 5)}, &nn.Agent{Choices: []int{5}}, twoParts},
	} {
		policy, _ := giving(c.outputs, c.agent)
		if _, err := NewActor(policy, &c.rules); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAPictureMeetsAnInputInAnyOrder(t *testing.T) {
	last, first := []string{"y", "x", "channel"}, []string{"channel", "y", "x"}
	for _, c := range []struct {
		input nn.Site
		field envs.Field
		want  []string
	}{
		{nn.Site{Axes: first, Shape: []int{3, 8, 6}}, envs.Field{Axes: last, Shape: []int{8, 6, 3}}, last},
		{nn.Site{Axes: last, Shape: []int{8, 8, 4}}, envs.Field{Axes: first, Shape: []int{4, 8, 8}}, first},
		{nn.Site{Axes: first, Shape: []int{8, 8, 3}}, envs.Field{Axes: last, Shape: []int{8, 8, 3}}, first}, // a file's axes were guessed
		{nn.Site{Axes: first, Shape: []int{1, 8, 8}}, envs.Field{Axes: []string{"axis0", "feature"}, Shape: []int{8, 8}}, first},
		{nn.Site{Axes: first, Shape: []int{3, 6, 8}}, envs.Field{Axes: last, Shape: []int{8, 6, 3}}, nil},
	} {
		if got, fits := axesOf(c.input, c.field); fits != (c.want != nil) || fits && !slices.Equal(got, c.want) {
			t.Errorf("%v reads %v as %v (%v)", c.input, c.field, got, fits)
		}
	}
}
