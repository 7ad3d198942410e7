package interp

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"loupe/internal/files"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"
)

const maxSource = 1 << 26 // bytes in one chunk

type syntaxError struct {
	message    string
	incomplete bool
}

func (e *syntaxError) Error() string { return e.message }

// Load compiles source, skipping a byte order mark and a "#!" line. Errors
// start with "name:line:".
func Load(L *lua.LState, source, name string) (*lua.LFunction, error) {
	if len(source) > maxSource {
		return nil, fmt.Errorf("%s: the source is longer than the limit of %d bytes", name, maxSource)
	}
	source = files.Decode(source)
	if strings.HasPrefix(source, "#!") {
		source = "-- " + source
	}
	chunk, err := parse.Parse(strings.NewReader(source), name)
	if err != nil {
		return nil, reword(err, source, name)
	}
	r := rewriter{name: name}
	r.block(chunk)
	if r.err != nil {
		return nil, r.err
	}
	proto, err := lua.Compile(chunk, name)
	if err != nil {
		return nil, reword(err, source, name)
	}
	link(proto)
	return L.NewFunctionFromProto(proto), nil
}

// Incomplete reports whether err, from Load, says that the chunk ended early,
// so that more lines could complete it.
func Incomplete(err error) bool {
	var syntax *syntaxError
	return errors.As(err, &syntax) && syntax.incomplete
}

// reword gives the parser's and the compiler's errors the usual form.
func reword(err error, source, name string) error {
	var parsing *parse.Error
	var compiling *lua.CompileError
	switch {
	case errors.As(err, &compiling):
		return &syntaxError{message: fmt.Sprintf("%s:%d: %s", name, max(compiling.Line, 1), compiling.Message)}
	case !errors.As(err, &parsing):
		return fmt.Errorf("%s: %w", name, err)
	case parsing.Pos.Line == parse.EOF:
		return &syntaxError{
			message: fmt.Sprintf("%s:%d: %s near '<eof>'", name, 1+strings.Count(source, "\n"), parsing.Message),
			// A further line cannot close a short string, unless the break is escaped.
			incomplete: parsing.Message != "unterminated string" || strings.HasSuffix(strings.TrimSuffix(source, "\n"), `\`),
		}
	}
	line := parsing.Pos.Line
	if parsing.Message == "unterminated string" {
		line-- // the scanner has passed the line break
	}
	token := fmt.Sprintf("%.40q", parsing.Token)
	return &syntaxError{message: fmt.Sprintf("%s:%d: %s near '%s'", name, line, parsing.Message, token[1:len(token)-1])}
}

func (m *machine) openLoaders() {
	m.library("_G", map[string]lua.LGFunction{
		"load": load,
		"loadstring": func(L *lua.LState) int {
			source := checkString(L, 1)
			fn, err := Load(L, source, chunkName(optString(L, 2, source)))
			return loaded(L, fn, err)
		},
		"loadfile": func(L *lua.LState) int {
			fn, err := m.loadArgument(L)
			return loaded(L, fn, err)
		},
		"dofile": func(L *lua.LState) int {
			fn, err := m.loadArgument(L)
			if err != nil {
				throw(lua.LString(err.Error()))
			}
			L.SetTop(0)
			L.Push(fn)
			L.Call(0, lua.MultRet)
			return L.GetTop()
		},
	})
	pkg := m.root.GetGlobal("package").(*lua.LTable)
	search := "./?.lua;./?/init.lua"
	if m.Modules != "" && m.Modules != "." && !strings.ContainsAny(m.Modules, ";?") {
		search = m.Modules + "/?.lua;" + m.Modules + "/?/init.lua;" + search
	}
	pkg.RawSetString("path", lua.LString(search))
	pkg.RawGetString("loaded").(*lua.LTable).RawSetString("package", pkg)
	pkg.RawGetString("loaders").(*lua.LTable).RawSetInt(2, m.root.NewFunction(func(L *lua.LState) int {
		return results(L, m.findModule(L, checkString(L, 1), lua.LVAsString(pkg.RawGetString("path"))))
	}))
}

func loaded(L *lua.LState, fn *lua.LFunction, err error) int {
	if err != nil {
		return results(L, lua.LNil, lua.LString(err.Error()))
	}
	return results(L, fn)
}

// chunkName is how Lua 5.1 shows the name given to load or loadstring.
func chunkName(name string) string {
	const width = 43
	if strings.HasPrefix(name, "=") || strings.HasPrefix(name, "@") {
		return name[1:]
	}
	if line, _, more := strings.Cut(name, "\n"); more || len(line) > width {
		name = line[:min(len(line), width)] + "..."
	}
	return `[string "` + name + `"]`
}

func load(L *lua.LState) int {
	m, reader, name := machineOf(L), L.CheckFunction(1), chunkName(optString(L, 2, "=(load)"))
	var source strings.Builder
	for source.Len() <= maxSource {
		values, raised := m.protect(Context(L), reader, nil, nil)
		m.checkStopped(L)
		if raised != nil {
			return results(L, lua.LNil, raised)
		}
		if len(values) == 0 || values[0] == lua.LNil || values[0] == lua.LString("") {
			break
		}
		piece, ok := asString(values[0])
		if !ok {
			return loaded(L, nil, errors.New("reader function must return a string"))
		}
		source.WriteString(piece)
	}
	fn, err := Load(L, source.String(), name)
	return loaded(L, fn, err)
}

// loadArgument loads the file that the first argument names, or else stdin.
func (m *machine) loadArgument(L *lua.LState) (*lua.LFunction, error) {
	if L.Get(1) == lua.LNil {
		return loadFrom(L, m.stdin, "stdin")
	}
	path := checkString(L, 1)
	f, err := m.openFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot open %w", err)
	}
	defer f.Close()
	return loadFrom(L, f, path)
}

func loadFrom(L *lua.LState, r io.Reader, name string) (*lua.LFunction, error) {
	source, err := io.ReadAll(io.LimitReader(r, maxSource+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read %w", fileError(name, err))
	}
	return Load(L, string(source), name)
}

// findModule returns a module's chunk, or a list of the places it tried.
func (m *machine) findModule(L *lua.LState, name, templates string) lua.LValue {
	var tried []string
	for template := range strings.SplitSeq(templates, ";") {
		path := strings.ReplaceAll(template, "?", strings.ReplaceAll(name, ".", "/"))
		f, err := m.openFile(path)
		if err != nil {
			tried = append(tried, err.Error())
			continue
		}
		fn, err := loadFrom(L, f, path)
		f.Close()
		if err != nil {
			L.RaiseError("error loading module '%s': %s", name, err)
		}
		return fn
	}
	return lua.LString(strings.Join(tried, "\n\t"))
}

func (m *machine) openFile(path string) (*os.File, error) {
	allowed, err := m.reach(path, false)
	if err != nil {
		return nil, fileError(path, err)
	}
	f, err := os.Open(allowed)
	if err != nil {
		return nil, fileError(path, err)
	}
	return f, nil
}

// fileError names the file as the script did, not as the gate resolved it.
func fileError(path string, err error) error {
	if system := (*os.PathError)(nil); errors.As(err, &system) {
		err = system.Err
	}
	return fmt.Errorf("%s: %w", path, err)
}
