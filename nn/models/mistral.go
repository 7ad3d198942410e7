package models

// mistral is Llama with a sliding window.
func mistral(b *Builder) {
	b.Sizes()
	attention, mlp := llamaAttention(b, false), llamaMLP(b)
	attention.Rope = b.Rope()
	llamaLike(b, rmsNorm(b, 1e-6),
		func(layer int, x Node) Node {
			attention.Window = b.window(b.Slides(layer, true), 4096)
			return b.Attention(attention, x)
		},
		func(_ int, x Node) Node { return b.MLP(mlp, x) })
}
