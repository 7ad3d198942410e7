package nn

import (
	"maps"
	"regexp"
	"slices"

	"loupe/nn/checkpoint"
	"loupe/nn/graph"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// Limits of a Design, all above those of the widest IMPALA.
const (
	MaxLayers      = 1000   // of Add
	MaxOps         = 50_000 // of any kind, with every step of a recurrence
	MaxChannels    = 2048
	MaxFeatures    = 1 << 16
	MaxWeights     = 500_000_000
	MaxActivations = 1 << 30 // in one example, over all ops
)

// Design is a network being described. Its inputs, state and weights are placeholders for one
// example, with no batch, and any op of the table may be applied to them. The methods that
// give tensors follow [tensor.Do]: they panic with a [tensor.Misuse], which [tensor.Try] recovers.
type Design struct {
	tape  *tensor.Tape
	graph *graph.Graph
	// A placeholder gets its node when it, or one made from it, is named.
	nodes   map[*Tensor]*graph.Node
	params  map[*Tensor]*Param
	weights map[string]*Tensor
	sites   map[string]*Tensor
	cost
}

// NewNetwork starts a design that has no inputs yet.
func NewNetwork() *Design {
	return &Design{tape: tensor.NewTape(), graph: new(graph.Graph),
		nodes: map[*Tensor]*graph.Node{}, params: map[*Tensor]*Param{}, weights: map[string]*Tensor{}, sites: map[string]*Tensor{}}
}

// cost is the size of a network so far.
type cost struct{ ops, weightCount, activations int }

func (c *cost) addWeight(name string, shape []int) {
	count := 1.0
	for _, size := range shape {
		count *= float64(size)
	}
	if total := float64(c.weightCount) + count; total > MaxWeights {
		tensor.Failf("%s brings the network to %.0f weights, and the limit is %d: pool more before it, or make it smaller", name, total, MaxWeights)
	}
	c.weightCount += int(count)
}

func (c *cost) addNode(shape tensor.Shape) {
	if c.ops >= MaxOps {
		tensor.Failf("the network has more than %d ops: run a long sequence in pieces, and carry the state", MaxOps)
	} else if total := c.activations + shape.Len(); total > MaxActivations {
		tensor.Failf("%s brings an example's activations to %d, and the limit is %d: pool earlier, or use fewer channels", shape, total, MaxActivations)
	}
	c.ops, c.activations = c.ops+1, c.activations+shape.Len()
}

var layerName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.:-]{0,199}$`)

func checkName(name string) {
	if !layerName.MatchString(name) {
		tensor.Failf("%.120q is not a layer's name: use 1 to 200 letters, digits, dots, dashes and underscores", name)
	}
}

func checkExample(shape tensor.Shape) {
	tensor.Must(tensor.Check(shape.Axes, shape.Sizes))
	if shape.Size(graph.Batch) > 0 || len(shape.Axes) >= tensor.MaxAxes {
		tensor.Failf("a network describes one example, so %s may not have the axis %s, nor more than %d others", shape, graph.Batch, tensor.MaxAxes-1)
	}
}

func (d *Design) claim(site string) {
	checkName(site)
	if d.sites[site] != nil {
		tensor.Failf("the name %s is taken: each layer needs its own", layerOf(site))
	}
}

func (d *Design) source(name string, shape tensor.Shape) *Tensor {
	d.claim(name)
	checkExample(shape)
	d.addNode(shape)
	t := d.tape.Placeholder(shape)
	d.nodes[t], d.sites[name] = d.graph.Source(name, shape), t
	return t
}

// Input adds an input, whose name is also its site.
func (d *Design) Input(name string, shape tensor.Shape) *Tensor {
	t := d.source(name, shape)
	d.graph.Inputs = append(d.graph.Inputs, d.nodes[t])
	return t
}

// State adds a value that one run hands to the next, and that starts as zeros. Its name is also its site.
func (d *Design) State(name string, shape tensor.Shape) *Tensor {
	t := d.source(name, shape)
	d.graph.States = append(d.graph.States, graph.State{In: d.nodes[t]})
	return t
}

// Carry says what a State is in the next run.
func (d *Design) Carry(state, next *Tensor) {
	i := slices.IndexFunc(d.graph.States, func(s graph.State) bool { return s.In == d.nodes[state] })
	if i < 0 || d.graph.States[i].Next != nil {
		tensor.Failf("only a state of this network can be carried, and only once")
	} else if !tensor.ShapeOf(state).Equal(tensor.ShapeOf(next)) {
		tensor.Failf("the state %s has the shape %s, and its next value %s", d.nodes[state].Site, state.Describe(), next.Describe())
	}
	if !slices.Equal(state.Axes(), next.Axes()) { // so that both lie alike in memory
		next = tensor.Do(tensor.Permute{Axes: state.Axes()}, next)
	}
	d.graph.States[i].Next = d.varying(next, "a state's next value")
}

// Weight gives the weight of a name, which it adds if that is new. It starts Glorot-uniform
// if it has two axes or more and no start is given, and otherwise as start or zeros.
func (d *Design) Weight(name string, shape tensor.Shape, start *float32) *Tensor {
	if known := d.weights[name]; known != nil {
		if !slices.Equal(known.Shape(), shape.Sizes) {
			tensor.Failf("the weight %s has the shape %v, and cannot be shared as %v", name, known.Shape(), shape.Sizes)
		} else if slices.Equal(known.Axes(), shape.Axes) {
			return known
		}
		return ops.Label(known, shape.Axes...)
	}
	checkName(name)
	d.addWeight(name, shape.Sizes)
	checkExample(shape)
	t, p := d.tape.Placeholder(shape), d.graph.Declare(name, slices.Clone(shape.Sizes)...)
	p.Start, d.weights[name], d.params[t] = start, t, p
	return t
}

// Fix keeps training from changing a Weight.
func (d *Design) Fix(weight *Tensor) {
	if p := d.params[weight]; p != nil {
		p.Fixed = true
	}
}

// Site names a value, so that runs can read and edit it. Later ops must use the tensor that it returns.
func (d *Design) Site(name string, t *Tensor) *Tensor {
	d.claim(name)
	if d.nodes[t] != nil { // ops have read it as it is, or it has another name
		t = tensor.Do(tensor.Permute{Axes: t.Axes()}, t)
	}
	d.varying(t, "a site").Site, d.sites[name] = name, t
	return t
}

// Name is that of t's site, if it has one.
func (d *Design) Name(t *Tensor) string {
	if n := d.nodes[t]; n != nil {
		return n.Site
	}
	return ""
}

// varying is node, for a value that must depend on an input or a state.
func (d *Design) varying(t *Tensor, what string) *graph.Node {
	n := d.node(t)
	if n.Static {
		tensor.Failf("%s must depend on an input or a state, and this one of shape %s does not", what, t.Describe())
	}
	return n
}

// node adds t to the graph, after what it was made from.
func (d *Design) node(t *Tensor) *graph.Node {
	leaf := func(t *Tensor) bool { return d.nodes[t] != nil || d.params[t] != nil || !t.IsPlaceholder() }
	for _, x := range tensor.Walk([]*Tensor{t}, leaf) {
		if leaf(x) {
			continue
		}
		op, in := x.Origin()
		if op == nil || !x.IsTracked() {
			tensor.Failf("this network and a layer of shape %s that it reads belong to different networks", x.Describe())
		} else if tensor.Name(op) == "" {
			tensor.Failf("a network cannot hold a gradient's own steps")
		}
		var weights []*Param
		if takesWeights(op) && !slices.ContainsFunc(in[1:], func(w *Tensor) bool { return d.params[w] == nil }) {
			for _, w := range in[1:] {
				weights = append(weights, d.params[w])
			}
			in = in[:1]
		}
		operands := make([]*graph.Node, len(in))
		for i, operand := range in {
			operands[i] = d.leaf(operand)
		}
		checkExample(tensor.ShapeOf(x))
		d.addNode(tensor.ShapeOf(x))
		d.nodes[x] = d.graph.Apply(op, operands, weights...)
	}
	return d.leaf(t)
}

// takesWeights reports whether op reads all inputs but its first by the order of their axes, as a back end reads weights.
func takesWeights(op tensor.Op) bool {
	switch op.(type) {
	case ops.Conv, ops.Linear, ops.BatchNorm:
		return true
	}
	return false
}

func (d *Design) leaf(t *Tensor) *graph.Node {
	if d.nodes[t] == nil {
		checkExample(tensor.ShapeOf(t))
		d.addNode(tensor.ShapeOf(t))
		if p := d.params[t]; p != nil {
			d.nodes[t] = d.graph.WeightNode(p, t.Axes())
		} else {
			d.nodes[t] = d.graph.ConstantNode(t.Detach())
		}
	}
	return d.nodes[t]
}

// Model makes an untrained model with some outputs, which shares nothing with the design. One that has no
// site gets its own name. With the vectors logits and value among them, it is a policy.
func (d *Design) Model(outputs map[string]*Tensor, seed uint64) (*Model, error) {
	m, err := d.build(outputs)
	if err != nil {
		return nil, err
	}
	glorot(m, seed)
	return m, nil
}

// Trained is Model with the weights given, which must be those of the design and no others.
func (d *Design) Trained(outputs map[string]*Tensor, weights map[string]checkpoint.Tensor) (*Model, error) {
	m, err := d.build(outputs)
	if err != nil {
		return nil, err
	}
	return m, m.setWeights(weights)
}

func (d *Design) build(outputs map[string]*Tensor) (*Model, error) {
	m, err := tensor.Try(func() *Model {
		d.graph.Outputs = nil
		for _, name := range slices.Sorted(maps.Keys(outputs)) {
			t := outputs[name]
			if d.Name(t) == "" {
				t = d.Site(name, t)
			}
			d.graph.Outputs = append(d.graph.Outputs, graph.Output{Name: name, Node: d.nodes[t]})
		}
		return tensor.Must(nodeListOf(d.graph).build())
	})
	if err != nil {
		return nil, err
	}
	m.preferLayers()
	return m, nil
}
