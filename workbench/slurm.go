package workbench

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"loupe/bindings"
	"loupe/internal/files"
	"loupe/internal/runs"
	"loupe/report"
)

const (
	// batchScript is the same for every sweep. The binary and the plan are its arguments.
	batchScript = "#!/bin/sh\nexec \"$1\" sweep-task \"$2\"\n"

	planVersion  = 1
	largestArray = 1000 // Slurm's MaxArraySize is 1001 by default
	slurmFolder  = "slurm"
)

// plan is one job array: task i runs Tasks[i].
type plan struct {
	Version   int    `json:"version"`
	Directory string `json:"directory"`
	Tasks     []task `json:"tasks"`
}

type task struct {
	Argv []string `json:"argv"`
	Log  string   `json:"log"`
}

// slurmName marks the sweep's jobs in the queue.
func (s *sweep) slurmName() string {
	folder, _ := filepath.Abs(s.out)
	if real, err := filepath.EvalSymlinks(folder); err == nil {
		folder = real
	}
	return "loupe-" + runs.Sum("", []byte(folder)).SHA256[:10]
}

func slurm(ctx context.Context, program string, args ...string) (string, error) {
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	switch {
	case ctx.Err() != nil:
		return "", errInterrupted
	case errors.Is(err, exec.ErrNotFound):
		return "", bindings.Usagef("--slurm needs Slurm's %s on the path; run it on a cluster's login node", program)
	case err != nil:
		return "", fmt.Errorf("%s: %w: %s", program, err, bytes.TrimSpace(complaint.Bytes()))
	}
	return strings.TrimSpace(string(out)), nil
}

func (s *sweep) runOnSlurm(ctx context.Context, jobs []*job) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	directory, err := os.Getwd()
	if err != nil {
		return err
	}
	folder, _ := filepath.Abs(filepath.Join(s.out, slurmFolder)) // Getwd has worked
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	batch, threads := filepath.Join(folder, "job.sh"), max(1, s.threads)
	if err := files.Write(batch, []byte(batchScript)); err != nil {
		return err
	}
	for some := range slices.Chunk(jobs, largestArray) {
		p, path := plan{Version: planVersion, Directory: directory}, filepath.Join(folder, "plan-"+rand.Text()[:10]+".json")
		for _, j := range some {
			p.Tasks = append(p.Tasks, task{s.argv(j, threads), j.log()})
		}
		if err := runs.SaveJSON(path, p); err != nil {
			return err
		}
		array := fmt.Sprint("--array=0-", len(some)-1)
		if s.atOnce > 0 {
			array += fmt.Sprint("%", s.atOnce)
		}
		output := filepath.Join(strings.ReplaceAll(folder, "%", "%%"), "%A_%a.out")
		id, err := slurm(ctx, "sbatch", slices.Concat([]string{fmt.Sprint("--cpus-per-task=", threads), "--output=" + output}, s.sbatch,
			[]string{"--parsable", "--job-name=" + s.slurmName(), array, batch, self, path})...)
		if err != nil {
			return err
		}
		fmt.Fprintf(s.Err, "Submitted Slurm job %s\n", report.Escape(id))
	}
	return s.awaitSlurm(ctx, len(jobs))
}

// awaitSlurm returns when the queue has none of the sweep's tasks. It asks less often as time passes.
func (s *sweep) awaitSlurm(ctx context.Context, total int) error {
	const mostFailures = 5 // in a row: a busy controller may time out
	bar := report.NewTerminal(s.Err, s.Getenv).Progress("sweep")
	defer bar.Clear()
	for start, failures := time.Now(), 0; ; {
		queue, err := slurm(ctx, "squeue", "--noheader", "--array", "--all", "--me", "--name="+s.slurmName(), "--format=%i")
		left := len(strings.Fields(queue))
		switch failures++; {
		case errors.Is(err, errInterrupted):
			bar.Clear()
			fmt.Fprintf(s.Err, "The jobs carry on. Run this again to wait for them, or stop them with scancel --name=%s\n", s.slurmName())
			return err
		case err != nil && (total == 0 || failures == mostFailures):
			return err
		case err != nil:
		case left == 0:
			return nil
		default:
			if failures = 0; total == 0 {
				total = left
				fmt.Fprintf(s.Err, "Waiting for %d jobs that are already in the queue\n", left)
			}
			bar.Update(total-left, total)
		}
		select {
		case <-ctx.Done():
		case <-time.After(min(30*time.Second, 500*time.Millisecond+time.Since(start)/20)):
		}
	}
}

// runTask is what batchScript calls on a node.
func (v *invocation) runTask(path string) error {
	var p plan
	if err := runs.OpenJSON(path, planVersion, &p); err != nil {
		return err
	}
	i, err := strconv.Atoi(v.Getenv("SLURM_ARRAY_TASK_ID"))
	if err != nil || i < 0 || i >= len(p.Tasks) {
		return bindings.Usagef("SLURM_ARRAY_TASK_ID must be from 0 to %d", len(p.Tasks)-1)
	}
	if err := os.Chdir(p.Directory); err != nil {
		return fmt.Errorf("this node cannot see the sweep's directory: %w", err)
	}
	log, err := os.Create(p.Tasks[i].Log)
	if err != nil {
		return err
	}
	defer log.Close()
	console := v.Console
	console.Out, console.Err = log, log
	if status := Main(console, p.Tasks[i].Argv); status != exitDone && status != exitCheckFailed {
		return fmt.Errorf("the job ended with status %d; see %s", status, p.Tasks[i].Log)
	}
	return nil
}
