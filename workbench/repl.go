package workbench

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/peterh/liner"

	"loupe/bindings"
	"loupe/report"
)

const (
	firstPrompt = "> "
	laterPrompt = ". " // as short, since liner needs ten more columns than its prompt
)

// session is the state of the REPL between lines.
type session struct {
	*invocation
	lua     *bindings.Runtime
	in      *bufio.Reader
	editor  *editor   // nil unless both input and output are the process's terminal
	prompts io.Writer // where a person would see them
	pending string    // the earlier lines of an unfinished entry
}

// repl runs entries until the input ends. When no person is typing them, Ctrl-C
// ends the session, and an error in any entry sets the exit status.
func (v *invocation) repl(lua *bindings.Runtime, host bindings.Host) (result error) {
	defer func() {
		switch {
		case errors.Is(result, errAbandoned):
		case errors.Is(result, errInterrupted):
			_ = lua.Finish(true) // the terminal may have gone
		default:
			result = cmp.Or(lua.Finish(false), result)
		}
	}()
	s, out := &session{invocation: v, lua: lua, in: bufio.NewReader(host.In), prompts: io.Discard}, host.Out
	typed := report.IsTerminal(v.In)
	if typed && report.IsTerminal(out.Writer) {
		s.prompts = out
	} else if typed && report.IsTerminal(v.Err) {
		s.prompts = v.Err
	}
	if typed && out.Interactive && v.In == os.Stdin && out.Writer == os.Stdout {
		s.editor = newEditor(historyPath(v.Getenv), s.complete)
		defer s.editor.close()
	}
	fmt.Fprintln(s.prompts, "loupe: help() lists what is here, Tab completes, Ctrl-D leaves.")
	attended := typed || v.interactive

	for {
		line, err := s.read(attended)
		switch {
		case errors.Is(err, liner.ErrPromptAborted):
			s.pending = ""
			continue
		case errors.Is(err, io.EOF) && s.pending == "":
			fmt.Fprintln(s.prompts)
			return result
		case errors.Is(err, io.EOF):
			return bindings.ErrIncomplete
		case err != nil:
			return err
		}
		entry := s.pending + line
		s.pending = ""
		switch err := v.guard(!attended, func(ctx context.Context) error { return lua.Enter(ctx, entry) }); {
		case errors.Is(err, bindings.ErrIncomplete):
			s.pending = entry + "\n"
		case exited(err), fatal(err), errors.Is(err, errInterrupted) && !attended:
			return err
		case err != nil:
			if errors.Is(err, errInterrupted) {
				fmt.Fprintln(s.prompts) // after the terminal's ^C
			}
			fmt.Fprintln(v.Err, describe(err))
			if !attended {
				result = errReported
			}
		}
	}
}

// read returns the next line. Where liner does not see Ctrl-C as a key (a narrow
// terminal, or no liner), the terminal drops the line and sends a signal, and the
// read goes on.
func (s *session) read(attended bool) (string, error) {
	prompt := firstPrompt
	if s.pending != "" {
		prompt = laterPrompt
	}
	var line string
	done := make(chan error, 1)
	go func() {
		var err error
		if s.editor != nil {
			line, err = s.editor.read(prompt)
		} else {
			fmt.Fprint(s.prompts, prompt)
			if line, err = s.in.ReadString('\n'); line != "" {
				line, err = strings.TrimRight(line, "\r\n"), nil
			}
		}
		done <- err
	}()
	dropped := false
	for {
		select {
		case err := <-done:
			if dropped {
				s.pending = ""
			}
			return line, err
		case signal := <-s.Interrupts:
			if !attended || signal != os.Interrupt {
				return "", errInterrupted
			}
			dropped = true
			fmt.Fprint(s.prompts, "\n"+firstPrompt)
		}
	}
}

// complete is liner's WordCompleter. At the start of a line, Tab indents, so that pasted code survives.
func (s *session) complete(line string, cursor int) (head string, completions []string, tail string) {
	head, tail = string([]rune(line)[:cursor]), string([]rune(line)[cursor:])
	if strings.TrimSpace(head) == "" {
		return head, []string{"  "}, tail
	}
	word, completions := s.lua.Complete(s.pending + head)
	return strings.TrimSuffix(head, word), completions, tail
}
