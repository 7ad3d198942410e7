// Package runs keeps what a run leaves behind: its folder and its record.
package runs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"loupe/internal/files"
	"loupe/internal/sandbox"
)

// What the workbench itself puts in a run's folder.
const (
	RecordFile    = "record.json"
	ReportFile    = "report.html"
	JUnitFile     = "junit.xml"
	EarlierFolder = "earlier"

	elsewhere = "elsewhere" // in earlier/N, for files from outside the run's folder
	lockFile  = ".loupe.lock"
)

// Reserved lists the names that a script may not give its own files.
var Reserved = []string{RecordFile, ReportFile, JUnitFile, EarlierFolder}

// IsReserved ignores case, as some file systems do.
func IsReserved(name string) bool { return slices.Contains(Reserved, strings.ToLower(name)) }

// Fresh makes a folder that no other run has, even one started at the same moment.
func Fresh(base string) (string, error) {
	if err := os.MkdirAll(filepath.Dir(base), 0o777); err != nil {
		return "", err
	}
	for i, path := 2, base; ; i, path = i+1, fmt.Sprint(base, "-", i) {
		if err := os.Mkdir(path, 0o777); err == nil {
			return path, nil
		} else if !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
}

// ErrBusy says that another process holds a folder.
var ErrBusy = errors.New("another run is using it")

// Lock makes a folder, and holds it until release or the end of the process.
func Lock(folder string) (release func(), err error) {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(folder, lockFile), flock.SetPermissions(0o666))
	if held, err := lock.TryLock(); !held && err == nil { // an error is a file system without locks
		return nil, ErrBusy
	}
	return func() { lock.Close() }, nil
}

// Shelf is the folder earlier/N in which a run keeps what was there before it. It is made when first needed.
type Shelf struct{ place string }

// Keep saves the file at path, which a run in folder is about to replace. It gives the
// copy's path, or nothing if SetAside has kept the same.
func (s *Shelf) Keep(folder, path string) (kept string, err error) {
	name, inside := sandbox.Below(files.Absolute(folder), files.Absolute(path))
	if !inside {
		name = filepath.Join(elsewhere, filepath.Base(path))
	}
	_, missing := os.Lstat(filepath.Join(s.place, name))
	if s.place != "" && files.Same(filepath.Join(s.place, name), path) {
		return "", nil
	} else if s.place == "" || missing == nil {
		if s.place, err = nextNumbered(filepath.Join(folder, EarlierFolder)); err != nil {
			return "", err
		}
	}
	kept = filepath.Join(s.place, name)
	if err := os.MkdirAll(filepath.Dir(kept), 0o777); err != nil {
		return "", err
	}
	if target, err := filepath.EvalSymlinks(path); err == nil && os.Link(target, kept) == nil {
		return kept, nil
	}
	return kept, files.Copy(kept, path)
}

// SetAside keeps the run that folder holds, if any, in earlier/N. The files that its
// script saved also stay where they are, for the next run to read or resume from.
func (s *Shelf) SetAside(folder string) error {
	var moved []string
	for _, name := range []string{ReportFile, JUnitFile, RecordFile} {
		if _, err := os.Lstat(filepath.Join(folder, name)); err == nil {
			moved = append(moved, name)
		}
	}
	if moved == nil {
		return nil
	}
	keep, err := nextNumbered(filepath.Join(folder, EarlierFolder))
	if err != nil {
		return err
	}
	s.place = keep
	if record, err := Open(folder); err == nil {
		for _, f := range record.Outputs {
			if err := copyBelow(folder, keep, f.Path); err != nil {
				return err
			}
		}
		for _, f := range record.Tables {
			moved = slices.Insert(moved, 0, f.Path) // the record goes last, so that a kill loses nothing
		}
	}
	for _, name := range moved {
		if err := os.Rename(filepath.Join(folder, name), filepath.Join(keep, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func nextNumbered(parent string) (string, error) {
	for i := 1; ; i++ {
		path := filepath.Join(parent, fmt.Sprint(i))
		if _, err := os.Lstat(path); err != nil {
			return path, os.MkdirAll(path, 0o777)
		}
	}
}

// copyBelow copies the file or folder of that name, unless it has gone.
func copyBelow(from, to, name string) error {
	source, target := filepath.Join(from, name), filepath.Join(to, name)
	info, err := os.Lstat(source)
	if err == nil && info.IsDir() {
		return eachFile(source, func(inner string) error { return copyBelow(source, target, inner) })
	} else if err != nil || !info.Mode().IsRegular() {
		return nil //nolint:nilerr // there is nothing to keep
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
		return err
	}
	return files.Copy(target, source)
}
