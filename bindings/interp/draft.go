package interp

import (
	"bufio"
	"cmp"
	"os"
	"path/filepath"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"loupe/internal/files"
)

// A draft is what mode "w" writes to. It replaces the named file when it is closed
// or flushed, when the script names that file again, or when the script ends well.
type draft struct {
	*files.Draft
	m    *machine
	path string // absolute
}

func (m *machine) open(name string, flags int) (*file, error) {
	if flags&os.O_TRUNC != 0 {
		path, err := m.reach(name, true)
		if err != nil {
			return nil, fileError(name, err)
		}
		if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() {
			begun, err := files.Begin(path)
			if err != nil {
				return nil, fileError(name, err)
			}
			f := &file{name: name, out: begun, draft: &draft{begun, m, absolute(path)}}
			m.drafts = append(m.drafts, f)
			return f, nil
		}
	}
	disk, err := m.openFile(name, flags)
	if err != nil {
		return nil, err
	}
	if flags == os.O_RDONLY {
		return &file{name: name, in: bufio.NewReader(disk), disk: disk}, nil
	}
	return &file{name: name, out: disk, disk: disk}, nil
}

func absolute(path string) string {
	if long, err := filepath.Abs(path); err == nil {
		return long
	}
	return path
}

func (f *file) commit() error {
	d := f.draft
	f.draft, d.m.drafts = nil, slices.DeleteFunc(d.m.drafts, func(other *file) bool { return other == f })
	return d.Commit()
}

// publish puts a draft in place and carries on at the file's end.
func (f *file) publish() error {
	if f.draft == nil {
		return nil
	}
	path := f.draft.path
	err := f.commit()
	if err == nil {
		var disk *os.File
		disk, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		f.out, f.disk = disk, disk
	}
	f.closed = err != nil
	return err
}

// reach is the gate, followed by Publish.
func (m *machine) reach(name string, write bool) (string, error) {
	path, err := m.gate(name, write)
	if err != nil {
		return "", err
	}
	return path, Publish(m.root, path)
}

// Publish makes what Lua has written to path so far visible to other readers.
func Publish(L *lua.LState, path string) error {
	for _, f := range machineOf(L).drafts {
		if f.draft.path == absolute(path) {
			err := f.publish()
			Lose(L, err)
			return err
		}
	}
	return nil
}

// Lose notes the error, if any, of a write whose result the script may not see.
func Lose(L *lua.LState, err error) {
	m := machineOf(L)
	m.lost = cmp.Or(m.lost, err)
}

// Finish closes the files that are still drafts, and keeps or drops what they hold.
// It gives the error of the first write that has failed.
func Finish(L *lua.LState, keep bool) (err error) {
	m := machineOf(L)
	for _, f := range slices.Clone(m.drafts) {
		f.closed = true
		if keep {
			Lose(L, f.commit())
		} else {
			f.draft.Discard()
		}
	}
	err, m.lost, m.drafts = m.lost, nil, nil
	return err
}
