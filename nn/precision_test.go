package nn

import (
	"math"
	"slices"
	"testing"

	"loupe/nn/tensor"
)

// rounded is a copy of m in bfloat16.
func rounded(m *Model) *Model {
	c := m.Clone()
	c.SetPrecision(BFloat16)
	return c
}

// apart is the norm of the difference, as a share of that of want.
func apart(got, want *Tensor) float64 {
	norm := func(t *Tensor) float64 { return math.Sqrt(tensor.Do(tensor.Mul, t, t).Total(tensor.Sum)) }
	return norm(tensor.Do(tensor.Sub, got, want)) / norm(want)
}

func TestBFloat16KeepsWhatRunsPromise(t *testing.T) {
	exact, in := untrained(t), randomFrames(5)
	m := rounded(exact)
	if m.Clone().Precision() != BFloat16 || m.Untrained(2).Precision() != BFloat16 || exact.Precision() != Float32 {
		t.Error("copies should keep the precision, and the original its own")
	}
	zero := RunOptions{Cache: []string{"*"}, Hooks: []Hook{{Site: middle, Edit: Zero(Where{"channel": {3}})}}}
	got, want := run(t, m, in, zero), run(t, exact, in, zero)
	for site, values := range want.Cache {
		if gap := apart(got.Cache[site], values); !(gap < 0.03) {
			t.Errorf("%s is %g from float32's", site, gap)
		}
	}

	plain := run(t, m, in, RunOptions{})
	watched := run(t, m, in, RunOptions{Cache: []string{"*"}, Hooks: []Hook{{Site: middle, Func: func(string, *Tensor) (*Tensor, error) { return nil, nil }}}})
	first := checked(watched.Cache["embedder.block1.conv_in0"].Select("batch", 0))
	if alone := run(t, m, Images(first), RunOptions{}); !same(watched.Logits, plain.Logits) || !slices.Equal(alone.Logits.Floats(), plain.Logits.Floats()[:actions]) {
		t.Error("a frame's bits should depend neither on what is observed nor on its batch")
	}

	gradient := func(m *Model) *Tensor {
		_, gradients, err := m.Gradient(background, in, GradientOptions{Sites: []string{middle}, Loss: func(_ int, _, grad Row) { grad.Value[0] = 1 }})
		return checked(gradients, err)[middle]
	}
	if gap := apart(gradient(m), gradient(exact)); !(gap < 0.35) { // on noise, many ReLUs and pools are nearly tied
		t.Errorf("the gradient is %g from float32's", gap)
	}

	m.SetPrecision(Float32)
	if !same(run(t, m, in, zero).Logits, want.Logits) {
		t.Error("rounding should leave the weights as they were")
	}
}
