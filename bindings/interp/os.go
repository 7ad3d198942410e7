package interp

import (
	"os"

	lua "github.com/yuin/gopher-lua"
)

func (m *machine) openOS() {
	lib := m.library("os", map[string]lua.LGFunction{
		"exit": func(L *lua.LState) int {
			m.exit = &ExitError{Code: optInt(L, 1, 0)}
			m.checkStopped(L)
			return 0
		},
		"remove": func(L *lua.LState) int {
			name := checkString(L, 1)
			path, err := m.gate(name, true)
			if err == nil {
				err = os.Remove(path)
			}
			return status(L, name, err)
		},
		"rename": func(L *lua.LState) int {
			names := [2]string{checkString(L, 1), checkString(L, 2)}
			var paths [2]string
			for i, name := range names {
				var err error
				if paths[i], err = m.gate(name, true); err != nil {
					return status(L, name, err)
				}
			}
			return status(L, names[0], os.Rename(paths[0], paths[1]))
		},
	})
	lib.RawSetString("setenv", lua.LNil)
	if m.Open != nil {
		lib.RawSetString("execute", lua.LNil)
	}
}

// status returns true, or nil and a message.
func status(L *lua.LState, name string, err error) int {
	if err != nil {
		return results(L, lua.LNil, lua.LString(fileError(name, err).Error()))
	}
	return results(L, lua.LTrue)
}
