package workbench

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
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
	clusterMark  = "cluster-" // starts the name of an empty file for each cluster that --clusters has led to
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
	// These would filter the queue, and a sweep that cannot see its jobs takes them for lost.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(setting string) bool { return strings.HasPrefix(setting, "SQUEUE_") })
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

// What sbatch says of an array past MaxArraySize, and of one past MaxJobCount or the user's MaxSubmitJobs.
var (
	tooLarge  = regexp.MustCompile(`Invalid job array specification`)
	queueFull = regexp.MustCompile(`MaxSubmit|SubmitJob|job queue full|temporarily unable to accept`)
)

// runOnSlurm submits arrays as large as the cluster takes, and waits when it takes no more.
func (s *sweep) runOnSlurm(ctx context.Context, jobs []*job) error {
	queued := 0
	for size := largestArray; len(jobs) > 0; {
		size = min(size, len(jobs))
		switch err := s.submit(ctx, jobs[:size]); {
		case err == nil:
			jobs, queued = jobs[size:], queued+size
		case queued > 0 && queueFull.MatchString(err.Error()):
			fmt.Fprintf(s.Err, "The queue is full. %d jobs will be submitted after these.\n", len(jobs))
			if err := s.awaitSlurm(ctx, queued); err != nil {
				return err
			}
			queued = 0
		case size > 1 && (tooLarge.MatchString(err.Error()) || queueFull.MatchString(err.Error())):
			size /= 2
		default:
			return err
		}
	}
	return s.awaitSlurm(ctx, queued)
}

// submit queues one array.
func (s *sweep) submit(ctx context.Context, jobs []*job) error {
	self, errSelf := os.Executable()
	directory, errDirectory := os.Getwd()
	folder, _ := filepath.Abs(filepath.Join(s.out, slurmFolder)) // it fails only if Getwd does
	if err := cmp.Or(errSelf, errDirectory, os.MkdirAll(folder, 0o777)); err != nil {
		return err
	}
	p, threads := plan{Version: planVersion, Directory: directory}, max(1, s.threads)
	for _, j := range jobs {
		p.Tasks = append(p.Tasks, task{s.argv(j, threads), j.log()})
	}
	batch, path := filepath.Join(folder, "job.sh"), filepath.Join(folder, "plan-"+rand.Text()[:10]+".json")
	if err := cmp.Or(files.Write(batch, []byte(batchScript)), runs.SaveJSON(path, p)); err != nil {
		return err
	}
	array := fmt.Sprint("--array=0-", len(jobs)-1)
	if s.atOnce > 0 {
		array += fmt.Sprint("%", s.atOnce)
	}
	defaults := []string{fmt.Sprint("--cpus-per-task=", threads), "--output=" + outputPattern(folder), "--open-mode=append"}
	out, err := slurm(ctx, "sbatch", slices.Concat(defaults, s.sbatchOptions(), []string{"--parsable", "--job-name=" + s.slurmName(), array, batch, self, path})...)
	if err != nil {
		return err
	}
	id, cluster, elsewhere := strings.Cut(out, ";")
	fmt.Fprintf(s.Err, "Submitted Slurm job %s\n", report.Escape(id))
	if !elsewhere {
		return nil
	}
	return files.Write(filepath.Join(folder, clusterMark+filepath.Base(cluster)), nil)
}

// outputPattern names a file for each task. A backslash turns Slurm's patterns off, so with one, the tasks share a file.
func outputPattern(folder string) string {
	if strings.Contains(folder, `\`) {
		return filepath.Join(strings.ReplaceAll(folder, `\`, `\\`), "all.out")
	}
	return filepath.Join(strings.ReplaceAll(folder, "%", "%%"), "%A_%a.out")
}

var (
	gpuOption   = regexp.MustCompile(`^(-G|--gpus|--tres-per-task=(.*,)?gres[/:](gpu|shard|mps)\b)`)
	gpuResource = regexp.MustCompile(`(^|,)(gres[/:])?(gpu|shard|mps)($|[:=,])`)
)

// sbatchOptions are the user's, with a GPU if the device needs one and they ask for none.
// sbatch heeds only the last --gres, so all of them become one.
func (s *sweep) sbatchOptions() (options []string) {
	var resources []string
	for _, option := range s.sbatch {
		if list, ok := strings.CutPrefix(option, "--gres="); ok {
			resources = append(resources, list)
		} else {
			options = append(options, option)
		}
	}
	if resources == nil && s.Getenv("SBATCH_GRES") != "" {
		resources = []string{s.Getenv("SBATCH_GRES")}
	}
	asked := slices.ContainsFunc(options, gpuOption.MatchString) || slices.ContainsFunc(resources, gpuResource.MatchString) ||
		s.Getenv("SBATCH_GPUS")+s.Getenv("SBATCH_GPUS_PER_NODE")+s.Getenv("SBATCH_GPUS_PER_TASK") != ""
	if s.device != "cpu" && !asked {
		resources = append(slices.DeleteFunc(resources, func(list string) bool { return list == "none" }), "gpu:1")
	}
	if resources == nil {
		return options
	}
	return append(options, "--gres="+strings.Join(resources, ","))
}

// clusters has the option that reaches each cluster the sweep has used. The default one needs none.
func (s *sweep) clusters() [][]string {
	options := [][]string{nil}
	entries, _ := os.ReadDir(filepath.Join(s.out, slurmFolder)) // there is none at first
	for _, entry := range entries {
		if name, ok := strings.CutPrefix(entry.Name(), clusterMark); ok {
			options = append(options, []string{"--clusters=" + name})
		}
	}
	return options
}

// queue gives the reason why each of the sweep's tasks is waiting, or "None", by its ID.
func (s *sweep) queue(ctx context.Context) (map[string]string, error) {
	tasks := map[string]string{}
	for _, cluster := range s.clusters() {
		out, err := slurm(ctx, "squeue", append(cluster, "--noheader", "--array", "--all", "--me", "--name="+s.slurmName(), "--format=%i|%r")...)
		if err != nil {
			return nil, err
		}
		for line := range strings.SplitSeq(out, "\n") {
			if id, reason, ok := strings.Cut(line, "|"); ok { // or else it names the cluster
				tasks[id] = reason
			}
		}
	}
	return tasks, nil
}

// awaitSlurm returns when the queue has none of the sweep's tasks. It asks less often as time passes.
func (s *sweep) awaitSlurm(ctx context.Context, total int) error {
	const mostFailures = 5 // in a row: a busy controller may time out
	bar := report.NewTerminal(s.Err, s.Getenv).Progress("sweep")
	defer bar.Clear()
	told := map[string]bool{"None": true, "Priority": true, "Resources": true, "JobArrayTaskLimit": true, "Prolog": true}
	for start, failures := time.Now(), 0; ; {
		tasks, err := s.queue(ctx)
		failures++
		switch {
		case errors.Is(err, errInterrupted):
			bar.Clear()
			all := s.clusters()
			fmt.Fprintf(s.Err, "The jobs carry on. Run this again to wait for them, or stop them with scancel %s\n",
				report.Escape(strings.Join(append(all[len(all)-1], "--name="+s.slurmName()), " ")))
			return err
		case err != nil && (total == 0 || failures == mostFailures):
			return err
		case err != nil:
		case len(tasks) == 0:
			s.refresh()
			return nil
		default:
			failures = 0
			if total == 0 {
				total = len(tasks)
				fmt.Fprintf(s.Err, "Waiting for %d jobs that are already in the queue\n", total)
			}
			for _, reason := range tasks {
				if !told[reason] { // some, such as a hold, last until the user acts
					told[reason] = true
					bar.Clear()
					fmt.Fprintf(s.Err, "Slurm says of a job: %s\n", report.Escape(reason))
				}
			}
			bar.Update(max(0, total-len(tasks)), total)
		}
		select {
		case <-ctx.Done():
		case <-time.After(min(30*time.Second, 500*time.Millisecond+time.Since(start)/20)):
		}
	}
}

// refresh opens the jobs' folders. Until then, NFS may remember that a record which a node has since written was absent.
func (s *sweep) refresh() {
	_, _ = os.ReadDir(filepath.Join(s.out, jobsFolder))
	for _, j := range s.jobs {
		if !j.finished() {
			_, _ = os.ReadDir(j.folder)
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
	log, err := files.Append(p.Tasks[i].Log)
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
