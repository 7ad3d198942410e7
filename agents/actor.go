package agents

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"loupe/envs"
	"loupe/internal/pick"
	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/stats"
)

// The outputs of an agent, as [nn.Agent] describes them.
const (
	Logits  = "logits"
	QValues = "q"
	Mean    = "mean"
	LogStd  = "log_std"
	Value   = "value"
)

// Actor turns a policy's outputs into a world's actions.
type Actor struct {
	// Policy is nil for a random walk.
	Policy *nn.Model
	envs.Space
	// Output names the logits, values of actions or means, of which there are Width. Spread names the
	// log of the means' deviations, or is empty.
	Output, Spread string
	Width          int

	groups   []envs.ActionSet
	squashed bool
}

// NewActor fits a policy to a world's actions. An output with none of the usual names will do if no other has the right size.
func NewActor(policy *nn.Model, rules *envs.Rules) (*Actor, error) {
	a := &Actor{Policy: policy, Space: rules.Actions, Width: rules.Actions.Outputs(), groups: rules.Choices}
	if policy == nil {
		return a, nil
	}
	out, err := a.findOutput([]int{a.Width, leastOutputs(rules)})
	if err != nil {
		return nil, err
	}
	a.Output, a.Width = out.Name, lenOf(out)
	for _, out := range policy.Outputs() {
		if out.Name == LogStd && a.IsContinuous() && lenOf(out) == a.Width {
			a.Spread = LogStd
		}
	}
	return a, a.checkAgent()
}

// leastOutputs is how many logits or means will do. Where loupe's own actions are dealt to a world's, that is one for each of those.
func leastOutputs(rules *envs.Rules) int {
	if n := len(rules.Choices); rules.Actions.IsOwn() && n > 0 && slices.Equal(rules.Choices, envs.DealtChoices(n)) {
		return n
	}
	return rules.Actions.Outputs()
}

func lenOf(s nn.Site) int { return tensor.Shape{Sizes: s.Shape}.Len() }

func (a *Actor) findOutput(widths []int) (nn.Site, error) {
	usual := []string{Logits, QValues}
	if a.IsContinuous() {
		usual = []string{Mean}
	}
	var fitting []nn.Site
	for _, out := range a.Policy.Outputs() {
		if !slices.Contains(widths, lenOf(out)) {
			continue
		}
		if slices.Contains(usual, out.Name) {
			return out, nil
		}
		if !slices.Contains([]string{Logits, QValues, Mean, LogStd, Value}, out.Name) {
			fitting = append(fitting, out)
		}
	}
	named := slices.ContainsFunc(a.Policy.Outputs(), func(out nn.Site) bool { return slices.Contains([]string{Logits, QValues, Mean}, out.Name) })
	switch {
	case len(fitting) == 0 || named:
		return nn.Site{}, fmt.Errorf("the world has %v, so a policy needs an output %s of %d values, but this network gives %v",
			a.Space, usual[0], widths[len(widths)-1], a.Policy.Outputs())
	case len(fitting) > 1:
		return nn.Site{}, fmt.Errorf("any of the outputs %v could be the actions: name that one %s, as output_names does in torch.onnx.export", fitting, usual[0])
	}
	return fitting[0], nil
}

// checkAgent refuses a policy that says it has other actions than the world's.
func (a *Actor) checkAgent() error {
	agent := a.Policy.Agent()
	if agent == nil || a.IsOwn() {
		return nil
	}
	a.squashed = agent.Squashed
	if own := (envs.Space{Choices: agent.Choices, Low: agent.Low, High: agent.High}); !slices.Equal(own.Choices, a.Choices) || !near(own.Low, a.Low) || !near(own.High, a.High) {
		return fmt.Errorf("the policy was trained with %v, and this world has %v: is a wrapper missing?", own, a.Space)
	}
	return nil
}

func near(a, b []float32) bool {
	return slices.EqualFunc(a, b, func(x, y float32) bool { return math.Abs(float64(x-y)) <= 1e-5*math.Abs(float64(x)) })
}

// Rows gives the policy's output for each example of a run. In a continuous space, the logs of the deviations follow it.
func (a *Actor) Rows(r *nn.Result) (nn.Matrix, error) {
	out := r.Outputs[a.Output].Floats()
	rows := nn.MatrixOf(out, len(out)/a.Width, a.Width)
	if !a.IsContinuous() {
		return rows, nil
	}
	spread := slices.Repeat([]float32{float32(math.Inf(-1))}, len(out))
	if a.Spread != "" {
		spread = r.Outputs[a.Spread].Floats()
	}
	if !nn.Finite(out) || a.Spread != "" && !nn.Finite(spread) {
		return rows, ErrNoMove
	}
	both := nn.NewMatrix(rows.Rows, 2*a.Width)
	for i := range rows.Rows {
		copy(both.Row(i), rows.Row(i))
		copy(both.Row(i)[a.Width:], spread[i*a.Width:][:a.Width])
	}
	return both, nil
}

// Parts has the size of each part of a discrete action.
func (a *Actor) Parts() []int {
	if a.IsOwn() {
		return []int{a.Width}
	}
	return a.Choices
}

// Chances is a probability for each choice, part by part. In a continuous space it is one of [Actor.Rows].
type Chances []float32

// Of sums the chances of some actions.
func (c Chances) Of(actions envs.ActionSet) (sum float32) {
	for action := range actions.All() {
		if action < len(c) {
			sum += c[action]
		}
	}
	return sum
}

// Likeliest gives the first action with the highest chance.
func (c Chances) Likeliest() int { return slices.Index(c, slices.Max(c)) }

// Chances gives those in each example of a run. A policy of Q-values always takes its best action.
func (a *Actor) Chances(r *nn.Result) ([]Chances, error) {
	rows, err := a.Rows(r)
	if err != nil {
		return nil, err
	}
	all, room := make([]Chances, rows.Rows), nn.NewMatrix(rows.Rows, rows.Cols)
	for i := range all {
		all[i] = room.Row(i)
		copy(all[i], rows.Row(i))
		rest := all[i]
		for _, size := range a.Parts() {
			part, best := rest[:size], rest[:size].Likeliest()
			tensor.Softmax(part, part)
			if !stats.Finite(float64(part[0])) {
				return nil, ErrNoMove
			}
			if a.Output == QValues {
				clear(part)
				part[best] = 1
			}
			rest = rest[size:]
		}
	}
	return all, nil
}

// Look gives a policy's chances in some states of a world.
func Look[S envs.State](ctx context.Context, policy *nn.Model, rules *envs.Rules, states []S) ([]Chances, error) {
	a, err := NewActor(policy, rules)
	if err != nil {
		return nil, err
	}
	in, err := Input(policy, states)
	if err != nil {
		return nil, err
	}
	r, err := policy.Run(ctx, in, nn.RunOptions{})
	if err != nil {
		return nil, err
	}
	return a.Chances(r)
}

// Choose samples an action. If rng is nil, it takes the likeliest. A random walk has no chances.
func (a *Actor) Choose(c Chances, rng *rand.Rand) envs.Action {
	switch {
	case a.IsContinuous() && c == nil:
		return a.Uniform(rng)
	case a.IsContinuous():
		return a.Bounded(a.Draw(c, rng))
	case a.IsSimple() && rng == nil:
		return envs.Action{Choice: c.Likeliest()}
	case a.IsSimple():
		return envs.Action{Choice: a.sample(c, rng)}
	}
	values := make([]float32, len(a.Choices))
	for i, size := range a.Choices {
		switch {
		case c == nil:
			values[i] = float32(rng.IntN(size))
		case rng == nil:
			values[i], c = float32(c[:size].Likeliest()), c[size:]
		default:
			values[i], c = float32(pick.Weighted(c[:size], rng.Float32())), c[size:]
		}
	}
	return envs.Action{Values: values}
}

// sample draws one of the groups of actions that do the same, and gives its first.
func (a *Actor) sample(c Chances, rng *rand.Rand) int {
	var even, weights [envs.MostChoices]float32
	if c == nil {
		c = even[:a.Width]
		for action := range c {
			c[action] = 1 / float32(a.Width)
		}
	}
	for i, group := range a.groups {
		weights[i] = c.Of(group)
	}
	return a.groups[pick.Weighted(weights[:len(a.groups)], rng.Float32())].First()
}

// Draw samples a continuous action before it is bounded, from one of [Actor.Rows]. If rng is nil, it gives the mean.
func (a *Actor) Draw(row []float32, rng *rand.Rand) []float32 {
	values := slices.Clone(row[:a.Width])
	for i := 0; i < a.Width && rng != nil; i++ {
		values[i] += float32(rng.NormFloat64() * math.Exp(float64(row[a.Width+i])))
	}
	return values
}

// Bounded squashes or clips what Draw gave.
func (a *Actor) Bounded(drawn []float32) envs.Action {
	values := make([]float32, len(drawn))
	for i, v := range drawn {
		if a.squashed {
			v = a.Low[i] + (float32(math.Tanh(float64(v)))+1)/2*(a.High[i]-a.Low[i])
		}
		values[i] = min(max(v, a.Low[i]), a.High[i])
	}
	return envs.Action{Values: values}
}

// Distance says how far apart two chances are, from 0 to 1. For choices it is the total variation. For continuous
// actions it is the gap between the likeliest, as a share of the range. Both are means over the parts.
func (a *Actor) Distance(x, y Chances) (sum float64) {
	switch {
	case a.IsContinuous():
		x, y = a.Choose(x, nil).Values, a.Choose(y, nil).Values
		for i := range x {
			sum += math.Abs(float64(x[i]-y[i])) / (float64(a.High[i]) - float64(a.Low[i])) / float64(a.Width)
		}
	case a.IsSimple():
		for _, group := range a.groups {
			sum += math.Abs(float64(x.Of(group)-y.Of(group))) / 2
		}
	default:
		for i := range x {
			sum += math.Abs(float64(x[i]-y[i])) / 2 / float64(len(a.Choices))
		}
	}
	return sum
}
