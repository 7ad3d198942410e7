package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"loupe/nn"
)

// deviceVariable tells loupe's worker where to run.
const deviceVariable = "LOUPE_BENCH_DEVICE"

// proofBudget is how long the whole proof may take.
const proofBudget = 8 * time.Minute

// prove checks and times the CUDA back end, from the folder that nn/cuda/make
// fills. A part that cannot run fails it.
func (b *bench) prove(pattern, markdown string) error {
	start := time.Now()
	chosen, err := regexp.Compile(pattern)
	if err != nil {
		return fmt.Errorf("-cases: %w", err)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if b.dir, err = os.MkdirTemp("", "loupe-proof"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	defer b.dismissPeer()
	b.root, b.report.path = filepath.Dir(filepath.Dir(self)), cmp.Or(markdown, "gpu-proof.md")
	if b.quick {
		b.rounds, b.round = 1, time.Millisecond
	}
	if err := os.Symlink(self, b.binary()); err != nil {
		return err
	}
	if err := b.describeGPU(); err != nil {
		return err
	}
	failures, ran := []error{}, 0
	for _, c := range []trial{
		{name: "tests", run: (*bench).gpuTests},
		{name: "sanitizer", run: (*bench).sanitize},
		{name: "scripts", run: (*bench).compareScripts},
		{name: "forward-w1", run: duelOf("forward", 1, 8192, 2).onGPU},
		{name: "train-w1", run: duelOf("train", 1, 256, 2).onGPU},
		{name: "forward-w4", run: duelOf("forward", 4, 4096, 1.2).onGPU},
		{name: "train-w4", run: duelOf("train", 4, 256, 1.2).onGPU},
		{name: "layers", run: (*bench).gpuLayers},
	} {
		if !chosen.MatchString(c.name) {
			continue
		}
		rows, err := c.run(b)
		for _, r := range rows {
			r.name = c.name + r.name
			err = errors.Join(err, b.report.add(r))
		}
		ran++
		if err != nil {
			b.dismissPeer()
			_ = b.report.addTo(tableOf(c.name), []string{c.name, "", "", "", "", "", "FAILED", "", ""}) // the failure is what matters
			failures = append(failures, fmt.Errorf("%s: %w", c.name, err))
		}
	}
	if ran == 0 {
		return fmt.Errorf("no part of the proof matches %q", pattern)
	}
	failures = append(failures, b.report.add(row{name: "whole proof", result: sample{time.Since(start).Seconds()}, unit: " s", target: proofBudget.Seconds(), atMost: true}))
	fmt.Printf("\nSaved %s\n", b.report.path)
	return errors.Join(failures...)
}

// describeGPU opens the report, and has loupe use the cuBLAS that PyTorch does.
func (b *bench) describeGPU() error {
	os.Setenv(torchEnv.variable, cmp.Or(os.Getenv(torchEnv.variable), "python3"))
	cmd, err := b.peerCommand(torchEnv, "gpu.py", "about")
	if err != nil {
		return err
	}
	out, err := new(usage).measure(cmd)
	if err != nil { // the parts that need PyTorch will fail too, and the rest are still worth running
		out = []byte("no PyTorch")
	}
	peer, library, _ := strings.Cut(strings.TrimSpace(string(out)), "\n")
	os.Setenv("LOUPE_CUBLAS", cmp.Or(os.Getenv("LOUPE_CUBLAS"), library))
	if err := nn.SetDevice("cuda"); err != nil {
		return err
	}
	about := fmt.Sprintf("%s.\n%s, %d threads. %s. %d rounds.", nn.Device(), cpuName(), b.threads, peer, b.rounds)
	if b.quick {
		about += "\nThis is a quick run: its figures mean nothing."
	}
	b.report.open(about)
	return nn.SetDevice("cpu")
}

// passes runs the back end's tests, under a tool if one is named. The tests hold
// it to float32, and each buffer has its exact size.
func (b *bench) passes(name, tests string, tool ...string) (row, error) {
	ctx, cancel := context.WithTimeout(ctx, proofBudget/4)
	defer cancel()
	words := append(tool, filepath.Join(b.root, "bin", "cuda.test"), "-test.v", "-test.run", tests)
	cmd, start := exec.CommandContext(ctx, words[0], words[1:]...), time.Now()
	cmd.Env, cmd.WaitDelay = append(os.Environ(), "LOUPE_CUDA_EXACT=1", "LOUPE_CUDA_PRECISION=float32"), time.Second
	if tool != nil {
		cmd.Env = append(cmd.Env, "LOUPE_CUBLAS=none") // its kernels are not ours to check, and are slow to
	}
	out, err := cmd.CombinedOutput()
	passed := bytes.Count(out, []byte("--- PASS"))
	if err == nil && passed == 0 {
		err = errors.New("no test ran")
	}
	if err != nil {
		out = regexp.MustCompile(`(?m)^ *(=== [A-Z]|--- PASS).*\n`).ReplaceAll(out, nil)
		return row{}, fmt.Errorf("%s: %w\n%s", cmd, cmp.Or(ctx.Err(), err), out[:min(len(out), 4000)])
	}
	return row{name: name, ours: fmt.Sprint(passed, " passed"), theirs: fmt.Sprint(bytes.Count(out, []byte("--- SKIP")), " skipped"),
		result: sample{time.Since(start).Seconds()}, unit: " s"}, nil
}

func (b *bench) gpuTests() ([]row, error) {
	tests := "."
	if b.quick {
		tests = "Ops/small/network"
	}
	r, err := b.passes("", tests)
	if err != nil {
		return nil, err
	}
	return []row{r}, nil
}

func (b *bench) sanitize() (passed []row, err error) {
	sanitizer, err := exec.LookPath("compute-sanitizer")
	if err != nil {
		if sanitizer, _ = exec.LookPath("/usr/local/cuda/bin/compute-sanitizer"); sanitizer == "" {
			return nil, err
		}
	}
	const others = "|Optimisers|SamePixels"
	tools := [][2]string{{"memcheck", "Ops" + others}, {"racecheck", "Ops///fused" + others}, {"synccheck", "Ops///fused" + others}}
	rows, failures := make([]row, len(tools)), make([]error, len(tools))
	var all sync.WaitGroup
	for i, tool := range tools {
		all.Go(func() {
			rows[i], failures[i] = b.passes(", "+tool[0], tool[1], sanitizer, "--tool", tool[0], "--error-exitcode", "1")
		})
	}
	all.Wait()
	for i, r := range rows {
		if failures[i] == nil {
			passed = append(passed, r)
		}
	}
	return passed, errors.Join(failures...)
}

// onGPU races loupe against the fastest way that PyTorch has to do the same job.
func (d duel) onGPU(b *bench) ([]row, error) {
	j := b.fill(d.job)
	j.N = b.size(j.N, 2)
	if err := errors.Join(j.writeWeights(), j.writeFrames()); err != nil {
		return nil, err
	}
	if b.peer == nil {
		cmd, err := b.peerCommand(torchEnv, "gpu.py")
		if err == nil {
			b.peer, err = launch(cmd)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := b.peer.begin(j); err != nil {
		return nil, err
	}
	var ours team
	defer ours.close()
	cmd := workerCommand(j, false)
	cmd.Env = append(cmd.Env, deviceVariable+"=cuda")
	if err := ours.hire(cmd, j); err != nil {
		return nil, err
	}
	rates, err := b.race(ours[0], b.peer)
	if err != nil {
		return nil, err
	}
	tolerance := outputTolerance
	if j.Task == "train" {
		tolerance = gradientTolerance
	}
	return []row{{
		ours: perSecond(rates[0]), theirs: perSecond(rates[1]), peer: fmt.Sprintf("%s, batch %d", b.peer.Label, b.peer.Batch),
		result: rates[0].over(rates[1]), target: d.target, difference: difference(ours[0].Outputs, b.peer.Outputs), tolerance: loosened(tolerance),
	}}, nil
}

// loosened allows for TF32, which keeps 11 bits of each factor, if that is asked for.
func loosened(tolerance float64) float64 {
	if os.Getenv("LOUPE_CUDA_PRECISION") == "tf32" {
		return min(100*tolerance, 0.2)
	}
	return tolerance
}

func (b *bench) gpuLayers() ([]row, error) {
	b.dismissPeer()
	n := b.size(scannedMazes, 200)
	if err := b.writeExperiment(n); err != nil {
		return nil, err
	}
	var ours, theirs usage
	got, err := ours.measure(b.loupeCommand("layers", "policy="+b.policies, fmt.Sprint("n=", n), fmt.Sprint("seed=", seed), "--json", "--device=cuda"))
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
		ours: ours.time(), theirs: theirs.time(), peer: "eager with scikit-learn", result: theirs.seconds.over(ours.seconds), target: 10,
		difference: gap, tolerance: scoreTolerance * math.Sqrt(scannedMazes/float64(n)),
	}}, err
}
