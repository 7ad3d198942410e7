package agents

import (
	"cmp"
	"context"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn"
)

// ModeFor is the mode of the levels to make for a policy: the one asked for, or
// else its own. A trained maze policy whose file names none gets easy if it
// clearly reads those mazes better. All others get hard.
func ModeFor(policy *nn.Model, asked string, theme *maze.Theme) string {
	// Hooks are left out of it, so that a view gets the levels that its model does.
	if asked == "" && policy.Mode == "" && policy.Theme != "" {
		const clearly = 0.15
		if plain := policy.Bare(); sight(plain, "easy", theme) > sight(plain, "hard", theme)+clearly {
			return "easy"
		}
	}
	return cmp.Or(asked, policy.Mode, "hard")
}

// sight is the share of a policy's steps that do not run into a wall, whatever it is after.
// A blind one scores about a half. It is 0 if the policy cannot be run on such mazes.
func sight(policy *nn.Model, mode string, theme *maze.Theme) float64 {
	levels, err := maze.Many(maze.Options{Mode: mode, RandomMouse: true, Theme: theme}, 256, 0)
	if err != nil {
		return 0
	}
	in, err := Input(policy, levels)
	if err != nil {
		return 0
	}
	out, err := policy.Run(context.Background(), in, nn.RunOptions{})
	if err != nil {
		return 0
	}
	var open, all float64
	for i, level := range levels {
		for m, p := range MovesOf(out.Logits.Floats()[i*envs.Actions:][:envs.Actions]) {
			if to := envs.Move(m).From(level.Mouse()); to != level.Mouse() {
				all += float64(p)
				if level.Open(to) {
					open += float64(p)
				}
			}
		}
	}
	return open / all
}
