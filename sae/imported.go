package sae

import (
	"cmp"
	"context"
	"fmt"

	"loupe/nn"
)

// Imported is activations from another program: a row for each token, text after text.
type Imported struct {
	Rows nn.Matrix
	// Texts spells each text's tokens. Without it, each row is a text of one token, which is its number.
	Texts [][]string
}

// importedRows is about how many are encoded at a time.
const importedRows = 4096

// each visits the texts in chunks. A token's id is its row plus 1, since an example's first token, here 0, has no row.
func (in Imported) each(ctx context.Context, s *SAE, visit func(chunk) error) error {
	if in.Rows.Cols != s.Width() {
		return fmt.Errorf("the autoencoder reads vectors of %d values, and these have %d", s.Width(), in.Rows.Cols)
	}
	lengths, total := make([]int, cmp.Or(len(in.Texts), in.Rows.Rows)), 0
	for i := range lengths {
		if lengths[i] = 1; in.Texts != nil {
			lengths[i] = len(in.Texts[i])
		}
		total += lengths[i]
	}
	if total != in.Rows.Rows {
		return fmt.Errorf("there are %d tokens for %d vectors: list one for each, and leave out any padding", total, in.Rows.Rows)
	}
	for first := 0; len(lengths) > 0; {
		c, end := chunk{starts: []int{0}}, first
		for ; len(lengths) > 0 && end-first < importedRows; lengths = lengths[1:] {
			tokens := []int{0}
			for range lengths[0] {
				end++
				tokens = append(tokens, end)
			}
			c.examples, c.starts = append(c.examples, Example{Tokens: tokens}), append(c.starts, end-first)
		}
		c.x, first = in.Rows.View(first, end, 0, in.Rows.Cols), end
		if err := cmp.Or(ctx.Err(), visit(c)); err != nil {
			return err
		}
	}
	return nil
}

// Spelling gives the text of the ids in a survey's contexts.
func (in Imported) Spelling() func(id int) string {
	tokens := []string{""}
	for _, text := range in.Texts {
		tokens = append(tokens, text...)
	}
	return func(id int) string {
		if id < len(tokens) {
			return tokens[id]
		}
		return fmt.Sprint("row ", id-1)
	}
}

// FitImported is Fit with no model.
func (s *SAE) FitImported(ctx context.Context, in Imported) (Fit, error) {
	t := newTally(s)
	if err := in.each(ctx, s, func(c chunk) error { t.add(c.x, c.starts); return nil }); err != nil {
		return Fit{}, err
	}
	return t.fit(), nil
}

// SurveyImported is Survey with no model.
func (s *SAE) SurveyImported(ctx context.Context, in Imported, o SurveyOptions) (*Survey, error) {
	v, err := s.newSurveyor(reader{}, o)
	if err != nil {
		return nil, err
	}
	return v.Survey, in.each(ctx, s, v.add)
}
