package circuit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/sae"
	"loupe/sae/internal/vec"
)

// Metric is a number for each example, that nodes are judged by.
type Metric struct {
	// Cache lists the sites that Score reads, and Outputs says that it reads logits or values.
	Cache   []string
	Outputs bool
	// Last gives it only each text's last position.
	Last bool
	// Examples, unless 0, is how many examples it is for.
	Examples int
	// Score is an nn.Metric of a run on the examples numbered, which may repeat. It
	// gives a value for each, along the axis batch.
	Score func(examples []int, r *nn.Result, differentiate bool) (value *nn.Tensor, gradient map[string]*nn.Tensor, err error)
}

// Readout is signs[example] (weights·x + bias), where x is the mean of a site's vectors
// over the example's positions. Without signs they are all 1.
func Readout(site string, weights []float32, bias float32, signs []float32) Metric {
	return Metric{Cache: []string{site}, Examples: len(signs), Score: pooled(site, func(example int) ([]float32, float32) {
		if signs == nil {
			return weights, bias
		}
		signed := slices.Clone(weights)
		vec.Scale(signed, signs[example])
		return signed, signs[example] * bias
	})}
}

// Contrast is the logit of each example's right answer less that of its wrong one.
// Answers are a text's next tokens, or a policy's actions.
func Contrast(m *nn.Model, right, wrong []int) (Metric, error) {
	if len(right) != len(wrong) {
		return Metric{}, fmt.Errorf("there are %d right answers and %d wrong ones", len(right), len(wrong))
	}
	n := len(right)
	if rows, biases, ok := m.Unembedding(slices.Concat(right, wrong)); ok { // the other tokens' logits need not be computed
		for i := range n {
			vec.Blend(rows.Row(i), 1, rows.Row(i), -1, rows.Row(n+i))
		}
		return Metric{Cache: []string{nn.FinalSite}, Last: true, Examples: n, Score: pooled(nn.FinalSite, func(i int) ([]float32, float32) {
			return rows.Row(i), biases[i] - biases[n+i]
		})}, nil
	}
	return ofLogits([][]int{right, wrong}, func(i int, logits, grad []float32) float32 {
		grad[right[i]]++
		grad[wrong[i]]--
		return logits[right[i]] - logits[wrong[i]]
	}), nil
}

// Likelihood is the logarithm of the chance of each example's answer.
func Likelihood(answers []int) Metric {
	return ofLogits([][]int{answers}, func(i int, logits, grad []float32) float32 {
		tensor.Softmax(grad, logits)
		vec.Scale(grad, -1)
		grad[answers[i]]++
		return logits[answers[i]] - nn.LogSumExp(logits)
	})
}

// ofLogits makes a metric of score, which also adds its gradient to a row of zeros.
func ofLogits(answers [][]int, score func(example int, logits, grad []float32) float32) Metric {
	return Metric{Outputs: true, Last: true, Examples: len(answers[0]), Score: func(examples []int, r *nn.Result, _ bool) (*nn.Tensor, map[string]*nn.Tensor, error) {
		value, grad := tensor.New([]string{"batch"}, []int{len(examples)}), tensor.New(r.Logits.Axes(), r.Logits.Shape())
		logits, grads := vec.MatrixOf(r.Logits, 1), vec.MatrixOf(grad, 1)
		for i, example := range examples {
			for _, list := range answers {
				if err := tensor.CheckIndex(r.Logits.Axes()[1], list[example], logits.Cols); err != nil {
					return nil, nil, fmt.Errorf("the answer of example %d: %w", example+1, err)
				}
			}
			value.Floats()[i] = score(example, logits.Row(i), grads.Row(i))
		}
		return value, map[string]*nn.Tensor{"logits": grad}, nil
	}}
}

// pooled scores the mean of a site's vectors, with weights and a bias for each example.
func pooled(site string, of func(example int) (weights []float32, bias float32)) func([]int, *nn.Result, bool) (*nn.Tensor, map[string]*nn.Tensor, error) {
	return func(examples []int, r *nn.Result, differentiate bool) (*nn.Tensor, map[string]*nn.Tensor, error) {
		if r.Cache[site] == nil {
			return nil, nil, errors.New("a readout needs one site's whole name, and not a pattern")
		}
		t, outer, err := sae.Place{}.Arranged(r.Cache[site])
		if err != nil {
			return nil, nil, err
		}
		value, grad := tensor.New([]string{"batch"}, []int{len(examples)}), tensor.New(t.Axes(), t.Shape())
		x, grads, lengths := vec.MatrixOf(t, outer), vec.MatrixOf(grad, outer), t.Lengths("position")
		for i, example := range examples {
			weights, bias := of(example)
			if len(weights) != x.Cols {
				return nil, nil, fmt.Errorf("the readout has %d weights, but %s has width %d", len(weights), site, x.Cols)
			}
			count := x.Rows / len(examples)
			first, sum := i*count, 0.0
			if lengths != nil {
				count = lengths[i]
			}
			for row := first; row < first+count; row++ {
				sum += vec.InnerProduct(x.Row(row), weights)
				if differentiate {
					vec.Blend(grads.Row(row), 1/float32(count), weights, 0, weights)
				}
			}
			value.Floats()[i] = float32(sum/float64(count)) + bias
		}
		grad, err = grad.Like(t)
		return value, map[string]*nn.Tensor{site: grad}, err
	}
}

// Answers is the model's own likeliest answer to each example.
func Answers(ctx context.Context, m *nn.Model, examples []sae.Example) (answers []int, err error) {
	in, err := sae.Input(m, examples)
	if err != nil {
		return nil, err
	}
	err = m.Stream(ctx, in, nn.RunOptions{At: []int{-1}}, func(_ int, r *nn.Result) error {
		logits := vec.MatrixOf(r.Logits, 1)
		for i := range logits.Rows {
			if !nn.Finite(logits.Row(i)) {
				return errors.New("the logits hold NaN or infinity")
			}
			answers = append(answers, slices.Index(logits.Row(i), slices.Max(logits.Row(i))))
		}
		return nil
	})
	return answers, err
}
