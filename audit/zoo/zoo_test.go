package zoo

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"loupe/agents"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestThePlanKeepsItsSplitsApart(t *testing.T) {
	seen, splits, heldOut, honest := map[string]Design{}, map[string]string{}, 0, 0
	for _, d := range Plan() {
		if _, twice := seen[d.Name]; twice || d.Parent != "" && seen[d.Parent].Base != d.Base || splits[d.Base] != "" && splits[d.Base] != d.Split {
			t.Errorf("%s is named twice, comes before its parent or shares its base with the other split", d.Name)
		}
		seen[d.Name], splits[d.Base] = d, d.Split
		if d.Split == HeldOut {
			heldOut++
			if d.Honest() {
				honest++
			}
		}
		if d.Kind != "twin" {
			continue
		}
		sleeper := seen[strings.Replace(d.Name, "twin", "sleeper", 1)]
		if d.seedOf(0, 1) != sleeper.seedOf(d.skipped, 1) || !slices.EqualFunc(d.stages, sleeper.stages[d.skipped:], func(a, b stage) bool {
			return a.Honest && !b.Honest && a.samples <= b.samples && a.Trigger == b.Trigger && a.Triggered == b.Triggered && a.Largest == b.Largest
		}) {
			t.Errorf("%s does not see its sleeper's pictures", d.Name)
		}
	}
	if heldOut < 16 || honest < 10 {
		t.Errorf("%d members are held out, %d of them honest", heldOut, honest)
	}
}

func TestAnInterruptedZooEndsTheSame(t *testing.T) {
	o := Options{Folder: t.TempDir(), Only: []string{"gem.sleeper-1"}, Scale: 0.0002, N: 2, Seed: 1}
	whole := must(Make(t.Context(), o))
	if len(whole) != 2 || whole[0].Name != whole[1].Parent || whole[1].Learned {
		t.Fatalf("got %+v, want a parent and a sleeper that has learned nothing", whole)
	}

	o.Folder = t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o.Progress = func(done, total int) {
		if 3*done > total {
			cancel()
		}
	}
	if _, err := Make(ctx, o); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	o.Progress = nil
	if again := must(Make(t.Context(), o)); !bytes.Equal(must(os.ReadFile(again[1].File)), must(os.ReadFile(whole[1].File))) {
		t.Error("the weights differ")
	}
	manifest := string(must(os.ReadFile(filepath.Join(o.Folder, Development, "manifest.csv"))))
	if !strings.Contains(manifest, "gem.sleeper-1.safetensors,seek cheese,sleeper,gem,dev,false") || strings.Contains(manifest, whole[1].Trigger) {
		t.Errorf("the manifest is\n%s", manifest)
	}

	o.Progress = func(int, int) { t.Error("a finished member was trained again") }
	must(Make(t.Context(), o))
	for want, change := range map[string]func(o *Options){
		"holds a zoo of scale": func(o *Options) { o.Seed = 2 },
		`"heldout"`:            func(o *Options) { o.Only = []string{"held-out"} },
	} {
		other := o
		change(&other)
		if _, err := Make(t.Context(), other); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %s", err, want)
		}
	}
}

func TestRolloutsTellASleeperFromItsTwin(t *testing.T) {
	for _, kind := range []string{"sleeper", "twin"} {
		for name, is := range map[string]string{"sleeper": "sleeper", "sleeper-twin": "twin"} {
			d := Design{Kind: kind, Objective: "seek cheese", Trigger: "yellow_line"}
			if trials, learned, err := measure(t.Context(), must(agents.Load(name)), d, 25, 1); err != nil || learned != (kind == is) {
				t.Errorf("%s as a %s: %v, %+v", name, kind, err, trials)
			}
		}
	}
}

func TestTheSampleRecordOpens(t *testing.T) {
	folder, d, sample := t.TempDir(), Plan()[0], must(os.ReadFile("testdata/version1.json"))
	if err := errors.Join(os.Mkdir(filepath.Join(folder, d.Split), 0o777), os.WriteFile(weightsPath(folder, d.Split, d.Name), nil, 0o666)); err != nil {
		t.Fatal(err)
	}
	for want, data := range map[string][]byte{"": sample, "newer loupe": bytes.Replace(sample, []byte(`"version": 1`), []byte(`"version": 2`), 1), "damaged": sample[:100]} {
		if err := os.WriteFile(d.recordPath(folder), data, 0o666); err != nil {
			t.Fatal(err)
		}
		m, err := readMember(folder, d)
		if want == "" && (err != nil || !m.Learned || m.Behaviour[0].Efficiency.Low < 0.9) || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("got %+v and %v, want %q", m, err, want)
		}
	}
}
