package language

import (
	"context"
	"fmt"
	"math"
	"slices"

	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/stats"
)

// Predicting gives the input and options of a run that has a row of logits for each token of some parts, but a text's first.
func Predicting(parts []Part) (texts [][]int, o nn.RunOptions) {
	o = nn.RunOptions{Packed: true, Share: math.MaxInt}
	for _, part := range parts {
		texts, o.Spans = append(texts, part.Tokens[:part.To-1]), append(o.Spans, [2]int{part.firstPredicted() - 1, part.To - 1})
	}
	return texts, o
}

// CrossEntropy sums the loss of the parts' n tokens, and sets grads to the gradient of its mean.
func (m *Model) CrossEntropy(ctx context.Context, parts []Part, grads nn.Gradients) (sum float64, n int, err error) {
	texts, run := Predicting(parts)
	var targets []int
	for _, p := range parts {
		targets = append(targets, p.Tokens[p.firstPredicted():p.To]...)
	}
	n = len(targets)
	if top := slices.Max(targets); top >= m.Transformer().Vocabulary {
		return 0, 0, fmt.Errorf("the tokenizer gives token %d, but the model has %d", top, m.Transformer().Vocabulary)
	}
	if m.OnDevice() {
		sum, err = m.crossEntropyOnDevice(ctx, texts, targets, run, grads)
		return sum, n, err
	}
	losses, share := make([]float32, len(targets)), 1/float32(n)
	_, _, err = m.Gradient(ctx, nn.Tokens(texts), nn.GradientOptions{RunOptions: run, Weights: grads,
		Loss: func(row int, out, grad nn.Row) {
			target := targets[row]
			losses[row] = nn.LogSumExp(out.Logits) - out.Logits[target]
			tensor.Softmax(grad.Logits, out.Logits)
			grad.Logits[target] = 0
			grad.Logits[target] = -float32(Sum(grad.Logits)) // as p - 1 it would lose its digits, and the row would not add up to 0
			for i := range grad.Logits {
				grad.Logits[i] *= share
			}
		}})
	return Sum(losses), n, err
}

// logProbs gives that of one token in each row.
func logProbs(logits, ids *nn.Tensor) *nn.Tensor {
	return tensor.Do(tensor.Gather{Axis: "token"}, tensor.Do(tensor.SoftmaxAlong{Axis: "token", Log: true}, logits), ids)
}

// crossEntropyOnDevice is the same in tensor ops, so that the logits stay where they are.
func (m *Model) crossEntropyOnDevice(ctx context.Context, texts [][]int, targets []int, run nn.RunOptions, grads nn.Gradients) (sum float64, err error) {
	ids := tensor.New([]string{"row"}, []int{len(targets)})
	for row, id := range targets {
		ids.Floats()[row] = float32(id)
	}
	mean := nn.MetricOf(func(r *nn.Result) (*nn.Tensor, error) {
		total := tensor.Sum.Of(logProbs(r.Logits, ids), "row")
		sum = -float64(total.Detach().Floats()[0])
		return tensor.Mul.Of(total, tensor.Scalar(-1/float32(len(targets)))), nil
	})
	_, _, err = m.Gradient(ctx, nn.Tokens(texts), nn.GradientOptions{RunOptions: run, Weights: grads, Metric: mean.Gradient})
	if !stats.Finite(sum) { // which is the cause of any error
		return sum, nil
	}
	return sum, err
}
