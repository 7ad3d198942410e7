package checkpoint

import (
	"maps"
	"slices"

	"github.com/nlpodyssey/gopickle/types"
)

// Object is a Python value, as a pickle or JSON describes it. No code has run: an instance is only
// its class's name and its attributes. Asking for what is not there gives None, the zero Object.
type Object struct{ value any }

// instance records what a pickle does to a class or a function that the reader does not imitate.
type instance struct {
	class string
	state any
}

func (o *instance) Call(...any) (any, error)  { return &instance{class: o.class}, nil }
func (o *instance) PyNew(...any) (any, error) { return o.Call() }
func (o *instance) Set(_, _ any)              {}
func (o *instance) Append(any)                {}

func (o *instance) PySetState(state any) error {
	o.state = state
	return nil
}

// Unpickle reads what Python's pickle or cloudpickle wrote.
func Unpickle(data []byte) (Object, error) {
	value, _, err := unpickleWith(data, map[string]*storage{}, func(module, name string) (any, error) {
		class, err := findClass(module, name)
		if unknown, ok := class.(*opaque); ok {
			return &instance{class: unknown.class}, nil
		}
		return class, err
	})
	return Object{value}, err
}

// ObjectOf presents what encoding/json decoded into an any.
func ObjectOf(decoded any) Object { return Object{decoded} }

// IsNone reports whether o is None, or missing.
func (o Object) IsNone() bool { return o.value == nil }

// Class names o's class, or o itself if it is one, with its module. It is empty for Python's own types.
func (o Object) Class() string {
	if i, ok := o.value.(*instance); ok {
		return i.class
	}
	return ""
}

// Get gives an attribute, or an item of a dictionary.
func (o Object) Get(name string) Object {
	switch v := o.value.(type) {
	case map[string]any:
		return Object{v[name]}
	case *instance:
		o.value = v.state
	}
	for key, item := range pairs(o.value) {
		if key == name {
			return Object{item}
		}
	}
	return Object{}
}

// Keys lists those of a dictionary that are strings, in its order.
func (o Object) Keys() (keys []string) {
	add := func(key any) {
		if name, ok := key.(string); ok {
			keys = append(keys, name)
		}
	}
	switch d := o.value.(type) {
	case map[string]any:
		return slices.Sorted(maps.Keys(d))
	case *types.Dict:
		for _, e := range *d {
			add(e.Key)
		}
	case *types.OrderedDict:
		for e := d.List.Front(); e != nil; e = e.Next() {
			add(e.Value.(*types.OrderedDictEntry).Key)
		}
	}
	return keys
}

// List gives the items of a list or a tuple.
func (o Object) List() (items []Object) {
	var all []any
	switch v := o.value.(type) {
	case []any:
		all = v
	case *types.List:
		all = *v
	case *types.Tuple:
		all = *v
	}
	for _, item := range all {
		items = append(items, Object{item})
	}
	return items
}

// Number gives a number, a NumPy scalar, or 1 or 0 for a truth value. It gives otherwise for anything else.
func (o Object) Number(otherwise float64) float64 {
	switch v := o.value.(type) {
	case float64:
		return v
	case int:
		return float64(v)
	case bool:
		return map[bool]float64{true: 1}[v]
	}
	if t, ok := o.Array(); ok && len(t.Data) == 1 {
		return float64(t.Data[0])
	}
	return otherwise
}

// Flag is Number for a truth value.
func (o Object) Flag(otherwise bool) bool {
	if o.IsNone() {
		return otherwise
	}
	return o.Number(0) != 0
}

// Array gives a NumPy array of numbers.
func (o Object) Array() (t Tensor, ok bool) {
	if a, isArray := o.value.(*ndarray); isArray {
		value, _ := a.value(false) // one that is corrupt is no array
		t, ok = value.(Tensor)
	}
	return t, ok
}

// Type gives the code, such as f4 or u1, of a NumPy type or of an array's.
func (o Object) Type() string {
	switch v := o.value.(type) {
	case *pickledType:
		return v.code
	case *ndarray:
		return v.descr[min(1, len(v.descr)):]
	}
	return ""
}

// DecodeTorch is Read for a PyTorch file in memory.
func DecodeTorch(data []byte) (*File, error) {
	decode := decodeZip
	if len(data) > 0 && data[0] == opProto {
		decode = decodeLegacy
	}
	saved, err := decode(data)
	if err != nil {
		return nil, err
	}
	return saved.weights()
}
