package models

func distilbert(b *Builder) {
	b.Layers, b.Heads, b.Width = Setting(b.Config, 0, "n_layers"), Setting(b.Config, 0, "n_heads"), Setting(b.Config, 0, "dim")
	b.Sizes()
	b.Bidirectional = true
	norm := LayerNorm(1e-12)
	attention := Attention{Q: "attention.q_lin", K: "attention.k_lin", V: "attention.v_lin", Out: "attention.out_lin", Bias: true, OutBias: true}
	mlp := MLP{Up: "ffn.lin1", Down: "ffn.lin2", Bias: true, Hidden: b.Size(3072, "hidden_dim"), Activation: b.Text("activation", "gelu")}

	x := b.Add(b.Embed("distilbert.embeddings.word_embeddings", 1), b.Positions("distilbert.embeddings.position_embeddings.weight", 0))
	x = b.Norm(norm, "ln_embed", "distilbert.embeddings.LayerNorm", x)
	x = b.postNormBlocks("distilbert.transformer.layer", x, norm, attention, "sa_layer_norm", mlp, "output_layer_norm")
	b.finish(x, heads{
		"MaskedLM": func() Node {
			return b.unmask(maskedLM{"vocab_transform", "vocab_layer_norm", "vocab_projector", "vocab_projector.bias"}, mlp.Activation, norm, x)
		},
		"SequenceClassification": func() Node {
			return b.classify("classifier", b.Activate("relu", b.Linear("pre_classifier", b.first(x), b.Width, true)))
		},
		"TokenClassification": func() Node { return b.classify("classifier", x) },
	})
}
