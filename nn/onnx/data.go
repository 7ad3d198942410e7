package onnx

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"loupe/internal/files"
	"loupe/nn"
	"loupe/nn/checkpoint"
	"loupe/nn/tensor"
)

// elementType is a TensorProto.DataType. Whatever it is, values are held as float32.
type elementType int64

const (
	float32Type elementType = 1
	uint8Type   elementType = 2
	int32Type   elementType = 6
	int64Type   elementType = 7
	boolType    elementType = 9
	float16Type elementType = 10
	float64Type elementType = 11
)

// storage has the name in safetensors files, and the bytes, of each type that is supported.
var storage = map[elementType]struct {
	name string
	size int
}{float32Type: {"F32", 4}, uint8Type: {"U8", 1}, int32Type: {"I32", 4}, int64Type: {"I64", 8}, boolType: {"BOOL", 1}, float16Type: {"F16", 2}, float64Type: {"F64", 8}}

func (k elementType) isFloat() bool { return k == float32Type || k == float16Type || k == float64Type }

func (k elementType) check() elementType {
	if storage[k].size == 0 {
		names := map[elementType]string{0: "a sequence, map or optional", 3: "int8", 4: "uint16", 5: "int16", 8: "string", 12: "uint32", 13: "uint64", 16: "bfloat16"}
		tensor.Failf("%w: %s; export it unquantised, in float32", errType, cmp.Or(names[k], fmt.Sprint("number ", int64(k))))
	}
	return k
}

// source reads a model's tensors, once each.
type source struct {
	path    string // of the model
	admit   func(path string) error
	decoded map[*tensorProto]*value
	values  int // in all of those
}

func (s *source) value(t *tensorProto) *value {
	if s.decoded[t] == nil {
		v, err := tensor.Try(func() *value { return s.decode(t) })
		if err != nil {
			tensor.Failf("the tensor %.80q: %w", t.name, err)
		}
		s.decoded[t], t.raw, t.varints = v, nil, nil
	}
	return s.decoded[t]
}

func (s *source) decode(t *tensorProto) *value {
	stored, sizes := storage[t.kind.check()], integers(t.dims)
	n := product(sizes)
	s.values += n
	if s.values > nn.MaxWeights+maxValues {
		tensor.Failf("it brings the file to %d values, and a network may have %d weights", s.values, nn.MaxWeights)
	}
	data := t.raw
	if t.external != nil {
		data = s.external(t.external, n*stored.size)
	}
	for rest := t.varints; len(rest) > 0 && len(data) <= n*stored.size; {
		v, read := protowire.ConsumeVarint(rest)
		if read < 0 {
			corrupt()
		}
		data, rest = binary.LittleEndian.AppendUint64(data, v)[:len(data)+stored.size], rest[read:]
	}
	if len(data) != n*stored.size {
		tensor.Failf("it has the shape %v, and %d bytes", sizes, len(data))
	}
	values := checkpoint.Floats(stored.name, data)
	// The greatest integers stand for the end of an axis, and need not be exact.
	inexact := func(v float32) bool { return max(v, -v) > 1<<24 && max(v, -v) < 1<<31 }
	if !t.kind.isFloat() && slices.ContainsFunc(values, inexact) {
		tensor.Failf("%w: whole numbers above %d, which float32 would change", errType, 1<<24)
	}
	return constant(t.kind, values, sizes...)
}

// external reads bytes from another file. That must be in the model's folder, or if the model is
// a link, as in Hugging Face's cache, it may be a link to a file beside the model's own.
func (s *source) external(where map[string]string, size int) []byte {
	path := filepath.Join(filepath.Dir(s.path), where["location"])
	if !filepath.IsLocal(where["location"]) {
		tensor.Failf("its data is in %.100q, which is outside the model's folder", where["location"])
	} else if s.admit != nil {
		tensor.Must(0, s.admit(path))
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		tensor.Failf("its data is in %.100q, which should be beside the model: %w", where["location"], err)
	}
	within, err := filepath.Rel(tensor.Must(filepath.EvalSymlinks(filepath.Dir(s.path))), target)
	if (err != nil || !filepath.IsLocal(within)) && filepath.Dir(target) != filepath.Dir(tensor.Must(filepath.EvalSymlinks(s.path))) {
		tensor.Failf("its data is in %.100q, which links to a file outside the model's folder", where["location"])
	}
	offset, err := strconv.ParseInt(cmp.Or(where["offset"], "0"), 10, 64)
	info := tensor.Must(os.Stat(target))
	if err != nil || offset < 0 || !info.Mode().IsRegular() || offset > info.Size()-int64(size) || cmp.Or(where["length"], strconv.Itoa(size)) != strconv.Itoa(size) {
		tensor.Failf("%.100q does not have its %d bytes where the model says; download or export both again", where["location"], size)
	}
	f, data := tensor.Must(os.Open(target)), make([]byte, size)
	defer f.Close()
	tensor.Must(f.ReadAt(data, offset))
	return data
}

// mostIndex stands for any greater whole number, and leaves room for arithmetic.
const mostIndex = 1 << 30

func integers[T int64 | float32](numbers []T) []int {
	all := make([]int, len(numbers))
	for i, v := range numbers {
		if !math.IsNaN(float64(v)) {
			all[i] = int(max(-mostIndex, min(mostIndex, v)))
		}
	}
	return all
}

// product counts the values in a shape, and refuses one that is beyond the limits.
func product(sizes []int) int {
	n := 1
	for _, size := range sizes {
		if size < 0 || size > maxValues || n*size > maxValues || len(sizes) > tensor.MaxAxes {
			tensor.Failf("a tensor cannot have the shape %v: the limits are %d axes and %d values", sizes[:min(len(sizes), 16)], tensor.MaxAxes, maxValues)
		}
		n *= size
	}
	return n
}

func readFile(path string) []byte {
	info := tensor.Must(os.Stat(path))
	if !info.Mode().IsRegular() || info.Size() > math.MaxInt32 {
		tensor.Failf("it is not a file of under 2 GiB, as an ONNX model is")
	}
	f, data := tensor.Must(os.Open(path)), make([]byte, info.Size())
	defer f.Close()
	return tensor.Must(data, files.ReadInto(data, f))
}
