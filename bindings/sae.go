package bindings

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"loupe/agents"
	"loupe/envs"
	"loupe/nn"
	"loupe/nn/hub"
	"loupe/nn/tensor"
	"loupe/sae"
)

func init() { register(saeModule) }

// subject is a policy or a language model, and the name that it was loaded by.
type subject struct {
	model any
	name  string
}

var (
	aSubject = kind{anyModel.name, func(r *Runtime, v lua.LValue) (any, error) {
		model, err := anyModel.convert(r, v)
		name, _ := v.(lua.LString)
		return subject{model, string(name)}, err
	}}
	textsOrStates = kind{"", func(r *Runtime, v lua.LValue) (any, error) {
		if list, ok := v.(*lua.LTable); ok && list.RawGetInt(1).Type() == lua.LTString {
			return someStrings.convert(r, v)
		}
		return oneOrMore[envs.State](aLevelOrFrame).convert(r, v)
	}}
	// exampleOptions say what a model is run on.
	exampleOptions = []param{
		{"data", either("levels, a list of texts, or the path of a corpus", aString, textsOrStates), nil,
			`a corpus has a document on each line, or is a table with the column "text" and perhaps "group"; a policy by default gets fresh levels of its game`},
		{"environment", anEnvironment, nil, "in place of data, a world: the policy plays its levels, and one moment of each is read"},
		{"context", whole(2, largestWhole), nil, "cuts texts into parts of at most this many tokens; by default 128"},
		modeOption, assetsOption,
	}
	recipeOptions = []param{
		{"kind", oneOf(sae.Kinds()...), string(sae.TopK), "how features are chosen"},
		{"features", whole(0, sae.MaxFeatures), 0, "0 is 8 times the site's width"},
		{"k", whole(0, sae.MaxFeatures), 0, "features for each token: exactly for topk, and otherwise on average; 0 is an eighth of the width, from 2 to 32"},
		{"penalty", between(0, 1000), 0.0, "fixes the weight of the sparsity loss of relu, gated and jumprelu; 0 steers it towards k"},
		{"groups", oneOrMore[int](aCount), nil, "the sizes of matryoshka's groups; by default they end at a sixteenth, a quarter and all of the features"},
		{"fade", aFlag, false, "takes the losses of matryoshka's prefixes linearly to 0; as published they stay equal to the whole's"},
		{"tokens", whole(2, largestWhole), 1 << 20, "how many to train on, going round the data again if need be"},
		{"batch", whole(0, sae.MaxBatch), 0, "tokens in each step; 0 is a thousandth of them, from 256 to 4,096"},
		{"buffer", anIndex, 0, "tokens shuffled together; 0 is 131,072, or as many as fit in 512 MB"},
		{"rate", between(0, 1), 0.0, "Adam's peak rate; 0 sets it by the width and the steps"},
		{"seed", aSeed, 0, "for the weights and the order of the data"},
		precisionOption("of the products in training"),
	}
)

const aSmallAutoencoder = "local s = sae.train{ model = \"cheese\", features = 32, tokens = 8192 }\n"

func saeModule() module {
	return module{name: "sae", doc: `Sparse autoencoders, at any site of a policy or a language model.
An autoencoder reads one vector at a time: a token's, or that of one position in a policy's map. Both count as tokens here. Features are numbered from 0.`,
		classes: []class{autoencoderClass()},
		functions: []function{
			{
				name: "sae.train",
				options: slices.Concat([]param{
					{"model", aSubject, nil, "what to read"},
					{"site", someStrings, nil, "names or patterns; by default one site in the middle of the model"},
					{"head", anIndex, nil, "reads one head of a site that has them; by default they are joined"},
					{"activations", aTensor, nil, "in place of a model, vectors along a channel or feature axis"},
				}, exampleOptions, recipeOptions, []param{
					{"checkpoint", aPath(writing), nil, "a file that keeps the run's state each minute and on an interrupt; the same call goes on from it, and removes it at the end"},
					{"cache", aFlag, false, "keeps the result, and the state on the way, in loupe's cache, where the same call finds it"},
					{"callback", aFunction, nil, "called fifty times with the tokens so far, and a list of { fvu, l0, dead } for each site's latest batch"},
				}),
				doc:     "Trains an autoencoder at each site, all from one pass of the model. One example in ten is held out for autoencoder:evaluate.",
				returns: "an autoencoder for each site, in the order they run",
				example: `local early, late = sae.train{ model = "cheese", site = "*block[23].maxpool_out", kind = "jumprelu", tokens = 8192 }
print(early, late)`,
				run: trainAutoencoders,
			},
			{
				name: "sae.load",
				args: []param{{"path", aString, required, `a folder, its file of weights, or a place on Hugging Face as "owner/name/folder"`}},
				options: []param{
					{"site", aString, nil, "for a file that does not settle it, by the name that loupe, transformers or TransformerBridge has for it"},
					{"scale", aPositive, nil, "the factor of a SAELens file with expected_average_only_in"},
					{"centre", aFlag, nil, "whether each vector's mean is taken out first, in place of the file's center_writing_weights"},
					{"folded", aFlag, nil, "whether it learnt a model with fold_ln and fold_value_biases, in place of what the file says"},
				},
				doc:     "Loads an autoencoder of SAELens, sparsify, dictionary_learning or Gemma Scope. No code in its files is run. Attach it to a model before using it there.",
				returns: "an autoencoder",
				example: aSmallAutoencoder + `s:save(report.path("mine"))
print(sae.load(report.path("mine")))`,
				run: loadAutoencoder,
			},
		}}
}

// autoencoderRecipe converts recipeOptions, and the flag cache.
func (c *call) autoencoderRecipe() sae.Options {
	o := sae.Options{Rows: c.int("tokens"), Batch: c.int("batch"), Buffer: c.int("buffer"),
		Recipe: sae.Recipe{Kind: sae.Kind(c.text("kind")), Features: c.int("features"), K: c.int("k"), Penalty: c.number("penalty"),
			Groups: get[[]int](c, "groups"), Fade: c.flag("fade"), Rate: c.number("rate"), Seed: c.seed(), Precision: c.precision()}}
	if c.flag("cache") {
		var err error
		o.Cache, err = c.cacheFolder("sae")
		c.check(err)
	}
	return o
}

func trainAutoencoders(c *call) any {
	update, finish := c.progress("training")
	defer finish()
	ctx, stop := context.WithCancelCause(c.context())
	defer stop(nil)
	o := c.autoencoderRecipe()
	o.Sites, o.Checkpoint, o.Progress = c.texts("site"), c.text("checkpoint"), byShare(update)
	o.Watch = func(readings []sae.Reading, steps int) {
		if step := readings[0].Step; c.given("callback") && step*50/steps > (step-1)*50/steps {
			_, err := c.callback(get[*lua.LFunction](c, "callback"), int(float64(o.Rows)*float64(step)/float64(steps)),
				each(readings, func(r sae.Reading) record { return record{{"fvu", r.FVU}, {"l0", r.L0}, {"dead", r.Dead}} }))
			if err != nil {
				stop(err)
			}
		}
	}
	if c.given("activations") {
		if slices.ContainsFunc([]string{"model", "site", "head", "data", "environment", "context", "mode", "assets", "buffer", "checkpoint", "cache"}, c.given) {
			c.fail("with activations, no option about a model, its data or resuming applies")
		}
		x, err := sae.Place{}.RealRows(get[*tensor.Tensor](c, "activations"))
		c.check(err)
		s, err := sae.TrainOn(ctx, x, o)
		return c.result(&autoencoder{SAE: s}, cmp.Or(context.Cause(ctx), err))
	}
	if !c.given("model") {
		c.fail("give a model, or activations")
	}
	on := get[subject](c, "model")
	o.Model, o.BOS = on.describe()
	if policy, ok := on.model.(*nn.Model); ok && on.name != "" { // it was loaded for this call
		policy.SetPrecision(o.Precision)
	}
	if o.Sites == nil {
		o.Sites = []string{sae.DefaultSite(network(on.model))}
	}
	if c.given("head") {
		o.Head = new(c.int("head"))
	}
	data := c.exampleData(on.model, o.BOS, c.seed())
	train, _ := data.Split()
	trained, err := sae.Train(ctx, network(on.model), train, o)
	c.check(cmp.Or(context.Cause(ctx), err))
	return several(each(trained, func(s *sae.SAE) any { return &autoencoder{s, on.model, &data} }))
}

// exampleData converts exampleOptions.
func (c *call) exampleData(model any, bos *bool, seed uint64) sae.Data {
	if textModel(model) != nil {
		c.refuse("for a language model", "environment")
		return c.textData(model, bos)
	}
	policy := network(model)
	if _, pictured := get[any](c, "data").([]envs.State); policy.Transformer() != nil && !pictured {
		c.fail("a model of images needs data: what its method images gave")
	}
	if c.given("environment") {
		c.refuse("with an environment", "data")
		const moments = 8192
		states, err := agents.Visited(c.context(), policy, c.openWorld(policy, ""), moments, seed, nil)
		c.check(err)
		return sae.States(states)
	}
	switch given := get[any](c, "data").(type) {
	case []envs.State:
		return sae.States(given)
	case nil:
	default:
		c.fail("a policy's data is a list of levels, and not text; leave it out for fresh levels")
	}
	data, err := sae.Levels(policy, c.modeFor(policy), c.themeFor(policy), seed)
	c.check(err)
	return data
}

func loadAutoencoder(c *call) any {
	o := sae.LoadOptions{Site: c.text("site"), Scale: c.number("scale")}
	if c.given("centre") {
		o.Centre = new(c.flag("centre"))
	}
	if c.given("folded") {
		o.Folded = new(c.flag("folded"))
	}
	name := c.text("path")
	o.Open = func(file string) (string, error) {
		if !exists(file) {
			return "", fmt.Errorf("%s: %w", file, fs.ErrNotExist)
		}
		return c.resolve(file, reading)
	}
	where, local, err := c.locate(name)
	c.check(err)
	repoName, _, remote := hub.Split(name)
	if local || !remote || exists(strings.Split(name, "/")[0]) {
		_, err := os.Stat(where)
		c.check(err)
		remote = false
	} else {
		client, finish := c.hub()
		defer finish()
		repo, err := client.Open(repoName, hub.Model)
		c.check(err)
		o.Open = func(file string) (string, error) {
			fetched, err := repo.File(c.context(), strings.TrimPrefix(path.Clean(filepath.ToSlash(file)), repoName+"/"))
			if errors.Is(err, hub.ErrNoFile) {
				return "", fmt.Errorf("%w: %w", err, fs.ErrNotExist)
			} else if err != nil {
				return "", err
			}
			return c.resolve(fetched, reading)
		}
	}
	s, err := sae.Load(where, o)
	if err != nil && remote {
		c.fail("%v (there is no such folder here, so it was taken for a place on Hugging Face)", err)
	}
	return c.result(&autoencoder{SAE: s}, err)
}
