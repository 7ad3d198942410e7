package interp

import (
	"bufio"
	"cmp"
	"os"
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

// open takes the mode "r", "w" or "a".
func (m *machine) open(name, mode string) (*file, error) {
	if mode == "r" {
		disk, err := m.openFile(name)
		if err != nil {
			return nil, err
		}
		return &file{name: name, in: bufio.NewReader(disk), disk: disk}, nil
	}
	path, err := m.reach(name, true)
	if err != nil {
		return nil, fileError(name, err)
	}
	if info, err := os.Stat(path); mode == "a" || err == nil && !info.Mode().IsRegular() {
		disk, err := files.Append(path)
		if err != nil {
			return nil, fileError(name, err)
		}
		return &file{name: name, out: disk, disk: disk}, nil
	}
	begun, err := files.Begin(path)
	if err != nil {
		return nil, fileError(name, err)
	}
	f := &file{name: name, out: begun, draft: &draft{begun, m, files.Absolute(path)}}
	m.drafts = append(m.drafts, f)
	return f, nil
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
		disk, err = files.Append(path)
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
		if f.draft.path == files.Absolute(path) {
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
