package shift

import (
	"context"
	"errors"

	"loupe/sae/label"
)

// labelledContexts is how many of a feature's a labeller sees.
const labelledContexts = 16

// LabelJudge labels each feature, and marks it if one topic fits its label better than another. ctx gives that of the call in progress.
func LabelJudge(ctx func() context.Context, by label.Labeller, irrelevant, relevant string) Judge {
	return Judge{Name: "labels by " + by.String(), Kind: ModelLabelled, Irrelevant: func(e Evidence) (bool, error) {
		if len(e.Contexts) == 0 {
			return false, nil
		} else if e.Contexts[0].Frame != nil {
			return false, errors.New("a labeller reads texts, and not pictures")
		}
		var contexts []label.Context
		for _, c := range e.Contexts[:min(len(e.Contexts), labelledContexts)] {
			contexts = append(contexts, label.Context{Before: c.Before, Token: c.Token, After: c.After, Value: c.Value})
		}
		return label.IsAbout(ctx(), by, contexts, irrelevant, relevant)
	}}
}
