package probes

import (
	"context"
	"errors"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"loupe/nn"
	"loupe/nn/checkpoint"
	"loupe/nn/tensor"
)

// noise returns Gaussian activations, and labels that are the first feature plus noise.
func noise(rows, features int, spread float64, seed uint64) (nn.Matrix, Data) {
	rng, x, labels := random(seed, 0), nn.NewMatrix(rows, features), make([]float64, rows)
	for i := range x.Data {
		x.Data[i] = float32(rng.NormFloat64())
	}
	for i := range labels {
		labels[i] = float64(x.Row(i)[0]) + spread*rng.NormFloat64()
	}
	return x, Data{Activations: flat(x), Labels: [][]float64{labels}}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one about %q", err, want)
	}
}

func TestConstantAndOffsetFeatures(t *testing.T) {
	x, data := noise(2000, 4, 0.3, 1)
	for i := range x.Rows {
		x.Row(i)[0] = float32(math.Round(4*float64(x.Row(i)[0]))) / 16 // exact beside 1e6
		x.Row(i)[1] = 0.1
	}
	plain := tensor.Must(Fit(t.Context(), data, FitOptions{})).Score
	plainF := tensor.Must(Rank(data.Activations, data.Labels[0]))[0].F
	for i := range x.Rows {
		x.Row(i)[0] += 1e6
	}
	offset := tensor.Must(Fit(t.Context(), data, FitOptions{}))
	if plain.Value < 0.85 || math.Abs(offset.Score.Value-plain.Value) > 1e-4 {
		t.Errorf("R² is %v, and %v with a mean of 1e6", plain.Value, offset.Score.Value)
	}
	ranking := tensor.Must(Rank(data.Activations, data.Labels[0]))
	if ranking[0].Feature != 0 || math.Abs(ranking[0].F/plainF-1) > 1e-3 || ranking[3] != (Ranked{1, 0}) {
		t.Errorf("got the ranking %v, want F %g first and the constant last", ranking, plainF)
	}
	if w := tensor.Must(offset.Probe.Direction(0)).Floats(); w[1] != 0 || math.Abs(float64(w[0])-4) > 0.3 {
		t.Errorf("got the direction %v, want about 4, then 0", w)
	}
}

func TestOnlyConstantFeaturesScoreChance(t *testing.T) {
	for _, kind := range []Kind{Full, Sparse, Logistic} {
		for _, features := range []int{3, 300} {
			x, data := noise(200, features, 30, 1)
			clear(x.Data)
			if kind == Logistic {
				data = classes(data)
			}
			if s := tensor.Must(Fit(t.Context(), data, FitOptions{Spec: Spec{Kind: kind}})).Score; !(math.Abs(s.Value-kind.Chance()) < 0.1) {
				t.Errorf("%s on %d constants scored %v", kind, features, s)
			}
		}
	}
}

func TestNearlyDeadUnitsDoNotRuinAScore(t *testing.T) {
	x, data := noise(600, 20, 0.3, 2)
	for i := range x.Rows {
		clear(x.Row(i)[10:])
	}
	for j := 10; j < 20; j++ {
		x.Row(j)[j], x.Row(500 + j)[j] = 1e-5, 3
	}
	p := tensor.Must(Train(t.Context(), rowsOf(data, 0, 400), FitOptions{}))
	if s := tensor.Must(p.Score(rowsOf(data, 400, 600), 0)); s.Value < 0.85 {
		t.Errorf("R² is %v; the live features alone give 0.9", s)
	}
	p = tensor.Must(Train(t.Context(), rowsOf(data, 0, 400), FitOptions{Spec: Spec{NoClip: true}}))
	if s := tensor.Must(p.Score(rowsOf(data, 400, 600), 0)); s.Value > 0 {
		t.Errorf("without clipping, R² is still %v", s)
	}
}

func TestRowsOfAGroupStayTogether(t *testing.T) {
	const groups, copies = 200, 4
	for _, features := range []int{400, 800} {
		distinct, _ := noise(groups, features+1, 0, 3)
		x, data := noise(groups*copies, features, 0, 4)
		for i := range x.Rows {
			copy(x.Row(i), distinct.Row(i%groups))
			data.Labels[0][i] = float64(distinct.Row(i % groups)[features])
			data.Groups = append(data.Groups, i%groups)
		}
		grouped := tensor.Must(Fit(t.Context(), data, FitOptions{}))
		data.Groups, data.Independent = nil, true
		leaky := tensor.Must(Fit(t.Context(), data, FitOptions{}))
		if grouped.Score.Value > 0.2 || grouped.Score.Groups != groups/5 || leaky.Score.Value < 0.8 {
			t.Errorf("random labels scored %v by group and %v by row", grouped.Score, leaky.Score)
		}
		if got := grouped.Probe.Penalties()[0]; got < float64(features) {
			t.Errorf("the penalty %g was validated on copies of training rows", got)
		}
	}
}

func TestHeldOutRowsDoNotShapeTheProbe(t *testing.T) {
	x, data := noise(200, 50, 1, 5)
	o := FitOptions{Spec: Spec{K: 5}, Seed: 3}
	before := tensor.Must(Fit(t.Context(), data, o))
	for _, i := range before.Test {
		x.Row(i)[7], data.Labels[0][i] = 1e3*float32(i), float64(i)
	}
	if after := tensor.Must(Fit(t.Context(), data, o)); !reflect.DeepEqual(after.Probe, before.Probe) || after.Score.Value == before.Score.Value {
		t.Error("changing held-out rows should change the score and only the score")
	}
}

func TestIntervalsCoverTheTruth(t *testing.T) {
	_, data := noise(5000, 1, 1, 0)
	p, covered := tensor.Must(Train(t.Context(), data, FitOptions{})), 0
	for seed := range uint64(100) {
		_, fresh := noise(300, 1, 1, seed+1)
		if s := tensor.Must(p.Score(fresh, seed)); s.Low < 0.5 && 0.5 < s.High && s.High-s.Low < 0.3 {
			covered++
		}
	}
	if covered < 88 {
		t.Errorf("%d of 100 intervals held the true R² of 0.5", covered)
	}
}

// maps returns activations of 3 channels by 2 by 4, labelled by channel 1 at y 1, x 2.
func maps() Data {
	x, data := noise(300, 24, 0, 6)
	for i := range x.Rows {
		data.Labels[0][i] = 12 + 3*float64(x.Row(i)[14])
	}
	data.Activations = tensor.Must(tensor.From(x.Data, []string{"batch", "channel", "y", "x"}, []int{300, 3, 2, 4}))
	data.Site = "here"
	return data
}

func TestProbeAppliesPointsAndSurvivesSaving(t *testing.T) {
	data := maps()
	for _, spec := range []Spec{{}, {K: 2}, {Channels: []int{1}}, {K: 3, Channels: []int{2, 1}}} {
		fitted := tensor.Must(Fit(t.Context(), data, FitOptions{Spec: spec})).Probe
		path := filepath.Join(t.TempDir(), "probe.safetensors")
		if err := fitted.Save(path); err != nil {
			t.Fatal(err)
		}
		p := tensor.Must(Load(path))
		if !reflect.DeepEqual(p, fitted) {
			t.Errorf("%+v: the probe changed on disk", spec)
		}
		direction := tensor.Must(p.Direction(0))
		if !slices.Equal(direction.Shape(), []int{3, 2, 4}) || math.Abs(float64(direction.Floats()[14])-3) > 0.05 {
			t.Errorf("%+v: got the direction %v", spec, direction)
		}
		if features := tensor.Must(p.Features(0)); spec.K > 0 && (len(features) != spec.K || features[0] != 14) {
			t.Errorf("%+v: got the features %v", spec, features)
		}
		for i, got := range tensor.Must(p.Apply(tensor.Must(data.Activations.Permute("batch", "x", "channel", "y")), "here")).Floats() {
			if math.Abs(float64(got)-data.Labels[0][i]) > 0.2 {
				t.Fatalf("%+v: predicted %g for %g", spec, got, data.Labels[0][i])
			}
		}
	}
	if s := tensor.Must(Fit(t.Context(), data, FitOptions{Spec: Spec{Channels: []int{0, 2}}})).Score; s.Value > 0.1 {
		t.Errorf("the other channels scored %v", s)
	}
}

func TestConvProbeAppliesAtEveryPlace(t *testing.T) {
	data := classes(maps())
	whole := data.Activations
	data.Activations = tensor.Must(tensor.Must(whole.Select("y", 1)).Select("x", 2))
	fitted := tensor.Must(Fit(t.Context(), data, FitOptions{Spec: Spec{Kind: Conv}}))
	heat := tensor.Must(fitted.Probe.Apply(whole, ""))
	there := tensor.Must(tensor.Must(heat.Select("y", 1)).Select("x", 2)).Floats()
	if !slices.Equal(there, tensor.Must(fitted.Probe.Apply(data.Activations, "")).Floats()) || fitted.Score.Value < 0.9 || fitted.Score.Bits < 0.7 {
		t.Errorf("got %v from a probe that scored %v and %.2f bits", heat, fitted.Score, fitted.Score.Bits)
	}
}

func TestBadDataIsExplained(t *testing.T) {
	for want, spoil := range map[string]func(*Data, *FitOptions){
		"no activations":     func(d *Data, _ *FitOptions) { d.Activations = nil },
		"no labels":          func(d *Data, _ *FitOptions) { d.Labels = nil },
		"7 labels for 300":   func(d *Data, _ *FitOptions) { d.Labels[0] = d.Labels[0][:7] },
		"2 groups for 300":   func(d *Data, _ *FitOptions) { d.Groups = []int{1, 2} },
		"at least 20":        func(d *Data, _ *FitOptions) { d.Groups = make([]int, 300) },
		"label is NaN":       func(d *Data, _ *FitOptions) { d.Labels[0][3] = math.NaN() },
		"the same label":     func(d *Data, _ *FitOptions) { clear(d.Labels[0]) },
		"hold NaN":           func(d *Data, _ *FitOptions) { d.Activations.Floats()[5] = float32(math.Inf(1)) },
		"wants 0 or 1":       func(_ *Data, o *FitOptions) { o.Kind = Logistic },
		"one channel vector": func(_ *Data, o *FitOptions) { o.Kind = Conv },
		`"lasso"`:            func(_ *Data, o *FitOptions) { o.Kind = "lasso" },
		"no channel 3":       func(_ *Data, o *FitOptions) { o.Channels = []int{3} },
		"k is -1":            func(_ *Data, o *FitOptions) { o.K = -1 },
		"penalty is -1":      func(_ *Data, o *FitOptions) { o.Penalty = -1 },
		"holdout is 1":       func(_ *Data, o *FitOptions) { o.Holdout = 1 },
	} {
		data, o := maps(), FitOptions{}
		spoil(&data, &o)
		_, err := Fit(t.Context(), data, o)
		wantError(t, err, want)
	}
	p := tensor.Must(Train(t.Context(), maps(), FitOptions{}))
	_, err := p.Apply(maps().Activations, "there")
	wantError(t, err, `fitted at "here" but the activations come from "there"`)
	_, err = p.Apply(tensor.Must(maps().Activations.Slice("x", 0, 3)), "")
	wantError(t, err, "[3 2 4]")
	_, err = p.Direction(1)
	wantError(t, err, "no output 1")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Fit(ctx, maps(), FitOptions{}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled fit gave %v", err)
	}
}

func TestBadProbeFilesAreExplained(t *testing.T) {
	path := filepath.Join(t.TempDir(), "probe.safetensors")
	if err := tensor.Must(Train(t.Context(), maps(), FitOptions{Spec: Spec{K: 1}})).Save(path); err != nil {
		t.Fatal(err)
	}
	f := tensor.Must(checkpoint.Read(path))
	text := f.Metadata[fileKey]
	for want, metadata := range map[string]map[string]string{
		"no probe":        nil,
		"upgrade loupe":   {fileKey: strings.Replace(text, `"version":1`, `"version":3`, 1)},
		"does not match":  {fileKey: strings.Replace(text, `[3,2,4]`, `[1,1,1]`, 1)},
		"claims the shap": {fileKey: strings.Replace(text, `[3,2,4]`, `[3,2,400000000000]`, 1)},
		"corrupt":         {fileKey: text[:20]},
	} {
		if err := checkpoint.Write(path, &checkpoint.File{Tensors: f.Tensors, Metadata: metadata}, false); err != nil {
			t.Fatal(err)
		}
		_, err := Load(path)
		wantError(t, err, want)
	}
}

// Each text of a language model starts with the same token, which says nothing about a penalty.
func TestThePenaltyIsValidatedOnWholeGroups(t *testing.T) {
	const groups, each = 60, 8
	x, data := noise(groups*each, 400, 30, 7)
	for i := range x.Rows {
		data.Groups = append(data.Groups, i/each)
		if i%each == 0 {
			clear(x.Row(i))
			data.Labels[0][i] = 30
		}
	}
	if f := tensor.Must(Fit(t.Context(), data, FitOptions{})); f.Score.Value < -0.2 {
		t.Errorf("on noise, the penalty %v scores %v", f.Probe.Penalties(), f.Score)
	}
}

func TestFewRowsDoNotGiveCertainty(t *testing.T) {
	x, data := noise(40, 2, 0, 1)
	for i := range x.Rows {
		data.Labels[0][i], x.Row(i)[0] = float64(i%2), float32(i%2)
	}
	f := tensor.Must(Fit(t.Context(), data, FitOptions{Spec: Spec{Kind: Logistic}}))
	if f.Score.Value != 1 || f.Score.Low > 0.7 {
		t.Errorf("8 right out of 8 scores %v", f.Score)
	}
	data.Groups = make([]int, x.Rows)
	_, err := f.Probe.Score(data, 0)
	wantError(t, err, "an interval needs at least 4")
}

func TestTextsKeepTheirLengthsUnderAProbe(t *testing.T) {
	_, data := noise(100, 2, 0, 1)
	for i, v := range data.Labels[0] {
		data.Labels[0][i] = max(0, math.Copysign(1, v))
	}
	p := tensor.Must(Train(t.Context(), data, FitOptions{Spec: Spec{Kind: Conv}}))
	texts := tensor.Must(tensor.From([]float32{9, 0, 0, 0, 9, 0, 9, 0}, []string{"batch", "position", "feature"}, []int{2, 2, 2}))
	got := tensor.Must(p.Apply(tensor.Must(texts.Ragged([]int{1, 2}, "position")), ""))
	if v := got.Floats(); !slices.Equal(got.Lengths("position"), []int{1, 2}) || v[0] < 0.99 || v[1] != 0 {
		t.Errorf("got %v with the lengths %v", v, got.Lengths("position"))
	}
}

func TestASampleOfVersion1Opens(t *testing.T) {
	p := tensor.Must(Load("testdata/probe-v1.safetensors")) // of twice the first feature, on that alone
	got := tensor.Must(p.Apply(flat(nn.MatrixOf([]float32{3, 1}, 1, 2)), "here")).Floats()
	if p.Kind != Sparse || p.Site != "here" || math.Abs(float64(got[0])-6) > 0.01 {
		t.Errorf("the %v predicts %v", p, got)
	}
}
