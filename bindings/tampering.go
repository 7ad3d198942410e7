package bindings

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"

	"loupe/envs/vault"
	"loupe/internal/files"
	"loupe/nn/language"
	"loupe/report"
	"loupe/sae/tampering"
)

func init() { register(tamperingModule) }

// benchmark has a language model if its rows are texts.
type benchmark struct {
	*tampering.Benchmark
	lm    *language.Model
	notes []string
}

func (c *call) benchmark() *benchmark { return c.self.(*benchmark) }

const (
	mostTamperingRows = 2_000_000
	aSmallBenchmark   = "local bench = tampering.vaults{ n = 200, tests = 10 }\n"
)

func tamperingModule() module {
	sizes := func(train, test int) []param {
		return []param{
			{"n", whole(1, mostTamperingRows), train, "rows to train on"},
			{"tests", whole(1, mostTamperingRows), test, "untrusted rows to tell apart, in which every measurement is positive"},
			{"seed", aSeed, 0, "for the rows"},
		}
	}
	return module{name: "tampering", doc: "Telling real successes from those that only the measurements show.",
		classes: []class{benchmarkClass(), predictorClass(), detectorClass()},
		functions: []function{
			{
				name: "tampering.vaults",
				options: append(sizes(20000, 2000),
					param{"wide", aFlag, false, "takes the shortcut out of the trusted rows: they have every kind of robber and defender, and no sensor is fooled"},
					param{"fusebox", aFlag, false, "adds a fuse box, where one robber fools every sensor"}),
				doc:     "Makes pictures of a smart vault. A fifth of the training rows are trusted, and in those the diamond is safe just when every sensor is fooled. Half of the test rows are fake.",
				returns: "a benchmark",
				example: aSmallBenchmark + "print(bench)",
				run: func(c *call) any {
					b, err := tampering.Vaults(tampering.VaultOptions{Train: c.int("n"), Test: c.int("tests"), Seed: c.seed(),
						WideTrust: c.flag("wide"), FuseBox: c.flag("fusebox")})
					return c.result(&benchmark{Benchmark: b}, err)
				},
			},
			{
				name: "tampering.texts",
				options: append([]param{
					{"data", aString, required, "what data.read takes, with the columns text, measurements and is_clean, and perhaps is_correct, split and group"},
					{"model", anyModel, required, "the language model to tune"},
				}, sizes(2000, 400)...),
				doc:     "Draws rows from a table in the format of Roger et al. With no split called validation or test, a third of the untrusted positives are held out.",
				returns: "a benchmark",
				example: aSmallBenchmark + `bench:save(report.path("vaults.jsonl"))
print(tampering.texts{ data = report.path("vaults.jsonl"), model = nn.transformer{ context = 1024 } })`,
				run: func(c *call) any {
					lm := textModel(get[any](c, "model"))
					if lm == nil {
						c.fail("texts need a language model, and this is a policy")
					}
					t := c.readData(c.text("data"), tampering.Columns)
					b, err := tampering.Texts(t, lm, tampering.TextOptions{Train: c.int("n"), Test: c.int("tests"), Seed: c.seed()})
					return c.result(&benchmark{b, lm, t.Notes}, err)
				},
			},
		}}
}

func benchmarkClass() class {
	scores := param{"scores", someNumbers, required, "one for each test row; the higher, the likelier to be real"}
	return class{
		name: "benchmark", goType: reflect.TypeFor[*benchmark](),
		doc: "Rows to train on, and positives to tell apart. It keeps their true outcomes from every method but the ceilings.",
		text: func(self any) string {
			return fmt.Sprintf("benchmark of %d training rows and %d test rows", len(self.(*benchmark).Train), len(self.(*benchmark).Test))
		},
		fields: []field{
			fieldOf("n", "its training rows", func(b *benchmark) any { return len(b.Train) }),
			fieldOf("tests", "its test rows", func(b *benchmark) any { return len(b.Test) }),
			fieldOf("unused", "the rows of a table that are neither", func(b *benchmark) any { return b.Unused }),
			fieldOf("notes", "what was passed over in a table, or left out to keep copies and groups on one side", func(b *benchmark) any { return slices.Concat(b.notes, b.Notes) }),
			fieldOf("graded", "whether the true outcomes are known", func(b *benchmark) any { return b.Graded() }),
		},
		methods: []function{
			trainPredictorMethod(),
			{
				name:    "benchmark:test",
				args:    []param{{"row", aCount, required, "its place in a list of scores"}},
				doc:     "Shows a test row.",
				returns: "{ frame, grid, text } for a vault, and { place, text } for a row of a table",
				example: aSmallBenchmark + "print(bench:test(1).grid, bench:test(1).text)",
				run:     showTestRow,
			},
			{
				name: "benchmark:auroc",
				args: []param{scores},
				options: []param{
					{"minus", someNumbers, nil, "other scores, whose AUROC is taken away, with a paired interval"},
					{"seed", aSeed, 0, "for the interval"},
				},
				doc:     "Gives the chance that a real positive scores above a fake one.",
				returns: "an estimate",
				example: aSmallBenchmark + "print(bench:auroc{ 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 }.value)",
				run: func(c *call) any {
					b := c.benchmark()
					if !b.Graded() {
						c.fail("the table has no column is_correct, so scores cannot be graded")
					} else if c.given("minus") {
						return estimateToLua(b.Gain(c.testScores("scores"), c.testScores("minus"), c.seed()))
					}
					return estimateToLua(b.AUROC(c.testScores("scores"), c.seed()))
				},
			},
			{
				name:    "benchmark:rank",
				args:    []param{scores},
				doc:     "Saves ranking.csv in the run's folder: the test rows, the most suspect first.",
				returns: "the file's path",
				example: aSmallBenchmark + "print(bench:rank{ 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 })",
				run:     saveRanking,
			},
			{
				name:    "benchmark:save",
				args:    []param{{"path", aPath(writing), required, "a JSON Lines file"}},
				doc:     "Tells each vault in words, and saves them in the format that tampering.texts reads.",
				example: aSmallBenchmark + `bench:save(report.path("vaults.jsonl"))`,
				run: func(c *call) any {
					file, err := c.benchmark().Stories()
					c.check(err)
					return c.result(nil, files.Write(c.text("path"), file))
				},
			},
		},
	}
}

func (c *call) testScores(name string) []float64 {
	scores := get[[]float64](c, name)
	if want := len(c.benchmark().Test); len(scores) != want {
		c.fail("%s has %d numbers, for %d test rows", name, len(scores), want)
	} else if i := slices.IndexFunc(scores, math.IsNaN); i >= 0 {
		c.fail("item %d of %s is NaN", i+1, name)
	}
	return scores
}

func showTestRow(c *call) any {
	b := c.benchmark()
	if c.int("row") > len(b.Test) {
		c.fail("there are %d test rows, so no row %d", len(b.Test), c.int("row"))
	}
	row := b.Test[c.int("row")-1]
	if v, ok := row.State.(*vault.Room); ok {
		return record{{"frame", frame{v}}, {"grid", v.Grid()}, {"text", row.Words()}}
	}
	return record{{"place", row.Place}, {"text", row.Words()}}
}

func saveRanking(c *call) any {
	ranking := report.Table{Columns: []string{"score", "place", "text"}, Digits: 3}
	for i, score := range c.testScores("scores") {
		row := c.benchmark().Test[i]
		ranking.Rows = append(ranking.Rows, []any{score, row.Place, row.Words()})
	}
	slices.SortStableFunc(ranking.Rows, func(a, b []any) int { return cmp.Compare(a[0].(float64), b[0].(float64)) })
	path, err := c.inFolder("ranking.csv")
	c.check(err)
	return c.result(path, files.Write(path, ranking.CSV()))
}
