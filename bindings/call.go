package bindings

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"loupe/bindings/interp"
	"loupe/internal/suggest"
	"loupe/nn"
	"loupe/nn/tensor"
)

// call is one call from Lua, with its arguments checked and converted.
type call struct {
	*Runtime
	L    *lua.LState // the calling coroutine
	fn   *function
	self any
	arguments
}

// arguments holds converted values by name.
type arguments []argument

type argument struct {
	name  string
	value any
	given bool
}

func (a arguments) find(name string) argument {
	for _, arg := range a {
		if arg.name == name {
			return arg
		}
	}
	panic("no parameter is described as " + name)
}

// get returns the named value, or the zero T if it is absent and has no default.
func get[T any](a interface{ find(string) argument }, name string) (value T) {
	if v := a.find(name).value; v != nil {
		return v.(T)
	}
	return value
}

func (a arguments) given(name string) bool     { return a.find(name).given }
func (a arguments) int(name string) int        { return get[int](a, name) }
func (a arguments) seed() uint64               { return uint64(a.int("seed")) }
func (a arguments) number(name string) float64 { return get[float64](a, name) }
func (a arguments) text(name string) string    { return get[string](a, name) }
func (a arguments) texts(name string) []string { return get[[]string](a, name) }
func (a arguments) flag(name string) bool      { return get[bool](a, name) }

// bind makes the Lua function for fn, a method if owner is not nil.
func (r *Runtime) bind(fn *function, owner *class) *lua.LFunction {
	bound := r.state.NewFunction(func(L *lua.LState) int {
		c := &call{Runtime: r, L: L, fn: fn}
		first := 1
		if owner != nil {
			if r.classOf(L.Get(1)) != owner {
				c.fail("call it on a %s with a colon, as in %s", owner.name, fn.signature())
			}
			c.self, first = L.Get(1).(*lua.LUserData).Value, 2
		} else if m, ok := r.described[L.Get(1)].(*module); ok && fn.name == m.name+"."+fn.key() {
			c.fail("call it with a dot, not a colon")
		}
		c.readArguments(first)
		c.noteSeed()
		return c.invoke()
	})
	r.described[bound] = fn
	return bound
}

func (c *call) readArguments(first int) {
	fn := c.fn
	c.arguments = make(arguments, 0, len(fn.args)+len(fn.options))
	for i, p := range fn.args {
		arg, err := p.read(c.Runtime, c.L.Get(first+i))
		c.check(err)
		c.arguments = append(c.arguments, arg)
	}
	next := first + len(fn.args)
	if len(fn.options) > 0 {
		table, ok := c.L.Get(next).(*lua.LTable)
		if !ok && c.L.Get(next) != lua.LNil {
			c.fail("options go in one table, as in %s; got %s", fn.signature(), c.brief(c.L.Get(next)))
		}
		options, err := c.readOptions(fn.options, table)
		c.check(err)
		c.arguments = append(c.arguments, options...)
		next++
	}
	for i := next; i <= c.L.GetTop(); i++ {
		if c.L.Get(i) != lua.LNil {
			c.fail("too many arguments (%s); call it as %s", c.brief(c.L.Get(i)), fn.signature())
		}
	}
}

func (p param) read(r *Runtime, v lua.LValue) (argument, error) {
	if v == lua.LNil {
		if p.def == required {
			return argument{}, fmt.Errorf("%s is missing: it must be %s", p.name, p.kind.name)
		}
		return argument{p.name, p.def, false}, nil
	}
	value, err := p.kind.convert(r, v)
	if err != nil {
		return argument{}, p.kind.explain(r, p.name, v, err)
	}
	return argument{p.name, value, true}, nil
}

var noOptions = interp.List(nil)

// readOptions checks table, which may be nil, against the options.
func (r *Runtime) readOptions(options []param, table *lua.LTable) (arguments, error) {
	if table == nil {
		table = noOptions
	}
	for key, value := range pairs(table) {
		name, ok := key.(lua.LString)
		if !ok {
			return nil, fmt.Errorf("options need names, as in { %s = ... }; got %s with none", options[0].name, r.brief(value))
		}
		if !slices.ContainsFunc(options, func(p param) bool { return p.name == string(name) }) {
			return nil, fmt.Errorf("unknown option %q%s", string(name), suggest.Hint(string(name), names(options)))
		}
	}
	args := make(arguments, len(options))
	for i, p := range options {
		var err error
		if args[i], err = p.read(r, table.RawGetString(p.name)); err != nil {
			return nil, err
		}
	}
	return args, nil
}

// several is more than one return value.
type several []any

func (c *call) invoke() int {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case *lua.ApiError:
			panic(cause) // how Lua errors travel
		case tensor.Misuse:
			c.check(cause)
		case nn.DeviceFailure:
			c.fail("%v", cause)
		default:
			c.fail("internal error, please report it: %v", cause)
		}
	}()
	switch result := c.fn.run(c).(type) {
	case nil:
		return 0
	case several:
		for _, v := range result {
			c.L.Push(c.toLua(v))
		}
		return len(result)
	default:
		c.L.Push(c.toLua(result))
		return 1
	}
}

// fail raises a Lua error that names the call and the script's line.
func (c *call) fail(format string, args ...any) {
	c.L.RaiseError("%s: %s", c.fn.name, fmt.Sprintf(format, args...))
}

func (c *call) check(err error) {
	if err == nil {
		return
	}
	if raised := (*interp.Error)(nil); errors.As(err, &raised) {
		interp.Raise(c.L, raised) // from a callback, so it has its own line
	}
	c.fail("%s", strings.TrimPrefix(err.Error(), c.fn.key()+": "))
}

func (c *call) context() context.Context { return interp.Context(c.L) }

// callback calls a Lua function for its first result, which may be lua.LNil.
func (r *Runtime) callback(fn *lua.LFunction, args ...any) (lua.LValue, error) {
	values := make([]lua.LValue, len(args))
	for i, arg := range args {
		values[i] = r.toLua(arg)
	}
	results, err := interp.Call(interp.Context(r.state), r.state, fn, values...)
	if err != nil || len(results) == 0 {
		return lua.LNil, err
	}
	return results[0], nil
}

// progress returns a function to report to, and one to call when the work ends.
func (c *call) progress(label string) (update func(done, total int), finish func()) {
	bar, outer := c.host.Err.Progress(label), c.bar.Load()
	if outer != nil {
		outer.Clear()
	}
	c.bar.Store(bar)
	return bar.Update, func() {
		bar.Clear()
		c.bar.Store(outer)
	}
}

// result returns value, unless there is an error to raise.
func (c *call) result(value any, err error) any {
	c.check(err)
	return value
}
