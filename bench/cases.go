package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"loupe/nn"
)

// Outputs must agree within these shares of their scale. Gradients get more room,
// because rounding decides which side of a ReLU or a tied pool some units fall.
const (
	outputTolerance   = 1e-4
	gradientTolerance = 1e-2
	// In bfloat16 it decides for many more.
	roundedGradientTolerance = 0.2
)

// procgenQuoted is the steps a second of Procgen on one core of a Zen 5.
const procgenQuoted = 18_500

// trial is one case of the bench.
type trial struct {
	name     string
	run      func(*bench) ([]row, error)
	prepares bool // it has something to do under -prepare
	byName   bool // it is too slow to run unless named
}

func cases() []trial {
	duel := func(name string, d duel) trial { return trial{name: name, run: d.run, prepares: true} }
	return slices.Concat([]trial{
		duel("forward-w1", duelOf("forward", 1, 1000, 3).withLua()),
		duel("forward-w2", duelOf("forward", 2, 1000, 2)),
		duel("forward-w4", duelOf("forward", 4, 1000, 2)),
		duel("batch1-w1", duelOf("forward", 1, 1, 3).oneBatch().withLua()),
		duel("batch1-w4", duelOf("forward", 4, 1, 3).oneBatch()),
		duel("batch7-w1", duelOf("forward", 1, 7, 2).oneBatch().withLua()),
		duel("train-w1", duelOf("train", 1, 128, 2)),
		duel("train-w2", duelOf("train", 2, 128, 2)),
		duel("train-w4", duelOf("train", 4, 128, 2)),
		duel("forward16-w1", duelOf("forward", 1, 1000, 2.5).atBestPrecision()),
		duel("forward16-w4", duelOf("forward", 4, 1000, 2.5).atBestPrecision()),
		duel("train16-w1", duelOf("train", 1, 128, 2.5).atBestPrecision()),
		duel("train16-w4", duelOf("train", 4, 128, 2.5).atBestPrecision()),
		duel("ablate", duelOf("ablate", 1, 100, 5).withLua()),
		duel("field", duelOf("field", 1, 100, 5).withLua()),
		duel("cache", duelOf("cache", 1, 1500, 2)),
		duel("avx2-forward-w1", duelOf("forward", 1, 1000, 2).heldToAVX2()),
		duel("avx2-train-w1", duelOf("train", 1, 128, 2).heldToAVX2()),
		{name: "maze", run: (*bench).maze, prepares: true},
		{name: "layers", run: (*bench).layers},
		{name: "threads", run: (*bench).threadGain},
		{name: "startup", run: (*bench).startup},
		{name: "scale-forward", run: scale("forward")},
		{name: "scale-conv", run: scale("conv")},
		{name: "fullscan", run: (*bench).fullScan, byName: true},
	}, added, callCases())
}

// added holds the cases that other files add, and tasks loupe's side of their jobs.
var (
	added []trial
	tasks = map[string]func(job) (work, error){}
)

// match is a case with one worker on each side, and the peer's in env, or by default in textEnv.
type match struct {
	job
	env    environment
	script string // in bench/peer
	target float64
	// flops, if set, is the operations in one item.
	flops     float64
	tolerance float64
	avx2      bool
	// limit is the task that the cost of loupe's work is set against, by default floatLimit.
	// A share of its rate, if that is set too, meets the target as well.
	limit string
	share float64
}

// run needs the job's inputs to be in its folder.
func (m match) run(b *bench) ([]row, error) {
	if m.env.name == "" {
		m.env = textEnv
	}
	if m.avx2 && !canHoldToAVX2() {
		return nil, nil
	}
	peer, err := b.stayingPeer(m.env, m.script, m.job, m.avx2)
	if err != nil || b.prepare {
		return nil, err
	}
	var ours team
	defer ours.close()
	if err := ours.hire(workerCommand(m.job, m.avx2), m.job); err != nil {
		return nil, err
	} else if err := checkHeld(m.avx2, ours[0], peer); err != nil {
		return nil, err
	}
	limit, err := b.limit(cmp.Or(m.limit, floatLimit), m.avx2)
	if err != nil {
		return nil, err
	}
	rates, err := b.race(peer, ours[0])
	if err != nil {
		return nil, err
	}
	return []row{{
		ours: perSecond(rates[1]), theirs: perSecond(rates[0]), peer: peer.Label, result: rates[1].over(rates[0]), target: m.target,
		flops: cmp.Or(m.flops, ours[0].Cost) * rates[1].median(), limit: limit, share: m.share, bytes: m.limit == memoryLimit,
		difference: difference(ours[0].Outputs, peer.Outputs), tolerance: m.tolerance,
	}}, nil
}

func canHoldToAVX2() bool {
	if nn.Kernels() != "avx512" {
		fmt.Fprintln(os.Stderr, "Skipped holding both sides to AVX2, since this CPU has no AVX-512.")
	}
	return nn.Kernels() == "avx512"
}

func checkHeld(avx2 bool, ours, peer *side) error {
	if avx2 && (ours.About != "avx2" || peer.About != "avx2") {
		return fmt.Errorf("both sides should use avx2, but loupe uses %s and PyTorch %s", ours.About, peer.About)
	}
	return nil
}

// duel is a case that runs a network on both sides.
type duel struct {
	job
	target    float64
	lua, avx2 bool
}

func duelOf(task string, width, n int, target float64) duel {
	return duel{job: job{Task: task, Width: width, N: n}, target: target}
}

func (d duel) oneBatch() duel   { d.Batch = d.N; return d }
func (d duel) withLua() duel    { d.lua = true; return d }
func (d duel) heldToAVX2() duel { d.avx2 = true; return d }

// atBestPrecision has loupe take bfloat16, and lets the peer choose.
func (d duel) atBestPrecision() duel {
	d.Options = map[string]any{"precision": string(nn.BFloat16)}
	return d
}

// fill completes a job with the settings of the run.
func (b *bench) fill(j job) job {
	j.Dir, j.Engine, j.Quick, j.Prepare = b.dir, b.engine, b.quick, b.prepare
	if j.Threads == 0 {
		j.Threads = b.threads
	}
	if b.quick && !b.prepare {
		j.N = min(j.N, cmp.Or(map[string]int{"field": 2, "ablate": 4, "train": 64}[j.Task], 20))
	}
	return j
}

func (d duel) run(b *bench) ([]row, error) {
	if d.avx2 && !canHoldToAVX2() {
		return nil, nil
	}
	j := b.fill(d.job)
	if err := j.writeWeights(); err != nil {
		return nil, err
	}
	if err := j.writeFrames(); err != nil {
		return nil, err
	}
	peer, err := b.stayingPeer(torchEnv, "network.py", j, d.avx2)
	if err != nil || b.prepare {
		return nil, err
	}
	tolerance, flops := outputTolerance, forwardFLOPs(j.Width)
	if j.Task == "train" {
		j.N, tolerance, flops = peer.Batch, gradientTolerance, 3*flops
	}
	bare := floatLimit
	if j.precision() == nn.BFloat16 {
		bare, tolerance = halfLimit, map[string]float64{"forward": roundingTolerance, "train": roundedGradientTolerance}[j.Task]
	}
	limit, err := b.limit(bare, d.avx2)
	if err != nil {
		return nil, err
	}
	var ours team
	defer ours.close()
	if err := ours.hire(workerCommand(j, d.avx2), j); err != nil {
		return nil, err
	}
	if err := checkHeld(d.avx2, ours[0], peer); err != nil {
		return nil, err
	}
	if d.lua {
		if err := ours.hire(b.luaCommand(j), j); err != nil {
			return nil, err
		}
	}
	rates, err := b.race(append(slices.Clone(ours), peer)...)
	if err != nil {
		return nil, err
	}
	var rows []row
	for i, s := range ours {
		theirs := rates[len(ours)]
		rows = append(rows, row{
			name: []string{"", ", from Lua"}[i], ours: perSecond(rates[i]), theirs: perSecond(theirs),
			peer: fmt.Sprintf("%s, batch %d", peer.Label, peer.Batch), result: rates[i].over(theirs), target: d.target,
			flops: flops * rates[i].median(), limit: limit,
			difference: difference(s.Outputs, peer.Outputs), tolerance: tolerance,
		})
	}
	return rows, nil
}

// forwardFLOPs counts the operations of one frame, by direct convolution.
func forwardFLOPs(width int) float64 {
	products, in, side := 0, 3, 64
	for _, out := range []int{16 * width, 32 * width, 32 * width} {
		products += 9*in*out*side*side + 4*9*out*out*side*side/4
		in, side = out, side/2
	}
	return 2 * float64(products+in*side*side*256+256*16)
}

// team is the workers of one case.
type team []*side

func (t *team) hire(cmd *exec.Cmd, j job) error {
	s, err := launch(cmd)
	if err != nil {
		return err
	}
	*t = append(*t, s)
	return s.begin(j)
}

func (t *team) close() {
	for _, s := range *t {
		s.close()
	}
}

// workerCommand starts this program again, as loupe's side.
func workerCommand(j job, avx2 bool) *exec.Cmd {
	self, _ := os.Executable() // without it, starting the command fails
	cmd := exec.Command(self, "-worker")
	cmd.Env = append(os.Environ(), "GOMAXPROCS="+strconv.Itoa(j.Threads))
	if avx2 {
		cmd.Env = append(cmd.Env, "GODEBUG=cpu.avx512f=off")
	}
	return cmd
}

func (b *bench) loupeCommand(args ...string) *exec.Cmd {
	return exec.Command(b.binary(), append(args, "--threads", strconv.Itoa(b.threads), "--out", b.dir)...)
}

func (b *bench) luaCommand(j job) *exec.Cmd {
	return b.loupeCommand(filepath.Join(b.root, "bench", "worker.lua"),
		"task="+j.Task, "weights="+j.weights(), fmt.Sprint("n=", j.N), fmt.Sprint("seed=", seed))
}

// raceJobs times jobs that are all loupe's.
func (b *bench) raceJobs(jobs ...job) ([]sample, error) {
	if err := b.fill(job{Width: 1}).writeWeights(); err != nil {
		return nil, err
	}
	var ours team
	defer ours.close()
	for _, j := range jobs {
		if err := ours.hire(workerCommand(j, false), j); err != nil {
			return nil, err
		}
	}
	return b.race(ours...)
}

func (b *bench) threadGain() ([]row, error) {
	var jobs []job
	for _, j := range []job{{Task: floatLimit}, {Task: "forward", N: 1000}, {Task: "train", N: 128}} {
		for j.Threads = 1; j.Threads <= 2; j.Threads++ {
			j.Width = 1
			jobs = append(jobs, b.fill(j))
		}
	}
	rates, err := b.raceJobs(jobs...)
	if err != nil {
		return nil, err
	}
	var rows []row
	bare := rates[1].over(rates[0])
	for i := 2; i < len(jobs); i += 2 {
		gain := rates[i+1].over(rates[i])
		rows = append(rows, row{
			name: " 1 to 2, " + jobs[i].Task, ours: fmt.Sprintf("gains %.2fx", gain.median()), theirs: fmt.Sprintf("gains %.2fx", bare.median()),
			peer: "the bare micro-kernel", result: gain.over(bare), target: 0.9,
		})
	}
	return rows, nil
}

// scale compares the time for 15,000 mazes with that for 1,500.
func scale(task string) func(*bench) ([]row, error) {
	return func(b *bench) ([]row, error) {
		small := b.fill(job{Task: task, Width: 1})
		small.N = b.size(1500, 30)
		large := small
		large.N *= 10
		rates, err := b.raceJobs(large, small)
		if err != nil {
			return nil, err
		}
		seconds := func(j job, rate sample) string { return fmt.Sprintf("%.2f s", float64(j.N)/rate.median()) }
		return []row{{
			ours: seconds(large, rates[0]), theirs: seconds(small, rates[1]), peer: "loupe, a tenth of the mazes",
			result: rates[1].over(rates[0]).times(10), target: 11, atMost: true,
		}}, nil
	}
}

func (b *bench) size(full, quick int) int {
	if b.quick {
		return quick
	}
	return full
}

// maze plays the same levels with the same actions and sprites on both sides.
func (b *bench) maze() ([]row, error) {
	j := b.fill(job{Task: "maze", Batch: 64, N: 128, Threads: 1})
	cmd, missing := b.peerCommand(procgenEnv, "maze.py")
	if b.prepare {
		return nil, missing
	}
	if missing != nil {
		fmt.Fprintln(os.Stderr, missing)
		rates, err := b.raceJobs(j)
		if err != nil {
			return nil, err
		}
		return []row{{
			ours: perSecond(rates[0]), theirs: perSecond(sample{procgenQuoted}), peer: "procgen, NOT measured here",
			result: rates[0].times(1.0 / procgenQuoted), target: 10,
		}}, nil
	}
	if err := os.WriteFile(filepath.Join(j.Dir, "actions"), j.actions(), 0o644); err != nil {
		return nil, err
	}
	var both team
	defer both.close()
	if err := both.hire(cmd, j); err != nil {
		return nil, err
	}
	j.Assets = both[0].Assets
	if err := both.hire(workerCommand(j, false), j); err != nil {
		return nil, err
	}
	rates, err := b.race(both...)
	if err != nil {
		return nil, err
	}
	return []row{{
		ours: perSecond(rates[1]), theirs: perSecond(rates[0]), peer: both[0].About,
		result: rates[1].over(rates[0]), target: 10,
		difference: difference(both[1].Outputs, both[0].Outputs), tolerance: outputTolerance,
	}}, nil
}
