// Package agents is where a network meets a world: it shows mazes to a policy,
// evaluates it and trains it, and holds the bundled policies.
//
// A policy has no memory, so its behaviour in a maze is a Markov chain over the
// mouse's square and facing. No function here changes the levels it is given.
package agents

import (
	"errors"
	"fmt"

	"loupe/envs"
	"loupe/nn"
	"loupe/nn/tensor"
)

func checkLevels(policy *nn.Model, levels []*envs.Level) error {
	if len(levels) == 0 {
		return errors.New("there are no mazes: at least one is needed")
	}
	for _, l := range levels {
		if err := CheckTheme(policy, l.Theme()); err != nil {
			return err
		}
	}
	return nil
}

// CheckTheme refuses a theme that the policy was not trained on.
func CheckTheme(policy *nn.Model, theme *envs.Theme) error {
	if policy.Theme == "" || policy.Theme == theme.Name() {
		return nil
	}
	cure := "leave out assets, and unset LOUPE_PROCGEN_ASSETS"
	if policy.Theme == nn.ForeignTheme {
		cure = "set assets or LOUPE_PROCGEN_ASSETS to the folder of Procgen's sprites, which is data/assets in the procgen Python package"
	}
	return fmt.Errorf(`wrong sprite theme: the policy was trained on %q sprites, and these mazes have %q ones, so its output would be nonsense. `+
		`To match them, %s. To mismatch them on purpose, load it with nn.load(name, { theme = "any" })`, policy.Theme, theme.Name(), cure)
}

// Moves is a probability for each envs.Move.
type Moves [envs.Moves]float32

// MovesOf sums the probabilities of the actions that make each move.
func MovesOf(logits []float32) (moves Moves) {
	var p [envs.Actions]float32
	tensor.Softmax(p[:], logits)
	for action, v := range p {
		moves[envs.MoveOf(action)] += v
	}
	return moves
}
