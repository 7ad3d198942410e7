package checkpoint

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/nlpodyssey/gopickle/types"
	"golang.org/x/text/encoding/charmap"
)

// ndarray is a NumPy array, from a file of its own or from a pickle.
type ndarray struct {
	descr   string // its type, such as <f4
	fortran bool
	shape   []int
	data    []byte
	objects *types.List // in place of data, in a pickled array of objects
}

var (
	numpyTypes = map[string]*dtype{
		"f8": dtypes["F64"], "f4": dtypes["F32"], "f2": dtypes["F16"],
		"i8": dtypes["I64"], "i4": dtypes["I32"], "i2": dtypes["I16"], "i1": dtypes["I8"],
		"u8": dtypes["U64"], "u4": dtypes["U32"], "u2": dtypes["U16"], "u1": dtypes["U8"], "b1": dtypes["BOOL"],
	}
	numpyDescr = regexp.MustCompile(`^([<>|=])([a-zA-Z])(\d{1,8})$`)
)

// value is a Tensor, a string, nested lists of strings, or Unread. With owned, it may keep the array's memory.
func (a *ndarray) value(owned bool) (any, error) {
	m := numpyDescr.FindStringSubmatch(a.descr)
	if m == nil || numpyTypes[m[2]+m[3]] == nil && m[2] != "U" && m[2] != "S" {
		return Unread(fmt.Sprintf(`an array of the type %.20q holds neither real numbers nor text; save array.astype("float32") or astype(str)`, a.descr)), nil
	}
	size, _ := strconv.Atoi(m[3]) // it is a few digits
	word := size
	if m[2] == "U" {
		size, word = 4*size, 4
	}
	n, ok := count(a.shape, len(a.data)/max(size, 1))
	if !ok || len(a.shape) > maxAxes {
		return nil, corrupt("it claims the shape %v but has %d bytes", a.shape, len(a.data))
	}
	data := a.data[:n*size]
	if m[1] == ">" && m[2] != "S" {
		data = slices.Clone(data)
		for bytes := range slices.Chunk(data, word) {
			slices.Reverse(bytes)
		}
	}
	v := view{storage: &storage{dtype: numpyTypes[m[2]+m[3]], data: data}, shape: a.shape, strides: a.strides()}
	switch {
	case v.storage.dtype == nil && n == 0:
		return []any{}, nil
	case v.storage.dtype == nil:
		return v.texts(0, 0, size, m[2] == "U"), nil
	case owned && n > 0 && v.storage.dtype == f32 && !a.fortran && uintptr(unsafe.Pointer(&data[0]))%4 == 0:
		return Tensor{Shape: a.shape, Data: unsafe.Slice((*float32)(unsafe.Pointer(&data[0])), n)}, nil
	}
	t := Tensor{Shape: a.shape, Data: make([]float32, n)}
	if n > 0 {
		v.gather(t.Data, 0, 0)
	}
	return exactly(t, v.storage.dtype), nil
}

func (a *ndarray) strides() []int {
	strides, stride := make([]int, len(a.shape)), 1
	axes := slices.Backward(a.shape)
	if a.fortran {
		axes = slices.All(a.shape)
	}
	for i, side := range axes {
		strides[i], stride = stride, stride*side
	}
	return strides
}

// texts nests the strings along the axes from axis on. Each has size bytes, padded with zeros: UTF-32 if wide.
func (v *view) texts(axis, start, size int, wide bool) any {
	if axis < len(v.shape) {
		list := make([]any, v.shape[axis])
		for i := range list {
			list[i] = v.texts(axis+1, start+i*v.strides[axis], size, wide)
		}
		return list
	}
	data := v.storage.data[start*size:][:size]
	if !wide {
		return strings.TrimRight(string(data), "\x00")
	}
	var runes []rune
	for point := range slices.Chunk(data, 4) {
		runes = append(runes, rune(little.Uint32(point)))
	}
	return strings.TrimRight(string(runes), "\x00")
}

// numpyConstructors rebuild pickled arrays. Like the others, they panic on operands of the wrong type.
var numpyConstructors = map[string]constructor{
	"numpy.dtype":                        func(args []any) any { return &pickledType{code: args[0].(string)} },
	"numpy.core.multiarray._reconstruct": func([]any) any { return &ndarray{} },
	"numpy.core.multiarray.scalar": func(args []any) any {
		return &ndarray{descr: args[0].(*pickledType).descr(), shape: []int{}, data: bytesOf(args[1])}
	},
	"numpy.core.numeric._frombuffer": func(args []any) any {
		if args[3] != "C" && args[3] != "F" {
			return &opaque{class: "numpy.ndarray"}
		}
		return &ndarray{descr: args[1].(*pickledType).descr(), shape: ints(args[2]), fortran: args[3] == "F", data: bytesOf(args[0])}
	},
	"_codecs.encode": func(args []any) any { // how protocol 2 writes bytes
		data, err := charmap.ISO8859_1.NewEncoder().Bytes([]byte(args[0].(string)))
		if err != nil || args[1] != "latin1" {
			return &opaque{class: "bytes"}
		}
		return data
	},
}

type pickledType struct{ order, code string }

func (t *pickledType) descr() string { return t.order + t.code }

// PySetState takes a version, the byte order, and more that only records need.
func (t *pickledType) PySetState(state any) error {
	t.order = state.(*types.Tuple).Get(1).(string)
	return nil
}

// PySetState takes a version, the shape, the type, whether it is in Fortran's order, and the values.
func (a *ndarray) PySetState(state any) error {
	parts := *state.(*types.Tuple)
	if len(parts) != 5 { // a subclass, such as a masked array, which stays unread
		return nil
	}
	a.shape, a.descr, a.fortran, a.data = ints(parts[1]), parts[2].(*pickledType).descr(), parts[3] == true, bytesOf(parts[4])
	if strings.HasPrefix(a.descr, "|O") {
		a.objects, _ = parts[4].(*types.List)
	}
	return nil
}

func bytesOf(value any) []byte {
	switch v := value.(type) {
	case []byte:
		return v
	case string: // from Python 2
		return []byte(v)
	case *types.ByteArray:
		return *v
	}
	return nil
}
