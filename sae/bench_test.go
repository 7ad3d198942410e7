package sae

import (
	"testing"

	"loupe/nn"
	"loupe/nn/tensor"
)

// BenchmarkStep is one step at the size of GPT-2's residual stream.
func BenchmarkStep(b *testing.B) {
	x := noise(1, 4096, 768)
	for _, r := range []Recipe{{Kind: TopK}, {Kind: Matryoshka}, {Kind: JumpReLU}, {Kind: Gated}, {Kind: ReLU, K: 3072},
		{Kind: TopK, Precision: nn.BFloat16}, {Kind: ReLU, K: 3072, Precision: nn.BFloat16}} {
		b.Run(string(r.Kind)+string(r.Precision), func(b *testing.B) {
			trainer := tensor.Must(NewTrainer(r, 100_000, x))
			for b.Loop() {
				tensor.Must(trainer.Train(asTensor(x, "row", "value")))
			}
		})
	}
}
