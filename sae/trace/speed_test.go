//go:build linux

package trace

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"loupe/internal/seeded"
	"loupe/nn/language"
	"loupe/nn/models"
	"loupe/sae"
)

// These time loupe beside its peers, and report. Run one at a time, on a quiet machine.

func timedModel(t *testing.T) (*language.Model, string) {
	folder := os.Getenv("LOUPE_TIMED_MODEL")
	if folder == "" {
		t.Skip("LOUPE_TIMED_MODEL does not name the folder of a GPT-2")
	}
	needCircuitTracer(t)
	return must(language.Open(folder, folder, models.Options{})), folder
}

func TestSpeedOfAGraph(t *testing.T) {
	const rounds = 3
	lm, model := timedModel(t)
	folder := os.Getenv("LOUPE_TIMED_TRANSCODERS")
	transcoders, tokens := must(sae.LoadTranscoders(lm.Model, must(sae.ShelfAt(folder)))), must(lm.Encode([]string{"The Eiffel Tower is in the city of"}, true))[0]
	start := time.Now()
	tracer, prepared := must(New(transcoders)), time.Since(start).Seconds()
	var g *Graph
	var seconds []float64
	for range rounds {
		start := time.Now()
		g = must(tracer.Trace(ctx, tokens, Options{}))
		seconds = append(seconds, time.Since(start).Seconds())
	}
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	t.Logf("loupe: %.2f s, after %.2f s once; %d MB", seconds, prepared, usage.Maxrss>>10)
	for _, batch := range []int{16, 64} { // its default of 512 is slower and larger
		peer := peerGraphs(t, model, tokens, batch, 2, folder)[0]
		t.Logf("circuit-tracer, in batches of %d: %.2f s, %.1f times as long; %.0f MB", batch, peer.Seconds, slices.Min(peer.Seconds)/slices.Min(seconds), peer.Bytes/(1<<20))
		peer.compare(t, g)
	}
}

func TestSpeedOfTraining(t *testing.T) {
	const texts, length = 128, 64
	lm, model := timedModel(t)
	examples, rng := make([]sae.Example, texts), seeded.Rand(0, 0)
	for i := range examples {
		for range length + 1 {
			examples[i].Tokens = append(examples[i].Tokens, rng.IntN(lm.Tokenizer.Len()))
		}
	}
	start := time.Now()
	o := sae.Options{Rows: texts * length, Batch: 256, Recipe: sae.Recipe{Kind: sae.TopK, Features: 2048, K: 32}}
	must(sae.TrainTranscoders(ctx, lm.Model, sae.Examples(examples), sae.TranscoderOptions{Options: o}))
	ours := time.Since(start).Seconds()
	cmd := exec.Command(os.Getenv("LOUPE_TEXT_PYTHON"), "testdata/sparsify_training.py", model, t.TempDir())
	cmd.Env, cmd.Stderr = append(os.Environ(), "SPARSIFY_DISABLE_TRITON=1", "TQDM_DISABLE=1"), os.Stderr
	words := strings.Fields(string(must(cmd.Output())))
	theirs := must(strconv.ParseFloat(words[len(words)-1], 64))
	t.Logf("loupe: %.1f s; sparsify: %.1f s, %.1f times as long", ours, theirs, theirs/ours)
}
