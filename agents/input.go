package agents

import (
	"loupe/envs"
	"loupe/nn"
)

// Input shows levels to a policy. It refuses sprites that the policy was not
// trained on, unless its Theme has been cleared.
func Input(policy *nn.Model, levels []*envs.Level) (nn.Input, error) {
	if err := checkLevels(policy, levels); err != nil {
		return nn.Input{}, err
	}
	return Frames(len(levels), func(i int) *envs.Level { return levels[i] }), nil
}

// Frames is the pictures of n levels, with no check of their theme. level is
// called concurrently, each time that a picture is drawn.
func Frames(n int, level func(i int) *envs.Level) nn.Input {
	return nn.Frames(n, func(i int, rgb []byte) { level(i).Render(rgb) })
}
