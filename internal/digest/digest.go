// Package digest hashes values by all that they hold, for the keys of caches and
// checkpoints. Equal digests mean equal values. Where that cannot be promised, as
// of a function, there is no digest, and the caller must recompute.
//
// A struct's fields count by name unless they are zero, so adding one keeps old
// digests. Locks, and fields tagged `digest:"-"`, do not count.
package digest

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"maps"
	"reflect"
	"slices"
	"unsafe"
)

// ErrUnknown is wrapped by the error of a value that has no digest.
var ErrUnknown = errors.New("nothing tells whether it has changed")

// maxDepth bounds the recursion, which is as deep as a linked list is long.
const maxDepth = 50000

// Hash is a digest in the making. The zero value is ready.
type Hash struct {
	// Custom, if set, is offered each pointer first, and reports whether it has added it.
	Custom func(pointer any) bool
	// Vouched says that something else tells whether what is unknown has changed. All the rest then counts.
	Vouched bool

	sum   hash.Hash
	seen  map[any]int
	depth int
	err   error
}

// Of is the digest of some values.
func Of(values ...any) (string, error) {
	var h Hash
	h.Add(values...)
	return h.Sum()
}

var registered = map[reflect.Type]func(*Hash, any){}

// Register says what counts of a *T, in place of its fields. Call it from init.
func Register[T any](add func(*Hash, *T)) {
	registered[reflect.TypeFor[*T]()] = func(h *Hash, pointer any) { add(h, pointer.(*T)) }
}

// Add adds values, with all that they point to.
func (h *Hash) Add(values ...any) {
	for i := range values {
		h.value(reflect.ValueOf(&values[i]).Elem())
	}
}

// Unknown says that there is no digest. The reason completes "it depends on".
func (h *Hash) Unknown(reason string) {
	if h.Vouched {
		h.printf("unknown %q;", reason)
	} else if h.err == nil {
		h.err = fmt.Errorf("it depends on %s, so %w", reason, ErrUnknown)
	}
}

// Sum gives 32 hexadecimal digits, or the first reason why it cannot.
func (h *Hash) Sum() (string, error) {
	if h.err != nil {
		return "", h.err
	}
	return fmt.Sprintf("%.16x", h.writer().Sum(nil)), nil
}

func (h *Hash) writer() hash.Hash {
	if h.sum == nil {
		h.sum, h.seen = sha256.New(), map[any]int{}
	}
	return h.sum
}

func (h *Hash) printf(format string, args ...any) { fmt.Fprintf(h.writer(), format, args...) }

func (h *Hash) value(v reflect.Value) {
	h.depth++
	defer func() { h.depth-- }()
	if h.depth > maxDepth {
		h.Unknown("values that are nested too deeply")
		return
	}
	if h.err != nil {
		return
	}
	switch v.Kind() {
	case reflect.Interface, reflect.Pointer, reflect.Func, reflect.Chan, reflect.UnsafePointer:
		h.reference(v)
	case reflect.Struct:
		h.fields(addressable(v))
	case reflect.Slice, reflect.Array:
		h.list(v)
	case reflect.Map:
		h.entries(v)
	case reflect.String:
		h.printf("%d\"%s", v.Len(), v.String())
	default:
		h.printf("%s %#v;", v.Kind(), v)
	}
}

func (h *Hash) reference(v reflect.Value) {
	switch {
	case v.IsNil():
		h.printf("nil;")
	case v.Kind() == reflect.Interface:
		h.printf("%s:", v.Elem().Type())
		h.value(v.Elem())
	case v.Kind() != reflect.Pointer:
		h.Unknown("a function")
	default:
		h.pointer(v)
	}
}

// pointer adds what v points to, or the second time its number.
func (h *Hash) pointer(v reflect.Value) {
	pointer := v.Interface()
	h.printf("*%d;", h.seen[pointer])
	if h.seen[pointer] > 0 {
		return
	}
	h.seen[pointer] = len(h.seen) + 1
	if h.Custom != nil && h.Custom(pointer) {
		return
	}
	if add := registered[v.Type()]; add != nil {
		add(h, pointer)
	} else {
		h.value(v.Elem())
	}
}

func addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	held := reflect.New(v.Type()).Elem()
	held.Set(v)
	return held
}

func (h *Hash) fields(v reflect.Value) {
	h.printf("{")
	for field, value := range v.Fields() {
		if field.Tag.Get("digest") != "-" && field.Type.PkgPath() != "sync" && !value.IsZero() {
			h.printf("%s=", field.Name)
			h.value(reflect.NewAt(field.Type, value.Addr().UnsafePointer()).Elem()) // it may be unexported
		}
	}
	h.printf("}")
}

func (h *Hash) list(v reflect.Value) {
	h.printf("%d[", v.Len())
	item := v.Type().Elem()
	if reflect.Bool <= item.Kind() && item.Kind() <= reflect.Complex128 {
		numbers := addressable(v).Slice(0, v.Len()).UnsafePointer()
		h.writer().Write(unsafe.Slice((*byte)(numbers), v.Len()*int(item.Size())))
		return
	}
	for i := range v.Len() {
		h.value(v.Index(i))
	}
}

// entries adds a map in the order of its keys' own digests.
func (h *Hash) entries(v reflect.Value) {
	sorted := map[string][2]reflect.Value{}
	for key, value := range v.Seq2() {
		var own Hash
		own.value(key)
		sum, err := own.Sum()
		h.err, sorted[sum] = cmp.Or(h.err, err), [2]reflect.Value{key, value}
	}
	if len(sorted) < v.Len() {
		h.Unknown("a map whose keys are alike")
	}
	h.printf("%d<", v.Len())
	for _, sum := range slices.Sorted(maps.Keys(sorted)) {
		h.value(sorted[sum][0])
		h.value(sorted[sum][1])
	}
}

// Arrays is the digest of named arrays. Stored files hold it, so it must not change.
func Arrays(arrays map[string][]float32) string {
	makers := map[string]func() []float32{}
	for name, values := range arrays {
		makers[name] = func() []float32 { return values }
	}
	return EachArray(makers)
}

// EachArray is Arrays for those that are made one at a time.
func EachArray(arrays map[string]func() []float32) string {
	var h Hash
	for _, name := range slices.Sorted(maps.Keys(arrays)) {
		values := arrays[name]()
		h.printf("%q %d\n", name, len(values))
		h.writer().Write(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), 4*len(values)))
	}
	sum, _ := h.Sum() // numbers are never unknown
	return sum
}
