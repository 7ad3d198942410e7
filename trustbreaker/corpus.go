package trustbreaker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"loupe/internal/files"
)

// A corpus is a folder with a file for each break.
const (
	corpusVersion = 1
	corpusPrefix  = "break-"
	// MaxSaved is the most bytes in one of its files.
	MaxSaved = 16 << 20
)

// Saved is a break as a corpus keeps it.
type Saved struct {
	Version  int       `json:"version"`
	Problem  Identity  `json:"problem"`
	Start    string    `json:"start"`
	Steps    []Step    `json:"steps"`
	Verdicts []Verdict `json:"verdicts"`
	Seed     uint64    `json:"seed"`
	Call     int       `json:"call"`
	Original []Step    `json:"original"`
}

// Saved gives the break as a corpus keeps it.
func (b *Break) Saved(id Identity) *Saved {
	return &Saved{corpusVersion, id, b.States[0].Text(), b.Steps, b.Verdicts, b.Seed, b.Call, b.Original}
}

// Name is the name of its file. Saving one story twice makes one file.
func (s *Saved) Name() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", s.Problem.Name, s.Problem.Subject, s.Start, s.Steps))
	return fmt.Sprintf("%s%x.json", corpusPrefix, sum[:6])
}

// Write saves the break in a file.
func (s *Saved) Write(path string) error {
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	if len(data) >= MaxSaved {
		return fmt.Errorf("the break takes %d bytes, and a corpus holds up to %d in a file", len(data), MaxSaved)
	}
	return files.Write(path, append(data, '\n'))
}

// CorpusFiles lists the files of a corpus. Given a run's folder, it looks in the
// corpus there. An empty corpus is an error, since it would pass any check.
func CorpusFiles(folder string) (paths []string, err error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, fmt.Errorf("a corpus is a folder of saved breaks: %w", err)
	}
	inner := false
	for _, e := range entries {
		inner = inner || e.Name() == "corpus" && e.IsDir()
		if strings.HasSuffix(e.Name(), ".json") && !e.IsDir() && e.Name()[0] != '.' {
			paths = append(paths, filepath.Join(folder, e.Name()))
		}
	}
	if inner {
		return CorpusFiles(filepath.Join(folder, "corpus"))
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no saved break (%s*.json)", folder, corpusPrefix)
	}
	return paths, nil
}

// ReadSaved reads one file of a corpus.
func ReadSaved(path string) (*Saved, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	s := new(Saved)
	data, err := io.ReadAll(io.LimitReader(files.Text(f), MaxSaved))
	if err == nil {
		err = json.Unmarshal(data, s)
	}
	switch {
	case len(data) == MaxSaved:
		err = fmt.Errorf("it has over %d bytes", MaxSaved)
	case s.Version > corpusVersion:
		return nil, fmt.Errorf("%s is of version %d, and this loupe reads up to %d", path, s.Version, corpusVersion)
	case err != nil:
	case s.Version < 1 || s.Problem.Name == "":
		err = errors.New("it lacks a version or a problem")
	case len(s.Steps) == 0 || len(s.Steps) > MaxSteps || len(s.Verdicts) != len(s.Steps)+1:
		err = fmt.Errorf("it needs 1 to %d steps and one verdict more, but has %d and %d", MaxSteps, len(s.Steps), len(s.Verdicts))
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a saved break: %w", path, err)
	}
	return s, nil
}

// Status is what has become of a saved break.
type Status string

// The statuses. Only the last clears a regression check.
const (
	Breaks    Status = "breaks"    // still, though perhaps sooner or in another way
	Untrusted Status = "untrusted" // its start no longer passes
	Invalid   Status = "invalid"   // one of its steps no longer applies
	Erred     Status = "error"     // of the judge
	Undecided Status = "unclear"   // its last state neither passes nor fails
	Fixed     Status = "fixed"     // no state fails, and the last passes
)

// Replay judges a saved break afresh, and gives the story as far as it went.
func (s *Saved) Replay(ctx context.Context, p Problem) (*Trail, error) {
	if name := p.Identity().Name; name != s.Problem.Name {
		return nil, fmt.Errorf("the break is of the problem %q, not %q", s.Problem.Name, name)
	}
	start, err := p.Parse(s.Start)
	if err != nil {
		return nil, fmt.Errorf("its start: %w", err)
	}
	return Replay(ctx, p, start, s.Steps)
}

// End gives the last state of a saved break, without judging it.
func (s *Saved) End(p Problem) (State, error) {
	start, err := p.Parse(s.Start)
	if err != nil {
		return nil, err
	}
	end, valid, err := follow(p, newTrail(start), s.Steps)
	if !valid {
		return nil, cmp.Or(err, fmt.Errorf("its step %d is invalid", end.Depth+1))
	}
	return end.State, nil
}

// Status sums up the replay of so many steps.
func (t *Trail) Status(steps int) Status {
	switch {
	case t.Broke():
		return Breaks
	case t.Verdict.Outcome == Errored:
		return Erred
	case !t.Open():
		return Untrusted
	case t.Depth < steps:
		return Invalid
	case t.Verdict.Outcome != Pass:
		return Undecided
	}
	return Fixed
}
