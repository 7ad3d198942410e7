package bindings

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"loupe/agents"
	"loupe/bindings/api"
	"loupe/bindings/interp"
	"loupe/internal/runs"
	"loupe/report"
)

// access is what Lua means to do with a path.
type access int

const (
	reading access = iota
	writing
	scribbling // writing with Lua's own io, where there is no run's folder to keep a replaced file in
)

// resolve is the gate for every file or folder that Lua names: it applies the
// sandbox and adds to the run's record. A relative path starts at the working
// directory, and ~/ at the home directory.
func (r *Runtime) resolve(name string, use access) (string, error) {
	if name == "" {
		return "", errors.New("the path is empty")
	}
	if strings.HasPrefix(name, "~/") {
		r.getenv("HOME")
	}
	path, err := r.gate().Admit(name, use != reading)
	if err != nil {
		r.noteRefused(r.expand(name), use)
		return "", err
	}
	if err := interp.Publish(r.state, path); err != nil {
		return "", err
	}
	if use == reading {
		r.noteInput(path)
		return path, nil
	}
	if parent := filepath.Dir(filepath.Clean(path)); !exists(parent) {
		return "", fmt.Errorf("cannot write %s: there is no folder %s", path, parent)
	}
	r.noteOutput(path)
	if use == writing {
		r.keeper.Cover(path)
	}
	return path, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func (r *Runtime) gate() api.Gate {
	return api.Gate{Sandbox: r.host.Sandbox, Getenv: r.host.Getenv, Replay: r.host.Replay}
}

func (r *Runtime) expand(path string) string { return r.gate().Expand(path) }

// locate is resolve for a name that need not be a path. If it is a bundled policy's,
// or nothing on disk has it, it comes back as it is and local is false.
func (r *Runtime) locate(name string) (path string, local bool, err error) {
	if data, ok := agents.BundledFile(name); ok {
		r.noteBundled(name, data)
		return name, false, nil
	}
	if name != "" && !exists(r.expand(name)) && filepath.IsLocal(name) {
		r.noteInput(r.expand(name))
		return name, false, nil
	}
	path, err = r.resolve(name, reading)
	return path, true, err
}

// open is resolve for Lua's own io, os, require and dofile.
func (r *Runtime) open(path string, write bool) (string, error) {
	switch {
	case !write:
		return r.resolve(path, reading)
	case r.host.Folder == "":
		return r.resolve(path, scribbling)
	}
	return r.resolve(path, writing)
}

// keep saves a file that is about to be replaced, in the run's folder.
func (r *Runtime) keep(path string) error {
	folder, err := r.Folder()
	if err == nil {
		err = KeepReplaced(r.host.Shelf, folder, path, r.recorded(r.host.Err))
	}
	return err
}

// KeepReplaced puts a file that a run in folder is about to replace on its shelf, and says so.
func KeepReplaced(shelf *Shelf, folder, path string, notes io.Writer) error {
	kept, err := shelf.Keep(folder, path)
	if err != nil {
		return fmt.Errorf("the file that is there cannot be kept: %w", err)
	} else if kept != "" {
		fmt.Fprintln(notes, report.Escape("Kept the earlier "+path+" as "+kept))
	}
	return nil
}

func aPath(use access) kind {
	return mapped(kind{"a path", aString.convert}, func(r *Runtime, path string) (any, error) { return r.resolve(path, use) })
}

// Folder returns the run's folder, which it makes if need be.
func (r *Runtime) Folder() (string, error) {
	folder, err := r.host.Folder, error(nil)
	if folder == "" {
		folder, err = runs.Fresh(filepath.Join("runs", r.host.Name+time.Now().Format("-20060102-150405")))
	} else {
		err = os.MkdirAll(folder, 0o777)
	}
	if err != nil {
		return "", fmt.Errorf("cannot make the run's folder: %w; choose another with --out", err)
	}
	if !r.folderMade {
		r.host.Folder, r.folderMade = folder, true
		r.gate().GrantFolder(folder)
	}
	return folder, nil
}

// inFolder returns the path of a file in the run's folder. A picture saved there joins the report.
func (r *Runtime) inFolder(name string) (string, error) {
	if !filepath.IsLocal(name) || filepath.Base(name) != name {
		return "", fmt.Errorf("%q must be a plain file name; --out chooses the folder", name)
	} else if runs.IsReserved(name) {
		return "", fmt.Errorf("loupe keeps the name %q for the run's own files; choose another", name)
	}
	folder, err := r.Folder()
	if err != nil {
		return "", err
	}
	if slices.Contains([]string{".png", ".gif"}, strings.ToLower(filepath.Ext(name))) {
		r.noteFile(report.Part{File: name})
	}
	return r.resolve(filepath.Join(folder, name), writing)
}

// cacheFolder returns a folder of loupe's own cache, which it makes if need be. Sandboxed
// scripts share it, so Lua must choose neither the names nor the bytes of its files.
func (r *Runtime) cacheFolder(name string) (string, error) {
	for _, place := range [][2]string{{"LOUPE_CACHE", ""}, {"XDG_CACHE_HOME", "loupe"}, {"LOCALAPPDATA", "loupe"}, {"HOME", ".cache/loupe"}} {
		if base := r.host.Getenv(place[0]); base != "" {
			folder := filepath.Join(base, place[1], name)
			return folder, os.MkdirAll(folder, 0o777)
		}
	}
	folder, err := r.Folder()
	if err != nil {
		return "", err
	}
	folder = filepath.Join(folder, ".cache", name)
	return folder, os.MkdirAll(folder, 0o777)
}
