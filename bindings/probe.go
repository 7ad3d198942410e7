package bindings

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"loupe/envs"
	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/probes"
)

// aTarget converts to a number.
var aTarget = either("a number or a boolean", aNumber, mapped(aFlag, func(_ *Runtime, yes bool) (any, error) {
	if yes {
		return 1.0, nil
	}
	return 0.0, nil
}))

// someLabels converts to one list for each output.
var someLabels = either("a list with a number, or a list of numbers, for each row; or such a tensor",
	mapped(aTensor, func(_ *Runtime, t *tensor.Tensor) (any, error) {
		if len(t.Shape()) > 2 || t.Len() == 0 {
			return nil, fmt.Errorf("%s must have an axis of rows, and at most one more", t.Describe())
		}
		values := each(t.Floats(), func(v float32) float64 { return float64(v) })
		return byOutput(slices.Collect(slices.Chunk(values, t.Len()/t.Shape()[0])))
	}),
	mapped(listOf[[]float64]("", either("a number or a boolean, a list of those, or a square", oneOrMore[float64](aTarget),
		mapped(aSquare, func(_ *Runtime, sq envs.Square) (any, error) { return []float64{float64(sq.X), float64(sq.Y)}, nil }))),
		func(_ *Runtime, rows [][]float64) (any, error) { return byOutput(rows) }))

func byOutput(rows [][]float64) ([][]float64, error) {
	if len(rows) == 0 {
		return nil, errors.New("the list is empty")
	}
	outputs := make([][]float64, len(rows[0]))
	for i, row := range rows {
		if len(row) != len(outputs) {
			return nil, fmt.Errorf("item %d has %d values, but the first has %d", i+1, len(row), len(outputs))
		}
		for j, v := range row {
			outputs[j] = append(outputs[j], v)
		}
	}
	return outputs, nil
}

var dataOptions = []param{
	{"activations", aTensor, required, "its first axis counts rows"},
	{"labels", someLabels, required, "what to predict; classifiers take 0 and 1, booleans, or classes as whole numbers, and a square stands for its x and y"},
	{"groups", listOf[int]("a list of whole numbers", aCoordinate), nil, "the maze, text or other source of each row, if rows share them; copies count as one group"},
	{"site", aString, nil, "where the activations came from; a probe refuses those of another site"},
	{"seed", aSeed, 0, "for the split and the interval"},
	{"independent", aFlag, false, "takes equal rows for separate draws, as those of a few discrete features are, and not for copies"},
}

var kindOption = param{"kind", oneOf("full", "sparse", "logistic", "conv"), "full", "for conv, each row is one channel vector"}

func (c *call) data() probes.Data {
	return probes.Data{Activations: get[*tensor.Tensor](c, "activations"), Labels: get[[][]float64](c, "labels"),
		Groups: get[[]int](c, "groups"), Independent: c.flag("independent"), Site: c.text("site")}
}

const someData = `local x, y = {}, {}
for i = 1, 50 do x[i], y[i] = { i % 7, i % 5 }, 2 * (i % 7) end
`

const aSmallProbe = someData + "local probe, score = probes.fit{ activations = nn.tensor(x), labels = y }\n"

func fitFunctions() []function {
	return []function{
		{
			name: "probes.fit",
			options: slices.Concat(dataOptions, []param{
				kindOption,
				{"holdout", between(0, 0.99), probes.DefaultHoldout, "the share of groups held out for scoring; 0 fits on all and gives no score"},
			}, specOptions),
			doc:     "Fits a probe to any activations and labels.",
			returns: "a probe, its score, and a list of the rows held out, counting from 0",
			example: aSmallProbe + "print(probe, score)",
			run: func(c *call) any {
				o := probes.FitOptions{Spec: c.spec(c.text("kind")), Holdout: c.number("holdout"), Seed: c.seed()}
				if o.Holdout == 0 {
					return c.result(probes.Train(c.context(), c.data(), o))
				}
				fitted, err := probes.Fit(c.context(), c.data(), o)
				c.check(err)
				return several{fitted.Probe, fitted.Score, fitted.Test}
			},
		},
		{
			name:    "probes.rank",
			options: []param{dataOptions[0], {"labels", someNumbers, required, "one for each row"}},
			doc:     "Orders features by falling F statistic. Pass training rows only.",
			returns: "a list of features, counting from 0, and a list of their statistics",
			example: someData + "report.show(probes.rank{ activations = nn.tensor(x), labels = y }[1])",
			run: func(c *call) any {
				ranked, err := probes.Rank(get[*tensor.Tensor](c, "activations"), get[[]float64](c, "labels"))
				return c.result(several{each(ranked, func(r probes.Ranked) int { return r.Feature }),
					each(ranked, func(r probes.Ranked) float64 { return r.F })}, err)
			},
		},
		{
			name:    "probes.load",
			args:    []param{{"path", aPath(reading), required, "a file that probe:save wrote"}},
			doc:     "Reads a probe.",
			returns: "a probe",
			example: aSmallProbe + "probe:save(report.path(\"probe.safetensors\"))\nprint(probes.load(report.path(\"probe.safetensors\")))",
			run:     func(c *call) any { return c.result(probes.Load(c.text("path"))) },
		},
	}
}

func (c *call) probe() *probes.Probe { return c.self.(*probes.Probe) }

func probeClass() class {
	output := []param{{"output", anIndex, 0, "counting from 0; from a scan, 0 is x and 1 is y"}}
	return class{
		name: "probe", goType: reflect.TypeFor[*probes.Probe](),
		doc:  "A fitted probe.",
		text: func(self any) string { return self.(*probes.Probe).String() },
		fields: []field{
			fieldOf("kind", "full, sparse, conv or logistic", func(p *probes.Probe) any { return string(p.Kind) }),
			fieldOf("site", "where its activations come from, if known", func(p *probes.Probe) any { return p.Site }),
			fieldOf("target", "what it locates, if a scan fitted it", func(p *probes.Probe) any { return p.Target }),
			fieldOf("outputs", "how many values it predicts", func(p *probes.Probe) any { return p.Outputs() }),
			fieldOf("classes", "the class of each output, as a list; empty unless its labels were classes other than 0 and 1", func(p *probes.Probe) any { return p.Classes }),
			fieldOf("penalties", "the penalty of each output, as a list", func(p *probes.Probe) any { return p.Penalties() }),
		},
		methods: []function{
			{
				name:    "probe:apply",
				args:    []param{dataOptions[0]},
				options: []param{dataOptions[3]},
				doc:     "Predicts labels, or for a classifier probabilities. A conv probe is applied at every place of a map or a text.",
				returns: "a tensor with the axes batch and output, or batch and those of the places",
				example: aSmallProbe + "print(probe:apply(nn.tensor{ { 3, 1 } }))",
				run: func(c *call) any {
					return c.result(c.probe().Apply(get[*tensor.Tensor](c, "activations"), c.text("site")))
				},
			},
			{
				name:    "probe:score",
				options: dataOptions,
				doc:     "Scores the probe on all of some other data.",
				returns: "a score",
				example: aSmallProbe + "print(probe:score{ activations = -nn.tensor(x), labels = y })",
				run:     func(c *call) any { return c.result(c.probe().Score(c.data(), c.seed())) },
			},
			{
				name: "probe:evaluate",
				options: []param{
					{"policy", anAgent, required, "the probe's model, or another of its shape"},
					{"mazes", someLevels, nil, "each must hold the probe's target"},
					probedWorld, probedLevels, probedPlay,
					mouseOption,
					{"seed", aSeed, 0, "for the mouse and the interval"},
				},
				doc:     "Scores a probe from a scan on other levels.",
				returns: "a score",
				example: aSmallScan + `print(scan.rows[3].probe:evaluate{ policy = "cheese", mazes = envs.mazes{ n = 50, seed = 9 } })`,
				run: func(c *call) any {
					update, finish := c.progress("probing")
					defer finish()
					c.check(c.probe().Scanned())
					policy := get[*nn.Model](c, "policy")
					return c.result(c.probe().Evaluate(c.context(), policy, c.scanSample(policy, []string{c.probe().Target}), c.seed(), update))
				},
			},
			{
				name:    "probe:direction",
				args:    output,
				doc:     "Gives the gradient of one output, in raw activation units.",
				returns: "a tensor with the site's axes but batch; for a conv probe, only channel",
				example: aSmallProbe + "print(probe:direction())",
				run:     func(c *call) any { return c.result(c.probe().Direction(c.int("output"))) },
			},
			{
				name:    "probe:features",
				args:    output,
				doc:     "Lists the features, or for a conv probe the channels, that one output reads. If k chose them, the best is first.",
				returns: "a list of numbers, counting from 0",
				example: aSmallProbe + "report.show(probe:features())",
				run:     func(c *call) any { return c.result(c.probe().Features(c.int("output"))) },
			},
			{
				name:    "probe:save",
				args:    []param{{"path", aPath(writing), required, "the file to write"}},
				doc:     "Saves the probe as a safetensors file.",
				example: aSmallProbe + "probe:save(report.path(\"probe.safetensors\"))",
				run:     func(c *call) any { return c.result(nil, c.probe().Save(c.text("path"))) },
			},
		},
	}
}
