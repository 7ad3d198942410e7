// Package circuits takes a transformer apart into its heads and MLPs: what each writes to the residual
// stream, the QK and OV circuits of its weights, and the effects of the edges between them.
//
// Its functions report a mistake with tensor.Failf: call them within tensor.Try.
package circuits

import (
	"context"

	"loupe/nn"
	"loupe/nn/models"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// Tensor is the one array type.
type Tensor = tensor.Tensor

const embedding, finalScale = "blocks.0.hook_resid_pre", "ln_final.hook_scale"

// Parts has a value for each term of the residual stream.
type Parts struct {
	Embedding *Tensor
	// Heads has the axes layer and head first. MLPs, and Biases, which are attention's with those of its values, have layer.
	Heads, Biases, MLPs *Tensor
}

func (p Parts) each(f func(*Tensor) *Tensor) Parts {
	return Parts{f(p.Embedding), f(p.Heads), f(p.Biases), f(p.MLPs)}
}

// writers has each layer's. It refuses a model whose residual stream is not their sum.
func writers(m *nn.Model) (all []models.Writer) {
	t := m.Transformer()
	if !t.Additive() {
		tensor.Failf("this family (%s) normalises its residual stream in every block, so that is not a sum of parts", t.Family)
	}
	for layer := range t.Layers {
		all = append(all, t.Writer(layer))
	}
	return all
}

// writtenSites lists those that the parts come from.
func writtenSites(all []models.Writer) []string {
	sites := []string{embedding, "blocks.*.attn.hook_z", "blocks.*.hook_mlp_out"}
	for _, w := range all {
		if w.Scale != "" {
			sites = append(sites, w.Scale)
		}
	}
	return sites
}

func rename(x *Tensor, from, to string) *Tensor { return tensor.Must(x.Rename(from, to)) }
func stack(axis string, parts []*Tensor) *Tensor {
	return tensor.Must(tensor.Stack(axis, parts))
}

// scalar drops the one feature of a norm's scale.
func scalar(scale *Tensor) *Tensor { return tensor.Must(scale.Select("feature", 0)) }

// Decompose gives the terms of the last residual stream at one position of each text, and the final norm's scale there.
func Decompose(ctx context.Context, m *nn.Model, in nn.Input, at []int) (p Parts, scale *Tensor) {
	all := writers(m)
	cache := tensor.Must(m.Run(ctx, in, nn.RunOptions{Cache: append(writtenSites(all), finalScale, "blocks.*.hook_resid_post"), At: at, NoOutputs: true})).Cache
	var heads, biases, mlps []*Tensor
	for layer, w := range all {
		constant := byQueryHead(m, m.Transformer().Reader(layer, "v").Bias) // which a head passes on wherever it looks
		z := tensor.Sub.Of(rename(cache[models.Site(layer, "attn.hook_z")], "feature", "inner"), constant)
		bias := tensor.Must(tensor.Add.Of(w.Bias, ops.Dot(constant, w.Matrix, "head", "inner")).Spread(cache[embedding]))
		if w.Scale != "" {
			z, bias = tensor.Div.Of(z, scalar(cache[w.Scale])), tensor.Div.Of(bias, scalar(cache[w.Scale]))
		}
		heads = append(heads, tensor.Must(ops.Dot(z, w.Matrix, "inner").Permute("head", "batch", "feature")))
		biases, mlps = append(biases, bias), append(mlps, cache[models.Site(layer, "hook_mlp_out")])
	}
	p = Parts{cache[embedding], stack("layer", heads), stack("layer", biases), stack("layer", mlps)}
	last := cache[models.Site(len(all)-1, "hook_resid_post")]
	if gap := tensor.Sub.Of(p.Sum(), last); gap.Total(tensor.Norm) > 1e-3*last.Total(tensor.Norm) {
		tensor.Failf("the parts do not add up to the residual stream, as a hook changes it: hook hook_z or hook_mlp_out instead")
	}
	return p, scalar(cache[finalScale])
}

// Sum adds the terms up.
func (p Parts) Sum() *Tensor {
	layers := tensor.Add.Of(tensor.Sum.Of(p.Heads, "head"), tensor.Add.Of(p.Biases, p.MLPs))
	return tensor.Add.Of(p.Embedding, tensor.Sum.Of(layers, "layer"))
}

// AttributeLogits gives each term's direct effect on the logit of each text's token, less that of any token against it.
// The final norm's scale is held at its value. With the constant, they add up to that logit, before any cap.
func AttributeLogits(ctx context.Context, m *nn.Model, in nn.Input, at, tokens, against []int) (effects Parts, constant *Tensor) {
	directions := func(tokens []int) (rows, biases *Tensor) {
		if len(tokens) != 1 && len(tokens) != in.Len() {
			tensor.Failf("there are %d tokens for %d texts: give one, or one for each", len(tokens), in.Len())
		}
		rows, biases = m.Transformer().Directions(tokens)
		return rename(rows, "row", "batch"), rename(biases, "row", "batch")
	}
	parts, scale := Decompose(ctx, m, in, at)
	rows, constant := directions(tokens)
	if against != nil {
		others, biases := directions(against)
		rows, constant = tensor.Sub.Of(rows, others), tensor.Sub.Of(constant, biases)
	}
	rows = tensor.Div.Of(centred(m, rows), scale)
	return parts.each(func(x *Tensor) *Tensor { return tensor.Sum.Of(tensor.Mul.Of(x, rows), "feature") }), constant
}

// centred takes off the mean feature, if the model's norms do.
func centred(m *nn.Model, x *Tensor) *Tensor {
	if m.Transformer().RMSNorm {
		return x
	}
	return tensor.Sub.Of(x, tensor.Mean.Of(x, "feature"))
}
