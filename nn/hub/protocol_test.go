package hub

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"
)

// direct is a hub that serves the weights itself, as the real one does small files, unless answer returns true.
func direct(t *testing.T, answer func(w http.ResponseWriter, r *http.Request) bool) *mock {
	m := &mock{home: t.TempDir()}
	m.hub = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !answer(w, r) {
			w.Header().Set("X-Repo-Commit", commit)
			w.Header().Set("Etag", `W/"small"`)
			whole(w, r)
		}
	}))
	t.Cleanup(m.hub.Close)
	return m
}

func refuse(w http.ResponseWriter, status int, header ...string) bool {
	for pair := range slices.Chunk(header, 2) {
		w.Header().Set(pair[0], pair[1])
	}
	w.WriteHeader(status)
	return true
}

func TestARevisionMayHaveSlashes(t *testing.T) {
	for written, revision := range map[string]string{"refs/pr/12": "refs/pr/12", "refs/convert/parquet": "refs/convert/parquet", "my%2Fbranch": "my/branch"} {
		m := direct(t, func(w http.ResponseWriter, r *http.Request) bool {
			return r.RequestURI != "/a/b/resolve/"+strings.ReplaceAll(revision, "/", "%2F")+"/sub/w" && refuse(w, 400)
		})
		name, rest, _ := Split("a/b@" + written + "/sub/w")
		r := m.open(t, name)
		fetchWeights(t, r, rest)
		if !exists(r.path("refs", revision)) {
			t.Errorf("%s left no ref", written)
		}
	}
}

func TestABusyHubIsAskedAgain(t *testing.T) {
	asked := 0
	m := direct(t, func(w http.ResponseWriter, _ *http.Request) bool {
		asked++
		return asked == 1 && refuse(w, 429) || asked == 2 && refuse(w, 503)
	})
	fetchWeights(t, m.open(t, "a/b"), "w")
}

func TestRefusalsSayWhy(t *testing.T) {
	var status int
	var header []string
	m := direct(t, func(w http.ResponseWriter, r *http.Request) bool {
		return status > 0 && (status != 404 || header != nil || r.Method == http.MethodGet) && refuse(w, status, header...)
	})
	fetchWeights(t, m.open(t, "a/b@gone"), "w")
	for _, c := range []struct {
		name, want string
		status     int
		header     []string
	}{
		{"a/b@gone", "no such revision", 404, []string{"X-Error-Code", "RevisionNotFound"}},
		{"a/c", "Invalid credentials", 401, []string{"X-Error-Message", "Invalid credentials in Authorization header"}},
		{"a/c", "wait of 200 seconds", 429, []string{"Ratelimit", `"resolvers";r=0;t=200`}},
		{"a/c", "does not send it", 404, nil},
	} {
		status, header = c.status, c.header
		_, err := m.open(t, c.name).File(t.Context(), "w")
		wantError(t, err, c.want)
		if status == 404 && errors.Is(err, ErrNoFile) {
			t.Errorf("%v passes for an absent file", err)
		}
	}
}

func TestABranchMayMoveBetweenTheQuestionAndTheDownload(t *testing.T) {
	m := direct(t, func(w http.ResponseWriter, r *http.Request) bool {
		moved := r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/main/")
		if moved {
			w.Header().Set("X-Repo-Commit", strings.Repeat("cd", 20))
			_, _ = w.Write(make([]byte, len(weights)))
		}
		return moved
	})
	fetchWeights(t, m.open(t, "a/b"), "w")
}

func TestAFileSystemNeedsNoLocksOrLinks(t *testing.T) {
	m := newMock(t)
	r := m.open(t, "a/b")
	r.client.lock = func(*flock.Flock, context.Context, time.Duration) (bool, error) { return false, errors.ErrUnsupported }
	fetchWeights(t, r, "w.bin")
	// huggingface_hub may move a blob to a store that all repositories share.
	if errors.Join(os.Rename(r.path("blobs", etag), r.path("../shared")), os.Symlink("../../shared", r.path("blobs", etag))) != nil {
		t.Skip("it needs symbolic links")
	}
	fetchWeights(t, m.open(t, "a/b", "HF_HUB_DISABLE_SYMLINKS", "1"), "sub/w.bin")
}

func TestPythonsListingServesOffline(t *testing.T) {
	r := newMock(t).open(t, "a/b@"+commit, "HF_HUB_OFFLINE", "1")
	r.note(r.path("trees", commit+".json"), []byte(`{"format_version": 1, "files": {"sub/a": {"size": 1, "blob_id": "0"}}}`))
	if names, err := r.List(t.Context(), "sub"); fmt.Sprint(names, err, r.Listed()) != "[sub/a] <nil> true" {
		t.Errorf("got %v, %v", names, err)
	}
}

func TestAProfileChoosesTheToken(t *testing.T) {
	m := newMock(t)
	stored := "[oauth-one]\nexpires_at = 1\n\n[oauth-two]\nexpires_at = 2\nhf_token = second\n"
	if err := os.WriteFile(filepath.Join(m.home, "stored_tokens"), []byte(stored), 0o600); err != nil {
		t.Fatal(err)
	}
	for profile, want := range map[string]string{"": "given", "one": "", "two": "second"} {
		if got := m.open(t, "a/b", "HF_PROFILE", profile, "HF_TOKEN", "given").client.token; got != want {
			t.Errorf("the profile %q gives %q", profile, got)
		}
	}
}

func TestADenialNeverPassesForAnAbsentFile(t *testing.T) {
	var status int
	m := direct(t, func(w http.ResponseWriter, _ *http.Request) bool { return status > 0 && refuse(w, status) })
	fetchWeights(t, m.open(t, "a/b"), "w")
	for _, status = range []int{http.StatusUnauthorized, http.StatusForbidden} {
		for _, name := range []string{"a/b", "a/uncached"} {
			_, errFile := m.open(t, name).File(t.Context(), "other")
			_, errList := m.open(t, name).List(t.Context(), "folder")
			for _, err := range []error{errFile, errList} {
				wantError(t, err, fmt.Sprint("status ", status))
				if errors.Is(err, ErrNoFile) {
					t.Errorf("%v passes for an absent file", err)
				}
			}
		}
		fetchWeights(t, m.open(t, "a/b"), "w")
	}
}
