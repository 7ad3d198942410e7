//go:build gpu

package cuda

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"gorgonia.org/cu"

	"loupe/nn/cpu"
	"loupe/nn/graph"
	"loupe/nn/optest"
)

// needDouble gives the folder that the test double was built in.
func needDouble(t *testing.T) string {
	t.Helper()
	if os.Getenv("DOUBLE_DIR") == "" {
		t.Skip("this needs the test double: run nn/cuda/make test")
	}
	return os.Getenv("DOUBLE_DIR")
}

// mustFail runs tests in a process of their own, and checks how they fail.
func mustFail(t *testing.T, tests, want string, env ...string) {
	t.Helper()
	if out, err := apart(t, tests, env...); err == nil || !strings.Contains(string(out), want) {
		t.Errorf("want a failure that says %q, got %v:\n%s", want, err, out)
	}
}

func apart(t *testing.T, tests string, env ...string) ([]byte, error) {
	t.Helper()
	needDouble(t)
	cmd := exec.Command(os.Args[0], "-test.failfast", "-test.v", "-test.run", tests)
	cmd.Env = append(os.Environ(), env...)
	return cmd.CombinedOutput()
}

func TestKernelsMayOverlapOnAnH100(t *testing.T) {
	out, err := apart(t, "GeneratingMatches|AskOnlyFor", "DOUBLE_CHIP=90", "DOUBLE_DRIVER=13000")
	if err != nil || strings.Count(string(out), "--- PASS") != 2 {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestPlantedFaultsFailTheOpTable(t *testing.T) {
	built := needDouble(t)
	for _, fault := range []struct{ name, file, old, planted, rows, want string }{
		{"out-of-bounds write", "maps", "EACH(i, count);\n  out[i] = in[i] / 255.0f;", "EACH(i, count);\n  out[i] = out[i + 1] = in[i] / 255.0f;", "thin_conv", "WRITE of size 4"},
		{"removed barrier", "dense", "    }\n    __syncthreads();\n  }", "    }\n  }", "linear", "(the largest is"},
		{"barrier in a branch", "dense", "bRow);\n    __syncthreads();", "bRow);\n    if (busy) __syncthreads();", "linear", "only some threads"},
	} {
		t.Run(fault.name, func(t *testing.T) {
			source, err := os.ReadFile("kernels/" + fault.file + ".cu")
			must(t, err)
			if strings.Count(string(source), fault.old) != 1 {
				t.Fatalf("%s.cu does not have exactly one %q", fault.file, fault.old)
			}
			dir := t.TempDir()
			must(t, os.WriteFile(filepath.Join(dir, fault.file+".cu"), []byte(strings.Replace(string(source), fault.old, fault.planted, 1)), 0o644))
			build := exec.Command("make", "-s", "-C", "double", "planted", "OUT="+built, "PLANTED="+filepath.Join(dir, fault.file+".cu"))
			build.Env = append(os.Environ(), "LD_PRELOAD=")
			if out, err := build.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			mustFail(t, "Ops/small/^"+fault.rows+"$", fault.want, "LD_LIBRARY_PATH="+dir)
		})
	}
}

func TestADeviceThatCannotServeSaysWhatToDo(t *testing.T) {
	for setting, want := range map[string]string{
		"DOUBLE_DEVICES=0":         "finds no GPU: check nvidia-smi",
		"DOUBLE_DRIVER=11080":      "runs CUDA 11.8, and loupe needs 12.0 or later: install driver 525",
		"DOUBLE_STUB=1":            "is the toolkit's stub",
		"DOUBLE_BUSY=1":            "the device is busy, CUDA error 46",
		"DOUBLE_CHIP=75":           "compute capability 7.5, and loupe needs 8.0",
		"DOUBLE_FAIL_AFTER=3":      "until loupe is started again: IllegalAddress",
		"LOUPE_CUBLAS=/nowhere":    "LOUPE_CUBLAS should name cuBLAS",
		"LOUPE_CUDA_PRECISION=fp8": "must be float32 or tf32",
	} {
		mustFail(t, "Ops/large/linear", want, setting)
	}
}

func TestTheDoubleEnforcesTheDriversLimits(t *testing.T) {
	needDouble(t)
	d := open(t)
	for name, g := range map[string]grid{"block": {threads: threads + 1}, "grid": {y: 65536}, "shared memory": {shared: d.shared/4 + 1}} {
		if err := d.do(func(s *session) { s.launch("from_bytes", g, null, null, 0) }); !errors.Is(err, status(cu.InvalidValue)) {
			t.Errorf("too large a %s gave %v", name, err)
		}
		d.broken = nil
	}
	for _, args := range [][]any{{null, null, 0, 1 << 31, 1}, {null, null, 0, null, 1}, {null, null, 0, 1}} {
		if d.do(func(s *session) { s.launch("transpose", grid{}, args...) }) == nil {
			t.Errorf("the arguments %v were taken", args)
		}
	}
	if _, err := cu.MemAlloc(4); !errors.Is(err, cu.InvalidContext) {
		t.Errorf("a call outside a session gave %v", err)
	}
}

// leave gives the pool at most so many megabytes more than is in use.
func leave(t *testing.T, d *Device, megabytes int) {
	t.Helper()
	needDouble(t)
	runtime.GC()
	must(t, d.do(func(s *session) {
		s.pool.reap()
		s.trim()
	}))
	t.Setenv("DOUBLE_MEGABYTES", fmt.Sprint((4*d.pool.total+reserve)>>20+1+megabytes))
}

// stack has 80 kB in each of its nine values of an example.
var stack = optest.Case{Input: graph.Shape{C: 20_000}, N: 24, Build: func(g *graph.Graph, x *graph.Node) {
	for range 4 {
		x = g.Add("sum", g.ReLU("relu", x), x)
	}
	g.Linear("head", x, 2)
}}

func TestBatchesShrinkToFit(t *testing.T) {
	d, rng := open(t), rand.New(rand.NewPCG(10, 0))
	leave(t, d, 3)
	g := stack.Graph(rng)
	job, losses := stack.Job(g, rng, optest.Fused), atomic.Int32{}
	job.Loss = func(_, n int) { losses.Add(int32(n)) }
	must(t, d.NewBackend(g).Run(t.Context(), job))
	must(t, optest.Compare(g, job, job.N))
	if int(losses.Load()) != job.N {
		t.Errorf("the loss saw %d examples of %d", losses.Load(), job.N)
	}

	a, got, want := cpu.MatrixOf(optest.Noise(rng, 1100*1100, 1), 1100, 1100), cpu.NewMatrix(1100, 8), cpu.NewMatrix(1100, 8)
	cpu.MatMul(want, a, a.View(0, 1100, 0, 8))
	must(t, d.Multiply(got, 1, a, a.View(0, 1100, 0, 8), false))
	must(t, optest.Near("product", got.Data, Widen(want.Data)))
}

func TestMemoryIsFreedWithItsEngine(t *testing.T) {
	d, rng := open(t), rand.New(rand.NewPCG(11, 0))
	leave(t, d, 4)
	large := optest.Case{Input: graph.Shape{C: 1000}, N: 1, Build: func(g *graph.Graph, x *graph.Node) { g.Linear("fc", x, 750) }}
	g := large.Graph(rng) // of 3 MB
	run := func(e graph.Backend) error { return e.Run(t.Context(), large.Job(g, rng, optest.Forward)) }
	first := d.NewBackend(g)
	must(t, run(first))
	var short shortage
	if err := run(d.NewBackend(g)); !errors.As(err, &short) || short.needed <= short.available || strings.Count(err.Error(), " MB") != 2 {
		t.Fatalf("a second engine gave %v", err)
	}
	must(t, run(first))
	for range 3 {
		must(t, run(d.NewBackend(g)))
	}
}

func TestAFullPoolLeavesRoomForTheDriverAndCuBLAS(t *testing.T) {
	d := open(t)
	must(t, d.do(func(s *session) { s.hasBlas() }))
	leave(t, d, 2)
	set(t, &largeProduct, 0)
	must(t, network.Check(d.NewBackend, optest.Fused))
	if err := d.do(func(s *session) { s.alloc(1 << 20) }); !errors.As(err, new(shortage)) {
		t.Errorf("a buffer that would eat into the reserve gave %v", err)
	}
}

func TestATapeThatCannotBeRecordedStillRuns(t *testing.T) {
	needDouble(t)
	d, rng := open(t), rand.New(rand.NewPCG(15, 0))
	forget := func() { must(t, d.do((*session).forgetTapes)) }
	forget()
	defer forget()
	t.Setenv("DOUBLE_GRAPH_MEGABYTES", "100000")
	g, before := network.Graph(rng), d.counts.Replays
	engine := d.NewBackend(g)
	for range 5 {
		job := network.Job(g, rng, optest.Fused)
		must(t, engine.Run(t.Context(), job))
		must(t, optest.Compare(g, job, 1))
	}
	if d.counts.Replays != before || !slices.Contains(slices.Collect(maps.Values(d.tapes)), unrecordable) {
		t.Errorf("%d tapes were replayed, or none came up twice", d.counts.Replays-before)
	}
}

// A sweep only looks for the device, and its jobs take it.
func TestFindingTheDeviceMakesNoContext(t *testing.T) {
	needDouble(t)
	if os.Getenv("DOUBLE_BUSY") == "" {
		mustFail(t, t.Name(), "found it, and then: test double did not start", "DOUBLE_BUSY=1")
	} else if Find() == nil {
		_, err := Open()
		t.Fatal("found it, and then:", err)
	}
}
