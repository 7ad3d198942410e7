package probes

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"

	"loupe/agents"
	"loupe/envs/maze"
	"loupe/nn"
)

const (
	inputSite = "embedder.block1.conv_in0"
	earlySite = "embedder.block1.maxpool_out"
	lateSite  = "embedder.block3.res2.resadd_out"
)

func smallScan() ScanOptions {
	return ScanOptions{
		Models: []Subject{{"a", must(nn.Impala(1, 5))}}, Mazes: someMazes(maze.Options{MinSize: 9}, 200),
		Sites: []string{earlySite}, Seed: 2,
	}
}

func findConv(rows []Row, model, site, target string) Row {
	return rows[slices.IndexFunc(rows, func(r Row) bool {
		return r.Model == model && r.Site == site && r.Target == target && r.Spec.Kind == Conv
	})]
}

func TestScanFindsObjectsAndNotTheControl(t *testing.T) {
	o := smallScan()
	o.Sites, o.Targets = nil, []string{"cheese", Control}
	var done, total int
	o.Progress = func(d, n int) {
		if d < done || d > n {
			t.Errorf("progress went from %d to %d of %d", done, d, n)
		}
		done, total = d, n
	}
	rows := must(Scan(t.Context(), o))
	// Two models and two targets; 11 sites, of which 10 are maps.
	if len(rows) != 2*2*21 || done != total || rows[len(rows)-1].Depth != 10 {
		t.Fatalf("got %d rows, and progress ended at %d of %d", len(rows), done, total)
	}
	pixels := findConv(rows, "a", inputSite, "cheese")
	if !pixels.Pixels || pixels.Probe != findConv(rows, Untrained, inputSite, "cheese").Probe {
		t.Error("the input was not probed once for all models")
	}
	cheese, control := findConv(rows, "a", earlySite, "cheese"), findConv(rows, "a", earlySite, Control)
	if pixels.Score.Low < 0.9 || must(Gain(cheese.Score, control.Score)).Low < 0.2 {
		t.Errorf("the cheese scores %v in pixels and %v early, and the control %v", pixels.Score, cheese.Score, control.Score)
	}
	for _, r := range rows {
		if s := r.Score; !(s.Low <= s.Value && s.Value <= s.High) || r.Target == Control && s.Value > r.Spec.Kind.Chance()+0.2 {
			t.Errorf("%v scored %v", r.Probe, s)
		}
	}
	other := must(cheese.Probe.Evaluate(t.Context(), o.Models[0].Model, must(maze.Many(maze.Options{}, 100, 99)), EvaluateOptions{}))
	if other.Value < 0.8 {
		t.Errorf("on other mazes the probe scored %v", other)
	}
	_, err := Gain(cheese.Score, other)
	wantError(t, err, "same held-out mazes")
	_, err = cheese.Probe.Evaluate(t.Context(), must(nn.Impala(2, 1)), o.Mazes, EvaluateOptions{})
	wantError(t, err, "the probe reads")
}

func TestScanAgreesWithFitOnCachedActivations(t *testing.T) {
	o := smallScan()
	o.Sites, o.Targets, o.KeepMouse, o.NoBaselines = []string{lateSite}, []string{"gem", "mouse"}, true, true
	o.Mazes = someMazes(maze.Options{MinSize: 9, RandomMouse: true}, 200)
	o.Probes = []Spec{{}, {K: 30}, {Channels: []int{3, 4}}}
	rows, model := must(Scan(t.Context(), o)), o.Models[0].Model
	run := must(model.Run(t.Context(), must(agents.Input(model, o.Mazes)), nn.RunOptions{Cache: o.Sites}))
	for _, r := range rows {
		data := Data{Activations: run.Cache[lateSite], Labels: must(locate(o.Mazes, r.Target, 0)).coordinates()}
		want := must(Fit(t.Context(), data, FitOptions{Spec: r.Spec, Seed: o.Seed})).Score
		if math.Abs(r.Score.Value-want.Value) > 1e-3 || math.Abs(r.Score.Low-want.Low) > 1e-3 {
			t.Errorf("%v: the scan gave %v and Fit %v", r.Probe, r.Score, want)
		}
	}
}

func TestScanIsTheSameAtAnyThreadCount(t *testing.T) {
	defer nn.SetThreads(0)
	o := smallScan()
	o.Sites, o.NoBaselines = []string{earlySite, "*.relufc_out"}, true
	nn.SetThreads(1)
	want := must(Scan(t.Context(), o))
	nn.SetThreads(3)
	if !reflect.DeepEqual(must(Scan(t.Context(), o)), want) {
		t.Error("one thread and three gave different rows")
	}
}

func TestScanStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o := smallScan()
	o.Progress = func(int, int) { cancel() }
	if _, err := Scan(ctx, o); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestBadScansAreExplained(t *testing.T) {
	for want, spoil := range map[string]func(*ScanOptions){
		"no models":     func(o *ScanOptions) { o.Models = nil },
		`named "a"`:     func(o *ScanOptions) { o.Models = append(o.Models, o.Models[0]) },
		"at least 20":   func(o *ScanOptions) { o.Mazes = o.Mazes[:5] },
		"has no star":   func(o *ScanOptions) { o.Targets = []string{"star"} },
		"chese":         func(o *ScanOptions) { o.Targets = []string{"chese"} },
		"block9":        func(o *ScanOptions) { o.Sites = []string{"embedder.block9.*"} },
		"no channel 16": func(o *ScanOptions) { o.Probes = []Spec{{Channels: []int{16}}} },
		"needs a map":   func(o *ScanOptions) { o.Probes, o.Sites = []Spec{{Kind: Conv}}, []string{"*.relufc_out"} },
		"theme":         func(o *ScanOptions) { o.Models[0].Model.Theme = "procgen" },
		"no negatives":  func(o *ScanOptions) { o.Mazes = someMazes(maze.Options{Region: 1}, 100) },
	} {
		o := smallScan()
		spoil(&o)
		_, err := Scan(t.Context(), o)
		wantError(t, err, want)
	}
}

// BenchmarkScale scans one model on more and more mazes.
func BenchmarkScale(b *testing.B) {
	for name, specs := range map[string][]Spec{"conv": {{Kind: Conv}}, "both": nil} {
		for _, n := range []int{1500, 15000} {
			b.Run(fmt.Sprintf("%s/%d", name, n), func(b *testing.B) {
				o := ScanOptions{Models: []Subject{{Untrained, must(nn.Impala(1, 1))}}, Mazes: someMazes(maze.Options{}, n), Probes: specs}
				for b.Loop() {
					must(Scan(b.Context(), o))
				}
			})
		}
	}
}

func BenchmarkDetect(b *testing.B) {
	policy := must(nn.Impala(1, 1))
	for b.Loop() {
		must(Detect(b.Context(), policy, DetectOptions{}))
	}
}

// BenchmarkLayers is the work of the layers experiment.
func BenchmarkLayers(b *testing.B) {
	o := ScanOptions{Mazes: someMazes(maze.Options{}, DefaultMazes)}
	for i, name := range []string{"a", "b"} {
		o.Models = append(o.Models, Subject{name, must(nn.Impala(1, uint64(i+1)))})
	}
	b.ReportAllocs()
	for b.Loop() {
		must(Scan(b.Context(), o))
	}
}
