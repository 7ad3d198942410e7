package checkpoint

import (
	"bytes"
	"fmt"
	"iter"
	"strings"

	"github.com/nlpodyssey/gopickle/pickle"
	"github.com/nlpodyssey/gopickle/types"
)

const (
	opProto = 0x80
	opFrame = 0x95
	opStop  = '.'

	// maxOpcodes bounds the unpickler's memory. A tensor takes about 30.
	maxOpcodes = 2 << 20
)

// operands describes what follows each pickle opcode that has an argument.
var operands = func() (table [256]struct{ fixed, prefix, lines int }) {
	for size, ops := range map[int]string{1: "Khq\x80\x82", 2: "M\x83", 4: "Jjr\x84", 8: "G"} {
		for _, op := range []byte(ops) {
			table[op].fixed = size
		}
	}
	for size, ops := range map[int]string{1: "UC\x8a\x8c", 4: "TXB\x8b", 8: "\x8d\x8e\x95\x96"} {
		for _, op := range []byte(ops) {
			table[op].prefix = size
		}
	}
	for lines, ops := range map[int]string{1: "FILPSVgp", 2: "ci"} {
		for _, op := range []byte(ops) {
			table[op].lines = lines
		}
	}
	return table
}()

// pickleLength returns the length of the pickle that starts data. gopickle
// allocates whatever length an opcode claims, so each claim is checked here first.
func pickleLength(data []byte) (int, error) {
	at := 0
	for range maxOpcodes {
		if at >= len(data) {
			return 0, corrupt("its pickle ends early")
		}
		op, operand := data[at], operands[data[at]]
		at += 1 + operand.fixed + operand.prefix
		if op == opStop {
			return at, nil
		}
		if at > len(data) {
			continue
		}
		var claimed uint64
		for i := range operand.prefix {
			claimed = claimed<<8 | uint64(data[at-1-i])
		}
		if claimed > uint64(len(data)-at) {
			return 0, corrupt("its pickle claims %d bytes where %d remain", claimed, len(data)-at)
		}
		if op != opFrame {
			at += int(claimed)
		}
		for range operand.lines {
			line, _, _ := bytes.Cut(data[min(at, len(data)):], []byte("\n"))
			at += len(line) + 1
		}
	}
	return 0, fmt.Errorf("its pickle has over %d instructions; save only model.state_dict()", maxOpcodes)
}

// unpickle decodes the pickle that starts data and returns what follows it. The
// storages that it mentions are added to storages, without their bytes.
func unpickle(data []byte, storages map[string]*storage) (value any, rest []byte, err error) {
	return unpickleWith(data, storages, findClass)
}

func unpickleWith(data []byte, storages map[string]*storage, find func(module, name string) (any, error)) (value any, rest []byte, err error) {
	n, err := pickleLength(data)
	if err != nil {
		return nil, nil, err
	}
	defer func() { // gopickle and our constructors panic on operands of the wrong type
		if r := recover(); r != nil {
			err = corrupt("its pickle is malformed: %v", r)
		}
	}()
	u := pickle.NewUnpickler(bytes.NewReader(data[:n]))
	u.FindClass = find
	u.PersistentLoad = func(id any) (any, error) { return persistent(*id.(*types.Tuple), storages), nil }
	if value, err = u.Load(); err != nil {
		return nil, nil, corrupt("its pickle is malformed: %v", err)
	}
	return value, data[n:], nil
}

var storageTypes = map[string]*dtype{
	"DoubleStorage": dtypes["F64"], "FloatStorage": dtypes["F32"],
	"HalfStorage": dtypes["F16"], "BFloat16Storage": dtypes["BF16"],
	"LongStorage": dtypes["I64"], "IntStorage": dtypes["I32"], "ShortStorage": dtypes["I16"],
	"CharStorage": dtypes["I8"], "ByteStorage": dtypes["U8"], "BoolStorage": dtypes["BOOL"],
}

func findClass(module, name string) (any, error) {
	if dtype, ok := storageTypes[name]; ok && (module == "torch" || module == "torch.cuda") {
		return dtype, nil
	}
	if c := numpyConstructors[strings.Replace(module, "._core", ".core", 1)+"."+name]; c != nil {
		return c, nil
	}
	switch module + "." + name {
	case "torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2":
		return constructor(func(args []any) any {
			s, ok := args[0].(*storage)
			if !ok {
				return args[0]
			}
			flags, _ := entries(args[len(args)-1]) // if there are any, they come last
			return &view{storage: s, offset: args[1].(int), shape: ints(args[2]), strides: ints(args[3]), negated: flags["neg"] == true}
		}), nil
	case "collections.defaultdict":
		return constructor(func([]any) any { return types.NewDict() }), nil
	case "torch._utils._rebuild_parameter", "torch._utils._rebuild_parameter_with_state":
		return constructor(func(args []any) any { return args[0] }), nil
	}
	return &opaque{class: module + "." + name}, nil
}

// persistent resolves ("storage", type, key, device, size), or the
// ("module", class, ...) by which the legacy format records a class.
func persistent(id types.Tuple, storages map[string]*storage) any {
	d, ok := id[1].(*dtype)
	if !ok {
		return id[1]
	}
	key := id[2].(string)
	if storages[key] == nil {
		storages[key] = &storage{key: key, dtype: d}
	}
	return storages[key]
}

func ints(tuple any) []int {
	out := []int{}
	for _, v := range *tuple.(*types.Tuple) {
		out = append(out, v.(int))
	}
	return out
}

// constructor is a Python function that the reader imitates.
type constructor func(args []any) any

func (c constructor) Call(args ...any) (any, error) { return c(args), nil }

// opaque stands for every other Python class, function and instance, and absorbs
// whatever is done to it, so that extras beside the weights do no harm.
type opaque struct{ class string }

func (o *opaque) Call(...any) (any, error)  { return o, nil }
func (o *opaque) PyNew(...any) (any, error) { return o, nil }
func (o *opaque) PySetState(any) error      { return nil }
func (o *opaque) Set(_, _ any)              {}
func (o *opaque) Append(any)                {}

func (o *opaque) isTensor() bool {
	return strings.HasPrefix(o.class, "torch._utils._rebuild") || strings.HasPrefix(o.class, "torch._tensor.") ||
		strings.HasSuffix(o.class, "Storage")
}

// refusal says why the object is not read.
func (o *opaque) refusal() error {
	if o.isTensor() {
		return fmt.Errorf("it is a tensor of an unsupported kind (%.80q); save it dense and real-valued", o.class)
	}
	return fmt.Errorf("it holds a whole pickled %.80q, which only running its code could rebuild; save tensors, such as those of model.state_dict()", o.class)
}

// pairs yields the items of a Python dictionary, and nothing for any other value.
func pairs(value any) iter.Seq2[any, any] {
	return func(yield func(key, value any) bool) {
		switch d := value.(type) {
		case *types.Dict:
			for _, e := range *d {
				if !yield(e.Key, e.Value) {
					return
				}
			}
		case *types.OrderedDict:
			for key, e := range d.Map {
				if !yield(key, e.Value) {
					return
				}
			}
		}
	}
}

// entries returns the items of a Python dictionary that have string keys.
func entries(value any) (map[string]any, bool) {
	switch value.(type) {
	case *types.Dict, *types.OrderedDict:
	default:
		return nil, false
	}
	items := map[string]any{}
	for key, item := range pairs(value) {
		if name, ok := key.(string); ok {
			items[name] = item
		}
	}
	return items, true
}
