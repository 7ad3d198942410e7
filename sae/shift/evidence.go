package shift

import (
	"context"
	"image"

	"loupe/envs"
	"loupe/sae"
)

// Evidence is all that a judge learns of a feature.
type Evidence struct {
	sae.Node
	// Contexts are where it is strongest, one for each example, the strongest first.
	Contexts []Context
}

// Context is a piece of text or a picture, copied from an example. It has no label, and
// does not say which example it came from.
type Context struct {
	Value float32
	// Token is where the feature peaks in a text.
	Before, Token, After string
	// Peak is the part of Frame that the feature's strongest position covers.
	Frame *image.RGBA
	Peak  image.Rectangle
}

// DefaultContexts is how many contexts a judge sees for each feature.
const DefaultContexts = 20

// EvidenceOptions says how evidence is gathered.
type EvidenceOptions struct {
	Options
	Contexts int // DefaultContexts
	// Token gives a token's text, for a language model.
	Token func(id int) string
}

// Gather finds each feature's top contexts among the examples, in one run of the model.
func Gather(ctx context.Context, set *sae.Set, examples []sae.Example, features []sae.Node, o EvidenceOptions) ([]Evidence, error) {
	survey := sae.SurveyOptions{Contexts: o.Contexts}
	if o.Contexts == 0 {
		survey.Contexts = DefaultContexts
	}
	if o.Progress != nil {
		survey.Progress = func(done, total int) { o.Progress(float64(done) / float64(total)) }
	}
	surveys, err := set.Survey(ctx, examples, features, survey)
	if err != nil {
		return nil, err
	}
	found, frames := map[sae.Node][]Context{}, map[envs.State]*image.RGBA{}
	for _, v := range surveys {
		for _, p := range v.Profiles {
			node := feature(v.Site, p.Feature)
			for _, c := range p.Contexts {
				shown := Context{Value: c.Value}
				if c.State == nil {
					c.Values, c.From = c.Values[max(0, 1-c.From):], max(1, c.From) // BOS is not text
					shown.Before, shown.Token, shown.After = c.Text(o.Token)
				} else {
					if frames[c.State] == nil {
						frames[c.State] = sae.Frame(c.State)
					}
					shown.Frame, shown.Peak = frames[c.State], v.Grid.Cell(c.Position, envs.FrameSide)
				}
				found[node] = append(found[node], shown)
			}
		}
	}
	evidence := make([]Evidence, len(features))
	for i, n := range features {
		evidence[i] = Evidence{n, found[feature(n.Site, n.Feature)]}
	}
	return evidence, nil
}

func feature(site string, number int) sae.Node {
	return sae.Node{Site: site, Feature: number, Position: sae.Everywhere}
}
