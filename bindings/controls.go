package bindings

import (
	"fmt"
	"reflect"
	"slices"

	"loupe/agents"
	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/probes"
)

func init() { register(controlsPart) }

var anEraser = object[*probes.Eraser]("an eraser")

const aSmallEraser = someData + "local eraser = probes.leace{ activations = nn.tensor(x), labels = y }\n"

func controlsPart() module {
	return module{name: "probes", classes: []class{eraserClass(), {name: "scan", methods: []function{{
		name:    "scan:selectivity",
		options: rowChoices()[:3],
		doc:     `Gives a target's scores less those of the control task, by depth. The scan's targets must include "control".`,
		returns: "a list of paired estimates, and a list of their sites",
		example: `local scan = probes.scan{ models = "cheese", mazes = envs.mazes{ n = 100 }, targets = { "cheese", "control" },
  sites = "*block2.maxpool_out", kinds = "conv", baselines = false }
report.show(scan:selectivity{ target = "cheese" }[1])`,
		run: selectivity,
	}}}}, functions: []function{
		{
			name:    "probes.control",
			options: slices.Concat(dataOptions, []param{kindOption, holdoutOption}, specOptions),
			doc:     "Scores a probe beside a control task, in which each group of rows has the labels of another. A control that scores well on its training rows shows memorising.",
			returns: "{ real, control, selectivity, training }: two held-out scores, their paired difference, and { real, control } on the training rows",
			example: someData + "report.show(probes.control{ activations = nn.tensor(x), labels = y }.selectivity)",
			run: func(c *call) any {
				r, err := probes.FitControlled(c.context(), c.data(), probes.FitOptions{Spec: c.spec(c.text("kind")), Holdout: c.number("holdout"), Seed: c.seed()})
				c.check(err)
				return record{{"real", r.Real}, {"control", r.Control}, {"selectivity", estimateToLua(r.Selectivity)},
					{"training", record{{"real", r.RealTraining}, {"control", r.ControlTraining}}}}
			},
		},
		{
			name: "probes.leace",
			options: []param{{"activations", aTensor, required, "one channel or feature vector in each row"},
				{"labels", someLabels, required, "what to erase; give several classes as a list of 0s and a 1 for each row"}},
			doc:     "Fits LEACE: the least change to vectors after which no linear probe can read the labels from them.",
			returns: "an eraser",
			example: aSmallEraser + "print(eraser.rank)",
			run: func(c *call) any {
				return c.result(probes.FitEraser(probes.Data{Activations: get[*tensor.Tensor](c, "activations"), Labels: get[[][]float64](c, "labels")}))
			},
		},
		{
			name: "probes.erase",
			options: []param{
				{"policy", aModel, required, "what to edit"},
				{"mazes", someLevels, required, "each must hold the target"},
				{"site", aString, required, "a map"},
				{"target", aString, "cheese", `an object, or "mouse"`},
				mouseOption, holdoutOption,
				{"seed", aSeed, 0, "for the split, the mouse, the random subspace and the intervals"},
			},
			doc: "Erases where an object is from a site, and measures what can still be read and how the policy moves. The control erases a random subspace of the same rank.",
			returns: `{ eraser, intact, erased, random }. The last three are { score, toward, change } in held-out mazes: a fresh conv probe's score,
the probability of a move toward the target, and the total variation from the intact policy's moves`,
			example: `local result = probes.erase{ policy = "cheese", mazes = envs.mazes{ n = 100 }, site = "*block2.maxpool_out" }
print(result.erased.score, result.erased.toward.value, result.random.toward.value)`,
			run: func(c *call) any {
				update, finish := c.progress("erasing")
				defer finish()
				sample := c.mazeSample([]string{c.text("target")})
				e, err := probes.Erase(c.context(), get[*nn.Model](c, "policy"), sample.Sample,
					probes.ErasureOptions{Site: c.text("site"), Holdout: c.number("holdout"), Seed: c.seed(), Progress: update})
				c.check(err)
				conduct, err := sample.Conduct(c.context(), e, c.seed())
				c.check(err)
				result := record{{"eraser", e.Eraser}}
				for i, name := range []string{"intact", "erased", "random"} {
					result = append(result, named[any]{name, record{{"score", e.Scores[i]}, {"toward", estimateToLua(conduct[i].Toward)}, {"change", estimateToLua(conduct[i].Change)}}})
				}
				return result
			},
		},
	}}
}

func selectivity(c *call) any {
	all, rows := c.self.(*scan).rows, c.choose()
	return several{each(rows, func(row probes.Row) record {
		i := slices.IndexFunc(all, func(other probes.Row) bool {
			return other.Target == agents.Control && other.Model == row.Model && other.Site == row.Site && other.Spec.Kind == row.Spec.Kind
		})
		if i < 0 {
			c.fail("the scan has no control task; add %q to its targets", agents.Control)
		}
		gain, err := probes.Gain(row.Score, all[i].Score)
		c.check(err)
		return estimateToLua(gain)
	}), each(rows, rowKeys[3].value)}
}

func eraserClass() class {
	return class{
		name: "eraser", goType: reflect.TypeFor[*probes.Eraser](),
		doc: "A projection that erases a concept. It is a hook as it is, and nn.project limits it to some places.",
		text: func(self any) string {
			e := self.(*probes.Eraser)
			return fmt.Sprintf("eraser of rank %d, for vectors of %d values", e.Rank(), e.In.Cols)
		},
		fields: []field{fieldOf("rank", "how many directions it removes", func(e *probes.Eraser) any { return e.Rank() })},
		methods: []function{
			{
				name:    "eraser:apply",
				args:    []param{{"activations", aTensor, required, "its vectors lie along the axis channel, or else the last"}},
				doc:     "Erases activations.",
				returns: "a tensor of the same shape",
				example: aSmallEraser + "print(eraser:apply(nn.tensor(x)))",
				run: func(c *call) any {
					return c.result(c.self.(*probes.Eraser).Apply(get[*tensor.Tensor](c, "activations")))
				},
			},
			{
				name:    "eraser:random",
				options: []param{{"seed", aSeed, 0, "for the subspace"}},
				doc:     "Makes the control: an eraser of a random subspace of the same rank.",
				returns: "an eraser",
				example: aSmallEraser + "print(eraser:random{ seed = 1 })",
				run:     func(c *call) any { return c.result(c.self.(*probes.Eraser).Random(c.seed())) },
			},
		},
	}
}
