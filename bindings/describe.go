package bindings

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"loupe/bindings/api"
	"loupe/internal/suggest"
)

// module is a global table of functions; the one with no name is the globals.
type module struct {
	name, doc string
	functions []function
	classes   []class
}

// function describes a Lua function or method.
type function struct {
	name         string  // as written in Lua: "envs.mazes", "level:step"
	args         []param // in order, before the options
	options      []param // the keys of a final table
	returns      string
	doc, example string // the first sentence of doc is its summary
	run          func(*call) any
}

// param is an argument or an option.
type param struct {
	name string
	kind kind
	def  any // the default as kind converts it; nil for none; or required
	doc  string
}

type requirement struct{}

var required = requirement{}

// class describes a Go type that Lua holds as userdata.
type class struct {
	name, doc string
	goType    reflect.Type
	fields    []field
	methods   []function
	inherited []function                 // the methods of another class, which it has unless it has its own
	operators map[string]func(*call) any // by metamethod; the operands are c.L.Get(1) and c.L.Get(2)
	indexHint string                     // what to write in place of value[1]
	text      func(self any) string
	picture   func(r *Runtime, self any) string // how the REPL shows it, if not as text
}

// field is a read-only property of a class.
type field struct {
	name, doc string
	get       func(self any) any
}

func fieldOf[T any](name, doc string, get func(T) any) field {
	return field{name, doc, func(self any) any { return get(self.(T)) }}
}

func describe() []module {
	modules := []module{scriptModule(), envsModule(), nnModule(), agentsModule(), probesModule(), reportModule()}
	for _, part := range parts {
		p := part()
		m := entryFor(&modules, func(m module) bool { return m.name == p.name })
		m.name, m.doc, m.functions = p.name, cmp.Or(m.doc, p.doc), append(m.functions, p.functions...)
		for _, more := range p.classes {
			c := entryFor(&m.classes, func(c class) bool { return c.name == more.name })
			methods, fields := slices.Concat(c.methods, more.methods), slices.Concat(c.fields, more.fields)
			if more.goType != nil {
				*c = more
			}
			c.name, c.methods, c.fields = more.name, methods, fields
		}
	}
	return modules
}

// parts are what files have registered, in the order of the files' names.
var parts []func() module

// register adds functions to a module and members to its classes, or makes them.
func register(part func() module) { parts = append(parts, part) }

// entryFor finds the item that matches, or appends an empty one.
func entryFor[T any](items *[]T, matches func(T) bool) *T {
	i := slices.IndexFunc(*items, matches)
	if i < 0 {
		i, *items = len(*items), append(*items, *new(T))
	}
	return &(*items)[i]
}

// all lists the module's functions, then the methods of its classes.
func (m module) all() []function {
	all := slices.Clone(m.functions)
	for _, c := range m.classes {
		all = append(all, c.methods...)
	}
	return all
}

// key is the name without its module or class.
func (f *function) key() string { return api.Key(f.name) }

func (f *function) signature() string { return f.description().Signature() }

func (c *class) members() []string {
	var members []string
	for _, f := range c.fields {
		members = append(members, f.name)
	}
	for _, m := range slices.Concat(c.methods, c.inherited) {
		members = append(members, m.key())
	}
	return members
}

func names(params []param) []string {
	all := make([]string, len(params))
	for i, p := range params {
		all[i] = p.name
	}
	return all
}

// install makes the module's functions and classes available to Lua.
func (r *Runtime) install(m *module) {
	table := r.state.G.Global
	if m.name != "" {
		table = r.state.NewTable()
		r.state.SetGlobal(m.name, table)
		r.state.SetMetatable(table, r.strictness(m.name+" has no function"))
		r.described[table] = m
	}
	for i := range m.functions {
		table.RawSetString(m.functions[i].key(), r.bind(&m.functions[i], nil))
	}
	for i := range m.classes {
		r.installClass(&m.classes[i])
	}
}

// strictness is a metatable under which reading a missing name is an error.
func (r *Runtime) strictness(complaint string) *lua.LTable {
	meta := r.state.NewTable()
	meta.RawSetString("__index", r.state.NewFunction(func(L *lua.LState) int {
		if key, ok := L.Get(2).(lua.LString); ok {
			L.RaiseError("%s %q%s", complaint, string(key), suggest.Hint(string(key), stringKeys(L.CheckTable(1))))
		}
		return 0
	}))
	r.builtins[meta.RawGetString("__index")] = complaint
	return meta
}

func (r *Runtime) installClass(c *class) {
	methods := map[string]lua.LValue{}
	for _, list := range [][]function{c.inherited, c.methods} {
		for i := range list {
			methods[list[i].key()] = r.bind(&list[i], c)
		}
	}
	meta := r.state.NewTable()
	r.metatables[c.goType], r.described[meta] = meta, c
	meta.RawSetString("__metatable", lua.LString(c.name)) // so that the functions below get only this class
	set := func(name string, fn lua.LGFunction) { meta.RawSetString(name, r.state.NewFunction(fn)) }
	set("__index", func(L *lua.LState) int {
		key, named := L.Get(2).(lua.LString)
		if method, ok := methods[string(key)]; ok {
			L.Push(method)
			return 1
		}
		for _, f := range c.fields {
			if f.name == string(key) {
				L.Push(r.toLua(f.get(L.CheckUserData(1).Value)))
				return 1
			}
		}
		if !named {
			L.RaiseError("a %s is not a list, so it has no [%s]%s", c.name, L.Get(2), c.indexHint)
		}
		L.RaiseError("a %s has no field or method %q%s", c.name, string(key), suggest.Hint(string(key), c.members()))
		return 0
	})
	set("__newindex", func(L *lua.LState) int {
		L.RaiseError("cannot set %s: the fields of a %s are read-only; see help(%q)", r.brief(L.Get(2)), c.name, c.name)
		return 0
	})
	set("__tostring", func(L *lua.LState) int {
		L.Push(lua.LString(c.text(L.CheckUserData(1).Value)))
		return 1
	})
	for name, run := range c.operators {
		fn := &function{name: c.name + " " + strings.TrimPrefix(name, "__"), run: run}
		set(name, func(L *lua.LState) int { return (&call{Runtime: r, L: L, fn: fn}).invoke() })
	}
}

// classOf returns the description of v, or nil if it is not one of loupe's objects.
func (r *Runtime) classOf(v lua.LValue) *class {
	u, ok := v.(*lua.LUserData)
	if !ok {
		return nil
	}
	c, _ := r.described[u.Metatable].(*class)
	return c
}
