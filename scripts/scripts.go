// Package scripts holds the bundled experiments. Each is an ordinary Lua script
// that opens with a comment, whose first sentence is its summary.
package scripts

import (
	"embed"
	"io/fs"
	"strings"
)

//go:embed *.lua
var files embed.FS

// Names lists the bundled scripts in alphabetical order.
func Names() []string {
	names, _ := fs.Glob(files, "*.lua") // the pattern is valid
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, ".lua")
	}
	return names
}

// Source returns the text of a bundled script.
func Source(name string) (string, bool) {
	source, err := files.ReadFile(name + ".lua")
	return string(source), err == nil
}

// About returns the comment that opens a script.
func About(source string) string {
	var lines []string
	for line := range strings.Lines(source) {
		if text, ok := strings.CutPrefix(line, "--"); ok {
			lines = append(lines, strings.TrimSpace(text))
		} else if !strings.HasPrefix(line, "#") {
			break
		}
	}
	return strings.Join(lines, "\n")
}
