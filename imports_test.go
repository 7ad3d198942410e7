package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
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
	case !ours || to == from || to == "internal" || to == "stats" && from != "internal":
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
	eachSource(t, func(name string, file *ast.File) {
		from, _, _ := strings.Cut(path.Dir(name), "/")
		for _, spec := range file.Imports {
			if why := fault(rank, from, strings.Trim(spec.Path.Value, `"`)); why != "" {
				t.Errorf("%s imports %s, but %s", name, spec.Path.Value, why)
			}
		}
	})
}

// eachSource visits every Go file but those of tests.
func eachSource(t *testing.T, visit func(name string, file *ast.File)) {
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
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err == nil {
			visit(name, file)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

// internalIn lists the types of internal packages that a file's exported declarations name.
func internalIn(file *ast.File) (found []string) {
	internal := map[string]bool{}
	for _, spec := range file.Imports {
		imported := strings.Trim(spec.Path.Value, `"`)
		internal[path.Base(imported)] = strings.Contains(imported, "/internal/")
	}
	ast.FileExports(file)
	ast.Inspect(file, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.FuncDecl:
			n.Body = nil
			return n.Recv == nil || ast.IsExported(strings.TrimPrefix(types.ExprString(n.Recv.List[0].Type), "*"))
		case *ast.TypeSpec:
			return !n.Assign.IsValid() // an alias gives the type a public name
		case *ast.ValueSpec:
			n.Values = nil
		case *ast.SelectorExpr:
			if internal[types.ExprString(n.X)] {
				found = append(found, types.ExprString(n))
			}
		}
		return true
	})
	return found
}

func TestTheGoAPINamesNoInternalType(t *testing.T) {
	eachSource(t, func(name string, file *ast.File) {
		if strings.Contains(name, "internal/") || file.Name.Name == "main" {
			return
		}
		for _, found := range internalIn(file) {
			t.Errorf("%s exports a signature with %s, which other modules cannot import", name, found)
		}
	})
}

func TestOnePackageMakesTheRandomStreams(t *testing.T) {
	eachSource(t, func(name string, file *ast.File) {
		ast.Inspect(file, func(n ast.Node) bool {
			if use, ok := n.(*ast.SelectorExpr); ok && use.Sel.Name == "NewPCG" && file.Name.Name != "seeded" {
				t.Errorf("%s seeds a generator itself: use internal/seeded", name)
			}
			return true
		})
	})
}
