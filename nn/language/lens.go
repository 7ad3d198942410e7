package language

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"loupe/nn"
	"loupe/nn/tensor"
)

// Residuals lists the residual stream's sites: before the first block, and after each.
func (m *Model) Residuals() []string {
	sites, _ := m.Match("blocks.0.hook_resid_pre", "blocks.*.hook_resid_post") // every family has them
	return sites
}

// Lens gives the logits that the final norm and the output matrix make of
// residual vectors, one in each row. No hook of a view applies.
func (m *Model) Lens(ctx context.Context, rows nn.Matrix) (nn.Matrix, error) {
	dense := nn.NewMatrix(rows.Rows, rows.Cols)
	dense.CopyFrom(rows)
	x, err := tensor.From(dense.Data[:rows.Rows*rows.Cols], []string{"batch", "position", "feature"}, []int{rows.Rows, 1, rows.Cols})
	if err != nil {
		return nn.Matrix{}, err
	}
	sites := m.Residuals()
	r, err := m.Bare().Run(ctx, nn.Input{}, nn.RunOptions{From: map[string]*nn.Tensor{sites[len(sites)-1]: x}})
	if err != nil {
		return nn.Matrix{}, err
	}
	return nn.MatrixOf(r.Logits.Floats(), rows.Rows, r.Logits.Len()/rows.Rows), nil
}

// Unembed is Lens along a tensor's feature axis, which becomes a last axis, token.
func (m *Model) Unembed(ctx context.Context, x *nn.Tensor) (*nn.Tensor, error) {
	if width := m.Transformer().Width; x.Size("feature") != width || x.Size("channel") > 0 {
		return nil, fmt.Errorf("a residual has %d features, but the tensor's shape is %s", width, x.Describe())
	}
	logits, err := m.Lens(ctx, nn.Vectors(x))
	if err != nil {
		return nil, err
	}
	i := slices.Index(x.Axes(), "feature")
	t, err := tensor.From(logits.Data, append(slices.Delete(slices.Clone(x.Axes()), i, i+1), m.Transformer().Axis), append(slices.Delete(slices.Clone(x.Shape()), i, i+1), logits.Cols))
	if err != nil {
		return nil, err
	}
	return t.Like(x)
}

// LogitLens unembeds the residual stream at one position of a text. It gives a
// tensor of layer and token, whose layers are those of Residuals.
func (m *Model) LogitLens(ctx context.Context, text []int, position int, hooks []nn.Hook) (*nn.Tensor, error) {
	sites := m.Residuals()
	r, err := m.Run(ctx, nn.Tokens([][]int{text}), nn.RunOptions{Cache: sites, Hooks: hooks, At: []int{position}, NoOutputs: true})
	if err != nil {
		return nil, err
	}
	var rows []float32
	for _, site := range sites {
		rows = append(rows, r.Cache[site].Floats()...)
	}
	x, err := tensor.From(rows, []string{"layer", "feature"}, []int{len(sites), len(rows) / len(sites)})
	if err != nil {
		return nil, err
	}
	return m.Unembed(ctx, x)
}

// Guess is a token and how likely it is.
type Guess struct {
	ID                 int
	Logit, Probability float64
}

// Top gives the n likeliest tokens, best first.
func Top(logits []float32, n int) []Guess {
	total := float64(nn.LogSumExp(logits))
	var guesses []Guess
	for _, id := range best(logits, n) {
		guesses = append(guesses, Guess{id, float64(logits[id]), math.Exp(float64(logits[id]) - total)})
	}
	return guesses
}

// best lists the places of the n largest values, in falling order, and the earlier of equals first.
func best(values []float32, n int) (ids []int) {
	n = min(n, len(values))
	trim := func() {
		slices.SortFunc(ids, func(a, b int) int { return cmp.Or(cmp.Compare(values[b], values[a]), a-b) })
		ids = ids[:n]
	}
	trimmed := false
	for id, v := range values {
		if trimmed && v <= values[ids[n-1]] {
			continue
		}
		if ids = append(ids, id); len(ids) == 2*n {
			trim()
			trimmed = true
		}
	}
	trim()
	return ids
}
