package bindings

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
	"github.com/yuin/gopher-lua/parse"

	"loupe/bindings/interp"
	"loupe/internal/files"
	"loupe/internal/suggest"
)

// Script is Lua source and the name that its errors carry.
type Script struct{ Name, Source string }

// UsageError is a fault in the command line, not in the script.
type UsageError struct{ error }

// Usagef formats a UsageError.
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// setting is a parameter that a script declares. Its default is a lua.LValue.
type setting struct {
	param
	list    bool
	quick   lua.LValue // the default under --quick, or nil
	writes  bool       // it names an output
	choices []string
	free    bool           // it takes any string, so it may name a path
	item    lua.LValueType // of the value, or of each item of a list
}

// settings reads the script's params{...} from its syntax, without running it.
func (r *Runtime) settings(script Script) ([]setting, bool, error) {
	source := files.Decode(script.Source)
	if strings.HasPrefix(source, "#!") {
		source = "--" + source
	}
	chunk, err := parse.Parse(strings.NewReader(source), script.Name)
	if err != nil {
		return nil, false, err
	}
	declaration := findDeclaration(chunk)
	if declaration == nil {
		return nil, false, nil
	}
	var settings []setting
	for _, entry := range declaration.Fields {
		s, err := r.readSetting(entry)
		if err == nil && slices.ContainsFunc(settings, func(other setting) bool { return other.name == s.name }) {
			err = fmt.Errorf("%s is declared twice", s.name)
		}
		if err != nil {
			return nil, false, fmt.Errorf("%s:%d: params: %w", script.Name, entry.Value.Line(), err)
		}
		settings = append(settings, s)
	}
	return settings, true, nil
}

func findDeclaration(chunk []ast.Stmt) *ast.TableExpr {
	for _, statement := range chunk {
		var expr ast.Expr
		switch s := statement.(type) {
		case *ast.LocalAssignStmt:
			if len(s.Exprs) > 0 {
				expr = s.Exprs[0]
			}
		case *ast.AssignStmt:
			expr = s.Rhs[0]
		case *ast.FuncCallStmt:
			expr = s.Expr
		}
		if call, ok := expr.(*ast.FuncCallExpr); ok && len(call.Args) == 1 {
			if name, ok := call.Func.(*ast.IdentExpr); ok && name.Value == "params" {
				table, _ := call.Args[0].(*ast.TableExpr)
				return table
			}
		}
	}
	return nil
}

var settingLimits = []param{
	{"min", aNumber, math.Inf(-1), ""},
	{"max", aNumber, math.Inf(1), ""},
	{"choices", someStrings, nil, ""},
	{"quick", aValue, nil, ""},
	{"writes", aFlag, false, ""},
}

func (r *Runtime) readSetting(entry *ast.Field) (s setting, err error) {
	key, named := entry.Key.(*ast.StringExpr)
	syntax, isTable := entry.Value.(*ast.TableExpr)
	if !named || !isTable || len(syntax.Fields) < 2 || syntax.Fields[0].Key != nil || syntax.Fields[1].Key != nil {
		return s, errors.New(`write each parameter as name = { default, "one line of help" }`)
	}
	s.name = key.Value
	fractional := false
	value, err := r.literal(syntax, &fractional)
	if err != nil {
		return s, fmt.Errorf("%s: %w", s.name, err)
	}
	table := value.(*lua.LTable)
	def, doc := table.RawGetInt(1), table.RawGetInt(2)
	table.RawSetInt(2, lua.LNil)
	table.RawSetInt(1, lua.LNil)
	limits, err := r.readOptions(settingLimits, table)
	if err != nil {
		return s, fmt.Errorf("%s: %w", s.name, err)
	}
	s.def, s.doc, s.item = def, doc.String(), def.Type()
	if list, ok := def.(*lua.LTable); ok {
		if s.list, s.item = true, list.RawGetInt(1).Type(); s.item == lua.LTNil {
			s.item = lua.LTString
		}
	}
	switch {
	case s.item == lua.LTBool:
		s.kind = aFlag
	case s.item == lua.LTNumber && fractional:
		s.kind = between(limits.number("min"), limits.number("max"))
	case s.item == lua.LTNumber:
		s.kind = whole(limits.number("min"), limits.number("max"))
	case limits.given("choices"):
		s.kind = oneOf(limits.texts("choices")...)
	default:
		s.kind, s.free = aString, true
	}
	s.quick, s.writes, s.choices = get[lua.LValue](limits, "quick"), limits.flag("writes"), limits.texts("choices")
	if s.list {
		s.kind = listOf[any]("a comma-separated list, each "+s.kind.name, s.kind)
	}
	if _, err = s.read(r, def); err == nil && s.quick != nil {
		_, err = s.read(r, s.quick)
	}
	return s, err
}

// literal evaluates a constant. It sets fractional if a number was written with
// a point or is not whole.
func (r *Runtime) literal(expr ast.Expr, fractional *bool) (lua.LValue, error) {
	switch e := expr.(type) {
	case *ast.TrueExpr:
		return lua.LTrue, nil
	case *ast.FalseExpr:
		return lua.LFalse, nil
	case *ast.StringExpr:
		return lua.LString(e.Value), nil
	case *ast.NumberExpr:
		if n, err := strconv.ParseFloat(e.Value, 64); err == nil {
			*fractional = *fractional || n != math.Trunc(n) || (strings.Contains(e.Value, ".") && !strings.ContainsAny(e.Value, "eE"))
			return lua.LNumber(n), nil
		}
	case *ast.UnaryMinusOpExpr:
		if v, err := r.literal(e.Expr, fractional); err == nil && v.Type() == lua.LTNumber {
			return -v.(lua.LNumber), nil
		}
	case *ast.TableExpr:
		table := r.state.NewTable()
		for _, f := range e.Fields {
			value, err := r.literal(f.Value, fractional)
			if err != nil {
				return nil, err
			}
			if key, ok := f.Key.(*ast.StringExpr); ok {
				table.RawSetString(key.Value, value)
			} else {
				table.Append(value)
			}
		}
		return table, nil
	}
	return nil, errors.New("use only plain numbers, strings, true, false and lists here: parameters are read before the script runs")
}

// parse reads a value from the command line. What does not parse stays a string,
// for the kind to refuse.
func (s setting) parse(r *Runtime, text string) lua.LValue {
	item := func(text string) lua.LValue {
		if n, err := strconv.ParseFloat(text, 64); err == nil && s.item == lua.LTNumber {
			return lua.LNumber(n)
		}
		if s.item == lua.LTBool && (text == "true" || text == "false") {
			return lua.LBool(text == "true")
		}
		return lua.LString(text)
	}
	if !s.list {
		return item(text)
	}
	return r.toLua(each(s.split(text), item))
}

func (s setting) split(text string) []string {
	if !s.list {
		return []string{text}
	}
	return strings.FieldsFunc(text, func(c rune) bool { return c == ',' })
}

// Parameter is what the command line needs to know of one that a script declares.
type Parameter struct {
	Name, Doc                   string
	Choices                     []string
	List, Number, Writes, Quick bool
}

// Parameters lists what a script declares, without running it.
func (r *Runtime) Parameters(script Script) ([]Parameter, error) {
	if _, err := interp.Load(r.state, script.Source, script.Name); err != nil {
		return nil, err
	}
	settings, _, err := r.settings(script)
	return each(settings, func(s setting) Parameter {
		return Parameter{s.name, s.doc, s.choices, s.list, s.item == lua.LTNumber, s.writes, s.quick != nil}
	}), err
}

// Check refuses the arguments that Run would, and runs nothing.
func (r *Runtime) Check(script Script, args []string) error {
	if _, err := interp.Load(r.state, script.Source, script.Name); err != nil {
		return err
	}
	return r.setParams(script, args)
}

func (r *Runtime) setParams(script Script, args []string) error {
	settings, declared, err := r.settings(script)
	if err != nil {
		return err
	}
	values := each(settings, func(s setting) lua.LValue {
		if r.host.Quick && s.quick != nil {
			return s.quick
		}
		return s.def.(lua.LValue)
	})
	seen := map[string]bool{}
	for _, arg := range args {
		i, value, err := r.readParam(script, settings, arg)
		name, text, _ := strings.Cut(arg, "=")
		if seen[name] {
			return Usagef("parameter %s is given twice", name)
		} else if err != nil {
			return err
		}
		seen[name], values[i] = true, value
		if settings[i].free {
			for _, item := range settings[i].split(text) {
				r.gate().GrantTyped(item, settings[i].writes)
			}
		}
	}
	r.declared, r.params = declared, nil
	for i, s := range settings {
		value, err := r.snapshot(values[i], 0, new(int))
		if err != nil {
			return err
		}
		r.params.set(s.name, value)
	}
	return nil
}

// readParam returns the index of the setting that a name=value argument sets, and its value.
func (r *Runtime) readParam(script Script, settings []setting, arg string) (int, lua.LValue, error) {
	known := each(settings, func(s setting) string { return s.name })
	name, text, ok := strings.Cut(arg, "=")
	i := slices.Index(known, name)
	switch {
	case !ok:
		return 0, nil, Usagef("%q is not of the form param=value", arg)
	case len(known) == 0:
		return 0, nil, Usagef("unknown parameter %q: %s declares none", name, script.Name)
	case i < 0:
		return 0, nil, Usagef("%s has no parameter %q%s", script.Name, name, suggest.Hint(name, known))
	}
	value := settings[i].parse(r, text)
	if _, err := settings[i].read(r, value); err != nil {
		if n, ok := value.(lua.LNumber); ok && !r.host.Bundled && strings.Contains(err.Error(), "whole") && float64(n) != math.Trunc(float64(n)) {
			err = fmt.Errorf("%w; to take fractions, the script must write its default with a point, as in 1.0", err)
		}
		return 0, nil, Usagef("parameter %w", err)
	}
	return i, value, nil
}

// CheckEach refuses any of args that Run would refuse on its own.
func (r *Runtime) CheckEach(script Script, args []string) error {
	settings, _, err := r.settings(script)
	for i := 0; i < len(args) && err == nil; i++ {
		_, _, err = r.readParam(script, settings, args[i])
	}
	return err
}
