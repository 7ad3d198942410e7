package api

import (
	_ "embed"
	"strings"
)

// standardHelp has a line for each common function of Lua's own: signature | doc | example.
//
//go:embed standard.txt
var standardHelp string

// StandardPage is the help on the function of that name, or empty.
func StandardPage(name string) string {
	for line := range strings.Lines(standardHelp) {
		if parts := strings.Split(strings.TrimSpace(line), " | "); strings.HasPrefix(line, name+"(") {
			return parts[0] + "\n\n" + Paragraphs(parts[1]) + exampleOf(Function{Example: parts[2]})
		}
	}
	return ""
}
