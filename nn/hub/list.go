package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
)

// List names the files under a folder, which is "" for all. Where the hub cannot
// be asked, it gives the last listing or, failing that, the files in the cache.
func (r *Repo) List(ctx context.Context, folder string) ([]string, error) {
	var all, names []string
	if r.unreachable == nil {
		err := r.client.insist(ctx, func() (err error) {
			all, err = r.listing(ctx)
			return err
		})
		if ctx.Err() != nil {
			return nil, ctx.Err()
		} else if errors.Is(err, errNoRevision) {
			return nil, fmt.Errorf("%s@%s: %w", r.id, r.revision, err)
		} else if err != nil {
			r.useCache(err)
		}
	}
	if r.unreachable != nil {
		all = r.lastListing()
	}
	if r.listed = all != nil; !r.listed && r.commit != "" {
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
		return nil, fmt.Errorf("cannot list %s: %w; nor is it in the cache (%s)", path.Join(r.id, folder), r.unreachable, r.client.cache)
	} else if len(names) == 0 {
		return nil, noFile{fmt.Errorf("%s has no folder %q on Hugging Face", r.id, folder)}
	}
	return names, nil
}

// Listed reports whether List knew all of the commit's files, and not just those in the cache.
func (r *Repo) Listed() bool { return r.listed }

// tree is a saved listing, in huggingface_hub's format.
type tree struct {
	Version int                 `json:"format_version"`
	Files   map[string]struct{} `json:"files"`
}

func (r *Repo) lastListing() []string {
	for _, ending := range []string{".loupe", ".json"} {
		var saved tree
		if data, _ := os.ReadFile(r.path("trees", r.commit+ending)); json.Unmarshal(data, &saved) == nil && saved.Version == 1 {
			return slices.Sorted(maps.Keys(saved.Files))
		}
	}
	return nil
}

func (r *Repo) listing(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, r.client.patience+r.client.stall)
	defer cancel()
	revision := r.revision
	if r.commit != "" {
		revision = r.commit
	}
	response, err := r.client.request(ctx, http.MethodGet, r.client.endpoint+"/api/"+string(r.kind)+"/"+r.id+"/revision/"+url.PathEscape(revision), 0)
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
	saved := tree{1, map[string]struct{}{}}
	for _, file := range info.Siblings {
		saved.Files[file.Rfilename] = struct{}{}
	}
	data, _ := json.Marshal(saved) // names always encode
	r.note(r.path("trees", r.commit+".loupe"), data)
	return slices.Sorted(maps.Keys(saved.Files)), nil
}
