package interp

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// A file buffers reads only.
type file struct {
	name   string
	in     *bufio.Reader
	out    io.Writer
	disk   io.Closer // nil for the standard streams
	draft  *draft    // while it is not yet in place
	closed bool
}

func (m *machine) openIO() {
	methods := m.root.SetFuncs(m.root.NewTable(), map[string]lua.LGFunction{
		"read": fileRead, "write": fileWrite, "close": fileClose,
		"flush": func(L *lua.LState) int { return checkFile(L).wrote(L, checkFile(L).publish()) },
		"lines": func(L *lua.LState) int { return checkFile(L).lines(L, false) },
	})
	methods.RawSetString("__index", methods)
	m.fileMethods = methods
	wrap := m.handle
	stdin, stdout := &file{name: "stdin", in: m.stdin}, wrap(&file{name: "stdout", out: m.Stdout})
	on := func(f lua.LValue, method lua.LGFunction) lua.LGFunction {
		return func(L *lua.LState) int { L.Insert(f, 1); return method(L) }
	}
	lib := m.library("io", map[string]lua.LGFunction{
		"read": on(wrap(stdin), fileRead), "write": on(stdout, fileWrite), "close": fileClose,
		"flush": func(L *lua.LState) int { return results(L, lua.LTrue) },
		"open": func(L *lua.LState) int {
			name := checkString(L, 1)
			mode := strings.TrimSuffix(optString(L, 2, "r"), "b")
			if mode != "r" && mode != "w" && mode != "a" {
				L.ArgError(2, `the mode must be "r", "w" or "a"`)
			}
			f, err := m.open(name, mode)
			if err != nil {
				return results(L, lua.LNil, lua.LString(err.Error()))
			}
			return results(L, wrap(f))
		},
		"lines": func(L *lua.LState) int {
			if L.Get(1) == lua.LNil {
				return stdin.lines(L, false)
			}
			name := checkString(L, 1)
			disk, err := m.openFile(name)
			if err != nil {
				Raise(L, err)
			}
			return (&file{name: name, in: bufio.NewReader(disk), disk: disk}).lines(L, true)
		},
	})
	lib.RawSetString("stdin", wrap(stdin))
	lib.RawSetString("stdout", stdout)
	lib.RawSetString("stderr", wrap(&file{name: "stderr", out: m.Stderr}))
}

func (m *machine) handle(f *file) lua.LValue {
	return &lua.LUserData{Value: f, Env: m.root.Env, Metatable: m.fileMethods}
}

func checkFile(L *lua.LState) *file {
	f, ok := L.CheckUserData(1).Value.(*file)
	if !ok {
		L.ArgError(1, "file expected")
	} else if f.closed {
		L.RaiseError("attempt to use a closed file")
	}
	return f
}

func fileClose(L *lua.LState) int {
	f := checkFile(L)
	if f.draft != nil {
		f.closed = true
		return f.wrote(L, f.commit())
	}
	if f.disk == nil {
		return status(L, f.name, errors.New("cannot close a standard stream"))
	}
	f.closed = true
	return f.wrote(L, f.disk.Close())
}

func fileWrite(L *lua.LState) int {
	f := checkFile(L)
	if f.out == nil {
		return status(L, f.name, errors.New("not open for writing"))
	}
	var err error
	for i := 2; i <= L.GetTop() && err == nil; i++ {
		_, err = io.WriteString(f.out, checkString(L, i))
	}
	return f.wrote(L, err)
}

// wrote is status for a write. Scripts seldom look at that, so a failure is also kept for Finish.
func (f *file) wrote(L *lua.LState, err error) int {
	if _, piped := f.disk.(program); err != nil && !piped { // a program need not read all its input
		Lose(L, fmt.Errorf("cannot write %w", fileError(f.name, err)))
	}
	return status(L, f.name, err)
}

func fileRead(L *lua.LState) int {
	f, formats := checkFile(L), arguments(L, 2)
	if len(formats) == 0 {
		formats = append(formats, lua.LString("*l"))
	}
	for i, format := range formats {
		v, err := f.read(L, format)
		if errors.Is(err, io.EOF) {
			return i + results(L, lua.LNil)
		} else if err != nil {
			return status(L, f.name, err)
		}
		L.Push(v)
	}
	return len(formats)
}

// read returns io.EOF if nothing of the format is left.
func (f *file) read(L *lua.LState, format lua.LValue) (lua.LValue, error) {
	if f.in == nil {
		return nil, errors.New("not open for reading")
	}
	if n, ok := format.(lua.LNumber); ok {
		if _, err := f.in.Peek(1); err != nil {
			return nil, err
		}
		return readAll(L, io.LimitReader(f.in, int64(min(n, maxString))))
	}
	switch name := format.String(); name[:min(2, len(name))] {
	case "*l":
		line, err := f.line(L)
		if line != "" {
			err = nil
		}
		return lua.LString(strings.TrimSuffix(line, "\n")), err
	case "*a":
		return readAll(L, f.in)
	case "*n":
		var x float64
		if _, err := fmt.Fscan(f.in, &x); err != nil {
			return nil, io.EOF
		}
		return lua.LNumber(x), nil
	}
	return nil, fmt.Errorf(`invalid format %q: want "*l", "*a", "*n" or a count`, format.String())
}

// gathering is text that is being read, and that checkLength bounds.
type gathering struct {
	L      *lua.LState
	pieces []string
	size   int
}

func (g *gathering) Write(piece []byte) (int, error) {
	g.size += len(piece)
	checkLength(g.L, float64(g.size))
	g.pieces = append(g.pieces, string(piece))
	return len(piece), nil
}

func readAll(L *lua.LState, from io.Reader) (lua.LValue, error) {
	text := gathering{L: L}
	_, err := io.Copy(&text, from)
	return lua.LString(strings.Join(text.pieces, "")), err
}

// line is ReadString with a limit.
func (f *file) line(L *lua.LState) (string, error) {
	text := gathering{L: L}
	for {
		piece, err := f.in.ReadSlice('\n')
		_, _ = text.Write(piece) // it raises its errors
		if !errors.Is(err, bufio.ErrBufferFull) {
			return strings.Join(text.pieces, ""), err
		}
	}
}

func (f *file) lines(L *lua.LState, closeAtEnd bool) int {
	return results(L, L.NewFunction(func(L *lua.LState) int {
		line, err := f.read(L, lua.LString("*l"))
		if err == nil {
			return results(L, line)
		}
		if closeAtEnd {
			f.disk.Close()
		}
		if !errors.Is(err, io.EOF) {
			Raise(L, fileError(f.name, err))
		}
		return 0
	}))
}
