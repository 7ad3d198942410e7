package cpu

import (
	"slices"

	"loupe/internal/ceil"
	"loupe/internal/parallel"
	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// layerGradient is a convolution or a batch norm whose weights get a gradient. A shard sums
// it in so many values, among which a convolution's weights lie at these strides from the first.
type layerGradient struct {
	layer               *graph.Node
	size                int
	first, tap, out, in int
	// overwritten says that the weights' sums need not start as zeros.
	overwritten bool
}

type layerSums struct{ all, weights, bias []float32 }

// tally holds the weight gradients of one wave until they are summed.
type tally struct {
	layers  [][]layerSums // by shard, then layer
	linears [][2]Matrix   // by layer: inputs and output gradients, by example
}

func (s *shard) layerSums(index int) layerSums { return s.tally.layers[s.index][index] }

// resize makes room for n examples.
func (t *tally) resize(p *program, n int) {
	for len(t.layers) < ceil.Div(n, p.shard) {
		sums := make([]layerSums, len(p.layers))
		for i, g := range p.layers {
			all := tensor.Alloc(g.size + padded(g.layer.Shape.C))
			sums[i] = layerSums{all, all[:g.size], all[g.size:]}
		}
		t.layers = append(t.layers, sums)
	}
	if len(t.linears) > 0 && t.linears[0][0].Rows >= n {
		return
	}
	t.linears = t.linears[:0]
	for _, layer := range p.linears {
		t.linears = append(t.linears, [2]Matrix{NewMatrix(n, layer.Weight.Shape[1]), NewMatrix(n, layer.Weight.Shape[0])})
	}
}

// addTo adds the gradients of n examples to grads, which are by parameter.
func (t *tally) addTo(p *program, grads [][]float32, n int) {
	parallel.For(len(p.layers), func(i int) {
		shares := func(other layerGradient) bool { return other.layer.Weight == p.layers[i].layer.Weight }
		if slices.IndexFunc(p.layers, shares) < i { // the first of the layers that share weights sums for them all
			return
		}
		for j := i; j < len(p.layers); j++ {
			if shares(p.layers[j]) && slices.IndexFunc(p.layers, p.layers[j].alike) == j {
				p.layers[j].addTo(grads, t.total(p, j, n))
			}
		}
	})
	for i, layer := range p.linears {
		outs, ins := layer.Weight.Shape[0], layer.Weight.Shape[1]
		x, grad, bias := t.linears[i][0].View(0, n, 0, ins), t.linears[i][1].View(0, n, 0, outs), grads[layer.Bias.ID]
		MatMulAdd(MatrixOf(grads[layer.Weight.ID], outs, ins), 1, grad.T(), x)
		for row := range n {
			p.set.Map(kernel.Add, [4][]float32{bias, bias, grad.Row(row)})
		}
	}
}

// alike reports whether two layers' sums are of the same weights, and laid out alike.
func (g layerGradient) alike(other layerGradient) bool {
	same := g.layer.Weight == other.layer.Weight
	other.layer = g.layer
	return same && g == other
}

// total adds up the sums of all shards, for a layer and the later ones that are alike.
func (t *tally) total(p *program, layer, n int) layerSums {
	total := t.layers[0][layer]
	for j := layer; j < len(p.layers); j++ {
		for s, shard := range t.layers[:ceil.Div(n, p.shard)] {
			if p.layers[layer].alike(p.layers[j]) && (j > layer || s > 0) {
				p.set.Map(kernel.Add, [4][]float32{total.all, total.all, shard[j].all})
			}
		}
	}
	return total
}

func (g layerGradient) addTo(grads [][]float32, total layerSums) {
	weights, outs := grads[g.layer.Weight.ID], g.layer.Shape.C
	for o := 0; o < outs && g.layer.Bias != nil; o++ {
		grads[g.layer.Bias.ID][o] += total.bias[o]
	}
	if g.layer.Kind == graph.BatchNorm {
		for o := range outs {
			weights[o] += (total.weights[o] - g.layer.Statistics[0].Data[o]*total.bias[o]) * inverseDeviation(g.layer, o)
		}
		return
	}
	ins := g.layer.Weight.Shape[1]
	taps := len(weights) / (outs * ins)
	for o := range outs {
		for c := range ins {
			for k := range taps {
				weights[k] += total.weights[g.first+k*g.tap+o*g.out+c*g.in]
			}
			weights = weights[taps:]
		}
	}
}
