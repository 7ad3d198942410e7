package probes

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"loupe/nn"
	"loupe/nn/tensor"
)

// skewed has a label that shifts correlated features, and one constant feature.
func skewed(rows, width int) Data {
	rng := rand.New(rand.NewPCG(1, 2))
	x, y := make([]float32, rows*width), make([]float64, rows)
	for i := range y {
		y[i] = float64(i % 2)
		shared := rng.NormFloat64()
		for j := 1; j < width; j++ {
			x[i*width+j] = float32(5 + float64(j)*(shared+rng.NormFloat64()/2) + 4*y[i]*float64(j%3))
		}
	}
	return Data{Activations: tensor.Must(tensor.From(x, []string{"batch", "feature"}, []int{rows, width})), Labels: [][]float64{y}}
}

func TestLEACELeavesNothingLinearToRead(t *testing.T) {
	data := skewed(2000, 12)
	opposite := make([]float64, 2000)
	for i, v := range data.Labels[0] {
		opposite[i] = 1 - v
	}
	eraser := tensor.Must(FitEraser(Data{Activations: data.Activations, Labels: [][]float64{data.Labels[0], opposite}}))
	control := tensor.Must(eraser.Random(1))
	score := func(e *Eraser) float64 {
		erased := Data{Activations: tensor.Must(e.Apply(data.Activations)), Labels: data.Labels}
		return tensor.Must(Fit(t.Context(), erased, FitOptions{Spec: Spec{Kind: Logistic}})).Score.Value
	}
	if gone, kept := score(eraser), score(control); eraser.Rank() != 1 || control.Rank() != 1 || gone > 0.55 || kept < 0.9 {
		t.Errorf("ranks %d and %d leave accuracies of %.2f and %.2f", eraser.Rank(), control.Rank(), gone, kept)
	}
}

// For one label, LEACE is x - c (cᵀ Σ⁻¹ (x - mean)) / (cᵀ Σ⁻¹ c), where c is the covariance with it.
func TestLEACEMatchesItsClosedForm(t *testing.T) {
	for _, width := range []int{5, 128, 150} { // one block of the factorisation, whole ones, and a ragged one
		matchClosedForm(t, 300, width)
	}
}

func matchClosedForm(t *testing.T, rows, width int) {
	data := skewed(rows, width+1)
	data.Activations = tensor.Must(data.Activations.Slice("feature", 1, width+1))
	x, c := mat.NewDense(rows, width, nil), mat.NewVecDense(width, nil)
	for i, v := range data.Activations.Floats() {
		x.Set(i/width, i%width, float64(v))
	}
	for j := range width {
		c.SetVec(j, stat.Covariance(mat.Col(nil, j, x), data.Labels[0], nil))
	}
	var sigma mat.SymDense
	var in mat.VecDense
	stat.CovarianceMatrix(&sigma, x, nil)
	e := tensor.Must(FitEraser(data))
	for j := range width {
		sigma.SetSym(j, j, sigma.At(j, j)+e.ridge)
	}
	if err := in.SolveVec(&sigma, c); err != nil {
		t.Fatal(err)
	}
	for k := range width * width {
		i, j := k/width, k%width
		if got, want := float64(e.Out.At(0, i)*e.In.At(0, j)), c.AtVec(i)*in.AtVec(j)/mat.Dot(c, &in); math.Abs(got-want) > 1e-5 {
			t.Fatalf("entry %d, %d is %g, want %g", i, j, got, want)
		}
	}
}

func TestAControlTaskShowsMemorising(t *testing.T) {
	c := tensor.Must(FitControlled(t.Context(), skewed(100, 300), FitOptions{Spec: Spec{Penalty: 1e-3}}))
	if c.ControlTraining.Value < 0.9 || c.Control.Value > 0.1 || c.Real.Value < 0.8 || c.Selectivity.Low < 0.5 {
		t.Errorf("got %+v", c)
	}
	if bits := c.Real.Information; math.Abs(bits.Value+math.Log2(1-c.Real.Value)/2) > 1e-9 || !(bits.Low < bits.Value && bits.Value < bits.High) {
		t.Errorf("an R² of %v gives %v bits", c.Real, bits)
	}
}

func TestAGroupsControlLabelsComeFromOneOther(t *testing.T) {
	members := [][]int{{0, 3}, {1}, {2, 4, 5}}
	rows := strangers(members, 1)
	for own, group := range members {
		from := slices.IndexFunc(members, func(m []int) bool { return slices.Contains(m, rows[group[0]]) })
		if from == own || slices.ContainsFunc(group, func(row int) bool { return !slices.Contains(members[from], rows[row]) }) {
			t.Errorf("the rows %v drew %v", members, rows)
		}
	}
}

func TestErasersStayWhereTheVectorsLie(t *testing.T) {
	data := skewed(10, 40) // the vectors span 9 of 40 dimensions
	eraser, x := tensor.Must(FitEraser(data)), nn.MatrixOf(data.Activations.Floats(), 10, 40)
	centred := nn.NewMatrix(9, 40)
	for i := range centred.Data {
		centred.Data[i] = x.Data[i] - eraser.Centre[i%40]
	}
	span := tensor.Must(nn.Span(centred))
	for _, e := range []*Eraser{eraser, tensor.Must(eraser.Random(1))} {
		for _, direction := range []nn.Matrix{e.In, e.Out} {
			inside := nn.NewMatrix(1, span.In.Rows)
			nn.MatMul(inside, direction, span.In.T())
			if share := dot(inside.Data, inside.Data) / dot(direction.Data, direction.Data); share < 0.9999 {
				t.Errorf("only %g of a direction lies in the vectors' span", share)
			}
		}
	}
}
