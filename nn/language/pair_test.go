package language

import (
	"math"
	"os"
	"slices"
	"testing"

	"loupe/nn"
	"loupe/nn/models"
	"loupe/nn/tensor"
)

// The values here are those of transformers.

func TestWhatFollowsASeparatorIsTheSecondSegment(t *testing.T) {
	m := tensor.Must(nn.LoadTransformer("testdata/bert"))
	for separator, want := range map[int][]float32{3: {0.2086, -0.2566, -0.3713}, -1: {0.8672, -0.1169, -0.6410}} {
		m.Transformer().Separator = separator
		got := tensor.Must(m.Run(t.Context(), nn.Tokens([][]int{{2, 3}, {2, 5, 7, 3, 6, 8, 9, 3}}), nn.RunOptions{})).Logits.Floats()[3:]
		if !slices.EqualFunc(got, want, func(a, b float32) bool { return max(a-b, b-a) < 1e-4 }) {
			t.Errorf("with the separator %d, the logits are %v, want %v", separator, got, want)
		}
	}
	if _, err := small("gpt2").Pair("a", "b"); err == nil {
		t.Error("a decoder joined a pair")
	}
}

func TestPairsMatchTransformers(t *testing.T) {
	if os.Getenv("LOUPE_DOWNLOADS") == "" {
		t.Skip("it needs LOUPE_DOWNLOADS=1")
	}
	for name, want := range map[string][]int{
		"google-bert/bert-base-uncased": {101, 1037, 4937, 25126, 2006, 1996, 13523, 1012, 102, 2009, 2003, 2898, 8300, 999, 102},
		"FacebookAI/roberta-base":       {0, 250, 4758, 36831, 15, 5, 7821, 4, 2, 2, 243, 16, 1810, 24628, 328, 2},
	} {
		m := saved(t, name, models.Options{})
		ids := tensor.Must(m.Encode([]string{tensor.Must(m.Pair("A cat sleeps on the mat.", "It is wide awake!"))}, true))
		if !slices.Equal(ids[0], want) {
			t.Errorf("%s gives %v, want %v", name, ids[0], want)
		}
		logit := tensor.Must(m.Run(t.Context(), nn.Tokens(ids), nn.RunOptions{At: []int{-2}})).Logits.Floats()[0]
		if m.Tokenizer.Segments != (want[0] == 101) || m.Tokenizer.Segments && math.Abs(float64(logit)+11.0595) > 1e-3 {
			t.Errorf("%s gives the logit %g", name, logit)
		}
	}
}
