package workbench

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"loupe/bindings"
	"loupe/internal/files"
	"loupe/internal/runs"
	"loupe/nn"
	"loupe/report"
)

const jobsFolder = "jobs"

// sweep is a script over a grid. Its only state is its jobs' folders.
type sweep struct {
	*invocation
	script  script
	command string // what the user called the script
	grid    grid
	jobs    []*job
}

type job struct {
	point, args []string
	folder      string
	record      *runs.Record // nil if it has none that is current
	before      os.FileInfo  // of the record that it had when the sweep began, or nil
}

func (j *job) finished() bool { return j.record != nil && j.record.Finished() }
func (j *job) log() string    { return j.folder + ".log" }

func (v *invocation) sweep(args []string) error {
	if len(args) == 0 {
		return bindings.Usagef("sweep needs a script, as in loupe sweep detect seed=1..10 policy=cheese,gem")
	}
	// A GPU may serve only one process, so the sweep leaves it to the jobs. A login node need not have one.
	if err := nn.CheckDevice(v.device, !v.slurm); err != nil {
		return bindings.Usagef("%v", err)
	}
	s, err := v.planSweep(args[0], args[1:])
	if err != nil {
		return err
	}
	release, err := runs.Lock(v.out)
	if err != nil {
		return bindings.Usagef("cannot use the folder %s: %w; choose another with --out", v.out, err)
	}
	defer release()
	if err := os.MkdirAll(filepath.Join(v.out, jobsFolder), 0o777); err != nil {
		return err
	}
	record := v.newRecord(s.script, args[1:], v.out)
	record.Sweep, record.Trusted = true, v.trust || s.script.bundled

	ctx, stop := v.untilInterrupted()
	defer stop()
	if v.slurm {
		if err := s.awaitSlurm(ctx, 0); err != nil { // what an earlier call left in the queue
			return err
		}
	}
	missing, stale := s.missing(ctx)
	fmt.Fprintf(v.Err, "%d jobs: %d done, %d to run\n", len(s.jobs), len(s.jobs)-len(missing), len(missing))
	for _, why := range slices.Sorted(maps.Keys(stale))[:min(len(stale), listedFailures)] {
		fmt.Fprintf(v.Err, "%d run again, as %s\n", stale[why], report.Escape(why))
	}
	if len(missing) > 0 && v.slurm {
		err = s.runOnSlurm(ctx, missing)
	} else if len(missing) > 0 {
		err = s.runHere(ctx, missing)
	}
	if err != nil && !errors.Is(err, errInterrupted) {
		return err
	}
	return s.merge(context.WithoutCancel(ctx), record, len(missing), err)
}

// planSweep refuses a bad value before any job starts.
func (v *invocation) planSweep(command string, args []string) (*sweep, error) {
	found, err := findScript(command)
	if err != nil {
		return nil, err
	}
	s := &sweep{invocation: v, script: found, command: command}
	lua := bindings.New(v.host(""))
	defer lua.Close()
	declared, err := lua.Parameters(found.Script)
	if err != nil {
		return nil, err
	}
	if s.grid, err = parseGrid(args, declared); err != nil {
		return nil, err
	}
	var settings []string
	for _, a := range s.grid {
		for _, value := range a.values {
			settings = append(settings, a.Name+"="+value)
		}
	}
	if err := lua.CheckEach(found.Script, settings); err != nil {
		return nil, err
	}
	if v.out == "" {
		v.out = filepath.Join("runs", "sweep-"+found.stem())
	}
	for _, point := range s.grid.points() {
		j := &job{point: point, args: s.grid.args(point)}
		j.folder = filepath.Join(v.out, jobsFolder, s.jobName(j.args))
		j.before = j.recordFile()
		s.jobs = append(s.jobs, j)
	}
	return s, nil
}

// jobName depends on what the job computes, and not on its place in the grid, so that a grid can grow.
func (s *sweep) jobName(args []string) string {
	args = slices.Sorted(slices.Values(args))
	var words string
	for _, arg := range args {
		words += fmt.Sprintf("%.24s-", strings.Join(plainWord.FindAllString(strings.ToLower(arg), -1), "-"))
	}
	hash := runs.Sum("", fmt.Appendf(nil, "%q %q %t %s", s.script.stem(), args, s.quick, s.device)).SHA256
	return fmt.Sprintf("%.100s%.10s", words, hash)
}

// missing reads the jobs' records, and lists the jobs that have not finished with all as it is now.
// It counts those that did finish by why they are stale.
func (s *sweep) missing(ctx context.Context) (missing []*job, stale map[string]int) {
	now, stale := s.now(ctx), map[string]int{}
	for _, j := range s.jobs {
		j.record, _ = runs.Open(j.folder) // a damaged record is a missing one
		if j.record != nil {
			if why := now.changed(j); why == "" {
				j.record.Script = runs.Script{} // 100,000 copies would add up
			} else if j.finished() {
				j.record, stale[why] = nil, stale[why]+1
			} else {
				j.record = nil
			}
		}
		if !j.finished() {
			missing = append(missing, j)
		}
	}
	return missing, stale
}

// argv is the command line of one job. It never passes through a shell.
func (s *sweep) argv(j *job, threads int) []string {
	argv := []string{"--out=" + j.folder, fmt.Sprint("--threads=", threads), "--device=" + s.device,
		fmt.Sprint("--trust=", s.trust), fmt.Sprint("--quick=", s.quick)}
	if s.timeout > 0 {
		argv = append(argv, "--timeout="+s.timeout.String())
	}
	if s.memory > 0 {
		argv = append(argv, fmt.Sprint("--memory=", int64(s.memory)))
	}
	for _, url := range s.endpoints {
		argv = append(argv, "--allow-endpoint="+url)
	}
	if s.python {
		argv = append(argv, "--allow-python")
	}
	for _, path := range s.readable {
		argv = append(argv, "--allow-read="+path)
	}
	for _, path := range s.writable {
		argv = append(argv, "--allow-write="+path)
	}
	return append(append(argv, "--", s.command), j.args...)
}

// runHere gives each job a process, so that one that dies takes no other with it.
func (s *sweep) runHere(ctx context.Context, jobs []*job) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cores, workers, threads := runtime.GOMAXPROCS(0), s.atOnce, s.threads
	if workers == 0 && s.device != "cpu" {
		workers = 1
	} else if workers == 0 {
		workers = max(1, cores/max(1, threads))
	}
	workers = min(workers, len(jobs))
	if threads == 0 {
		threads = max(1, cores/workers)
	}
	bar := report.NewTerminal(s.Err, s.Getenv).Progress("sweep")
	defer bar.Clear()
	var next, done atomic.Int64
	var group sync.WaitGroup
	failures := make([]error, workers)
	for w := range workers {
		group.Go(func() {
			for i := int(next.Add(1)) - 1; i < len(jobs) && ctx.Err() == nil && failures[w] == nil; i = int(next.Add(1)) - 1 {
				failures[w] = runJob(ctx, self, s.argv(jobs[i], threads), jobs[i].log())
				bar.Update(int(done.Add(1)), len(jobs))
			}
		})
	}
	group.Wait()
	if ctx.Err() != nil {
		return errInterrupted
	}
	return errors.Join(failures...)
}

// runJob fails only if the job could not start. How it ended is in its record.
func runJob(ctx context.Context, self string, argv []string, logPath string) error {
	log, err := files.Append(logPath)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.CommandContext(ctx, self, argv...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = log, log, 2*patience+time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	if err := cmd.Run(); errors.As(err, new(*exec.ExitError)) {
		fmt.Fprintln(log, err)
	} else if ctx.Err() == nil {
		return err
	}
	return nil
}

func (v *invocation) untilInterrupted() (context.Context, func()) {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		select {
		case <-v.Interrupts:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}
