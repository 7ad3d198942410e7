//go:build unix

package workbench

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
)

// screen collects output, and lets a test wait for some.
type screen struct {
	mu   sync.Mutex
	text strings.Builder
	seen int
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *screen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func (s *screen) expect(t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		for deadline := time.Now().Add(20 * time.Second); !strings.Contains(s.String()[s.seen:], text); time.Sleep(2 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("waited for %q, but saw %q", text, s.String()[s.seen:])
			}
		}
		s.seen += strings.Index(s.String()[s.seen:], text) + len(text)
	}
}

// terminal is loupe running with a pseudo-terminal on the streams that cmd leaves unset.
type terminal struct {
	screen
	t    *testing.T
	cmd  *exec.Cmd
	keys *os.File
}

func openTerminal(t *testing.T, columns int, prepare func(*exec.Cmd)) *terminal {
	self, _ := os.Executable() // starting it would fail
	cmd := exec.CommandContext(t.Context(), self)
	cmd.Env = []string{asLoupe + "=1", "TERM=xterm", "HOME=" + t.TempDir()}
	if prepare != nil {
		prepare(cmd)
	}
	keys, err := pty.StartWithAttrs(cmd, &pty.Winsize{Cols: uint16(columns), Rows: 40}, &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 2})
	if err != nil {
		t.Skip("no pseudo-terminal:", err)
	}
	t.Cleanup(func() { keys.Close() })
	term := &terminal{t: t, cmd: cmd, keys: keys}
	go func() { _, _ = io.Copy(&term.screen, keys) }() // ends when loupe does
	return term
}

// press types keys, and waits for each of the texts in turn.
func (term *terminal) press(keys string, texts ...string) {
	term.t.Helper()
	if _, err := term.keys.WriteString(keys); err != nil {
		term.t.Fatal(err)
	}
	term.expect(term.t, texts...)
}

func (term *terminal) leave() {
	term.t.Helper()
	term.press("\x04")
	if err := term.cmd.Wait(); err != nil {
		term.t.Fatalf("%v after %q", err, term.String())
	}
}

func TestCtrlCKeepsVariablesAtAnyWidth(t *testing.T) {
	for _, columns := range []int{80, 12, 8} {
		t.Run(fmt.Sprint(columns), func(t *testing.T) {
			term := openTerminal(t, columns, nil)
			term.press("", "> ")
			term.press("local x = 6000\n", "\n> ")
			term.press("x = 1", "1")
			term.press("\x03", "\n> ")
			term.press("if x then\n", "\n. ")
			term.press("x = 2", "2")
			term.press("\x03", "\n> ")
			term.press("print(x + 1) while true do end\n", "6001")
			term.press("\x03", "interrupted", "> ")
			term.press("x * 7\n", "42000", "> ")
			term.leave()
		})
	}
}

func TestCompletionAndHistory(t *testing.T) {
	history := filepath.Join(t.TempDir(), "history")
	keep := func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "LOUPE_HISTORY="+history) }
	term := openTerminal(t, 80, keep)
	term.press("", "> ")
	term.press("1000 + envs.maz\t{ siz\t7 }[1].size\n", "1007", "> ")
	term.leave()
	term = openTerminal(t, 80, keep)
	term.press("", "> ")
	term.press("\x1b[A\n", "1007", "> ")
	term.leave()
}

func TestSitesCompleteAndTheSessionExports(t *testing.T) {
	folder := t.TempDir()
	term := openTerminal(t, 120, func(cmd *exec.Cmd) { cmd.Dir = folder })
	term.press("", "> ")
	term.press("net = nn.impala{}\n", "\n> ")
	term.press("1000 + net:shape('embedder.block2.res1.resa\t').channel\n", "1032", "> ")
	term.press("export('mine.lua')\n", "\n> ")
	term.leave()
	if got := loupe("", filepath.Join(folder, "mine.lua"), "--out", t.TempDir()); got.out != "1032\n" {
		t.Errorf("the export gave %+v", got)
	}
}

func TestASandboxedScriptCannotDriveTheTerminal(t *testing.T) {
	folder := t.TempDir()
	write(t, filepath.Join(folder, "s.lua"), `io.write("\27]52;c;eA==\7") io.stderr:write("\27[2J")`)
	term := openTerminal(t, 80, func(cmd *exec.Cmd) { cmd.Dir, cmd.Args = folder, append(cmd.Args, "s.lua") })
	term.press("", `\x1b]52`, `\x1b[2J`, "Report:")
	if err := term.cmd.Wait(); err != nil || strings.Contains(term.String(), "\x1b") {
		t.Errorf("%v after %q", err, term.String())
	}
}

func TestMazesAreInColourUnlessRefused(t *testing.T) {
	for _, variable := range []string{"NO_COLOR=", "NO_COLOR=1"} {
		term := openTerminal(t, 80, func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, variable) })
		term.press("", "> ")
		term.press("envs.procgen{}\n", "level ", "> ")
		if colour := strings.Contains(term.String(), "\x1b[38;2;"); colour != (variable == "NO_COLOR=") {
			t.Errorf("with %s, colour is %v", variable, colour)
		}
		term.leave()
	}
}

func TestEveryMixOfTerminalAndPipe(t *testing.T) {
	const input = "x = 6\nenvs.procgen{}\nx * 7000\n"
	for _, pipeIn := range []bool{false, true} {
		for _, pipeOut := range []bool{false, true} {
			t.Run(fmt.Sprintf("in=%v,out=%v", pipeIn, pipeOut), func(t *testing.T) {
				piped := new(screen)
				term := openTerminal(t, 80, func(cmd *exec.Cmd) {
					if pipeIn {
						cmd.Stdin = strings.NewReader(input)
					}
					if pipeOut {
						cmd.Stdout = piped
					}
				})
				if !pipeIn {
					term.press("", "> ")
					for line := range strings.Lines(input) {
						term.press(line, "\n> ")
					}
					term.leave()
				} else if err := term.cmd.Wait(); err != nil {
					t.Fatal(err)
				}
				if !pipeOut {
					term.seen = 0
					term.press("", "42000")
				} else if text := piped.String(); !strings.HasSuffix(text, "\n42000\n") || strings.ContainsAny(text, ">\x1b") {
					t.Errorf("the pipe got %q", text)
				}
			})
		}
	}
}
