package label

import (
	"context"
	"fmt"
	"strings"

	"loupe/nn/language"
)

// Local labels with a language model, which need not be tuned for chat. It continues a list of worked examples, and matches a
// context by how much likelier its token is after the label than after none: the surprisal score of Paulo et al. (2024).
type Local struct{ *language.Model }

func (l Local) String() string { return l.Name }

const workedExamples = `Each list of words is followed by a description of what they have in common.

Words: Monday, Friday, Sunday, Friday, Tuesday
Description: days of the week

Words: ran, Ran, running, ran, runs
Description: forms of "run"

Words: and, and, And, and, and
Description: the word "and"

Words: red, green, blue, brown, Red
Description: colours

`

// Describe implements Labeller.
func (l Local) Describe(ctx context.Context, contexts []Context) (string, error) {
	var words []string
	for _, c := range contexts {
		words = append(words, strings.Trim(fmt.Sprintf("%q", strings.TrimLeft(c.Token, " ")), `"`))
	}
	prompts, err := l.Encode([]string{workedExamples + "Words: " + strings.Join(words, ", ") + "\nDescription:"}, l.AddBOS)
	if err != nil {
		return "", err
	}
	written, err := l.Generate(ctx, prompts, language.GenerateOptions{Tokens: 12, Stop: []string{"\n"}})
	if err != nil {
		return "", err
	}
	return written[0].Text, nil
}

// Match implements Labeller.
func (l Local) Match(ctx context.Context, label string, contexts []Context) ([]float64, error) {
	var parts []language.Part
	for _, c := range contexts {
		for _, description := range []string{label, "any word"} {
			part, err := l.Completion("Description: "+description+"\nExample:", " "+strings.TrimLeft(c.Token, " "), l.AddBOS)
			if err != nil {
				return nil, err
			}
			parts = append(parts, part)
		}
	}
	scores, err := l.Score(ctx, parts, language.Options{})
	var matches []float64
	for i := 0; i < len(scores); i += 2 {
		matches = append(matches, language.Sum(scores[i])-language.Sum(scores[i+1]))
	}
	return matches, err
}
