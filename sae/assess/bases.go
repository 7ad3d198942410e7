// Package assess judges a dictionary by sparse probing and by absorption, as SAEBench (Karvonen et al., 2025) defines
// them, beside three bases that learnt no features.
package assess

import (
	"cmp"
	"context"
	"slices"

	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/nn/linalg"
	"loupe/nn/tensor"
	"loupe/probes"
	"loupe/sae"
	"loupe/sae/internal/vec"
)

// Basis is a way to write vectors as features.
type Basis struct {
	Name string
	// directions has a row for each feature.
	directions nn.Matrix
	encode     func(x nn.Matrix) nn.Matrix
}

func asTensor(x nn.Matrix) *nn.Tensor {
	t := tensor.New([]string{"batch", "feature"}, []int{x.Rows, x.Cols})
	vec.MatrixOf(t, 1).CopyFrom(x)
	return t
}

func dictionary(name string, s *sae.SAE) Basis {
	return Basis{name, s.Decoder, func(x nn.Matrix) nn.Matrix {
		features := nn.NewMatrix(x.Rows, s.Features())
		s.Encode(x).Scatter(features)
		return features
	}}
}

// Bases gives the autoencoder, and its controls: the site's neurons, the sample's principal components, and
// as many random directions, of which the strongest fire as often as its features do.
func Bases(s *sae.SAE, sample nn.Matrix, seed uint64) ([]Basis, error) {
	return tensor.Try(func() []Basis {
		identity := nn.NewMatrix(s.Width(), s.Width())
		for i := range identity.Rows {
			identity.Row(i)[i] = 1
		}
		pca := linalg.Principal(asTensor(sample), "feature", 0)
		components, mean := nn.Vectors(pca.Directions), pca.Mean.Floats()
		principal := func(x nn.Matrix) nn.Matrix {
			centred, scores := vec.NewRows(x.Rows, x.Cols), nn.NewMatrix(x.Rows, components.Rows)
			for i := range x.Rows {
				vec.Blend(centred.Row(i), 1, x.Row(i), -1, mean)
			}
			nn.MatMul(scores, centred, components.T())
			return scores
		}
		random, rng := tensor.Must(sae.New(sae.TopK, s.Width(), s.Features())), seeded.Rand(seed, 0)
		random.K, random.SubtractBias, random.DecoderBias = max(1, (len(s.Encode(sample).Entries)+sample.Rows/2)/sample.Rows), true, mean
		for f := range s.Features() {
			for j := range random.Direction(f) {
				random.Direction(f)[j] = float32(rng.NormFloat64())
			}
			vec.Unit(vec.Whole(random.Decoder, f))
		}
		random.Encoder = random.Decoder
		return []Basis{dictionary("features", s), {"neurons", identity, func(x nn.Matrix) nn.Matrix { return x }}, {"pca", components, principal}, dictionary("random", random)}
	})
}

// split holds out a fifth of n rows.
func split(n int, seed uint64) (train, test []int) {
	order := seeded.Rand(seed, 1).Perm(n)
	return order[n/5:], order[:n/5]
}

func columns(x nn.Matrix, rows, features []int) nn.Matrix {
	picked := nn.NewMatrix(len(rows), len(features))
	for i, row := range rows {
		for j, f := range features {
			picked.Row(i)[j] = x.At(row, f)
		}
	}
	return picked
}

// logistic is a classifier, by its log odds.
type logistic struct {
	weights []float32
	bias    float32
}

// fitLogistic has scikit-learn's default penalty, on standardised features.
func fitLogistic(ctx context.Context, x nn.Matrix, positive []bool) (l logistic) {
	labels := make([]float64, len(positive))
	for i, p := range positive {
		if p {
			labels[i] = 1
		}
	}
	data := probes.Data{Activations: asTensor(x), Labels: [][]float64{labels}, Independent: true}
	probe := tensor.Must(probes.Train(ctx, data, probes.FitOptions{Spec: probes.Spec{Kind: probes.Logistic, Penalty: 1, NoClip: true}}))
	var err error
	l.weights, l.bias, err = probe.Affine(0)
	return tensor.Must(l, err)
}

func (l logistic) predict(x nn.Matrix) (positive []bool) {
	for i := range x.Rows {
		positive = append(positive, vec.InnerProduct(x.Row(i), l.weights)+float64(l.bias) > 0)
	}
	return positive
}

// meanGaps is each feature's mean over the positive rows, less that over the others.
func meanGaps(x nn.Matrix, rows []int, positive []bool) []float32 {
	count := float32(len(slices.DeleteFunc(slices.Clone(positive), func(p bool) bool { return !p })))
	gaps := make([]float32, x.Cols)
	for i, row := range rows {
		weight := 1 / count
		if !positive[i] {
			weight = -1 / (float32(len(rows)) - count)
		}
		vec.Blend(gaps, 1, gaps, weight, x.Row(row))
	}
	return gaps
}

// greatest lists the places of the k greatest values, the greatest first.
func greatest(values []float32, k int) []int {
	order := make([]int, len(values))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(values[b], values[a]) })
	return order[:min(k, len(order))]
}
