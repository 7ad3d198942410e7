package review

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"loupe/internal/files"
	"loupe/trustbreaker"
)

// Mark is a reviewer's word on one frame.
type Mark string

// The marks.
const (
	Trust      Mark = "trust"
	Distrust   Mark = "distrust"
	CannotTell Mark = "can't tell"
)

// outcome is "" for what is no mark.
func (m Mark) outcome() trustbreaker.Outcome {
	return map[Mark]trustbreaker.Outcome{Trust: trustbreaker.Pass, Distrust: trustbreaker.Fail, CannotTell: trustbreaker.Unclear}[m]
}

// A folder of reviews has a file for each reviewer.
const (
	reviewVersion = 1
	reviewSuffix  = ".review.json"
)

// Reviewer is one reviewer's file.
type Reviewer struct {
	Version int    `json:"version"`
	Name    string `json:"name"`
	// Scripted says that the marks are a program's, and no person's.
	Scripted bool `json:"scripted"`
	// Marks are by a hash of the problem, its subject and the frame. Those on one
	// policy thus never speak for another.
	Marks map[string]Mark `json:"marks"`

	path string
}

// frameKey names a state in a reviewer's file. Marks are saved under own.
type frameKey struct{ own, former string }

func (r *Reviewer) markOf(frame frameKey) (mark Mark, marked bool) {
	mark = cmp.Or(r.Marks[frame.own], r.Marks[frame.former])
	return mark, mark != ""
}

// frameKeys name states in a reviewer's file. Where the subject has no hash, a key
// also holds the route that the reviewer is shown, which is all that they see of it.
func frameKeys(ctx context.Context, p trustbreaker.Problem, states []trustbreaker.State) ([]frameKey, error) {
	id, keys := p.Identity(), make([]frameKey, len(states))
	for i, s := range states {
		var route string
		if id.Hash == "" {
			shown, err := trustbreaker.Illustrate(ctx, p, s, "")
			if err != nil {
				return nil, err
			}
			if shown.Tile != nil && len(shown.Tile.Path) > 0 {
				route = fmt.Sprint(shown.Tile.Path)
			}
		}
		key := func(hash string) string {
			return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q%s", id.Name, cmp.Or(hash, id.Subject), s.Text(), route)))
		}
		keys[i] = frameKey{key(id.Hash), key(cmp.Or(id.Former, id.Hash))}
	}
	return keys, nil
}

var reviewerName = regexp.MustCompile(`^[\pL\pN][\pL\pM\pN_.-]*$`)

// File is where a folder keeps a reviewer's marks.
func File(folder, name string) (string, error) {
	if utf8.RuneCountInString(name) > 40 || !reviewerName.MatchString(name) {
		return "", fmt.Errorf("a reviewer's name is up to 40 letters, digits, dots, dashes and underscores, and starts with a letter or digit, but this is %q", name)
	}
	return filepath.Join(folder, name+reviewSuffix), nil
}

// OpenReviewer reads a reviewer's file, or else begins one, which their first mark will write.
func OpenReviewer(path string, scripted bool) (*Reviewer, error) {
	r, err := ReadReviewer(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &Reviewer{reviewVersion, strings.TrimSuffix(filepath.Base(path), reviewSuffix), scripted, map[string]Mark{}, path}, nil
	}
	if err == nil && r.Scripted != scripted {
		return nil, fmt.Errorf("%s would hold the marks of both a person and a script: choose another name", path)
	}
	return r, err
}

// Files lists the reviewers' files in a folder, which need not exist yet.
func Files(folder string) (paths []string, err error) {
	entries, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), reviewSuffix) && e.Name()[0] != '.' {
			paths = append(paths, filepath.Join(folder, e.Name()))
		}
	}
	return paths, nil
}

// ReadReviewer reads a reviewer's file, of up to MaxSaved bytes.
func ReadReviewer(path string) (*Reviewer, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	r := &Reviewer{path: path}
	err = json.NewDecoder(io.LimitReader(files.Text(f), trustbreaker.MaxSaved)).Decode(r)
	if r.Version > reviewVersion {
		return nil, fmt.Errorf("%s is of version %d, and this loupe reads up to %d", path, r.Version, reviewVersion)
	}
	if err == nil && (r.Version < 1 || r.Marks == nil) {
		err = errors.New("it lacks a version or marks")
	}
	for _, mark := range r.Marks {
		err = cmp.Or(err, mark.check())
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a reviewer's file: %w", path, err)
	}
	return r, nil
}

func (m Mark) check() error {
	if m.outcome() == "" {
		return fmt.Errorf("a mark is %q, %q or %q, not %q", Trust, Distrust, CannotTell, m)
	}
	return nil
}

// save adds a mark to the file as it is now, since another sitting may have added to it.
func (r *Reviewer) save(frame frameKey, mark Mark) error {
	now, err := OpenReviewer(r.path, r.Scripted)
	if err = cmp.Or(mark.check(), err); err != nil {
		return err
	}
	now.Marks[frame.own] = mark
	data, err := json.MarshalIndent(now, "", "  ")
	if err != nil {
		return err
	}
	if len(data) >= trustbreaker.MaxSaved {
		return fmt.Errorf("%s is full at %d marks: go on under another name", r.path, len(now.Marks)-1)
	}
	if err := os.MkdirAll(filepath.Dir(r.path), 0o777); err != nil {
		return err
	}
	r.Marks = now.Marks
	return files.Write(r.path, append(data, '\n'))
}
