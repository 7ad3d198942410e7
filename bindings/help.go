package bindings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"loupe/bindings/interp"
	"loupe/internal/suggest"
	"loupe/report"
	"loupe/scripts"
)

const helpWidth = 80

// Help returns the page on a module, function, class or bundled script. The
// empty topic gives the list of modules.
func (r *Runtime) Help(topic string) (string, error) {
	if topic == "" {
		return r.overview(), nil
	}
	if source, ok := scripts.Source(topic); ok {
		return r.ScriptHelp(topic, Script{topic + ".lua", source})
	}
	topics := r.topics()
	topic = strings.ReplaceAll(topic, ":", ".")
	if d, ok := topics[topic]; ok {
		return page(d), nil
	}
	owner, member, _ := strings.Cut(topic, ".")
	if c, ok := topics[owner].(*class); ok && slices.Contains(c.members(), member) {
		return page(c), nil // a field
	}
	known := r.Topics()
	var pages []string
	for _, name := range known {
		if strings.HasSuffix(name, "."+topic) {
			pages = append(pages, page(topics[name]))
		}
	}
	if text := standardPage(topic); text != "" {
		pages = append(pages, text)
	}
	if len(pages) == 0 {
		return "", fmt.Errorf("there is no help on %q%s", topic, suggest.Hint(topic, known))
	}
	return strings.Join(pages, "\n"), nil
}

func (r *Runtime) topics() map[string]any {
	topics := map[string]any{}
	for _, d := range r.described {
		switch d := d.(type) {
		case *module:
			topics[d.name] = d
		case *class:
			topics[d.name] = d
		case *function:
			topics[strings.ReplaceAll(d.name, ":", ".")] = d
		}
	}
	return topics
}

// Topics lists what Help knows.
func (r *Runtime) Topics() []string {
	return slices.DeleteFunc(slices.Concat(scripts.Names(), slices.Sorted(maps.Keys(r.topics()))), func(name string) bool { return name == "" })
}

func (r *Runtime) helpOn(v lua.LValue) (string, error) {
	if class := r.classOf(v); class != nil {
		return page(class), nil
	} else if d, ok := r.described[v]; ok {
		return page(d), nil
	} else if v == nil || v.Type() == lua.LTString {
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
				return cmp.Or(standardPage(name), name+" is in Lua 5.1's own library; see its manual.\n")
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
			return fmt.Sprintf("A list of %d, from [1]. The first is a ", v.Len()) + page(class)
		}
		keys := stringKeys(v)
		rows := each(keys[:min(len(keys), shownEntries)], func(key string) [2]string {
			return [2]string{report.Escape(key), r.brief(v.RawGetString(key))}
		})
		return fmt.Sprintf("A table of %d items and %d fields. report.show prints it.\n", v.Len(), len(keys)) + section("Fields", rows)
	}
	return fmt.Sprintf("A Lua %s: %s\n", v.Type(), r.brief(v))
}

// exampleOf shows the first function's example.
func exampleOf(functions ...function) string {
	if len(functions) == 0 {
		return ""
	}
	return "\nExample\n  " + strings.ReplaceAll(functions[0].example, "\n", "\n  ") + "\n"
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
	text := "loupe " + command + " [param=value ...]\n\n" + paragraphs(scripts.About(script.Source))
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
	return report.EscapeLines(text + section("Parameters", rows)), nil
}

func (r *Runtime) overview() string {
	var modules, classes, globals [][2]string
	for _, m := range r.modules {
		if m.name == "" {
			globals = each(m.functions, functionRow)
		} else {
			modules = append(modules, [2]string{m.name, summary(m.doc)})
		}
		classes = append(classes, each(m.classes, classRow)...)
	}
	bundled := each(scripts.Names(), func(name string) [2]string {
		source, _ := scripts.Source(name)
		return [2]string{name, summary(scripts.About(source))}
	})
	return "Ask about any name below: help(\"envs.mazes\") in Lua, or loupe help envs.mazes.\n" +
		section("Bundled scripts", bundled) + section("Modules", modules) + section("Objects", classes) + section("Globals", globals)
}

func page(description any) string {
	switch d := description.(type) {
	case *module:
		return d.name + "\n\n" + paragraphs(d.doc) +
			section("Functions", each(d.functions, functionRow)) + section("Objects", each(d.classes, classRow)) + exampleOf(d.functions...)
	case *class:
		return d.name + "\n\n" + paragraphs(d.doc) +
			section("Fields", each(d.fields, func(f field) [2]string { return [2]string{d.name + "." + f.name, f.doc} })) +
			section("Methods", each(d.methods, functionRow)) + exampleOf(d.methods...)
	}
	fn := description.(*function)
	text := fn.signature() + "\n\n" + paragraphs(fn.doc) +
		section("Arguments", each(fn.args, paramRow)) + section("Options", each(fn.options, paramRow))
	if fn.returns != "" {
		text += "\n" + paragraphs("Returns "+fn.returns+".")
	}
	return text + exampleOf(*fn)
}

func functionRow(fn function) [2]string { return [2]string{fn.signature(), summary(fn.doc)} }
func classRow(c class) [2]string        { return [2]string{c.name, summary(c.doc)} }

func paramRow(p param) [2]string {
	facts := p.kind.name
	if p.def == required {
		facts += "; required"
	} else if p.def != nil {
		facts += "; default " + defaultText(p.def)
	}
	return [2]string{p.name, p.doc + " (" + facts + ")"}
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

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func summary(doc string) string {
	first, _, _ := strings.Cut(oneLine(doc), ". ")
	return strings.TrimSuffix(first, ".")
}

func paragraphs(text string) string {
	return strings.Join(each(strings.Split(text, "\n\n"), func(p string) string {
		return strings.Join(report.Wrap(p, helpWidth), "\n") + "\n"
	}), "\n")
}

// section lays out terms and their wrapped explanations under a heading.
func section(heading string, rows [][2]string) string {
	const widestTerm = 30
	if len(rows) == 0 {
		return ""
	}
	width := 0
	for _, row := range rows {
		if len(row[0]) <= widestTerm {
			width = max(width, len(row[0]))
		}
	}
	hanging := "\n" + strings.Repeat(" ", width+4)
	text := "\n" + heading + "\n"
	for _, row := range rows {
		term := fmt.Sprintf("  %-*s  ", width, row[0])
		if len(row[0]) > width {
			term = "  " + row[0] + hanging
		}
		text += term + strings.Join(report.Wrap(row[1], helpWidth-width-4), hanging) + "\n"
	}
	return text
}
