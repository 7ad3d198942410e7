package nn

import (
	"context"
	"testing"
)

// BenchmarkBlocks runs a model of GPT-2's shape on 1,024 tokens.
func BenchmarkBlocks(b *testing.B) {
	m, err := NewTransformer(TransformerConfig{Family: GPT2, Layers: 12, Heads: 12, Width: 768, Context: 128, Vocabulary: 50257}, 1)
	if err != nil {
		b.Fatal(err)
	}
	texts, grads := make([][]int, 8), m.NewGradients()
	for i := range texts {
		texts[i] = make([]int, 128)
	}
	for name, run := range map[string]func() error{
		"forward": func() error {
			_, err := m.Run(context.Background(), Tokens(texts), RunOptions{Cache: []string{"*_out"}})
			return err
		},
		"backward": func() error {
			_, _, err := m.Gradient(context.Background(), Tokens(texts), GradientOptions{Weights: grads, Loss: func(_ int, _, grad Row) { grad.Logits[0] = 1 }})
			return err
		},
	} {
		b.Run(name, func(b *testing.B) {
			_ = run() // packs the weights; the loop reports any error
			for b.Loop() {
				if err := run(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
