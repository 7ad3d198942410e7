package bindings

import (
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// Complete returns the word that ends source, and what it could become: globals,
// fields, methods or option keys. It runs no Lua.
func (r *Runtime) Complete(source string) (word string, completions []string) {
	all := tokens(source)
	if n := len(all); n > 0 && all[n-1].at+len(all[n-1].text) == len(source) {
		if last := all[n-1].text; identifier.MatchString(last) {
			word, all = last, all[:n-1]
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

// optionKeys lists the options not yet given, if the tokens end inside an options table.
func (r *Runtime) optionKeys(all []token) []string {
	brace := unclosed(all)
	if brace < 0 || all[brace].text != "{" {
		return nil
	}
	callee := all[:brace]
	if before := last(callee); before == "(" || before == "," {
		if paren := unclosed(callee); paren >= 0 && all[paren].text == "(" {
			callee = all[:paren]
		}
	}
	fn, ok := r.described[r.peek(callee)].(*function)
	if !ok {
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
			if depth--; depth < 0 {
				return i
			}
		}
	}
	return -1
}
