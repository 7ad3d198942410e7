// Package workbench is loupe's command line and REPL.
//
// It touches the process only through a Console, so tests drive the real command
// line in-process. The one exception is line editing, which liner does on the
// process's own terminal.
package workbench

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"loupe/bindings"
	"loupe/bindings/interp"
	"loupe/nn"
)

// The exit statuses.
const (
	exitDone        = 0
	exitScriptError = 1
	exitUsage       = 2
	exitCheckFailed = 3
	exitInterrupted = 130
)

const mostThreads = 1024

// Console is the streams, environment and Ctrl-C presses of one invocation.
type Console struct {
	In         io.Reader
	Out, Err   io.Writer
	Getenv     func(string) string
	Interrupts <-chan os.Signal
}

// System is the Console of this process. From now on, Ctrl-C is delivered to it.
func System() Console {
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	return Console{In: os.Stdin, Out: os.Stdout, Err: os.Stderr, Getenv: os.Getenv, Interrupts: interrupts}
}

// invocation is one run of the command line.
type invocation struct {
	Console
	json, interactive bool
	out, device       string
	chunks            []string
	threads           int

	outcome bindings.Outcome
	ran     bool // the command was to run Lua, not to print help or the version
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
	} else if err != nil && !errors.Is(err, errReported) {
		fmt.Fprintln(v.Err, "loupe:", describe(err))
	}
	if v.json && (v.ran || err != nil) {
		object, failure := v.outcome.JSON(err)
		if failure == nil {
			_, failure = fmt.Fprintf(v.Out, "%s\n", object)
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
	case !v.outcome.Passed():
		return exitCheckFailed
	}
	return exitDone
}

const usage = `loupe is an interpretability workbench.

Usage
  loupe                                  the REPL
  loupe NAME|FILE.lua [param=value ...]  a bundled script or your own
  loupe -e CODE                          one chunk of Lua
  loupe help [TOPIC]                     a script, module, function or object
  loupe version

Flags
%s
Exit status: 0 done, 1 script error, 2 bad usage, 3 a check failed, 130 interrupted.

%s`

func (v *invocation) command() *cobra.Command {
	root := &cobra.Command{
		Use: "loupe", Args: cobra.ArbitraryArgs, SilenceErrors: true, SilenceUsage: true, Version: version(),
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := v.applyFlags(cmd.Flags().Changed); err != nil {
				return err
			}
			return v.run(args)
		},
	}
	root.SetIn(v.In)
	root.SetOut(v.Out)
	root.SetErr(v.Err)
	root.SetVersionTemplate("{{.Version}}\n")
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return bindings.Usagef("%w; see loupe help", err) })

	flags := root.PersistentFlags()
	flags.SortFlags = false
	flags.StringArrayVarP(&v.chunks, "execute", "e", nil, "run `CODE`")
	flags.BoolVarP(&v.interactive, "interactive", "i", false, "open the REPL after the script")
	flags.BoolVar(&v.json, "json", false, "print params, metrics and checks as one JSON object")
	flags.StringVar(&v.out, "out", "", "save plots in `DIR` (default: a fresh folder in runs/)")
	flags.IntVar(&v.threads, "threads", 0, "use `N` threads (default: every core)")
	flags.StringVar(&v.device, "device", "cpu", "run on `DEVICE`; this build has only cpu")
	flags.Bool("trust", false, "no effect yet: every script runs with your rights")

	help := func(topics []string) error {
		text, err := v.help(topics, flags.FlagUsages())
		fmt.Fprint(v.Out, text)
		return err
	}
	root.SetHelpCommand(&cobra.Command{Use: "help", RunE: func(_ *cobra.Command, topics []string) error { return help(topics) }})
	root.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
		if args := cmd.Flags().Args(); len(args) == 0 || help(args[:1]) != nil {
			_ = help(nil) // with no topic it cannot fail
		}
	})
	root.AddCommand(&cobra.Command{Use: "version", RunE: func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return bindings.Usagef("version takes no arguments, but got %q", args[0])
		}
		_, err := fmt.Fprintln(v.Out, version())
		return err
	}})
	return root
}

func (v *invocation) applyFlags(given func(string) bool) error {
	if err := nn.SetDevice(v.device); err != nil {
		return bindings.Usagef("%v", err)
	}
	switch {
	case given("threads") && (v.threads < 1 || v.threads > mostThreads):
		return bindings.Usagef("--threads must be from 1 to %d, not %d", mostThreads, v.threads)
	case len(v.chunks) > 1:
		return bindings.Usagef("-e is given %d times; put all the code in one", len(v.chunks))
	case given("out") && v.out == "":
		return bindings.Usagef("--out needs a folder")
	}
	if given("out") {
		if info, err := os.Stat(v.out); err == nil && !info.IsDir() {
			return bindings.Usagef("--out %s is a file, not a folder", v.out)
		} else if err != nil && !errors.Is(err, os.ErrNotExist) {
			return bindings.Usagef("--out: %w", err)
		}
	}
	if given("threads") {
		nn.SetThreads(v.threads)
	}
	return nil
}

func (v *invocation) help(topics []string, flags string) (string, error) {
	lua := bindings.New(v.host("", v.In))
	defer lua.Close()
	switch {
	case len(topics) == 0:
		overview, err := lua.Help("")
		return fmt.Sprintf(usage, flags, overview), err
	case len(topics) > 1:
		return "", bindings.Usagef("help takes one topic, but got %d", len(topics))
	case strings.HasSuffix(topics[0], ".lua"):
		script, err := findScript(topics[0])
		if err != nil {
			return "", err
		}
		return lua.ScriptHelp(topics[0], script)
	}
	text, err := lua.Help(topics[0])
	if err != nil {
		return "", bindings.Usagef("%w", err)
	}
	return text, nil
}

func version() string {
	name := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		name = info.Main.Version
	}
	return fmt.Sprintf("loupe %s, %s %s/%s", name, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
