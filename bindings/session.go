package bindings

import (
	"fmt"
	"slices"
	"strings"

	"loupe/internal/files"
)

const largestSession = 32 << 20 // bytes, so that an export always loads

// session is what has been typed at the REPL, as a script.
type session struct {
	script   strings.Builder
	full     bool
	exported []string // absolute paths, which it may write again
}

func (s *session) add(source string, expression bool, values int, failure error) {
	all := tokens(source)
	if len(all) > 0 && (all[0].text == "help" || all[0].text == "export") && expression {
		return
	}
	text := source
	switch {
	case failure != nil:
		text = "-- failed: " + strings.NewReplacer("\n", "\n-- ", "\r", " ").Replace(source)
	case len(all) == 0:
	case expression && values > 0:
		n := len(all) - 1
		if all[n].text == ";" {
			n--
		}
		end, show := all[n].at+len(all[n].text), "report.show("
		if values > 1 {
			show = "print("
		}
		text = show + source[all[0].at:end] + ")" + strings.TrimPrefix(source[end:], ";")
	case values > 0 || slices.ContainsFunc(all, func(t token) bool { return t.text == "return" }) && !slices.ContainsFunc(all, func(t token) bool { return t.text == "function" }):
		text = "do (function() " + globalised(source) + "\nend)() end" // its return would end the script
	case all[0].text == "(":
		text = "do " + globalised(source) + "\nend" // or it would call the line before
	default:
		text = strings.TrimLeft(globalised(source), " ")
	}
	if s.full = s.full || s.script.Len()+len(text) > largestSession; !s.full {
		s.script.WriteString(text + "\n")
	}
}

func init() {
	register(func() module {
		return module{functions: []function{{
			name: "export",
			args: []param{{"path", aPath(writing), required, "a new file, or one exported to since loupe started"}},
			doc: `Saves what has been typed at the REPL as a script.
Expressions print their values, top-level locals stay globals, and an entry that failed becomes a comment.`,
			example: `export(report.path("session.lua"))`,
			run: func(c *call) any {
				path, s := c.text("path"), &c.session
				if s.full {
					c.fail("over %d MiB has been typed, the limit for an export", largestSession>>20)
				} else if exists(path) && !slices.Contains(s.exported, files.Absolute(path)) {
					c.fail("%s exists; choose another name, or remove it with os.remove", path)
				}
				c.check(files.Write(path, fmt.Appendf(nil, "-- Exported from loupe's REPL.\n\n%s", s.script.String())))
				s.exported = append(s.exported, files.Absolute(path))
				return nil
			},
		}}}
	})
}
