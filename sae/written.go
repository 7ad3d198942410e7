package sae

import (
	"context"
	"slices"

	"loupe/internal/ceil"
	"loupe/internal/seeded"
	"loupe/nn/language"
)

// Written is about so many tokens that a model writes, at temperature 1, in texts of at most 64 that start with BOS.
// A model that has none starts from random tokens. A folder, if one is given, keeps the texts for the same call.
func Written(ctx context.Context, lm *language.Model, tokens int, seed uint64, folder string, progress func(done, total int)) (Data, error) {
	if err := CheckTranscodable(lm.Model); err != nil {
		return Data{}, err
	}
	length, rng := min(64, lm.Transformer().Context-1), seeded.Rand(seed, 1<<34)
	prompts := make([][]int, max(ceil.Div(tokens, length), 2*heldOutOf))
	for i := range prompts {
		if prompts[i] = []int{lm.BOS}; lm.BOS < 0 {
			prompts[i][0] = rng.IntN(lm.Tokenizer.Len())
		}
	}
	o := language.GenerateOptions{Options: language.Options{Progress: progress}, Tokens: length, Temperature: 1, Seed: seed}
	var texts []language.Generation
	var err error
	if folder == "" {
		texts, err = lm.Generate(ctx, prompts, o)
	} else {
		texts, err = lm.GenerateOnce(ctx, folder, prompts, o)
	}
	var examples []Example
	for i, text := range texts {
		if len(text.Tokens) > 0 {
			examples = append(examples, Example{Tokens: slices.Concat(prompts[i], text.Tokens)})
		}
	}
	if err == nil && examples == nil {
		err = errNoExamples
	}
	return Examples(examples), err
}
