package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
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

// compareScripts runs whole scripts on both devices.
func (b *bench) compareScripts() (rows []row, err error) {
	policy, _, _ := strings.Cut(b.policies, ",")
	given := []string{"policy=" + policy, fmt.Sprint("n=", b.size(1500, 100))}
	batch := b.size(256, 4)
	scripts := map[string][]string{
		"detect": append([]string{"detect", fmt.Sprint("limit=", b.size(200, 6))}, given...), "layers": append([]string{"layers"}, given...),
		"objects": append([]string{"objects"}, given...), "training": {"-e", fmt.Sprintf(training, 4*batch, batch)},
		"language": {"-e", languageModel},
	}
	for _, name := range slices.Sorted(maps.Keys(scripts)) {
		got, gpu, failure := b.metricsOn("cuda", scripts[name])
		want, cpu, other := b.metricsOn("cpu", scripts[name])
		err = errors.Join(err, failure, other)
		if failure == nil && other == nil {
			rows = append(rows, row{name: ", " + name, ours: fmt.Sprintf("%.1f s", gpu), theirs: fmt.Sprintf("%.1f s", cpu), peer: "loupe, --device cpu",
				result: sample{cpu / gpu}, difference: metricGap(got, want), tolerance: metricTolerance})
		}
	}
	return rows, err
}

// metricsOn runs a script, whose checks may fail, and gives its metrics and seconds.
func (b *bench) metricsOn(device string, args []string) (map[string]any, float64, error) {
	const checkFailed = 3
	cmd, start := b.loupeCommand(append(slices.Clone(args), "--json", "--device="+device)...), time.Now()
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
