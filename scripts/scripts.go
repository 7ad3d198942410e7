// Package scripts holds the bundled experiments. Each is an ordinary Lua script
// that opens with a comment, whose first sentence is its summary.
package scripts

import (
	"embed"
	"io/fs"
	"strings"
)

//go:embed *.lua problems worlds loupe
var files embed.FS

// list names the Lua files that match a pattern, in alphabetical order, by their paths from a folder.
func list(folder, pattern string) []string {
	names, _ := fs.Glob(files, folder+pattern+".lua") // the pattern is valid
	for i, name := range names {
		names[i] = strings.TrimSuffix(strings.TrimPrefix(name, folder), ".lua")
	}
	return names
}

func read(name string) (string, bool) {
	source, err := files.ReadFile(name + ".lua")
	return string(source), err == nil
}

// Names lists the bundled scripts.
func Names() []string { return list("", "*") }

// Source returns the text of a bundled script.
func Source(name string) (string, bool) {
	source, ok := read(name)
	return source, ok && !strings.Contains(name, "/")
}

// Problems lists the trustbreaker's problems that are written in Lua.
func Problems() []string { return list("problems/", "*") }

// Problem returns the source of one of them.
func Problem(name string) (string, bool) { return read("problems/" + name) }

// Worlds lists the worlds that are written in Lua.
func Worlds() []string { return list("worlds/", "*") }

// World returns the source of one of them.
func World(name string) (string, bool) { return read("worlds/" + name) }

// Modules gives the source of each module that scripts may require, by its name: loupe.lists for loupe/lists.lua.
func Modules() map[string]string {
	modules := map[string]string{}
	for _, name := range append(list("", "loupe/*"), list("", "loupe/*/*")...) {
		modules[strings.ReplaceAll(name, "/", ".")], _ = read(name)
	}
	return modules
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
