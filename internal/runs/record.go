package runs

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"loupe/internal/files"
	"loupe/internal/sandbox"
)

const (
	version       = 1
	largestRecord = 256 << 20
)

// How a run ended.
const (
	Done        = "done"
	CheckFailed = "check failed"
	Failed      = "error"
	Interrupted = "interrupted"
)

// Record is what a run was given, where it ran and what it found.
type Record struct {
	Version int      `json:"version"`
	Script  Script   `json:"script"`
	Args    []string `json:"args"` // param=value, as typed
	Quick   bool     `json:"quick,omitempty"`
	Sweep   bool     `json:"sweep,omitempty"` // Args is a grid
	Trusted bool     `json:"trusted"`

	Directory string    `json:"directory"` // where relative paths start
	Folder    string    `json:"folder"`    // the run's own, as the script saw it
	Loupe     string    `json:"loupe"`
	Build     string    `json:"build,omitempty"` // tells apart binaries that have no version of their own
	Device    string    `json:"device"`
	Processor string    `json:"processor"`
	Threads   int       `json:"threads"`
	Started   time.Time `json:"started"`
	Seconds   float64   `json:"seconds"`

	Seeds   map[string][]int `json:"seeds"` // by the function that got them
	Inputs  []File           `json:"inputs"`
	Tables  []File           `json:"tables"`
	Outputs []File           `json:"outputs"`           // below the run's folder
	Written []File           `json:"written,omitempty"` // elsewhere
	Reliance

	Status  string          `json:"status"`
	Error   string          `json:"error,omitempty"`
	Params  json.RawMessage `json:"params"`
	Metrics json.RawMessage `json:"metrics"`
	Checks  json.RawMessage `json:"checks"`
}

// Reliance is what a run's result depends on, beside its script and the files that it read.
type Reliance struct {
	Absent    []string          `json:"absent,omitempty"`    // paths that it looked for
	Refused   []string          `json:"refused,omitempty"`   // paths that the sandbox did not let it read
	Variables map[string]string `json:"variables,omitempty"` // the SHA-256 of each value
	Downloads []Download        `json:"downloads,omitempty"`
	Unknown   string            `json:"unknown,omitempty"` // the first thing that has no hash, in words
}

// Download is the commit that a name on Hugging Face led to, when File was asked for.
type Download struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	File   string `json:"file"`
	Commit string `json:"commit"`
}

// Script is the code of a run.
type Script struct {
	Name    string `json:"name"`
	Bundled bool   `json:"bundled,omitempty"`
	SHA256  string `json:"sha256"`
	Source  string `json:"source"`
	Raw     []byte `json:"raw,omitempty"` // in place of a Source that is not UTF-8
}

// Text is the script's source.
func (s Script) Text() string { return s.Source + string(s.Raw) }

// Owns reports whether an input is also one of the run's outputs, as the state that it resumed from is.
func (r *Record) Owns(f File) bool {
	return !f.Bundled && slices.ContainsFunc(r.Outputs, func(o File) bool {
		_, below := sandbox.Below(filepath.Join(r.Folder, o.Path), f.Path)
		return below
	})
}

// Finished reports whether the script reached its end.
func (r *Record) Finished() bool { return r.Status == Done || r.Status == CheckFailed }

// Save writes the record into a run's folder.
func (r *Record) Save(folder string) error {
	r.Version = version
	return SaveJSON(filepath.Join(folder, RecordFile), r)
}

// SaveJSON writes a value for people to read as well.
func SaveJSON(path string, value any) error {
	return files.Stream(path, func(w io.Writer) error {
		e := json.NewEncoder(w)
		e.SetEscapeHTML(false)
		e.SetIndent("", "  ")
		return e.Encode(value)
	})
}

// Open reads the record in a run's folder.
func Open(folder string) (*Record, error) {
	path, r := filepath.Join(folder, RecordFile), new(Record)
	if err := OpenJSON(path, version, r); err != nil {
		return nil, err
	}
	for _, f := range slices.Concat(r.Tables, r.Outputs) {
		if !filepath.IsLocal(f.Path) || filepath.ToSlash(filepath.Clean(f.Path)) != f.Path || f.Path == "." {
			return nil, fmt.Errorf("%s lists the output %q, which is not below the run's folder", path, f.Path)
		}
	}
	return r, nil
}

// OpenJSON reads an object whose "version" must be the one wanted.
func OpenJSON(path string, want int, value any) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	} else if !info.Mode().IsRegular() || info.Size() > largestRecord {
		return fmt.Errorf("%s must be a file of at most %d MiB", path, largestRecord>>20)
	}
	data, err := files.ReadText(path)
	if err != nil {
		return err
	}
	var head struct{ Version int }
	err = json.Unmarshal(data, &head)
	switch {
	case err != nil:
	case head.Version > want:
		return fmt.Errorf("%s is in format version %d, and this loupe reads version %d: use a newer loupe", path, head.Version, want)
	case head.Version != want:
		err = errors.New("it has no version")
	default:
		err = json.Unmarshal(data, value)
	}
	if err != nil {
		return fmt.Errorf("%s is damaged, or is not loupe's: %w", path, err)
	}
	return nil
}
