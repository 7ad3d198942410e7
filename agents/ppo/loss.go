package ppo

import (
	"context"
	"math"

	"loupe/agents"
	"loupe/envs"
	"loupe/nn"
	"loupe/stats"
)

// lambdaReturns overwrites rewards, which has a row of heads for each step, with
// their TD(lambda) targets. predicted has such a row for each frame. A step that
// the time limit cut short counts on what would have followed, if bootstrap is set.
func (e *experience) lambdaReturns(rewards, predicted []float32, discount, lambda float32, bootstrap bool) {
	heads := len(rewards) / len(e.steps)
	for at := len(e.steps) - 1; at >= 0; at-- {
		s := e.steps[at]
		if s.next == none || s.last && !bootstrap {
			continue
		}
		for k, future := range predicted[int(s.next)*heads:][:heads] {
			if !s.last && (at+1)%e.horizon != 0 {
				future += lambda * (rewards[(at+1)*heads+k] - future)
			}
			rewards[at*heads+k] += discount * future
		}
	}
}

// lesson is an experience made ready to learn from.
type lesson struct {
	*experience
	Settings
	critic *critic
	// targets has a row of heads for each step, in the network's units.
	targets, advantages []float32
	// visits lists the steps taken in each frame.
	visits [][]int32
}

// newLesson divides the rewards by scale, and turns them into targets.
func newLesson(e *experience, s Settings, c *critic, scale float32) *lesson {
	rewards, heads := c.split(e, scale), len(c.names)
	e.lambdaReturns(rewards, e.values, float32(s.Discount), float32(s.Lambda), s.Bootstrap)
	l := &lesson{e, s, c, rewards, make([]float32, len(e.steps)), make([][]int32, len(e.states))}
	var spread moments
	for at, s := range e.steps {
		l.advantages[at] = stats.Dot(c.shares, l.targets[at*heads:]) - stats.Dot(c.shares, e.values[int(s.frame)*heads:])
		l.visits[s.frame] = append(l.visits[s.frame], int32(at))
		spread.add(float64(l.advantages[at]))
	}
	deviation := math.Sqrt(spread.variance()*spread.Count/max(spread.Count-1, 1)) + 1e-8
	for at, a := range l.advantages {
		l.advantages[at] = float32((float64(a) - spread.Mean) / deviation)
	}
	return l
}

// visited lists the frames in which a step was taken.
func (l *lesson) visited() (frames []int32) {
	for frame, visits := range l.visits {
		if len(visits) > 0 {
			frames = append(frames, int32(frame))
		}
	}
	return frames
}

// losses are sums over steps.
type losses struct{ steps, policy, value, entropy, kl, clipped float64 }

func (l *losses) add(m losses) {
	*l = losses{l.steps + m.steps, l.policy + m.policy, l.value + m.value, l.entropy + m.entropy, l.kl + m.kl, l.clipped + m.clipped}
}

// gradient finds that of the mean loss over all the steps taken in some frames.
func (l *lesson) gradient(ctx context.Context, network *nn.Model, frames []int32, grads nn.Gradients) (sum losses, err error) {
	steps, each := 0, make([]losses, len(frames))
	states := make([]envs.State, len(frames))
	for i, frame := range frames {
		steps += len(l.visits[frame])
		states[i] = l.states[frame]
	}
	in, err := agents.Input(network, states)
	if err != nil {
		return sum, err
	}
	_, _, err = network.Gradient(ctx, in, nn.GradientOptions{Weights: grads, Heads: l.heads(), SiteLoss: func(i int, out, grad [][]float32) {
		each[i] = l.score(int(frames[i]), 1/float64(steps), outputsIn(out), outputsIn(grad))
	}})
	for _, part := range each {
		sum.add(part)
	}
	return sum, err
}

// heads names the network's outputs, in the order that outputsIn takes them.
func (l *lesson) heads() []string {
	if l.actor.IsContinuous() {
		return []string{l.actor.Output, agents.Value, l.actor.Spread}
	}
	return []string{l.actor.Output, agents.Value}
}

func outputsIn(heads [][]float32) outputs {
	out := outputs{action: heads[0], value: heads[1]}
	if len(heads) > 2 {
		out.spread = heads[2]
	}
	return out
}

// score is the loss of the steps taken in one frame. Each adds the clipped
// surrogate, half of each head's squared error, and the entropy bonus.
func (l *lesson) score(frame int, weight float64, out, grad outputs) (sum losses) {
	d, heads := newDistribution(l.actor, out, l.logs[frame]), len(out.value)
	for _, at := range l.visits[frame] {
		action, advantage := l.steps[at].action, float64(l.advantages[at])
		logRatio := d.logRatio(action)
		ratio := math.Exp(logRatio)
		free, held := -advantage*ratio, -advantage*min(max(ratio, 1-l.Clip), 1+l.Clip)
		if free >= held {
			d.pull(action, free)
		}
		if math.Abs(ratio-1) > l.Clip {
			sum.clipped++
		}
		sum.policy += max(free, held)
		sum.kl += ratio - 1 - logRatio
		for k, value := range out.value {
			loss, slope := l.valueLoss(float64(value), float64(l.values[frame*heads+k]), float64(l.targets[int(at)*heads+k]))
			sum.value += float64(l.critic.emphases[k]) * loss
			grad.value[k] += l.critic.emphases[k] * float32(weight*l.ValueWeight*slope)
		}
	}
	sum.steps = float64(len(l.visits[frame]))
	sum.entropy = sum.steps * d.entropy()
	d.write(grad, sum.steps*l.Entropy, weight)
	return sum
}

// valueLoss is the worse of a value's error and that of the value held near its old self.
func (s *Settings) valueLoss(value, old, target float64) (loss, slope float64) {
	miss := value - target
	if s.ValueClip > 0 && math.Abs(value-old) > s.ValueClip {
		if held := old + math.Copysign(s.ValueClip, value-old) - target; held*held > miss*miss {
			return held * held / 2, 0
		}
	}
	return miss * miss / 2, miss
}

// moments is Welford's running mean and variance.
type moments struct{ Count, Mean, Squares float64 }

func (m *moments) add(x float64) {
	m.Count++
	before := x - m.Mean
	m.Mean += before / m.Count
	m.Squares += before * (x - m.Mean)
}

func (m *moments) variance() float64 { return m.Squares / max(m.Count, 1) }
