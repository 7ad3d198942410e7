package hub

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

var (
	commit  = strings.Repeat("ab", 20)
	weights = bytes.Repeat([]byte("0123456789"), 1000)
	etag    = fmt.Sprintf("%x", sha256.Sum256(weights))
)

// mock is a hub that redirects files to a second server, as the real one does.
type mock struct {
	hub, store *httptest.Server
	home       string

	mu     sync.Mutex
	commit string
	serve  http.HandlerFunc // the store's, if not the plain one
	ranges []string         // of each request to the store
	tokens map[string][]string
}

func newMock(t *testing.T) *mock {
	m := &mock{home: t.TempDir(), commit: commit, tokens: map[string][]string{}}
	m.store = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		m.ranges, m.tokens["store"] = append(m.ranges, r.Header.Get("Range")), append(m.tokens["store"], r.Header.Get("Authorization"))
		serve := m.serve
		m.mu.Unlock()
		if serve == nil {
			serve = whole
		}
		serve(w, r)
	}))
	m.hub = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.tokens["hub"] = append(m.tokens["hub"], r.Header.Get("Authorization"))
		revision, name, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/a/b/resolve/"), "/")
		if revision == "main" {
			revision = m.commit
		}
		switch {
		case strings.HasPrefix(r.URL.Path, "/api/models/a/b/"):
			fmt.Fprintf(w, `{"sha": %q, "siblings": [{"rfilename": "w.bin"}, {"rfilename": "sub/w.bin"}, {"rfilename": "sub/deep/w.bin"}, {"rfilename": "odd/../w.bin"}]}`, commit)
		case strings.HasPrefix(r.URL.Path, "/old/b/"):
			http.Redirect(w, r, "/a/b/"+r.URL.Path[len("/old/b/"):], http.StatusTemporaryRedirect)
		case strings.HasPrefix(r.URL.Path, "/gated/"):
			w.Header().Set("X-Error-Code", "GatedRepo")
			w.WriteHeader(http.StatusForbidden)
		case !strings.HasPrefix(r.URL.Path, "/a/b/"):
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasSuffix(name, ".bin"):
			w.Header().Set("X-Repo-Commit", revision)
			w.Header().Set("X-Linked-Etag", `"`+strings.Replace(etag, "", map[bool]string{true: "../"}[name == "escape.bin"], 1)+`"`)
			w.Header().Set("X-Linked-Size", fmt.Sprint(len(weights)))
			http.Redirect(w, r, m.store.URL+"/blob?signature=secret", http.StatusFound)
		default:
			w.Header().Set("X-Repo-Commit", revision)
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	t.Cleanup(m.hub.Close)
	t.Cleanup(m.store.Close)
	return m
}

func whole(w http.ResponseWriter, r *http.Request) {
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(weights))
}

func (m *mock) open(t *testing.T, name string, variables ...string) *Repo {
	variables = append(variables, "HF_ENDPOINT", m.hub.URL, "HF_HOME", m.home)
	c := New(func(name string) string {
		if i := slices.Index(variables, name); i >= 0 {
			return variables[i+1]
		}
		return ""
	})
	c.pause = 0
	r, err := c.Open(name, Model)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func fetchWeights(t *testing.T, r *Repo, name string) string {
	t.Helper()
	path, err := r.File(t.Context(), name)
	if data, _ := os.ReadFile(path); err != nil || !bytes.Equal(data, weights) {
		t.Errorf("got %d bytes and error %v", len(data), err)
	}
	return path
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func TestTheCacheHasTheStandardLayoutAndWorksOffline(t *testing.T) {
	m := newMock(t)
	r, seen := m.open(t, "a/b"), int64(0)
	r.client.Progress = func(_ string, done, _ int64) { seen = done }
	path, folder := fetchWeights(t, r, "sub/w.bin"), filepath.Join(m.home, "hub", "models--a--b")
	ref, _ := os.ReadFile(filepath.Join(folder, "refs", "main"))
	if path != filepath.Join(folder, "snapshots", commit, "sub", "w.bin") || string(ref) != commit || seen != int64(len(weights)) {
		t.Errorf("path %s, ref %s, progress %d", path, ref, seen)
	}
	if link, err := os.Readlink(path); err == nil && filepath.ToSlash(link) != "../../../blobs/"+etag {
		t.Errorf("it links to %s", link)
	}
	if _, err := r.File(t.Context(), "none.json"); !errors.Is(err, ErrNoFile) || !exists(filepath.Join(folder, ".no_exist", commit, "none.json")) {
		t.Errorf("a missing file gave %v", err)
	}

	asked := len(m.tokens["hub"])
	offline := m.open(t, "a/b", "HF_HUB_OFFLINE", "1")
	fetchWeights(t, offline, "sub/w.bin")
	fetchWeights(t, m.open(t, "a/b@"+commit), "sub/w.bin")
	_, err := offline.File(t.Context(), "w.bin")
	wantError(t, err, "HF_HUB_OFFLINE")
	if len(m.tokens["hub"]) != asked {
		t.Error("it made a request")
	}
	m.hub.Close()
	fetchWeights(t, m.open(t, "a/b"), "sub/w.bin")
	if names, err := m.open(t, "a/b").List(t.Context(), "sub"); err != nil || !slices.Equal(names, []string{"sub/w.bin"}) {
		t.Errorf("listed %v, %v", names, err)
	}
	_, err = m.open(t, "a/b").File(t.Context(), "w.bin")
	wantError(t, err, "cannot be reached")
}

func TestTheTokenStaysWithTheHub(t *testing.T) {
	m := newMock(t)
	if err := os.WriteFile(filepath.Join(m.home, "token"), []byte("secret\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	fetchWeights(t, m.open(t, "old/b", "HF_HUB_DISABLE_SYMLINKS", "1"), "w.bin")
	if !slices.Equal(slices.Compact(m.tokens["hub"]), []string{"Bearer secret"}) || !slices.Equal(m.tokens["store"], []string{""}) {
		t.Errorf("sent %q", m.tokens)
	}
}

func TestAnInterruptedDownloadResumes(t *testing.T) {
	m := newMock(t)
	m.serve = func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(len(weights)))
		_, _ = w.Write(weights[:3000])
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}
	ctx, cancel := context.WithCancel(t.Context())
	r := m.open(t, "a/b")
	r.client.Progress = func(_ string, done, _ int64) {
		if done == 3000 {
			cancel()
		}
	}
	if _, err := r.File(ctx, "w.bin"); !errors.Is(err, context.Canceled) || exists(r.path("blobs", etag)) || exists(r.path("snapshots", commit, "w.bin")) {
		t.Fatalf("got %v, or a partial file is in place", err)
	}
	m.mu.Lock()
	m.serve = nil
	m.mu.Unlock()
	fetchWeights(t, m.open(t, "a/b"), "w.bin")
	if !slices.Equal(m.ranges, []string{"", "bytes=3000-"}) {
		t.Errorf("asked for %q", m.ranges)
	}
}

func TestFaultyServers(t *testing.T) {
	for name, c := range map[string]struct {
		serve http.HandlerFunc
		left  []byte // by an earlier download
		want  string
	}{
		"drops the connection": {serve: func(w http.ResponseWriter, r *http.Request) {
			from := 0
			_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &from)
			w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", from, len(weights)-1, len(weights)))
			w.Header().Set("Content-Length", fmt.Sprint(len(weights)-from))
			w.WriteHeader(http.StatusPartialContent)
			_, _ = w.Write(weights[from : from+1000])
		}},
		"ignores ranges":    {serve: func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(weights) }, left: weights[:10]},
		"damaged remainder": {left: []byte("junk")},
		"wrong bytes":       {serve: func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, len(weights))) }, want: "checksum"},
		"too short":         {serve: func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(weights[:10]) }, want: "unexpected EOF"},
		"overloaded":        {serve: func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(503) }, want: "status 503"},
		"silent":            {serve: func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, want: "nothing came"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMock(t)
			m.serve = c.serve
			r := m.open(t, "a/b")
			if name == "silent" {
				r.client.stall = 10 * time.Millisecond
			}
			if err := errors.Join(os.MkdirAll(r.path("blobs"), 0o777), os.WriteFile(r.path("blobs", etag+".incomplete"), c.left, 0o666)); err != nil {
				t.Fatal(err)
			}
			if c.want == "" {
				fetchWeights(t, r, "w.bin")
				return
			}
			_, err := r.File(t.Context(), "w.bin")
			wantError(t, err, c.want)
			if exists(r.path("blobs", etag)) || exists(r.path("snapshots", commit, "w.bin")) {
				t.Error("a bad file is in place")
			}
		})
	}
}

func TestRivalsDownloadOnce(t *testing.T) {
	m := newMock(t)
	var group sync.WaitGroup
	for range 4 {
		r := m.open(t, "a/b")
		group.Go(func() { fetchWeights(t, r, "w.bin") })
	}
	group.Wait()
	if len(m.ranges) != 1 {
		t.Errorf("downloaded %d times", len(m.ranges))
	}
}

func TestFilesComeFromOneCommit(t *testing.T) {
	m := newMock(t)
	r := m.open(t, "a/b")
	first := fetchWeights(t, r, "w.bin")
	m.commit = strings.Repeat("cd", 20)
	if second := fetchWeights(t, r, "x.bin"); filepath.Dir(second) != filepath.Dir(first) {
		t.Errorf("got %s and %s", first, second)
	}
	if later := fetchWeights(t, m.open(t, "a/b"), "w.bin"); !strings.Contains(later, m.commit) {
		t.Errorf("got %s", later)
	}
}

func TestRefusals(t *testing.T) {
	m := newMock(t)
	for want, c := range map[string][2]string{
		"gated": {"gated/b", "w.bin"}, "no such repository": {"none/b", "w.bin"},
		"not a path inside": {"a/b", "odd/../w.bin"}, "does not answer as": {"a/b", "escape.bin"},
	} {
		_, err := m.open(t, c[0]).File(t.Context(), c[1])
		wantError(t, err, want)
	}
	for _, name := range []string{"b", "../b", "/a/b", "a/b@..", "a--x/b", "a/b?c"} {
		if _, _, ok := Split(name); ok {
			t.Errorf("%q passes as a name", name)
		}
	}
}

func TestVariablesChooseTheCache(t *testing.T) {
	variables := map[string]string{}
	for _, c := range [][3]string{
		{"HOME", "/h", "/h/.cache/huggingface/hub"}, {"XDG_CACHE_HOME", "/x", "/x/huggingface/hub"}, {"HF_HOME", "~/hf", "/h/hf/hub"},
		{"HUGGINGFACE_HUB_CACHE", "$HOME/old", "/h/old"}, {"HF_HUB_CACHE", "/new", "/new"},
	} {
		variables[c[0]] = c[1]
		if got := CacheDir(func(name string) string { return variables[name] }); filepath.ToSlash(got) != c[2] {
			t.Errorf("with %s it is %s", c[0], got)
		}
	}
}
