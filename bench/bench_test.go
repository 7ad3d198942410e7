package main

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"
)

func TestDisagreementIsCaught(t *testing.T) {
	want := [][]float64{{100, -200}, {0.01}}
	for name, c := range map[string]struct {
		got   [][]float64
		wrong bool
	}{
		"close":                  {[][]float64{{100.01, -200}, {0.01}}, false},
		"off in a small output":  {[][]float64{{100, -200}, {0.0101}}, true},
		"NaN":                    {[][]float64{{math.NaN(), -200}, {0.01}}, true},
		"a value short":          {[][]float64{{100}, {0.01}}, true},
		"an output short":        {[][]float64{{100, -200}}, true},
		"no outputs to speak of": {nil, true},
	} {
		r := row{result: sample{3}, target: 2, difference: difference(c.got, want), tolerance: outputTolerance}
		if cells := r.cells(); slices.Contains(cells, "WRONG") != c.wrong || slices.Contains(cells, "met") == c.wrong {
			t.Errorf("%s: the row is %q", name, cells)
		}
	}
}

func TestVerdictUsesTheMedian(t *testing.T) {
	r := row{result: sample{9, 1.5, 1.9}, target: 2}
	if cells := r.cells(); !slices.Contains(cells, "MISSED") || !slices.Contains(cells, "1.90x (1.50–9.00)") {
		t.Errorf("at least 2: %q", cells)
	}
	r.atMost = true
	if !slices.Contains(r.cells(), "met") {
		t.Errorf("at most 2: %q", r.cells())
	}
}

func TestAShareOfTheLimitMeetsATargetThatAllowsIt(t *testing.T) {
	for share, verdict := range map[float64]string{0: "MISSED", 0.85: "met", 0.9: "MISSED"} {
		r := row{result: sample{1.1}, target: 1.5, flops: 86, limit: 100, share: share}
		if !slices.Contains(r.cells(), verdict) {
			t.Errorf("86%% of the limit, where %g is asked: %q", share, r.cells())
		}
	}
}

func TestSlowCasesRunOnlyByName(t *testing.T) {
	for pattern, want := range map[string]bool{"": false, "scan": false, "fullscan|startup": true} {
		chosen, _ := choose(pattern, false)
		if got := slices.ContainsFunc(chosen, func(c trial) bool { return c.name == "fullscan" }); got != want {
			t.Errorf("%q chooses fullscan: %t", pattern, got)
		}
	}
}

func TestWorkersAnswerEachLine(t *testing.T) {
	j := job{N: 2, Batch: 2, Width: 1, Dir: t.TempDir()}
	if err := j.writeWeights(); err != nil {
		t.Fatal(err)
	}
	for task, items := range map[string]int{"forward": 2, "cache": 2, "train": 2, "ablate": 64, "maze": 4} {
		j.Task = task
		line, _ := json.Marshal(j)
		var out bytes.Buffer
		if err := serve(strings.NewReader(string(line)+"\n1\n"), &out); err != nil {
			t.Fatal(task, err)
		}
		first, rest, _ := strings.Cut(out.String(), "\n")
		var r reply
		if err := json.Unmarshal([]byte(first), &r); err != nil || r.Items != items || len(r.Outputs) < 2 || rest != "{}\n" {
			t.Errorf("%s: %d items and %d outputs, then %q; error %v", task, r.Items, len(r.Outputs), rest, err)
		}
	}
}
