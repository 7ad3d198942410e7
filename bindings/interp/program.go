package interp

import (
	"bufio"
	"errors"
	"io"
	"os/exec"
	"runtime"
	"time"

	lua "github.com/yuin/gopher-lua"
)

// openPrograms adds os.execute and io.popen, whose programs write to the
// interpreter's streams and are killed when the call is interrupted.
func (m *machine) openPrograms() {
	shell := func(L *lua.LState) *exec.Cmd {
		name, flag := "/bin/sh", "-c"
		if runtime.GOOS == "windows" {
			name, flag = "cmd", "/c"
		}
		if m.Starting != nil {
			m.Starting()
		}
		cmd := exec.CommandContext(Context(L), name, flag, checkString(L, 1))
		cmd.Stdout, cmd.Stderr, cmd.WaitDelay = m.Stdout, m.Stderr, time.Second
		return cmd
	}
	m.library("os", map[string]lua.LGFunction{"execute": func(L *lua.LState) int {
		if L.Get(1) == lua.LNil {
			return results(L, lua.LNumber(1)) // there is a shell
		}
		cmd := shell(L)
		_ = cmd.Run() // a program that did not start has the status -1
		return results(L, lua.LNumber(cmd.ProcessState.ExitCode()))
	}})
	m.library("io", map[string]lua.LGFunction{"popen": func(L *lua.LState) int {
		cmd, f := shell(L), &file{name: checkString(L, 1)}
		var pipe io.Closer
		var err error
		switch optString(L, 2, "r") {
		case "r":
			var from io.ReadCloser
			cmd.Stdout = nil
			from, err = cmd.StdoutPipe()
			f.in, pipe = bufio.NewReader(from), from
		case "w":
			var to io.WriteCloser
			to, err = cmd.StdinPipe()
			f.out, pipe = to, to
		default:
			L.ArgError(2, `the mode must be "r" or "w"`)
		}
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			return status(L, f.name, err)
		}
		f.disk = program{cmd, pipe}
		return results(L, m.handle(f))
	}})
}

type program struct {
	*exec.Cmd
	pipe io.Closer
}

// Close waits for the program. As in Lua 5.1, its status is not reported.
func (p program) Close() error {
	p.pipe.Close()
	if err := p.Wait(); !errors.As(err, new(*exec.ExitError)) {
		return err
	}
	return nil
}
