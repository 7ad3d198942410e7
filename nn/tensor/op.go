package tensor

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"loupe/internal/suggest"
)

// Op is one row of the op table: a [Primitive] or a [Composite]. Its exported fields
// are its settings, which files hold as JSON. Misuse is reported through [Failf].
type Op interface {
	// Shape checks the inputs, whose values it may not read, and gives the result's shape.
	Shape(in []*Tensor) Shape
}

// Primitive is an op that is defined by a loop.
type Primitive interface {
	Op
	// Reference writes out, which starts as zeros, in plain Go.
	Reference(out *Tensor, in []*Tensor)
	// Gradient gives that of input i from grad, that of out, by other ops. It may be nil,
	// for none. The caller sums it over axes that the input lacks, and repeats it along those it adds.
	Gradient(i int, grad, out *Tensor, in []*Tensor) *Tensor
}

// Composite is an op that is defined by other ops, which give it its gradient too.
// A graph keeps it whole, for a back end to claim.
type Composite interface {
	Op
	Formula(in []*Tensor) *Tensor
}

// Trial is the Shape of a Composite, found by trying its formula on placeholders.
func Trial(op Composite, in []*Tensor) Shape {
	empty := make([]*Tensor, len(in))
	for i, x := range in {
		empty[i] = dense(nil, x.axes, x.shape)
	}
	return ShapeOf(op.Formula(empty))
}

// Fast is an op with a quicker way than its reference, which Compute may decline by giving nil.
type Fast interface {
	Compute(out Shape, in []*Tensor) *Tensor
}

// Padded marks an op that takes ragged tensors whole. Any other is applied to one text at a time.
type Padded interface{ TakesPadding() }

// Case is an op and the inputs that tests check it on.
type Case struct {
	Op Op
	In []Sample
}

// Sample describes a random input of a Case.
type Sample struct {
	Shape string // as in "batch 2, feature 3"
	// Values are distinct, and from -1 to 1 unless they are Positive, or whole numbers Below a bound.
	Positive bool
	Below    int
}

// On is a Case whose inputs have the shapes given.
func On(op Op, shapes ...string) Case {
	c := Case{Op: op}
	for _, shape := range shapes {
		c.In = append(c.In, Sample{Shape: shape})
	}
	return c
}

var table = struct {
	cases   map[string][]Case
	names   map[reflect.Type]string
	kernels map[reflect.Type]func(Op, Shape, []*Tensor) *Tensor
}{map[string][]Case{}, map[reflect.Type]string{}, map[reflect.Type]func(Op, Shape, []*Tensor) *Tensor{}}

// Register adds the op of some cases to the table. Call it from init.
func Register(name string, cases ...Case) {
	if len(cases) == 0 || table.cases[name] != nil {
		panic("the op " + name + " needs test cases and a name of its own")
	}
	table.cases[name], table.names[reflect.TypeOf(cases[0].Op)] = cases, name
}

// Claim gives a back end's kernel the ops of one type, which it may decline by giving nil. Call it from init.
func Claim[T Op](kernel func(op T, out Shape, in []*Tensor) *Tensor) {
	table.kernels[reflect.TypeFor[T]()] = func(op Op, out Shape, in []*Tensor) *Tensor { return kernel(op.(T), out, in) }
}

// Ops lists the names in the table.
func Ops() []string { return slices.Sorted(maps.Keys(table.cases)) }

// Cases gives the test cases of an op.
func Cases(name string) []Case { return table.cases[name] }

// Name is that of op in the table.
func Name(op Op) string {
	if f, ok := op.(Function); ok {
		return string(f)
	}
	return table.names[reflect.TypeOf(op)]
}

// Parse makes an op from its name, and its settings as JSON.
func Parse(name string, settings []byte) (Op, error) {
	if functions[Function(name)] != nil {
		return Function(name), nil
	} else if table.cases[name] == nil {
		return nil, fmt.Errorf("there is no op %.40q%s", name, suggest.Hint(name, Ops()))
	}
	op := reflect.New(reflect.TypeOf(table.cases[name][0].Op))
	decoder := json.NewDecoder(bytes.NewReader(settings))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(op.Interface()); err != nil && len(settings) > 0 {
		return nil, fmt.Errorf("the settings of %s: %w", name, err)
	}
	return op.Elem().Interface().(Op), nil
}

// Misuse is what [Do] panics with if an op does not suit its inputs. [Try] makes it an error.
type Misuse struct{ error }

// Unwrap gives the cause.
func (m Misuse) Unwrap() error { return m.error }

// Failf ends an op, or a function built from ops, with a [Misuse].
func Failf(format string, args ...any) { panic(Misuse{fmt.Errorf(format, args...)}) }

// Must turns the error of a method back into a [Misuse].
func Must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(Misuse{err})
	}
}

// Try calls f, and returns any [Misuse] as an error.
func Try[T any](f func() T) (_ T, err error) {
	defer func() {
		if r := recover(); r != nil {
			misuse, ok := r.(Misuse)
			if !ok {
				panic(r)
			}
			err = misuse.error
		}
	}()
	return f(), nil
}

// Apply applies an op at once.
func Apply(op Op, in ...*Tensor) (*Tensor, error) {
	return Try(func() *Tensor { return Do(op, in...).Settle() })
}

// Do applies an op, and panics with a [Misuse] if it cannot. A [Function] may wait until its
// value is read, to run in one loop with its neighbours: see [Tensor.Settle].
func Do(op Op, in ...*Tensor) *Tensor {
	if parts, ok := op.(Composite); ok && !slices.ContainsFunc(in, (*Tensor).IsPlaceholder) {
		return parts.Formula(in)
	}
	if _, whole := op.(Padded); !whole && slices.ContainsFunc(in, (*Tensor).IsRagged) {
		return textByText(op, in)
	}
	shape := op.Shape(in)
	Must(Check(shape.Axes, shape.Sizes))
	var out *Tensor
	if slices.ContainsFunc(in, (*Tensor).IsPlaceholder) {
		out = dense(nil, shape.Axes, shape.Sizes)
	} else {
		out = anywhere(op, shape, in)
	}
	return out.recorded(op, in)
}

func compute(op Op, shape Shape, in []*Tensor) (out *Tensor) {
	in = untracked(in)
	if kernel := table.kernels[reflect.TypeOf(op)]; kernel != nil {
		out = kernel(op, shape, in)
	}
	if fast, ok := op.(Fast); ok && out == nil {
		out = fast.Compute(shape, in)
	}
	if out == nil {
		out = ByReference(op.(Primitive), in...)
	}
	return out
}

// ByReference applies an op by its definition alone.
func ByReference(op Primitive, in ...*Tensor) *Tensor {
	shape, plain := op.Shape(in), make([]*Tensor, len(in))
	out := New(shape.Axes, shape.Sizes)
	for i, x := range in {
		plain[i] = x.plain()
	}
	op.Reference(out, plain)
	return out
}

// textByText applies an op to each row of ragged inputs, without its padding.
func textByText(op Op, in []*Tensor) *Tensor {
	lengths := Must(joined(in...))
	first := in[slices.IndexFunc(in, (*Tensor).IsRagged)]
	whole, rows := op.Shape(in), make([]*Tensor, first.Size(lengths.rows))
	if whole.Size(lengths.rows) != len(rows) {
		check(first.comparable(lengths.rows))
	}
	for i := range rows {
		parts := slices.Clone(in)
		for k, x := range parts {
			if size := x.Size(lengths.rows); size > 0 {
				x = Do(Slice{lengths.rows, min(i, size-1), min(i, size-1) + 1}, x)
			}
			for axis, used := range lengths.lengths {
				if x.Size(axis) == first.Size(axis) {
					x = Do(Slice{axis, 0, used[i]}, x)
				}
			}
			parts[k] = x
		}
		rows[i] = Do(Select{lengths.rows, 0}, Do(op, parts...))
	}
	return Do(Permute{whole.Axes}, Do(StackAlong{lengths.rows}, rows...))
}

// Arity fails unless there are from least to most inputs.
func Arity(in []*Tensor, least, most int) {
	if len(in) < least || len(in) > most {
		Failf("the op takes %d to %d tensors, but got %d", least, most, len(in))
	}
}
