package credit

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"loupe/nn/tensor"
	"loupe/stats"
)

// oneHot gives thought i concept i alone.
func oneHot(n int) Concepts {
	z := Concepts{make([]float32, n*n), n}
	for i := range n {
		z.Row(i)[i] = 1
	}
	return z
}

func repeat(t *testing.T, a *Assessor, times int, z Concepts, outcomes []float32, thoughts ...int) {
	t.Helper()
	for range times {
		if err := a.Train(z, outcomes, Walk{Thoughts: thoughts, Ended: true}); err != nil {
			t.Fatal(err)
		}
	}
}

func wantWeights(t *testing.T, a *Assessor, want ...float64) {
	t.Helper()
	if !slices.EqualFunc(a.Weights(), want, func(x, y float64) bool { return math.Abs(x-y) < 1e-6 }) {
		t.Errorf("weights %v, want %v", a.Weights(), want)
	}
}

func randomLife(rng *rand.Rand, steps, width int) (z Concepts, outcomes []float32, walk Walk) {
	z, walk.Ended = Concepts{Width: width}, true
	for t := range steps {
		for range width {
			z.Values = append(z.Values, max(0, rng.Float32()*2-1))
		}
		outcomes, walk.Thoughts = append(outcomes, float32(rng.NormFloat64())), append(walk.Thoughts, t)
	}
	return z, outcomes, walk
}

func TestTrainingEqualsTheWrittenRule(t *testing.T) {
	const steps, width, masked = 40, 5, 3
	z, outcomes, walk := randomLife(rand.New(rand.NewPCG(1, 0)), steps, width)
	for _, rule := range []Rule{{Kernel: []float64{1}, Rate: 0.1}, {Kernel: []float64{0.5, 0, 0.3, -0.2}, Rate: 0.1, Discount: 0.9}} {
		e := func(step int) []float64 {
			sum := make([]float64, width)
			for lag, k := range rule.Kernel {
				for i := range sum {
					if step < steps && lag <= step && i != masked {
						sum[i] += k * float64(z.Row(step - lag)[i])
					}
				}
			}
			return sum
		}
		v := make([]float64, width)
		for range 2 {
			for step := range steps {
				surprise := float64(outcomes[step]) + rule.Discount*stats.Dot(v, e(step+1)) - stats.Dot(v, e(step))
				for i, x := range e(step) {
					v[i] += rule.Rate * surprise * x
				}
			}
		}
		a := tensor.Must(NewAssessor(width, rule))
		a.Hide(masked, true)
		repeat(t, a, 2, z, outcomes, walk.Thoughts...)
		wantWeights(t, a, v...)
	}
}

func TestBlocking(t *testing.T) {
	z, outcomes := Concepts{[]float32{1, 0, 1, 1}, 2}, []float32{1, 1}
	blocked := tensor.Must(NewAssessor(2, Rule{Rate: 0.2}))
	control := blocked.Clone()
	repeat(t, blocked, 100, z, outcomes, 0)
	repeat(t, blocked, 100, z, outcomes, 1)
	repeat(t, control, 100, z, outcomes, 1)
	wantWeights(t, blocked, 1, 0)
	wantWeights(t, control, 0.5, 0.5)
}

func TestTDFindsDiscountedValuesAndTheirChain(t *testing.T) {
	a := tensor.Must(NewAssessor(3, Rule{Rate: 0.3, Discount: 0.5, Record: true}))
	repeat(t, a, 200, oneHot(3), []float32{0, 0, -8}, 0, 1, 2)
	wantWeights(t, a, -2, -4, -8)
	if got, want := a.Record().Chain(0), []Link{{0, 1, 1}, {1, 2, 1}, {2, Drive, 1}}; !slices.Equal(got, want) {
		t.Errorf("chain %v, want %v", got, want)
	}
}

func TestAWalkCutShortDoesNotLookLikeAnEnd(t *testing.T) {
	a := tensor.Must(NewAssessor(1, Rule{Rate: 0.5, Discount: 0.5}))
	for range 100 {
		if err := a.Train(oneHot(1), []float32{1}, Walk{Thoughts: []int{0, 0}}); err != nil {
			t.Fatal(err)
		}
	}
	wantWeights(t, a, 2)
}

func TestEntriesSumToTheWeightAndChangeNothing(t *testing.T) {
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 0))
		rule := Rule{Kernel: []float64{rng.Float64(), rng.Float64()}, Rate: 0.05, Discount: rng.Float64()}
		plain := tensor.Must(NewAssessor(6, rule))
		rule.Record = true
		recorded := tensor.Must(NewAssessor(6, rule))
		for range 5 {
			z, outcomes, walk := randomLife(rng, 50, 6)
			painted, weight, hidden := rng.IntN(6), rng.NormFloat64(), rng.IntN(6)
			for _, a := range []*Assessor{plain, recorded} {
				a.Paint(painted, weight)
				a.Hide(hidden, !a.Hidden(hidden))
				repeat(t, a, 1, z, outcomes, walk.Thoughts...)
			}
			repeat(t, recorded.Clone(), 1, z, outcomes, walk.Thoughts...)
		}
		if !slices.Equal(plain.Weights(), recorded.Weights()) {
			t.Fatalf("seed %d: the record changed the weights", seed)
		}
		for concept, weight := range recorded.Weights() {
			for _, entry := range recorded.Record().Entries(concept) {
				weight -= entry.Amount
			}
			if math.Abs(weight) > 1e-12 {
				t.Errorf("seed %d: concept %d has %g that no entry explains", seed, concept, weight)
			}
			if chain := recorded.Record().Chain(concept); len(chain) > 6 {
				t.Errorf("seed %d: the chain goes round: %v", seed, chain)
			}
		}
	}
}

func TestValenceIsTheFallUnderAblation(t *testing.T) {
	a, z := tensor.Must(NewAssessor(3, Rule{})), Concepts{[]float32{2, 1, 0, 0, 1, 0, 4, 0, 0}, 3}
	a.Paint(0, 5)
	a.Paint(1, -1)
	for _, c := range []struct {
		concepts []int
		want     float64
	}{{[]int{0}, 15}, {[]int{0, 1, 0}, 28.0 / 3}, {[]int{2}, 0}} {
		if got := tensor.Must(a.Valence(z, c.concepts)); got != c.want {
			t.Errorf("valence of %v is %g, want %g", c.concepts, got, c.want)
		}
	}
	a.Hide(0, true)
	if got := tensor.Must(a.Assess(z)); !slices.Equal(got, []float32{-1, -1, 0}) || tensor.Must(a.Valence(z, []int{0})) != 0 {
		t.Errorf("a hidden concept still counts: %v", got)
	}
}

func TestRefusals(t *testing.T) {
	a, nan := tensor.Must(NewAssessor(2, Rule{Rate: 1})), float32(math.NaN())
	second := func(_ any, err error) error { return err }
	for want, err := range map[string]error{
		"from 1 to":         second(NewAssessor(0, Rule{})),
		"a record holds":    second(NewAssessor(MaxRecorded+1, Rule{Record: true})),
		"too many":          second(NewAssessor(MaxConcepts, Rule{Kernel: make([]float64, 100)})),
		"rate must":         second(NewAssessor(1, Rule{Rate: -1})),
		"discount must":     second(NewAssessor(1, Rule{Discount: 2})),
		"2 concepts, not 1": a.See([]float32{1}),
		"concept 1 is NaN":  a.See([]float32{0, nan}),
		"outcome is NaN":    second(a.Learn(math.NaN(), nil)),
		"would diverge":     a.Train(Concepts{[]float32{3, 3}, 2}, []float32{1}, Walk{Thoughts: []int{0}}),
		"another world":     a.Train(oneHot(2), []float32{1, 1}, Walk{Thoughts: []int{2}}),
		"outcomes of 1":     a.Train(oneHot(2), []float32{1}, Walk{}),
		"must be finite":    second(a.Assess(Concepts{[]float32{0, nan}, 2})),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	wantWeights(t, a, 0, 0)
}
