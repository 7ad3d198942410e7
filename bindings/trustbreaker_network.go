package bindings

import (
	"context"
	"errors"
	"fmt"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"loupe/agents"
	"loupe/envs"
	"loupe/nn"
	"loupe/nn/language"
	"loupe/nn/tensor"
	"loupe/trustbreaker"
	"loupe/trustbreaker/problems"
)

// networkOptions are those of trustbreaker.problem that tie it to a model.
var networkOptions = []param{
	{"model", anyModel, nil, "the network that is judged, for a breaker to look into"},
	{"input", aFunction, nil, "function(state) gives the model one example: a list of numbers, a tensor or a table of them by name; " +
		"a level, for a policy; a string or token ids, for a language model"},
	{"label", aFunction, nil, "in place of judge: function(state) gives the number, from 0, of the logit that should be the highest"},
	{"sites", someStrings, nil, "those to look into; by default a language model's trunk, or all of another network's"},
}

const givenLabelled = `local net = nn.define(function(inputs)
  return { logits = inputs.x:linear("hidden", 8):relu():linear("out", 2) }
end, { inputs = { x = { feature = 2 } } })
local problem = trustbreaker.problem{
  model = net,
  start = function(random) return { random(), random() } end,
  propose = function(_, random) return { random(2), random() } end,
  apply = function(point, step) point[step[1]] = step[2]; return point end,
  input = function(point) return point end,
  label = function(point) return point[1] > point[2] and 1 or 0 end,
}
`

// attachNetwork gives a Lua problem the model that its options name, if any.
func (c *call) attachNetwork(p *luaProblem) {
	if c.given("judge") == c.given("label") {
		c.fail("give a judge, or else a label with a model and an input")
	}
	if !slices.ContainsFunc(networkOptions, func(option param) bool { return c.given(option.name) }) {
		return
	}
	if !c.given("model") || !c.given("input") {
		c.fail("a problem about a network needs both model and input")
	}
	model := get[any](c, "model")
	p.Network = &problems.Network{Model: network(model), Input: p.examples, Sites: c.texts("sites")}
	if lm := textModel(model); lm != nil {
		p.Input = func(states []trustbreaker.State) (nn.Input, error) { return p.passages(lm, states) }
	}
	if c.given("label") {
		p.Label = p.label
	}
	if c.given("sites") {
		_, err := p.Model.Match(p.Sites...)
		c.check(err)
	}
}

// Labelled implements problems.Labelled.
func (p *luaProblem) Labelled() *problems.Network {
	if p.given("label") {
		return p.Network
	}
	return nil
}

// With implements problems.Labelled.
func (p *luaProblem) With(model *nn.Model) problems.Labelled {
	other := *p
	other.Network = p.WithModel(model)
	return &other
}

// converted calls one of the problem's functions on a state, and converts what it gives.
func (p *luaProblem) converted(name string, s trustbreaker.State, to kind) (any, error) {
	v, err := p.call(name, p.thaw(s.(frozen)))
	if err != nil {
		return nil, abortOnExit(err)
	}
	value, err := to.convert(p.Runtime, v)
	if err != nil {
		return nil, to.explain(p.Runtime, "what "+name+" gives", v, err)
	}
	return value, nil
}

func (p *luaProblem) label(_ context.Context, s trustbreaker.State) (int, error) {
	label, err := p.converted("label", s, anIndex)
	if err != nil {
		return 0, err
	}
	return label.(int), nil
}

func (p *luaProblem) passages(lm *language.Model, states []trustbreaker.State) (nn.Input, error) {
	texts := make([][]int, len(states))
	for i, s := range states {
		given, err := p.converted("input", s, aPassage)
		if err != nil {
			return nn.Input{}, err
		}
		ids := given.(passages).ids
		if ids == nil {
			if ids, err = lm.EncodeEach(given.(passages).texts, lm.WantsBOS); err != nil {
				return nn.Input{}, err
			}
		}
		texts[i] = ids[0]
	}
	return nn.Tokens(texts), nil
}

var anExample = either("a level, "+anObservation.name, aLevelOrFrame, anObservation)

// examples is the input of a network that reads no text. A list fills an input in the order of its axes.
func (p *luaProblem) examples(states []trustbreaker.State) (nn.Input, error) {
	var levels []envs.State
	inputs, batch := p.Model.Inputs(), map[string]*tensor.Tensor{}
	for i, s := range states {
		given, err := p.converted("input", s, anExample)
		if err != nil {
			return nn.Input{}, err
		}
		if level, ok := given.(envs.State); ok {
			levels = append(levels, level)
			continue
		}
		for _, site := range inputs {
			values, err := valuesFor(site, given.([]named[*tensor.Tensor]), len(inputs) == 1)
			if err != nil {
				return nn.Input{}, err
			}
			if batch[site.Name] == nil {
				batch[site.Name] = tensor.New(append([]string{"batch"}, site.Axes...), append([]int{len(states)}, site.Shape...))
			}
			copy(batch[site.Name].Floats()[i*len(values):], values)
		}
	}
	switch len(levels) {
	case 0:
		return nn.Named(batch), nil
	case len(states):
		return agents.Input(p.Model, levels)
	}
	return nn.Input{}, errors.New("input gave levels for some states, and numbers for others")
}

// valuesFor finds an input's values in one example. A network's only input need not be named.
func valuesFor(site nn.Site, example []named[*tensor.Tensor], only bool) ([]float32, error) {
	at := slices.IndexFunc(example, func(array named[*tensor.Tensor]) bool {
		return array.name == site.Name || only && array.name == envs.Whole
	})
	if at < 0 {
		return nil, fmt.Errorf("input gave nothing for the model's input %s", site)
	}
	t, size := example[at].value, 1
	for _, n := range site.Shape {
		size *= n
	}
	if ordered, err := t.Permute(site.Axes...); err == nil {
		t = ordered
	}
	if t.Len() != size || len(t.Axes()) > 1 && !slices.Equal(t.Shape(), site.Shape) {
		return nil, fmt.Errorf("input gave the shape %s for the model's input %s", t.Describe(), site)
	}
	return t.Floats(), nil
}

var aLabelledProblem = mapped(kind{"a problem that has a label", aProblem.convert}, func(_ *Runtime, p *problem) (any, error) {
	if labelled, ok := p.Problem.(problems.Labelled); ok && labelled.Labelled() != nil {
		return labelled, nil
	}
	return nil, errKind
})

// modelOf is the network of a problem that has labels, or false.
func modelOf(p *problem) any {
	if labelled, ok := p.Problem.(problems.Labelled); ok && labelled.Labelled() != nil {
		return asModelOf(labelled, labelled.Labelled().Model)
	}
	return lua.LFalse
}

// asModelOf presents a network as the kind of model that a problem was given.
func asModelOf(p trustbreaker.Problem, m *nn.Model) any {
	if own, ok := p.(*luaProblem); ok {
		if lm, ok := get[any](own, "model").(*language.Model); ok {
			return lm.View(m)
		}
	}
	return m
}

func problemWith(c *call) any {
	labelled, ok := c.self.(*problem).Problem.(problems.Labelled)
	if !ok || labelled.Labelled() == nil {
		c.fail("only a problem that has a label can judge another model")
	}
	return &problem{labelled.With(network(get[any](c, "model")))}
}
