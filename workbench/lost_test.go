//go:build unix

package workbench

import (
	"bufio"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"loupe/internal/runs"
)

// kept lists the contents of the files of that name that a folder's runs have kept, oldest first.
func kept(t *testing.T, folder, name string) (texts []string) {
	paths, _ := filepath.Glob(filepath.Join(folder, "earlier", "*", name))
	for _, path := range paths {
		texts = append(texts, contents(t, path))
	}
	return texts
}

func TestNoFileIsReplacedWithoutBeingKept(t *testing.T) {
	inEmptyFolder(t, map[string]string{"out/marks.csv": "before any record", "mine.npy": "mine", "checks.xml": "another tool's", "s.lua": `
		local p = params{ fail = { false, "" } }
		assert(not p.fail)
		for _, text in ipairs{ "draft", "second draft", "made" } do
			local f = io.open(report.path("marks.csv"), "w")
			f:flush() f:write(text) f:close()
		end`})
	if got := expect(t, exitDone, "s.lua", "--out=out"); !strings.Contains(got.err, "Kept the earlier out/marks.csv as out/earlier/1/marks.csv") {
		t.Errorf("got %+v", got)
	}
	expect(t, exitScriptError, "s.lua", "fail=true", "--out=out")
	write(t, "out/marks.csv", "edited after a failed run")
	expect(t, exitDone, "s.lua", "--out=out")
	expect(t, exitDone, "s.lua", "--out=out")
	if got, want := kept(t, "out", "marks.csv"), []string{"before any record", "made", "edited after a failed run", "made"}; !slices.Equal(got, want) {
		t.Errorf("kept %q, want %q", got, want)
	}

	const export = `nn.export("mine.npy", nn.tensor{ 1 })`
	expect(t, exitDone, "-e", export)
	expect(t, exitDone, "-e", export) // the same bytes
	if got := kept(t, "runs/*", "elsewhere/mine.npy"); !slices.Equal(got, []string{"mine"}) {
		t.Errorf("a saver kept %q", got)
	}

	write(t, "a", "A")
	write(t, "b", "B")
	expect(t, exitDone, "--out=other", "--junit=checks.xml", "-e", export+` os.rename("a", "b") io.open("b", "w"):close()
		nn.export("new.npy", nn.tensor{ 1 }) os.execute("echo edited > new.npy") nn.export("new.npy", nn.tensor{ 2 })`)
	if got := kept(t, "other", "elsewhere/*"); !slices.Equal(got, []string{"B", "A", "another tool's", "edited\n"}) {
		t.Errorf("kept %q", got)
	}
}

func TestLabelsOutliveARerun(t *testing.T) {
	inEmptyFolder(t, nil)
	const train = `s = sae.train{ activations = nn.tensor{ { 1, 2 }, { 3, 4 }, { 5, 7 }, { 2, 9 } }, features = 4, tokens = 64 } s:save("out/sae") `
	expect(t, exitDone, "--out=out", "-e", train)
	expect(t, exitDone, "-e", `s = sae.load("out/sae") s:label(1, "my finding") s:save("out/sae", { only_labels = true })`)
	expect(t, exitDone, "--out=out", "-e", `print("saves nothing")`)
	expect(t, exitDone, "-e", `s = sae.load("out/sae") s:label(2, "my later finding") s:save("out/sae", { only_labels = true })`)
	expect(t, exitDone, "--out=out", "-e", strings.Replace(train, "features = 4", "features = 6", 1))
	if got := contents(t, "out/sae/labels-earlier-1.json"); !strings.Contains(got, "my later finding") {
		t.Errorf("kept %s", got)
	}
}

func TestAViewIsNotSavedAsItsModel(t *testing.T) {
	inEmptyFolder(t, nil)
	for _, view := range []string{`nn.impala{}:with{ ["*fc_out"] = nn.zero{} }`, `nn.transformer{}:with{ hook_embed = function() end }`} {
		if got := expect(t, exitScriptError, "-e", view+`:save("saved")`); !strings.Contains(got.err, "hooks") || exists("saved") {
			t.Errorf("%s gave %+v", view, got)
		}
	}
}

// shell runs a line in which $0 is loupe.
func shell(t *testing.T, line string) *exec.Cmd {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return exec.CommandContext(t.Context(), "sh", "-c", line, self)
}

func TestAFailedWriteFailsTheRun(t *testing.T) {
	inEmptyFolder(t, nil)
	const large = `("x"):rep(3e5)`
	for _, source := range []string{
		`f = io.open(report.path("a"), "w") f:write(` + large + `) f:close()`,
		`f = io.open(report.path("a"), "w") f:flush() f:write(` + large + `)`,
		`io.open(report.path("a"), "a"):write(` + large + `) os.exit(0)`,
		`io.write(("x"):rep(6e4)) io.write(("x"):rep(6e4))`,
	} {
		write(t, "s.lua", source)
		cmd := shell(t, `ulimit -f 100; exec "$0" s.lua > printed`)
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != exitScriptError || !strings.Contains(string(out), "file too large") {
			t.Errorf("%s gave %d: %s", source, cmd.ProcessState.ExitCode(), out)
		}
	}
}

func TestLosingTheTerminalLeavesARecord(t *testing.T) {
	// Under nohup a child would inherit an ignored SIGHUP, but not a handler.
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGHUP)
	defer signal.Stop(caught)
	inEmptyFolder(t, map[string]string{"s.lua": `metric("began", 1) print("ready") while not io.open("go") do end print("more")`})
	for _, c := range []struct {
		before, status string
		hangUp         bool
	}{{"", runs.Interrupted, true}, {`trap "" HUP;`, runs.Done, true}, {"", runs.Failed, false}} {
		os.Remove("go")
		cmd := shell(t, c.before+`exec "$0" s.lua --out out`)
		pipe, _ := cmd.StdoutPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		_, err := bufio.NewReader(pipe).ReadString('\n')
		if err == nil && c.hangUp {
			err = cmd.Process.Signal(syscall.SIGHUP)
		} else if err == nil {
			err = pipe.Close()
		}
		if c.status != runs.Interrupted {
			write(t, "go", "")
		}
		_ = cmd.Wait() // the record says how it ended
		if r := record(t, "out"); err != nil || r.Status != c.status || flatten(r.Metrics).get("began") != 1.0 || !exists("out/report.html") {
			t.Errorf("%+v left %s (%s), %v", c, r.Status, r.Error, err)
		}
	}
}

func TestControlCodesReachOnlyAFile(t *testing.T) {
	inEmptyFolder(t, map[string]string{"s.lua": `print("\27[31m") io.write("\194") io.write("\155é\r") io.write("\n\195") io.write("\169\r\195")
		io.stderr:write("\27]") metric("m", "\194\155\127")`})
	out, err := shell(t, `"$0" s.lua 2>&1 | cat; "$0" s.lua --json 2>log | cat; "$0" s.lua >exact 2>log`).Output()
	for _, want := range []string{"\\x1b[31m\n\\u009bé\r\né\\x0d", `\xc3`, `\x1b]`, `"m":"\u009b\u007f"`} {
		if err != nil || !strings.Contains(string(out), want) || strings.ContainsAny(string(out), "\x1b\u009b\x7f") {
			t.Errorf("want %q through a pipe, got %q, %v", want, out, err)
		}
	}
	if got := contents(t, "exact"); !strings.HasPrefix(got, "\x1b[31m\n\u009bé\r\né\r\xc3") {
		t.Errorf("the file holds %q", got)
	}
}
