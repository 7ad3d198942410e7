package assess

import (
	"context"
	"fmt"
	"slices"

	"loupe/internal/pick"
	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/sae"
	"loupe/sae/internal/vec"
	"loupe/stats"
)

// Probed is how well K features of a basis tell each class from the rest.
type Probed struct {
	Basis string
	K     int
	// Accuracy is over all classes' held-out examples.
	Accuracy stats.Estimate
}

const (
	// leastInClass examples leave some for each side of the split.
	leastInClass = 10
	// sampleRows set the controls.
	sampleRows = 8192
)

// SparseProbing averages each example's features. For each class it takes as many examples of the others, picks the k features whose
// means differ most between the two, and scores a logistic probe of those on a held-out fifth. Its last row is a probe of all the neurons.
func SparseProbing(ctx context.Context, m *nn.Model, s *sae.SAE, examples []sae.Example, classes []int, ks []int, seed uint64) ([]Probed, error) {
	if len(classes) != len(examples) {
		return nil, fmt.Errorf("there are %d labels for %d examples", len(classes), len(examples))
	} else if err := tensor.Fits(float64(len(examples)) * float64(2*s.Features()+2*s.Width())); err != nil {
		return nil, fmt.Errorf("probing %d examples %w", len(examples), err)
	}
	examples, classes = withoutCopies(examples, classes)
	train, test := split(len(examples), seed)
	var tasks [][2]task
	for _, class := range slices.Compact(slices.Sorted(slices.Values(classes))) {
		tasks = append(tasks, [2]task{balanced(train, classes, class), balanced(test, classes, class)})
		if last := tasks[len(tasks)-1]; len(last[0].rows) < leastInClass || len(last[1].rows) == 0 {
			return nil, fmt.Errorf("sparse probing needs two classes or more, each with at least %d different examples and some in the held-out fifth", leastInClass)
		}
	}
	bases, pooled, err := pool(ctx, m, s, examples, train, seed)
	if err != nil {
		return nil, err
	}
	return tensor.Try(func() (rows []Probed) {
		for i, b := range bases {
			for _, k := range ks {
				rows = append(rows, Probed{b.Name, k, accuracy(ctx, pooled[i], tasks, k, seed)})
			}
		}
		return append(rows, Probed{bases[1].Name, s.Width(), accuracy(ctx, pooled[1], tasks, s.Width(), seed)})
	})
}

func withoutCopies(examples []sae.Example, classes []int) ([]sae.Example, []int) {
	var kept []int
	seen := map[string]bool{}
	for i, e := range examples {
		if key := string(e.Content()); !seen[key] {
			kept, seen[key] = append(kept, i), true
		}
	}
	return pick.At(examples, kept), pick.At(classes, kept)
}

// task is some examples, and which of them are of a class.
type task struct {
	rows     []int
	positive []bool
}

// balanced takes as many rows of a class as of the others.
func balanced(rows, classes []int, class int) (t task) {
	in := slices.DeleteFunc(slices.Clone(rows), func(i int) bool { return classes[i] != class })
	out := slices.DeleteFunc(slices.Clone(rows), func(i int) bool { return classes[i] == class })
	for i := range min(len(in), len(out)) {
		t.rows, t.positive = append(t.rows, in[i], out[i]), append(t.positive, true, false)
	}
	return t
}

// pool gives the bases, which some training examples set, and in each the mean features of every example.
func pool(ctx context.Context, m *nn.Model, s *sae.SAE, examples []sae.Example, train []int, seed uint64) (bases []Basis, pooled []nn.Matrix, err error) {
	var sample []float32
	err = s.EachRows(ctx, m, pick.At(examples, train[:min(len(train), 256)]), func(x nn.Matrix) {
		for i := 0; i < x.Rows && len(sample) < sampleRows*x.Cols; i++ {
			sample = append(sample, x.Row(i)...)
		}
	})
	if err == nil {
		bases, err = Bases(s, nn.MatrixOf(sample, len(sample)/s.Width(), s.Width()), seed)
	}
	if err != nil {
		return nil, nil, err
	}
	for _, b := range bases {
		pooled = append(pooled, nn.NewMatrix(len(examples), b.directions.Rows))
	}
	example := 0
	return bases, pooled, s.EachRows(ctx, m, examples, func(x nn.Matrix) {
		for i, b := range bases {
			features, mean := b.encode(x), pooled[i].Row(example)
			for row := range x.Rows {
				vec.Blend(mean, 1, mean, 1/float32(x.Rows), features.Row(row))
			}
		}
		example++
	})
}

func accuracy(ctx context.Context, x nn.Matrix, tasks [][2]task, k int, seed uint64) stats.Estimate {
	// An example may be in several classes' tests, so those are resampled together.
	right, tested := make([]float64, x.Rows), make([]float64, x.Rows)
	for _, both := range tasks {
		train, test := both[0], both[1]
		gaps := meanGaps(x, train.rows, train.positive)
		for f, gap := range gaps {
			gaps[f] = vec.Abs(gap)
		}
		features := greatest(gaps, k)
		for i, said := range fitLogistic(ctx, columns(x, train.rows, features), train.positive).predict(columns(x, test.rows, features)) {
			if tested[test.rows[i]]++; said == test.positive[i] {
				right[test.rows[i]]++
			}
		}
	}
	var used []int
	for i, n := range tested {
		if n > 0 {
			used = append(used, i)
		}
	}
	return stats.AllowUnseen(stats.Ratio(pick.At(right, used), pick.At(tested, used), seeded.Rand(seed, 2)), len(used))
}
