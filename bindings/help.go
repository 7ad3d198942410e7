package bindings

import (
	"cmp"
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"loupe/bindings/api"
	"loupe/bindings/interp"
	"loupe/report"
	"loupe/scripts"
)

// Help returns the page on a module, function, class or bundled script. The
// empty topic gives the list of modules.
func (r *Runtime) Help(topic string) (string, error) {
	if source, ok := scripts.Source(topic); ok {
		return r.ScriptHelp(topic, Script{topic + ".lua", source})
	}
	return manualOf(r.modules).Help(topic)
}

// Topics lists what Help knows.
func (r *Runtime) Topics() []string {
	return manualOf(r.modules).Topics()
}

func (r *Runtime) helpOn(v lua.LValue) (string, error) {
	if class := r.classOf(v); class != nil {
		return class.description().Page(), nil
	}
	switch d := r.described[v].(type) {
	case *module:
		return d.description().Page(), nil
	case *class:
		return d.description().Page(), nil
	case *function:
		return d.description().Page(), nil
	}
	if v == nil || v.Type() == lua.LTString {
		return r.Help(lua.LVAsString(v))
	}
	return r.aboutValue(v), nil
}

// aboutValue is the help on what loupe has no page for.
func (r *Runtime) aboutValue(v lua.LValue) string {
	for _, library := range []string{"_G", "string", "table", "math", "io", "os", "coroutine", "debug"} {
		table, ok := r.state.G.Global.RawGetString(library).(*lua.LTable)
		if !ok {
			continue
		}
		for key, member := range pairs(table) {
			if fn, ok := member.(*lua.LFunction); ok && fn.IsG && member == v {
				name := report.Escape(strings.TrimPrefix(library+"."+key.String(), "_G."))
				return cmp.Or(api.StandardPage(name), name+" is in Lua 5.1's own library; see its manual.\n")
			}
		}
	}
	switch v := v.(type) {
	case *lua.LFunction:
		if v.IsG {
			return "A function that a library call returned.\n"
		}
		parameters := each(v.Proto.DbgLocals[:v.Proto.NumParameters], func(l *lua.DbgLocalInfo) string { return l.Name })
		return report.Escape(fmt.Sprintf("function(%s), defined at %s:%d", strings.Join(parameters, ", "), v.Proto.SourceName, v.Proto.LineDefined)) + "\n"
	case *lua.LTable:
		if class := r.classOf(v.RawGetInt(1)); class != nil {
			return fmt.Sprintf("A list of %d, from [1]. The first is a ", v.Len()) + class.description().Page()
		}
		keys := stringKeys(v)
		rows := each(keys[:min(len(keys), shownEntries)], func(key string) [2]string {
			return [2]string{report.Escape(key), r.brief(v.RawGetString(key))}
		})
		return fmt.Sprintf("A table of %d items and %d fields. report.show prints it.\n", v.Len(), len(keys)) + api.Section("Fields", rows)
	}
	return fmt.Sprintf("A Lua %s: %s\n", v.Type(), r.brief(v))
}

// ScriptHelp returns a script's opening comment and its parameters, without running it.
func (r *Runtime) ScriptHelp(command string, script Script) (string, error) {
	if _, err := interp.Load(r.state, script.Source, script.Name); err != nil {
		return "", err
	}
	settings, _, err := r.settings(script)
	if err != nil {
		return "", err
	}
	text := "loupe " + command + " [param=value ...]\n\n" + api.Paragraphs(scripts.About(script.Source))
	rows := each(settings, func(s setting) [2]string {
		def := s.def.(lua.LValue)
		values := []string{def.String()}
		if list, ok := def.(*lua.LTable); ok {
			values = nil
			for _, item := range pairs(list) {
				values = append(values, item.String())
			}
		}
		doc := s.doc
		if s.kind.name != aString.name {
			doc += " (" + s.kind.name + ")"
		}
		return [2]string{s.name + "=" + strings.Join(values, ","), doc}
	})
	return report.EscapeLines(text + api.Section("Parameters", rows)), nil
}
