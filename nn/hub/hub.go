// Package hub fetches files from Hugging Face into the cache that
// huggingface_hub uses, so that each finds what the other has downloaded:
//
//	models--OWNER--NAME/blobs/ETAG             a file's bytes
//	models--OWNER--NAME/snapshots/COMMIT/PATH  a link to them
//	models--OWNER--NAME/refs/REVISION          the commit last seen
//	models--OWNER--NAME/.no_exist/COMMIT/PATH  a file known to be absent
//	models--OWNER--NAME/trees/COMMIT.json      all the commit's files, as huggingface_hub listed them
//	models--OWNER--NAME/trees/COMMIT.loupe     the same for loupe, which has only their names
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"loupe/internal/files"

	"github.com/gofrs/flock"
)

// Client is a hub and a cache.
type Client struct {
	// Progress, if set, is told how many of a file's bytes have come.
	Progress func(file string, done, total int64)

	opened                 []*Repo
	endpoint, cache, token string
	offline, quiet, copies bool
	patience, stall, pause time.Duration // for an answer; for more bytes; before a retry
	lock                   func(*flock.Flock, context.Context, time.Duration) (bool, error)
}

// New configures a client from the HF_* variables.
func New(getenv func(string) string) *Client {
	set := func(name string) bool {
		return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(getenv(name)))
	}
	seconds := func(name string) time.Duration {
		n, err := strconv.Atoi(getenv(name))
		if err != nil || n <= 0 {
			n = 10
		}
		return time.Duration(min(n, 1e6)) * time.Second
	}
	c := &Client{
		endpoint: strings.TrimRight(cmp.Or(getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"),
		cache:    CacheDir(getenv),
		offline:  set("HF_HUB_OFFLINE") || getenv("HF_HUB_OFFLINE") == "" && set("TRANSFORMERS_OFFLINE"),
		quiet:    set("HF_HUB_DISABLE_PROGRESS_BARS"), copies: set("HF_HUB_DISABLE_SYMLINKS"),
		patience: seconds("HF_HUB_ETAG_TIMEOUT"), stall: seconds("HF_HUB_DOWNLOAD_TIMEOUT"), pause: time.Second,
		lock: (*flock.Flock).TryLockContext,
	}
	if !set("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
		c.token = token(getenv)
	}
	return c
}

// token is a profile's, or the variables', or the one last logged in with.
func token(getenv func(string) string) string {
	paths := TokenFiles(getenv)
	if profile := getenv("HF_PROFILE"); profile != "" {
		stored, _ := files.ReadText(paths[len(paths)-1]) // a profile that is not there has no token
		section := regexp.MustCompile(`(?m)^\[oauth-` + regexp.QuoteMeta(strings.ToValidUTF8(profile, "")) + `\][^\[]*?^hf_token *= *(\S+)`)
		if m := section.FindSubmatch(stored); m != nil {
			return string(m[1])
		}
		return ""
	} else if given := strings.TrimSpace(cmp.Or(getenv("HF_TOKEN"), getenv("HUGGING_FACE_HUB_TOKEN"))); given != "" {
		return given
	}
	saved, _ := files.ReadText(paths[0]) // most users have none
	return strings.TrimSpace(string(saved))
}

// CacheDir is where the variables put the cache. It is empty if they name no home.
func CacheDir(getenv func(string) string) string {
	return expand(getenv, cmp.Or(getenv("HF_HUB_CACHE"), getenv("HUGGINGFACE_HUB_CACHE"), within(home(getenv), "hub")))
}

// TokenFiles lists where huggingface_hub keeps tokens: the one in use, then the rest.
func TokenFiles(getenv func(string) string) []string {
	path := expand(getenv, cmp.Or(getenv("HF_TOKEN_PATH"), within(home(getenv), "token")))
	if path == "" {
		return []string{""}
	}
	return []string{path, filepath.Join(filepath.Dir(path), "stored_tokens")}
}

func home(getenv func(string) string) string {
	return cmp.Or(getenv("HF_HOME"), within(cmp.Or(getenv("XDG_CACHE_HOME"), within(user(getenv), ".cache")), "huggingface"))
}

func user(getenv func(string) string) string { return cmp.Or(getenv("HOME"), getenv("USERPROFILE")) }

func within(dir, name string) string {
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, name)
}

func expand(getenv func(string) string, path string) string {
	if rest, ok := strings.CutPrefix(filepath.ToSlash(path)+"/", "~/"); ok {
		path = within(user(getenv), rest)
	}
	return os.Expand(path, func(name string) string { return cmp.Or(getenv(name), "$"+name) })
}

// Kind is a kind of repository.
type Kind string

// The kinds, as the cache's folders spell them.
const (
	Model   Kind = "models"
	Dataset Kind = "datasets"
)

var (
	namePattern   = regexp.MustCompile(`^(\w(?:[\w.-]{0,94}\w)?/\w(?:[\w.-]{0,94}\w)?)(?:@(refs/(?:pr/\d+|convert/[\w.-]+)|[\w.+-]+(?:%2[Ff][\w.+-]+)*))?(?:/(.*))?$`)
	commitPattern = regexp.MustCompile(`^[0-9a-f]{40}$`)
	etagPattern   = regexp.MustCompile(`^\w[\w.=+-]{0,200}$`)
)

// Split divides "owner/name@revision/some/path" into the repository, with its
// optional revision, and the optional path. A slash in a revision is written %2F,
// except in refs/pr/1 and refs/convert/parquet.
func Split(name string) (repo, rest string, ok bool) {
	m := namePattern.FindStringSubmatch(name)
	if m == nil || strings.Contains(name, "..") || strings.Contains(m[1], "--") {
		return "", "", false
	}
	if m[2] != "" {
		m[1] += "@" + m[2]
	}
	return m[1], strings.TrimSuffix(m[3], "/"), true
}

// Open names a repository, as "owner/name" or "owner/name@revision". It makes no request.
func (c *Client) Open(name string, kind Kind) (*Repo, error) {
	repo, rest, ok := Split(name)
	if !ok || rest != "" {
		return nil, fmt.Errorf("%q is not a Hugging Face name, such as distilbert/distilgpt2", name)
	}
	if c.cache == "" {
		return nil, errors.New("there is no folder to keep downloads in: set HF_HOME")
	}
	id, revision, _ := strings.Cut(repo, "@")
	revision, _ = url.PathUnescape(revision) // Split has checked it
	r := &Repo{client: c, name: repo, kind: kind, id: id, revision: cmp.Or(revision, "main"), folder: string(kind) + "--" + strings.ReplaceAll(id, "/", "--")}
	c.opened = append(c.opened, r)
	if commitPattern.MatchString(revision) {
		r.commit = revision
	}
	if c.offline {
		r.useCache(errors.New("HF_HUB_OFFLINE is set"))
	}
	return r, nil
}
