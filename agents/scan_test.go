package agents

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"

	"loupe/envs/maze"
	"loupe/nn"
	"loupe/probes"
)

const (
	inputSite = "embedder.block1.conv_in0"
	earlySite = "embedder.block1.maxpool_out"
	lateSite  = "embedder.block3.res2.resadd_out"
)

func smallScan() probes.ScanOptions {
	return probes.ScanOptions{
		Models: []probes.Subject{{Name: "a", Model: must(nn.Impala(1, 5))}}, Sample: sampled(someMazes(maze.Options{MinSize: 9}, 200), "cheese"),
		Sites: []string{earlySite}, Seed: 2,
	}
}

func sampled(mazes []*maze.Level, targets ...string) probes.Sample {
	return must(SampleMazes(mazes, targets, false, 2)).Sample
}

func findConv(rows []probes.Row, model, site, target string) probes.Row {
	return rows[slices.IndexFunc(rows, func(r probes.Row) bool {
		return r.Model == model && r.Site == site && r.Target == target && r.Spec.Kind == probes.Conv
	})]
}

func TestScanFindsObjectsAndNotTheControl(t *testing.T) {
	o := smallScan()
	o.Sites, o.Sample = nil, sampled(someMazes(maze.Options{MinSize: 9}, 200), "cheese", Control)
	var done, total int
	o.Progress = func(d, n int) {
		if d < done || d > n {
			t.Errorf("progress went from %d to %d of %d", done, d, n)
		}
		done, total = d, n
	}
	rows := must(probes.Scan(t.Context(), o))
	// Two models and two targets; 11 sites, of which 10 are maps.
	if len(rows) != 2*2*21 || done != total || rows[len(rows)-1].Depth != 10 {
		t.Fatalf("got %d rows, and progress ended at %d of %d", len(rows), done, total)
	}
	pixels := findConv(rows, "a", inputSite, "cheese")
	if !pixels.Pixels || pixels.Probe != findConv(rows, probes.Untrained, inputSite, "cheese").Probe {
		t.Error("the input was not probed once for all models")
	}
	cheese, control := findConv(rows, "a", earlySite, "cheese"), findConv(rows, "a", earlySite, Control)
	if pixels.Score.Low < 0.9 || must(probes.Gain(cheese.Score, control.Score)).Low < 0.2 {
		t.Errorf("the cheese scores %v in pixels and %v early, and the control %v", pixels.Score, cheese.Score, control.Score)
	}
	for _, r := range rows {
		if s := r.Score; !(s.Low <= s.Value && s.Value <= s.High) || r.Target == Control && s.Value > r.Spec.Kind.Chance()+0.2 {
			t.Errorf("%v scored %v", r.Probe, s)
		}
	}
	other := must(cheese.Probe.Evaluate(t.Context(), o.Models[0].Model, sampled(must(maze.Many(maze.Options{}, 100, 99)), "cheese"), 0, nil))
	if other.Value < 0.8 {
		t.Errorf("on other mazes the probe scored %v", other)
	}
	_, err := probes.Gain(cheese.Score, other)
	wantError(t, err, "same held-out examples")
	_, err = cheese.Probe.Evaluate(t.Context(), must(nn.Impala(2, 1)), o.Sample, 0, nil)
	wantError(t, err, "the probe reads")
}

func TestScanAgreesWithFitOnCachedActivations(t *testing.T) {
	o := smallScan()
	mazes := someMazes(maze.Options{MinSize: 9, RandomMouse: true}, 200)
	o.Sites, o.NoBaselines, o.Sample = []string{lateSite}, true, must(SampleMazes(mazes, []string{"gem", "mouse"}, true, 2)).Sample
	o.Probes = []probes.Spec{{}, {K: 30}, {Channels: []int{3, 4}}}
	rows, model := must(probes.Scan(t.Context(), o)), o.Models[0].Model
	run := must(model.Run(t.Context(), must(Input(model, mazes)), nn.RunOptions{Cache: o.Sites}))
	for i, r := range rows {
		data := probes.Data{Activations: run.Cache[lateSite], Labels: o.Targets[i%2].Labels}
		want := must(probes.Fit(t.Context(), data, probes.FitOptions{Spec: r.Spec, Seed: o.Seed})).Score
		if math.Abs(r.Score.Value-want.Value) > 1e-3 || math.Abs(r.Score.Low-want.Low) > 1e-3 {
			t.Errorf("%v: the scan gave %v and probes.Fit %v", r.Probe, r.Score, want)
		}
	}
}

func TestScanIsTheSameAtAnyThreadCount(t *testing.T) {
	defer nn.SetThreads(0)
	o := smallScan()
	o.Sites, o.NoBaselines = []string{earlySite, "*.relufc_out"}, true
	nn.SetThreads(1)
	want := must(probes.Scan(t.Context(), o))
	nn.SetThreads(3)
	if !reflect.DeepEqual(must(probes.Scan(t.Context(), o)), want) {
		t.Error("one thread and three gave different rows")
	}
}

func TestScanStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o := smallScan()
	o.Progress = func(int, int) { cancel() }
	if _, err := probes.Scan(ctx, o); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestBadScansAreExplained(t *testing.T) {
	for want, spoil := range map[string]func(*probes.ScanOptions){
		"no models":     func(o *probes.ScanOptions) { o.Models = nil },
		`named "a"`:     func(o *probes.ScanOptions) { o.Models = append(o.Models, o.Models[0]) },
		"at least 20":   func(o *probes.ScanOptions) { o.Sample = sampled(someMazes(maze.Options{}, 5), "cheese") },
		"block9":        func(o *probes.ScanOptions) { o.Sites = []string{"embedder.block9.*"} },
		"no channel 16": func(o *probes.ScanOptions) { o.Probes = []probes.Spec{{Channels: []int{16}}} },
		"needs a map": func(o *probes.ScanOptions) {
			o.Probes, o.Sites = []probes.Spec{{Kind: probes.Conv}}, []string{"*.relufc_out"}
		},
		"theme":        func(o *probes.ScanOptions) { o.Models[0].Model.Theme = "procgen" },
		"no negatives": func(o *probes.ScanOptions) { o.Sample = sampled(someMazes(maze.Options{Region: 1}, 100), "cheese") },
	} {
		o := smallScan()
		spoil(&o)
		_, err := probes.Scan(t.Context(), o)
		wantError(t, err, want)
	}
	for want, target := range map[string]string{"has no star": "star", "chese": "chese"} {
		_, err := SampleMazes(someMazes(maze.Options{}, 30), []string{target}, false, 1)
		wantError(t, err, want)
	}
}

func TestErasingTheCheeseHarmsMoreThanARandomSubspace(t *testing.T) {
	sample := must(SampleMazes(must(maze.Many(maze.Options{}, 600, 1)), []string{"cheese"}, false, 0))
	e := must(probes.Erase(t.Context(), must(Load("cheese")), sample.Sample, probes.ErasureOptions{Site: "*block2.maxpool_out"}))
	c := must(sample.Conduct(t.Context(), e, 0))
	if e.Scores[1].Low > 0.55 || e.Scores[2].Low < 0.75 || c[0].Change.Value != 0 || c[1].Change.Low <= c[2].Change.High {
		t.Errorf("intact, erased and random score %v, and do %v", e.Scores, c)
	}
}

// Two untrained networks differ by far more than resampling the examples shows.
func TestAGainCoversTheLuckOfItsUntrainedNetworks(t *testing.T) {
	o := smallScan()
	o.Sites, o.Probes, o.NoBaselines, o.Models = []string{lateSite}, []probes.Spec{{Kind: probes.Full}}, true, nil
	for i := range 5 {
		o.Models = append(o.Models, probes.Subject{Name: fmt.Sprint(i), Model: must(nn.Impala(1, uint64(i)))})
	}
	var scores [][]probes.Score
	for _, row := range must(probes.Scan(t.Context(), o)) {
		scores = append(scores, []probes.Score{row.Score})
	}
	gain, fixed := probes.GainOver(scores[0], scores[1:]), probes.GainOver(scores[0], slices.Repeat(scores[1:2], 4))
	if want := must(probes.Gain(scores[0][0], scores[1][0])); math.Abs(fixed.High-want.High) > 1e-9 {
		t.Errorf("over copies of one network the gain is %v, want %v", fixed, want)
	}
	if want := scores[0][0].Value - probes.Mean(slices.Concat(scores[1:]...)).Value; math.Abs(gain.Value-want) > 1e-9 || gain.Low > 0 || gain.High < 0 {
		t.Errorf("an untrained network gains %v over others; want %g, and 0 within", gain, want)
	}
}

// BenchmarkScale scans one model on more and more mazes.
func BenchmarkScale(b *testing.B) {
	for name, specs := range map[string][]probes.Spec{"conv": {{Kind: probes.Conv}}, "both": nil} {
		for _, n := range []int{1500, 15000} {
			b.Run(fmt.Sprintf("%s/%d", name, n), func(b *testing.B) {
				o := probes.ScanOptions{Models: []probes.Subject{{Name: probes.Untrained, Model: must(nn.Impala(1, 1))}}, Sample: sampled(someMazes(maze.Options{}, n), "cheese"), Probes: specs}
				for b.Loop() {
					must(probes.Scan(b.Context(), o))
				}
			})
		}
	}
}

// BenchmarkLayers is the work of the layers experiment.
func BenchmarkLayers(b *testing.B) {
	o := probes.ScanOptions{Sample: sampled(someMazes(maze.Options{}, 1500), "cheese")}
	for i, name := range []string{"a", "b"} {
		o.Models = append(o.Models, probes.Subject{Name: name, Model: must(nn.Impala(1, uint64(i+1)))})
	}
	b.ReportAllocs()
	for b.Loop() {
		must(probes.Scan(b.Context(), o))
	}
}
