package sae

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"loupe/envs/maze"
	"loupe/internal/pick"
	"loupe/nn"
	"loupe/nn/checkpoint"
	"loupe/nn/tensor"
	"loupe/sae/internal/vec"
)

// python gives a function that runs a script in testdata.
func python(t *testing.T, script string) func(args ...string) {
	interpreter := os.Getenv("LOUPE_TEXT_PYTHON")
	if interpreter == "" {
		t.Skip("LOUPE_TEXT_PYTHON does not name a Python with SAELens, sparsify and dictionary_learning")
	}
	return func(args ...string) {
		t.Helper()
		cmd := exec.Command(interpreter, append([]string{"testdata/" + script}, args...)...)
		cmd.Env = append(os.Environ(), "SPARSIFY_DISABLE_TRITON=1", "TQDM_DISABLE=1")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
	}
}

func writeRows(path string, matrices map[string]nn.Matrix) {
	f := &checkpoint.File{Tensors: map[string]checkpoint.Tensor{}}
	for name, x := range matrices {
		f.Tensors[name] = checkpoint.Tensor{Shape: []int{x.Rows, x.Cols}, Data: x.Data}
	}
	tensor.Must(0, checkpoint.Write(path, f, false))
}

func TestPeersFreshFilesGiveTheirFeatures(t *testing.T) {
	dir := t.TempDir()
	python(t, "peers.py")("write", dir)
	checkPeers(t, dir)
}

func TestPeerSAELensLoadsOurs(t *testing.T) {
	run, saved := python(t, "peers.py"), map[string]*SAE{}
	for _, kind := range Kinds() {
		w, dir := newWorld(20, 30, 3), t.TempDir()
		saved[dir] = at(mapSite, w.train(t, Recipe{Kind: Kind(kind), Features: 40, K: 3}, 60, 64).SAE())
		tensor.Must(0, saved[dir].Save(dir))
		writeRows(filepath.Join(dir, "x.safetensors"), map[string]nn.Matrix{"x": w.rows(20)})
	}
	run(slices.AppendSeq([]string{"read"}, maps.Keys(saved))...)
	for dir, s := range saved {
		checkExpected(t, s, dir)
	}
}

// activations gives n rows of a site, in the order of their examples.
func activations(m *nn.Model, data Data, site string, n int) nn.Matrix {
	r := &run{Options: Options{Sites: []string{site}}, model: m, data: data}
	tensor.Must(0, r.plan())
	r.buffers = []*buffer{newBuffer(n, r.readers[0].width)}
	_, _, err := r.fill(ctx, pick.Range(n))
	tensor.Must(0, err)
	return vec.MatrixOf(r.buffers[0].take(pick.Range(n)), 1)
}

// compareFVU gives both sides the same rows, features, k, batch and steps. loupe
// keeps its defaults, and SAELens gets the best of the job's rates. prepare saves
// rows to train and to test on.
func compareFVU(t *testing.T, o Options, job map[string]any, prepare func(dir string)) {
	run, dir := python(t, "peers.py"), t.TempDir()
	maps.Copy(job, map[string]any{"rows": o.Rows, "batch": o.Batch, "features": o.Features, "k": o.K})
	tensor.Must(0, os.WriteFile(filepath.Join(dir, "job.json"), tensor.Must(json.Marshal(job)), 0o644))
	prepare(dir)
	rows := map[string]nn.Matrix{}
	for name, x := range tensor.Must(checkpoint.Read(filepath.Join(dir, "rows.safetensors"))).Tensors {
		rows[name] = nn.MatrixOf(x.Data, x.Shape[0], x.Shape[1])
	}
	ours := tensor.Must(TrainOn(ctx, rows["train"], o)).Measure(rows["test"])
	run("train", dir)
	var theirs map[string]float64
	tensor.Must(0, json.Unmarshal(tensor.Must(os.ReadFile(filepath.Join(dir, "scores.json"))), &theirs))
	t.Logf("FVU: loupe %.4f at L0 %.1f; SAELens, by rate, %v", ours.FVU, ours.L0.Value, theirs)
	if best := slices.Min(slices.Collect(maps.Values(theirs))); ours.FVU.Value > best {
		t.Errorf("loupe's FVU is %.4f, and SAELens's %.4f", ours.FVU.Value, best)
	}
}

func TestPeerSAELensFitsAPolicyNoBetter(t *testing.T) {
	const site = "embedder.block2.res1.resadd_out"
	o := Options{Recipe: Recipe{Features: 256, K: 4}, Rows: 1 << 18, Batch: 256}
	compareFVU(t, o, map[string]any{"rates": []float64{1e-3, 3e-3, 1e-2, 3e-2}}, func(dir string) {
		m := cheesePolicy()
		train, judge := Mazes(maze.Options{RandomMouse: true}, 11).Split()
		writeRows(filepath.Join(dir, "rows.safetensors"),
			map[string]nn.Matrix{"train": activations(m, train, site, o.Rows), "test": activations(m, judge, site, o.Rows/16)})
	})
}

func TestSAELensFitsALanguageModelNoBetter(t *testing.T) {
	const corpus = "../../shared/shift/data/wikipedia_general.txt"
	if _, err := os.Stat(corpus); err != nil || os.Getenv("LOUPE_DOWNLOADS") != "1" {
		t.Skip("it needs " + corpus + ", and LOUPE_DOWNLOADS=1 to fetch Pythia-70M")
	}
	o := Options{Recipe: Recipe{Features: 2048, K: 32}, Rows: 1 << 17, Batch: 256}
	job := map[string]any{"model": "EleutherAI/pythia-70m", "layer": 2, "corpus": corpus, "rates": []float64{1e-3, 3e-3, 1e-2}}
	compareFVU(t, o, job, func(dir string) { python(t, "peers.py")("activations", dir) })
}
