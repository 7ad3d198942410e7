package optest

import (
	"math"
	"slices"
	"sort"

	"loupe/nn/graph"
)

// tokenReference runs a sequence job without a past in float64, from the
// definitions of the ops. It differentiates each op by central differences.
type tokenReference struct {
	job                     *graph.Job
	values, unedited, grads [][]float64 // by node
	weights, weightGrads    [][]float64 // by param
}

func widen(x []float32) []float64 {
	wide := make([]float64, len(x))
	for i, v := range x {
		wide[i] = float64(v)
	}
	return wide
}

func moments(x []float64, centred bool) (mean, variance float64) {
	for _, v := range x {
		if centred {
			mean += v / float64(len(x))
		}
	}
	for _, v := range x {
		variance += (v - mean) * (v - mean) / float64(len(x))
	}
	return mean, variance
}

func curve(kind graph.Activation, x, limit float64) float64 {
	switch kind {
	case graph.SiLU:
		return x / (1 + math.Exp(-x))
	case graph.GELU:
		return x * (1 + math.Erf(x/math.Sqrt2)) / 2
	case graph.GELUTanh:
		return x * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) / 2
	case graph.SoftCap:
		return limit * math.Tanh(x/limit)
	}
	return max(x, 0)
}

// row is one token's value of a node.
func (r *tokenReference) row(n *graph.Node, row int) []float64 {
	size := r.job.Texts.Shape(n).Len()
	return r.values[n.ID][row*size:][:size]
}

// define gives one row of a node from its inputs.
func (r *tokenReference) define(n *graph.Node, row int) []float64 {
	t, token := r.job.Texts, row
	if n.Narrow && t.Picked != nil {
		token = t.Picked[row]
	}
	if n.Kind == graph.Pick {
		return r.row(n.In[0], token)
	}
	text := sort.SearchInts(t.Starts, token+1) - 1
	shape, x, other := t.Shape(n), r.row(n.In[0], row), n.In[len(n.In)-1]
	out, factor := make([]float64, shape.Len()), float64(n.Factor)
	var w []float64
	if n.Weight != nil {
		w = r.weights[n.Weight.ID]
	}
	key := func(k, head int) []float64 {
		return r.row(other, t.Starts[text]+k)[head/(shape.W/other.Shape.W)*other.Shape.C:][:other.Shape.C]
	}
	mean, variance := moments(x, n.Centred)
	for i := range out {
		head, c := i/shape.C, i%shape.C
		if n.Paired() && c >= t.Ends[text] {
			continue
		}
		switch n.Kind {
		case graph.Copy:
			out[i] = x[i]
		case graph.Add:
			out[i] = x[i] + r.row(other, row)[i]
		case graph.Mul:
			out[i] = x[i] * r.row(other, row)[i]
		case graph.Lookup:
			out[i] = factor * w[int(x[0])*len(out)+i]
		case graph.Dense:
			for k, v := range x {
				if n.InByOut {
					out[i] += v * w[k*len(out)+i]
				} else {
					out[i] += v * w[i*len(x)+k]
				}
			}
		case graph.Part:
			out[i] = x[n.Offset+head*n.Stride+c]
		case graph.Deviation:
			out[i] = math.Sqrt(variance + float64(n.Epsilon))
		case graph.Normalise:
			out[i] = (x[i] - mean) / r.row(other, row)[0]
		case graph.Gain:
			out[i] = x[i] * (w[i] + factor)
		case graph.Activate:
			out[i] = curve(n.Activation, x[i], float64(n.Cap))
		case graph.Rotate:
			if pairs := len(n.Frequencies); c >= 2*pairs {
				out[i] = x[i]
			} else if sin, cos := math.Sincos(float64(n.Frequencies[c%pairs] * float32(r.row(other, row)[0]))); c < pairs {
				out[i] = x[i]*cos - x[i+pairs]*sin
			} else {
				out[i] = x[i]*cos + x[i-pairs]*sin
			}
		case graph.Scores:
			for d, v := range key(c, head) {
				out[i] += factor * x[head*other.Shape.C+d] * v
			}
			if back := token - t.Starts[text] - c; back < 0 || n.Window > 0 && back >= n.Window {
				out[i] = math.Inf(-1)
			} else if n.Cap > 0 {
				out[i] = curve(graph.SoftCap, out[i], float64(n.Cap))
			}
		case graph.Softmax:
			total := math.SmallestNonzeroFloat64
			for _, v := range x[head*t.Keys:][:t.Ends[text]] {
				total += math.Exp(v)
			}
			out[i] = math.Exp(x[i]) / total
		case graph.Mix:
			for k := range t.Ends[text] {
				out[i] += x[head*t.Keys+k] * key(k, head)[c]
			}
		}
		if n.Bias != nil {
			out[i] += r.weights[n.Bias.ID][i]
		}
	}
	return out
}

func (r *tokenReference) all(n *graph.Node) (out []float64) {
	for row := range r.job.Texts.Rows(n) {
		out = append(out, r.define(n, row)...)
	}
	return out
}

func newTokenReference(g *graph.Graph, job *graph.Job) *tokenReference {
	r := &tokenReference{job: job}
	for _, p := range g.Params {
		r.weights, r.weightGrads = append(r.weights, widen(p.Data)), append(r.weightGrads, make([]float64, len(p.Data)))
	}
	for _, n := range g.Nodes {
		use, shape := job.Sites[n.ID], job.Texts.Shape(n)
		raw, value := widen(use.Given), []float64{}
		if use.Given == nil {
			raw = r.all(n)
		}
		for row, x := range slices.Collect(slices.Chunk(raw, shape.Len())) {
			value = append(value, edited(shape, use.Edits, row, x)...)
		}
		if use.Hook != nil {
			halve(value)
		}
		r.unedited, r.values, r.grads = append(r.unedited, raw), append(r.values, value), append(r.grads, make([]float64, len(raw)))
	}
	return r
}

// halve is what the table's hooks do.
func halve[F float32 | float64](x []F) {
	for i := range x {
		x[i] /= 2
	}
}

func (r *tokenReference) backward(g *graph.Graph) {
	for id, n := range slices.Backward(g.Nodes) {
		use, shape := r.job.Sites[id], r.job.Texts.Shape(n)
		for i, v := range use.Seed {
			r.grads[id][i] += float64(v)
		}
		if use.Given != nil {
			continue
		}
		var grad []float64
		for row, after := range slices.Collect(slices.Chunk(r.grads[id], shape.Len())) {
			grad = append(grad, editedBack(shape, use.Edits, row, r.unedited[id][row*shape.Len():][:shape.Len()], after)...)
		}
		for _, in := range slices.Compact(slices.Clone(n.In)) {
			if in.Kind != graph.Input { // which are ids and positions
				r.differentiate(n, grad, r.values[in.ID], r.grads[in.ID])
			}
		}
		for _, p := range []*graph.Param{n.Weight, n.Bias} {
			if p != nil {
				r.differentiate(n, grad, r.weights[p.ID], r.weightGrads[p.ID])
			}
		}
	}
}

// differentiate adds to into the gradient at x, which n reads, from that at n.
func (r *tokenReference) differentiate(n *graph.Node, grad, x, into []float64) {
	for i, was := range x {
		for _, step := range [...]float64{1e-6, -1e-6} {
			x[i] = was + step
			for k, y := range r.all(n) {
				if !math.IsInf(y, 0) {
					into[i] += grad[k] * (y - r.unedited[n.ID][k]) / (2 * step)
				}
			}
		}
		x[i] = was
	}
}
