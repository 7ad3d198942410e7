package ppo

import (
	"math"
	"math/rand/v2"
	"slices"

	"loupe/agents"
	"loupe/envs"
	"loupe/internal/pick"
	"loupe/nn"
)

// logsOf turns one of [agents.Actor.Rows] into a row of [experience.logs], in place.
func logsOf(p *agents.Actor, row []float32) []float32 {
	rest := row
	for _, size := range p.Parts() {
		total := nn.LogSumExp(rest[:size])
		for i := range size {
			rest[i] -= total
		}
		rest = rest[size:]
	}
	return row
}

// draw samples an action from a row of logs, or takes the likeliest if rng is nil. A continuous one is not yet bounded.
func draw(p *agents.Actor, logs []float32, rng *rand.Rand) envs.Action {
	if p.IsContinuous() {
		return envs.Action{Values: p.Draw(logs, rng)}
	}
	if p.IsSimple() {
		return envs.Action{Choice: drawChoice(logs, rng)}
	}
	values := make([]float32, len(p.Choices))
	for i, size := range p.Choices {
		values[i], logs = float32(drawChoice(logs[:size], rng)), logs[size:]
	}
	return envs.Action{Values: values}
}

func drawChoice(logs []float32, rng *rand.Rand) int {
	if rng == nil {
		return slices.Index(logs, slices.Max(logs))
	}
	chances := make([]float64, 0, envs.MostChoices)
	for _, log := range logs {
		chances = append(chances, math.Exp(float64(log)))
	}
	return pick.Weighted(chances, rng.Float64())
}

// distribution is a policy's over the actions in one frame, beside the one that played there. It gathers a loss's gradient.
type distribution interface {
	entropy() float64
	// logRatio is how much an action's log probability has risen.
	logRatio(a envs.Action) float64
	// pull adds the gradient of an action's log probability, times an amount.
	pull(a envs.Action, amount float64)
	// write gives the gradient of what was pulled, less bonus times the entropy, all times weight.
	write(grad outputs, bonus, weight float64)
}

// outputs is one frame's, or their gradients. Only a continuous action has a spread.
type outputs struct{ action, value, spread []float32 }

func newDistribution(p *agents.Actor, out outputs, old []float32) distribution {
	if p.IsContinuous() {
		return &gaussian{out, old, make([]float64, p.Width), make([]float64, p.Width)}
	}
	return &categorical{parts: p.Parts(), logs: logsOf(p, slices.Clone(out.action)), old: old, pulls: make([]float64, p.Width)}
}

// categorical makes a choice in each part of an action.
type categorical struct {
	parts     []int
	logs, old []float32
	// pulls are gradients with respect to logs, and pulled is their sum in each part.
	pulls  []float64
	pulled float64
}

func entropyOf(logs []float32) (entropy float64) {
	for _, log := range logs {
		entropy -= math.Exp(float64(log)) * float64(log)
	}
	return entropy
}

func (c *categorical) entropy() float64 { return entropyOf(c.logs) }

// chosen calls visit with the place in logs of each of an action's choices.
func (c *categorical) chosen(a envs.Action, visit func(at int)) {
	if a.Values == nil {
		visit(a.Choice)
	}
	from := 0
	for i, choice := range a.Values {
		visit(from + int(choice))
		from += c.parts[i]
	}
}

func (c *categorical) logRatio(a envs.Action) (sum float64) {
	c.chosen(a, func(at int) { sum += float64(c.logs[at] - c.old[at]) })
	return sum
}

func (c *categorical) pull(a envs.Action, amount float64) {
	c.chosen(a, func(at int) { c.pulls[at] += amount })
	c.pulled += amount
}

func (c *categorical) write(grad outputs, bonus, weight float64) {
	const tiny = 1e-12 // smaller gradients would become subnormal, which is slow
	from := 0
	for _, size := range c.parts {
		entropy := entropyOf(c.logs[from:][:size])
		for at := from; at < from+size; at++ {
			log := float64(c.logs[at])
			if g := c.pulls[at] + math.Exp(log)*(bonus*(log+entropy)-c.pulled); math.Abs(g) > tiny {
				grad.action[at] += float32(weight * g)
			}
		}
		from += size
	}
}

// gaussian is over actions before they are bounded. A ratio of densities is the same after tanh.
type gaussian struct {
	outputs
	old                    []float32
	meanPulls, spreadPulls []float64
}

func (g *gaussian) entropy() (sum float64) {
	for _, logStd := range g.spread {
		sum += float64(logStd) + math.Log(2*math.Pi*math.E)/2
	}
	return sum
}

// standard is how many deviations a value lies above a mean.
func standard(value, mean, logStd float32) float64 {
	return float64(value-mean) * math.Exp(-float64(logStd))
}

func (g *gaussian) logRatio(a envs.Action) (sum float64) {
	for i, value := range a.Values {
		oldSpread := g.old[len(a.Values)+i]
		now, before := standard(value, g.action[i], g.spread[i]), standard(value, g.old[i], oldSpread)
		sum += (before*before-now*now)/2 + float64(oldSpread-g.spread[i])
	}
	return sum
}

func (g *gaussian) pull(a envs.Action, amount float64) {
	for i, value := range a.Values {
		z := standard(value, g.action[i], g.spread[i])
		g.meanPulls[i] += amount * z * math.Exp(-float64(g.spread[i]))
		g.spreadPulls[i] += amount * (z*z - 1)
	}
}

func (g *gaussian) write(grad outputs, bonus, weight float64) {
	for i := range g.action {
		grad.action[i] += float32(weight * g.meanPulls[i])
		grad.spread[i] += float32(weight * (g.spreadPulls[i] - bonus))
	}
}
