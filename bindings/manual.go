package bindings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"loupe/bindings/api"
)

// Annotations describes loupe's globals to the Lua language server.
func Annotations() string { return manualOf(describe()).Annotations() }

// manualOf takes the descriptions out of the modules.
func manualOf(modules []module) api.Manual { return each(modules, module.description) }

func (m module) description() api.Module {
	return api.Module{Name: m.name, Doc: m.doc, Functions: each(m.functions, function.description), Classes: each(m.classes, class.description)}
}

func (c class) description() api.Class {
	return api.Class{Name: c.name, Doc: c.doc, Methods: each(c.methods, function.description), Operators: slices.Sorted(maps.Keys(c.operators)),
		Fields: each(c.fields, func(f field) api.Field { return api.Field{Name: f.name, Doc: f.doc} })}
}

func (f function) description() api.Function {
	return api.Function{Name: f.name, Doc: f.doc, Returns: f.returns, Example: f.example,
		Args: each(f.args, param.description), Options: each(f.options, param.description)}
}

func (p param) description() api.Param {
	described := api.Param{Name: p.name, Doc: p.doc, Takes: p.kind.name, Required: p.def == required}
	if p.def != nil && !described.Required {
		described.Default = defaultText(p.def)
	}
	return described
}

// defaultText writes a default as Lua.
func defaultText(def any) string {
	switch v := def.(type) {
	case string:
		return fmt.Sprintf("%q", v)
	case []string:
		return "{ " + strings.Join(each(v, func(s string) string { return defaultText(s) }), ", ") + " }"
	}
	return fmt.Sprint(def)
}
