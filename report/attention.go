package report

import (
	_ "embed"
	"fmt"
	"math"
)

// MaxAttention is the most weights on one page of attention.
const MaxAttention = 1 << 23

// Attention is some heads' patterns over one text.
type Attention struct {
	Title   string
	Tokens  []string
	Heads   []string
	Weights []float32 // by head, query and key
}

//go:embed attention.html
var attentionBody string

var attentionPage = NewPage(attentionBody, nil)

// Page lets a reader choose a head and a token, and see where that looks.
func (a Attention) Page() ([]byte, error) {
	n := len(a.Tokens)
	if len(a.Weights) != len(a.Heads)*n*n || len(a.Weights) == 0 {
		return nil, fmt.Errorf("%d heads and %d tokens need %d weights, not %d", len(a.Heads), n, len(a.Heads)*n*n, len(a.Weights))
	} else if len(a.Weights) > MaxAttention {
		return nil, fmt.Errorf("a page shows at most %d weights, and this has %d: choose fewer heads or tokens", MaxAttention, len(a.Weights))
	}
	thousandths := make([]int16, len(a.Weights))
	for i, w := range a.Weights {
		if !(w >= 0 && w <= 1.001) {
			return nil, fmt.Errorf("a weight of attention is from 0 to 1, not %g", w)
		}
		thousandths[i] = int16(math.Round(1000 * float64(w)))
	}
	escaped := func(texts []string) (all []string) {
		for _, text := range texts {
			all = append(all, Escape(text))
		}
		return all
	}
	return attentionPage.Render(a.Title, map[string]any{"Title": a.Title, "Tokens": escaped(a.Tokens), "Heads": escaped(a.Heads), "Weights": thousandths})
}
