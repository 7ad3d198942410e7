package checkpoint

import (
	"fmt"
	"math"
	"math/big"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nlpodyssey/gopickle/types"
)

// Contents is all that a file holds.
type Contents struct {
	// Value is a Tensor, float64, bool, string, Unread or nil; or a []any or a Dict of those.
	Value    any
	Metadata map[string]string
}

// Dict is a dictionary, whose keys are strings and numbers (float64).
type Dict map[any]any

// Unread stands for a value that cannot be given rightly, and says why.
type Unread string

// Limits of what is nested in a PyTorch file.
const maxDepth, maxValues = 64, 1 << 22

var errTooManyValues = fmt.Errorf("it holds over %d values outside tensors, or nests them over %d deep", maxValues, maxDepth)

const inexact Unread = "its whole numbers reach 16777216, from where float32 would change them; save smaller ones, or floats"

// ReadAll loads everything in a NumPy, safetensors or PyTorch file, nested as it was saved.
// Weights that a training script saved under a key, such as "state_dict", are also at the top level.
func ReadAll(path string) (c Contents, err error) {
	if format := strings.ToLower(filepath.Ext(path)); format == ".npy" || format == ".npz" {
		c.Value, err = readWith(path, decodeNumpy)
		return c, err
	}
	s := newSource()
	defer s.Close()
	saved, err := s.openOrDecode(path)
	if err == nil && saved != nil {
		c.Value, err = saved.all()
	} else if err == nil {
		c.Metadata = s.Metadata
		c.Value, err = s.dict()
	}
	if err != nil {
		return c, failure(path, err)
	}
	return c, nil
}

func (s *Source) dict() (Dict, error) {
	f, err := s.All()
	if err != nil {
		return nil, err
	}
	all := Dict{}
	for name, t := range f.Tensors {
		all[name] = exactly(t, s.types[name])
	}
	return all, nil
}

// exactly gives t, unless float32 may have changed its whole numbers.
func exactly(t Tensor, stored *dtype) any {
	if stored.wideInteger() && slices.ContainsFunc(t.Data, func(v float32) bool { return max(v, -v) >= 1<<24 }) {
		return inexact
	}
	return t
}

func (p *pickled) all() (any, error) {
	if o, ok := p.root.(*opaque); ok {
		return nil, o.refusal()
	}
	value, err := p.value(p.root, 0)
	items, _ := entries(p.root)
	if key, found := weightsKey(items); found && err == nil {
		top := value.(Dict)
		weights, _ := top[key].(Dict)
		for name, weight := range weights {
			if _, taken := top[name]; !taken {
				top[name] = weight
			}
		}
	}
	return value, err
}

// value converts what was unpickled.
func (p *pickled) value(v any, depth int) (any, error) {
	p.values++
	if depth > maxDepth || p.values > maxValues {
		return nil, errTooManyValues
	}
	switch v := v.(type) {
	case nil, bool, string, float64:
		return v, nil
	case int:
		return float64(v), nil
	case *big.Int:
		if n, accuracy := v.Float64(); accuracy == big.Exact {
			return n, nil
		}
		return Unread("a whole number with too many digits"), nil
	case *view:
		t, err := p.tensor(v)
		return exactly(t, v.storage.dtype), err
	case *ndarray:
		return p.array(v, depth)
	case *types.List:
		return p.list(*v, depth)
	case *types.Tuple:
		return p.list(*v, depth)
	case *types.Dict, *types.OrderedDict:
		return p.dict(v, depth)
	case *opaque:
		return Unread(v.refusal().Error()), nil
	}
	return Unread("bytes, a set or another Python object"), nil
}

func (p *pickled) array(a *ndarray, depth int) (any, error) {
	if a.objects != nil && len(a.shape) == 1 {
		return p.list(*a.objects, depth)
	}
	p.left -= len(a.data)
	if p.left < 0 {
		return nil, corrupt("it repeats its arrays many times over")
	}
	return a.value(false)
}

func (p *pickled) list(items []any, depth int) (list []any, err error) {
	list = make([]any, len(items))
	for i, item := range items {
		if list[i], err = p.value(item, depth+1); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func (p *pickled) dict(d any, depth int) (Dict, error) {
	all := Dict{}
	for key, item := range pairs(d) {
		name, err := p.value(key, depth+1)
		if err != nil {
			return nil, err
		}
		if t, ok := name.(Tensor); ok && len(t.Data) == 1 { // a NumPy scalar
			name = float64(t.Data[0])
		}
		if name == nil {
			name = "None"
		} else if n, number := name.(float64); !number || math.IsNaN(n) {
			name = fmt.Sprint(name)
		}
		if _, taken := all[name]; taken {
			return nil, fmt.Errorf("two keys of a dictionary both read as %.80q; use strings or numbers", fmt.Sprint(name))
		}
		if all[name], err = p.value(item, depth+1); err != nil {
			return nil, err
		}
	}
	return all, nil
}
