package bindings

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"loupe/envs"
	"loupe/nn"
	"loupe/nn/language"
	"loupe/sae"
	"loupe/sae/shift"
)

func init() { register(shiftModule) }

// classifier is a shift.Classifier, with its model as Lua knows it and the data that it learnt from.
type classifier struct {
	*shift.Classifier
	model any
	data  shift.Labelled
	// cache is a folder, or empty.
	cache string
}

var aClassifier = object[*classifier]("a classifier")

const aSmallClassifier = `local task = shift.mazes{ n = 10 }
local mazes, labels = task:ambiguous()
local original = shift.classifier{ model = "cheese", data = mazes, labels = labels, site = "*block1.maxpool_out" }
`

const aSmallRanking = aSmallClassifier + `local set = sae.set{ model = "cheese", through = original.site, data = mazes, features = 16, tokens = 2048, cache = false }
local ranking = original:rank(set, { top = 8 })
`

func shiftModule() module {
	return module{name: "shift", doc: `Classifiers on pooled activations, and SHIFT: rank the features that one relies on, have a judge mark those
that are irrelevant to its task, ablate them and retrain. Only a task holds the spurious label and balanced data.`,
		classes: []class{taskClass(), classifierClass(), rankingClass(), judgeClass()},
		functions: slices.Concat(taskFunctions(), []function{
			{
				name: "shift.classifier",
				options: []param{
					{"model", anyModel, required, "stays frozen"},
					{"data", someExamples, required, "to learn from; texts start with BOS"},
					{"labels", listOf[bool]("a list of true or false", aFlag), required, "one for each example"},
					{"site", aString, nil, "by default the residual stream half way through a language model, or the middle of a policy's trunk"},
					{"penalty", aPositive, float64(shift.DefaultPenalty), "multiplies |w|²/2 in the summed log loss, on standardised activations"},
					{"cache", aFlag, false, "keeps its passes over a model that has no function for a hook in loupe's cache, where the same calls find them"},
				},
				doc:     "Fits a logistic head to the mean of a site's vectors over each example's positions, less a text's first token.",
				returns: "a classifier",
				example: aSmallClassifier + "print(original)",
				run:     fitClassifier,
			},
			{
				name: "shift.unlabelled",
				args: []param{{"texts", someStrings, required, "to take parts from"}},
				options: []param{
					{"corpus", aPath(reading), nil, "general text, as sae.train takes it, which then gives half of the words"},
					{"words", whole(1, shift.MaxUnlabelled), 10_000, "about how many words and punctuation marks to give, in all"},
					{"seed", aSeed, 0, "picks them"},
				},
				doc: `Makes texts for autoencoders and judges. Each follows one of the given texts as far as a common word, and goes on from that word in another.
So signals that always come together in the originals come apart.`,
				returns: "a list of texts",
				example: `print(shift.unlabelled({ "the soup was cold", "the phone was fine" }, { words = 8 })[1])`,
				run: func(c *call) any {
					var corpus *language.Corpus
					if c.given("corpus") {
						var err error
						corpus, err = openCorpus(c.context(), c.text("corpus"))
						c.check(err)
						defer func() { _ = corpus.Close() }() // it was only read
					}
					return c.result(shift.Unlabelled(c.texts("texts"), corpus, c.int("words"), c.seed()))
				},
			},
			judgeFunction(),
		})}
}

func fitClassifier(c *call) any {
	k := &classifier{model: get[any](c, "model")}
	k.data = shift.Labelled{Examples: c.classifierInput(k.model, "data", 0), Labels: get[[]bool](c, "labels")}
	var err error
	if c.flag("cache") {
		k.cache, err = c.cacheFolder("shift")
		c.check(err)
	}
	o, finish := c.passes("pooling", k)
	defer finish()
	m := network(k.model)
	k.Classifier, err = shift.Fit(c.context(), m, cmp.Or(c.text("site"), shift.DefaultSite(m)), k.data, c.number("penalty"), o)
	return c.result(k, err)
}

// classifierInput converts an argument of the kind someExamples. A context of 0 is the model's.
func (c *call) classifierInput(model any, name string, context int) []sae.Example {
	lm := textModel(model)
	given := get[any](c, name)
	states, plays := given.([]envs.State)
	switch {
	case plays == (lm != nil):
		c.fail("%s: a policy needs levels, and a language model needs texts", name)
	case plays:
		return each(states, func(s envs.State) sae.Example {
			if copied, changes := stateToLua(s).(envs.State); changes {
				s = copied
			}
			return sae.Example{State: s}
		})
	case given.(passages).ids != nil:
		return each(given.(passages).ids, func(ids []int) sae.Example { return sae.Example{Tokens: ids} })
	}
	most := lm.Transformer().Context
	examples, cut, err := shift.Tokenize(lm, given.(passages).texts, cmp.Or(context, most))
	c.check(err)
	if cut > 0 && context == 0 {
		c.fail("%s: %d texts are longer than the model's %d tokens", name, cut, most)
	}
	return examples
}

func (c *call) passes(label string, k *classifier) (o shift.Options, finish func()) {
	update, finish := c.progress(label)
	return shift.Options{Cache: k.cache, Progress: byShare(update)}, finish
}

// changed is a classifier of the same data, with another head or other hooks.
func (k *classifier) changed(to *shift.Classifier, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	other := *k
	other.Classifier, other.model = to, to.Model
	if lm, reads := k.model.(*language.Model); reads {
		other.model = lm.View(to.Model)
	}
	return &other, nil
}

var sharedErrorOption = param{"shared_error", aFlag, false,
	"an ablated feature at the head's site also takes a share of the autoencoder's error: its share of the feature values at that position"}

// rankOptions say how features' effects are found.
var rankOptions = []param{
	{"method", oneOf("linear", "integrated"), "linear", "attribution patching, or integrated gradients"},
	{"steps", whole(1, 1000), nn.DefaultSteps, "of integrated gradients, at each site"},
}

func (c *call) rankOptions(o shift.Options) shift.RankOptions {
	return shift.RankOptions{Options: o, Method: nn.Method(c.text("method")), Steps: c.int("steps")}
}

func classifierClass() class {
	self := func(c *call) *classifier { return c.self.(*classifier) }
	return class{
		name: "classifier", goType: reflect.TypeFor[*classifier](),
		doc: "A linear head on the mean of a site's vectors. It says true where its logit is above 0.",
		text: func(self any) string {
			return fmt.Sprintf("classifier at %s, from %d examples", self.(*classifier).Site, len(self.(*classifier).data.Labels))
		},
		fields: []field{
			fieldOf("model", "what it reads, with any ablations", func(k *classifier) any { return k.model }),
			fieldOf("site", "where", func(k *classifier) any { return k.Site }),
			fieldOf("weights", "a list, in the site's own units", func(k *classifier) any { return k.Weights }),
			fieldOf("bias", "a number", func(k *classifier) any { return k.Bias }),
		},
		methods: []function{
			{
				name: "classifier:logits", args: []param{examplesArgument},
				doc: "Gives each example's log odds of true.", returns: "a list of numbers",
				example: aSmallClassifier + "print(original:logits(mazes)[1], labels[1])",
				run: func(c *call) any {
					o, finish := c.passes("classifying", self(c))
					defer finish()
					return c.result(self(c).Logits(c.context(), c.classifierInput(self(c).model, "input", 0), o))
				},
			},
			{
				name: "classifier:autoencoders",
				options: append([]param{
					{"sites", someStrings, nil, "names or patterns; by default those of sae.set, through the head's"},
					{"data", someExamples, nil, "unlabelled; by default its training examples"},
				}, dictionaryOptions...),
				doc: `Trains autoencoders that have features for rare things, such as a cue that covers a few pixels, which those of sae.set leave in their error.
They learn whitened activations, drawn in proportion to their squared length.`,
				returns: "a set",
				example: aSmallClassifier + "print(original:autoencoders{ features = 16, tokens = 2048 })",
				run:     trainForRareCues,
			},
			{
				name: "classifier:rank",
				args: []param{{"set", aSet, required, "the model's autoencoders"}},
				options: slices.Concat([]param{
					{"top", whole(1, maxRanked), 100, "the most features to keep"},
					{"earlier", whole(0, maxRanked), maxRanked, "the most of them at sites before the head's, where ablating also disturbs later layers"},
					{"threshold", between(0, 1e30), 0.0, "keeps only effects above it"},
					{"n", anIndex, 0, "how many of its training examples to attribute on; 0 is all"},
				}, rankOptions, []param{
					{"data", someExamples, nil, "unlabelled, to search for contexts; by default its training examples. Texts are cut to 128 tokens"},
					{"contexts", whole(1, 200), shift.DefaultContexts, "how many for each feature"},
				}),
				doc:     "Ranks features by how much zeroing each raises the logit of the wrong label, and finds their top contexts.",
				returns: "a ranking",
				example: aSmallRanking + "print(ranking)",
				run:     rankFeatures,
			},
			{
				name:    "classifier:without",
				args:    []param{{"set", aSet, required, "the model's autoencoders"}, {"features", someNodes, required, "to zero at every position"}},
				options: []param{sharedErrorOption},
				doc:     "Gives the same head on the model with some features ablated.",
				returns: "a classifier",
				example: aSmallRanking + `print(task:score(original:without(set, ranking:judge("object"))).intended.value)`,
				run: func(c *call) any {
					return c.result(self(c).changed(self(c).Without(c.setOf(self(c)), get[[]sae.Node](c, "features"), c.flag("shared_error"))))
				},
			},
			{
				name:    "classifier:retrain",
				doc:     "Fits a fresh head to the same examples, with the ablations on.",
				returns: "a classifier",
				example: aSmallRanking + `print(task:score(original:without(set, ranking:judge("object")):retrain()).intended.value)`,
				run: func(c *call) any {
					o, finish := c.passes("pooling", self(c))
					defer finish()
					return c.result(self(c).changed(self(c).Retrain(c.context(), self(c).data, o)))
				},
			},
		},
	}
}

func trainForRareCues(c *call) any {
	k, o := c.self.(*classifier), c.dictionaryRecipe()
	examples := k.data.Examples
	if c.given("data") {
		examples = c.classifierInput(k.model, "data", shift.DefaultContext)
	}
	if o.Sites == nil {
		var err error
		o.Sites, err = sae.CircuitSites(k.Model, k.Site)
		c.check(err)
	}
	update, finish := c.progress("training autoencoders")
	defer finish()
	o.Cache, o.Progress = k.cache, byShare(update)
	set, err := shift.Autoencoders(c.context(), k.Model, examples, o)
	c.check(err)
	if examples[0].IsText() {
		set.SAEs[0].BOS = new(k.model.(*language.Model).BOS >= 0)
	}
	return &autoencoderSet{Set: set, model: k.model, data: new(sae.Examples(examples))}
}

// setOf is the argument set, on the classifier's own model.
func (c *call) setOf(k *classifier) *sae.Set {
	set, err := sae.NewSet(k.Model, get[*autoencoderSet](c, "set").SAEs...)
	c.check(err)
	return set
}
