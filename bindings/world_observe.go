package bindings

import (
	"hash/maphash"
	"math/rand/v2"

	lua "github.com/yuin/gopher-lua"

	"loupe/envs"
	"loupe/nn"
	"loupe/nn/tensor"
)

// observed is a state of a world written in Lua that has observe. Its picture is only for people.
type observed struct {
	envs.State
	fields []envs.Field
	values [][]float32
}

func (o *observed) Fields() []envs.Field              { return o.fields }
func (o *observed) Observe(field int, into []float32) { copy(into, o.values[field]) }
func (o *observed) Key() uint64                       { return maphash.Bytes(envs.KeySeed, envs.Content(o)) }

var (
	anArray = either("a list of numbers, or a tensor", aTensor,
		mapped(listOf[float64]("", aNumber), func(_ *Runtime, list []float64) (any, error) {
			return tensor.From(each(list, func(v float64) float32 { return float32(v) }), []string{"feature"}, []int{len(list)})
		}))
	anObservation = either("a list of numbers, a tensor, or a table of them by name",
		mapped(anArray, func(_ *Runtime, t *tensor.Tensor) (any, error) { return []named[*tensor.Tensor]{{envs.Whole, t}}, nil }),
		mapOf[*tensor.Tensor]("", anArray))
)

// withObservation adds what observe gives of a state to its picture.
func (w *luaWorld) withObservation(picture envs.State, state lua.LValue, rng *rand.Rand) (envs.State, error) {
	observe := part{w, "observe", w.observe}
	given, _, err := observe.call(rng, state)
	if err != nil {
		return nil, err
	}
	arrays, err := anObservation.convert(w.Runtime, given)
	if err != nil {
		return nil, observe.wrong("%v", anObservation.explain(w.Runtime, "what observe returns", given, err))
	}
	o := &observed{State: picture}
	for _, array := range arrays.([]named[*tensor.Tensor]) {
		t := array.value.Clone()
		if t.Size("batch") > 0 || len(t.Axes()) == 0 || !nn.Finite(t.Floats()) {
			return nil, observe.wrong("%s must be finite, and have some axes other than batch, but has the shape %s", array.name, t.Describe())
		}
		o.fields, o.values = append(o.fields, envs.Field{Name: array.name, Axes: t.Axes(), Shape: t.Shape()}), append(o.values, t.Floats())
	}
	return o, nil
}
