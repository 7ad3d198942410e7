package models

import "loupe/nn/graph"

func bert(b *Builder) {
	x, norm := bertEncoder(b, "bert", 0)
	unmask := func() Node {
		names := maskedLM{"cls.predictions.transform.dense", "cls.predictions.transform.LayerNorm", "cls.predictions.decoder", "cls.predictions.bias"}
		return b.unmask(names, b.Text("hidden_act", "gelu"), norm, x)
	}
	b.finish(x, heads{
		"MaskedLM": unmask, "PreTraining": unmask,
		"SequenceClassification": func() Node {
			return b.classify("classifier", b.Activate("tanh", b.Linear("bert.pooler.dense", b.first(x), b.Width, true)))
		},
		"TokenClassification": func() Node { return b.classify("classifier", x) },
	})
}

// roberta is BERT with other heads, and with positions that count on from the padding token's id.
func roberta(b *Builder) {
	x, norm := bertEncoder(b, "roberta", checkSize("pad_token_id + 1", Setting(b.Config, 1, "pad_token_id")+1, mostSize))
	b.finish(x, heads{
		"MaskedLM": func() Node {
			return b.unmask(maskedLM{"lm_head.dense", "lm_head.layer_norm", "lm_head.decoder", "lm_head.bias"}, "gelu", norm, x)
		},
		"SequenceClassification": func() Node {
			return b.classify("classifier.out_proj", b.Activate("tanh", b.Linear("classifier.dense", b.first(x), b.Width, true)))
		},
		"TokenClassification": func() Node { return b.classify("classifier", x) },
	})
}

func bertEncoder(b *Builder, prefix string, unusedPositions int) (Node, Norm) {
	b.Sizes()
	b.Bidirectional, b.Context = true, checkSize("max_position_embeddings", b.Context-unusedPositions, mostSize)
	b.Only("is_decoder", "false")
	b.Only("position_embedding_type", `"absolute"`)
	norm, embeddings := LayerNorm(b.Number("layer_norm_eps", 1e-12)), prefix+".embeddings."
	attention := Attention{Q: "attention.self.query", K: "attention.self.key", V: "attention.self.value", Out: "attention.output.dense", Bias: true, OutBias: true}
	mlp := MLP{Up: "intermediate.dense", Down: "output.dense", Bias: true, Hidden: b.Size(3072, "intermediate_size"), Activation: b.Text("hidden_act", "gelu")}

	x := b.Embed(embeddings+"word_embeddings", 1)
	types := b.declare(embeddings+"token_type_embeddings.weight", b.Size(2, "type_vocab_size"), b.Width)
	var segments Node
	if types.Shape[0] > 1 && prefix == "bert" { // RoBERTa parts a pair by its tokens alone
		segments = b.Graph.Token(graph.Input, graph.Shape{C: 1}, graph.Settings{})
		b.Graph.Inputs = append(b.Graph.Inputs, segments)
	} else {
		segments = b.Scale(b.positions, 0)
	}
	x = b.Add(x, b.Site("hook_token_type_embed", b.lookup(types, segments, 1)))
	x = b.Add(x, b.Positions(embeddings+"position_embeddings.weight", unusedPositions))
	x = b.Norm(norm, "ln_embed", embeddings+"LayerNorm", x)
	return b.postNormBlocks(prefix+".encoder.layer", x, norm, attention, "attention.output.LayerNorm", mlp, "output.LayerNorm"), norm
}
