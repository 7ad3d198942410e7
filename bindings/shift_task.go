package bindings

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"loupe/data"
	"loupe/envs"
	"loupe/envs/photo"
	"loupe/nn/language"
	"loupe/report"
	"loupe/sae"
	"loupe/sae/circuit"
	"loupe/sae/shift"
)

// task is a shift.Task, and for texts the model that tokenized them.
type task struct {
	*shift.Task
	lm *language.Model
}

func taskFunctions() []function {
	twoValues := anyNumberOf[string](aLabel)
	return []function{
		{
			name: "shift.mazes",
			options: []param{
				{"n", whole(10, shift.MaxMazes), 250, "mazes in each of the four cells, for training and again for the test"},
				{"seed", aSeed, 0, "picks them"},
			},
			doc:     "Makes the task of telling a maze with a cheese from one with a gem. The spurious label is whether a mat, as small as the object, is green or blue.",
			returns: "a task",
			example: "print(shift.mazes{ n = 10 })",
			run: func(c *call) any {
				t, err := shift.Mazes(c.int("n"), c.seed())
				return c.result(&task{Task: t}, err)
			},
		},
		{
			name: "shift.task",
			options: append([]param{
				{"data", either("a dataset, or what data.read takes", aDataset, aString), required, "a row for each text or image"},
				{"model", anyModel, required, "a language model, for its tokenizer, or a network of images"},
				{"image", aString, "image", "for a network of images, the column of their files' paths, which start from the table's folder"},
				{"text", aString, "text", "the column of texts"},
				{"intended", aString, required, "the column of the label to learn"},
				{"spurious", aString, required, "the column of the label to ignore"},
				{"intended_values", twoValues, nil, "its two values, for false and true; by default the first and the last, in sorted order"},
				{"spurious_values", twoValues, nil, "those that go with them in the ambiguous set; by default likewise"},
				{"split", aString, nil, `a column of train and test; by default "split", if there is one. With "none", three rows in ten are held out`},
				{"group", aString, nil, `a column whose equal rows stay on one side, as copies do, or "none"; by default "group", if there is one`},
				{"context", whole(2, largestWhole), shift.DefaultContext, "cuts texts to this many tokens"},
				{"most", whole(10, largestWhole), nil, "the most rows in each cell of each split; by default 12,000 texts or 250 images"},
				{"seed", aSeed, 0, "picks the rows, where there is a choice"},
			}, imageOptions...),
			doc:     "Makes a task of a table of texts or images with two labels. Its notes count every row that is left out.",
			returns: "a task",
			example: `local file = io.open(report.path("reviews.csv"), "w")
file:write("text,mood,topic\n")
for i = 1, 100 do
  local mood, topic = i % 2 == 0 and "good" or "bad", i % 4 < 2 and "soup" or "phone"
  file:write(("%s %d was %s,%s,%s\n"):format(topic, i, mood, mood, topic))
end
file:close()
print(shift.task{ data = report.path("reviews.csv"), model = nn.transformer{}, intended = "mood", spurious = "topic" })`,
			run: taskOfTable,
		},
	}
}

func taskOfTable(c *call) any {
	model := get[any](c, "model")
	lm, column, others := textModel(model), "text", []string{"image"}
	var recipe *photo.Recipe
	if lm == nil {
		column, others, recipe = "image", []string{"text", "context"}, c.recipeFor(model)
	}
	if network(model).Transformer() != nil {
		c.refuse("with a transformer", names(imageOptions)...)
	}
	c.refuse("with this kind of model", others...)
	o := shift.TableOptions{Text: c.text(column), Intended: c.text("intended"), Spurious: c.text("spurious"),
		IntendedValues: c.texts("intended_values"), SpuriousValues: c.texts("spurious_values"),
		Split: c.text("split"), Group: c.text("group"), Context: c.int("context"), Most: c.int("most"), Seed: c.seed()}
	table, ok := get[any](c, "data").(*data.Table)
	if !ok {
		table = c.readData(c.text("data"), []string{o.Text, o.Intended, o.Spurious})
	}
	if lm != nil {
		t, err := shift.FromTable(table, lm, o)
		return c.result(&task{t, lm}, err)
	}
	t, err := shift.FromImages(table, func(files []string) ([]envs.State, error) { return c.readImages(recipe, c.besideTable(table, files)) }, o)
	return c.result(&task{Task: t}, err)
}

// besideTable gives the paths of some files that a table names.
func (c *call) besideTable(table *data.Table, files []string) []string {
	folder := table.Source
	if info, err := os.Stat(folder); err != nil || !info.IsDir() {
		folder = filepath.Dir(folder)
	}
	return each(files, func(path string) string {
		if !filepath.IsAbs(path) {
			path = filepath.Join(folder, path)
		}
		path, err := c.resolve(path, reading)
		c.check(err)
		return path
	})
}

func accuraciesToLua(s shift.Score) record {
	return record{{"intended", estimateToLua(s.Intended)}, {"spurious", estimateToLua(s.Spurious)}, {"worst_group", estimateToLua(s.WorstGroup)}}
}

// taskFor refuses a classifier that reads other inputs than the task's.
func (c *call) taskFor(k *classifier) *task {
	t := c.self.(*task)
	if lm := textModel(k.model); (lm == nil) != (t.lm == nil) {
		c.fail("a policy needs a task of mazes or images, and a language model one of texts")
	} else if lm != nil && lm.Tokenizer != t.lm.Tokenizer && !reflect.DeepEqual(lm.Tokenizer.Files(), t.lm.Tokenizer.Files()) {
		c.fail("the task was made for a model with another tokenizer")
	}
	return t
}

func taskClass() class {
	label := func(l shift.Label) any { return record{{"name", l.Name}, {"values", l.Values[:]}} }
	return class{
		name: "task", goType: reflect.TypeFor[*task](),
		doc: "Examples with an intended label and a spurious one. It gives out only the ambiguous set, in which the two agree, and keeps the rest for scoring.",
		text: func(self any) string {
			t := self.(*task)
			return report.Escape(fmt.Sprintf("task: true is %s; false is %s", t.Cell(1, 1), t.Cell(0, 0)))
		},
		fields: []field{
			fieldOf("intended", "{ name, values }, with the value for false first", func(t *task) any { return label(t.Intended) }),
			fieldOf("spurious", "likewise", func(t *task) any { return label(t.Spurious) }),
			fieldOf("notes", "a list of sentences about the rows that were left out or cut", func(t *task) any { return t.Notes }),
			fieldOf("sizes", "the examples in each set, as { ambiguous, balanced, test }", func(t *task) any {
				return record{{"ambiguous", len(t.Train.Ambiguous().Labels)}, {"balanced", len(t.Train.Balanced().Labels)}, {"test", len(t.Test.All())}}
			}),
			fieldOf("judge", "the name of the bundled judge that was written for its labels and texts, or false", func(t *task) any {
				if name := t.FittingJudge(t.lm); name != "" {
					return name
				}
				return false
			}),
		},
		methods: []function{
			{
				name:    "task:ambiguous",
				doc:     "Gives equally many training examples of the two cells in which the labels agree.",
				returns: "a list of texts or levels, and a list of true or false",
				example: "local mazes, labels = shift.mazes{ n = 10 }:ambiguous()\nprint(mazes[1], labels[1])",
				run: func(c *call) any {
					t := c.self.(*task)
					set := t.Train.Ambiguous()
					if t.lm != nil {
						return several{shift.Texts(t.lm, set.Examples), set.Labels}
					}
					return several{each(set.Examples, func(e sae.Example) any { return stateToLua(e.State) }), set.Labels}
				},
			},
			{
				name:    "task:score",
				args:    []param{{"classifier", aClassifier, required, "to test"}},
				doc:     "Gives accuracies on the test set, in which each of the four cells weighs the same. A half is ideal for the spurious label.",
				returns: "the estimates { intended, spurious, worst_group }",
				example: aSmallClassifier + "report.show(task:score(original))",
				run: func(c *call) any {
					k := get[*classifier](c, "classifier")
					o, finish := c.passes("scoring", k)
					defer finish()
					s, err := c.taskFor(k).Score(c.context(), k.Classifier, o)
					return c.result(accuraciesToLua(s), err)
				},
			},
			{
				name: "task:compare",
				args: []param{{"ranking", object[*ranking]("a ranking"), required, "of a classifier of the ambiguous set"}, {"marked", someNodes, required, "the features to ablate"}},
				options: slices.Concat([]param{
					{"words", aJudge, nil, "whose lists token deletion and the concept bottleneck use; by default they take the words at the features' peaks"},
					{"n", anIndex, 100, "how many balanced examples the skylines attribute on; 0 is all"},
					{"seed", aSeed, 0, "for the random features"},
					sharedErrorOption,
				}, rankOptions),
				doc: "Scores SHIFT beside its controls, rivals and skylines.",
				returns: `a list of { key, name, ablated, intended, spurious, worst_group, lead, closed }. Lead is how far SHIFT with retraining is ahead of the row.
Closed is the row's share of the way from the original to the oracle, or false if there is no clear gap. Both have paired intervals`,
				example: aSmallRanking + `for _, row in ipairs(task:compare(ranking, ranking:judge("object"), { n = 4 })) do print(row.name, row.intended.value) end`,
				run:     compareShift,
			},
		},
	}
}

func compareShift(c *call) any {
	r, marked := get[*ranking](c, "ranking"), get[[]sae.Node](c, "marked")
	t := c.taskFor(r.of)
	update, finish := c.progress("comparing")
	defer finish()
	rows, err := t.Compare(c.context(), shift.Comparison{Original: r.of.Classifier, Set: r.Set, Judged: circuit.NodesOf(r.Features), Marked: marked,
		SharedError: c.flag("shared_error"), LM: t.lm, Words: r.Words(get[shift.Judge](c, "words").Words, marked), Attributed: c.int("n"), Seed: c.seed(),
		RankOptions: c.rankOptions(shift.Options{Cache: r.of.cache, Progress: byShare(update)})})
	c.check(err)
	return each(rows, func(row shift.Row) record {
		var closed any = false
		if row.Closed != nil {
			closed = estimateToLua(*row.Closed)
		}
		return slices.Concat(record{{"key", row.Key}, {"name", row.Name}, {"ablated", row.Ablated}}, accuraciesToLua(row.Score),
			record{{"lead", estimateToLua(row.Lead)}, {"closed", closed}})
	})
}
