package language

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"loupe/nn/hub"
	"loupe/nn/tensor"
)

// serve makes a hub whose every repository is dir. It lists the files that it sends.
func serve(t *testing.T, dir string) (server *httptest.Server, client func() *hub.Client, sent *[]string) {
	sent, home := new([]string), t.TempDir()
	server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Repo-Commit", strings.Repeat("a", 40))
		data, err := os.ReadFile(filepath.Join(dir, path.Base(r.URL.Path)))
		if err != nil {
			http.NotFound(w, r)
			return
		} else if r.Method == http.MethodGet {
			*sent = append(*sent, path.Base(r.URL.Path))
		}
		w.Header().Set("Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(data)))
		_, _ = w.Write(data)
	}))
	t.Cleanup(server.Close)
	return server, func() *hub.Client {
		return hub.New(func(name string) string { return map[string]string{"HF_ENDPOINT": server.URL, "HF_HOME": home}[name] })
	}, sent
}

func TestAShardedModelLoadsByNameAndThenOffline(t *testing.T) {
	m, dir := small("llama"), t.TempDir()
	var names []string
	for _, p := range m.Params() {
		names = append(names, fmt.Sprintf(`%q: "one.safetensors"`, p.Name))
	}
	if err := errors.Join(m.Save(dir), os.Rename(filepath.Join(dir, "model.safetensors"), filepath.Join(dir, "one.safetensors")),
		os.WriteFile(filepath.Join(dir, "model.safetensors.index.json"), []byte(`{"weight_map": {`+strings.Join(names, ",")+"}}"), 0o666)); err != nil {
		t.Fatal(err)
	}
	server, client, _ := serve(t, dir)
	texts := tensor.Must(m.Encode(mixed[:1], true))
	for range 2 {
		got := tensor.Must(Load(t.Context(), "owner/name", client()))
		if got.Name != "owner/name" || !slices.Equal(tensor.Must(got.Loss(t.Context(), texts, nil)), tensor.Must(m.Loss(t.Context(), texts, nil))) {
			t.Error("it came changed")
		}
		server.Close()
	}
}

func TestAnUnsupportedModelIsRefusedBeforeItsWeightsCome(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(small("gpt2").Save(dir), os.WriteFile(filepath.Join(dir, "config.json"), []byte(`{"model_type": "mamba"}`), 0o666)); err != nil {
		t.Fatal(err)
	}
	_, client, sent := serve(t, dir)
	if _, err := Load(t.Context(), "owner/name", client()); err == nil || !strings.Contains(err.Error(), "mamba") || len(*sent) != 1 {
		t.Errorf("got %v after %v", err, *sent)
	}
}
