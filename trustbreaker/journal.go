package trustbreaker

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"loupe/nn/resume"
)

// journal keeps a judge's verdicts in a file. A search depends only on its options
// and on verdicts, so they are all that it needs to resume. A nil journal keeps nothing.
type journal struct {
	path, run string
	judge     *cachedJudge
	due       time.Time
	unchanged func() bool // of all that the judge depends on
}

const journalEvery = 5 * time.Second

func openJournal(o Options, c *cachedJudge) (*journal, error) {
	if o.Resume == "" {
		return nil, nil
	}
	id := c.Identity()
	if id.Hash == "" && o.Depends == nil {
		return nil, fmt.Errorf("a search of %s cannot resume, as nothing tells whether its judge has changed", id.Name)
	}
	j := &journal{run: fmt.Sprintf("verdicts, version 1, of %q with the judge %q", id.Name, id.Hash), judge: c,
		due: time.Now().Add(journalEvery), unchanged: func() bool { return true }}
	if o.Depends != nil {
		first, err := o.Depends()
		if err != nil {
			return nil, nil //nolint:nilerr // the search starts afresh
		}
		j.run += ", depending on " + first
		j.unchanged = func() bool {
			now, err := o.Depends()
			return err == nil && now == first
		}
	}
	j.path = filepath.Join(o.Resume, fmt.Sprintf("verdicts-%.6x.safetensors", sha256.Sum256([]byte(j.run))))
	if err := os.MkdirAll(o.Resume, 0o755); err != nil {
		return nil, err
	}
	var saved map[string]Verdict
	if _, err := resume.Load(j.path, j.run, &saved, nil); err != nil {
		return nil, err
	}
	for text, v := range saved {
		k, err := hex.DecodeString(text)
		if err != nil || len(k) != len(key{}) {
			return nil, fmt.Errorf("%s is damaged: %q names no state", j.path, text)
		}
		c.verdicts[key(k)] = v.checked()
	}
	return j, nil
}

func (j *journal) saveIfDue() error {
	if j == nil || time.Now().Before(j.due) {
		return nil
	}
	return j.save()
}

// close keeps the verdicts of a search that was cut short, and drops those of one that is done.
func (j *journal) close(done bool) error {
	if j == nil || !done {
		return j.save()
	}
	if err := os.Remove(j.path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// save leaves out errors, which may not happen again.
func (j *journal) save() error {
	if j == nil {
		return nil
	}
	began, saved := time.Now(), map[string]Verdict{}
	for k, v := range j.judge.verdicts {
		if v.Outcome != Errored {
			saved[hex.EncodeToString(k[:])] = v
		}
	}
	var err error
	if j.unchanged() {
		err = resume.Save(j.path, j.run, saved, nil)
	}
	j.due = time.Now().Add(max(journalEvery, 20*time.Since(began)))
	return err
}
