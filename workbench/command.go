package workbench

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"loupe/bindings"
	"loupe/nn"
	"loupe/report"
	"loupe/scripts"
)

const mostThreads = 1024

// options are the flags.
type options struct {
	json, interactive, trust, quick bool
	endpoints                       []string
	python                          bool
	out, device, junit              string
	chunks, readable, writable      []string
	threads                         int
	timeout                         duration
	memory                          size

	slurm  bool
	sbatch []string
	atOnce int
}

const usage = `loupe is an interpretability workbench.

Usage
  loupe                                  the REPL
  loupe NAME|FILE.lua [param=value ...]  a bundled script or your own
  loupe -e CODE                          one chunk of Lua
  loupe sweep SCRIPT [param=values ...]  a grid of runs, here or on Slurm
  loupe replay RUN                       a run again, and what differs
  loupe kernel install                   a Jupyter kernel, for notebooks
  loupe help [TOPIC]                     a script, module, function or object
  loupe devices                          the processor and GPU, and what is missing
  loupe completion bash|zsh|fish|powershell
  loupe annotations                      for the Lua language server
  loupe version

Flags
%s
Exit status: 0 done, 1 script error, 2 bad usage, 3 a check failed, 130 interrupted.

%s`

const sweepHelp = `loupe sweep SCRIPT [param=values ...]

Runs a script for every combination of the values, and merges the metrics into
one table and report. Run again, it does only the jobs that are missing.

  seed=1..100   whole numbers, with both ends
  policy=a,b    a job for each
  sites=a\,b    one value with a comma in it (quote it for the shell)

The folder is --out, or runs/sweep-SCRIPT. Other flags apply to each job.`

const replayHelp = `loupe replay RUN

Runs the script recorded in the folder RUN again, in a new folder, and lists the
inputs, metrics, checks and files that differ. The exit status is 3 if any do.`

func (v *invocation) command() *cobra.Command {
	withFlags := func(run func(*cobra.Command, []string) error) func(*cobra.Command, []string) error {
		return func(cmd *cobra.Command, args []string) error {
			if err := v.applyFlags(cmd.Flags().Changed); err != nil {
				return err
			}
			return run(cmd, args)
		}
	}
	root := &cobra.Command{
		Use: "loupe", Args: cobra.ArbitraryArgs, SilenceErrors: true, SilenceUsage: true, Version: version(),
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true}, ValidArgsFunction: v.completeScript,
		RunE: withFlags(func(_ *cobra.Command, args []string) error { return v.run(args) }),
	}
	root.SetIn(v.In)
	root.SetOut(v.Out)
	root.SetErr(v.Err)
	root.SetVersionTemplate("{{.Version}}\n")
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return bindings.Usagef("%w; see loupe help", err) })
	v.declareFlags(root)

	sweep := &cobra.Command{Use: "sweep", Short: "A grid of runs, here or on Slurm", Long: sweepHelp, ValidArgsFunction: v.completeScript,
		RunE: withFlags(func(_ *cobra.Command, args []string) error { return v.sweep(args) })}
	sweep.Flags().IntVarP(&v.atOnce, "jobs", "j", 0, "run `N` at once (default: one a core; on Slurm, all)")
	sweep.Flags().BoolVar(&v.slurm, "slurm", false, "submit a Slurm job array, and wait for it")
	sweep.Flags().StringArrayVar(&v.sbatch, "sbatch", nil, "pass `OPTION` to sbatch, as in --sbatch=--time=30")

	devices := v.printing("devices", "The processor and GPU, and what is missing", v.devices)
	devices.RunE = withFlags(devices.RunE)

	root.AddCommand(sweep, devices,
		&cobra.Command{Use: "replay", Short: "A run again, and what differs", Long: replayHelp,
			RunE: withFlags(func(cmd *cobra.Command, args []string) error { return v.replay(args, cmd.Flags().Changed("device")) })},
		&cobra.Command{Use: "kernel", Short: "A Jupyter kernel, for notebooks", Long: kernelHelp, ValidArgs: []string{"install"}, RunE: withFlags(v.kernel)},
		&cobra.Command{Use: "sweep-task", Hidden: true, Args: cobra.ExactArgs(1),
			RunE: func(_ *cobra.Command, args []string) error { return v.runTask(args[0]) }},
		&cobra.Command{Use: "completion", Short: "The completion script for a shell", ValidArgs: shells,
			Long: "loupe completion " + strings.Join(shells, "|") + "\n\nPrints the shell's completion script, as for: source <(loupe completion bash)",
			RunE: func(_ *cobra.Command, args []string) error { return v.completion(root, args) }},
		v.printing("annotations", "Definitions for the Lua language server", bindings.Annotations),
		v.printing("version", "The version of loupe", func() string { return version() + "\n" }))

	help := func(topics []string) error {
		text, err := v.help(root, topics)
		fmt.Fprint(v.Out, text)
		return err
	}
	root.SetHelpCommand(&cobra.Command{Use: "help", Short: "Help on a script, module, function or object", ValidArgsFunction: v.completeTopic,
		RunE: func(_ *cobra.Command, topics []string) error { return help(topics) }})
	root.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
		args := cmd.Flags().Args()
		if cmd != root {
			args = []string{cmd.Name()}
		}
		if len(args) == 0 || help(args[:1]) != nil {
			_ = help(nil) // with no topic it cannot fail
		}
	})
	return root
}

func (v *invocation) printing(name, short string, text func() string) *cobra.Command {
	return &cobra.Command{Use: name, Short: short, Long: "loupe " + name + "\n\n" + short + ", on standard output.",
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return bindings.Usagef("%s takes no arguments, but got %q", name, args[0])
			}
			_, err := fmt.Fprint(v.Out, text())
			return err
		}}
}

func (v *invocation) declareFlags(root *cobra.Command) {
	own, flags := root.Flags(), root.PersistentFlags()
	own.SortFlags, flags.SortFlags = false, false
	own.StringArrayVarP(&v.chunks, "execute", "e", nil, "run `CODE`")
	own.BoolVarP(&v.interactive, "interactive", "i", false, "open the REPL after the script")
	flags.BoolVar(&v.json, "json", false, "print params, metrics and checks as one JSON object")
	flags.StringVar(&v.out, "out", "", "the run's folder `DIR` (default: a fresh one in runs/)")
	flags.StringVar(&v.junit, "junit", "", "also write the checks to `FILE` as JUnit XML")
	flags.BoolVar(&v.quick, "quick", false, "run at a reduced size, to try a script out")
	flags.IntVar(&v.threads, "threads", 0, "use `N` threads (default: every core)")
	flags.StringVar(&v.device, "device", "", "`DEVICE` is cpu, cuda or auto (default: LOUPE_DEVICE, or cpu)")
	flags.Var(&v.timeout, "timeout", "stop after `TIME`, such as 90s or 2h")
	flags.Var(&v.memory, "memory", "stop past `SIZE`, such as 4G (default: 90% of memory)")
	flags.StringArrayVar(&v.readable, "allow-read", nil, "let a script file read `PATH`")
	flags.StringArrayVar(&v.writable, "allow-write", nil, "let a script file read and write `PATH`")
	flags.BoolVar(&v.python, "allow-python", false, "let a script file run Python, for Gymnasium")
	flags.StringArrayVar(&v.endpoints, "allow-endpoint", nil, "let a script file send text to the labeller at `URL`")
	flags.BoolVar(&v.trust, "trust", false, "lift the sandbox on a script file")
}

func (v *invocation) applyFlags(given func(string) bool) error {
	switch {
	case given("threads") && (v.threads < 1 || v.threads > mostThreads):
		return bindings.Usagef("--threads must be from 1 to %d, not %d", mostThreads, v.threads)
	case given("jobs") && v.atOnce < 1:
		return bindings.Usagef("--jobs must be at least 1, not %d", v.atOnce)
	case v.sbatch != nil && !v.slurm:
		return bindings.Usagef("--sbatch needs --slurm")
	case slices.ContainsFunc(v.sbatch, func(option string) bool { return !strings.HasPrefix(option, "-") }):
		return bindings.Usagef("--sbatch takes one whole option, as in --sbatch=--partition=gpu")
	case len(v.chunks) > 1:
		return bindings.Usagef("-e is given %d times; put all the code in one", len(v.chunks))
	case given("out") && v.out == "":
		return bindings.Usagef("--out needs a folder")
	case slices.Contains(v.readable, "") || slices.Contains(v.writable, ""):
		return bindings.Usagef("--allow-read and --allow-write need a path")
	}
	if given("out") {
		if info, err := os.Stat(v.out); err == nil && !info.IsDir() {
			return bindings.Usagef("--out %s is a file, not a folder", v.out)
		} else if err != nil && !errors.Is(err, os.ErrNotExist) {
			return bindings.Usagef("--out: %w", err)
		}
	}
	if given("junit") {
		if info, err := os.Stat(v.junit); v.junit == "" || (err == nil && !info.Mode().IsRegular()) {
			return bindings.Usagef("--junit needs the name of a file")
		} else if err := os.MkdirAll(filepath.Dir(v.junit), 0o777); err != nil {
			return bindings.Usagef("--junit: %w", err)
		}
	}
	if given("threads") {
		nn.SetThreads(v.threads)
	}
	v.memory.apply()
	return v.chooseDevice(given("device"))
}

func (v *invocation) help(root *cobra.Command, topics []string) (string, error) {
	lua := bindings.New(v.host(""))
	defer lua.Close()
	switch {
	case len(topics) == 0:
		overview, err := lua.Help("")
		return fmt.Sprintf(usage, root.LocalFlags().FlagUsages(), overview), err
	case len(topics) > 1:
		return "", bindings.Usagef("help takes one topic, but got %d", len(topics))
	case strings.HasSuffix(topics[0], ".lua"):
		s, err := findScript(topics[0])
		if err != nil {
			return "", err
		}
		return lua.ScriptHelp(topics[0], s.Script)
	}
	text, err := lua.Help(topics[0])
	if cmd, _, _ := root.Find(topics); cmd != nil && cmd.Long != "" {
		text = cmd.Long + "\n"
		if cmd.Name() == "sweep" {
			text += "\nFlags\n" + cmd.LocalNonPersistentFlags().FlagUsages()
		}
	} else if err != nil {
		return "", bindings.Usagef("%w", err)
	}
	return text, nil
}

var shells = []string{"bash", "zsh", "fish", "powershell"}

func (v *invocation) completion(root *cobra.Command, args []string) error {
	switch strings.Join(args, " ") {
	case "bash":
		return root.GenBashCompletionV2(v.Out, true)
	case "zsh":
		return root.GenZshCompletion(v.Out)
	case "fish":
		return root.GenFishCompletion(v.Out, true)
	case "powershell":
		return root.GenPowerShellCompletionWithDesc(v.Out)
	}
	return bindings.Usagef("completion takes one of %s", strings.Join(shells, ", "))
}

// completeScript offers scripts, then the script's parameters, then their choices or else files.
func (v *invocation) completeScript(_ *cobra.Command, args []string, word string) (offers []string, _ cobra.ShellCompDirective) {
	offer := func(text, doc string) {
		if strings.HasPrefix(text, word) && report.Escape(text) == text {
			offers = append(offers, strings.TrimSuffix(text+"\t"+report.Escape(doc), "\t"))
		}
	}
	if len(args) == 0 {
		for _, name := range scripts.Names() {
			source, _ := scripts.Source(name)
			first, _, _ := strings.Cut(scripts.About(source), "\n")
			offer(name, first)
		}
		return offers, cobra.ShellCompDirectiveDefault
	}
	lua := bindings.New(v.host(""))
	defer lua.Close()
	s, _ := findScript(args[0]) // a script that is missing or faulty has no parameters
	declared, _ := lua.Parameters(s.Script)
	name, _, valued := strings.Cut(word, "=")
	for _, p := range declared {
		if valued && p.Name == name {
			for _, choice := range p.Choices {
				offer(name+"="+choice, "")
			}
		} else if !slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, p.Name+"=") }) {
			offer(p.Name+"=", p.Doc)
		}
	}
	if valued {
		return offers, cobra.ShellCompDirectiveDefault
	}
	return offers, cobra.ShellCompDirectiveNoSpace | cobra.ShellCompDirectiveNoFileComp
}

func (v *invocation) completeTopic(_ *cobra.Command, _ []string, word string) ([]string, cobra.ShellCompDirective) {
	lua := bindings.New(v.host(""))
	defer lua.Close()
	return slices.DeleteFunc(lua.Topics(), func(topic string) bool { return !strings.HasPrefix(topic, word) }), cobra.ShellCompDirectiveDefault
}
