//go:build gpu && methods

package cuda_test

import (
	"slices"
	"testing"

	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/sae"
	"loupe/sae/trace"
)

var tracedTexts = sae.Examples([]sae.Example{{Tokens: []int{0, 1, 2, 3, 4}}, {Tokens: []int{0, 5, 6, 7, 8}}, {Tokens: []int{0, 9, 3, 1, 7}}, {Tokens: []int{0, 2, 8, 10, 5}}})

func twoLayers(seed uint64) *nn.Model {
	return tensor.Must(nn.NewTransformer(nn.TransformerConfig{Family: nn.GPT2, Layers: 2, Heads: 2, Width: 8, Context: 8, Vocabulary: 11}, seed))
}

func TestTranscodersTrainAndTraceAsOnTheProcessor(t *testing.T) {
	for _, form := range []sae.Form{sae.Plain, sae.Skip, sae.CrossLayer} {
		t.Run(string(form), func(t *testing.T) {
			agree(t, 1e-3, func() (all [][]float32) {
				m, prompt := twoLayers(1), []int{0, 3, 6}
				o := sae.TranscoderOptions{Form: form, Options: sae.Options{Rows: 48, Batch: 16, Recipe: sae.Recipe{Kind: sae.TopK, Features: 12, K: 2}}}
				transcoders := tensor.Must(sae.TrainTranscoders(t.Context(), m, tracedTexts, o))
				g := tensor.Must(tensor.Must(trace.New(transcoders)).Trace(t.Context(), prompt, trace.Options{Features: 6}))
				a := tensor.Must(g.Agreement(t.Context(), 3, 0))
				spliced := tensor.Must(m.Run(t.Context(), nn.Tokens([][]int{prompt, prompt[:2]}), nn.RunOptions{Hooks: tensor.Must(transcoders.Splice(nil, true))}))
				return append(dictionaryOf(transcoders.Layers[0]), slices.Concat(g.Into...), spliced.Logits.Floats(),
					[]float32{float32(g.Replacement), float32(g.Completeness), float32(a.Measured[0])})
			})
		})
	}
}

func TestACrosscoderTrainsAsOnTheProcessor(t *testing.T) {
	agree(t, 1e-3, func() [][]float32 {
		o := sae.Options{Sites: []string{"blocks.0.hook_resid_post"}, Rows: 48, Batch: 16, Recipe: sae.Recipe{Features: 12, K: 2}}
		return dictionaryOf(tensor.Must(sae.TrainCrosscoder(t.Context(), twoLayers(1), twoLayers(2), tracedTexts, o)).SAE)
	})
}
