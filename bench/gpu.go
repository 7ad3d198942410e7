package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"loupe/nn"
)

// deviceVariable tells loupe's worker where to run.
const deviceVariable = "LOUPE_BENCH_DEVICE"

// The values of -side.
const (
	loupeSide = "loupe"
	peerSide  = "pytorch"
)

// proof is the settings and the saved table of a run on a GPU.
type proof struct {
	side            string
	limit, patience time.Duration
	record          proofRecord
}

// proofParts gives the checks, which run while PyTorch compiles, and the scripts that are timed whole.
func proofParts() (checks, scripts []trial) {
	checks = []trial{
		{name: "tests", run: (*bench).gpuTests},
		{name: "scripts", run: (*bench).compareScripts},
		{name: "sanitizer", run: (*bench).sanitize, byName: true},
	}
	return checks, []trial{{name: "detect", run: (*bench).gpuDetect}, {name: "layers", run: (*bench).gpuLayers}}
}

func (b *bench) listProof() {
	checks, scripts := proofParts()
	for _, c := range slices.Concat(checks, scripts) {
		fmt.Println(c.name)
	}
	for _, r := range b.gpuRaces() {
		for _, p := range r.pairings {
			fmt.Println(r.name + p.String())
		}
	}
}

// prove checks and times the CUDA back end, from the folder that nn/cuda/make
// fills. A part that cannot run fails it.
func (b *bench) prove(pattern, markdown string) error {
	start := time.Now()
	chosen, err := regexp.Compile(pattern)
	if err != nil {
		return fmt.Errorf("-cases: %w", err)
	} else if !slices.Contains([]string{"", loupeSide, peerSide}, b.proof.side) {
		return fmt.Errorf("-side is %s or %s, not %q", loupeSide, peerSide, b.proof.side)
	}
	unwanted := func(c trial) bool {
		return !chosen.MatchString(c.name) || c.byName && !strings.Contains(pattern, c.name) || b.proof.side == peerSide
	}
	checks, scripts := proofParts()
	checks, scripts = slices.DeleteFunc(checks, unwanted), slices.DeleteFunc(scripts, unwanted)
	races := chooseRaces(b.gpuRaces(), chosen)
	if len(checks)+len(scripts)+len(races) == 0 {
		return fmt.Errorf("no part of the proof matches %q; -list names them", pattern)
	}
	if b.dir, err = os.MkdirTemp("", "loupe-proof"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	defer time.AfterFunc(b.proof.limit, func() {
		fmt.Fprintf(os.Stderr, "bench: stopped at the limit of %s; the rows so far are saved\n", b.proof.limit)
		os.RemoveAll(b.dir)
		os.Exit(1)
	}).Stop()
	if err := b.openProof(markdown); err != nil {
		return err
	}

	var preparing sync.WaitGroup
	for _, r := range races {
		preparing.Go(func() { r.failure = r.prepare(b, start.Add(b.proof.patience)) })
	}
	var failures []error
	run := func(parts ...trial) {
		for _, c := range parts {
			failures = append(failures, b.runPart(c))
			fmt.Fprintf(os.Stderr, "(%s ended at %.0f s)\n", c.name, time.Since(start).Seconds())
		}
	}
	run(checks...)
	preparing.Wait()
	for _, r := range races {
		run(trial{name: r.name, run: r.run})
	}
	run(scripts...)
	fmt.Printf("\nSaved %s, after %.0f s\n", b.proof.record.path, time.Since(start).Seconds())
	return errors.Join(failures...)
}

// openProof finds the proof's files and the GPU, and starts the record.
func (b *bench) openProof(markdown string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	b.root = filepath.Dir(filepath.Dir(self))
	b.round /= 3 // a GPU is steady, and its time is dear
	if b.quick {
		b.rounds, b.round = 1, time.Millisecond
	}
	for _, e := range []environment{torchEnv, textEnv} {
		os.Setenv(e.variable, cmp.Or(os.Getenv(e.variable), os.Getenv(torchEnv.variable), "python3"))
	}
	os.Unsetenv(precisionVariable) // each row names its own
	if b.built == "" {
		err = os.Symlink(self, b.binary())
	}
	if err := cmp.Or(err, nn.SetDevice("cuda")); err != nil {
		return err
	}
	about := fmt.Sprintf("%s. %s, %d threads.", strings.TrimSuffix(nn.Device(), ", float32"), cpuName(), b.threads)
	if b.quick {
		about += " " + quickRun
	}
	b.proof.record = proofRecord{path: cmp.Or(markdown, "gpu-proof.md"), about: about}
	fmt.Printf("%s\n\n", about)
	printRow(proofTable.widths, proofTable.columns)
	return nn.SetDevice("cpu")
}

// runPart saves each row of a part, and one more if it fails.
func (b *bench) runPart(c trial) error {
	rows, err := c.run(b)
	if err != nil {
		err = errors.Join(err, b.proof.record.addFailure(c.name))
	}
	for _, r := range rows {
		r.name = c.name + r.name
		err = errors.Join(err, b.proof.record.add(r), r.disagreement())
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", c.name, err)
		fmt.Fprintln(os.Stderr, err)
		return fmt.Errorf("%s failed", c.name)
	}
	return nil
}

// together does n things at once.
func together(n int, do func(i int) error) error {
	failures := make([]error, n)
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { failures[i] = do(i) })
	}
	all.Wait()
	return errors.Join(failures...)
}

// gather makes n rows at once, and gives those that did not fail.
func gather(n int, measure func(i int) (row, error)) ([]row, error) {
	rows := make([]row, n)
	err := together(n, func(i int) error {
		r, err := measure(i)
		if err == nil {
			rows[i] = r
		}
		return err
	})
	return slices.DeleteFunc(rows, func(r row) bool { return r.name == "" }), err
}
