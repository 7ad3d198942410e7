// Package workbench is loupe's command line: runs and their reports, replays, sweeps and the REPL.
//
// It touches the process only through a Console, so tests drive the real command
// line in-process. The exceptions are line editing, which liner does on the process's
// own terminal, and a sweep's jobs, which are processes.
package workbench

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"

	"loupe/bindings"
	"loupe/bindings/interp"
	"loupe/internal/runs"
	"loupe/report"
)

// The exit statuses.
const (
	exitDone        = 0
	exitScriptError = 1
	exitUsage       = 2
	exitCheckFailed = 3
	exitInterrupted = 130
)

// Console is the streams, environment and Ctrl-C presses of one invocation.
type Console struct {
	In         io.Reader
	Out, Err   io.Writer
	Getenv     func(string) string
	Interrupts <-chan os.Signal
}

// System is the Console of this process. From now on, Ctrl-C, SIGTERM and SIGHUP are delivered
// to it, and a write to a closed pipe is an error, so that a run always leaves its record.
func System() Console {
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(interrupts, syscall.SIGHUP)
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return Console{In: os.Stdin, Out: os.Stdout, Err: os.Stderr, Getenv: os.Getenv, Interrupts: interrupts}
}

// invocation is one run of the command line.
type invocation struct {
	Console
	options
	shelf  runs.Shelf
	result finding // nil if the command only printed help or the like
}

// finding is what a run, a replay or a sweep found.
type finding interface {
	Passed() bool
	JSON(failure error) ([]byte, error)
}

// Main runs the command line and returns the exit status.
func Main(console Console, args []string) int {
	v := &invocation{Console: console}
	root := v.command()
	root.SetArgs(append([]string{}, args...)) // cobra reads os.Args in place of nil
	err := root.Execute()
	exit := &interp.ExitError{}
	if errors.As(err, &exit) {
		err = nil
	} else if err != nil && !errors.Is(err, errReported) && !errors.Is(err, syscall.EPIPE) {
		fmt.Fprintln(v.Err, "loupe:", describe(err))
	}
	if v.result == nil && err != nil {
		v.result = new(bindings.Outcome)
	}
	if v.json && v.result != nil {
		object, failure := v.result.JSON(err)
		if failure == nil {
			_, failure = fmt.Fprintln(v.Out, printableJSON(object))
		}
		if failure != nil {
			fmt.Fprintln(v.Err, "loupe: cannot write the JSON result:", failure)
			return exitScriptError
		}
	}
	switch {
	case errors.Is(err, errInterrupted):
		return exitInterrupted
	case errors.As(err, new(bindings.UsageError)):
		return exitUsage
	case err != nil:
		return exitScriptError
	case exit.Code < 0 || exit.Code > 255:
		return exitScriptError // the system would wrap it, perhaps to 0
	case exit.Code != exitDone:
		return exit.Code
	case v.result != nil && !v.result.Passed():
		return exitCheckFailed
	}
	return exitDone
}

// printableJSON escapes the control characters that JSON allows in strings.
func printableJSON(object []byte) string {
	return report.Escape(strings.ReplaceAll(string(object), "\x7f", `\u007f`))
}

// release is set by the linker in a release's binaries.
var release string

func version() string {
	name := cmp.Or(release, "(devel)")
	if info, ok := debug.ReadBuildInfo(); ok && release == "" && info.Main.Version != "" {
		name = info.Main.Version
	}
	return fmt.Sprintf("loupe %s, %s %s/%s", name, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// build is a hash of the binary's start, which has Go's hash of all that it was built from.
// It is empty where the version says as much.
var build = sync.OnceValue(func() string {
	path, err := os.Executable()
	if err != nil || !strings.Contains(version(), "(devel)") && !strings.Contains(version(), "+dirty") {
		return ""
	}
	self, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer self.Close()
	start, _ := io.ReadAll(io.LimitReader(self, 32<<10)) // as far as the go command looks
	return runs.Sum("", start).SHA256[:16]
})
