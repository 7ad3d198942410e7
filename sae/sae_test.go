package sae

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/sae/internal/vec"
)

var ctx = context.Background()

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("the error is %v, and should say %q", err, part)
		}
	}
}

// near compares relative to the largest magnitude wanted.
func near(t *testing.T, what string, got, want []float32, tolerance float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: %d values, want %d", what, len(got), len(want))
	}
	size := float64(max(slices.Max(want), -slices.Min(want)))
	for i := range want {
		if !(math.Abs(float64(got[i]-want[i])) <= tolerance*size) {
			t.Errorf("%s: value %d is %g, want %g", what, i, got[i], want[i])
			return
		}
	}
}

func noise(seed uint64, rows, cols int) nn.Matrix {
	x := nn.NewMatrix(rows, cols)
	fill(rand.New(rand.NewPCG(seed, 1<<41)), x.Data, 1)
	return x
}

func dense(s *SAE, x nn.Matrix) nn.Matrix {
	features := nn.NewMatrix(x.Rows, s.Features())
	s.Encode(x).Scatter(features)
	return features
}

func output(s *SAE, x nn.Matrix) []float32 {
	out, _ := s.Reconstruct(x)
	return out.Data
}

// random is an autoencoder whose every parameter matters.
func random(kind Kind, width, features int) *SAE {
	s, rng := tensor.Must(New(kind, width, features)), rand.New(rand.NewPCG(1, 2))
	s.K, s.SubtractBias = min(5, features), true
	for f := range features {
		fill(rng, s.Encoder.Row(f), 0.3)
		fill(rng, s.Decoder.Row(f), 0.3)
	}
	for _, values := range [][]float32{s.EncoderBias, s.DecoderBias, s.MagnitudeBias, s.MagnitudeLog} {
		fill(rng, values, 0.3)
	}
	for f := range s.Threshold {
		s.Threshold[f] = rng.Float32()
	}
	return s
}

func forKinds(t *testing.T, test func(t *testing.T, kind Kind)) {
	for _, kind := range Kinds() {
		t.Run(kind, func(t *testing.T) { test(t, Kind(kind)) })
	}
}

// plainEncode is the definition of one row's features.
func plainEncode(s *SAE, x []float32) []float32 {
	features := make([]float32, s.Features())
	for f := range features {
		var h float32
		for j, v := range x {
			h += (v - s.DecoderBias[j]) * s.Encoder.At(f, j)
		}
		switch p := h + s.EncoderBias[f]; {
		case p <= 0, s.Threshold != nil && p <= s.Threshold[f]:
		case s.Kind == Gated:
			features[f] = max(0, float32(math.Exp(float64(s.MagnitudeLog[f])))*h+s.MagnitudeBias[f])
		default:
			features[f] = p
		}
	}
	if s.Kind == TopK {
		least := slices.SortedFunc(slices.Values(features), func(a, b float32) int { return cmp.Compare(b, a) })[s.K-1]
		for f, v := range features {
			if v < least {
				features[f] = 0
			}
		}
	}
	return features
}

func TestEncodingFollowsItsDefinitionAloneAndInAnyBatch(t *testing.T) {
	defer nn.SetThreads(nn.Threads())
	nn.SetThreads(3) // which share the features of one row, at the last size
	forKinds(t, func(t *testing.T, kind Kind) {
		for _, size := range [][3]int{{3, 7, 1}, {20, 301, 150}, {64, 97, 80}, {400, 1001, 70}} {
			s, x := random(kind, size[0], size[1]), noise(1, size[2], size[0])
			together := dense(s, x)
			for i := range x.Rows {
				near(t, "the features", together.Row(i), plainEncode(s, x.Row(i)), 1e-5)
				if !slices.Equal(dense(s, vec.Span(x, i, i+1)).Data, together.Row(i)) {
					t.Fatalf("row %d of %v has other bits alone", i, size)
				}
			}
		}
	})
}

func TestTopKKeepsTheFirstOfEquals(t *testing.T) {
	s := tensor.Must(New(TopK, 4, 300))
	s.K = 3
	shift(s.EncoderBias, 1)
	s.EncoderBias[250] = 2
	if got := s.Encode(noise(1, 1, 4)).Entries; !slices.Equal(got, []Entry{{0, 1}, {1, 1}, {250, 2}}) {
		t.Errorf("it kept %v", got)
	}
}

func TestNaNIsNotEncodedAsNoFeatures(t *testing.T) {
	x := tensor.Must(tensor.From([]float32{1, float32(math.NaN())}, []string{"feature"}, []int{2}))
	_, err := random(TopK, 2, 8).EncodeTensor(x)
	wantError(t, err, "NaN")
}

func TestASkipConnectionIsNotDroppedFromASplice(t *testing.T) {
	s := random(TopK, 4, 8)
	s.Skip = noise(1, 4, 4)
	_, err := s.Edit(Splice{NoError: true})
	wantError(t, err, "skip connection")
}

func TestNormalisingTheDecoderKeepsTheActiveSetAndTheOutput(t *testing.T) {
	forKinds(t, func(t *testing.T, kind Kind) {
		s, x := random(kind, 20, 50), noise(2, 30, 20)
		before, code := s.Reconstruct(x)
		if err := s.NormaliseDecoder(); kind == TopK {
			wantError(t, err, "would change which")
		} else if norm := vec.Dot(vec.Whole(s.Decoder, 7), vec.Whole(s.Decoder, 7)); err != nil || math.Abs(float64(norm)-1) > 1e-5 {
			t.Errorf("a row's squared norm is %g; error %v", norm, err)
		}
		near(t, "the output", output(s, x), before.Data, 1e-5)
		if !slices.EqualFunc(s.Encode(x).Entries, code.Entries, func(a, b Entry) bool { return a.Index == b.Index }) {
			t.Error("other features are active")
		}
	})
}

func TestPredictingTheMeanOfOffCentreDataGivesFVU1(t *testing.T) {
	x, s := noise(3, 1000, 8), tensor.Must(New(ReLU, 8, 4))
	shift(x.Data, 1000)
	for j := range s.DecoderBias {
		column := nn.NewMatrix(1, x.Rows)
		column.CopyFrom(x.View(0, x.Rows, j, j+1).T())
		s.DecoderBias[j] = mean(column.Data)
	}
	if fit := s.Measure(x); math.Abs(fit.FVU.Value-1) > 1e-5 || fit.L0.Value != 0 || fit.Dead != 1 || fit.Rows != 1000 {
		t.Errorf("the fit is %+v", fit)
	}
}
