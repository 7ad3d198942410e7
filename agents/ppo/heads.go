package ppo

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"loupe/envs"
	"loupe/nn"
	"loupe/stats"
)

// unpaidShare stands in for the share of an event that pays nothing, in its head's loss.
const unpaidShare = 0.1

// critic says what the network's values mean. Each head predicts its event's
// discounted sum as if that paid the largest reward, over a scale that all have in
// common. So a head's outputs are no smaller because its event pays little.
type critic struct {
	names []string
	// takes has a row for each head: what it counts each event as. unit is the factor there.
	takes [][]float32
	unit  float32
	// The value is the heads' sum weighted by shares. Their squared errors are weighted
	// by emphases, so that each counts as it does in the value.
	shares, emphases []float32
	rewards          map[string]float64 // of a scalar critic
}

func newCritic(rules envs.Rules, weights []float32, scalar bool) (*critic, error) {
	c := &critic{unit: max(slices.Max(weights), -slices.Min(weights))}
	if c.unit == 0 {
		return nil, errors.New("no event has a reward, so there is nothing to learn")
	}
	if scalar {
		return &critic{[]string{envs.RewardEvent}, [][]float32{weights}, 1, []float32{1}, []float32{1}, rules.Rewards}, nil
	}
	for i, name := range rules.Events {
		if _, ok := rules.Rewards[name]; !ok {
			continue
		}
		takes, share := make([]float32, len(weights)), weights[i]/c.unit
		takes[i] = c.unit
		c.names, c.takes, c.shares = append(c.names, name), append(c.takes, takes), append(c.shares, share)
		share = cmp.Or(share, unpaidShare)
		c.emphases = append(c.emphases, share*share)
	}
	return c, nil
}

// widen gives the network to train: the policy, with the smallest heads that sum to its value.
func (c *critic) widen(policy *nn.Model) (*nn.Model, error) {
	network, err := policy.WithValues(len(c.names))
	if err != nil {
		return nil, err
	}
	narrow, norm := policy.Params(), stats.Dot(c.shares, c.shares)
	network.Update(func(wide []*nn.Param) {
		for _, id := range criticOf(policy) {
			for i := range wide[id].Data {
				n := len(narrow[id].Data)
				wide[id].Data[i] = narrow[id].Data[i%n] * c.shares[i/n] / norm
			}
		}
	})
	return network, nil
}

// fold gives the policy the network's weights, and one value in the reward's units.
func (c *critic) fold(policy, network *nn.Model, scale float32) {
	wide := network.Params()
	policy.Update(func(narrow []*nn.Param) {
		for id, p := range narrow {
			copy(p.Data, wide[id].Data)
		}
		for _, id := range criticOf(policy) {
			clear(narrow[id].Data)
			for i, w := range wide[id].Data {
				n := len(narrow[id].Data)
				narrow[id].Data[i%n] += w * c.shares[i/n] * scale
			}
		}
	})
	policy.Game, policy.Mode, policy.Theme = network.Game, network.Mode, network.Theme
}

// criticOf numbers the parameters of a model that WithValues has accepted.
func criticOf(m *nn.Model) [2]int {
	layer, _ := m.Critic()
	return [2]int{layer.Weight.ID, layer.Bias.ID}
}

// heads copies out the network's values, in the events' own units.
func (c *critic) heads(network *nn.Model, scale float32) *Heads {
	weights, ids := network.Params(), criticOf(network)
	layer, _ := network.Critic()
	h := &Heads{Site: layer.Reads, Names: c.names, Network: network, rewards: c.rewards,
		Weight: nn.MatrixOf(slices.Clone(weights[ids[0]].Data), len(c.names), layer.Weight.Shape[1]), Bias: slices.Clone(weights[ids[1]].Data)}
	for k := range c.names {
		h.Bias[k] *= scale / c.unit
		for i := range h.Weight.Row(k) {
			h.Weight.Row(k)[i] *= scale / c.unit
		}
	}
	return h
}

// split gives the rewards, with a row of heads for each step.
func (c *critic) split(e *experience, scale float32) []float32 {
	rewards := make([]float32, 0, len(e.steps)*len(c.takes))
	for at := range e.steps {
		for _, takes := range c.takes {
			rewards = append(rewards, stats.Dot(takes, e.eventsAt(at))/scale)
		}
	}
	return rewards
}

// scaler follows the size of the discounted return so far in each episode.
type scaler struct {
	Returns []float64 // by player
	Seen    moments
}

func (s *scaler) note(e *experience, weights []float32, discount float64) {
	for at, step := range e.steps {
		sum := &s.Returns[at/e.horizon]
		*sum = discount**sum + float64(stats.Dot(weights, e.eventsAt(at)))
		s.Seen.add(*sum)
		if step.last {
			*sum = 0
		}
	}
}

// scale is the root mean square. The usual standard deviation is much the same
// for rare rewards, but vanishes for steady ones.
func (s *scaler) scale() float32 {
	if size := float32(math.Sqrt(s.Seen.variance() + s.Seen.Mean*s.Seen.Mean)); size > 0 {
		return size
	}
	return 1
}
