package main

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// ranks numbers the packages by their rows in the first table of the architecture's page.
func ranks(t *testing.T) map[string]int {
	page, err := os.ReadFile("docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	rank := map[string]int{}
	for i, row := range strings.Split(regexp.MustCompile(`(?m)(^\|.*\n)+`).FindString(string(page)), "\n") {
		names, _, _ := strings.Cut(strings.TrimPrefix(row, "|"), "|")
		for _, name := range regexp.MustCompile(`[a-z]+`).FindAllString(names, -1) {
			rank[name] = i
		}
	}
	return rank
}

// fault says what is wrong with an import, made below the top-level folder from.
func fault(rank map[string]int, from, imported string) string {
	inner, ours := strings.CutPrefix(imported, "loupe/")
	to, _, _ := strings.Cut(inner, "/")
	switch {
	case from == "." || from == "bench" || from == "release":
	case rank[from] == 0 && from != "internal":
		return "docs/architecture.md has no row for " + from
	case strings.Contains(imported, "gopher-lua") && from != "workbench" && from != "bindings":
		return "only workbench and bindings know Lua"
	case !ours || to == from || to == "internal":
	case from == "internal" || from == "envs" || from == "nn" || from == "report":
		return from + " imports none of the others"
	case from == "probes" && to == "envs":
		return "probes know no world"
	case rank[to] <= rank[from]:
		return "imports point down the table in docs/architecture.md"
	}
	return ""
}

func TestImportsPointDownTheTable(t *testing.T) {
	rank := ranks(t)
	for _, wrong := range [][2]string{{"probes", "loupe/agents"}, {"probes", "loupe/envs/maze"}, {"audit", "loupe/bindings"}, {"envs", "loupe/nn/tensor"}, {"sae", "github.com/yuin/gopher-lua"}, {"unlisted", "fmt"}} {
		if fault(rank, wrong[0], wrong[1]) == "" {
			t.Errorf("%s may import %s", wrong[0], wrong[1])
		}
	}
	err := filepath.WalkDir(".", func(name string, entry fs.DirEntry, err error) error {
		name = filepath.ToSlash(name)
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (name != "." && entry.Name()[0] == '.' || name == "internal/example"): // only tests import that
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		from, _, _ := strings.Cut(path.Dir(name), "/")
		for _, spec := range file.Imports {
			if why := fault(rank, from, strings.Trim(spec.Path.Value, `"`)); why != "" {
				t.Errorf("%s imports %s, but %s", name, spec.Path.Value, why)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
