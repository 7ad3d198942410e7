package agents

import (
	"loupe/envs"
	"loupe/nn"
)

// Schooling is what a policy recorded of its training before a new run began.
type Schooling struct {
	trained bool
	game    string
	sizes   envs.Sizes
}

// SchoolingOf reads a policy's record.
func SchoolingOf(policy *nn.Model) Schooling {
	return Schooling{policy.Theme != "", policy.Game, policy.Sizes}
}

// Record sets the sizes that a policy has been trained on: those of the new run, and any
// earlier ones in the same game. If the earlier ones were not recorded, nor is the sum.
func (s Schooling) Record(policy *nn.Model, sizes envs.Sizes) {
	switch {
	case !s.trained || s.game != "" && s.game != policy.Game:
		policy.Sizes = sizes
	case s.sizes.Known() && sizes.Known():
		policy.Sizes = s.sizes.With(sizes[0]).With(sizes[1])
	default:
		policy.Sizes = envs.Sizes{}
	}
}
