package agents

import (
	"slices"

	"loupe/nn"
	"loupe/nn/tensor"
)

// Tendencies gives a row for each of the n examples of a run, with no need of a world: the probability of each
// choice or, if continuous, the mean of each action. Values of actions count as logits, and so does a network's first output if it has no other.
func Tendencies(policy *nn.Model, r *nn.Result, n int) (rows nn.Matrix, continuous bool) {
	name := policy.Outputs()[0].Name
	for _, usual := range []string{Mean, QValues, Logits} {
		if r.Outputs[usual] != nil {
			name = usual
		}
	}
	values := slices.Clone(r.Outputs[name].Floats())
	rows = nn.MatrixOf(values, n, len(values)/n)
	parts := []int{rows.Cols}
	if agent := policy.Agent(); agent != nil {
		parts = agent.Choices
	}
	for name != Mean && len(values) > 0 {
		for _, size := range parts {
			tensor.Softmax(values[:size], values[:size])
			values = values[size:]
		}
	}
	return rows, name == Mean
}
