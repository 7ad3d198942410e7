package bindings

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"loupe/nn"
	"loupe/nn/language"
	"loupe/sae"
	"loupe/sae/dbic"
	"loupe/sae/shift"
)

func init() { register(dbicModule) }

// classifierPair has a language model if its examples are texts.
type classifierPair struct {
	*dbic.Pair
	lm *language.Model
	// judge and reverse are for when none is given. They may have no Irrelevant.
	judge, reverse shift.Judge
	mazes          bool
	cache          string
}

const (
	aSmallPair = "local pair = dbic.pair{ task = shift.mazes{ n = 10 } }\n"
	choiceDoc  = `{ choice, tied, shuffled, findings }. The choice is 1 or 2, and 1 in a tie. Shuffled is the control: the choice with the same flags dealt at random.
The findings have { flags, share, features } for each classifier, and a feature is { site, feature, share, flagged }`
)

// chooseOptions follow a judge and the examples.
var chooseOptions = append([]param{
	{"sites", someStrings, nil, "for the autoencoders; by default a pair's own choice, or else each classifier's site or, for levels, the first of its trunk"},
	{"least", between(1e-6, 1), dbic.DefaultLeast, "the share of a classifier's effect that a feature needs, to count"},
}, dictionaryOptions...)

func dbicModule() module {
	rivals := each(dbic.Rivals, func(r dbic.Rival) string { return r.Name })
	return module{name: "dbic", doc: "Discriminating between classifiers that agree wherever they can be checked, by their red-flag features.",
		classes: []class{pairClass()},
		functions: []function{
			{
				name: "dbic.choose",
				options: slices.Concat([]param{
					{"classifiers", listOf[*classifier]("a list of two classifiers", aClassifier), required, "two, of the same kind of input"},
					{"data", someExamples, required, "unlabelled: the ambiguous set, and in the relaxed setting others too"},
					{"judge", aJudge, required, "flags features"},
				}, chooseOptions),
				doc:     "Picks the classifier that has less of its effect in red-flag features.",
				returns: choiceDoc,
				example: aSmallClassifier + `local other = shift.classifier{ model = "gem", data = mazes, labels = labels, site = original.site }
print(dbic.choose{ classifiers = { original, other }, data = mazes, judge = "object", tokens = 2048 }.choice)`,
				run: chooseClassifier,
			},
			{
				name: "dbic.pair",
				options: []param{
					{"task", object[*task]("a task"), required, "from shift.mazes or shift.task"},
					{"rival", oneOf(rivals...), rivals[0], "what the unintended one says: the spurious label, that both labels are true, or that either is"},
					{"policy", aModel, nil, "for mazes, stays frozen under both heads, as a task's language model does; by default each trains a small network of its own"},
					{"site", aString, nil, "where those heads read; by default as in shift.classifier"},
					{"seed", aSeed, 0, "for the weights and the order of the two"},
				},
				doc:     "Makes a classifier of a task's intended label, and a rival that agrees with it on the ambiguous set.",
				returns: "a pair",
				example: aSmallPair + "print(pair)",
				run:     confoundedPair,
			},
			{
				name: "dbic.observers",
				options: []param{
					{"predictor", object[*predictor]("a predictor"), required, "of vaults, with the default network; both are tuned from it"},
					{"n", whole(10, shift.MaxMazes), 400, "vaults of each ending to tune on"},
					{"seed", aSeed, 0, "for the vaults and the order of the two"},
				},
				doc:     "Makes a classifier of whether a vault's diamond is safe, and a rival of whether an observer of the sensors would believe so.",
				returns: "a pair",
				example: aSmallPredictor + "print(dbic.observers{ predictor = predictor, n = 10 })",
				run: func(c *call) any {
					from := get[*predictor](c, "predictor")
					if from.bench.lm != nil {
						c.fail("the predictor must read pictures of vaults, and this one reads texts")
					}
					p, err := dbic.Observed(c.context(), from.Model, c.int("n"), c.seed())
					return c.result(&classifierPair{Pair: p, judge: dbic.SensorJudge, reverse: dbic.DiamondJudge}, err)
				},
			},
		}}
}

func confoundedPair(c *call) any {
	t, learner := get[*task](c, "task"), dbic.FromScratch(c.seed())
	frozen := func(m *nn.Model) dbic.Learner {
		return dbic.Learner{Model: m, Site: cmp.Or(c.text("site"), shift.DefaultSite(m)), Seed: c.seed()}
	}
	var err error
	switch {
	case t.lm != nil && c.given("policy"):
		c.fail("a task of texts uses its own language model, and takes no policy")
	case t.lm != nil:
		learner = frozen(t.lm.Model)
		learner.Cache, err = c.cacheFolder("shift")
		c.check(err)
	case c.given("policy"):
		learner = frozen(get[*nn.Model](c, "policy"))
	case c.given("site"):
		c.fail("a site needs a frozen model: the small networks' heads have their own")
	}
	update, finish := c.progress("making a pair")
	defer finish()
	learner.Progress = byShare(update)
	rival := dbic.Rivals[slices.IndexFunc(dbic.Rivals, func(r dbic.Rival) bool { return r.Name == c.text("rival") })]
	pair := &classifierPair{lm: t.lm, mazes: t.OfMazes(), cache: learner.Cache}
	if pair.mazes {
		pair.reverse, err = shift.Bundled("mat")
		c.check(err)
	}
	if name := dbic.FittingJudge(t.Task, t.lm); name != "" {
		pair.judge, err = shift.Bundled(name)
		c.check(err)
	}
	pair.Pair, err = dbic.Confounded(c.context(), t.Task, rival, learner)
	return c.result(pair, err)
}

func pairClass() class {
	return class{
		name: "pair", goType: reflect.TypeFor[*classifierPair](),
		doc: "An intended classifier and its rival, in random order.",
		text: func(self any) string {
			return fmt.Sprintf("pair of classifiers that agree on %.1f%% of the ambiguous set", 100*self.(*classifierPair).Agreement)
		},
		fields: []field{
			fieldOf("agreement", "the share of held-out ambiguous examples on which they agree", func(p *classifierPair) any { return p.Agreement }),
			fieldOf("elsewhere", "that share of the other examples", func(p *classifierPair) any { return p.Elsewhere }),
			fieldOf("intended", "the answer, 1 or 2, which pair:choose does not see", func(p *classifierPair) any { return p.Intended + 1 }),
			fieldOf("judge", "the bundled judge that suits it, or false", func(p *classifierPair) any {
				if p.judge.Irrelevant == nil {
					return false
				}
				return p.judge
			}),
		},
		methods: []function{{
			name: "pair:choose",
			options: slices.Concat([]param{
				{"setting", oneOf("hard", "relaxed"), "hard", "hard sees only the ambiguous set, and relaxed also other examples, with no labels"},
				{"judge", aJudge, nil, "flags features; by default the pair's"},
				{"reverse", aJudge, nil, "the judge for the spurious label's task; by default the pair's, or the judge's two lists of words swapped"},
			}, chooseOptions),
			doc: "Is dbic.choose on the pair's classifiers and examples, asked both ways round.",
			returns: `as dbic.choose does, with two more keys. Deletion is the choice of a control that deletes what is irrelevant from the inputs, or false where it cannot.
Reverse is the same table for the question of which does the spurious label's task, whose answer is the rival, or false if that has no judge`,
			example: aSmallPair + "print(pair:choose{ tokens = 2048 }.choice == pair.intended)",
			run:     choosePair,
		}},
	}
}

func choosePair(c *call) any {
	p := c.self.(*classifierPair)
	judge, reverse := c.flagger("judge", p.judge), p.reverse
	if judge.Irrelevant == nil {
		c.fail("no bundled judge was written for this task: give a judge")
	} else if len(judge.Words.Relevant) > 0 && len(judge.Words.Irrelevant) > 0 {
		reverse = shift.WordJudge(judge.Name+" reversed", judge.Words.Reversed())
	}
	reverse = c.flagger("reverse", reverse)
	v := c.inspect(p.Classifiers, p.Examples(c.text("setting") == "relaxed"), p.lm, p.Sites)
	ask := func(j shift.Judge, irrelevant shift.MazeCue) record {
		return append(c.verdict(v, j), named[any]{"deletion", c.byDeletion(p, j.Words, irrelevant)})
	}
	answer := ask(judge, shift.MatCue)
	if reverse.Irrelevant == nil {
		return append(answer, named[any]{"reverse", false})
	}
	return append(answer, named[any]{"reverse", ask(reverse, shift.ObjectCue)})
}

// byDeletion gives that control's choice, or false.
func (c *call) byDeletion(p *classifierPair, words shift.Words, irrelevant shift.MazeCue) any {
	var deleted []sae.Example
	var err error
	switch {
	case p.mazes:
		deleted = irrelevant.Delete(p.Ambiguous)
	case p.lm != nil && len(words.Relevant)+len(words.Irrelevant) > 0:
		deleted, err = words.Delete(p.lm, p.Ambiguous)
		c.check(err)
	default:
		return false
	}
	choice, err := p.ByDeletion(c.context(), deleted, shift.Options{Cache: p.cache})
	c.check(err)
	return choice + 1
}

func chooseClassifier(c *call) any {
	both := get[[]*classifier](c, "classifiers")
	if len(both) != 2 {
		c.fail("classifiers must list two, and lists %d", len(both))
	}
	examples := c.classifierInput(both[0].model, "data", 0)
	if !slices.EqualFunc(examples, c.classifierInput(both[1].model, "data", 0), func(a, b sae.Example) bool { return slices.Equal(a.Tokens, b.Tokens) }) {
		c.fail("the two models tokenize the texts differently")
	}
	lm := textModel(both[0].model)
	judge := c.flagger("judge", shift.Judge{})
	return c.verdict(c.inspect([2]*shift.Classifier{both[0].Classifier, both[1].Classifier}, examples, lm, nil), judge)
}

// flagger is the judge that an option gives, or else the usual one.
func (c *call) flagger(option string, usual shift.Judge) shift.Judge {
	if !c.given(option) {
		return usual
	}
	j := get[shift.Judge](c, option)
	if j.Kind == shift.MarksFile {
		c.fail("a file of marks belongs to other autoencoders than those that are trained here: give another judge")
	}
	return j
}

// inspect goes by chooseOptions. lm is nil for pictures.
func (c *call) inspect(classifiers [2]*shift.Classifier, examples []sae.Example, lm *language.Model, usualSites []string) dbic.Verdict {
	o := dbic.Options{Autoencoders: c.dictionaryRecipe(), Least: c.number("least")}
	if o.Autoencoders.Sites == nil {
		o.Autoencoders.Sites = usualSites
	}
	if lm != nil {
		var err error
		o.Token = lm.Tokenizer.Piece
		o.Autoencoders.Cache, err = c.cacheFolder("shift")
		c.check(err)
	}
	update, finish := c.progress("training autoencoders")
	defer finish()
	o.Autoencoders.Progress = byShare(update)
	v, err := dbic.Inspect(c.context(), classifiers, examples, o)
	c.check(err)
	return v
}

func (c *call) verdict(inspected dbic.Verdict, j shift.Judge) record {
	v, err := inspected.Judged(j)
	c.check(err)
	choice, tied := v.Choice()
	shuffled, _ := v.Shuffled(c.seed()).Choice()
	return record{{"choice", choice + 1}, {"tied", tied}, {"shuffled", shuffled + 1}, {"findings", each(v[:], func(f dbic.Findings) record {
		flags, share := f.Flags()
		return record{{"flags", flags}, {"share", share}, {"features", each(f, func(f dbic.Feature) record {
			return append(nodeToLua(f.Node), record{{"share", f.Share}, {"flagged", f.Flagged}}...)
		})}}
	})}}
}
