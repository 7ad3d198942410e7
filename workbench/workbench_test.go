package workbench

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type result struct {
	status   int
	out, err string
}

// With this variable set, the test binary is loupe itself.
const asLoupe = "LOUPE_TEST_AS_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asLoupe) == "reduced" {
		os.Exit(Main(System(), reduced(os.Args[1:])))
	} else if os.Getenv(asLoupe) != "" && !slices.Contains(os.Args, "-test.fuzzworker") {
		os.Exit(Main(System(), os.Args[1:]))
	}
	os.Setenv(asLoupe, "1") // for a sweep's jobs
	os.Exit(m.Run())
}

func loupe(input string, args ...string) result { return loupeWith(nil, input, args...) }

func loupeWith(variables map[string]string, input string, args ...string) result {
	var out, err strings.Builder
	status := Main(Console{In: strings.NewReader(input), Out: &out, Err: &err, Getenv: func(name string) string { return variables[name] }}, args)
	return result{status, out.String(), err.String()}
}

type outcome struct {
	Params, Metrics map[string]any
	Checks          map[string]bool
	Error           string
}

func (r result) json(t *testing.T) (o outcome) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.out), &o); err != nil {
		t.Fatalf("%v in %+v", err, r)
	}
	return o
}

func inEmptyFolder(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	for name, text := range files {
		write(t, name, text)
	}
}

func write(t *testing.T, name, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o777), os.WriteFile(name, []byte(text), 0o666)); err != nil {
		t.Fatal(err)
	}
}

func contents(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestCommandLine(t *testing.T) {
	inEmptyFolder(t, map[string]string{
		"mine.lua":   "#!/usr/bin/env loupe\n-- Counts.\nprint('ran')\nlocal p = params{ n = { 2, 'how far' } }\ncheck('small', p.n < 5)",
		"broken.lua": "\nlocal x = = 1",
	})
	for _, c := range []struct {
		args     string
		status   int
		out, err string // each must be contained; empty means nothing was written
	}{
		{"-e print(1)", 0, "1\n", ""},
		{"-e error('no\\27')", 1, "", `(command line):1: no\x1b`},
		{"-e os.exit(256)", 1, "", ""},
		{"train distractors=others,red_line", 1, "", `unknown object "others"`},
		{"-e print(1) n=1", 2, "", "declares none"},
		{"mine.lua --trust --device cpu", 0, "ran\ncheck small: passed", "Report: runs"},
		{"mine.lua n=7", 3, "check small: FAILED", "Report: runs"},
		{"mine.lua n=x", 2, "", `parameter n must be a whole number, not "x"`},
		{"broken.lua", 1, "", "broken.lua:2:"},
		{"missing.lua", 2, "", "missing.lua"},
		{"detcet", 2, "", `did you mean "detect"?`},
		{"detect polcy=gem", 2, "", `did you mean "policy"?`},
		{"--jsno", 2, "", "unknown flag"},
		{"--threads 0 mine.lua", 2, "", "--threads must be"},
		{"--device cuda mine.lua", 2, "", "no GPU back end"},
		{"--out mine.lua detect", 2, "", "not a folder"},
		{"help", 0, "Bundled scripts", ""},
		{"--help", 0, "Exit status", ""},
		{"help detect", 0, "policy=cheese", ""},
		{"detect --help", 0, "policy=cheese", ""},
		{"help mine.lua", 0, "Counts.\n\nParameters\n  n=2  how far", ""},
		{"help step", 0, "level:step(action)", ""},
		{"help nothing", 2, "", "no help"},
		{"help sweep", 0, "--slurm", ""},
		{"replay --help", 0, "loupe replay RUN", ""},
		{"--timeout 0 mine.lua", 2, "", "above zero"},
		{"--memory 5 mine.lua", 2, "", "such as 500M"},
		{"completion zsh", 0, "#compdef loupe", ""},
		{"completion csh", 2, "", "bash, zsh"},
		{"__complete det", 0, "detect\t", "Completion"},
		{"__complete sweep detect pol", 0, "policy=\t", "Completion"},
		{"__complete detect mode=e", 0, "mode=easy", "Completion"},
		{"annotations", 0, "function envs.mazes(options) end", ""},
		{"version", 0, "loupe ", ""},
	} {
		got := loupe("", strings.Fields(c.args)...)
		matches := func(got, want string) bool { return strings.Contains(got, want) && (got == "") == (want == "") }
		if got.status != c.status || !matches(got.out, c.out) || !matches(got.err, c.err) {
			t.Errorf("loupe %s gave %+v", c.args, got)
		}
	}
	if folders, _ := filepath.Glob("runs/*"); len(folders) != 3 {
		t.Errorf("three scripts ran, and left %q", folders)
	}
}

func TestJSONIsAloneOnStandardOutput(t *testing.T) {
	got := loupe("", "--json", "-e", `print("a"); io.write("b"); io.stdout:write("c"); metric("x", 0/0); check("ok", true); error("late")`)
	o := got.json(t)
	if x, ok := o.Metrics["x"]; !ok || x != nil || !o.Checks["ok"] || !strings.Contains(o.Error, "late") || got.status != 1 || !strings.HasPrefix(got.err, "a\nbc") {
		t.Errorf("got %+v", got)
	}
}

func TestRunsNeverShareAFolder(t *testing.T) {
	inEmptyFolder(t, nil)
	const plot = "report.plot{ series = { { y = { 1, 2 } } } }"
	for range 3 {
		loupe("", "-e", plot)
	}
	loupe("", "-e", plot, "--out", "a/b")
	if plots, _ := filepath.Glob("*/*/plot.png"); len(plots) != 4 || plots[0] != filepath.Join("a", "b", "plot.png") {
		t.Errorf("the plots are %q", plots)
	}
}

func TestPipedREPL(t *testing.T) {
	got := loupe("local x = 2\nfunction f()\nreturn 1 + f()\nend\nf()\nx *\n3\nio.read()\nread by Lua\nx")
	if got.status != 1 || got.out != "6\nread by Lua\n2\n" || !strings.Contains(got.err, "stack overflow") {
		t.Errorf("got %+v", got)
	}
	if got := loupe("if true then\n"); got.status != 1 || !strings.Contains(got.err, "middle of a statement") {
		t.Errorf("unfinished input gave %+v", got)
	}
	if got := loupe("x + 1\n", "-i", "-e", "x = 1"); got != (result{0, "2\n", ""}) {
		t.Errorf("-i gave %+v", got)
	}
}

// pressOnWrite presses Ctrl-C when the script first prints.
type pressOnWrite chan os.Signal

func (p pressOnWrite) Write(text []byte) (int, error) {
	select {
	case p <- os.Interrupt:
	default:
	}
	return len(text), nil
}

func TestInterrupt(t *testing.T) {
	for _, work := range []string{
		"while true do pcall(function() while true do end end) end",
		"agents.clone{ policy = nn.impala{}, samples = 1e9 }",
	} {
		presses := make(pressOnWrite, 1)
		console := Console{In: strings.NewReader(""), Out: presses, Err: io.Discard, Getenv: os.Getenv, Interrupts: presses}
		if status := Main(console, []string{"-e", "print(); " + work}); status != exitInterrupted {
			t.Errorf("%s ended with status %d", work, status)
		}
	}
}

func TestAFolderThatIsNoModelIsRefusedInWords(t *testing.T) {
	inEmptyFolder(t, map[string]string{"folder/config.json": "{}"})
	if got := expect(t, exitScriptError, "-e", `nn.load("./folder")`); !strings.Contains(got.err, "no model_type") {
		t.Errorf("got %+v", got)
	}
}
