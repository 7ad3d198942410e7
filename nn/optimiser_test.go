package nn

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
)

// stepped takes two steps with random gradients, and gives one weight's change
// and its gradients.
func stepped(t *testing.T, o OptimiserOptions, name string) (before, after []float32, grads [2][]float32) {
	m, rng := untrained(t), rand.New(rand.NewPCG(1, 1))
	id := slices.IndexFunc(m.Params(), func(p *Param) bool { return p.Name == name })
	opt, err := NewOptimiser(m, o)
	if err != nil {
		t.Fatal(err)
	}
	for step := range grads {
		g := m.NewGradients()
		for i := range g[id] {
			g[id][i] = float32(rng.NormFloat64())
		}
		before, grads[step] = slices.Clone(m.Params()[id].Data), slices.Clone(g[id])
		if err := opt.Step(g, 0.5); err != nil {
			t.Fatal(err)
		}
	}
	return before, m.Params()[id].Data, grads
}

func TestAdamFollowsItsFormula(t *testing.T) {
	before, after, grads := stepped(t, OptimiserOptions{Adam: 0.2, Decay: 0.3}, "fc_policy.bias")
	for i := range before {
		g1, g2 := float64(grads[0][i]), float64(grads[1][i])
		mean, square := (0.09*g1+0.1*g2)/(1-0.81), (0.000999*g1*g1+0.001*g2*g2)/(1-0.999*0.999)
		if want := float64(before[i])*(1-0.03) - 0.1*mean/(math.Sqrt(square)+1e-8); math.Abs(float64(after[i])-want) > 1e-6 {
			t.Errorf("weight %d is %g, want %g", i, after[i], want)
		}
	}
}

// Muon must move each singular value of the momentum through its polynomial,
// and keep the singular vectors.
func TestMuonMatchesASingularValueDecomposition(t *testing.T) {
	before, after, grads := stepped(t, OptimiserOptions{Adam: 1, Muon: 2}, "embedder.block2.conv.weight")
	direction := mat.NewDense(32, 144, nil)
	for i := range before {
		direction.Set(i/144, i%144, 0.95*0.95*float64(grads[0][i])+1.95*float64(grads[1][i]))
	}
	var svd mat.SVD
	var u, v, want mat.Dense
	svd.Factorize(direction, mat.SVDThin)
	svd.UTo(&u)
	svd.VTo(&v)
	values := svd.Values(nil)
	for i := range values {
		s := values[i] / mat.Norm(direction, 2)
		for range 5 {
			s *= 3.4445 - 4.7750*s*s + 2.0315*s*s*s*s
		}
		values[i] = s
	}
	want.Product(&u, mat.NewDiagDense(32, values), v.T())
	for i := range before {
		if got := float64(before[i] - after[i]); math.Abs(got-want.At(i/144, i%144)) > 1e-4 {
			t.Fatalf("weight %d moved by %g, want %g", i, got, want.At(i/144, i%144))
		}
	}
}

func TestClippingAndEpsilon(t *testing.T) {
	before, after, grads := stepped(t, OptimiserOptions{Adam: 0.2, Clip: 0.5, Epsilon: 0.1}, "fc_policy.bias")
	var norms [2]float64
	for step, g := range grads {
		for _, v := range g {
			norms[step] = math.Hypot(norms[step], float64(v))
		}
	}
	for i := range before {
		g1, g2 := 0.5*float64(grads[0][i])/norms[0], 0.5*float64(grads[1][i])/norms[1]
		mean, square := (0.09*g1+0.1*g2)/(1-0.81), (0.000999*g1*g1+0.001*g2*g2)/(1-0.999*0.999)
		if want := float64(before[i]) - 0.1*mean/(math.Sqrt(square)+0.1); math.Abs(float64(after[i])-want) > 1e-6 {
			t.Errorf("weight %d is %g, want %g", i, after[i], want)
		}
	}
}

func TestARestoredOptimiserTakesTheSameStep(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	o, m := OptimiserOptions{Adam: 0.1, Muon: 0.1}, untrained(t)
	first, err := NewOptimiser(m, o)
	check(err)
	check(first.Step(weightsOf(m.Clone()), 1))
	state, err := first.State()
	check(err)
	twin := m.Clone()
	second, err := NewOptimiser(twin, o)
	check(err)
	check(second.Restore(state))
	grads := weightsOf(m.Clone())
	check(first.Step(grads, 1))
	check(second.Step(grads, 1))
	if !slices.EqualFunc(weightsOf(m), weightsOf(twin), slices.Equal) {
		t.Error("the weights differ")
	}
	state.Mean[3] = nil
	if second.Restore(state) == nil {
		t.Error("a state of the wrong size was taken")
	}
}

func weightsOf(m *Model) (all Gradients) {
	for _, p := range m.Params() {
		all = append(all, p.Data)
	}
	return all
}
