package bindings

import (
	"fmt"
	"reflect"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/internal/suggest"
	"loupe/nn"
	"loupe/probes"
	"loupe/report"
)

var (
	specOptions = []param{
		{"k", aCount, nil, fmt.Sprintf("keeps the k features with the highest F statistic; by default %d for sparse probes, and otherwise all", probes.DefaultK)},
		{"channels", oneOrMore[int](anIndex), nil, "the only channels that the probe sees"},
		{"penalty", aPositive, nil, "scikit-learn's alpha, or 1/C, on standardised features; by default chosen on training rows"},
		{"clip", aFlag, true, "false leaves new values unclipped, as scikit-learn does; one nearly dead unit can then ruin a score"},
	}
	holdoutOption = param{"holdout", between(0.01, 0.99), probes.DefaultHoldout, "the share of mazes held out for scoring"}
	mouseOption   = param{"mouse", oneOf("random", "keep"), "random", "the mouse moves to a random square, since its start gives away the maze's size"}

	probedWorld  = param{"environment", anEnvironment, nil, "in place of mazes, any world, or its name or file. Its objects are moved at random"}
	probedLevels = param{"n", whole(probes.MinGroups, probes.MaxExamples), 1500, "how many of that world's levels"}
	probedPlay   = param{"played", aFlag, nil, "reads a moment of the first model's play in each level, and moves nothing; by default only if it has memory"}

	aScore = object[probes.Score]("a score")

	someSubjects = either("a table of name = model, or a list of names and paths",
		oneOrMore[probes.Subject](mapped(kind{"a policy's name or path", aString.convert}, func(r *Runtime, name string) (any, error) {
			model, err := aNetwork.convert(r, lua.LString(name))
			policy, _ := model.(*nn.Model)
			return probes.Subject{Name: name, Model: policy}, err
		})),
		mapped(mapOf[*nn.Model]("", aNetwork), func(_ *Runtime, models []named[*nn.Model]) (any, error) {
			return each(models, func(m named[*nn.Model]) probes.Subject { return probes.Subject{Name: m.name, Model: m.value} }), nil
		}),
		mapped(aNetwork, func(_ *Runtime, m *nn.Model) (any, error) { return []probes.Subject{{Name: "policy", Model: m}}, nil }))
)

// scanSample converts the options mazes and mouse, or environment and n.
func (c *call) scanSample(policy *nn.Model, targets []string) probes.Sample {
	if c.has("images") { // probe:evaluate takes neither them nor labels
		return c.imageSample()
	} else if c.has("labels") {
		c.refuse("without images", "labels")
	}
	if c.given("mazes") == c.given("environment") {
		c.fail("give either mazes, an environment or images")
	}
	if c.given("mazes") {
		c.refuse("with mazes", "n", "played")
		return c.mazeSample(targets).Sample
	}
	c.refuse("in an environment", "mouse")
	w := c.openWorld(policy, "")
	if targets == nil {
		rules := w.Rules()
		goal, err := rules.Goal("")
		c.check(err)
		targets = []string{goal.Name}
	}
	if givenOr(c, "played", agents.Remembers(policy)) {
		sample, err := agents.PlayedSample(c.context(), policy, w, targets, c.int("n"), c.seed())
		c.check(err)
		return sample
	}
	sample, err := agents.WorldSample(c.context(), w, targets, c.int("n"), c.seed())
	c.check(err)
	return sample
}

func (c *call) mazeSample(targets []string) *agents.MazeSample {
	if targets == nil {
		targets = []string{maze.Cheese.String()}
	}
	sample, err := agents.SampleMazes(get[[]*maze.Level](c, "mazes"), targets, c.text("mouse") == "keep", c.seed())
	c.check(err)
	return sample
}

func (c *call) spec(kind string) probes.Spec {
	return probes.Spec{Kind: probes.Kind(kind), K: c.int("k"), Channels: get[[]int](c, "channels"),
		Penalty: c.number("penalty"), NoClip: !c.flag("clip")}
}

// specs gives the probes of a scan. If one kind is sparse, k is for it alone.
func (c *call) specs() []probes.Spec {
	specs, sparse := each(c.texts("kinds"), c.spec), slices.Contains(c.texts("kinds"), string(probes.Sparse))
	for i := range specs {
		if sparse && specs[i].Kind != probes.Sparse {
			specs[i].K = 0
		}
	}
	return specs
}

func estimateToLua(e probes.Estimate) record {
	return record{{"value", e.Value}, {"low", e.Low}, {"high", e.High}}
}

const aSmallScan = `local scan = probes.scan{ models = "cheese", mazes = envs.mazes{ n = 100 }, sites = "*block3.res2.resadd_out" }` + "\n"

func probesModule() module {
	return module{name: "probes", doc: `Linear probes, and the detector of objectives.
Full and sparse probes are ridge regression, scored by R². Conv and logistic probes are classifiers, scored by balanced accuracy.
Intervals are 95% bootstraps over held-out mazes.`,
		classes: []class{scanClass(), scoreClass(), probeClass()},
		functions: slices.Concat([]function{
			{
				name: "probes.scan",
				options: slices.Concat([]param{
					{"models", someSubjects, required, "what to probe"},
					{"mazes", someLevels, nil, "each must hold every target"},
					probedWorld, probedLevels, probedPlay,
					{"images", oneOrMore[envs.State](aLevelOrFrame), nil, "in place of those, what policy:images or lm:images gave, or any frames"},
					{"labels", mapOf[[][]float64]("a table of name = labels", someLabels), nil, "the targets in images, each with a number, a flag or a list of them for each image"},
					{"targets", different(someStrings), nil, `objects, "mouse", or "control" for a random square that nothing marks; by default the cheese. ` +
						`In an environment, goals that have a move, traits that are numbers, or "control"; by default its first goal`},
					{"sites", someStrings, nil, "names or patterns; by default the residual stream and the last hidden layer"},
					{"kinds", different(oneOrMore[string](oneOf("full", "conv", "sparse"))), []string{"full", "conv"}, "the kinds of probe; if one is sparse, k is for it alone"},
				}, specOptions, []param{
					{"baselines", aFlag, true, `adds the input to the sites, and a model named "untrained"`},
					mouseOption, holdoutOption,
					{"seed", aSeed, 0, "for the split, the mouse, the untrained network and the intervals"},
				}),
				doc:     "Probes for the place of each target, at each site of each model. All probes share one split of the mazes.",
				returns: "a scan",
				example: aSmallScan + "print(scan)",
				run: func(c *call) any {
					update, finish := c.progress("probing")
					defer finish()
					models := get[[]probes.Subject](c, "models")
					if len(models) == 0 {
						c.fail("no models were given")
					}
					rows, err := probes.Scan(c.context(), probes.ScanOptions{
						Models: models, Sample: c.scanSample(models[0].Model, c.texts("targets")),
						Sites: c.texts("sites"), Probes: c.specs(), NoBaselines: !c.flag("baselines"),
						Holdout: c.number("holdout"), Seed: c.seed(), Progress: update})
					return c.result(&scan{rows}, err)
				},
			},
			{
				name:    "probes.gain",
				args:    []param{{"score", aScore, required, "from a scan"}, {"baseline", aScore, required, "from the same scan"}},
				doc:     "Says how far one score lies above another, with a paired interval.",
				returns: "an estimate",
				example: aSmallScan + `local trained = scan:scores{ model = "cheese", kind = "full" }
local untrained = scan:scores{ model = "untrained", kind = "full" }
report.show(probes.gain(trained[2], untrained[2]))`,
				run: func(c *call) any {
					gain, err := probes.Gain(get[probes.Score](c, "score"), get[probes.Score](c, "baseline"))
					return c.result(estimateToLua(gain), err)
				},
			},
		}, fitFunctions())}
}

type scan struct{ rows []probes.Row }

func (s *scan) String() string {
	return report.Table{Columns: []string{"model", "site", "target", "kind", "score"}, Digits: 3,
		Rows: each(s.rows, func(row probes.Row) []any {
			return []any{row.Model, row.Site, row.Target, string(row.Spec.Kind), report.Estimate(row.Score.Estimate)}
		})}.String() + fmt.Sprintf("scan of %d probes", len(s.rows))
}

// rowKeys are what tells the rows of a scan apart.
var rowKeys = []named[func(probes.Row) string]{
	{"model", func(row probes.Row) string { return row.Model }},
	{"target", func(row probes.Row) string { return row.Target }},
	{"kind", func(row probes.Row) string { return string(row.Spec.Kind) }},
	{"site", func(row probes.Row) string { return row.Site }},
}

func distinct(rows []probes.Row, key func(probes.Row) string) []string {
	var values []string
	for _, row := range rows {
		if !slices.Contains(values, key(row)) {
			values = append(values, key(row))
		}
	}
	return values
}

// choose keeps the rows that the call's options name. An option may be left out if there is no choice.
func (c *call) choose() []probes.Row {
	rows := c.self.(*scan).rows
	for _, key := range rowKeys[:len(c.arguments)] {
		choices, wanted := distinct(rows, key.value), c.text(key.name)
		switch {
		case !c.given(key.name) && len(choices) > 1:
			c.fail("say which %s: %s", key.name, alternatives(choices))
		case !c.given(key.name):
		case !slices.Contains(choices, wanted):
			c.fail("the scan has no such probe with %s %q%s", key.name, wanted, suggest.Hint(wanted, choices))
		default:
			rows = slices.DeleteFunc(slices.Clone(rows), func(row probes.Row) bool { return key.value(row) != wanted })
		}
	}
	return rows
}

func rowChoices() []param {
	return each(rowKeys, func(key named[func(probes.Row) string]) param {
		return param{key.name, aString, nil, "needed if the scan has more than one"}
	})
}

func scanClass() class {
	choices := rowChoices()
	return class{
		name: "scan", goType: reflect.TypeFor[*scan](),
		doc:  "The probes that probes.scan fitted, with their scores.",
		text: func(self any) string { return self.(*scan).String() },
		fields: []field{
			fieldOf("models", "their names, as a list", func(s *scan) any { return distinct(s.rows, rowKeys[0].value) }),
			fieldOf("rows", "a list of { model, target, kind, site, score, probe }", func(s *scan) any {
				return each(s.rows, func(row probes.Row) record {
					return record{{"model", row.Model}, {"target", row.Target}, {"kind", string(row.Spec.Kind)},
						{"site", row.Site}, {"score", row.Score}, {"probe", row.Probe}}
				})
			}),
		},
		methods: []function{
			{
				name:    "scan:scores",
				options: choices[:3],
				doc:     "Gives one curve: the scores by depth. With baselines, the first is that of the raw pixels.",
				returns: "a list of scores, and a list of their sites",
				example: aSmallScan + `local scores, sites = scan:scores{ model = "cheese", kind = "full" }
report.plot{ labels = sites, series = { { y = scores } } }`,
				run: func(c *call) any {
					rows := c.choose()
					return several{each(rows, func(row probes.Row) probes.Score { return row.Score }), each(rows, rowKeys[3].value)}
				},
			},
			{
				name:    "scan:probe",
				options: choices,
				doc:     "Picks one probe.",
				returns: "a probe, and its score",
				example: aSmallScan + `print(scan:probe{ model = "cheese", kind = "conv", site = "embedder.block3.res2.resadd_out" })`,
				run: func(c *call) any {
					row := c.choose()[0]
					return several{row.Probe, row.Score}
				},
			},
		},
	}
}

func scoreClass() class {
	return class{
		name: "score", goType: reflect.TypeFor[probes.Score](),
		doc: "A probe's result on held-out rows. Tables, plots and metrics take it as an estimate.",
		text: func(self any) string {
			s := self.(probes.Score)
			return fmt.Sprintf("score %.3f [%.3f, %.3f]", s.Value, s.Low, s.High)
		},
		fields: []field{
			fieldOf("value", "R² or balanced accuracy, averaged over outputs", func(s probes.Score) any { return s.Value }),
			fieldOf("low", "the bottom of its interval", func(s probes.Score) any { return s.Low }),
			fieldOf("high", "the top of its interval", func(s probes.Score) any { return s.High }),
			fieldOf("outputs", "the score of each output, as a list; for classes, the share of each that is named rightly", func(s probes.Score) any { return s.Outputs }),
			fieldOf("auroc", "a classifier's AUROC as an estimate, averaged over outputs or over classes against the rest; otherwise false", func(s probes.Score) any {
				if auroc, classifies := s.AUROC(); classifies {
					return estimateToLua(auroc)
				}
				return false
			}),
			fieldOf("bits", "usable information, for each output on average", func(s probes.Score) any { return s.Bits }),
			fieldOf("information", "bits with its interval, as an estimate", func(s probes.Score) any { return estimateToLua(s.Information) }),
			fieldOf("rows", "how many rows were scored", func(s probes.Score) any { return s.Rows }),
			fieldOf("groups", "how many mazes, or groups, they came from", func(s probes.Score) any { return s.Groups }),
		},
	}
}
