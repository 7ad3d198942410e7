package files

import (
	"errors"
	"io"
	"os"
)

// Seekable is a file's [Text], to be read at any offset.
type Seekable struct {
	*io.SectionReader
	file    *os.File
	scratch bool
}

// OpenSeekable opens a text of any size. One that [Text] changes is first
// copied to a temporary file; any other is read where it lies.
func OpenSeekable(path string) (*Seekable, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	s := &Seekable{file: f}
	start, err := io.ReadAll(io.NewSectionReader(f, 0, 64))
	if err == nil && Decode(string(start)) != string(start) {
		defer f.Close()
		if s.file, err = os.CreateTemp("", "loupe-"); err != nil {
			return nil, err
		}
		s.scratch = os.Remove(s.file.Name()) != nil // Windows keeps an open file, so Close removes it
		_, err = io.Copy(s.file, Text(f))
	}
	size, seeking := s.file.Seek(0, io.SeekEnd)
	if err != nil || seeking != nil {
		return nil, errors.Join(err, seeking, s.Close())
	}
	s.SectionReader = io.NewSectionReader(s.file, 0, size)
	return s, nil
}

// Close frees the file.
func (s *Seekable) Close() error {
	err := s.file.Close()
	if s.scratch {
		err = errors.Join(err, os.Remove(s.file.Name()))
	}
	return err
}
