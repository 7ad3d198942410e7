package agents

import (
	"loupe/envs"
	"loupe/nn/tensor"
)

// ActionMoves has the axes action and move, and is 1 where the action makes the move.
func ActionMoves() *tensor.Tensor {
	t := tensor.New([]string{"action", "move"}, []int{envs.Actions, envs.Moves})
	for action := range envs.Actions {
		t.Floats()[action*envs.Moves+int(envs.MoveOf(action))] = 1
	}
	return t
}
