package probes

import (
	"encoding/json"
	"math"
	"os"
	"slices"
	"testing"

	"loupe/internal/pick"
	"loupe/nn"
	"loupe/nn/tensor"
)

const trainRows, testRows = 300, 1000

// synthetic mirrors testdata/reference.py. Its arithmetic is exact.
func synthetic(features int) Data {
	const rows, causes = trainRows + testRows, 6
	state := uint64(features)
	uniform := func(rows, cols int) nn.Matrix {
		m := nn.NewMatrix(rows, cols)
		for i := range m.Data {
			state = state*6364136223846793005 + 1442695040888963407
			m.Data[i] = float32(state>>54)/512 - 1
		}
		return m
	}
	mixing, cause, x, noise := uniform(features, causes), uniform(rows, causes), uniform(rows, features), uniform(rows, 2)
	labels := [][]float64{make([]float64, rows), make([]float64, rows)}
	for i := range rows {
		for j, v := range x.Row(i) {
			x.Row(i)[j] = max(dot(cause.Row(i), mixing.Row(j))+2*v, 0) * float32(math.Pow(4, float64(j%7-3)))
		}
		for k := range labels {
			labels[k][i] = float64(10 + 5*cause.Row(i)[k] + noise.Row(i)[k])
		}
	}
	return Data{Activations: flat(x), Labels: labels}
}

func flat(x nn.Matrix) *nn.Tensor {
	return tensor.Must(tensor.From(x.Data, []string{"batch", "feature"}, []int{x.Rows, x.Cols}))
}

// classes replaces the labels by whether the first is high, which holds in 30% of rows.
func classes(d Data) Data { return cut(d, 12) }

func rowsOf(d Data, from, to int) Data {
	return Data{Activations: tensor.Must(d.Activations.Slice("batch", from, to)), Labels: pickRows(d.Labels, pick.Range(to)[from:])}
}

type reference struct {
	Cases []struct {
		Kind        Kind
		Features, K int
		Penalties   []float64
		Scores      [][]float64
	}
	Classifiers []struct {
		Features, K     int
		Cuts, Penalties []float64
		Scores          [][3]float64 // balanced accuracy, AUROC and bits
	}
	Regression []float64 `json:"f_regression"`
	Classif    []float64 `json:"f_classif"`
}

func readReference(t *testing.T) (r reference) {
	if err := json.Unmarshal(tensor.Must(os.ReadFile("testdata/reference.json")), &r); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestScoresMatchScikitLearn(t *testing.T) {
	for _, c := range readReference(t).Cases {
		data := synthetic(c.Features)
		if c.Kind.classifies() {
			data = classes(data)
		}
		for _, penalty := range append([]float64{0}, c.Penalties...) {
			p := tensor.Must(Train(t.Context(), rowsOf(data, 0, trainRows), FitOptions{Spec: Spec{Kind: c.Kind, K: c.K, Penalty: penalty}}))
			for output, got := range tensor.Must(p.Score(rowsOf(data, trainRows, trainRows+testRows), 1)).Outputs {
				used := p.Penalties()[output]
				rung := slices.IndexFunc(c.Penalties, func(p float64) bool { return math.Abs(p/used-1) < 1e-9 })
				if want := c.Scores[rung][output]; math.Abs(got-want) > 1e-3 {
					t.Errorf("%s, %d features, k %d, penalty %g: got %.5f, want %.5f", c.Kind, c.Features, c.K, used, got, want)
				}
				best := slices.MaxFunc(c.Scores, func(a, b []float64) int { return int(1e6 * (a[output] - b[output])) })[output]
				if penalty == 0 && got < best-0.03 {
					t.Errorf("%s, %d features, k %d: chose %g and scored %.3f; the best scores %.3f", c.Kind, c.Features, c.K, used, got, best)
				}
			}
		}
	}
}

// cut replaces the labels by how many of the cuts the first is above.
func cut(d Data, cuts ...float64) Data {
	labels := make([]float64, len(d.Labels[0]))
	for i, v := range d.Labels[0] {
		class, _ := slices.BinarySearch(cuts, v)
		labels[i] = float64(class)
	}
	d.Labels = [][]float64{labels}
	return d
}

func TestClassesAndAUROCMatchScikitLearn(t *testing.T) {
	for _, c := range readReference(t).Classifiers {
		data := cut(synthetic(c.Features), c.Cuts...)
		for _, penalty := range append([]float64{0}, c.Penalties...) {
			p := tensor.Must(Train(t.Context(), rowsOf(data, 0, trainRows), FitOptions{Spec: Spec{Kind: Logistic, K: c.K, Penalty: penalty}}))
			score := tensor.Must(p.Score(rowsOf(data, trainRows, trainRows+testRows), 1))
			auroc, _ := score.AUROC()
			want := c.Scores[slices.IndexFunc(c.Penalties, func(used float64) bool { return math.Abs(p.Penalties()[0]/used-1) < 1e-9 })]
			// Below 0.1 the fits are so sure that scikit-learn's clipping of probabilities changes its bits.
			if math.Abs(score.Value-want[0]) > 1e-3 || math.Abs(auroc.Value-want[1]) > 1e-3 || p.Penalties()[0] >= 0.1 && math.Abs(score.Bits-want[2]) > 1e-3 {
				t.Errorf("%d features, cuts %v, penalty %g: got %.5f, %.5f and %.5f, want %v", c.Features, c.Cuts, penalty, score.Value, auroc.Value, score.Bits, want)
			}
			if !(auroc.Low < auroc.Value && auroc.Value < auroc.High && auroc.High-auroc.Low < 0.1) {
				t.Errorf("the AUROC is %v", auroc)
			}
			best := slices.MaxFunc(c.Scores, func(a, b [3]float64) int { return int(1e6 * (a[2] - b[2])) })
			if penalty == 0 && score.Bits < best[2]-0.1 {
				t.Errorf("%d features, cuts %v: chose %g and gained %.3f bits; the best gains %.3f", c.Features, c.Cuts, p.Penalties()[0], score.Bits, best[2])
			}
		}
	}
}

func TestFStatisticsMatchScikitLearn(t *testing.T) {
	r, data := readReference(t), synthetic(24)
	for i, want := range [][]float64{r.Regression, r.Classif} {
		ranking := tensor.Must(Rank(data.Activations, []Data{data, classes(data)}[i].Labels[0]))
		for place, got := range ranking {
			if w := want[got.Feature]; math.Abs(got.F-w) > 1e-3*(1+w) || place > 0 && got.F > ranking[place-1].F {
				t.Errorf("place %d: got %v, want F %g", place, got, w)
			}
		}
	}
}
