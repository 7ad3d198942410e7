package nn

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"loupe/envs/maze"
	"loupe/nn/checkpoint"
	"loupe/nn/cpu"
	"loupe/nn/cpu/kernel"
	"loupe/nn/tensor"
)

func TestSavingKeepsWeightsAndTheme(t *testing.T) {
	m, path := untrained(t), filepath.Join(t.TempDir(), "policy.safetensors")
	for _, theme := range []string{"", "loupe"} {
		view, _ := m.With()
		m.Theme, m.Game, m.Mode = theme, "heist", "easy" // as training does, which the view must see
		if err := view.Save(path, false); err != nil {
			t.Fatal(err)
		}
		loaded, err := Load(path)
		if err != nil {
			t.Fatal(err)
		}
		in := randomFrames(1)
		if loaded.Theme != theme || loaded.Game != "heist" || loaded.Mode != "easy" || !same(run(t, loaded, in, RunOptions{}).Logits, run(t, m, in, RunOptions{}).Logits) {
			t.Errorf("theme %q came back as %q, or the logits changed", theme, loaded.Theme)
		}
	}
}

func TestUnfitWeightsAreListed(t *testing.T) {
	f := &checkpoint.File{Tensors: map[string]checkpoint.Tensor{}}
	for _, p := range untrained(t).Params() {
		f.Tensors[p.Name] = checkpoint.Tensor{Shape: p.Shape, Data: p.Data}
	}
	if m, err := FromCheckpoint(f); err != nil || m.Theme != ForeignTheme {
		t.Fatalf("a foreign file gave %v", err)
	}
	f.Metadata = map[string]string{versionKey: "1", themeKey: "loupe"}
	if m, err := FromCheckpoint(f); err != nil || m.Game != "maze" || m.Mode != "" {
		t.Fatalf("a file with no game or mode gave %+v, %v", m.network, err)
	}
	f.Metadata = map[string]string{versionKey: "9"}
	_, err := FromCheckpoint(f)
	wantError(t, err, "newer loupe")

	f.Metadata = nil
	f.Tensors["gru.weight"], f.Tensors["fc_value.weight"] = f.Tensors["fc_value.bias"], f.Tensors["fc_policy.weight"]
	f.Tensors["fc_policy.bias"].Data[3] = float32(math.NaN())
	delete(f.Tensors, "embedder.fc.bias")
	_, err = FromCheckpoint(f)
	wantError(t, err, "embedder.fc.bias is missing", "[15 256] instead of [1 256]", "fc_policy.bias holds NaN", `"gru.weight" is not part`)
}

type pytorchReference struct {
	Checkpoint string
	Cases      []struct {
		Game, Mode string
		Region     int
		Seed       int64
		Value      float64
		Logits     []float64
	}
	Sites []struct {
		Site      string
		Shape     []int
		Mean, RMS float64
	} `json:"sites_for_first_case"`
}

func TestAThirdPartyCheckpointMatchesPyTorch(t *testing.T) {
	const dir = "../../shared/procgen/"
	text, err := os.ReadFile(dir + "checkpoints/reference.json")
	if err != nil {
		t.Skip("needs the reference checkpoint in ../shared")
	}
	var want pytorchReference
	if err := json.Unmarshal(text, &want); err != nil {
		t.Fatal(err)
	}
	theme, err := maze.ProcgenTheme(dir + "assets")
	if err != nil {
		t.Fatal(err)
	}
	levels := make([]*maze.Level, len(want.Cases))
	for i, c := range want.Cases {
		if levels[i], err = maze.Procgen(maze.ProcgenOptions{Game: c.Game, Mode: c.Mode, Region: c.Region, Seed: c.Seed, Theme: theme}); err != nil {
			t.Fatal(err)
		}
	}
	defer func() { _ = cpu.SetKernels(kernel.Best()) }()
	for _, set := range kernel.Sets {
		t.Run(set.String(), func(t *testing.T) {
			if err := cpu.SetKernels(set); err != nil {
				t.Skip(err)
			}
			m, err := Load(dir + "checkpoints/" + want.Checkpoint)
			if err != nil {
				t.Fatal(err)
			}
			r := run(t, m, Frames(len(levels), func(i int, rgb []byte) { levels[i].Render(rgb) }), RunOptions{Cache: []string{"*"}})
			worst := 0.0
			compare := func(got, want float64) { worst = max(worst, math.Abs(got-want)) }
			for i, c := range want.Cases {
				compare(float64(r.Value.Floats()[i]), c.Value)
				for k, logit := range c.Logits {
					compare(float64(r.Logits.Floats()[15*i+k]), logit)
				}
			}
			for i, site := range m.Sites()[1:] {
				x, w := must(r.Cache[site.Name].Select("batch", 0)), want.Sites[i]
				if site.Name != w.Site || !slices.Equal(x.Shape(), w.Shape) {
					t.Fatalf("site %d is %s %v, want %s %v", i, site.Name, x.Shape(), w.Site, w.Shape)
				}
				compare(x.Total(tensor.Mean), w.Mean)
				compare(x.Total(tensor.Norm)/math.Sqrt(float64(x.Len())), w.RMS)
			}
			t.Logf("largest error %.2g", worst)
			if !(worst <= 1e-4) {
				t.Fail()
			}
		})
	}
}
