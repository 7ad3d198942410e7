package bindings

import (
	"cmp"
	"slices"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn/tensor"
	"loupe/sae"
	"loupe/sae/circuit"
)

// maxExamples is the most that are evaluated or surveyed in one call.
const maxExamples = 1_000_000

func samplingOptions(n int) []param {
	return append(slices.Clip(exampleOptions),
		param{"n", whole(1, maxExamples), n, "the most levels or texts to use"}, param{"seed", aSeed, 0, "picks them"})
}

func titleOptions(name string) []param {
	return []param{{"name", aString, name, "of the page, in the run's folder"}, {"title", aString, nil, "heads the page"}}
}

var activationsOption = param{"activations", aTensor, nil, "in place of a model and data, vectors along a channel or feature axis"}

func (c *call) importedActivations(tokens [][]string) sae.Imported {
	if c.given("data") || c.given("environment") || c.given("n") {
		c.fail("with activations, no option about a model's data applies")
	}
	rows, err := c.autoencoder().RealRows(get[*tensor.Tensor](c, "activations"))
	c.check(err)
	return sae.Imported{Rows: rows, Texts: tokens}
}

// survey reads the model or, with a spelling for them, imported activations.
func (c *call) survey(o sae.SurveyOptions) (v *sae.Survey, spelling func(int) string) {
	var err error
	switch {
	case c.given("activations"):
		in := c.importedActivations(get[[][]string](c, "tokens"))
		v, err = c.autoencoder().SurveyImported(c.context(), in, o)
		spelling = in.Spelling()
	case c.given("tokens"):
		c.fail("tokens are those of activations, which are missing")
	default:
		s := c.attached()
		v, err = s.Survey(c.context(), network(s.model), c.sample(s, false), o)
	}
	c.check(err)
	return v, spelling
}

func autoencoderViews() []function {
	const profiles = `a list of { feature, label, share, max, promotes, suppresses, contexts }, and the page's path. Share is that of the tokens where it fires.
Promotes and suppresses are lists of { name, value }. A context is { value, position } and either level, or the texts before, token and after`
	return []function{
		{
			name:    "autoencoder:evaluate",
			options: append(samplingOptions(500), activationsOption),
			doc: `Measures the fit, and what the model loses when the reconstruction takes the site's place. By default it uses the held-out tenth of the autoencoder's data.

The loss is in nats: a language model's for each next token, or the divergence of a policy's actions or an encoder's answers from its own. With activations there is only the fit. The control has zeros in place of just what the autoencoder replaces.`,
			returns: `{ tokens, l0, fvu, dead, loss, added, recovered, efficiency }. Dead is the share of features that never fired. Added is the loss that the reconstruction adds,
and recovered is 1 less that over what zeros add. Loss, and path efficiency (false outside mazes), are { clean, spliced, zeroed }. All but tokens and dead are estimates`,
			example: aSmallAutoencoder + `local q = s:evaluate{ data = envs.mazes{ n = 4, size = 5 } }
print(q.fvu.value, q.recovered.value)`,
			run: func(c *call) any {
				fit := func(f sae.Fit) record {
					return record{{"tokens", f.Rows}, {"l0", estimateToLua(f.L0)}, {"fvu", estimateToLua(f.FVU)}, {"dead", f.Dead}}
				}
				if c.given("activations") {
					f, err := c.autoencoder().FitImported(c.context(), c.importedActivations(nil))
					return c.result(fit(f), err)
				}
				s := c.attached()
				q, err := s.Evaluate(c.context(), network(s.model), c.sample(s, true))
				c.check(err)
				versions := func(v *sae.Versions) any {
					if v == nil {
						return false
					}
					return record{{"clean", estimateToLua(v.Clean)}, {"spliced", estimateToLua(v.Spliced)}, {"zeroed", estimateToLua(v.Zeroed)}}
				}
				return append(fit(q.Fit), record{{"loss", versions(&q.Loss)},
					{"added", estimateToLua(q.Added)}, {"recovered", estimateToLua(q.Recovered)}, {"efficiency", versions(q.Efficiency)}}...)
			},
		},
		{
			name: "autoencoder:page",
			options: slices.Concat(samplingOptions(2000), []param{
				activationsOption,
				{"tokens", listOf[[]string]("a list of lists of strings", someStrings), nil, "with activations, each text's tokens: one for each vector"},
				{"features", oneOrMore[int](anIndex), nil, "which to show, in order; by default all"},
				{"contexts", whole(1, 100), 8, "how many for each"},
				{"notes", listOf[string]("a list of strings", aString), nil, "shown beside the first features listed"},
				{"circuits", someCircuits, nil, "each feature lists those that it is in, with what feeds it and what it feeds"},
			}, titleOptions("features")),
			doc:     "Finds where each feature is strongest, and saves a page that shows those contexts, the tokens or moves that it promotes, and its histogram.",
			returns: profiles,
			example: aSmallAutoencoder + "local features, path = s:page{ n = 10, features = { 3, 5 } }\nprint(features[1].share, path)",
			run: func(c *call) any {
				s, notes := c.autoencoder(), c.texts("notes")
				if n := cmp.Or(len(get[[]int](c, "features")), s.Features()); n > sae.MaxPageFeatures {
					c.fail("a page holds at most %d features, and this would have %d: choose some", sae.MaxPageFeatures, n)
				}
				update, finish := c.progress("surveying")
				defer finish()
				v, spelling := c.survey(sae.SurveyOptions{Features: get[[]int](c, "features"), Contexts: c.int("contexts"), Progress: update})
				for i, p := range v.Profiles[:min(len(notes), len(v.Profiles))] {
					p.Note = notes[i]
				}
				circuits := get[[]*foundCircuit](c, "circuits")
				for _, found := range circuits {
					if own := found.At(s.Site); own == nil || !own.Equal(s.SAE) {
						c.fail("the circuit %q was not found with this autoencoder, so its features are other ones", found.Name)
					}
				}
				if spelling != nil {
					return c.savedSurvey(v, sae.PageOptions{Title: c.text("title"), Token: spelling}, -1)
				}
				return c.featurePage(v, circuits...)
			},
		},
		{
			name:    "autoencoder:inspect",
			args:    []param{{"input", either("a level, a frame or a text", aString, aLevelOrFrame), required, "one"}},
			options: titleOptions("input"),
			doc:     "Finds the features that fire on one input, the strongest first, and saves a page that shows where.",
			returns: "as autoencoder:page does",
			example: aSmallAutoencoder + "print(s:inspect(envs.mazes{ size = 5 }[1])[1].feature)",
			run: func(c *call) any {
				s := c.attached()
				state, _ := get[any](c, "input").(envs.State)
				example := sae.Example{State: state}
				if state == nil {
					example = c.textExample(s, c.text("input"))
				}
				v, err := s.Inspect(c.context(), network(s.model), example)
				c.check(err)
				return c.featurePage(v)
			},
		},
		{
			name: "autoencoder:followers",
			options: []param{
				{"mazes", someLevels, required, "each with the object"},
				{"object", anObject, maze.Cheese, "what to look for"},
				{"seed", aSeed, 0, "for the control"},
			},
			doc: `Finds the features of a policy's map that follow an object. Over half of a follower's squared activation is within one position of the object,
which is more than twice its control, the same for a random open square; and it fires there in at least one maze in twenty.`,
			returns: "a list of { feature, near, control, mazes }, those that fire there in the largest share of mazes first",
			example: aSmallAutoencoder + "report.show(s:followers{ mazes = envs.mazes{ n = 20 } })",
			run: func(c *call) any {
				s := c.attached()
				found, err := s.Followers(c.context(), network(s.model), get[[]*maze.Level](c, "mazes"), get[maze.Object](c, "object"), c.seed())
				return c.result(each(found, func(f sae.Follower) record {
					return record{{"feature", f.Feature}, {"near", estimateToLua(f.Near)}, {"control", estimateToLua(f.Control)}, {"mazes", f.Mazes}}
				}), err)
			},
		},
	}
}

// sample converts samplingOptions. By default the data is the autoencoder's own.
func (c *call) sample(s *autoencoder, heldOut bool) []sae.Example {
	data := s.data
	if data == nil || slices.ContainsFunc(names(exampleOptions), c.given) {
		data = new(c.exampleData(s.model, s.BOS, c.seed()))
	}
	if heldOut && !c.given("data") {
		_, judge := data.Split()
		data = &judge
	}
	examples, err := data.Sample(c.int("n"), c.seed())
	c.check(err)
	return examples
}

// pageOptions converts the option title, and sets what the surveys' features promote.
func (c *call) pageOptions(model any, circuits []*foundCircuit, surveys ...*sae.Survey) sae.PageOptions {
	o := sae.PageOptions{Title: c.text("title"), Token: spelling(model)}
	for _, found := range circuits {
		o = circuit.Show(o, found.Circuit)
	}
	for _, v := range surveys {
		if lm := textModel(model); lm != nil {
			c.check(v.ExplainTokens(c.context(), lm))
		} else {
			c.check(v.ExplainActions(c.context(), network(model)))
		}
	}
	return o
}

// featurePage explains a survey's features, saves its page, and lists them.
func (c *call) featurePage(v *sae.Survey, circuits ...*foundCircuit) several {
	return c.savedSurvey(v, c.pageOptions(c.autoencoder().model, circuits, v), 0)
}

// savedSurvey adds shift to positions: imported texts have none for BOS.
func (c *call) savedSurvey(v *sae.Survey, o sae.PageOptions, shift int) several {
	html, err := v.Page(o)
	c.check(err)
	path, err := c.savePage(c.text("name"), html)
	c.check(err)
	effect := func(e sae.Effect) record { return record{{"name", e.Name}, {"value", e.Value}} }
	return several{each(v.Profiles, func(p *sae.Profile) record {
		return record{{"feature", p.Feature}, {"label", v.Labels[p.Feature]}, {"share", float64(p.Count) / float64(max(v.Rows, 1))}, {"max", p.Max()},
			{"promotes", each(p.Promotes, effect)}, {"suppresses", each(p.Suppresses, effect)},
			{"contexts", each(p.Contexts, func(found sae.Context) record {
				fields := record{{"value", found.Value}, {"position", found.Position + shift}}
				if found.State != nil {
					return append(fields, named[any]{"level", stateToLua(found.State)})
				}
				before, peak, after := found.Text(o.Token)
				return append(fields, record{{"before", before}, {"token", peak}, {"after", after}}...)
			})}}
	}), path}
}
