package optest

import "loupe/nn/graph"

// reference runs one example in float64, from the definitions of the ops.
type reference struct {
	values, grads [][]float64 // by node
	unedited      [][]float64 // by node
	weights       [][]float64 // gradients by param, summed over the examples run
}

// term is one product in a node's sum: out += in * weight, by index. Without
// weights, weight is -1.
type term struct{ out, in, weight int }

// terms lists the products that make a node from its first input x.
func terms(n *graph.Node, x []float64, visit func(term)) {
	s, from := n.Shape, n.In[0].Shape
	for out := range s.Len() {
		c, y, col := out%s.C, out/s.C/max(s.W, 1), out/s.C%max(s.W, 1)
		window := func(y, col int, each func(tap, pixel int)) {
			for tap := range 9 {
				if i, j := y+tap/3-1, col+tap%3-1; i >= 0 && i < from.H && j >= 0 && j < from.W {
					each(tap, (i*from.W+j)*from.C)
				}
			}
		}
		switch n.Kind {
		case graph.Conv:
			window(y, col, func(tap, pixel int) {
				for k := range from.C {
					visit(term{out, pixel + k, (c*from.C+k)*9 + tap})
				}
			})
		case graph.Linear:
			for k := range from.C {
				visit(term{out, k, out*from.C + k})
			}
		case graph.MaxPool:
			best := -1
			window(2*y, 2*col, func(_, pixel int) {
				if best < 0 || x[pixel+c] > x[best] {
					best = pixel + c
				}
			})
			visit(term{out, best, -1})
		case graph.Flatten:
			area := from.H * from.W
			visit(term{out, out%area*from.C + out/area, -1})
		default:
			if n.Kind == graph.Add || x[out] > 0 {
				visit(term{out, out, -1})
			}
		}
	}
}

func factor(n *graph.Node, t term) float64 {
	if t.weight < 0 {
		return 1
	}
	return float64(n.Weight.Data[t.weight])
}

func (r *reference) forward(g *graph.Graph, uses []graph.Use, example int) {
	r.values, r.unedited = make([][]float64, len(g.Nodes)), make([][]float64, len(g.Nodes))
	for _, n := range g.Nodes {
		out := make([]float64, n.Shape.Len())
		var pixels []byte
		if draw := uses[n.ID].Frames; draw != nil {
			pixels = make([]byte, len(out))
			draw(example, pixels)
		}
		for i := range out {
			switch {
			case n.Kind == graph.Input && pixels != nil:
				out[i] = float64(pixels[i]) / 255
			case n.Kind == graph.Input:
				out[i] = float64(uses[n.ID].Given[example*len(out)+i])
			case n.Kind == graph.Add:
				out[i] = r.values[n.In[1].ID][i]
			case n.Bias != nil:
				out[i] = float64(n.Bias.Data[i%n.Shape.C])
			}
		}
		if n.Kind != graph.Input {
			x := r.values[n.In[0].ID]
			terms(n, x, func(t term) { out[t.out] += x[t.in] * factor(n, t) })
		}
		r.unedited[n.ID], r.values[n.ID] = out, edited(n.Shape, uses[n.ID].Edits, example, out)
	}
}

func (r *reference) backward(g *graph.Graph, uses []graph.Use, example int) {
	r.grads = make([][]float64, len(g.Nodes))
	for _, n := range g.Nodes {
		r.grads[n.ID] = make([]float64, n.Shape.Len())
	}
	for _, p := range g.Params[len(r.weights):] {
		r.weights = append(r.weights, make([]float64, len(p.Data)))
	}
	for id := len(g.Nodes) - 1; id > 0; id-- {
		n := g.Nodes[id]
		if seed := uses[id].Seed; seed != nil {
			for i := range r.grads[id] {
				r.grads[id][i] += float64(seed[example*n.Shape.Len()+i])
			}
		}
		grad := editedBack(n.Shape, uses[id].Edits, example, r.unedited[id], r.grads[id])
		x := r.values[n.In[0].ID]
		terms(n, x, func(t term) {
			r.grads[n.In[0].ID][t.in] += grad[t.out] * factor(n, t)
			if t.weight >= 0 {
				r.weights[n.Weight.ID][t.weight] += grad[t.out] * x[t.in]
			}
		})
		for i, v := range grad {
			if n.Kind == graph.Add {
				r.grads[n.In[1].ID][i] += v
			} else if n.Bias != nil {
				r.weights[n.Bias.ID][i%n.Shape.C] += v
			}
		}
	}
}
