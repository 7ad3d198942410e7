package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"loupe/internal/files"
)

// ErrNoFile says that a repository lacks a file, or that the cache lacks it
// where the hub cannot be asked.
var ErrNoFile = errors.New("no such file")

type noFile struct{ error }

func (noFile) Is(target error) bool { return target == ErrNoFile }

// Repo is one revision of a repository. The first answer fixes its commit, so
// that all its files belong together. It is for one goroutine.
type Repo struct {
	client               *Client
	kind                 Kind
	id, revision, folder string
	commit               string
	unreachable          error // why only the cache is used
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

// pin fixes the commit. A cache that cannot be written may still be read.
func (r *Repo) pin(commit string) {
	r.commit = commit
	ref := r.path("refs", r.revision)
	if seen, _ := os.ReadFile(ref); string(seen) != commit && os.MkdirAll(filepath.Dir(ref), 0o777) == nil {
		_ = files.Write(ref, []byte(commit))
	}
}

func (r *Repo) url(revision, name string) string {
	prefix := "/"
	if r.kind != Model {
		prefix = "/" + string(r.kind) + "/"
	}
	return r.client.endpoint + prefix + r.id + "/resolve/" + revision + (&url.URL{Path: "/" + name}).EscapedPath()
}

// File gives the path of a file, which it downloads unless the cache has it.
func (r *Repo) File(ctx context.Context, name string) (string, error) {
	if !fs.ValidPath(name) || !filepath.IsLocal(name) || name == "." || strings.Contains(name, `\`) {
		return "", fmt.Errorf("%q is not a path inside %s", name, r.id)
	}
	absent := noFile{fmt.Errorf("%s has no file %s on Hugging Face", r.id, name)}
	switch {
	case r.commit != "" && exists(r.path("snapshots", r.commit, name)):
		return r.path("snapshots", r.commit, name), nil
	case r.commit != "" && exists(r.path(".no_exist", r.commit, name)):
		return "", absent
	case r.unreachable != nil:
		return "", noFile{fmt.Errorf("%s of %s is not in the cache (%s), and %w", name, r.id, r.client.cache, r.unreachable)}
	}
	m, err := r.client.head(ctx, r.url(r.revision, name))
	if r.commit != "" && m.commit != "" && m.commit != r.commit { // the branch has moved meanwhile
		m, err = r.client.head(ctx, r.url(r.commit, name))
	}
	if r.commit == "" && m.commit != "" {
		r.pin(m.commit)
	}
	switch {
	case errors.Is(err, ErrNoFile) && r.commit != "":
		if marker := r.path(".no_exist", r.commit, name); m.commit != "" && os.MkdirAll(filepath.Dir(marker), 0o777) == nil {
			_ = os.WriteFile(marker, nil, 0o666) // it only saves a request
		}
		return "", absent
	case errors.Is(err, ErrNoFile): // a mirror that names no commit: the repository may be what is missing
		cached := *r
		if cached.useCache(err); cached.commit == "" || !exists(r.path("snapshots", cached.commit, name)) {
			return "", absent
		}
		fallthrough
	case err != nil && r.commit == "" && ctx.Err() == nil:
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

// List names the files under a folder, which is "" for all. Where the hub
// cannot be asked, it names those in the cache.
func (r *Repo) List(ctx context.Context, folder string) ([]string, error) {
	var all, names []string
	if r.unreachable == nil {
		var err error
		if all, err = r.listing(ctx); ctx.Err() != nil {
			return nil, ctx.Err()
		} else if err != nil {
			r.useCache(err)
		}
	}
	if r.unreachable != nil && r.commit != "" {
		_ = fs.WalkDir(os.DirFS(r.Dir()), ".", func(name string, _ fs.DirEntry, _ error) error { // it returns no error
			if exists(r.path("snapshots", r.commit, name)) {
				all = append(all, name)
			}
			return nil
		})
	}
	for _, name := range all {
		if folder == "" || strings.HasPrefix(name, folder+"/") {
			names = append(names, name)
		}
	}
	if len(names) == 0 && r.unreachable != nil {
		return nil, noFile{fmt.Errorf("%s is not in the cache (%s), and %w", path.Join(r.id, folder), r.client.cache, r.unreachable)}
	} else if len(names) == 0 {
		return nil, noFile{fmt.Errorf("%s has no folder %q on Hugging Face", r.id, folder)}
	}
	return names, nil
}

func (r *Repo) listing(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, r.client.patience+r.client.stall)
	defer cancel()
	revision := r.revision
	if r.commit != "" {
		revision = r.commit
	}
	response, err := r.client.request(ctx, http.MethodGet, r.client.endpoint+"/api/"+string(r.kind)+"/"+r.id+"/revision/"+revision, 0)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if err := refusal(response); err != nil {
		return nil, err
	}
	var info struct {
		Sha      string
		Siblings []struct{ Rfilename string }
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, 256<<20)).Decode(&info); err != nil || !commitPattern.MatchString(info.Sha) {
		return nil, errNotHub
	}
	if r.commit == "" {
		r.pin(info.Sha)
	}
	names := make([]string, len(info.Siblings))
	for i, file := range info.Siblings {
		names[i] = file.Rfilename
	}
	return names, nil
}

// Folder fetches the files directly in a folder, and gives its path.
func (r *Repo) Folder(ctx context.Context, folder string) (string, error) {
	names, err := r.List(ctx, folder)
	for i := 0; err == nil && i < len(names); i++ {
		if path.Dir(names[i]) == path.Clean(folder) {
			_, err = r.File(ctx, names[i])
		}
	}
	return r.path("snapshots", r.commit, folder), err
}
