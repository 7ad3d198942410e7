package workbench

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"loupe/bindings"
	"loupe/bindings/api"
	"loupe/bindings/interp"
	"loupe/internal/files"
	"loupe/internal/runs"
	"loupe/internal/sandbox"
	"loupe/internal/suggest"
	"loupe/report"
	"loupe/scripts"
)

const (
	largestScript = 64 << 20
	chunkName     = "(command line)"
)

var errReported = errors.New("some of the input failed") // and its errors have been printed

// script is code, and where it came from.
type script struct {
	bindings.Script
	bundled bool
	folder  string // of a file, with links followed
}

// stem is the script's part in the names of folders.
func (s script) stem() string {
	if s.Name == chunkName {
		return "chunk"
	}
	return strings.TrimSuffix(filepath.Base(s.Name), ".lua")
}

func (v *invocation) host(name string) bindings.Host {
	prose := v.Out
	if v.json {
		prose = v.Err
	}
	return bindings.Host{In: v.In, Out: report.NewTerminal(prose, v.Getenv), Err: report.NewTerminal(v.Err, v.Getenv),
		Getenv: v.Getenv, Folder: v.out, Shelf: &v.shelf, Name: name, Quick: v.quick}
}

// sandbox has the grants of every script and of the flags. It is nil under --trust.
func (v *invocation) sandbox() *sandbox.Sandbox {
	if v.trust {
		return nil
	}
	box := api.NewSandbox(v.Getenv)
	box.Python, box.Endpoints = v.python, v.endpoints
	for _, path := range v.readable {
		box.Allow(path, false)
	}
	for _, path := range v.writable {
		box.Allow(path, true)
	}
	return box
}

// run runs the script, the REPL or both.
func (v *invocation) run(args []string) error {
	if err := v.useDevice(); err != nil {
		return err
	}
	var s script
	switch {
	case len(v.chunks) > 0:
		s.Script = bindings.Script{Name: chunkName, Source: v.chunks[0]}
	case len(args) > 0:
		var err error
		if s, err = findScript(args[0]); err != nil {
			return err
		}
		args = args[1:]
	default:
		return v.withLua(v.host("repl"), v.repl)
	}
	host := v.host(s.stem())
	host.Bundled = s.bundled
	host.Record = s.Name != chunkName || v.out != "" || v.junit != ""
	host.Modules = s.folder
	if s.folder != "" && !v.trust {
		host.Sandbox = v.sandbox()
		host.Sandbox.Allow(s.folder, false)
	}
	return v.withLua(host, func(lua *bindings.Runtime, host bindings.Host) error {
		_, err := v.execute(lua, host, s, args)
		if !v.interactive || exited(err) || fatal(err) || errors.As(err, new(bindings.UsageError)) {
			return err
		} else if err != nil {
			fmt.Fprintln(v.Err, describe(err))
		}
		lua.StopRecording()
		return v.repl(lua, host) // still in the sandbox, since the script's functions live on
	})
}

func (v *invocation) withLua(host bindings.Host, use func(*bindings.Runtime, bindings.Host) error) error {
	if report.IsTerminal(host.In) {
		host.Keyboard = host.In.(*os.File)
	}
	host.In = bufio.NewReader(host.In) // one buffer for the REPL and io.read
	lua := bindings.New(host)
	err := use(lua, host)
	v.result = new(bindings.Outcome)
	if !errors.Is(err, errAbandoned) {
		v.result = &lua.Outcome
		lua.Close()
	}
	return err
}

// execute runs a script. If the host records, it returns the record that it saved.
func (v *invocation) execute(lua *bindings.Runtime, host bindings.Host, s script, args []string) (*runs.Record, error) {
	if err := v.guard(true, func(context.Context) error { return lua.Check(s.Script, args) }); err != nil {
		return nil, err
	}
	var record *runs.Record
	if host.Record {
		if host.Folder != "" {
			release, err := v.claim(host.Folder)
			if err != nil {
				return nil, err
			}
			defer release()
		}
		if folder, err := lua.Folder(); err == nil {
			record = v.newRecord(s, args, folder)
			record.Trusted = host.Sandbox == nil
		} else if v.junit != "" {
			return nil, err
		} else {
			fmt.Fprintln(v.Err, "loupe: this run will leave no report:", describe(err))
		}
	}

	err := v.guard(!v.interactive, func(ctx context.Context) error { return lua.Run(ctx, s.Script, args) })
	outcome, trace := new(bindings.Outcome), new(bindings.Trace)
	if !errors.Is(err, errAbandoned) {
		outcome, trace = &lua.Outcome, &lua.Trace
		unwritten := lua.Finish(failed(err))
		var unprinted error
		if summary := lua.Summary(); summary != "" {
			_, unprinted = fmt.Fprint(host.Out, summary)
		}
		if failure := cmp.Or(unwritten, unprinted); failure != nil && !failed(err) {
			err = failure
		}
	}
	if record == nil {
		return nil, err
	}
	if failure := v.save(record, outcome, trace, err); failure != nil && failed(err) {
		fmt.Fprintln(v.Err, "loupe:", describe(failure))
	} else if failure != nil {
		err = failure
	}
	return record, err
}

// claim holds a folder that the user chose, and keeps the run that it had before.
func (v *invocation) claim(folder string) (release func(), err error) {
	if release, err = runs.Lock(folder); err != nil {
		return nil, bindings.Usagef("cannot use the folder %s: %w; choose another with --out", folder, err)
	}
	if err := v.shelf.SetAside(folder); err != nil {
		release()
		return nil, fmt.Errorf("cannot keep the earlier run in %s: %w", folder, err)
	}
	return release, nil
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

// failed is true of every error but os.exit(0).
func failed(err error) bool {
	exit := new(interp.ExitError)
	return err != nil && (!errors.As(err, &exit) || exit.Code != exitDone)
}

// fatal is true of what ends even a REPL.
func fatal(err error) bool { return errors.Is(err, errAbandoned) || errors.Is(err, errTerminated) }

// findScript gives the bundled script of that name, or else the file.
func findScript(name string) (script, error) {
	if source, ok := scripts.Source(name); ok {
		return script{Script: bindings.Script{Name: name + ".lua", Source: source}, bundled: true}, nil
	}
	f, err := os.Open(name)
	if errors.Is(err, os.ErrNotExist) && !strings.ContainsAny(name, `./\`) {
		known := append(scripts.Names(), "help", "version", "replay", "sweep", "kernel", "completion", "annotations")
		return script{}, bindings.Usagef("there is no command or bundled script %q%s", name, suggest.Hint(name, known))
	} else if err != nil {
		return script{}, bindings.Usagef("cannot read the script: %w", err)
	}
	defer f.Close()
	source, err := io.ReadAll(io.LimitReader(files.Text(f), largestScript+1))
	if err != nil {
		return script{}, bindings.Usagef("cannot read the script: %w", err)
	} else if len(source) > largestScript {
		return script{}, bindings.Usagef("%s is over %d MB, the limit for a script", name, largestScript>>20)
	}
	s := script{Script: bindings.Script{Name: name, Source: string(source)}, folder: os.DevNull} // a pipe has no folder
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		if path, err := filepath.EvalSymlinks(name); err == nil {
			s.folder = filepath.Dir(path)
		}
	}
	return s, nil
}
