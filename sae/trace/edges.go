package trace

import (
	"context"
	"slices"

	"loupe/nn"
	"loupe/nn/models"
	"loupe/nn/ops"
	"loupe/nn/tensor"
	"loupe/sae/internal/vec"
)

// Edges are found forwards. What the nodes of one position write is carried up through the layers together, as a
// tensor of position, source and feature that covers only that position and later ones, and each layer's features read it.

// mostCarried is the most values in that tensor.
var mostCarried = 1 << 21

// stage is a block, as it acts on the prompt.
type stage struct {
	block
	// pattern has the axes head, position and key, and includes the norms' factors before and after attention.
	pattern *nn.Tensor
	// written and read are the factors, by position, of the norm after attention and of the one before the MLP.
	written, read *nn.Tensor
	readers
}

// readers is the nodes that read the residual stream at one depth, by position.
type readers struct {
	nodes [][]int
	// rows has the axes target and feature.
	rows []*nn.Tensor
}

func cut(x *nn.Tensor, axis string, from, to int) *nn.Tensor {
	return tensor.Do(tensor.Slice{Axis: axis, From: from, To: to}, x)
}

func onwards(x *nn.Tensor, first int) *nn.Tensor {
	return cut(x, "position", first, x.Size("position"))
}

func renamed(x *nn.Tensor, from, to string) *nn.Tensor {
	return tensor.Do(tensor.Rename{From: from, To: to}, x)
}

// joined concatenates those of the tensors that are not nil.
func joined(axis string, parts ...*nn.Tensor) *nn.Tensor {
	switch parts = slices.DeleteFunc(parts, func(x *nn.Tensor) bool { return x == nil }); len(parts) {
	case 0:
		return nil
	case 1:
		return parts[0]
	}
	return tensor.Do(tensor.ConcatAlong{Axis: axis}, parts...)
}

func (f *frozen) stage(layer int) stage {
	written, read := f.factors(models.Site(layer, "ln1_post")), f.factors("")
	if f.normalised(layer) {
		read = f.factors(models.Site(layer, "ln2"))
	}
	s := stage{block: f.blocks[layer], written: vector("position", written), read: vector("position", read)}
	pattern := renamed(f.at(models.Site(layer, "attn.hook_pattern")), "query", "position")
	pattern = tensor.Mul.Of(tensor.Mul.Of(pattern, vector("key", f.factors(models.Site(layer, "ln1")))), s.written)
	s.pattern = placed(pattern, "head", "position", "key")
	delete(f.cache, models.Site(layer, "attn.hook_pattern"))
	s.readers = f.readers(layer, read, func(nodes []int) *nn.Tensor {
		var features []int
		for _, i := range nodes {
			features = append(features, f.Nodes[i].Index)
		}
		rows := matrix(vec.PickRows(f.Layers[layer].Encoder, features), "target", "feature")
		if f.normalised(layer) {
			return f.centred(rows, "feature")
		}
		return rows
	})
	return s
}

// readers finds the features or logits of a layer, and gives each room for its edges.
func (f *frozen) readers(layer int, factors []float32, rows func(nodes []int) *nn.Tensor) readers {
	r := readers{make([][]int, len(f.Tokens)), make([]*nn.Tensor, len(f.Tokens))}
	earlier := slices.IndexFunc(f.Nodes, func(n Node) bool { return n.Layer == layer })
	for i := earlier; i < len(f.Nodes) && f.Nodes[i].Layer == layer; i++ {
		if n := f.Nodes[i]; n.Kind != Error {
			r.nodes[n.Position], f.Into[i] = append(r.nodes[n.Position], i), make([]float32, earlier)
		}
	}
	for position, nodes := range r.nodes {
		if nodes != nil {
			r.rows[position] = placed(tensor.Mul.Of(rows(nodes), tensor.Scalar(factors[position])), "target", "feature")
		}
	}
	return r
}

// each visits what every source in x, whose positions start at first, gives to every reader there.
func (r readers) each(x *nn.Tensor, first int, visit func(target int, bySource []float32)) {
	var targets []int
	var parts []*nn.Tensor
	for i, nodes := range r.nodes[first:][:x.Size("position")] {
		if nodes != nil {
			targets = append(targets, nodes...)
			parts = append(parts, ops.Dot(r.rows[first+i], tensor.Do(tensor.Select{Axis: "position", Index: i}, x), "feature"))
		}
	}
	if targets == nil {
		return
	}
	edges := vec.MatrixOf(tensor.Must(joined("target", parts...).Permute("target", "source")), 1)
	for i, target := range targets {
		visit(target, edges.Row(i))
	}
}

// attend gives attention's output at the positions from first on, for an x that is zero outside its own, which start there.
func (s stage) attend(x *nn.Tensor, first int) *nn.Tensor {
	pattern := cut(onwards(s.pattern, first), "key", first, first+x.Size("position"))
	values := ops.Dot(renamed(x, "position", "key"), s.value, "feature")
	if x.Size("position") == 1 { // each head's output is then one vector, at some strength
		return ops.Dot(pattern, ops.Dot(values, s.out, "inner"), "head", "key")
	}
	return ops.Dot(ops.Dot(pattern, values, "key"), s.out, "head", "inner")
}

// plusSkip adds to x what a skip connection makes of the MLP's input, at the positions from first on.
func (s stage) plusSkip(x, input *nn.Tensor, first int) *nn.Tensor {
	if s.skip == nil {
		return x
	}
	return tensor.Add.Of(x, tensor.Mul.Of(ops.Dot(renamed(input, "feature", "in"), s.skip, "in"), onwards(s.read, first)))
}

// carrier has the stages, and the logits after them.
type carrier struct {
	*frozen
	stages []stage
	logits readers
}

// connect sets the edges, the biases and the effects.
func (f *frozen) connect(ctx context.Context, progress func(done, total int)) {
	targets := len(f.Ranked(Feature, Logit))
	if err := tensor.Fits(float64(targets) * float64(len(f.Nodes))); err != nil {
		tensor.Failf("a graph of %d nodes %w: allow fewer features", len(f.Nodes), err)
	}
	f.Into = make([][]float32, len(f.Nodes))
	c := carrier{frozen: f}
	for layer := range f.Layers {
		c.stages = append(c.stages, f.stage(layer))
	}
	c.logits = f.readers(len(f.Layers), f.factors("ln_final"), func([]int) *nn.Tensor { return f.centred(renamed(f.rows, "row", "target"), "feature") })
	c.carryBiases()
	c.predict()
	sources := make([][]int, len(f.Tokens))
	for i, n := range f.Nodes {
		if n.Kind != Logit {
			sources[n.Position] = append(sources[n.Position], i)
		}
	}
	for position, all := range sources {
		for some := range slices.Chunk(all, max(1, mostCarried/((len(f.Tokens)-position)*f.Layers[0].Width()))) {
			tensor.Must(0, ctx.Err())
			c.carry(some, position)
		}
		if progress != nil {
			progress(position+1, len(sources))
		}
	}
}

// carryBiases adds to each node's Bias what the constants before it give.
func (c carrier) carryBiases() {
	shape := tensor.Shape{Axes: []string{"position", "source", "feature"}, Sizes: []int{len(c.Tokens), 1, c.Layers[0].Width()}}
	x := tensor.Full(shape, 0).To(tensor.Picked())
	if positions := c.at("hook_pos_embed"); positions != nil {
		x = tensor.Add.Of(x, positions)
	}
	add := func(target int, bias []float32) { c.Nodes[target].Bias += bias[0] }
	for layer, s := range c.stages {
		input := x
		x = tensor.Add.Of(tensor.Add.Of(x, s.attend(x, 0)), tensor.Mul.Of(s.constant, s.written))
		if !s.parallel {
			input = x
		}
		s.each(input, 0, add)
		x = tensor.Add.Of(s.plusSkip(x, input, 0), c.constants[layer])
	}
	c.logits.each(x, 0, add)
}

// writes is what some nodes of one position add after a layer, or nil if none of them writes there.
func (c carrier) writes(nodes []int, layer int) *nn.Tensor {
	width := c.Layers[0].Width()
	var all *nn.Tensor
	for i, node := range nodes {
		n := c.Nodes[node]
		if part := n.writes[min(len(n.writes), (layer-n.Layer)*width):]; len(part) > 0 {
			if all == nil {
				all = tensor.New([]string{"position", "source", "feature"}, []int{1, len(nodes), width})
			}
			copy(all.Floats()[i*width:], part[:width])
		}
	}
	if all == nil {
		return nil
	}
	return all.To(tensor.Picked())
}

// carry sets the edges from some nodes of one position, which are in the order of their layers.
func (c carrier) carry(sources []int, position int) {
	last := len(c.Tokens) - 1
	padded := func(x *nn.Tensor) *nn.Tensor {
		if x == nil || position == last {
			return x
		}
		return tensor.Do(ops.Pad{Axis: "position", After: last - position}, x)
	}
	set := func(first int) func(int, []float32) {
		return func(target int, edges []float32) {
			for i, w := range edges {
				c.Into[target][sources[first+i]] = w
			}
		}
	}
	// The first sources are in x. Those of the layer before are fresh: they have not yet left their position.
	var x, fresh *nn.Tensor
	carried, born := 0, 0
	for layer := c.Nodes[sources[0]].Layer; ; layer++ {
		for carried = born; born < len(sources) && c.Nodes[sources[born]].Layer == layer; {
			born++
		}
		fresh = c.writes(sources[carried:born], layer)
		later := c.writes(sources[:carried], layer)
		if layer == len(c.stages)-1 {
			if later != nil && position == last {
				x = tensor.Add.Of(x, later)
			}
			break
		} else if later != nil {
			x = tensor.Add.Of(x, padded(later))
		}
		s := c.stages[layer+1]
		var attended [2]*nn.Tensor
		for i, part := range []*nn.Tensor{x, fresh} {
			if part != nil {
				attended[i] = s.attend(part, position)
			}
		}
		input := joined("source", x, padded(fresh))
		x = tensor.Add.Of(input, joined("source", attended[:]...)).Settle()
		if !s.parallel {
			input = x
		}
		s.each(input, position, set(0))
		if first := last - position; layer+2 == len(c.stages) { // only the last position goes on to the logits
			x = s.plusSkip(onwards(x, first), onwards(input, first), last)
		} else {
			x = s.plusSkip(x, input, position).Settle()
		}
	}
	if x != nil {
		c.logits.each(x, last, set(0))
	}
	if fresh != nil && position == last {
		c.logits.each(fresh, last, set(carried))
	}
}
