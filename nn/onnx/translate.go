package onnx

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"loupe/nn"
	"loupe/nn/tensor"
)

// Limits of a translation.
const (
	mostOpset = 29
	maxValues = 1 << 28 // in one tensor
	maxFolded = 1 << 30 // in all the constants that loading computes
	maxTried  = 1 << 35 // in a trial
	maxSteps  = 4 * nn.MaxOps
)

// What makes a valid model unsupported.
var (
	errOp      = errors.New("it has ops that are not supported")
	errType    = errors.New("a type that is not supported")
	errSetting = errors.New("a setting that is not supported")
	errEmpty   = errors.New("a tensor with no values is not supported")
	errVaries  = errors.New("must be a constant, and depends on the model's inputs")
)

// operator translates one of ONNX's.
type operator func(c *call) []*value

// operators has them by name. Each file adds its own.
var operators = map[string]operator{}

// define adds an operator that has one result.
func define(name string, op func(c *call) *value) {
	operators[name] = func(c *call) []*value { return []*value{op(c)} }
}

// Ops lists those of ONNX that are supported.
func Ops() []string { return slices.Sorted(maps.Keys(operators)) }

// checkOps refuses a model with ops that are not supported, and lists them all.
func (m *modelProto) checkOps() {
	missing := map[string]bool{}
	var visit func(g *graphProto)
	visit = func(g *graphProto) {
		for _, n := range g.nodes {
			if operators[n.op] == nil {
				missing[strings.Trim(fmt.Sprintf("%.80q", n.op), `"`)] = true
			}
			for _, a := range n.attributes {
				if a.graph != nil {
					visit(a.graph)
				}
			}
		}
	}
	visit(m.graph)
	if names := slices.Sorted(maps.Keys(missing)); len(names) > 0 {
		tensor.Failf("%w: %s", errOp, strings.Join(names[:min(len(names), 200)], ", "))
	} else if m.opset < 1 || m.opset > mostOpset {
		tensor.Failf("%w: opset %d; export it with one up to %d", errSetting, m.opset, mostOpset)
	}
}

// translation is one pass over a graph. Given placeholders it records ops, and given values it computes.
type translation struct {
	*source
	opset int
	// symbolic says that the inputs are placeholders, and resizable that they may come in other sizes.
	symbolic, resizable bool
	first               *value // input
	// whole has the values for all of a batch of fixed size, where one example is translated in its place.
	whole map[string]*value
	// maps has the shapes that convolutions have given.
	maps map[string]bool
	// batched says that one example stands for a batch of several.
	batched      bool
	values       map[string]*value
	initializers map[string]*tensorProto
	sizes        map[string][]int // of values, even those that have been dropped
	// weights has the constants that are to be trained, and steps the nodes so far.
	weights map[*tensor.Tensor]weight
	steps   []*call
	folded  int64
	calls   int
}

func (f *file) begin(inputs map[string]*value, l layout) *translation {
	tr := &translation{source: f.source, opset: f.opset, resizable: l.resizable(), first: inputs[l.inputs[0].name], maps: map[string]bool{}, sizes: map[string][]int{},
		values: maps.Clone(inputs), initializers: map[string]*tensorProto{}, weights: map[*tensor.Tensor]weight{}}
	for name, v := range inputs {
		tr.sizes[name] = v.sizes
	}
	tr.symbolic = tr.first.varies()
	tr.batched = tr.symbolic && l.batch > 1
	if tr.batched && !l.dynamic {
		whole := f.begin(l.whole().placeholders(), l.whole())
		whole.graph(f.graph)
		tr.whole = whole.values
	}
	return tr
}

func (tr *translation) graph(g *graphProto) (outputs []*value) {
	for _, t := range g.initializers {
		tr.initializers[t.name] = t
	}
	last := map[string]*nodeProto{} // to read each value
	for _, n := range g.nodes {
		for _, name := range n.inputs {
			last[name] = n
		}
	}
	for _, out := range g.outputs {
		delete(last, out.name)
	}
	keep := tr.symbolic || slices.ContainsFunc(g.nodes, func(n *nodeProto) bool { return n.op == "If" }) || tr.calls > 0
	for _, n := range g.nodes {
		if _, err := tensor.Try(func() any { tr.node(n); return nil }); err != nil {
			tensor.Failf("%s %.100q: %w", n.op, n.label(), err)
		}
		for _, name := range n.inputs {
			if !keep && last[name] == n {
				delete(tr.values, name)
			}
		}
	}
	for _, out := range g.outputs {
		outputs = append(outputs, tr.find(out.name))
	}
	return outputs
}

func (n *nodeProto) label() string {
	if n.name == "" && len(n.outputs) > 0 {
		return n.outputs[0]
	}
	return n.name
}

func (tr *translation) find(name string) *value {
	if v := tr.values[name]; v != nil {
		return v
	}
	t := tr.initializers[name]
	if t == nil {
		tensor.Failf("it reads %.100q, which nothing before it gives", name)
	}
	v := *tr.value(t)
	if v.kind.isFloat() {
		v.weight = name
	}
	tr.values[name] = &v
	return &v
}

func (tr *translation) node(n *nodeProto) {
	c := &call{translation: tr, nodeProto: n, in: make([]*value, len(n.inputs)), read: map[string]bool{}, modules: modulesOf(n)}
	for i, name := range n.inputs {
		if name != "" {
			c.in[i] = tr.find(name)
		}
	}
	c.spend(1)
	c.holdWeights()
	c.cutConstants()
	results := operators[n.op](c)
	for name := range n.attributes {
		if !c.read[name] {
			tensor.Failf("%w: the attribute %.40q", errSetting, name)
		}
	}
	for i, name := range n.outputs {
		if name == "" {
			continue
		} else if i >= len(results) {
			tensor.Failf("%w: its output number %d", errSetting, i)
		}
		tr.values[name], tr.sizes[name] = c.noted(results[i], name), results[i].sizes
		c.results = append(c.results, tr.values[name])
	}
	if tr.symbolic {
		tr.steps = append(tr.steps, c)
	}
}

// spend counts work that a loop does, which a file could otherwise make endless.
func (c *call) spend(steps int) {
	c.calls += steps
	if c.calls > maxSteps {
		tensor.Failf("the model has over %d ops, counting each step of a recurrence", maxSteps)
	}
}

// afford counts values that are computed in loading.
func (c *call) afford(values int) {
	c.folded += int64(values)
	if c.symbolic && c.folded > maxFolded || c.folded > maxTried {
		tensor.Failf("loading it would compute over %d values", c.folded)
	}
}

// moves are the ops that leave a weight a weight, whatever sizes they are given.
var moves = strings.Fields("Cast Concat Expand Flatten Identity Reshape Slice Squeeze Tile Transpose Unsqueeze")

// noted is a result, with where it came from if it is a constant.
func (c *call) noted(result *value, name string) *value {
	v := *result
	if v.varies() {
		v.t, v.weight, v.sized = ordered(v.t, present(v.axes)), "", false
		return &v
	}
	c.afford(product(v.sizes))
	for _, in := range c.in {
		if in == nil {
			continue
		}
		v.sized = v.sized || in.sized || in.varies()
		if v.weight == "" && v.kind.isFloat() {
			v.weight = in.weight
		}
	}
	if v.sized && !slices.Contains(moves, c.op) { // such as the angles that rotate each position
		v.weight = ""
	}
	if c.op == "Identity" && v.weight != "" { // torch stores equal weights once
		v.weight = name
	}
	return &v
}

// call is a node being translated.
type call struct {
	*translation
	*nodeProto
	in      []*value
	read    map[string]bool // the attributes that have been
	modules []string        // that it is within, outermost first
	results []*value
	// result is the first of those that the network needs, and inner has sites within it, by the endings of their names.
	result *value
	inner  []site
}

// since refuses an op's earlier form, which meant something else.
func (c *call) since(opset int) {
	if c.opset < opset {
		tensor.Failf("%w: its form before opset %d", errSetting, opset)
	}
}

// has reports whether an optional input is there, and holds something.
func (c *call) has(i int) bool { return i < len(c.in) && c.in[i] != nil && c.in[i].t != nil }

// any gives an input, which may hold no values.
func (c *call) any(i int) *value {
	if i >= len(c.in) || c.in[i] == nil {
		tensor.Failf("it lacks its input number %d", i)
	}
	return c.in[i]
}

func (c *call) input(i int) *value {
	if c.any(i).t == nil {
		tensor.Failf("%w", errEmpty)
	}
	return c.in[i]
}

// ranked is an input that has at least so many dimensions.
func (c *call) ranked(i, least int) *value {
	if c.input(i).rank() < least {
		tensor.Failf("its input number %d has the shape %v, and needs %d axes", i, c.in[i].sizes, least)
	}
	return c.in[i]
}

func (c *call) all() (values []*value) {
	for i := range max(1, len(c.in)) {
		values = append(values, c.input(i))
	}
	return values
}

// attribute gives one, or one with nothing in it.
func (c *call) attribute(name string) *attribute {
	c.read[name] = true
	if a := c.attributes[name]; a != nil {
		return a
	}
	return new(attribute)
}

// ignore passes over attributes that make no difference.
func (c *call) ignore(names ...string) {
	for _, name := range names {
		c.read[name] = true
	}
}

func firstOr[T any](items []T, otherwise T) T { return append(slices.Clip(items), otherwise)[0] }

func (c *call) ints(name string) []int             { return integers(c.attribute(name).ints) }
func (c *call) int(name string, otherwise int) int { return firstOr(c.ints(name), otherwise) }
func (c *call) flag(name string, otherwise bool) bool {
	return c.int(name, map[bool]int{true: 1}[otherwise]) != 0
}
func (c *call) float(name string, otherwise float32) float32 {
	return firstOr(c.attribute(name).floats, otherwise)
}

// choice gives a text attribute, which must be one of some. The first is the default.
func (c *call) choice(name string, known ...string) string {
	text := firstOr(c.attribute(name).texts, known[0])
	if !slices.Contains(known, text) {
		tensor.Failf("%w: %s = %.40q", errSetting, name, text)
	}
	return text
}

// numbers gives an input that must be constant, or if there is none, the attribute that earlier opsets had in its place.
func (c *call) numbers(i int, attribute string) []float32 {
	a := c.attribute(attribute)
	switch {
	case !c.has(i) && a.ints != nil:
		return list(integers(a.ints)...).floats()
	case !c.has(i):
		return a.floats
	case c.in[i].varies():
		tensor.Failf("its input %.100q %w", c.inputs[i], errVaries)
	case product(c.in[i].sizes) > maxList:
		tensor.Failf("its input %.100q has over %d values", c.inputs[i], maxList)
	}
	return c.in[i].floats()
}

func (c *call) integers(i int, attribute string) []int { return integers(c.numbers(i, attribute)) }

// sameLength refuses a list that does not have n items.
func sameLength[T any](what string, items []T, n int) []T {
	if len(items) != n {
		tensor.Failf("it has %d %s, and needs %d", len(items), what, n)
	}
	return items
}

func init() {
	operators["If"] = func(c *call) []*value {
		c.ignore("then_branch", "else_branch")
		branch := c.attribute("else_branch").graph
		if sameLength("conditions", c.numbers(0, ""), 1)[0] != 0 {
			branch = c.attribute("then_branch").graph
		}
		if branch == nil {
			tensor.Failf("it lacks a branch")
		}
		return c.graph(branch)
	}
}
