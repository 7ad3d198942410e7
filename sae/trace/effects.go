package trace

import (
	"slices"

	"loupe/nn"
	"loupe/nn/models"
	"loupe/nn/ops"
	"loupe/nn/tensor"
	"loupe/sae/internal/vec"
)

// The sum over a node's paths is a poor guess at what ablating it does: a norm gives back whatever part of the loss only
// shortened the vector. A scale follows from what the nodes write, so the graph can allow for that. Attention patterns
// and errors stay as they are, and no MLP of the model is used.

// predict sets each node's Effect, by carrying the Target's slope back through the stages, by position and feature.
func (c carrier) predict() {
	last := len(c.Tokens) - 1
	slope := tensor.New([]string{"position", "feature"}, []int{len(c.Tokens), len(c.direction)})
	copy(vec.MatrixOf(slope, 1).Row(last), c.direction)
	slope = tensor.Mul.Of(c.centred(slope, "feature"), vector("position", c.factors("ln_final")))
	slope = c.throughScale(slope, "ln_final")
	after := make([]nn.Matrix, len(c.stages))
	for layer, s := range slices.Backward(c.stages) {
		after[layer] = nn.Vectors(slope)
		c.setEffects(layer, after[layer:])
		read := c.readBy(s.readers)
		if s.skip != nil {
			read = tensor.Add.Of(read, tensor.Mul.Of(renamed(ops.Dot(slope, s.skip, "feature"), "in", "feature"), s.read))
		}
		if c.normalised(layer) {
			read = c.throughScale(read, models.Site(layer, "ln2"))
		}
		attended := slope
		slope = tensor.Add.Of(slope, read).Settle()
		if !s.parallel {
			attended = slope
		}
		heads := ops.Dot(c.throughLaterScale(attended, layer), s.out, "feature")
		values := ops.Dot(renamed(ops.Dot(s.pattern, heads, "position"), "key", "position"), s.value, "head", "inner")
		slope = tensor.Add.Of(slope, c.throughScale(values, models.Site(layer, "ln1"))).Settle()
	}
	c.setEffects(-1, []nn.Matrix{nn.Vectors(slope)})
}

// setEffects takes the slopes after a layer, and after each later one.
func (c carrier) setEffects(layer int, slopes []nn.Matrix) {
	for i, n := range c.Nodes {
		if n.Layer == layer {
			c.Nodes[i].Effect = n.ablated(slopes)
		}
	}
}

// ablated is the change that such slopes give for taking away what the node writes.
func (n Node) ablated(slopes []nn.Matrix) (change float64) {
	for later := range len(n.writes) / slopes[0].Cols {
		row := slopes[later].Row(n.Position)
		change -= vec.InnerProduct(row, n.writes[later*len(row):][:len(row)])
	}
	return change
}

// readBy is the slope at the input of some features, whose Effects are known. Each one's value goes with its input.
func (c carrier) readBy(r readers) *nn.Tensor {
	var rows []*nn.Tensor
	for position, nodes := range r.nodes {
		row := vector("feature", make([]float32, len(c.direction)))
		if nodes != nil {
			slopes := make([]float32, len(nodes))
			for k, i := range nodes {
				if n := c.Nodes[i]; n.Input != 0 {
					slopes[k] = -float32(n.Effect) / n.Input
				}
			}
			row = ops.Dot(r.rows[position], vector("target", slopes), "target")
		}
		rows = append(rows, row.Flat().Shaped(tensor.Shape{Axes: []string{"position", "feature"}, Sizes: []int{1, row.Len()}}))
	}
	return joined("position", rows...)
}

// throughScale takes from a slope its part along a norm's own vector, which the norm undoes. There may be no such norm.
func (c carrier) throughScale(slope *nn.Tensor, norm string) *nn.Tensor {
	own := c.at(norm + ".hook_normalized")
	if own == nil {
		return slope
	}
	return tensor.Sub.Of(slope, tensor.Mul.Of(own, tensor.Mean.Of(tensor.Mul.Of(slope, own), "feature"))).Settle()
}

// throughLaterScale is throughScale for a norm after attention, whose gain the stage has folded in before it.
func (c carrier) throughLaterScale(slope *nn.Tensor, layer int) *nn.Tensor {
	norm := models.Site(layer, "ln1_post")
	if !c.has(norm + ".hook_scale") {
		return slope
	}
	gain := c.weight(layer, "ln1_post.w")
	return tensor.Where.Of(gain, tensor.Div.Of(c.throughScale(tensor.Mul.Of(slope, gain), norm), gain), slope)
}
