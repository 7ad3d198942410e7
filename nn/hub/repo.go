package hub

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"loupe/internal/files"
)

// ErrNoFile says that a repository lacks a file, or that its copy in the cache does
// where the hub cannot be reached. A hub that denies access never gives it.
var ErrNoFile = errors.New("no such file")

type noFile struct{ error }

func (noFile) Is(target error) bool { return target == ErrNoFile }

// Repo is one revision of a repository. The first answer fixes its commit, so
// that all its files belong together. It is for one goroutine.
type Repo struct {
	client               *Client
	kind                 Kind
	id, revision, folder string
	name, firstFile      string // as they were asked for
	commit               string
	unreachable          error // why only the cache is used
	listed               bool
}

func (r *Repo) path(parts ...string) string {
	return filepath.Join(r.client.cache, r.folder, filepath.FromSlash(path.Join(parts...)))
}

// Dir is the folder that holds the files fetched so far.
func (r *Repo) Dir() string { return r.path("snapshots", r.commit) }

func exists(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// useCache gives up on the hub, in favour of the commit last seen.
func (r *Repo) useCache(cause error) {
	r.unreachable = cause
	if seen, err := os.ReadFile(r.path("refs", r.revision)); err == nil && r.commit == "" && commitPattern.Match(seen) {
		r.commit = string(seen)
	}
}

// seen reports whether the cache has a file at the commit last seen.
func (r *Repo) seen(name string) bool {
	cached := *r
	cached.useCache(nil)
	return cached.commit != "" && exists(r.path("snapshots", cached.commit, name))
}

// pin fixes the commit.
func (r *Repo) pin(commit string) {
	r.commit = commit
	r.note(r.path("refs", r.revision), []byte(commit))
}

// note writes a file if it can: a cache that cannot be written may still be read.
func (r *Repo) note(path string, data []byte) {
	if seen, err := os.ReadFile(path); (err != nil || !bytes.Equal(seen, data)) && os.MkdirAll(filepath.Dir(path), 0o777) == nil {
		_ = files.Write(path, data)
	}
}

func (r *Repo) url(revision, name string) string {
	prefix := "/"
	if r.kind != Model {
		prefix = "/" + string(r.kind) + "/"
	}
	return r.client.endpoint + prefix + r.id + "/resolve/" + url.PathEscape(revision) + (&url.URL{Path: "/" + name}).EscapedPath()
}

// uncached is the failure to find a file in the cache, once the hub has been given up on.
func (r *Repo) uncached(name string) error {
	err := fmt.Errorf("cannot download %s of %s: %w; nor is it in the cache (%s)", name, r.id, r.unreachable, r.client.cache)
	listing := r.lastListing()
	knownAbsent := listing != nil && !slices.Contains(listing, name)
	if knownAbsent || r.commit != "" && !errors.Is(r.unreachable, ErrDenied) {
		return noFile{err}
	}
	return err
}

// File gives the path of a file, which it downloads unless the cache has it.
func (r *Repo) File(ctx context.Context, name string) (string, error) {
	if !fs.ValidPath(name) || !filepath.IsLocal(name) || name == "." || strings.Contains(name, `\`) {
		return "", fmt.Errorf("%q is not a path inside %s", name, r.id)
	}
	r.firstFile = cmp.Or(r.firstFile, name)
	absent := noFile{fmt.Errorf("%s has no file %s on Hugging Face", r.id, name)}
	switch {
	case r.commit != "" && exists(r.path("snapshots", r.commit, name)):
		return r.path("snapshots", r.commit, name), nil
	case r.commit != "" && exists(r.path(".no_exist", r.commit, name)):
		return "", absent
	case r.unreachable != nil:
		return "", r.uncached(name)
	}
	var m metadata
	ask := func() (err error) {
		if m, err = r.client.head(ctx, r.url(r.revision, name)); r.commit != "" && m.commit != "" && m.commit != r.commit { // the branch has moved meanwhile
			m, err = r.client.head(ctx, r.url(r.commit, name))
		}
		return err
	}
	var err error
	if r.commit == "" && r.seen(name) {
		err = ask()
	} else {
		err = r.client.insist(ctx, ask)
	}
	if r.commit == "" && m.commit != "" {
		r.pin(m.commit)
	}
	switch {
	case errors.Is(err, ErrNoFile) && r.commit != "":
		if m.commit != "" {
			r.note(r.path(".no_exist", r.commit, name), nil)
		}
		return "", absent
	case errors.Is(err, ErrNoFile): // a mirror that names no commit: the repository may be what is missing
		if !r.seen(name) {
			return "", absent
		}
		fallthrough
	case err != nil && r.commit == "" && ctx.Err() == nil && !errors.Is(err, errNoRevision):
		r.useCache(err)
		return r.File(ctx, name)
	case err == nil:
		err = r.fetch(ctx, name, m)
	}
	if err != nil {
		return "", fmt.Errorf("cannot download %s of %s: %w", name, r.id, err)
	}
	return r.path("snapshots", r.commit, name), nil
}
