package workbench

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"loupe/bindings"
	"loupe/bindings/interp"
	"loupe/internal/suggest"
	"loupe/report"
	"loupe/scripts"
)

const (
	largestScript = 64 << 20
	// patience is how long an interrupted call may take to stop before more Ctrl-C gives up on it.
	patience = 2 * time.Second
)

var (
	errInterrupted = errors.New("interrupted")
	errAbandoned   = fmt.Errorf("%w, and the call would not stop", errInterrupted)
	errReported    = errors.New("some of the input failed") // and its errors have been printed
)

func (v *invocation) host(name string, in io.Reader) bindings.Host {
	prose := v.Out
	if v.json {
		prose = v.Err
	}
	return bindings.Host{In: in, Out: report.NewTerminal(prose, v.Getenv), Err: report.NewTerminal(v.Err, v.Getenv),
		Getenv: v.Getenv, Folder: v.out, Name: name}
}

// run runs the script, the REPL or both.
func (v *invocation) run(args []string) (err error) {
	v.ran = true
	var script *bindings.Script
	name := "repl"
	if len(v.chunks) > 0 {
		script, name = &bindings.Script{Name: "(command line)", Source: v.chunks[0]}, "chunk"
	} else if len(args) > 0 {
		found, err := findScript(args[0])
		if err != nil {
			return err
		}
		script, name, args = &found, strings.TrimSuffix(filepath.Base(found.Name), ".lua"), args[1:]
	}
	in := bufio.NewReader(v.In) // one buffer for the REPL and io.read
	host := v.host(name, in)
	lua := bindings.New(host)
	defer func() {
		if !errors.Is(err, errAbandoned) {
			v.outcome = lua.Outcome
			lua.Close()
		}
	}()

	if script != nil {
		err = v.interruptibly(!v.interactive, func(ctx context.Context) error { return lua.Run(ctx, *script, args) })
		if errors.Is(err, errAbandoned) || errors.As(err, new(bindings.UsageError)) {
			return err
		}
		fmt.Fprint(host.Out, lua.Summary())
		if !v.interactive || exited(err) {
			return err
		} else if err != nil {
			fmt.Fprintln(v.Err, describe(err))
		}
	}
	return v.repl(lua, in, host.Out)
}

// describe words an error, with its traceback if it passed through a function of the script's.
func describe(err error) string {
	text := err.Error()
	if raised := (*interp.Error)(nil); errors.As(err, &raised) && strings.Count(raised.Traceback, "\n")-strings.Count(raised.Traceback, "[Go]") > 1 {
		text += "\n" + raised.Traceback
	}
	return report.EscapeLines(text)
}

func exited(err error) bool { return errors.As(err, new(*interp.ExitError)) }

// interruptibly runs work with a context that Ctrl-C cancels. Work that ignores it, such as a
// blocked read, is abandoned: after a short wait if headless, and otherwise on further Ctrl-C.
func (v *invocation) interruptibly(headless bool, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	done := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- fmt.Errorf("internal error, please report it: %v", cause)
			}
		}()
		done <- work(ctx)
	}()
	select {
	case err := <-done:
		return err
	case <-v.Interrupts:
		cancel()
	}
	overdue, warned := time.After(patience), false
	for {
		select {
		case err := <-done:
			if exited(err) {
				return err
			}
			return errInterrupted
		case <-overdue:
			if headless {
				return errAbandoned
			}
			fmt.Fprintln(v.Err, "\nThe call has not stopped yet. Wait, or press Ctrl-C again to leave loupe.")
			warned = true
		case <-v.Interrupts:
			if warned {
				return errAbandoned
			}
		}
	}
}

// findScript gives the bundled script of that name, or else the file.
func findScript(name string) (bindings.Script, error) {
	if source, ok := scripts.Source(name); ok {
		return bindings.Script{Name: name + ".lua", Source: source}, nil
	}
	f, err := os.Open(name)
	if errors.Is(err, os.ErrNotExist) && !strings.ContainsAny(name, `./\`) {
		known := append(scripts.Names(), "help", "version")
		return bindings.Script{}, bindings.Usagef("there is no command or bundled script %q%s", name, suggest.Hint(name, known))
	} else if err != nil {
		return bindings.Script{}, bindings.Usagef("cannot read the script: %w", err)
	}
	defer f.Close()
	source, err := io.ReadAll(io.LimitReader(f, largestScript+1))
	if err != nil {
		return bindings.Script{}, bindings.Usagef("cannot read the script: %w", err)
	} else if len(source) > largestScript {
		return bindings.Script{}, bindings.Usagef("%s is over %d MB, the limit for a script", name, largestScript>>20)
	}
	return bindings.Script{Name: name, Source: string(source)}, nil
}
