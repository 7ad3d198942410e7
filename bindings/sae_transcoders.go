package bindings

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync"

	"loupe/nn"
	"loupe/nn/language"
	"loupe/sae"
	"loupe/sae/trace"
)

func init() { register(transcodersPart) }

// transcoders is a sae.Transcoders, as a set for surveys, with its tracer once it has one.
type transcoders struct {
	*sae.Transcoders
	set    *autoencoderSet
	tracer *trace.Tracer
	// version is that of the weights that the tracer holds.
	version int
}

func (c *call) transcoders() *transcoders { return c.self.(*transcoders) }

const (
	aSmallLanguageModel = "local lm = nn.transformer{ layers = 2, heads = 2, width = 16, context = 32 }\n"
	someTranscoders     = aSmallLanguageModel + "local t = sae.transcoders{ model = lm, features = 32, k = 4, written = 512, tokens = 1024, cache = false }\n"
)

// optionsNamed picks some options of a list.
func optionsNamed(list []param, wanted ...string) []param {
	return slices.DeleteFunc(slices.Clone(list), func(p param) bool { return !slices.Contains(wanted, p.name) })
}

// textSampling is samplingOptions for a language model that has no data but its own writing.
func textSampling(n int) []param {
	return optionsNamed(samplingOptions(n), "data", "context", "n", "seed")
}

func transcodersPart() module {
	return module{name: "sae", classes: []class{transcodersClass(), graphClass()}, functions: []function{{
		name: "sae.transcoders",
		options: slices.Concat([]param{
			{"model", aSubject, required, "a language model"},
			{"from", aString, nil, `loads them from a folder or "owner/name" on Hugging Face, in the format of circuit-tracer, SAELens, sparsify or Gemma Scope`},
			{"force", aFlag, false, "skips the check that those fit the model"},
			{"form", oneOf(string(sae.Plain), string(sae.Skip), string(sae.CrossLayer)), string(sae.Skip), "skip has a linear map beside the features; cross-layer features write to every later layer too"},
			{"effects", aFlag, true, "they also learn how each MLP responds to the earlier features, where the logits feel it; false trains on the outputs alone, as published, and as cross-layer ones always are"},
			{"kind", oneOf(string(sae.BatchTopK), string(sae.TopK)), string(sae.BatchTopK), "how features are chosen; circuit-tracer loads only batchtopk"},
			{"features", whole(1, sae.MaxFeatures), 2048, "in each layer"},
			{"k", whole(1, sae.MaxFeatures), 32, "features for each token and layer"},
			{"tokens", whole(2, largestWhole), 3 << 17, "how many to train on, going round the data again if need be"},
			{"written", whole(1, 1<<26), 1 << 17, "with no data, how many tokens the model writes for it"},
		}, optionsNamed(exampleOptions, "data", "context"), optionsNamed(recipeOptions, "batch", "rate", "seed", "precision"), []param{
			{"buffer", anIndex, 0, "tokens shuffled together; 0 is 16,384, or as many as fit in 1 GB"},
			{"cache", aFlag, true, "keeps the transcoders and the written text in loupe's cache, where the same call finds them"},
		}),
		doc:     "Trains a transcoder in place of each block's MLP, all from one pass of the model, or loads them. Before it trains, it says what that will cost.",
		returns: "transcoders",
		example: someTranscoders + "print(t)",
		run:     makeTranscoders,
	}}}
}

func (c *call) transcodable(name string) *language.Model {
	on := get[subject](c, name).model
	c.check(sae.CheckTranscodable(network(on)))
	return on.(*language.Model)
}

func makeTranscoders(c *call) any {
	lm := c.transcodable("model")
	t, bos := &transcoders{set: &autoencoderSet{model: lm}}, new(lm.BOS >= 0)
	if c.given("data") {
		t.set.data = new(c.textData(lm, bos))
	}
	if c.given("from") {
		c.refuse("with from", "form", "effects", "kind", "features", "k", "tokens", "written", "batch", "buffer", "rate")
		t.Transcoders = c.loadTranscoders(lm, cmp.Or(t.set.data, c.sampleText(lm, bos)))
	} else {
		t.Transcoders = c.trainTranscoders(lm, t.set)
	}
	for _, s := range t.Layers {
		s.BOS = bos
	}
	t.set.Set = t.Set()
	return t
}

func (c *call) loadTranscoders(lm *language.Model, sample *sae.Data) *sae.Transcoders {
	shelf, finish := c.shelf(c.text("from"))
	defer finish()
	t, err := sae.LoadTranscoders(lm.Model, shelf)
	c.check(err)
	if !c.flag("force") {
		examples, err := sample.Sample(32, 0)
		c.check(err)
		if err := t.Check(c.context(), examples); err != nil {
			c.fail("%v; force = true skips this check", err)
		}
	}
	return t
}

func (c *call) trainTranscoders(lm *language.Model, set *autoencoderSet) *sae.Transcoders {
	o := sae.TranscoderOptions{Form: sae.Form(c.text("form")), OutputsOnly: !c.flag("effects"), Options: sae.Options{Model: lm.Name, Rows: c.int("tokens"), Batch: c.int("batch"), Buffer: c.int("buffer"),
		Recipe: sae.Recipe{Kind: sae.Kind(c.text("kind")), Features: c.int("features"), K: min(c.int("k"), c.int("features")), Rate: c.number("rate"), Seed: c.seed(), Precision: c.precision()}}}
	written := 0
	if set.data == nil {
		written = c.int("written")
	}
	cost, err := o.Cost(lm.Model, written)
	c.check(err)
	o.Starting = sync.OnceFunc(func() { c.announce(cost, o, written) })
	if c.flag("cache") {
		o.Cache, err = c.cacheFolder("sae")
		c.check(err)
	}
	if set.data == nil {
		set.data = c.writtenData(lm, written, c.seed(), c.flag("cache"), o.Starting)
	}
	update, finish := c.progress("training transcoders")
	defer finish()
	o.Progress = byShare(update)
	train, _ := set.data.Split()
	t, err := sae.TrainTranscoders(c.context(), lm.Model, train, o)
	c.check(err)
	return t
}

// announce says what training will take, unless that is under a few seconds.
func (c *call) announce(cost sae.Cost, o sae.TranscoderOptions, written int) {
	if cost.CoreMinutes < 0.05 {
		return
	}
	text := ""
	if written > 0 {
		text = fmt.Sprintf("\ndrawn from %d that the model first writes", written)
	}
	kept := "They are not cached."
	if o.Cache != "" {
		kept = fmt.Sprintf("They are cached (%.0f MB), so this happens once.", math.Ceil(cost.FileBytes/1e6))
	}
	fmt.Fprintf(c.host.Err, "Training %s transcoders of %d features on %d tokens%s.\nThat takes roughly %.1f minutes on %d cores, and %.1f GB of memory.\n%s\n",
		o.Form, o.Features, o.Rows, text, cost.CoreMinutes/float64(nn.Threads()), nn.Threads(), cost.Bytes/1e9, kept)
}

// writtenData calls starting unless the text is in the cache.
func (c *call) writtenData(lm *language.Model, tokens int, seed uint64, cache bool, starting func()) *sae.Data {
	folder := ""
	if cache {
		var err error
		folder, err = c.cacheFolder("written")
		c.check(err)
	}
	update, finish := c.progress("writing text")
	defer finish()
	data, err := sae.Written(c.context(), lm, tokens, seed, folder, func(done, total int) {
		starting()
		update(done, total)
	})
	c.check(err)
	return &data
}

// examples converts textSampling. Loaded transcoders that have no data get some that the model writes.
func (t *transcoders) examples(c *call, heldOut bool) []sae.Example {
	if c.given("data") {
		examples, err := c.textData(t.set.model, t.Layers[0].BOS).Sample(c.int("n"), c.seed())
		c.check(err)
		return examples
	}
	c.refuse("without data", "context")
	data := t.set.data
	if data == nil {
		data = c.writtenData(t.set.lm(), 64*min(c.int("n"), 4096), 0, true, func() {})
	} else if heldOut {
		_, judge := data.Split()
		data = &judge
	}
	examples, err := data.Sample(c.int("n"), c.seed())
	c.check(err)
	return examples
}

func (t *transcoders) with(c *call, hooks []nn.Hook, err error) *language.Model {
	c.check(err)
	view, err := t.Model.With(hooks...)
	c.check(err)
	return t.set.lm().View(view)
}

func transcodersClass() class {
	return class{
		name: "transcoders", goType: reflect.TypeFor[*transcoders](),
		doc: "A language model with a transcoder for each MLP. sae.transcoders makes them. A feature is { site, feature }, where the site is its own layer's hook_mlp_out. A text's first token has none.",
		text: func(self any) string {
			t := self.(*transcoders)
			return fmt.Sprintf("%d %s transcoders of %d features", len(t.Layers), t.Form(), t.Layers[0].Features())
		},
		fields: []field{
			fieldOf("model", "the model that they read", func(t *transcoders) any { return t.set.model }),
			fieldOf("form", "plain, skip or cross-layer", func(t *transcoders) any { return string(t.Form()) }),
			fieldOf("sites", "a list of those that they write, by layer", func(t *transcoders) any { return t.set.Sites() }),
		},
		methods: []function{
			traceMethod(),
			{
				name:    "transcoders:fit",
				options: textSampling(64),
				doc:     "Measures how well they predict each MLP's output, by default on the held-out tenth of their data.",
				returns: "a list of { site, fvu, l0, dead }",
				example: someTranscoders + "print(t:fit()[1].fvu.value)",
				run: func(c *call) any {
					t := c.transcoders()
					fits, err := t.Fit(c.context(), t.examples(c, true))
					return c.result(fitsToLua(t.set.Set, fits), err)
				},
			},
			{
				name: "transcoders:splice",
				options: []param{
					{"error", aFlag, true, "false leaves out the errors, which gives the replacement model"},
					{"features", someNodes, nil, "to change, at every position"},
					{"factor", aNumber, 0.0, "multiplies their values"},
					{"add", aNumber, 0.0, "is then added to those"},
				},
				doc:     "Puts the transcoders into the model. With their errors, and no feature changed, that changes nothing.",
				returns: "a language model",
				example: someTranscoders + `print(t:splice{ error = false }:loss("some text"), lm:loss("some text"))`,
				run: func(c *call) any {
					changes := map[sae.Node]sae.Change{}
					for _, n := range get[[]sae.Node](c, "features") {
						changes[n.Whole()] = sae.Change{Gain: float32(c.number("factor")), Offset: float32(c.number("add"))}
					}
					hooks, err := c.transcoders().Splice(changes, !c.flag("error"))
					return c.transcoders().with(c, hooks, err)
				},
			},
			{
				name:    "transcoders:label",
				args:    []param{{"feature", aNode, required, "which"}, {"label", aString, nil, "none removes it"}},
				doc:     "Names a feature. Pages show the labels, and they are saved with the transcoders.",
				example: someTranscoders + `t:label({ site = t.sites[1], feature = 3 }, "vowels")`,
				run: func(c *call) any {
					set, n := c.transcoders().set, get[sae.Node](c, "feature")
					_, err := set.BySite([]sae.Node{n})
					c.check(err)
					c.check(set.At(n.Site).CheckFeatures(n.Feature))
					set.At(n.Site).Label(n.Feature, c.text("label"))
					return nil
				},
			},
			{
				name:    "transcoders:save",
				args:    []param{{"path", aPath(writing), required, "the folder to write"}},
				doc:     "Saves them in circuit-tracer's format, with their labels. A folder that holds these transcoders gets the labels, and one that holds others is refused.",
				example: someTranscoders + `t:save(report.path("mine"))`,
				run:     func(c *call) any { return c.result(nil, c.transcoders().Save(c.text("path"))) },
			},
		},
	}
}
