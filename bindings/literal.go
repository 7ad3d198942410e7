package bindings

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
	"github.com/yuin/gopher-lua/parse"

	"loupe/bindings/api"
	"loupe/envs/maze"
)

// frozen is a copy of a plain Lua value that no script can change. Its text is Lua
// source, and equal for equal values.
type frozen struct {
	text  string
	value any // a lua.LValue that is no table, an *maze.Level, or []frozenEntry
}

type frozenEntry struct{ key, value frozen }

// Text implements trustbreaker.State.
func (f frozen) Text() string { return f.text }

func (r *Runtime) freeze(v lua.LValue, depth int) (frozen, error) {
	if l, ok := unwrap[*maze.Level](v); ok {
		return frozen{"level" + quoted(l.Text()), l.Clone()}, nil
	}
	switch v := v.(type) {
	case lua.LBool:
		return frozen{v.String(), v}, nil
	case lua.LString:
		return frozen{quoted(string(v)), v}, nil
	case lua.LNumber:
		if n := float64(v); !math.IsNaN(n) && !math.IsInf(n, 0) {
			return frozen{strconv.FormatFloat(n, 'g', -1, 64), v}, nil
		}
	case *lua.LTable:
		if depth == deepest {
			return frozen{}, fmt.Errorf("the table contains itself, or is nested more than %d deep", deepest)
		}
		return r.freezeTable(v, depth)
	}
	return frozen{}, fmt.Errorf("it may hold only finite numbers, strings, booleans, mazes and tables of them, not %s", r.brief(v))
}

func (r *Runtime) freezeTable(t *lua.LTable, depth int) (frozen, error) {
	if t.Metatable != lua.LNil && t.Metatable != nil && t.Metatable != r.recordMeta {
		return frozen{}, errors.New("it may hold no table with a metatable, which a copy would lose")
	}
	entries := []frozenEntry{}
	for k, v := range pairs(t) {
		if k.Type() != lua.LTString && k.Type() != lua.LTNumber {
			return frozen{}, fmt.Errorf("its keys must be strings or numbers, not %s", r.brief(k))
		}
		key, err := r.freeze(k, depth)
		value, err2 := r.freeze(v, depth+1)
		if err = cmp.Or(err, err2); err != nil {
			return frozen{}, err
		}
		entries = append(entries, frozenEntry{key, value})
	}
	slices.SortFunc(entries, func(a, b frozenEntry) int {
		x, isX := a.key.value.(lua.LNumber)
		if y, isY := b.key.value.(lua.LNumber); isX && isY {
			return cmp.Compare(x, y)
		} else if isX != isY {
			return cmp.Compare(b.key.text, a.key.text) // a quotation mark sorts before any number
		}
		return cmp.Compare(a.key.text, b.key.text)
	})
	parts, listed := make([]string, len(entries)), 0
	for i, e := range entries {
		name, _ := e.key.value.(lua.LString)
		switch {
		case e.key.value == lua.LNumber(listed+1):
			parts[i], listed = e.value.text, listed+1
		case identifier.MatchString(string(name)) && !api.IsKeyword(string(name)):
			parts[i] = string(name) + " = " + e.value.text
		default:
			parts[i] = "[" + e.key.text + "] = " + e.value.text
		}
	}
	return frozen{"{" + strings.Join(parts, ", ") + "}", entries}, nil
}

// quoted is a Lua string in valid UTF-8, whatever bytes s has.
func quoted(s string) string {
	var b strings.Builder
	valid := strings.ToValidUTF8(s, "") == s
	for _, c := range []byte(s) {
		switch {
		case c == '"' || c == '\\':
			b.Write([]byte{'\\', c})
		case c == '\n':
			b.WriteString(`\n`)
		case c < ' ' || c >= 0x7f && !valid:
			fmt.Fprintf(&b, `\%03d`, c)
		default:
			b.WriteByte(c)
		}
	}
	return `"` + b.String() + `"`
}

// thaw gives Lua a copy of its own.
func (r *Runtime) thaw(f frozen) lua.LValue {
	switch v := f.value.(type) {
	case *maze.Level:
		return r.toLua(v.Clone())
	case []frozenEntry:
		t := r.state.CreateTable(0, 0)
		for _, e := range v {
			t.RawSet(r.thaw(e.key), r.thaw(e.value))
		}
		return t
	}
	return f.value.(lua.LValue)
}

var errNotFrozen = errors.New("it is not a plain Lua value")

// readFrozen is the inverse of frozen.Text. It runs no code.
func (r *Runtime) readFrozen(text string, theme *maze.Theme) (frozen, error) {
	chunk, err := parse.Parse(strings.NewReader("return "+text), "")
	if err != nil || len(chunk) != 1 || len(chunk[0].(*ast.ReturnStmt).Exprs) != 1 {
		return frozen{}, errNotFrozen
	}
	v, err := r.constant(chunk[0].(*ast.ReturnStmt).Exprs[0], theme, 0)
	if err != nil {
		return frozen{}, err
	}
	return r.freeze(v, 0)
}

func (r *Runtime) constant(expr ast.Expr, theme *maze.Theme, depth int) (lua.LValue, error) {
	if depth > deepest {
		return nil, errNotFrozen
	}
	switch e := expr.(type) {
	case *ast.FuncCallExpr:
		if name, ok := e.Func.(*ast.IdentExpr); ok && name.Value == "level" && len(e.Args) == 1 {
			if text, ok := e.Args[0].(*ast.StringExpr); ok {
				l, err := maze.Parse(text.Value, theme)
				return r.toLua(l), err
			}
		}
	case *ast.TableExpr:
		t, listed := r.state.NewTable(), 0
		for _, f := range e.Fields {
			key, err := lua.LValue(lua.LNumber(listed+1)), error(nil)
			if f.Key == nil {
				listed++
			} else {
				key, err = r.constant(f.Key, theme, depth+1)
			}
			value, err2 := r.constant(f.Value, theme, depth+1)
			if err = cmp.Or(err, err2); err != nil {
				return nil, err
			}
			t.RawSet(key, value)
		}
		return t, nil
	default:
		if v, err := r.literal(expr, new(bool)); err == nil {
			return v, nil
		}
	}
	return nil, errNotFrozen
}
