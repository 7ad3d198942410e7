package ppo

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"loupe/envs"
	"loupe/nn"
	"loupe/stats"
)

// monitor is the pseudo heads. Each gives the log odds that an event will happen
// before the episode ends. They read copies of the features and have a learning
// rule of their own, so nothing of theirs can reach the policy.
type monitor struct {
	Heads
	events []int // -1 for Timeout
}

func newMonitor(rules envs.Rules, names []string, network *nn.Model) (*monitor, error) {
	layer, err := network.Critic()
	if err != nil {
		return nil, err
	}
	m := &monitor{Heads: Heads{Site: layer.Reads, Names: names, Pseudo: true, Discount: 1, Network: network,
		Weight: nn.NewMatrix(len(names), layer.Weight.Shape[1]), Bias: make([]float32, len(names))}}
	for i, name := range names {
		event, err := eventOf(rules, name)
		if name == Timeout {
			event = -1
		} else if err != nil {
			return nil, fmt.Errorf("%w, and a pseudo head may also watch %s", err, Timeout)
		}
		if slices.Contains(names[:i], name) {
			return nil, fmt.Errorf("there are two pseudo heads for %s: list it once", name)
		}
		m.events = append(m.events, event)
	}
	return m, nil
}

// learn takes each head once through the steps, by normalised gradient descent on its log loss.
func (m *monitor) learn(e *experience, lambda, rate float32, rng *rand.Rand) {
	const peakRate = 0.2
	order, width := rng.Perm(len(e.steps)), m.Weight.Cols
	nn.Parallel(len(m.events), func(k int) {
		targets, weights := m.targets(e, k, lambda), m.Weight.Row(k)
		for _, at := range order {
			x := e.features[int(e.steps[at].frame)*width:][:width]
			size := stats.Dot(x, x) + 1
			change := peakRate * rate * (targets[at] - m.predict(k, x))
			for i, v := range x {
				weights[i] += change / size * v
			}
			m.Bias[k] += change / size
		}
	})
}

// targets gives head k's TD(lambda) target at each step. Its question is settled
// once the event happens, or the episode ends.
func (m *monitor) targets(e *experience, k int, lambda float32) []float32 {
	predicted, targets := make([]float32, len(e.states)), make([]float32, len(e.steps))
	for frame := range predicted {
		predicted[frame] = m.predict(k, e.features[frame*m.Weight.Cols:])
	}
	settled := experience{steps: slices.Clone(e.steps), horizon: e.horizon}
	for at, s := range e.steps {
		if happened(m.events[k], e.eventsAt(at), s.timedOut()) {
			targets[at], settled.steps[at].last = 1, true
		}
	}
	settled.lambdaReturns(targets, predicted, 1, lambda, false)
	return targets
}

func happened(event int, amounts []float32, timedOut bool) bool {
	if event < 0 {
		return timedOut
	}
	return amounts[event] != 0
}
