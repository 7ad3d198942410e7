// Package formats loads a network from a file of any format that loupe reads.
package formats

import (
	"fmt"

	"loupe/nn"
	"loupe/nn/sb3"
)

// Options holds what some formats need to be told.
type Options struct {
	// Statistics and Unnormalised are for Stable-Baselines3's agents, as in [sb3.Options].
	Statistics   string
	Unnormalised bool
	// Admit, if set, may refuse each further file that the first leads to.
	Admit func(path string) error
	// Note, if set, is told what was assumed.
	Note func(text string)
}

// Load reads an agent of Stable-Baselines3, or what [nn.Load] does.
func Load(path string, o Options) (*nn.Model, error) {
	if sb3.Is(path) {
		return sb3.Load(path, sb3.Options{Statistics: o.Statistics, Unnormalised: o.Unnormalised, Admit: o.Admit, Note: o.Note})
	}
	if o.Statistics != "" || o.Unnormalised {
		return nil, fmt.Errorf("%s is not an agent of Stable-Baselines3, so it takes no VecNormalize statistics", path)
	}
	return nn.Load(path)
}
