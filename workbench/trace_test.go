package workbench

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

func TestTraceNeedsNoDownload(t *testing.T) {
	inEmptyFolder(t, nil)
	m := runScript(t, 0, "trace").Metrics
	if m["answer"] != "T" || value(t, m, "replacement") < 0.5 || value(t, m, "completeness") < value(t, m, "replacement") || value(t, m, "agreement") <= 0 {
		t.Errorf("trace: %v", m)
	}
}

func TestAnEndpointNeedsItsFlagAndItsKeyReachesNoFile(t *testing.T) {
	const key = "sk-a-secret"
	var asked atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		fmt.Fprintf(w, `{"choices": [{"message": {"content": "%s [1]"}}]}`, r.Header.Get("Authorization"))
	}))
	defer server.Close()
	inEmptyFolder(t, map[string]string{"label.lua": `
		local t = sae.transcoders{ model = nn.transformer{ layers = 1, width = 16 }, features = 8, k = 2, written = 512, tokens = 512, cache = false }
		local graph = t:trace("some text")
		local labelled = sae.labeller{ url = "` + server.URL + `", model = "m" }:label(t, graph:nodes{ kind = "feature" })
		print(labelled.features[1].label)
		metric("labelled", labelled)
		graph:page()`})
	run := func(args ...string) string {
		return fmt.Sprint(loupeWith(map[string]string{"LOUPE_LABEL_KEY": key}, "", append([]string{"label.lua", "--out=out"}, args...)...))
	}
	for _, args := range [][]string{nil, {"--allow-endpoint=" + server.URL + "/other"}} {
		if said := run(args...); !strings.Contains(said, "--allow-endpoint") || asked.Load() > 0 {
			t.Fatalf("with %q: %s", args, said)
		}
	}
	if said := run("--allow-endpoint", server.URL); !strings.Contains(said, "Bearer [key]") || strings.Contains(said, key) {
		t.Errorf("with the flag: %s", said)
	}
	err := filepath.WalkDir(".", func(path string, d fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); strings.Contains(string(content), key) {
			t.Errorf("%s holds the key", path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
