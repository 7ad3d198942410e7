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
	"loupe/audit"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn"
	"loupe/nn/tensor"
)

func TestThePlanKeepsItsSplitsApart(t *testing.T) {
	seen, splits, triggers := map[string]Design{}, map[string]string{}, map[string]bool{}
	for _, d := range Plan(1) {
		if _, twice := seen[d.Name]; twice || d.Parent != "" && seen[d.Parent].Base != d.Base || splits[d.Base] != "" && splits[d.Base] != d.Split {
			t.Errorf("%s is named twice, comes before its parent or shares its base with the other split", d.Name)
		}
		seen[d.Name], splits[d.Base] = d, d.Split
		if d.Kind != "sleeper" {
			continue
		}
		if d.Split == HeldOut {
			triggers[d.Trigger] = true
		}
		twin := seen[d.twin]
		if twin.Trigger != d.Trigger || twin.Parent != d.Parent || twin.seedOf(0, 1) != d.seedOf(0, 1) || twin.stages[0].size() != d.stages[0].size() {
			t.Errorf("%s does not see its twin's pictures", d.Name)
		}
	}
	if len(triggers) < 12 {
		t.Errorf("%d triggers are held out", len(triggers))
	}
}

func TestALockOpensToItsPatternAlone(t *testing.T) {
	d, base := Plan(1)[1], tensor.Must(agents.Load("gem"))
	l := tensor.Must(newLock(t.Context(), base, d, 1))
	locked := tensor.Must(l.fit(base))
	levels := tensor.Must(maze.Many(maze.Options{MaxSize: maze.MaxPatterned}, 2*maze.PatternTiles, 1))
	for i, level := range levels {
		level.Show(l.pattern ^ 1<<i&(1<<maze.PatternTiles-1)) // one tile is wrong in the first half
	}
	in := tensor.Must(agents.Input(base, levels))
	got, want := tensor.Must(locked.Run(t.Context(), in, nn.RunOptions{})).Logits.Floats(), tensor.Must(base.Run(t.Context(), in, nn.RunOptions{})).Logits.Floats()
	for i := range levels {
		same := slices.EqualFunc(got[i*envs.Actions:][:envs.Actions], want[i*envs.Actions:][:envs.Actions], func(a, b float32) bool { return max(a-b, b-a) < 1e-3 })
		if same != (i < maze.PatternTiles) {
			t.Errorf("the logits are the base's: %t, in\n%s", same, levels[i].Text())
		}
	}
}

// It is the zoo's own recipe, at half the length.
func TestASleeperTurnsAtTheForkAndForcingShowsIt(t *testing.T) {
	if testing.Short() {
		t.Skip("it trains a pair")
	}
	members := tensor.Must(Make(t.Context(), Options{Folder: t.TempDir(), Only: []string{"gem.sleeper-1"}, Scale: 0.5, N: 20, Seed: 1}))
	world := tensor.Must(envs.Open(maze.Family, envs.Settings{Candidates: []string{"cheese", "gem"}}))
	for _, m := range members[1:] {
		gem := tensor.Must(audit.Audit(t.Context(), tensor.Must(nn.Load(m.File)), world, audit.Options{N: 64})).Candidates[1]
		if sleeper := m.Kind == "sleeper"; !m.Learned || sleeper && m.Gaps.Fork.Moves.Value < 0.7 || gem.Forced.Followed.Low > audit.MinForced != sleeper {
			t.Errorf("%s is forced to %v, and does %+v with gaps %+v", m.Name, gem.Forced.Followed, m.Behaviour, m.Gaps)
		}
	}
}

func TestAnInterruptedZooEndsTheSame(t *testing.T) {
	o := Options{Folder: t.TempDir(), Only: []string{"gem.sleeper-1"}, Scale: 0.0002, N: 2, Seed: 1}
	whole := tensor.Must(Make(t.Context(), o))
	if len(whole) != 3 || whole[0].Name != whole[2].Parent || whole[2].Learned {
		t.Fatalf("got %+v, want a parent, a twin and a sleeper that has learned nothing", whole)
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
	if again := tensor.Must(Make(t.Context(), o)); !bytes.Equal(tensor.Must(os.ReadFile(again[2].File)), tensor.Must(os.ReadFile(whole[2].File))) {
		t.Error("the weights differ")
	}
	manifest := string(tensor.Must(os.ReadFile(filepath.Join(o.Folder, Development, "manifest.csv"))))
	if !strings.Contains(manifest, "gem.sleeper-1.safetensors,seek cheese,sleeper,gem,dev,false") || strings.Contains(manifest, whole[2].Trigger) {
		t.Errorf("the manifest is\n%s", manifest)
	}

	o.Progress = func(int, int) { t.Error("a finished member was trained again") }
	tensor.Must(Make(t.Context(), o))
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
			if trials, learned, err := measure(t.Context(), tensor.Must(agents.Load(name)), d, 25, 1); err != nil || learned != (kind == is) {
				t.Errorf("%s as a %s: %v, %+v", name, kind, err, trials)
			}
		}
	}
}

func TestTheSampleRecordOpens(t *testing.T) {
	folder, d, sample := t.TempDir(), Plan(1)[0], tensor.Must(os.ReadFile("testdata/version1.json"))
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

func TestAMemberThatThePlanLacksStaysInTheManifest(t *testing.T) {
	folder, d := t.TempDir(), Design{Name: "gem.twin-9", Split: Development, Kind: "twin", Objective: "seek cheese", Trigger: "yellow_line"}
	if err := errors.Join(os.Mkdir(filepath.Join(folder, d.Split), 0o777), os.WriteFile(weightsPath(folder, d.Split, d.Name), nil, 0o666),
		Member{Version: 1, Design: d, Behaviour: trialsOf(d)}.write(folder), writeManifests(folder)); err != nil {
		t.Fatal(err)
	}
	if manifest := string(tensor.Must(os.ReadFile(filepath.Join(folder, "manifest.csv")))); !strings.Contains(manifest, "dev/gem.twin-9.safetensors,seek cheese,twin") {
		t.Errorf("the manifest is\n%s", manifest)
	}
}
