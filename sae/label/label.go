// Package label has features named from their contexts, and scores the names on contexts that the namer did not see.
package label

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"loupe/internal/seeded"
	"loupe/sae"
	"loupe/stats"
)

// Context is a token, with the text around it.
type Context struct {
	Before, Token, After string
	// Value is the feature's there. It is 0 in all contexts that a label is matched with.
	Value float32
}

// marked is the context on one line, with its token between << and >>.
func (c Context) marked() string {
	return strings.Join(strings.Fields(c.Before+"<<"+c.Token+">>"+c.After), " ")
}

// Mentions reports whether a label has one of the words of a context's token, in any case.
func Mentions(label string, c Context) bool {
	words := func(text string) []string {
		found := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) })
		return append(found, strings.Fields(strings.ToLower(text))...) // for marks, such as a comma
	}
	named := words(label)
	return slices.ContainsFunc(words(c.Token), func(word string) bool { return slices.Contains(named, word) })
}

// Labeller writes labels, and reads them.
type Labeller interface {
	fmt.Stringer
	// Describe says what the tokens of some contexts have in common.
	Describe(ctx context.Context, contexts []Context) (string, error)
	// Match gives each context a number, which is greater the better a label fits its token.
	Match(ctx context.Context, label string, contexts []Context) ([]float64, error)
}

// Options says how features are labelled.
type Options struct {
	// Contexts is how many a labeller sees of each feature: 8. As many others are held out, beside as many where it does not fire.
	Contexts int
	Token    func(id int) string
	Seed     uint64
	Progress func(done, total int)
}

// Labelled is a feature's label. Its Source has no scores if it was the only one.
type Labelled struct {
	sae.Node
	Label string
	sae.Source

	tested []Context
	fires  []bool
}

// Result is some features' labels. Score and Shuffled are the means of theirs, and Gain that of the differences.
type Result struct {
	Features              []Labelled
	Score, Shuffled, Gain stats.Estimate
}

// leastContexts is the fewest that a feature needs of those shown, of those held out, and of those where it is silent.
const leastContexts = 2

// maxLabel is the most characters in one.
const maxLabel = 200

// tidy keeps the first line of what a labeller wrote.
func tidy(label string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(label), "\n")
	letters := []rune(strings.Trim(line, " \t\r\""))
	return string(letters[:min(len(letters), maxLabel)])
}

// Features labels some of a set's, and suggests each label to its dictionary. It leaves out those that fire in too few examples.
func Features(ctx context.Context, set *sae.Set, examples []sae.Example, features []sae.Node, by Labeller, o Options) (*Result, error) {
	if !set.Model.ReadsText() {
		return nil, errors.New("labels are written from texts, so they are for language models")
	}
	o.Contexts = cmp.Or(o.Contexts, 8)
	surveys, err := set.Survey(ctx, distinct(examples), features, sae.SurveyOptions{Contexts: 2 * o.Contexts, Quiet: o.Contexts})
	if err != nil {
		return nil, err
	}
	r, total := new(Result), 0
	for _, v := range surveys {
		total += len(v.Profiles)
	}
	for _, v := range surveys {
		for _, p := range v.Profiles {
			if len(p.Contexts) < 2*leastContexts || len(p.Quiet) < leastContexts {
				continue
			}
			shown, l := o.split(p)
			label, err := by.Describe(ctx, shown)
			if err != nil {
				return nil, err
			}
			l.Node, l.Label, l.By = sae.Node{Site: v.Site, Feature: p.Feature, Position: sae.Everywhere}, tidy(label), by.String()
			v.Suggest(p.Feature, l.Label, l.Source) // now, so that a failure later loses nothing
			r.Features = append(r.Features, l)
			if o.Progress != nil {
				o.Progress(len(r.Features), 2*total)
			}
		}
	}
	if len(r.Features) < 2 {
		return nil, fmt.Errorf("scoring labels takes two features that each fire in %d examples and are silent somewhere in %d, and there are %d: give more features or more data",
			2*leastContexts, leastContexts, len(r.Features))
	}
	return r, r.score(ctx, set, by, o)
}

// distinct leaves out copies, which could be both shown and held out.
func distinct(examples []sae.Example) []sae.Example {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(examples), func(e sae.Example) bool {
		key := string(e.Content())
		copied := seen[key]
		seen[key] = true
		return copied
	})
}

// split shows every other one of a feature's strongest contexts, and mixes the rest with its quiet ones.
func (o Options) split(p *sae.Profile) (shown []Context, l Labelled) {
	for i, c := range slices.Concat(p.Contexts, p.Quiet) {
		c.Values, c.From = c.Values[max(0, 1-c.From):], max(1, c.From) // BOS is not text
		var spelt Context
		spelt.Before, spelt.Token, spelt.After = c.Text(o.Token)
		if fires := i < len(p.Contexts); fires && i%2 == 0 {
			spelt.Value = c.Value
			shown = append(shown, spelt)
		} else {
			l.tested, l.fires = append(l.tested, spelt), append(l.fires, fires)
		}
	}
	seeded.Rand(o.Seed, uint64(p.Feature)).Shuffle(len(l.tested), func(i, j int) {
		l.tested[i], l.tested[j], l.fires[i], l.fires[j] = l.tested[j], l.tested[i], l.fires[j], l.fires[i]
	})
	return shown, l
}

// score matches each feature's held-out contexts with its label, and with that of the next feature in a random order.
func (r *Result) score(ctx context.Context, set *sae.Set, by Labeller, o Options) error {
	order := seeded.Rand(o.Seed, 1<<32).Perm(len(r.Features))
	var own, shuffled, gains []float64
	for k, i := range order {
		l := &r.Features[i]
		var both [2]stats.Estimate
		for side, label := range []string{l.Label, r.Features[order[(k+1)%len(order)]].Label} {
			matches, err := by.Match(ctx, label, l.tested)
			if err != nil {
				return err
			} else if len(matches) != len(l.tested) || slices.ContainsFunc(matches, func(m float64) bool { return !stats.Finite(m) }) {
				return fmt.Errorf("%s must give a finite number for each of %d contexts", by, len(l.tested))
			}
			both[side] = stats.AUROC(matches, l.fires, o.Seed)
		}
		l.Score, l.Shuffled = &both[0], &both[1]
		set.At(l.Site).Suggest(l.Feature, l.Label, l.Source)
		own, shuffled, gains = append(own, both[0].Value), append(shuffled, both[1].Value), append(gains, both[0].Value-both[1].Value)
		if o.Progress != nil {
			o.Progress(len(order)+k+1, 2*len(order))
		}
	}
	r.Score, r.Shuffled, r.Gain = stats.Mean(own, o.Seed), stats.Mean(shuffled, o.Seed), stats.Mean(gains, o.Seed)
	return nil
}

// IsAbout labels some contexts, and reports whether a topic fits that label better than another topic does.
func IsAbout(ctx context.Context, by Labeller, contexts []Context, topic, other string) (bool, error) {
	label, err := by.Describe(ctx, contexts)
	if label = tidy(label); err != nil || label == "" {
		return false, err
	}
	var fits []float64
	for _, about := range []string{topic, other} {
		fit, err := by.Match(ctx, about, []Context{{Token: " " + label}})
		if err != nil {
			return false, err
		} else if len(fit) != 1 {
			return false, fmt.Errorf("%s must give one number for one context", by)
		}
		fits = append(fits, fit[0])
	}
	return fits[0] > fits[1], nil
}
