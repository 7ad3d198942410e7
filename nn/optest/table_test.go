package optest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"loupe/nn/linalg"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

type formula = func(x *tensor.Tensor) *tensor.Tensor

func TestEveryOpMatchesItsReferenceAndFiniteDifferences(t *testing.T) {
	for _, name := range tensor.Ops() {
		for i, c := range tensor.Cases(name) {
			t.Run(fmt.Sprint(name, "/", i), func(t *testing.T) {
				if err := CheckOp(c, 1); err != nil {
					t.Error(err)
				}
			})
		}
	}
}

func TestTheCheckFindsAWrongGradient(t *testing.T) {
	x := Draw(rand.New(rand.NewPCG(1, 1)), tensor.Sample{Shape: "a 20"})
	if CheckGradient(x, func(x *tensor.Tensor) *tensor.Tensor {
		return tensor.Add.Of(x, tensor.Mul.Of(x.Detach(), tensor.Scalar(0.01)))
	}) == nil {
		t.Error("a gradient that is 1% short passed")
	}
}

func formulas(axis string) map[string]formula {
	along := []string{axis}
	all := map[string]formula{
		"softmax":     func(x *tensor.Tensor) *tensor.Tensor { return tensor.Must(x.Softmax(axis)) },
		"log softmax": func(x *tensor.Tensor) *tensor.Tensor { return tensor.Must(x.LogSoftmax(axis)) },
		"last":        func(x *tensor.Tensor) *tensor.Tensor { return tensor.Must(tensor.Exp.Of(x).Select(axis, -1)) },
		"take":        func(x *tensor.Tensor) *tensor.Tensor { return tensor.Must(x.Take(axis, []int{0, 0, -1})) },
		"slice":       func(x *tensor.Tensor) *tensor.Tensor { return tensor.Must(x.Slice(axis, 1, x.Size(axis))) },
		"pick":        func(x *tensor.Tensor) *tensor.Tensor { return tensor.Must(x.Pick(axis, []int{1, -1})) },
		"cumsum":      func(x *tensor.Tensor) *tensor.Tensor { return tensor.Do(ops.Cumsum{Axis: axis}, x) },
		"variance":    func(x *tensor.Tensor) *tensor.Tensor { return ops.Variance(x, along, 1) },
		"deviation":   func(x *tensor.Tensor) *tensor.Tensor { return ops.Deviation(x, along, 0) },
		"quantile":    func(x *tensor.Tensor) *tensor.Tensor { return ops.Quantile(x, along, tensor.Scalar(0.3)) },
		"logsumexp":   func(x *tensor.Tensor) *tensor.Tensor { return ops.LogSumExp(x, axis) },
		"cosine":      func(x *tensor.Tensor) *tensor.Tensor { return ops.Cosine(x, ops.Cos.Of(x), axis) },
		"attention": func(x *tensor.Tensor) *tensor.Tensor {
			return ops.Attend(tensor.Do(ops.Pattern{Axis: "position", Feature: "token", Causal: true}, x, x), x, "position")
		},
		"components": func(x *tensor.Tensor) *tensor.Tensor { return linalg.Principal(x, "token", 1).Scores },
		"second order": func(x *tensor.Tensor) *tensor.Tensor {
			_, grads, err := tensor.Grad(func(v []*tensor.Tensor) (*tensor.Tensor, error) {
				return tensor.Tanh.Of(ops.Dot(v[0], tensor.Must(v[0].Select(axis, 0)))), nil
			}, x)
			return tensor.Must(grads[0], err)
		},
	}
	for how := tensor.Sum; how <= tensor.Min; how++ {
		all[fmt.Sprint("reduction ", how)] = func(x *tensor.Tensor) *tensor.Tensor {
			return tensor.Div.Of(how.Of(x, axis), tensor.Add.Of(tensor.Exp.Of(x), how.Of(tensor.Exp.Of(x), x.Axes()...)))
		}
	}
	return all
}

func TestFormulasOnTextsOfMixedLength(t *testing.T) {
	whole := Draw(rand.New(rand.NewPCG(1, 1)), tensor.Sample{Shape: "batch 2, position 4, token 3"})
	ragged := tensor.Must(whole.Like(tensor.Must(tensor.New([]string{"batch", "position"}, []int{2, 4}).Ragged([]int{4, 3}, "position"))))
	for _, axis := range []string{"position", "token"} {
		for name, f := range formulas(axis) {
			t.Run(name+"/"+axis, func(t *testing.T) {
				for _, x := range []*tensor.Tensor{whole, ragged} {
					if err := CheckGradient(x, f); err != nil {
						t.Error(err)
					}
				}
				if strings.HasPrefix(name, "reduction") || name == "pick" || name == "components" { // these read the other text
					return
				}
				alone := tensor.Must(f(tensor.Must(ragged.Slice("batch", 1, 2))).Select("batch", 0))
				if err := Same("the shorter text", tensor.Must(f(ragged).Select("batch", 1)), alone); err != nil {
					t.Error(err)
				}
			})
		}
	}
}

func gradient(t *testing.T, x *tensor.Tensor, f formula) []float32 {
	t.Helper()
	_, grads, err := tensor.Grad(func(v []*tensor.Tensor) (*tensor.Tensor, error) { return f(v[0]), nil }, x)
	if err != nil {
		t.Fatal(err)
	}
	return grads[0].Floats()
}

func TestGradientOfASoftmaxOfRowsFarApart(t *testing.T) {
	x := tensor.Must(tensor.From([]float32{0, 1, 2000, 2001, -3000, 0}, []string{"batch", "action"}, []int{3, 2}))
	got := gradient(t, x, func(x *tensor.Tensor) *tensor.Tensor {
		return tensor.Must(tensor.Must(x.LogSoftmax("action")).Select("action", 0))
	})
	p := 1 / (1 + math.Exp(-1))
	if err := Near("the gradient", got, []float64{p, -p, p, -p, 1, -1}); err != nil {
		t.Error(err)
	}
}

func TestGradientsAtZero(t *testing.T) {
	for name, f := range map[string]formula{
		"norm":      func(x *tensor.Tensor) *tensor.Tensor { return tensor.Norm.Of(x, "a") },
		"deviation": func(x *tensor.Tensor) *tensor.Tensor { return ops.Deviation(x, x.Axes(), 1) },
		"abs":       func(x *tensor.Tensor) *tensor.Tensor { return tensor.Abs.Of(x) },
		"cube":      func(x *tensor.Tensor) *tensor.Tensor { return tensor.Pow.Of(x, tensor.Scalar(3)) },
		"power 0":   func(x *tensor.Tensor) *tensor.Tensor { return tensor.Pow.Of(x, tensor.Scalar(0)) },
	} {
		if got := gradient(t, tensor.New([]string{"a"}, []int{3}), f); !slices.Equal(got, []float32{0, 0, 0}) {
			t.Errorf("%s: got %v, want zeros", name, got)
		}
	}
}

func TestGradientsOfRandomExpressions(t *testing.T) {
	for seed := range uint64(150) {
		x := Draw(rand.New(rand.NewPCG(seed, 0)), tensor.Sample{Shape: "batch 2, feature 3"})
		err := CheckGradient(x, func(x *tensor.Tensor) *tensor.Tensor {
			rng, pool := rand.New(rand.NewPCG(seed, 1)), []*tensor.Tensor{x}
			for range 8 {
				y := []tensor.Function{tensor.Add, tensor.Sub, tensor.Mul}[rng.IntN(3)].Of(pool[len(pool)-1], pool[rng.IntN(len(pool))])
				y = []tensor.Function{tensor.Tanh, tensor.Sigmoid, ops.Cos}[rng.IntN(3)].Of(y)
				if axes := y.Axes(); len(axes) > 0 && rng.IntN(3) == 0 {
					y = tensor.Mean.Of(y, axes[rng.IntN(len(axes))])
				}
				pool = append(pool, y)
			}
			return tensor.Add.Of(pool[len(pool)-1], x)
		})
		if err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
	}
}
