// Package files writes files whole or not at all.
package files

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Write replaces the file at path with data, or leaves it as it was. It follows
// a symbolic link, and keeps the permissions of a file that it replaces.
func Write(path string, data []byte) error {
	err := replace(path, data)
	if err == nil {
		return nil
	}
	if cause := errors.Unwrap(err); cause != nil {
		err = cause // without the temporary file's path
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}

func replace(path string, data []byte) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	old, err := os.Stat(path)
	exists := err == nil
	if exists && !old.Mode().IsRegular() {
		return errors.New("it is a folder or a device; name a file")
	}
	f, err := os.OpenFile(filepath.Join(filepath.Dir(path), ".loupe-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if exists {
		_ = f.Chmod(old.Mode().Perm()) // some file systems have no permissions
	}
	if _, err = f.Write(data); err == nil {
		err = f.Sync()
	}
	if closing := f.Close(); err == nil {
		err = closing
	}
	if err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
