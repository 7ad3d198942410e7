package models

import (
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// vit is the Vision Transformer. Position 0 is its class token.
func vit(b *Builder) {
	b.Image = Image{Channels: checkSize("num_channels", Setting(b.Config, 3, "num_channels"), 64), Side: b.Size(224, "image_size")}
	b.Image.Patch = checkSize("patch_size", Setting(b.Config, 16, "patch_size"), min(256, b.Image.Side))
	across := b.Image.Side / b.Image.Patch
	b.Context, b.Vocabulary = 1, 1
	b.Sizes()
	b.Bidirectional, b.Context = true, checkSize("the number of patches", 1+across*across, mostSize)
	b.Ignore("pooler_act")
	norm := LayerNorm(b.Number("layer_norm_eps", 1e-12))
	attention := Attention{Q: "attention.attention.query", K: "attention.attention.key", V: "attention.attention.value", Out: "attention.output.dense",
		Bias: b.Flag("qkv_bias", true), OutBias: true}
	mlp := MLP{Up: "intermediate.dense", Down: "output.dense", Bias: true, Hidden: b.Size(3072, "intermediate_size"), Activation: b.Text("hidden_act", "gelu")}

	x := b.Add(b.Site("hook_embed", embedPatches(b)), b.Positions("vit.embeddings.position_embeddings", 0))
	x = b.Blocks("vit.encoder.layer", x, func(_ int, x Node) Node {
		x = b.AddAttention(x, b.Attention(attention, b.Norm(norm, "ln1", "layernorm_before", x)))
		return b.AddMLP(x, b.MLP(mlp, b.Norm(norm, "ln2", "layernorm_after", x)))
	})
	x = b.Norm(norm, "ln_final", "vit.layernorm", x)
	b.finish(x, heads{"ImageClassification": func() Node { return b.classify("classifier", b.first(x)) }})
}

func embedPatches(b *Builder) Node {
	patches := b.Linear("vit.embeddings.patch_embeddings.projection", b.Site("hook_patches", b.Graph.Inputs[0]), b.Width, true)
	n := b.Graph.Formula(patches.Shape, func(in []*tensor.Tensor) *tensor.Tensor {
		positions := tensor.Do(tensor.Select{Axis: "feature"}, in[1])
		return tensor.Where.Of(positions, in[0], ops.Label(in[2], "feature"))
	}, patches, b.positions)
	n.Weight = b.declare("vit.embeddings.cls_token", b.Width)

	b.Embedding = patches.Weight.Name
	b.Saved[patches.Weight.Name] = []int{b.Width, b.Image.Channels, b.Image.Patch, b.Image.Patch}
	b.Saved[n.Weight.Name] = []int{1, 1, b.Width}
	b.Saved["vit.embeddings.position_embeddings"] = []int{1, b.Context, b.Width}
	return n
}
