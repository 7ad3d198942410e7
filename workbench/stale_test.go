//go:build unix

package workbench

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

func TestASweepNoticesAllThatAJobDependedOn(t *testing.T) {
	var commit atomic.Int64
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := fmt.Sprintf("%040d", commit.Load())
		w.Header().Set("X-Repo-Commit", id)
		w.Header().Set("ETag", `"e`+id+`"`)
		if strings.Contains(r.URL.Path, "/api/") {
			fmt.Fprintf(w, `{"sha": %q, "siblings": [{"rfilename": "t.csv"}]}`, id)
		} else {
			fmt.Fprintf(w, "text,n\na,%d\n", commit.Load())
		}
	}))
	defer hub.Close()
	appears := func(name, text string) func(*testing.T) { return func(t *testing.T) { write(t, name, text) } }
	const optional = `local f = io.open(p.file) metric("x", f and f:read("*a") or "old")`
	for name, c := range map[string]struct {
		source, before, after string // the last two are arguments
		change                func(*testing.T)
	}{
		"an absent file":   {optional, "own/s.lua", "own/s.lua", appears("own/extra", "new")},
		"an absent module": {`local ok, m = pcall(require, "m") metric("x", ok and m or "old")`, "own/s.lua", "own/s.lua", appears("own/m.lua", `return "new"`)},
		"a nearer module":  {`metric("x", require("old"))`, "own/s.lua", "own/s.lua", appears("own/old.lua", `return "new"`)},
		"another folder":   {`metric("x", require("old"))`, "own/s.lua", "twin/s.lua", appears("twin/old.lua", `return "new"`)},
		"a named file":     {optional, "own/s.lua file=far", "own/s.lua file=far", appears("far", "new")},
		"a new grant":      {`metric("x", io.open("secret") and "new" or "old")`, "own/s.lua", "own/s.lua --allow-read=secret", func(*testing.T) {}},
		"a variable":       {`metric("x", os.getenv("AGE") or "old")`, "own/s.lua --trust", "own/s.lua --trust", func(t *testing.T) { t.Setenv("AGE", "new") }},
		"a program":        {`metric("x", io.popen("cat secret"):read())`, "own/s.lua --trust", "own/s.lua --trust", appears("secret", "new")},
		"a download": {`metric("x", data.read("a/b/t.csv"):numbers("n")[1] == 0 and "old" or "new")`, "own/s.lua", "own/s.lua",
			func(*testing.T) { commit.Add(1) }},
	} {
		t.Run(name, func(t *testing.T) {
			source := `local p = params{ file = { "own/extra", "" }, seed = { 1, "" } } ` + c.source
			inEmptyFolder(t, map[string]string{"own/s.lua": source, "twin/s.lua": source, "own/old/init.lua": `return "old"`, "secret": "old"})
			cache, _ := filepath.Abs("cache")
			t.Setenv("HF_ENDPOINT", hub.URL)
			t.Setenv("HF_HUB_CACHE", cache)
			t.Setenv("HF_HUB_OFFLINE", "0")
			t.Setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
			sweep := func(args, want string, runs bool) {
				t.Helper()
				got := loupeWith(environment(), "", strings.Fields("sweep --json "+args)...)
				if got.status != exitDone || !strings.Contains(got.out, `"x":"`+want) || (ran(t, got) == 1) != runs {
					t.Fatalf("want %s, with a job run: %t; got %+v", want, runs, got)
				}
			}
			sweep(c.before, "old", true)
			sweep(c.before, "old", name == "a program")
			c.change(t)
			sweep(c.after, "new", true)
			sweep(c.after, "new", name == "a program")
		})
	}
}
