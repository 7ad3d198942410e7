// Package graph describes a network once, without a device: its ops, sites, weights, named
// inputs and outputs and carried state (Graph), and what one run asks of it (Job). An
// Executor runs any job by the op table, and hands a Backend the regions that it claims.
//
// Shapes leave out the batch. Outside a back end, a value is stored example by example, in
// the order of its node's Stored shape, and weights are stored as PyTorch stores them.
package graph

import (
	"slices"

	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// Batch is the axis that counts a job's examples, which in a sequence graph are tokens.
const Batch = "batch"

// Kind says which of the back ends' kernels can compute a node. See [classify].
type Kind int

// The kinds of node over maps and vectors. Linear stays last, as those of sequences count on from it.
const (
	Input     Kind = iota
	General        // none: the op table computes it
	Conv           // 3x3, stride 1, zero padding 1
	WideConv       // any other window along y and x, in one group and not dilated
	MaxPool        // 3x3, stride 2, padding 1
	SmallPool      // a maximum of up to 3x3, with any stride and no padding
	Average        // over y and x
	BatchNorm      // along the channels
	ReLU
	Add
	Flatten // channel, then row, then column
	Linear  // with a bias
)

// Shape is how kernels and edits see one example: H by W vectors of C values. A flat value has no H or W.
type Shape struct{ C, H, W int }

// Flat reports whether s is a vector rather than a map.
func (s Shape) Flat() bool { return s.H == 0 }

// Len is the number of values in one example.
func (s Shape) Len() int { return s.C * max(s.H, 1) * max(s.W, 1) }

// Named gives a vector or a map its axes, as users see them.
func (s Shape) Named() tensor.Shape {
	if s.Flat() {
		return tensor.Shape{Axes: []string{"feature"}, Sizes: []int{s.C}}
	}
	return tensor.Shape{Axes: []string{"channel", "y", "x"}, Sizes: []int{s.C, s.H, s.W}}
}

// Param is a weight tensor.
type Param struct {
	ID    int // its index in Graph.Params
	Name  string
	Shape []int
	Data  []float32
	// Packed stands for Data in a matrix that has been loaded, and not yet trained.
	Packed Packed
	// Start, if set, is the value that all of an untrained weight has.
	Start *float32
	// Fixed weights, such as a batch norm's statistics, are not trained.
	Fixed bool
}

// Len is the number of values, whether or not Data has been made.
func (p *Param) Len() int { return tensor.Shape{Sizes: p.Shape}.Len() }

// Packed is a matrix in the order and the type that a back end's products read. It never changes.
type Packed interface {
	// Rows fills dst with whole rows, from first on.
	Rows(dst []float32, first int)
	Bytes() int
	Type() tensor.Type
	// Rounds reports whether what it multiplies may be rounded to that type too.
	Rounds() bool
}

// Floats gives the values, which the caller must not change.
func (p *Param) Floats() []float32 {
	if p.Packed == nil {
		return p.Data
	}
	values := tensor.AllocDirty(p.Len())
	p.Packed.Rows(values, 0)
	return values
}

// Row copies one row of a matrix to dst, which is as long.
func (p *Param) Row(dst []float32, row int) {
	if p.Packed != nil {
		p.Packed.Rows(dst, row)
	} else {
		copy(dst, p.Data[row*len(dst):])
	}
}

// Node is one op. If it has a Site, runs can read and edit its output.
type Node struct {
	ID   int // its index in Graph.Nodes
	Site string
	// Op takes the values of In, and then the Weights. Inputs, lone weights and constants have
	// none, and nor have the kinds of a sequence graph, whose formulas depend on the job's texts.
	Op       tensor.Op
	In       []*Node
	Constant *tensor.Tensor
	// Dims is the shape that the op gives, and Stored the same with its axes in the order of memory.
	Dims, Stored tensor.Shape
	// Static nodes depend on no input, and so have no batch.
	Static bool
	// lift is how Op, which describes one example, takes a batch.
	lift lifting

	Kind         Kind
	Shape        Shape
	Weight, Bias *Param
	Statistics   []*Param // a batch norm's mean and variance
	Experts      []*Param // a Mixture's gate, up and down, for each in turn
	Owner        *Node    // the earlier node whose weights these are, if they are shared

	// The rest is for sequence graphs.
	Settings
	// Formula defines a General node, from the values of In and then the Weights.
	Formula func(in []*tensor.Tensor) *tensor.Tensor
	// Narrow nodes come at or after a Pick. Remembered ones are keys or values.
	Narrow, Remembered bool
}

// Weights lists those that n reads itself.
func (n *Node) Weights() []*Param {
	return slices.DeleteFunc(slices.Concat([]*Param{n.Weight, n.Bias}, n.Statistics, n.Experts), func(p *Param) bool { return p == nil })
}

// Output is a result of a run.
type Output struct {
	Name string
	Node *Node
}

// State is carried from one run to the next: In, which starts as zeros, then takes the value that Next had.
type State struct{ In, Next *Node }

// Graph is a network. Its building methods panic with a tensor.Misuse on shapes that do not fit.
type Graph struct {
	Nodes   []*Node // each after its inputs
	Params  []*Param
	Inputs  []*Node // named by their sites
	Outputs []Output
	States  []State
	// Version must grow whenever weights change, so that back ends repack them.
	Version int
	// Frozen counts the first Params, which belong to another graph and are not trained through this one.
	Frozen int
	// Sequence says that the examples are tokens, and that jobs have Texts.
	Sequence bool
	// BFloat16 lets a back end round the factors of products to that, where it is faster. Weights, sums and values stay float32.
	BFloat16 bool
}

// Len counts the weights.
func (g *Graph) Len() (n int) {
	for _, p := range g.Params {
		n += p.Len()
	}
	return n
}

// Trained lists the Params that are not Frozen.
func (g *Graph) Trained() []*Param { return g.Params[g.Frozen:] }

// add appends a node. Its channels or features are innermost in memory.
func (g *Graph) add(n *Node) *Node {
	n.ID, n.Stored = len(g.Nodes), n.Dims
	for _, inner := range []string{"feature", "channel"} {
		if n.Dims.Size(inner) > 0 {
			n.Stored = n.Dims.Only(append(n.Dims.Others(inner), inner)...)
		}
	}
	n.Shape = shapeOf(n.Stored.Sizes)
	n.Narrow = n.Narrow || slices.ContainsFunc(n.In, func(x *Node) bool { return x.Narrow })
	g.Nodes = append(g.Nodes, n)
	return n
}

func shapeOf(sizes []int) Shape {
	last := len(sizes) - 1
	if last < 1 {
		return Shape{C: tensor.Shape{Sizes: sizes}.Len()}
	}
	return Shape{C: sizes[last], H: tensor.Shape{Sizes: sizes[:last-1]}.Len(), W: sizes[last-1]}
}

// Declare adds a weight without its Data.
func (g *Graph) Declare(name string, shape ...int) *Param {
	g.Params = append(g.Params, &Param{ID: len(g.Params), Name: name, Shape: shape})
	return g.Params[len(g.Params)-1]
}

// Allocate gives zeros to the weights that have no Data.
func (g *Graph) Allocate() {
	for _, p := range g.Params {
		if p.Data == nil {
			p.Data = make([]float32, p.Len())
		}
	}
}

// Blank copies g, with weights of its own that are zeros. Packed ones, which never change, are shared.
func (g *Graph) Blank() *Graph {
	c := &Graph{Sequence: g.Sequence, BFloat16: g.BFloat16}
	params, nodes := map[*Param]*Param{}, map[*Node]*Node{}
	for _, p := range g.Params {
		twin := *p
		if p.Packed == nil {
			twin.Data = tensor.Alloc(p.Len())
		}
		params[p], c.Params = &twin, append(c.Params, &twin)
	}
	for _, n := range g.Nodes {
		twin := *n
		twin.In, twin.Statistics, twin.Weight, twin.Bias = twins(n.In, nodes), twins(n.Statistics, params), params[n.Weight], params[n.Bias]
		twin.Experts = twins(n.Experts, params)
		twin.Owner, nodes[n], c.Nodes = nodes[n.Owner], &twin, append(c.Nodes, &twin)
	}
	c.Inputs = twins(g.Inputs, nodes)
	for _, out := range g.Outputs {
		c.Outputs = append(c.Outputs, Output{out.Name, nodes[out.Node]})
	}
	for _, s := range g.States {
		c.States = append(c.States, State{nodes[s.In], nodes[s.Next]})
	}
	return c
}

func twins[T comparable](items []T, twin map[T]T) (all []T) {
	for _, item := range items {
		all = append(all, twin[item])
	}
	return all
}

// Source adds a node whose value a job gives: an input, or the start of a State.
func (g *Graph) Source(site string, shape tensor.Shape) *Node {
	return g.add(&Node{Kind: Input, Site: site, Dims: shape})
}

// Input adds an input that is a vector or a map.
func (g *Graph) Input(site string, shape Shape) *Node {
	g.Inputs = append(g.Inputs, g.Source(site, shape.Named()))
	return g.Inputs[len(g.Inputs)-1]
}

// WeightNode makes a weight, with names for its axes, an operand of any op.
func (g *Graph) WeightNode(p *Param, axes []string) *Node {
	return g.add(&Node{Kind: General, Static: true, Weight: p, Dims: tensor.Shape{Axes: axes, Sizes: p.Shape}})
}

// ConstantNode does the same for a tensor.
func (g *Graph) ConstantNode(t *tensor.Tensor) *Node {
	return g.add(&Node{Kind: General, Static: true, Constant: t, Dims: tensor.ShapeOf(t)})
}

// Apply adds an op of the table, as it applies to one example. The weights are its last inputs.
func (g *Graph) Apply(op tensor.Op, in []*Node, weights ...*Param) *Node {
	n := &Node{Op: op, In: in, Static: !slices.ContainsFunc(in, func(x *Node) bool { return !x.Static })}
	for i, p := range weights {
		switch i {
		case 0:
			n.Weight = p
		case 1:
			n.Bias = p
		default:
			n.Statistics = append(n.Statistics, p)
		}
	}
	n.Dims = tensor.ShapeOf(tensor.Do(op, n.placeholders(0)...))
	if n.Dims.Size(Batch) > 0 {
		tensor.Failf("a network describes one example, so nothing in it has the axis %s", Batch)
	}
	g.add(n)
	if n.Kind = g.classify(n); n.Kind == General {
		n.lift = n.lifting()
	}
	return n
}

// layer is Apply for an op whose site is its name with "_out" added. It has a weight and a bias if a shape is given.
func (g *Graph) layer(name string, op tensor.Op, in []*Node, weight ...int) *Node {
	var weights []*Param
	if weight != nil {
		weights = []*Param{g.Declare(name+".weight", weight...), g.Declare(name+".bias", weight[0])}
		g.Allocate()
	}
	n := g.Apply(op, in, weights...)
	n.Site = name + "_out"
	return n
}

// Conv adds a 3x3 convolution with the given number of output channels.
func (g *Graph) Conv(name string, x *Node, channels int) *Node {
	return g.layer(name, ops.Conv{Axis: "channel", Window: ops.Square(3, 1, 1), Groups: 1}, []*Node{x}, channels, x.Shape.C, 3, 3)
}

// MaxPool halves a map, rounding up.
func (g *Graph) MaxPool(name string, x *Node) *Node {
	return g.layer(name, ops.Pool{Window: ops.Square(3, 2, 1)}, []*Node{x})
}

// ReLU adds max(x, 0).
func (g *Graph) ReLU(name string, x *Node) *Node { return g.layer(name, tensor.ReLU, []*Node{x}) }

// Add adds x + y.
func (g *Graph) Add(name string, x, y *Node) *Node { return g.layer(name, tensor.Add, []*Node{x, y}) }

// Flatten turns a map into a vector.
func (g *Graph) Flatten(name string, x *Node) *Node {
	return g.layer(name, tensor.Merge{Axes: mapAxes, Into: "feature"}, []*Node{x})
}

// Linear adds a dense layer with the given number of outputs.
func (g *Graph) Linear(name string, x *Node, features int) *Node {
	return g.layer(name, ops.Linear{Axis: "feature"}, []*Node{x}, features, x.Shape.C)
}
