package checkpoint

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/nlpodyssey/safetensors"
	"github.com/x448/float16"

	"loupe/internal/files"
)

// Decode parses the bytes of a safetensors file.
func Decode(data []byte) (*File, error) {
	if len(data) >= 8 {
		if n := binary.LittleEndian.Uint64(data); n > uint64(len(data)-8) {
			return nil, corrupt("its header claims %d bytes but the file has %d", n, len(data))
		}
	}
	n, header, err := safetensors.ReadMetadata(data)
	if err != nil {
		return nil, corrupt("its header does not describe its %d bytes: %v", len(data), err)
	}
	body := data[8+n:]
	f := &File{Tensors: map[string]Tensor{}, Metadata: header.Metadata()}
	for name, info := range header.Tensors() {
		from, to := info.DataOffsets[0], info.DataOffsets[1]
		if to > uint64(len(body)) {
			return nil, corrupt("tensor %s ends past the end of the file", name)
		}
		t := Tensor{Shape: make([]int, len(info.Shape)), Data: make([]float32, (to-from)/info.DType.Size())}
		for i, side := range info.Shape {
			if side > math.MaxInt32 {
				return nil, corrupt("tensor %s claims the shape %v", name, info.Shape)
			}
			t.Shape[i] = int(side)
		}
		convert(t.Data, info.DType, body[from:to], 1)
		f.Tensors[name] = t
	}
	return f, nil
}

// Write saves f as safetensors, in float16 if half is set and otherwise float32.
// Equal contents give equal bytes, and a failure leaves any file at path intact.
// A finite value too large for float16 is an error.
func Write(path string, f *File, half bool) error {
	data, err := encode(f, half)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return files.Write(path, data)
}

// encoded is a safetensors.View. The library's own view rejects scalars.
type encoded struct {
	dtype safetensors.DType
	shape []uint64
	data  []byte
}

func (e encoded) DType() safetensors.DType { return e.dtype }
func (e encoded) Shape() []uint64          { return e.shape }
func (e encoded) Data() []byte             { return e.data }
func (e encoded) DataLen() uint64          { return uint64(len(e.data)) }

func encode(f *File, half bool) ([]byte, error) {
	if f == nil {
		return nil, errors.New("there is nothing to save")
	}
	views := make(map[string]encoded, len(f.Tensors))
	for _, name := range slices.Sorted(maps.Keys(f.Tensors)) {
		if name == "__metadata__" {
			return nil, fmt.Errorf("the name %q is reserved", name)
		}
		view, err := encodeTensor(f.Tensors[name], half)
		if err != nil {
			return nil, fmt.Errorf("tensor %q: %w", name, err)
		}
		views[name] = view
	}
	return safetensors.Serialize(views, f.Metadata)
}

func encodeTensor(t Tensor, half bool) (encoded, error) {
	if n, ok := count(t.Shape, math.MaxInt); !ok || n != len(t.Data) {
		return encoded{}, fmt.Errorf("the shape %v does not fit its %d values", t.Shape, len(t.Data))
	}
	e := encoded{dtype: safetensors.F32, shape: make([]uint64, len(t.Shape))}
	if half {
		e.dtype = safetensors.F16
	}
	for i, side := range t.Shape {
		e.shape[i] = uint64(side)
	}
	e.data = make([]byte, 0, len(t.Data)*int(e.dtype.Size()))
	for _, v := range t.Data {
		if !half {
			e.data = binary.LittleEndian.AppendUint32(e.data, math.Float32bits(v))
			continue
		}
		h := float16.Fromfloat32(v)
		if h.IsInf(0) && !math.IsInf(float64(v), 0) {
			return encoded{}, fmt.Errorf("%g overflows float16, whose limit is 65504; save as float32", v)
		}
		e.data = binary.LittleEndian.AppendUint16(e.data, h.Bits())
	}
	return e, nil
}
