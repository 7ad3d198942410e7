package ppo

import (
	"context"

	"gonum.org/v1/gonum/blas/blas32"

	"loupe/agents"
	"loupe/envs"
	"loupe/nn"
)

// gradientThroughTime is [lesson.gradient] for a network with memory, over all the steps of some players. Each starts from the
// memory that it had in play, and the gradient goes back to there or to its episode's start.
func (l *lesson) gradientThroughTime(ctx context.Context, network *nn.Model, players []int32, grads nn.Gradients) (sum losses, err error) {
	inputs, err := l.unroll(ctx, network, players)
	if err != nil {
		return sum, err
	}
	heads, states := l.heads(), []string{}
	own := len(heads)
	for _, site := range network.States() {
		heads, states = append(heads, nn.NextState(site.Name)), append(states, site.Name)
	}
	for _, g := range grads {
		clear(g)
	}
	part, each := network.NewGradients(), make([]losses, len(players))
	var later [][]float32 // for each state, the gradient at the step after
	for t := l.horizon - 1; t >= 0; t-- {
		loss := func(i int, out, grad [][]float32) {
			s := l.steps[int(players[i])*l.horizon+t]
			each[i].add(l.score(int(s.frame), 1/float64(len(players)*l.horizon), outputsIn(out[:own]), outputsIn(grad[:own])))
			for k := 0; k < len(later) && !s.last; k++ {
				addTo(grad[own+k], later[k][i*len(grad[own+k]):])
			}
		}
		_, atStates, err := network.Gradient(ctx, inputs[t], nn.GradientOptions{Weights: part, Sites: states, Heads: heads, SiteLoss: loss})
		if err != nil {
			return sum, err
		}
		later = later[:0]
		for _, name := range states {
			later = append(later, nn.Vectors(atStates[name]).Data)
		}
		for id := range grads {
			addTo(grads[id], part[id])
		}
	}
	for _, one := range each {
		sum.add(one)
	}
	return sum, nil
}

func addTo(sum, x []float32) { blas32.Implementation().Saxpy(len(sum), 1, x, 1, sum, 1) }

// unroll gives the input of each step, with the memory that the network's present weights bring to it.
func (l *lesson) unroll(ctx context.Context, network *nn.Model, players []int32) (inputs []nn.Input, _ error) {
	var memories []agents.Memory
	for t := range l.horizon {
		states := make([]envs.State, len(players))
		for i, player := range players {
			at := int(player)*l.horizon + t
			states[i] = l.states[l.steps[at].frame]
			if t > 0 && !l.steps[at-1].last {
				states[i] = agents.WithMemory(envs.Present(states[i]), memories[i])
			}
		}
		in, err := agents.Input(network, states)
		if err != nil {
			return nil, err
		}
		r, err := network.Run(ctx, in, nn.RunOptions{})
		if err != nil {
			return nil, err
		}
		inputs, memories = append(inputs, in), agents.Memories(network, r)
	}
	return inputs, nil
}
