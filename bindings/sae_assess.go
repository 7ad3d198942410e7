package bindings

import (
	"slices"

	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/sae"
	"loupe/sae/assess"
)

// someClasses converts to a number for each different label.
var someClasses = mapped(listOf[any]("a list of strings, numbers or flags", either("a string, a number or a flag", aString, aNumber, aFlag)), func(_ *Runtime, labels []any) (any, error) {
	numbers := map[any]int{}
	return each(labels, func(label any) int {
		if _, seen := numbers[label]; !seen {
			numbers[label] = len(numbers)
		}
		return numbers[label]
	}), nil
})

func autoencoderAssessments() []function {
	const bases = "The bases are features, neurons, pca, and random: as many random directions, of which as many fire"
	return []function{
		{
			name:    "autoencoder:probe",
			args:    []param{{"input", someExamples, required, "texts or levels"}, {"labels", someClasses, required, "the class of each"}},
			options: []param{{"k", oneOrMore[int](aCount), nil, "how many features a probe reads; by default 1, 2 and 5"}, {"seed", aSeed, 0, "for the split and the random dictionary"}},
			doc: `Judges the autoencoder by SAEBench's sparse probing. Features are averaged over each example. For each class against as many of the rest,
a logistic probe reads the k features whose means differ most, and is scored on a held-out fifth.`,
			returns: "a list of { basis, k, accuracy }. " + bases + ". The last row is a probe of all the neurons",
			example: aSmallAutoencoder + `local mazes, large = envs.mazes{ n = 60 }, {}
for i, maze in ipairs(mazes) do large[i] = maze.size > 13 end
report.show(s:probe(mazes, large, { k = 1 }))`,
			run: func(c *call) any {
				s, ks := c.attached(), get[[]int](c, "k")
				if ks == nil {
					ks = []int{1, 2, 5}
				}
				examples := c.examplesFor(&autoencoderSet{Set: &sae.Set{SAEs: []*sae.SAE{s.SAE}}, model: s.model}, "input")
				rows, err := assess.SparseProbing(c.context(), network(s.model), s.SAE, examples, get[[]int](c, "labels"), ks, c.seed())
				return c.result(each(rows, func(p assess.Probed) record {
					return record{{"basis", p.Basis}, {"k", p.K}, {"accuracy", estimateToLua(p.Accuracy)}}
				}), err)
			},
		},
		{
			name: "autoencoder:absorption",
			options: []param{
				{"n", whole(20, maxExamples), 8000, "the most words"},
				activationsOption, {"labels", someClasses, nil, "with activations, the concept of each vector"},
				{"seed", aSeed, 0, "for the words, the split and the random dictionary"},
			},
			doc: `Judges the autoencoder by SAEBench's absorption: how far other features carry a concept where its own are weak or silent. Less is better, if the F1 is as good.
By default the concepts are the first letters of a language model's one-token words. Those that a probe of the site cannot find are left out.`,
			returns: "a list of { basis, fraction, full, split, f1, concepts }, as means over the concepts. Split counts a concept's own features, and f1 is a probe's of those. " + bases,
			example: `local rows, labels = {}, {}
for i = 1, 200 do
  labels[i] = i % 2
  rows[i] = { labels[i], 1 - labels[i], math.sin(i), math.cos(3 * i) }
end
local x = nn.tensor(rows, { "batch", "feature" })
report.show(sae.train{ activations = x, features = 8, k = 2, tokens = 4096 }:absorption{ activations = x, labels = labels })`,
			run: func(c *call) any {
				x, classes := c.concepts()
				rows, err := assess.Absorption(c.context(), c.autoencoder().SAE, x, classes, c.seed())
				return c.result(each(rows, func(a assess.Absorbed) record {
					return record{{"basis", a.Basis}, {"fraction", estimateToLua(a.Fraction)}, {"full", estimateToLua(a.Full)},
						{"split", estimateToLua(a.Split)}, {"f1", estimateToLua(a.F1)}, {"concepts", a.Concepts}}
				}), err)
			},
		},
	}
}

// concepts gives vectors, and the concept of each.
func (c *call) concepts() (nn.Matrix, []int) {
	if slices.ContainsFunc([]string{"activations", "labels"}, c.given) {
		if !c.given("activations") || !c.given("labels") || c.given("n") {
			c.fail("activations and labels go together, and without n")
		}
		x, err := c.autoencoder().RealRows(get[*tensor.Tensor](c, "activations"))
		c.check(err)
		return x, get[[]int](c, "labels")
	}
	lm := textModel(c.attached().model)
	if lm == nil {
		c.fail("a policy has no words, so give activations and labels")
	}
	x, letters, err := assess.FirstLetters(c.context(), lm, c.autoencoder().SAE, c.int("n"), c.seed())
	c.check(err)
	return x, letters
}
