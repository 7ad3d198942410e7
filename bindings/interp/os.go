package interp

import (
	"fmt"
	"os"

	"loupe/internal/files"

	lua "github.com/yuin/gopher-lua"
)

func (m *machine) openOS() {
	lib := m.library("os", map[string]lua.LGFunction{
		"exit": func(L *lua.LState) int {
			m.exit = &ExitError{Code: optInt(L, 1, 0)}
			m.checkStopped(L)
			return 0
		},
		"date": osDate,
		"remove": func(L *lua.LState) int {
			name := checkString(L, 1)
			path, err := m.reach(name, true)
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
				if paths[i], err = m.reach(name, true); err != nil {
					return status(L, name, err)
				}
			}
			return status(L, names[0], files.Rename(paths[0], paths[1]))
		},
	})
	lib.RawSetString("setenv", lua.LNil)
	if m.Getenv != nil {
		m.library("os", map[string]lua.LGFunction{"getenv": func(L *lua.LState) int {
			if value := m.Getenv(checkString(L, 1)); value != "" {
				return results(L, lua.LString(value))
			}
			return results(L, lua.LNil)
		}})
	}
}

// confine replaces functions with refusals. No other reference to them exists.
func (m *machine) confine() {
	refuse := func(library, what string, names ...string) {
		for _, name := range names {
			m.library(library, map[string]lua.LGFunction{name: func(L *lua.LState) int {
				subject := what
				if s, ok := L.Get(1).(lua.LString); ok {
					subject = fmt.Sprintf("%s (%.60q)", what, string(s))
				}
				L.RaiseError("%s.%s: the sandbox does not let this script %s; add --trust", library, name, subject)
				return 0
			}})
		}
	}
	refuse("os", "start a program", "execute")
	refuse("io", "start a program", "popen")
	refuse("os", "read an environment variable", "getenv")
	refuse("os", "make a file outside the run's folder", "tmpname")
	refuse("debug", "reach into functions and objects",
		"getfenv", "setfenv", "getlocal", "setlocal", "getupvalue", "setupvalue", "getmetatable", "setmetatable")
}

// status returns true, or nil and a message.
func status(L *lua.LState, name string, err error) int {
	if err != nil {
		return results(L, lua.LNil, lua.LString(fileError(name, err).Error()))
	}
	return results(L, lua.LTrue)
}
