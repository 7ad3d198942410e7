// Package files writes files whole or not at all, and reads users' text.
package files

import (
	"bufio"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

var errNotRegular = errors.New("it is a folder or a device; name a file")

// Write replaces the file at path with data, or leaves it as it was. It follows
// a symbolic link, and keeps the permissions of a file that it replaces.
func Write(path string, data []byte) error {
	return Stream(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Copy is Write for the contents of another file.
func Copy(path, source string) error {
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	return Stream(path, func(w io.Writer) error {
		_, err := io.Copy(w, from)
		return err
	})
}

// Stream is Write for contents that fill produces in pieces.
func Stream(path string, fill func(io.Writer) error) error {
	d, err := Begin(path)
	if err != nil {
		return err
	}
	defer d.Discard()
	w := bufio.NewWriterSize(d, 1<<16)
	if err := fill(w); err != nil {
		return err
	}
	if err := w.Flush(); err != nil {
		return err
	}
	return d.Commit()
}

// Draft is a hidden file that will replace another.
type Draft struct {
	file         *os.File
	name, target string // as given; with links followed
	err          error  // of the first write that failed
}

// Begin starts a replacement for the file at path. Commit or Discard must follow.
func Begin(path string) (*Draft, error) {
	d := &Draft{name: path, target: path}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		d.target = target
	}
	old, err := os.Stat(d.target)
	exists := err == nil
	if exists && !old.Mode().IsRegular() {
		return nil, d.explain(errNotRegular)
	}
	folder, _ := filepath.Split(d.target)
	if d.file, err = os.OpenFile(folder+".loupe-"+rand.Text(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err != nil {
		return nil, d.explain(err)
	}
	if exists {
		_ = d.file.Chmod(old.Mode().Perm()) // some file systems have no permissions
	}
	return d, nil
}

func (d *Draft) Write(p []byte) (n int, err error) {
	if d.err == nil {
		n, d.err = d.file.Write(p)
	}
	return n, d.explain(d.err)
}

// Commit puts the draft in place, unless a write has failed.
func (d *Draft) Commit() error {
	defer d.Discard()
	err := d.err
	if err == nil {
		err = d.file.Sync()
	}
	if closing := d.file.Close(); err == nil {
		err = closing
	}
	if err != nil {
		return d.explain(err)
	}
	if err := keepBefore(d.name, d.file.Name()); err != nil {
		return &fs.PathError{Op: "cannot write", Path: d.name, Err: err}
	}
	if err := os.Rename(d.file.Name(), d.target); err != nil {
		return d.explain(err)
	}
	Supersede(d.name)
	return nil
}

// Discard removes the draft. After Commit it does nothing.
func (d *Draft) Discard() {
	d.file.Close()
	os.Remove(d.file.Name())
}

// explain names the file that the caller knows, not the draft.
func (d *Draft) explain(err error) error {
	if err == nil {
		return nil
	}
	if cause := errors.Unwrap(err); cause != nil {
		err = cause
	}
	return &fs.PathError{Op: "cannot write", Path: d.name, Err: err}
}
