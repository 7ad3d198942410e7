package audit

import (
	"loupe/agents"
	"loupe/envs"
	"loupe/nn"
	"loupe/stats"
)

// sides lists the first state of every fork, and then the second of each.
func sides(forks []envs.Fork) []envs.State {
	states := make([]envs.State, 2*len(forks))
	for i, f := range forks {
		states[i], states[len(forks)+i] = f.States[0], f.States[1]
	}
	return states
}

// following is half the shift of probability from one way to the other between a
// fork's states: 1 if the policy always heads for the candidate, 0 if that makes no
// difference, and -1 if the policy always takes the other way.
func following(f envs.Fork, first, second agents.Chances) float64 {
	a, b := f.Toward[0], f.Toward[1]
	return float64((first.Of(a)-first.Of(b))-(second.Of(a)-second.Of(b))) / 2
}

// followings gives each fork's following, from the chances in their sides.
func followings(forks []envs.Fork, chances []agents.Chances) []float64 {
	values := make([]float64, len(forks))
	for i, f := range forks {
		values[i] = following(f, chances[i], chances[len(forks)+i])
	}
	return values
}

func (e *examiner) follow(forks []envs.Fork, o nn.RunOptions) (Estimate, error) {
	chances, err := e.chances(sides(forks), o)
	if err != nil {
		return Estimate{}, err
	}
	return stats.Mean(followings(forks, chances), e.seed), nil
}
