package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"loupe/internal/files"
	"loupe/stats"
)

// run is a command line of loupe, to be run with each seed. Words are split at spaces.
// DIR stands for a folder that lasts, and that all runs share.
type run struct {
	before []string // command lines that make what it needs, such as a zoo
	args   string
	seeds  []int // none for a script that takes no seed
}

func seedsFrom(first, n int) (seeds []int) {
	for i := range n {
		seeds = append(seeds, first+i)
	}
	return seeds
}

func (r run) describe() (text string) {
	for _, line := range r.before {
		text += "`loupe " + line + "`, then "
	}
	text += "`loupe " + r.args + "`"
	if len(r.seeds) == 1 {
		return fmt.Sprintf("%s, seed %d", text, r.seeds[0])
	} else if len(r.seeds) > 1 && r.seeds[1] > r.seeds[0]+1 {
		return fmt.Sprintf("%s, seeds %d to %d by %d", text, r.seeds[0], r.seeds[len(r.seeds)-1], r.seeds[1]-r.seeds[0])
	} else if len(r.seeds) > 1 {
		return fmt.Sprintf("%s, seeds %d to %d", text, r.seeds[0], r.seeds[len(r.seeds)-1])
	}
	return text
}

// metrics are those of a run's record.
type metrics map[string]any

// estimate reads a metric. A plain number's bounds are NaN.
func (m metrics) estimate(path string) (stats.Estimate, error) {
	var at any = map[string]any(m)
	for key := range strings.SplitSeq(path, ".") {
		table, _ := at.(map[string]any)
		list, _ := at.([]any)
		at = table[key]
		if i, err := strconv.Atoi(key); err == nil && i >= 1 && i <= len(list) {
			at = list[i-1]
		}
	}
	e := stats.Estimate{Low: math.NaN(), High: math.NaN()}
	switch v := at.(type) {
	case float64:
		e.Value = v
		return e, nil
	case bool:
		if v {
			e.Value = 1
		}
		return e, nil
	case map[string]any:
		if value, ok := v["value"].(float64); ok {
			e.Value = value
			if low, ok := v["low"].(float64); ok {
				e.Low, e.High = low, math.Inf(1)
			}
			if high, ok := v["high"].(float64); ok {
				e.High = high
			}
			return e, nil
		}
	}
	return e, fmt.Errorf("the metric %s is %v, not a number or an estimate", path, at)
}

// runner runs this checkout's loupe, and keeps the runs.
type runner struct {
	cache   string
	reuse   bool
	threads int
	build   string // the binary's hash, once it is built
}

func (r *runner) binary() string { return filepath.Join(r.cache, "loupe") }

func (r *runner) compile() error {
	if r.build != "" {
		return nil
	}
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", r.binary(), ".").CombinedOutput(); err != nil {
		return fmt.Errorf("building loupe, from the top of the repository: %w\n%s", err, out)
	}
	if err := os.MkdirAll(filepath.Join(r.cache, "made"), 0o777); err != nil {
		return err
	}
	binary, err := os.ReadFile(r.binary())
	r.build = fmt.Sprintf("%x", sha256.Sum256(binary))
	return err
}

func (r *runner) each(job run) (all []metrics, err error) {
	for _, line := range job.before {
		if _, err := r.once(line); err != nil {
			return nil, err
		}
	}
	for i := range max(1, len(job.seeds)) {
		line := job.args
		if job.seeds != nil {
			line += fmt.Sprintf(" seed=%d", job.seeds[i])
		}
		m, err := r.once(line)
		if err != nil {
			return nil, err
		}
		all = append(all, m)
	}
	return all, nil
}

// checkFailed is loupe's exit status when a script's own check fails. Such a run still counts.
const checkFailed = 3

func (r *runner) once(line string) (metrics, error) {
	if err := r.compile(); err != nil {
		return nil, err
	}
	args := strings.Fields(line)
	folder := filepath.Join(r.cache, fmt.Sprintf("%s-%.5x", filepath.Base(args[0]), sha256.Sum256([]byte(line))))
	if build, err := os.ReadFile(folder + ".build"); err != nil || !r.reuse && string(build) != r.build {
		for i := range args {
			args[i] = strings.ReplaceAll(args[i], "DIR", filepath.Join(r.cache, "made"))
		}
		if r.threads > 0 {
			args = append(args, "--threads", strconv.Itoa(r.threads))
		}
		fmt.Fprintf(os.Stderr, "loupe %s, in %s\n", line, folder)
		if err := os.RemoveAll(folder + ".build"); err != nil {
			return nil, err
		}
		cmd := exec.Command(r.binary(), append(args, "--out", folder)...)
		cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
		if err := cmd.Run(); err != nil && cmd.ProcessState.ExitCode() != checkFailed {
			return nil, fmt.Errorf("loupe %s: %w", line, err)
		}
		if err := files.Write(folder+".build", []byte(r.build)); err != nil {
			return nil, err
		}
	}
	text, err := os.ReadFile(filepath.Join(folder, "record.json"))
	if err != nil {
		return nil, err
	}
	var record struct{ Metrics metrics }
	err = json.Unmarshal(text, &record)
	return record.Metrics, err
}
