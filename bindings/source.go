package bindings

import (
	"fmt"

	lua "github.com/yuin/gopher-lua"

	"loupe/bindings/interp"
	"loupe/internal/files"
	"loupe/internal/suggest"
)

// runSource runs a bundled source or else the file of that name, which gets settings as its argument.
// It gives the result and the source. What and known word the error for a name that is neither.
func (r *Runtime) runSource(name, source string, bundled bool, what string, known []string, settings any) (lua.LValue, string, error) {
	if !bundled {
		if !exists(r.expand(name)) {
			return lua.LNil, "", fmt.Errorf("%q is neither a bundled %s nor a file%s", name, what, suggest.Hint(name, known))
		}
		path, err := r.resolve(name, reading)
		if err != nil {
			return lua.LNil, "", err
		}
		text, err := files.ReadText(path)
		if err != nil {
			return lua.LNil, "", err
		}
		source = string(text)
	}
	fn, err := interp.Load(r.state, source, name)
	if err != nil {
		return lua.LNil, "", err
	}
	result, err := r.callback(fn, settings)
	return result, source, err
}
