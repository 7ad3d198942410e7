package bindings

import (
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"loupe/agents"
	"loupe/nn"
	"loupe/report"
)

// Complete returns the word that ends source, and what it could become: globals,
// fields, methods or option keys, and in a string sites and choices. It runs no Lua.
func (r *Runtime) Complete(source string) (word string, completions []string) {
	all := tokens(source)
	if n := len(all); n > 0 && all[n-1].at+len(all[n-1].text) == len(source) {
		if last := all[n-1].text; identifier.MatchString(last) {
			word, all = last, all[:n-1]
		} else if strings.Contains(`"'`, last[:1]) && !strings.Contains(last[1:], last[:1]) {
			return last[1:], r.completeString(all[:n-1], last[1:])
		} else if len(last) > 1 || strings.ContainsAny(last, `"'0123456789`) {
			return "", nil
		}
	}
	var candidates []string
	switch previous := last(all); previous {
	case ".", ":":
		candidates = r.membersOf(r.peek(all[:len(all)-1]), previous == ":")
	case "{", ",":
		candidates = r.optionKeys(all)
	}
	if candidates == nil && last(all) != "." && last(all) != ":" {
		candidates = stringKeys(r.state.G.Global)
	}
	for _, candidate := range candidates {
		if name := strings.TrimSuffix(candidate, " = "); strings.HasPrefix(name, word) && identifier.MatchString(name) {
			completions = append(completions, candidate)
		}
	}
	slices.Sort(completions)
	return word, completions
}

func last(all []token) string {
	if len(all) == 0 {
		return ""
	}
	return all[len(all)-1].text
}

// peek evaluates the chain of names and numeric indices that ends the tokens.
func (r *Runtime) peek(all []token) lua.LValue {
	n, name := len(all), last(all)
	if n >= 4 && name == "]" && all[n-3].text == "[" {
		index, err := strconv.Atoi(all[n-2].text)
		if table, ok := r.peek(all[:n-3]).(*lua.LTable); ok && err == nil {
			return table.RawGetInt(index)
		}
	}
	if !identifier.MatchString(name) {
		return lua.LNil
	}
	if before := last(all[:n-1]); before != "." && before != ":" {
		return r.state.G.Global.RawGetString(name)
	}
	owner := r.peek(all[:n-2])
	if table, ok := owner.(*lua.LTable); ok {
		return table.RawGetString(name)
	}
	if class := r.classOf(owner); class != nil && slices.Contains(class.members(), name) {
		return r.state.GetField(owner, name)
	}
	return lua.LNil
}

func (r *Runtime) membersOf(v lua.LValue, methods bool) []string {
	if class := r.classOf(v); class != nil {
		if methods {
			return class.members()[len(class.fields):]
		}
		return class.members()[:len(class.fields)]
	}
	var members []string
	for _, source := range []lua.LValue{v, r.state.GetMetaField(v, "__index")} {
		if table, ok := source.(*lua.LTable); ok {
			members = append(members, slices.DeleteFunc(stringKeys(table), func(key string) bool {
				return methods && table.RawGetString(key).Type() != lua.LTFunction
			})...)
		}
	}
	return members
}

// completeString lists what the string after the tokens could be.
func (r *Runtime) completeString(all []token, word string) []string {
	before := all[:max(0, len(all)-1)]
	var candidates []string
	switch last(all) {
	case "[":
		if table, ok := r.peek(before).(*lua.LTable); ok {
			candidates = stringKeys(table)
		}
	case "(":
		if fn, ok := r.described[r.peek(before)].(*function); ok && fn.name == "help" {
			candidates = r.Topics()
		} else if ok && fn.name == "nn.load" {
			candidates = agents.Bundled()
		}
	case "=":
		if fn, _ := r.optionsOf(all); fn != nil {
			if i := slices.Index(names(fn.options), last(before)); i >= 0 {
				candidates = fn.options[i].description().Choices()
			}
		}
	}
	if candidates == nil {
		candidates = r.siteNames(all)
	}
	candidates = slices.DeleteFunc(candidates, func(c string) bool { return !strings.HasPrefix(c, word) || report.Escape(c) != c })
	slices.Sort(candidates)
	return slices.Compact(candidates)
}

// siteNames lists the sites of the last model that the tokens name, or else of every model in a global.
func (r *Runtime) siteNames(all []token) []string {
	sitesOf := func(v lua.LValue) []string {
		if model, ok := unwrap[interface{ Sites() []nn.Site }](v); ok {
			return each(model.Sites(), func(s nn.Site) string { return s.Name })
		}
		return nil
	}
	var sites []string
	for end := len(all); end > 0 && sites == nil; end-- {
		sites = sitesOf(r.peek(all[:end]))
	}
	if sites == nil {
		for _, v := range pairs(r.state.G.Global) {
			sites = append(sites, sitesOf(v)...)
		}
	}
	return sites
}

// optionsOf returns the function whose options table the tokens end in, or nil, and where that table opens.
func (r *Runtime) optionsOf(all []token) (fn *function, brace int) {
	if brace = unclosed(all); brace < 0 || all[brace].text != "{" {
		return nil, 0
	}
	callee := all[:brace]
	if before := last(callee); before == "(" || before == "," {
		if paren := unclosed(callee); paren >= 0 && all[paren].text == "(" {
			callee = all[:paren]
		}
	}
	fn, _ = r.described[r.peek(callee)].(*function)
	return fn, brace
}

// optionKeys lists the options not yet given, if the tokens end inside an options table.
func (r *Runtime) optionKeys(all []token) []string {
	fn, brace := r.optionsOf(all)
	if fn == nil {
		return nil
	}
	var keys []string
	for _, option := range fn.options {
		given := false
		for i := brace + 1; i+1 < len(all); i++ {
			given = given || (all[i].text == option.name && all[i+1].text == "=")
		}
		if !given {
			keys = append(keys, option.name+" = ")
		}
	}
	return keys
}

// unclosed returns the index of the innermost bracket still open, or -1.
func unclosed(all []token) int {
	depth := 0
	for i, t := range slices.Backward(all) {
		switch t.text {
		case ")", "}", "]":
			depth++
		case "(", "{", "[":
			depth--
			if depth < 0 {
				return i
			}
		}
	}
	return -1
}
