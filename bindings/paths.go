package bindings

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// access is what Lua means to do with a path.
type access int

const (
	reading access = iota
	writing
)

// resolve is the gate for every path that Lua names. A relative path starts at
// the working directory, and ~/ at the home directory.
func (r *Runtime) resolve(path string, use access) (string, error) {
	if path == "" {
		return "", errors.New("the path is empty")
	}
	if rest, ok := strings.CutPrefix(path, "~/"); ok && r.host.Getenv("HOME") != "" {
		path = filepath.Join(r.host.Getenv("HOME"), rest)
	}
	if use == writing {
		if _, err := os.Stat(filepath.Dir(path)); errors.Is(err, fs.ErrNotExist) {
			return "", fmt.Errorf("cannot write %s: there is no folder %s", path, filepath.Dir(path))
		}
	}
	return path, nil
}

// open is resolve for Lua's own io, os, require and dofile.
func (r *Runtime) open(path string, write bool) (string, error) {
	if write {
		return r.resolve(path, writing)
	}
	return r.resolve(path, reading)
}

func aPath(use access) kind {
	return mapped(kind{"a path", aString.convert}, func(r *Runtime, path string) (any, error) { return r.resolve(path, use) })
}

// inFolder returns the path of a file in the run's folder, which it makes if need be.
func (r *Runtime) inFolder(name string) (string, error) {
	if !filepath.IsLocal(name) || filepath.Base(name) != name {
		return "", fmt.Errorf("%q must be a plain file name; --out chooses the folder", name)
	}
	var err error
	if r.host.Folder == "" {
		r.host.Folder, err = freshFolder(filepath.Join("runs", r.host.Name+time.Now().Format("-20060102-150405")))
	} else {
		err = os.MkdirAll(r.host.Folder, 0o777)
	}
	if err != nil {
		return "", fmt.Errorf("cannot make the run's folder: %w; choose another with --out", err)
	}
	return r.resolve(filepath.Join(r.host.Folder, name), writing)
}

// freshFolder makes a folder that no other run has, even one started at the same moment.
func freshFolder(base string) (string, error) {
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
