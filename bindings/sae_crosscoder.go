package bindings

import (
	"cmp"
	"fmt"
	"slices"

	"loupe/sae"
)

func init() { register(crosscoderPart) }

func crosscoderPart() module {
	return module{name: "sae", functions: []function{{
		name: "sae.crosscoder",
		options: slices.Concat([]param{
			{"base", aSubject, required, "one model"},
			{"tuned", aSubject, required, "another of its shape, such as its fine-tune"},
			{"site", aString, nil, "by default one in the middle"},
			{"kind", oneOf(sae.Kinds()...), string(sae.BatchTopK), "how features are chosen"},
		}, samplingOptions(500), optionsNamed(recipeOptions, "features", "k", "penalty", "tokens", "batch", "buffer", "rate", "precision"),
			[]param{{"contexts", whole(1, 100), 8, "how many for each feature"}}, titleOptions("crosscoder")),
		doc: fmt.Sprintf(`Trains one dictionary on a site of both models, and lists the features that differ between them on the held-out tenth of the data. It saves a page of those.
A feature's change is the distance between its two directions, over the sum of their lengths. It differs if that is at least %g, and it explains some of the difference between the models' vectors.`, sae.LeastChange),
		returns: "{ features, fvu, l0, page }. Features is a list of { feature, change, tuned, explained, share, max, contexts }, by the share of that difference that each explains. " +
			"Tuned is that model's share of the two lengths",
		example: `print(#sae.crosscoder{ base = "cheese", tuned = "cheese", features = 32, tokens = 2048, n = 4 }.features)`,
		run:     crosscode,
	}}}
}

func crosscode(c *call) any {
	base, tuned := get[subject](c, "base"), get[subject](c, "tuned").model
	lm, other := textModel(base.model), textModel(tuned)
	if lm != nil && other != nil {
		if lm.Tokenizer.Len() != other.Tokenizer.Len() {
			c.fail("the two models must have one vocabulary, but have %d and %d tokens", lm.Tokenizer.Len(), other.Tokenizer.Len())
		}
		c.check(lm.CheckStartsLike(other))
	}
	update, finish := c.progress("training")
	defer finish()
	o := sae.Options{Sites: []string{cmp.Or(c.text("site"), sae.DefaultSite(network(base.model)))}, Rows: c.int("tokens"), Batch: c.int("batch"), Buffer: c.int("buffer"), Progress: byShare(update),
		Recipe: sae.Recipe{Kind: sae.Kind(c.text("kind")), Features: c.int("features"), K: c.int("k"), Penalty: c.number("penalty"), Rate: c.number("rate"), Seed: c.seed(), Precision: c.precision()}}
	o.Model, o.BOS = base.describe()
	train, held := c.exampleData(base.model, o.BOS, c.seed()).Split()
	examples, err := held.Sample(c.int("n"), c.seed())
	c.check(err)
	coder, err := sae.TrainCrosscoder(c.context(), network(base.model), network(tuned), train, o)
	c.check(err)
	found, err := coder.Compare(c.context(), examples, sae.SurveyOptions{Contexts: c.int("contexts")})
	c.check(err)
	title := cmp.Or(c.text("title"), "Features that differ between the two models")
	saved := c.savedSurvey(found.Survey, sae.PageOptions{Title: title, Token: spelling(base.model)}, 0)
	features := saved[0].([]record)
	for i, d := range found.Differences {
		features[i] = append(features[i], record{{"change", d.Change}, {"tuned", d.Tuned}, {"explained", d.Explained}}...)
	}
	return record{{"features", features}, {"fvu", estimateToLua(found.FVU)}, {"l0", estimateToLua(found.L0)}, {"page", saved[1]}}
}
