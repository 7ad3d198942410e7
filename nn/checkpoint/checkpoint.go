// Package checkpoint reads PyTorch and safetensors files of named tensors, and
// writes safetensors.
//
// Every tensor comes back as contiguous row-major float32 that shares no memory,
// whatever its stored type and strides. Files are untrusted: no code in them is
// run, and each size that they claim is checked against the bytes they hold
// before anything is allocated.
package checkpoint

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"

	"loupe/internal/files"
	"loupe/nn/tensor"
)

// MaxBytes is the size of the largest PyTorch or NumPy file, which is held whole while it is read.
const MaxBytes = 16 << 30

// Tensor is a row-major array. A scalar has an empty Shape and one value.
type Tensor struct {
	Shape []int
	Data  []float32
}

// File is a set of named tensors. Only safetensors files carry Metadata.
type File struct {
	Tensors  map[string]Tensor
	Metadata map[string]string
}

// Read loads the weights in a PyTorch file (zip or legacy) or a safetensors file, told apart
// by content. What a PyTorch file holds beside them, such as an optimiser's state, is left.
func Read(path string) (f *File, err error) {
	s := newSource()
	defer s.Close()
	saved, err := s.openOrDecode(path)
	if err == nil && saved != nil {
		f, err = saved.weights()
	} else if err == nil {
		f, err = s.All()
	}
	if err != nil {
		return nil, failure(path, err)
	}
	return f, nil
}

func failure(path string, err error) error {
	if inner := (*os.PathError)(nil); errors.As(err, &inner) {
		err = inner.Err
	}
	return fmt.Errorf("read %q: %w", path, err)
}

func openFile(path string) (f *os.File, size int64, err error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, 0, err
	case !info.Mode().IsRegular():
		return nil, 0, errors.New("not a regular file; want a .pth or .safetensors file")
	case info.Size() == 0:
		return nil, 0, errors.New("the file is empty; download or save it again")
	}
	f, err = os.Open(path)
	return f, info.Size(), err
}

func (s *Source) addFile(path string) error {
	saved, err := s.openOrDecode(path)
	if saved == nil {
		return err
	}
	whole, err := saved.weights()
	if err != nil {
		return err
	}
	for name, t := range whole.Tensors {
		if err := s.add(name, t.Shape, func(dst []float32, first int, check Check) error { return check.run(dst[:copy(dst, t.Data[first:])]) }); err != nil {
			return err
		}
	}
	return nil
}

// openOrDecode adds a safetensors file to s, or returns all of a PyTorch file.
func (s *Source) openOrDecode(path string) (*pickled, error) {
	f, size, err := openFile(path)
	if err != nil {
		return nil, err
	}
	s.files = append(s.files, f)
	start := make([]byte, min(size, 32))
	if _, err := f.ReadAt(start, 0); err != nil {
		return nil, err
	}
	decode := decodeZip
	switch {
	case size > 8 && start[8] == '{' && start[7] == 0:
		return nil, s.addSafetensors(f, size)
	case bytes.HasPrefix(start, []byte("PK\x03\x04")):
	case start[0] == opProto:
		decode = decodeLegacy
	case bytes.HasPrefix(start, []byte("version https://git-lfs")):
		return nil, errors.New("this is a Git LFS pointer, not the weights; fetch them with `git lfs pull`")
	default:
		return nil, fmt.Errorf("neither a PyTorch nor a safetensors file: it starts with %q", start[:min(size, 16)])
	}
	return decodeWhole(f, size, decode)
}

func decodeWhole[T any](f *os.File, size int64, decode func([]byte) (T, error)) (none T, _ error) {
	if size > MaxBytes {
		return none, fmt.Errorf("the file has %d bytes; the limit is %d GiB, except for safetensors", size, MaxBytes>>30)
	} else if err := tensor.Fits(float64(size) / 4); err != nil {
		return none, fmt.Errorf("the file %w", err)
	}
	data := tensor.DirtyBytes(int(size))
	if err := files.ReadInto(data, f); err != nil {
		return none, err
	}
	return decode(data)
}

// readWith reads a file of a format that the caller knows.
func readWith(path string, decode func([]byte) (any, error)) (any, error) {
	f, size, err := openFile(path)
	if err != nil {
		return nil, failure(path, err)
	}
	defer f.Close()
	whole, err := decodeWhole(f, size, decode)
	if err != nil {
		return nil, failure(path, err)
	}
	return whole, nil
}

// corrupt describes damage to a file. The cause may quote the file's own bytes,
// so it is clipped and escaped.
func corrupt(format string, args ...any) error {
	cause := fmt.Sprintf("%.200q", fmt.Sprintf(format, args...))
	return fmt.Errorf("the file is truncated or corrupt (%s); download or save it again", cause[1:len(cause)-1])
}

// count returns the number of elements in shape, or false if a side is negative
// or the product exceeds limit.
func count(shape []int, limit int) (int, bool) {
	if slices.Contains(shape, 0) {
		return 0, slices.Min(shape) == 0
	}
	n := 1
	for _, side := range shape {
		if side < 0 || n > limit/side {
			return 0, false
		}
		n *= side
	}
	return n, n <= limit
}
