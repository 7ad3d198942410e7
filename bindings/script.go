package bindings

import (
	"math"

	lua "github.com/yuin/gopher-lua"

	"loupe/nn/tensor"
)

// aCondition is Lua's truth, but for values that are true though they say nothing.
var aCondition = kind{"a condition", func(_ *Runtime, v lua.LValue) (any, error) {
	_, isTensor := unwrap[*tensor.Tensor](v)
	if n, _ := v.(lua.LNumber); isTensor || math.IsNaN(float64(n)) || v.Type() == lua.LTFunction {
		return nil, errKind
	}
	return lua.LVAsBool(v), nil
}}

func scriptModule() module {
	return module{doc: "What a script declares and reports, and help.", functions: []function{
		{
			name: "params",
			args: []param{{"declarations", aTable, required, `one name = { default, "help" } for each parameter`}},
			doc: `Declares the script's parameters, which the command line sets as name=value.
The default gives the type: a string, true or false, a whole number (100, 1e6), any number (0.5, 1.0), or a list of
one of these, written a,b,c on the command line. An entry may add min, max or choices; quick, a
smaller default for --quick; and writes = true, if it names a file that the script makes.
Call it once, at the top level, with plain values: it is read before the script runs.`,
			returns: "a table of the values",
			example: `local p = params{
  n = { 100, "how many mazes", min = 1 },
  mode = { "hard", "difficulty", choices = { "easy", "hard" } },
}
print(p.n, p.mode)`,
			run: func(c *call) any {
				if !c.declared {
					c.fail("it belongs once in a script, at the top level, as local p = params{ ... }")
				}
				c.declared = false
				table := c.toLua(c.params).(*lua.LTable)
				table.Metatable = c.strictness("the script declares no parameter")
				return table
			},
		},
		{
			name: "metric",
			args: []param{
				{"name", aString, required, "its key under metrics"},
				{"value", aValue, required, "a number, string, boolean, tensor or table of them"},
			},
			doc:     "Records a result of the script. A later call with the same name replaces it. In JSON, NaN and infinities are null.",
			example: `metric("success", { mean = 0.98, low = 0.97, high = 0.99 })`,
			run: func(c *call) any {
				value, err := c.snapshot(get[lua.LValue](c, "value"), 0, new(len(c.text("name"))))
				c.check(err)
				c.metrics.set(c.text("name"), value)
				return nil
			},
		},
		{
			name: "check",
			args: []param{
				{"name", aString, required, "its key under checks"},
				{"ok", aCondition, nil, "false or nil fails"},
			},
			doc: `Records whether a condition holds. The script carries on, but exits with status 3 if any check failed.
A name that is used twice passes only if it passed both times.`,
			returns: "whether ok holds",
			example: `check("sums add up", 1 + 1 == 2)`,
			run: func(c *call) any {
				c.check(recordable(len(c.text("name"))))
				ok := c.flag("ok")
				if _, known := c.checks.at[c.text("name")]; !known || !ok {
					c.checks.set(c.text("name"), ok)
				}
				return ok
			},
		},
		{
			name:    "help",
			args:    []param{{"topic", aValue, nil, "any value, or the name of a function, module, object or bundled script"}},
			doc:     "Prints what a thing does and how to use it.",
			example: "help(envs.mazes)\nhelp(\"level:step\")",
			run: func(c *call) any {
				text, err := c.helpOn(get[lua.LValue](c, "topic"))
				c.check(err)
				c.print(text)
				return nil
			},
		},
	}}
}
