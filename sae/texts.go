package sae

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"loupe/nn"
	"loupe/nn/language"
	"loupe/nn/tensor"
	"loupe/sae/internal/vec"
)

// Texts is a corpus as a model reads it, with each document cut into parts of
// at most context tokens: by default 128. With bos each part starts with that token.
func Texts(lm *language.Model, corpus *language.Corpus, context int, bos bool) (Data, error) {
	if most := lm.Transformer().Context; context == 0 {
		context = min(128, most)
	} else if context < 2 || context > most {
		return Data{}, fmt.Errorf("the context must be from 2 to the model's %d tokens, but is %d", most, context)
	}
	var start []int
	if bos {
		started, err := lm.Encode([]string{""}, true)
		if err != nil {
			return Data{}, err
		}
		start = started[0]
	}
	d := Data{pieces: corpus.Pieces(), texts: true, side: byContent, piece: func(i int) (examples []Example, err error) {
		documents, err := corpus.Documents(i)
		for k, ids := range lm.Tokenizer.EncodeAll(language.TextsOf(documents)) {
			if bos && len(ids) > 0 && ids[0] == lm.BOS {
				ids = ids[1:]
			}
			for part := range slices.Chunk(ids, context-len(start)) {
				if len(start)+len(part) > 1 {
					examples = append(examples, Example{Tokens: slices.Concat(start, part), group: documents[k].Group})
				}
			}
		}
		return examples, err
	}}
	d.digest = func() (string, error) {
		digest, err := digestOf(corpus.Pieces(), digestItems, func(i int) ([]byte, error) {
			texts, err := corpus.Piece(i)
			return []byte(strings.Join(texts, "\x00")), err
		})
		return fmt.Sprintf("%s, context %d, start %v", digest, context, start), err
	}
	if d.pieces <= indexedPieces {
		return d.indexed(), nil
	}
	return d, nil
}

// indexedPieces is the most of a corpus, 4 MB, that is read through before it is split.
const indexedPieces = 1024

// covered selects the positions of the examples that give rows: all but a text's first.
func covered(examples []Example) nn.Where {
	if examples[0].State != nil {
		return nil
	}
	return nn.Where{nn.After: {0}}
}

// textLosses gives each text's summed next-token loss under each version, and its number of terms.
func textLosses(ctx context.Context, m *nn.Model, examples []Example, versions [][]nn.Hook) (losses [][]float64, counts []float64, err error) {
	for _, e := range examples {
		counts = append(counts, float64(len(e.Tokens)-1))
	}
	for _, hooks := range versions {
		each, err := (&language.Model{Model: m}).Loss(ctx, Tokens(examples), hooks)
		if err != nil {
			return nil, nil, err
		}
		for i := range each {
			each[i] *= counts[i]
		}
		losses = append(losses, each)
	}
	return losses, counts, nil
}

// ExplainTokens sets what each feature promotes: the tokens whose logits its
// direction moves most, on the direct path to the output. A site that has no
// such path, such as a query or a key, gets none.
func (v *Survey) ExplainTokens(ctx context.Context, lm *language.Model) error {
	const together, listed = 64, 8
	if !lm.Transformer().Causal() { // an encoder has no such path
		return nil
	}
	fired := slices.DeleteFunc(slices.Clone(v.Profiles), func(p *Profile) bool { return p.Count == 0 })
	for some := range slices.Chunk(fired, together) {
		features := make([]int, len(some))
		for i, p := range some {
			features[i] = p.Feature
		}
		directions, err := v.inResidual(ctx, lm.Model, v.written(features))
		if err != nil || directions.Rows == 0 {
			return err
		}
		logits, err := withoutBias(directions, func(x nn.Matrix) (nn.Matrix, error) { return lm.Lens(ctx, x) })
		if err != nil {
			return err
		}
		nn.Parallel(len(some), func(i int) {
			row := logits.Row(i)[:min(logits.Cols, lm.Tokenizer.Len())]
			shift(row, -mean(row))
			for sign, list := range []*[]Effect{&some[i].Promotes, &some[i].Suppresses} {
				*list = nil
				for _, guess := range language.Top(row, listed) {
					*list = append(*list, Effect{lm.Tokenizer.Piece(guess.ID), float32(1-2*sign) * row[guess.ID]})
				}
				vec.Scale(row, -1)
			}
		})
	}
	return nil
}

// written gives what each of some features adds, in all the layers that it writes to.
func (s *SAE) written(features []int) nn.Matrix {
	sums := vec.NewRows(len(features), s.Width())
	for i, f := range features {
		for part := range slices.Chunk(s.Direction(f), s.Width()) {
			vec.Blend(sums.Row(i), 1, sums.Row(i), 1, part)
		}
	}
	return sums
}

// withoutBias is the odd part of f, which for an affine f is its linear part.
func withoutBias(x nn.Matrix, f func(nn.Matrix) (nn.Matrix, error)) (nn.Matrix, error) {
	both := nn.NewMatrix(2*x.Rows, x.Cols)
	for i := range x.Rows {
		copy(both.Row(i), x.Row(i))
		vec.Blend(both.Row(x.Rows+i), -1, x.Row(i), 0, x.Row(i))
	}
	y, err := f(both)
	for i := 0; i < x.Rows && err == nil; i++ {
		vec.Blend(y.Row(i), 0.5, y.Row(i), -0.5, y.Row(x.Rows+i))
	}
	return vec.Span(y, 0, x.Rows), err
}

// inResidual gives what directions of the site add to the residual stream, or no rows.
func (s *SAE) inResidual(ctx context.Context, m *nn.Model, directions nn.Matrix) (nn.Matrix, error) {
	if inResidualStream(s.Site) {
		return directions, nil
	}
	output := strings.NewReplacer("attn.hook_z", "hook_attn_out", "mlp.hook_post", "hook_mlp_out", "attn.hook_out", "hook_attn_out", "mlp.hook_out", "hook_mlp_out").Replace(s.Site)
	r, err := s.readerFor(m)
	if err != nil || output == s.Site {
		return nn.Matrix{}, err
	}
	return withoutBias(directions, func(x nn.Matrix) (nn.Matrix, error) {
		axes, shape := []string{"batch", "position", "feature"}, []int{x.Rows, 1, r.size("feature")}
		if r.size("head") > 0 {
			axes, shape = slices.Insert(axes, 2, "head"), slices.Insert(shape, 2, r.size("head"))
		}
		t := tensor.New(axes, shape)
		vec.MatrixOf(t, 2).View(0, x.Rows, s.Head*x.Cols, (s.Head+1)*x.Cols).CopyFrom(x)
		result, err := m.Bare().Run(ctx, nn.Input{}, nn.RunOptions{From: map[string]*nn.Tensor{s.Site: t}, Cache: []string{output}, NoOutputs: true})
		if err != nil {
			return nn.Matrix{}, err
		}
		return nn.Vectors(result.Cache[output]), nil
	})
}
