package agents

import (
	"loupe/envs"
	"loupe/nn"
)

// Input shows levels to a policy. It refuses what Check does.
func Input[S envs.State](policy *nn.Model, levels []S) (nn.Input, error) {
	if err := checkLevels(policy, levels); err != nil {
		return nn.Input{}, err
	}
	return Frames(len(levels), func(i int) S { return levels[i] }), nil
}

// Frames is the pictures of n levels, with no check of their theme. level is
// called concurrently, each time that a picture is drawn.
func Frames[S envs.State](n int, level func(i int) S) nn.Input {
	return nn.Frames(n, func(i int, rgb []byte) { level(i).Render(rgb) })
}
