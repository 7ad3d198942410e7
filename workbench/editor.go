package workbench

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"

	"github.com/peterh/liner"
)

// editor is liner, with the terminal in its usual mode between lines so that
// io.read echoes and a killed process leaves it sane.
type editor struct {
	state          *liner.State
	usual, editing liner.ModeApplier
	history        string // its file, or empty
}

func newEditor(history string, complete liner.WordCompleter) *editor {
	e := &editor{history: history}
	e.usual, _ = liner.TerminalMode() // the caller has checked for a terminal
	e.state = liner.NewLiner()
	e.editing, _ = liner.TerminalMode()
	e.state.SetCtrlCAborts(true)
	e.state.SetTabCompletionStyle(liner.TabPrints)
	e.state.SetWordCompleter(complete)
	e.loadHistory()
	return e
}

func (e *editor) read(prompt string) (string, error) {
	if err := e.editing.ApplyMode(); err != nil {
		return "", err
	}
	line, err := e.state.Prompt(prompt)
	if err == nil && strings.TrimSpace(line) != "" {
		e.remember(line)
	}
	if failure := e.usual.ApplyMode(); err == nil {
		err = failure
	}
	return line, err
}

func (e *editor) close() { _ = e.state.Close() } // it returns nil

// historyPath is LOUPE_HISTORY, or else a file in the user's state folder.
func historyPath(getenv func(string) string) string {
	if path := getenv("LOUPE_HISTORY"); path != "" {
		return path
	}
	for _, folder := range [][2]string{{"XDG_STATE_HOME", ""}, {"LOCALAPPDATA", ""}, {"HOME", ".local/state"}} {
		if base := getenv(folder[0]); base != "" {
			return filepath.Join(base, folder[1], "loupe", "history")
		}
	}
	return ""
}

func (e *editor) loadHistory() {
	data, _ := os.ReadFile(e.history) // there is none at first
	for line := range bytes.Lines(data) {
		e.state.AppendHistory(strings.ToValidUTF8(strings.TrimSuffix(string(line), "\n"), "?"))
	}
}

// remember appends to the file at once, so that sessions side by side lose nothing.
// History is a convenience: a file that cannot be written stops no work.
func (e *editor) remember(line string) {
	e.state.AppendHistory(line)
	if e.history == "" || os.MkdirAll(filepath.Dir(e.history), 0o700) != nil {
		return
	}
	if f, err := os.OpenFile(e.history, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		defer f.Close()
		_, _ = f.WriteString(line + "\n")
	}
}
