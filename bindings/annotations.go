package bindings

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Annotations describes loupe's globals to the Lua language server.
func Annotations() string {
	a := annotator{classes: map[string]bool{}}
	modules := describe()
	for _, m := range modules {
		for _, c := range m.classes {
			a.classes[c.name] = true
		}
	}
	a.WriteString("---@meta\n-- Made by loupe annotations.\n")
	for _, m := range modules {
		if m.name != "" {
			a.comment(m.doc)
			fmt.Fprintf(&a, "%s = {}\n", m.name)
		}
		for _, fn := range m.functions {
			a.function(fn, fn.name)
		}
		for _, c := range m.classes {
			a.class(c)
		}
	}
	return a.String()
}

type annotator struct {
	strings.Builder
	classes map[string]bool
}

func (a *annotator) comment(text string) {
	a.WriteString("\n---" + strings.ReplaceAll(text, "\n", "\n---") + "\n")
}

func (a *annotator) class(c class) {
	a.comment(c.doc)
	fmt.Fprintf(a, "---@class loupe.%s\n", c.name)
	for _, f := range c.fields {
		fmt.Fprintf(a, "---@field %s any %s\n", f.name, oneLine(f.doc))
	}
	for _, name := range []string{"add", "sub", "mul", "div", "pow"} {
		if c.operators["__"+name] != nil {
			fmt.Fprintf(a, "---@operator %s(any): loupe.%s\n", name, c.name)
		}
	}
	fmt.Fprintf(a, "local %s_ = {}\n", c.name) // the underscore keeps it from hiding a module
	for _, fn := range c.methods {
		a.function(fn, c.name+"_:"+fn.key())
	}
}

var keywords = strings.Fields("and break do else elseif end false for function goto if in local nil not or repeat return then true until while")

func (a *annotator) function(fn function, name string) {
	options := "loupe." + strings.ReplaceAll(fn.name, ":", ".") + ".options"
	if len(fn.options) > 0 {
		fmt.Fprintf(a, "\n---@class %s\n", options)
		for _, p := range fn.options {
			a.param("field", p.name, p)
		}
	}
	a.comment(fn.doc + "\n```lua\n" + fn.example + "\n```")
	var names []string
	for _, p := range fn.args {
		if names = append(names, p.name); slices.Contains(keywords, p.name) {
			names[len(names)-1] += "_"
		}
		a.param("param", names[len(names)-1], p)
	}
	if len(fn.options) > 0 {
		names = append(names, "options")
		fmt.Fprintf(a, "---@param options? %s\n", options)
	}
	if fn.returns != "" {
		fmt.Fprintf(a, "---@return %s # %s\n---@return any ...\n", a.resultType(fn.returns), oneLine(fn.returns))
	}
	fmt.Fprintf(a, "function %s(%s) end\n", name, strings.Join(names, ", "))
}

func (a *annotator) param(tag, name string, p param) {
	if p.def != required {
		name += "?"
	}
	fmt.Fprintf(a, "---@%s %s %s # %s\n", tag, name, a.typeOf(p.kind.name), oneLine(paramRow(p)[1]))
}

var (
	choicesKind = regexp.MustCompile(`^"[^"]*"((, | or )"[^"]*")*$`)
	numberKind  = regexp.MustCompile(`^a (whole )?number( (from|to|up|above|-?[\d.]+))*$`)
	objectName  = regexp.MustCompile(`^(?:an?|the) (list of )?(?:new )?(\w+?)(s?)$`)
)

// typeOf reads a kind's name. Where it is unsure it says any, which never raises a false alarm.
func (a *annotator) typeOf(name string) string {
	if item, ok := strings.CutSuffix(name, ", or a list of them"); ok && a.typeOf(item) != "any" {
		return fmt.Sprintf("%s|(%[1]s)[]", a.typeOf(item))
	}
	switch {
	case choicesKind.MatchString(name):
		return strings.NewReplacer(`", "`, `"|"`, `" or "`, `"|"`).Replace(name)
	case numberKind.MatchString(name):
		return "number"
	case name == aString.name || name == "a path":
		return "string"
	case name == aFlag.name:
		return "boolean"
	case name == aFunction.name:
		return "function"
	}
	return "any"
}

// resultType knows "a policy" and "a list of levels", alone or before a comma.
func (a *annotator) resultType(returns string) string {
	first, rest, _ := strings.Cut(returns, ",")
	m := objectName.FindStringSubmatch(first)
	switch {
	case m == nil || strings.HasPrefix(rest, " or "):
	case m[1] != "" && a.classes[m[2]]:
		return "loupe." + m[2] + "[]"
	case m[1] == "" && a.classes[m[2]+m[3]]:
		return "loupe." + m[2] + m[3]
	}
	return "any"
}
