package sae

import (
	"math"
	"slices"
	"testing"

	"loupe/nn/cpu"
	"loupe/sae/internal/vec"
)

func TestAScreenChangesNoChoice(t *testing.T) {
	const width, features, rows = 128, 500, 70
	s, x := random(JumpReLU, width, features), vec.NewRows(rows, width)
	x.CopyFrom(noise(1, rows, width))
	for f := range 200 { // closer together than integers can tell
		vec.Blend(s.Encoder.Row(f), 1e-3, s.Encoder.Row(f), 1, s.Encoder.Row(499))
		s.EncoderBias[f] = s.EncoderBias[499]
	}
	vec.Scale(s.Encoder.Row(300), 50)
	clear(x.Row(0))
	vec.Scale(x.Row(1), 1e4)
	vec.Scale(x.Row(2), 1e-3)
	x.Row(3)[5] = 300

	rough := new(screen)
	rough.update(s.Encoder)
	for name, search := range map[string]scan{"the largest": {most: 20}, "with a floor": {most: 20, floor: 0.1}, "above thresholds": {cut: s.Threshold}} {
		search.encoder, search.bias, search.screen = s.Encoder, s.EncoderBias, rough
		got, w := search.run(x), new(scratch)
		for i := range rows {
			want := make([]Entry, features)
			for f := range want {
				want[f].Index = int32(f)
			}
			if want = w.largest(search.confirm(w, vec.Whole(x, i), want), search.most); !slices.Equal(got.Row(i), want) {
				t.Errorf("%s, row %d: it kept %v, want %v", name, i, got.Row(i), want)
			}
		}
	}
}

func TestTheScreensBoundIsReachedButNotPassed(t *testing.T) {
	x := vec.NewRows(1, 64)
	limit := cpu.Kernels().PairLimit()
	most := limit/8 - 0.501
	shift(x.Data[1:], float32(most))
	x.Data[0] = float32(math.Sqrt(limit*limit - 63*most*most)) // the unit is then 1, and nearly all round down by a half
	rough := new(screen)
	rough.update(x)
	p := rough.roughly(new(scratch), x)
	pre := make([]float32, scanFeatures*p.lanes)
	p.chunk(pre, 0, 1)
	if gap := (vec.Dot(x.Data, x.Data) - pre[0]) / p.margins[0]; gap < 0.8 || gap > 1 {
		t.Errorf("the worst case is off by %g margins", gap)
	}
}
