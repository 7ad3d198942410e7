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
)

// MaxBytes is the size of the largest file that Read accepts.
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

// Read loads a PyTorch file (zip or legacy) or a safetensors file, told apart by
// content. In a PyTorch file the tensors may sit under "state_dict", under
// "model_state_dict", under "ae" or at the top level; all else is ignored.
func Read(path string) (*File, error) { return readWith(path, decodeAny) }

func readWith(path string, decode func([]byte) (*File, error)) (*File, error) {
	f, err := read(path, decode)
	if err != nil {
		var inner *os.PathError
		if errors.As(err, &inner) {
			err = inner.Err
		}
		return nil, fmt.Errorf("read %q: %w", path, err)
	}
	return f, nil
}

func read(path string, decode func([]byte) (*File, error)) (*File, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("not a regular file; want a .pth or .safetensors file")
	case info.Size() > MaxBytes:
		return nil, fmt.Errorf("the file has %d bytes; the limit is %d GiB", info.Size(), MaxBytes>>30)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return decode(data)
}

func decodeAny(data []byte) (*File, error) {
	switch {
	case len(data) == 0:
		return nil, errors.New("the file is empty; download or save it again")
	case len(data) > 8 && data[8] == '{' && data[7] == 0:
		return Decode(data)
	case bytes.HasPrefix(data, []byte("PK\x03\x04")):
		return decodeZip(data)
	case data[0] == opProto:
		return decodeLegacy(data)
	case bytes.HasPrefix(data, []byte("version https://git-lfs")):
		return nil, errors.New("this is a Git LFS pointer, not the weights; fetch them with `git lfs pull`")
	}
	return nil, fmt.Errorf("neither a PyTorch nor a safetensors file: it starts with %q", data[:min(len(data), 16)])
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
	n := 1
	for _, side := range shape {
		if side < 0 || side > 0 && n > limit/side {
			return 0, false
		}
		n *= side
	}
	return n, n <= limit
}
