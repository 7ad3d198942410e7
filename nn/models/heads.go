package models

import (
	"fmt"
	"slices"
	"strings"

	"loupe/nn/graph"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// Site is the name of a hook in a block.
func Site(layer int, hook string) string { return fmt.Sprintf("blocks.%d.%s", layer, hook) }

// Additive reports whether the residual stream is a plain sum, which no norm rescales between blocks.
func (t *Transformer) Additive() bool { return t.At(Site(0, "hook_normalized_resid_post")) == nil }

// Reader is how a layer's queries, keys or values come from the residual stream: its vector,
// normalised if there is a Norm, times Matrix, plus Bias. Those have the norm's gain and bias folded in.
type Reader struct {
	Norm         Node           // the normalised value
	Matrix, Bias *tensor.Tensor // head, inner and feature; head and inner
}

// Reader gives that of "q", "k" or "v". Grouped keys and values have a head for each group.
func (t *Transformer) Reader(layer int, letter string) Reader {
	n, residual := t.At(Site(layer, "attn.hook_"+letter)), t.At(Site(layer, "hook_resid_pre"))
	dense, part := producer(n)
	matrix, bias := t.affine(dense, part)
	heads := tensor.Shape{Axes: []string{"head", "inner"}, Sizes: []int{n.Shape.W, n.Shape.C}}
	r := Reader{Matrix: ops.Split(tensor.Must(matrix.Rename("in", "feature")), "out", heads), Bias: ops.Split(bias, "out", heads)}
	in := dense.In[0]
	if in == residual {
		return r
	} else if in.Kind != graph.Gain || in.In[0].In[0] != residual {
		tensor.Failf("attention in layer %d does not read the residual stream through one norm or none", layer)
	}
	if in.Bias != nil {
		r.Bias = tensor.Add.Of(r.Bias, ops.Dot(r.Matrix, values(in.Bias, "feature"), "feature"))
	}
	r.Norm, r.Matrix = in.In[0], centredFor(in.In[0], tensor.Mul.Of(r.Matrix, gain(in)))
	return r
}

// centredFor takes off the mean feature, if a norm does.
func centredFor(norm Node, x *tensor.Tensor) *tensor.Tensor {
	if !norm.Centred {
		return x
	}
	return tensor.Sub.Of(x, tensor.Mean.Of(x, "feature"))
}

// Read gives what each head makes of its own vector of x, with the axis inner in place of feature.
func (r Reader) Read(x *tensor.Tensor) *tensor.Tensor {
	y := ops.Dot(x, r.Matrix, "feature")
	if r.Norm != nil {
		x = centredFor(r.Norm, x)
		variance := tensor.Mean.Of(tensor.Mul.Of(x, x), "feature")
		y = tensor.Div.Of(y, tensor.Sqrt.Of(tensor.Add.Of(variance, tensor.Scalar(r.Norm.Epsilon))))
	}
	return tensor.Add.Of(y, r.Bias)
}

// Writer is how a layer's heads add to the residual stream: hook_z times Matrix,
// plus Bias, all over the value at the site Scale if there is one. A later norm's gain is folded in.
type Writer struct {
	Scale        string
	Matrix, Bias *tensor.Tensor // head, inner and feature; feature
}

// Writer gives a layer's.
func (t *Transformer) Writer(layer int) Writer {
	w := Writer{Matrix: t.mustWeight(Site(layer, "attn.W_O")), Bias: t.mustWeight(Site(layer, "attn.b_O"))}
	dense := t.reader(t.At(Site(layer, "attn.hook_z")), graph.Dense)
	for n := t.At(Site(layer, "hook_attn_out")); n != dense; n = n.In[0] {
		by := tensor.Scalar(1)
		switch {
		case n.Kind == graph.Gain && n.Bias == nil && !n.Centred && w.Scale == "":
			by, w.Scale = gain(n), n.In[0].In[1].Site
		case n.Kind == graph.Affine:
			by = tensor.Scalar(n.Factor)
		case n.Kind != graph.Normalise && n.Kind != graph.Copy && n.In[0] != dense:
			tensor.Failf("the heads of layer %d do not add to the residual stream directly, or through an RMS norm", layer)
		}
		w.Matrix, w.Bias = tensor.Mul.Of(w.Matrix, by), tensor.Mul.Of(w.Bias, by)
	}
	return w
}

func (t *Transformer) mustWeight(name string) *tensor.Tensor { return tensor.Must(t.Weight(name)) }

// OnDemand lists the sites that exist only in a run that names them.
func (t *Transformer) OnDemand() (sites []string) {
	hooks := []string{"hook_q_input", "hook_k_input", "hook_v_input", "attn.hook_result"}
	if t.Additive() {
		hooks = append(hooks, "hook_mlp_in")
	}
	for layer := range t.Layers {
		for _, hook := range hooks {
			sites = append(sites, Site(layer, hook))
		}
	}
	return sites
}

// Detoured is the graph with some of those sites. A head's site is a detour, which adds to the plain value
// the effect of any change there. So reading it changes no bit of a run, and hooks on the plain path still act.
func (t *Transformer) Detoured(sites []string) *graph.Graph {
	layer, attended := -1, false
	var residual, mlpInput Node
	return t.Graph.Derive(func(d *graph.Graph, old, n Node) Node {
		_, hook, _ := strings.Cut(old.Site, "hook_")
		asked := func(hook string) bool { return slices.Contains(sites, Site(layer, hook)) }
		if attended && n.Kind != graph.Add && slices.Contains(n.In, residual) && asked("hook_mlp_in") {
			if mlpInput == nil {
				mlpInput = copied(d, Site(layer, "hook_mlp_in"), residual)
			}
			n.In[slices.Index(n.In, residual)] = mlpInput
		}
		out := d.Keep(n)
		switch hook {
		case "resid_pre":
			layer, residual, mlpInput, attended = layer+1, n, nil, false
		case "z":
			attended = true
		case "resid_mid":
			residual = n
		case "q", "k", "v":
			if asked("hook_" + hook + "_input") {
				out = t.inputDetour(d, layer, hook, residual, n)
			}
		}
		if old.Kind == graph.Dense && old.In[0].Kind == graph.Mix && t.reader(old.In[0], graph.Dense) == old && asked("attn.hook_result") {
			out = t.resultDetour(d, layer, n)
		}
		return out
	})
}

func copied(d *graph.Graph, site string, x Node) Node {
	n := d.Token(graph.Copy, x.Shape, graph.Settings{}, x)
	n.Site = site
	return n
}

func (t *Transformer) inputDetour(d *graph.Graph, layer int, letter string, residual, plain Node) Node {
	heads := d.Formula(graph.Shape{C: t.Width, H: 1, W: plain.Shape.W}, func(in []*tensor.Tensor) *tensor.Tensor {
		return ops.Expand(in[0], tensor.Shape{}.With("head", plain.Shape.W))
	}, residual)
	return d.Formula(plain.Shape, func(in []*tensor.Tensor) *tensor.Tensor {
		r := t.Reader(layer, letter)
		rows := func(x *tensor.Tensor) *tensor.Tensor { // in one layout, so that equal values give equal bits
			return r.Read(tensor.Do(tensor.Permute{Axes: []string{graph.Batch, "head", "feature"}}, x).Clone())
		}
		change := tensor.Sub.Of(rows(in[1]), rows(in[2]))
		return tensor.Add.Of(in[0], tensor.Do(tensor.Rename{From: "inner", To: "feature"}, change))
	}, plain, copied(d, Site(layer, "hook_"+letter+"_input"), heads), heads)
}

func (t *Transformer) resultDetour(d *graph.Graph, layer int, plain Node) Node {
	results := d.Formula(graph.Shape{C: t.Width, H: 1, W: t.Heads}, func(in []*tensor.Tensor) *tensor.Tensor {
		return ops.Dot(tensor.Do(tensor.Rename{From: "feature", To: "inner"}, in[0]), t.mustWeight(Site(layer, "attn.W_O")), "inner")
	}, plain.In[0])
	return d.Formula(plain.Shape, func(in []*tensor.Tensor) *tensor.Tensor {
		return tensor.Add.Of(in[0], tensor.Sum.Of(tensor.Sub.Of(in[1], in[2]), "head"))
	}, plain, copied(d, Site(layer, "attn.hook_result"), results), results)
}

// Directions gives the logits of some tokens, before any cap, as rows·x + biases for a vector x
// of the final norm, before its gain. The rows have the axes row and feature.
func (t *Transformer) Directions(tokens []int) (rows, biases *tensor.Tensor) {
	logits, factor := t.Graph.Outputs[0].Node, float32(1)
	for ; logits.Kind == graph.Affine || logits.Kind == graph.Activate; logits = logits.In[0] {
		if logits.Kind == graph.Affine {
			factor *= logits.Factor
		}
	}
	if logits.Kind != graph.Dense || logits.In[0].Kind != graph.Pick || logits.In[0].In[0].Kind != graph.Gain {
		tensor.Failf("this model's logits do not come straight from a norm")
	}
	norm := logits.In[0].In[0]
	rows, biases = tensor.New([]string{"row", "feature"}, []int{len(tokens), t.Width}), tensor.New([]string{"row"}, []int{len(tokens)})
	for i, token := range tokens {
		tensor.Must(0, tensor.CheckIndex(t.Axis, token, logits.Shape.C))
		logits.Weight.Row(rows.Floats()[i*t.Width:][:t.Width], token)
		if logits.Bias != nil {
			biases.Floats()[i] = logits.Bias.Data[token]
		}
	}
	if norm.Bias != nil {
		biases = tensor.Add.Of(biases, ops.Dot(rows, values(norm.Bias, "feature"), "feature"))
	}
	return tensor.Mul.Of(tensor.Mul.Of(rows, gain(norm)), tensor.Scalar(factor)), tensor.Mul.Of(biases, tensor.Scalar(factor))
}
