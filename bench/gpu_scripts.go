package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"time"
)

// metricTolerance bounds the gap between a script's metrics on two devices.
// Rounding can move a held-out maze across a probe's threshold.
const metricTolerance = 0.02

// A few steps of training, before rounding has led the two devices apart.
const training = `
local policy, mazes = nn.impala{ seed = 1 }, envs.mazes{ n = 2 }
agents.clone{ policy = policy, target = "cheese", samples = %d, batch = %d, seed = 1 }
local out = policy:run(mazes)
metric("logits", out.logits:totable())
metric("value", out.value:totable())`

const languageModel = `
local lm, texts = nn.transformer{ seed = 1 }, { "a text", "a longer text" }
lm:finetune{ texts = texts, epochs = 2, rate = 1e-3 }
local out = lm:run(texts, { at = -1, hooks = { ["blocks.1.attn.hook_z"] = nn.zero{ head = 2, position = -1 } } })
metric("logits", out.logits:totable())
metric("replies", (lm:generate(texts, { tokens = 3 })))`

// compareScripts runs whole scripts on both devices, all at once and so untimed.
func (b *bench) compareScripts() ([]row, error) {
	given := []string{"policy=" + b.firstPolicy(), fmt.Sprint("n=", b.size(1500, 100))}
	batch := b.size(256, 4)
	scripts := map[string][]string{
		"layers": append([]string{"layers"}, given...), "objects": append([]string{"objects"}, given...),
		"training": {"-e", fmt.Sprintf(training, 4*batch, batch)}, "language": {"-e", languageModel},
		"trace": {"trace", "steps=2", "features=16", "written=64", "tokens=64", "ablations=4"}, // so little training that rounding changes no feature
	}
	names := slices.Sorted(maps.Keys(scripts))
	return gather(len(names), func(i int) (row, error) {
		r, err := b.onBothDevices(scripts[names[i]])
		return row{name: ", " + names[i], peer: r.peer, difference: r.difference, tolerance: r.tolerance}, err
	})
}

func (b *bench) firstPolicy() string {
	policy, _, _ := strings.Cut(b.policies, ",")
	return policy
}

// onBothDevices times the whole process of a script, and compares its metrics.
func (b *bench) onBothDevices(script []string) (row, error) {
	got, gpu, err := b.metricsOn("cuda", script)
	if err != nil {
		return row{}, err
	}
	want, cpu, err := b.metricsOn("cpu", script)
	return row{
		ours: fmt.Sprintf("%.1f s", gpu), theirs: fmt.Sprintf("%.1f s", cpu), peer: "loupe, --device cpu",
		result: sample{cpu / gpu}, difference: metricGap(got, want), tolerance: metricTolerance,
	}, err
}

func (b *bench) gpuDetect() ([]row, error) {
	script := []string{"detect", "policy=" + b.firstPolicy()}
	if b.quick {
		script = append(script, "n=100", "limit=2", "candidates=cheese")
	}
	if b.proof.side == loupeSide {
		return b.timeAlone(script)
	}
	r, err := b.onBothDevices(script)
	if err != nil {
		return nil, err
	}
	r.name = " float32/float32"
	return []row{r}, nil
}

func (b *bench) timeAlone(script []string) ([]row, error) {
	_, seconds, err := b.metricsOn("cuda", script)
	if err != nil {
		return nil, err
	}
	return []row{{name: " float32", ours: fmt.Sprintf("%.2f s", seconds)}}, nil
}

// gpuLayers times the whole experiment, with each side's default precision.
func (b *bench) gpuLayers() ([]row, error) {
	n := b.size(scannedMazes, 200)
	script := []string{"layers", "policy=" + b.policies, fmt.Sprint("n=", n), fmt.Sprint("seed=", seed)}
	if b.proof.side == loupeSide {
		return b.timeAlone(script)
	}
	if err := b.writeExperiment(n); err != nil {
		return nil, err
	}
	var ours, theirs usage
	got, err := ours.measure(b.loupeCommand(append(script, "--json", "--device=cuda")...))
	if err != nil {
		return nil, err
	}
	cmd, err := b.peerCommand(torchEnv, "gpu_layers.py", b.dir)
	if err != nil {
		return nil, err
	}
	want, err := theirs.measure(cmd)
	if err != nil {
		return nil, err
	}
	gap, err := scoreGap(got, want)
	return []row{{
		name: " float32/tf32", ours: ours.time(), theirs: theirs.time(), peer: "eager with scikit-learn", result: theirs.seconds.over(ours.seconds), target: 10,
		difference: gap, tolerance: scoreTolerance * math.Sqrt(scannedMazes/float64(n)),
	}}, err
}

// metricsOn runs a script, whose checks may fail, and gives its metrics and seconds.
func (b *bench) metricsOn(device string, args []string) (map[string]any, float64, error) {
	const checkFailed = 3
	folder, err := os.MkdirTemp(b.dir, "run") // several run at once
	if err != nil {
		return nil, 0, err
	}
	cmd, start := b.loupeCommand(append(slices.Clone(args), "--json", "--device="+device)...), time.Now()
	cmd.Args = append(cmd.Args, "--out", folder)
	tie(cmd)
	out, err := cmd.Output()
	if exit := new(exec.ExitError); errors.As(err, &exit) && exit.ExitCode() != checkFailed {
		return nil, 0, fmt.Errorf("%s: %w\n%s", cmd, err, exit.Stderr)
	}
	var result struct{ Metrics map[string]any }
	if json.Unmarshal(out, &result) != nil || len(result.Metrics) == 0 {
		return nil, 0, errors.Join(fmt.Errorf("%s printed no metrics", cmd), err)
	}
	for _, prose := range []string{"reason", "scope"} { // with rounded numbers in it
		delete(result.Metrics, prose)
	}
	return result.Metrics, time.Since(start).Seconds(), nil
}

// metricGap is the largest gap between two JSON values' numbers, relative for
// those above 1. It is infinite if they differ in anything else.
func metricGap(got, want any) (worst float64) {
	switch w := want.(type) {
	case float64:
		if g, ok := got.(float64); ok {
			return math.Abs(g-w) / max(1, math.Abs(w))
		}
	case []any:
		if g, ok := got.([]any); ok && len(g) == len(w) {
			for i := range w {
				worst = max(worst, metricGap(g[i], w[i]))
			}
			return worst
		}
	case map[string]any:
		if g, ok := got.(map[string]any); ok && len(g) == len(w) {
			for key := range w {
				worst = max(worst, metricGap(g[key], w[key]))
			}
			return worst
		}
	}
	if reflect.DeepEqual(got, want) {
		return 0
	}
	return math.Inf(1)
}
