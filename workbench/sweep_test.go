//go:build unix

package workbench

import (
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"loupe/internal/browser"
)

// The job with seed 4 and the policy gem reports its process and waits, while the file "hold" exists.
const sweptScript = `local p = params{ seed = { 1, "" }, policy = { "cheese", "" }, note = { "", "" } }
if p.seed == 4 and p.policy == "gem" and io.open("hold") then
  os.execute("echo $PPID ${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID > held.pid && : > held")
  while true do os.execute("sleep 0.1") end
end
metric("value", nn.load(p.policy):run(envs.mazes{ n = 2, seed = p.seed }).value:sum())
metric("note", p.note)
check("ran", true)`

const shellText = "$(touch pwned) `touch pwned`; ' \" | touch pwned\n#SBATCH --time=x %a *"

func ran(t *testing.T, got result) float64 { return value(t, got.json(t).Metrics, "ran") }

func testSweepSurvivesAKill(t *testing.T, kill func(pid int, slurmID string) error, flags ...string) {
	inEmptyFolder(t, map[string]string{"s.lua": sweptScript})
	grid := []string{"sweep", "s.lua", "seed=1..6", "policy=cheese,gem", "note=" + shellText, "--json", "--trust"}
	expect(t, 0, append(grid, "--out=whole")...)

	const folder = "a b'$(touch pwned)%j"
	args := append(append(grid, "--out="+folder), flags...)
	write(t, "hold", "")
	done := make(chan result, 1)
	go func() { done <- loupe("", args...) }()
	for !exists("held") {
		select {
		case got := <-done:
			t.Fatalf("the sweep ended early: %+v", got)
		case <-time.After(20 * time.Millisecond):
		}
	}
	text, slurmID, _ := strings.Cut(strings.TrimSpace(contents(t, "held.pid")), " ")
	pid, err := strconv.Atoi(text)
	if err == nil {
		err = kill(pid, slurmID)
	}
	if err != nil {
		t.Fatal(err)
	}
	if got := <-done; got.status != exitScriptError || ran(t, got) != 12 || !strings.Contains(got.err, "1 of 12 jobs did not finish") {
		t.Fatalf("with one job killed, got %+v", got)
	}

	os.Remove("hold")
	first, _ := filepath.Glob("a b*/jobs/*/record.json")
	before := contents(t, first[0])
	if got := expect(t, 0, args...); ran(t, got) != 1 || contents(t, first[0]) != before {
		t.Errorf("the second call gave %+v", got)
	}
	for _, table := range []string{"sweep.csv", "means.csv"} {
		if got, want := contents(t, filepath.Join(folder, table)), contents(t, filepath.Join("whole", table)); got != want {
			t.Errorf("%s is\n%s\nand the unbroken local sweep's is\n%s", table, got, want)
		}
	}
	got := expect(t, 0, args...)
	jobs := got.json(t).Metrics["jobs"].([]any)
	if ran(t, got) != 0 || len(jobs) != 12 || jobs[11].(map[string]any)["metrics"].(map[string]any)["note"] != shellText || exists("pwned") {
		t.Errorf("the third call gave %+v", got)
	}
}

func TestLocalSweep(t *testing.T) {
	testSweepSurvivesAKill(t, func(pid int, _ string) error { return syscall.Kill(pid, syscall.SIGKILL) })
}

func TestSlurmSweep(t *testing.T) {
	if os.Getenv("LOUPE_SLURM") == "" {
		t.Skip("needs a Slurm cluster to submit to: run it under .ci/with-slurm")
	}
	t.Setenv("SQUEUE_PARTITION", "another")
	testSweepSurvivesAKill(t, func(_ int, id string) error { return exec.Command("scancel", id).Run() }, "--slurm", "--sbatch=--time=5")
	expect(t, 0, "sweep", "s.lua", "seed=1,2", "--trust", "--slurm", `--out=back\slash%j`)
}

// These stand in for a login node whose jobs go to another cluster, which takes arrays of 2 and holds 2 jobs.
// A queued job shows once, and has run by the next look. The messages are those of Slurm 22.05.
const (
	sbatchElsewhere = `#!/bin/sh
for word; do
  case $word in --array=0-*) last=${word##*-} ;; --gres=*) exit 9 ;; esac
  script=$self self=$plan plan=$word
done
if [ "$last" -gt 1 ]; then echo "sbatch: error: Batch job submission failed: Invalid job array specification" >&2; exit 1; fi
if [ -e queued ]; then echo "sbatch: error: QOSMaxSubmitJobPerUserLimit" >&2; exit 1; fi
for i in $(seq 0 "$last"); do echo "SLURM_ARRAY_TASK_ID=$i sh '$script' '$self' '$plan'"; done >queued
echo "7;far"
`
	squeueElsewhere = `#!/bin/sh
case "$SQUEUE_STATES $*" in " --clusters=far "*) echo "CLUSTER: far" ;; *) exit 0 ;; esac
if [ -e shown ]; then sh queued && rm queued shown; elif [ -e queued ]; then touch shown; echo "7_0|JobHeldAdmin"; fi
`
)

func TestASweepFollowsItsJobsWithinAClustersLimits(t *testing.T) {
	inEmptyFolder(t, map[string]string{"s.lua": `local p = params{ seed = { 1, "" } }`, "bin/sbatch": sbatchElsewhere, "bin/squeue": squeueElsewhere})
	bin, _ := filepath.Abs("bin")
	if err := errors.Join(os.Chmod("bin/sbatch", 0o755), os.Chmod("bin/squeue", 0o755)); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	t.Setenv("SQUEUE_STATES", "running")
	got := expect(t, 0, "sweep", "s.lua", "seed=1..4", "--slurm", "--sbatch=--clusters=far", "--json")
	if ran(t, got) != 4 || !strings.Contains(got.err, "queue is full") || !strings.Contains(got.err, "JobHeldAdmin") {
		t.Errorf("got %+v", got)
	}
}

func TestAGPUIsAskedForOnce(t *testing.T) {
	for _, c := range []struct{ given, variable, want string }{
		{"", "", "--gres=gpu:1"},
		{"--gpus=2", "", "--gpus=2"},
		{"-G1 --gres=scratch:1G", "", "-G1 --gres=scratch:1G"},
		{"--tres-per-task=cpu=2,gres/gpu=1", "", "--tres-per-task=cpu=2,gres/gpu=1"},
		{"--gres=gpu:a100:1", "", "--gres=gpu:a100:1"},
		{"--gres=gpu:2 --gres=scratch:1G", "", "--gres=gpu:2,scratch:1G"},
		{"--gres=scratch:1G", "", "--gres=scratch:1G,gpu:1"},
		{"--gres=dumps:1,gpumem:8G", "", "--gres=dumps:1,gpumem:8G,gpu:1"},
		{"--gres-flags=enforce-binding --partition=gpu", "", "--gres-flags=enforce-binding --partition=gpu --gres=gpu:1"},
		{"", "scratch:1G", "--gres=scratch:1G,gpu:1"},
		{"", "gpu:2", "--gres=gpu:2"},
		{"--gres=scratch:1G", "gpu:2", "--gres=scratch:1G,gpu:1"},
	} {
		getenv := func(name string) string { return map[string]string{"SBATCH_GRES": c.variable}[name] }
		s := sweep{invocation: &invocation{Console: Console{Getenv: getenv}, options: options{device: "cuda", sbatch: strings.Fields(c.given)}}}
		if got := strings.Join(s.sbatchOptions(), " "); got != c.want {
			t.Errorf("%+v gave %s", c, got)
		}
	}
}

func TestASweepRedoesWhatIsStale(t *testing.T) {
	const source = `local p = params{ seed = { 1, "" }, file = { "a", "" }, tags = { { "x" }, "" } }
metric("x", p.seed * #io.open(p.file):read("*a")) metric("tags", #p.tags) check("small", p.seed < 3)`
	inEmptyFolder(t, map[string]string{"s.lua": source, "a": "1", "b": "22"})
	sweep := func(status int, want float64, seeds string) {
		t.Helper()
		if got := expect(t, status, "sweep", "s.lua", "file=a,b", "seed="+seeds, `tags=x\,y`, "--json"); ran(t, got) != want {
			t.Fatalf("want %g jobs run, got %+v", want, got)
		}
	}
	sweep(0, 4, "1,2")
	sweep(exitCheckFailed, 2, "1..3")
	row := strings.Split(strings.Split(contents(t, "runs/sweep-s/means.csv"), "\n")[1], ",")
	// The mean of 1, 2 and 3 is 2, within t(0.975, 2) / sqrt(3).
	if high, _ := strconv.ParseFloat(row[6], 64); row[4] != "2" || math.Abs(high-2-4.302653/math.Sqrt(3)) > 1e-5 || row[7] != "2" {
		t.Errorf("the means are %q", row)
	}
	write(t, "b", "333")
	sweep(0, 2, "1..2")
	records, _ := filepath.Glob("runs/sweep-s/jobs/file-a-seed-1-*/record.json")
	write(t, records[0], strings.Replace(contents(t, records[0]), `"loupe": "loupe `, `"loupe": "loupe older-`, 1))
	sweep(0, 1, "1..2")
	write(t, "s.lua", source+" ")
	sweep(0, 2, "1")
	tab := browser.Open(t, []byte(contents(t, "runs/sweep-s/report.html")))
	if text := tab.Text(); !strings.Contains(text, "2 of 2 jobs finished") || !strings.Contains(text, "b, 1, x,y\tdone\t3") || tab.Overflows() {
		t.Errorf("the report says %s", text)
	}
}

func TestBadGridsAreRefusedBeforeAnyJob(t *testing.T) {
	inEmptyFolder(t, map[string]string{"s.lua": experiment})
	for args, want := range map[string]string{
		"sed=1": "did you mean", "seed=1,x": "whole number", "seed=3..1": "empty", "seed=1..2,2.0": "twice", "seed=1 seed=2": "twice",
		"seed=1..999999999999": "limit", "seed=1..60000 data=a,b": "limit", "seed=1,2 save=x": "share", "seed": "form", "--jobs=0": "--jobs",
		"--slurm --device=tpu": "cpu or cuda",
	} {
		if got := expect(t, exitUsage, strings.Fields("sweep s.lua "+args)...); !strings.Contains(got.err, want) || exists("runs") {
			t.Errorf("%s gave %+v", args, got)
		}
	}
}
