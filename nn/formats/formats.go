// Package formats loads a network from a file of any format that loupe reads.
package formats

import (
	"fmt"
	"path/filepath"
	"strings"

	"loupe/nn"
	"loupe/nn/onnx"
	"loupe/nn/sb3"
)

// Options holds what some formats need to be told.
type Options struct {
	// Statistics and Unnormalised are for Stable-Baselines3's agents, as in [sb3.Options].
	Statistics   string
	Unnormalised bool
	// Sizes and State are for ONNX files, as in [onnx.Options].
	Sizes map[string]int
	State map[string]string
	// Admit, if set, may refuse each further file that the first leads to.
	Admit func(path string) error
	// Note, if set, is told what was assumed.
	Note func(text string)
}

// Load reads an ONNX file, which it knows by its extension, an agent of Stable-Baselines3, or what [nn.Load] does.
func Load(path string, o Options) (*nn.Model, error) {
	isONNX, isAgent := strings.EqualFold(filepath.Ext(path), ".onnx"), sb3.Is(path)
	switch {
	case !isAgent && (o.Statistics != "" || o.Unnormalised):
		return nil, fmt.Errorf("%s is not an agent of Stable-Baselines3, so it takes no VecNormalize statistics", path)
	case !isONNX && len(o.Sizes)+len(o.State) > 0:
		return nil, fmt.Errorf("%s is not an ONNX file, so it takes no sizes or state", path)
	case isAgent:
		return sb3.Load(path, sb3.Options{Statistics: o.Statistics, Unnormalised: o.Unnormalised, Admit: o.Admit, Note: o.Note})
	case isONNX:
		return onnx.Load(path, onnx.Options{Sizes: o.Sizes, State: o.State, Admit: o.Admit, Note: o.Note})
	}
	return nn.Load(path)
}
