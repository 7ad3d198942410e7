package sae

import (
	"context"
	"errors"

	"loupe/nn"
)

// No model reads text until package nn has transformers.

func readsText(*nn.Model) bool         { return false }
func textInput([][]int) nn.Input       { return nn.Input{} }
func packed(*nn.RunOptions, *nn.Model) {}

// Covered selects the positions that give rows.
func Covered(*nn.Model) nn.Where { return nil }

func textLosses(context.Context, *nn.Model, []Example, [][]nn.Hook) (losses [][]float64, counts []float64, err error) {
	return nil, nil, errors.ErrUnsupported
}
