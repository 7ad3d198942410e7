package bindings

import (
	"flag"
	"os"
	"strings"
	"testing"

	"loupe/internal/example"
)

var update = flag.Bool("update", false, "rewrite docs/reference.md")

func TestReferenceIsCurrent(t *testing.T) {
	const path = "../docs/reference.md"
	reference := manualOf(describe()).Reference()
	if *update {
		if err := os.WriteFile(path, []byte(reference), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if strings.ReplaceAll(string(page), "\r\n", "\n") != reference {
		t.Error("docs/reference.md is out of date: run go test ./bindings -run Reference -update")
	}
}

func TestEveryExampleRuns(t *testing.T) {
	zoo := t.TempDir() // the first example that needs it trains it
	for _, m := range describe() {
		for _, fn := range m.all() {
			t.Run(fn.name, func(t *testing.T) {
				if fn.doc == "" || !strings.Contains(fn.example, fn.key()) {
					t.Fatal("it needs a doc, and an example that calls it")
				}
				example.Require(t, fn.example)
				r, _ := start(t)
				if strings.HasPrefix(fn.example, aTinyOrganism) {
					r.host.Folder = zoo
				}
				if strings.Contains(fn.example, "-- needs: ") {
					r.host.Getenv = os.Getenv // for the model cache
				}
				if err := r.Run(t.Context(), Script{"example.lua", fn.example}, nil); err != nil {
					t.Fatal(err)
				} else if !r.Passed() {
					t.Error(r.Summary())
				}
				if page, err := r.Help(fn.name); err != nil || !strings.HasPrefix(page, fn.signature()) {
					t.Errorf("help gave %q, %v", page, err)
				}
			})
		}
	}
}
