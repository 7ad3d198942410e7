package bindings

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"loupe/bindings/interp"
	"loupe/nn/language"
	"loupe/report"
	"loupe/sae"
	"loupe/sae/label"
	"loupe/sae/shift"
)

func init() { register(labelsPart) }

type labeller struct{ label.Labeller }

var aDictionary = either("an autoencoder, a set of them, or transcoders", object[*autoencoder](""), object[*autoencoderSet](""), object[*transcoders](""))

const aPlainLabeller = "local labeller = sae.labeller{ describe = function(contexts) return contexts[1].token end }\n"

func labelsPart() module {
	return module{name: "sae", classes: []class{labellerClass()}, functions: []function{
		{
			name: "sae.labeller",
			options: []param{
				{"model", either("a language model, or with url the endpoint's name for one", aString, aSubject), nil, "writes the labels and reads them"},
				{"url", aString, nil, "of a server of OpenAI's chat completions, such as http://localhost:8080/v1. Contexts are sent there, with any key in " + label.KeyVariable +
					". A script file needs --allow-endpoint URL"},
				{"describe", aFunction, nil, "in place of a model, gives the label of a list of { value, before, token, after }"},
				{"matches", aFunction, nil, "with that, says by a number or a flag how well a label fits one { before, token, after }; by default, whether the token is one of its words"},
			},
			doc:     "Makes something that labels features: a local model, an endpoint or a function.",
			returns: "a labeller",
			example: aPlainLabeller + "print(labeller)",
			run:     makeLabeller,
		},
		{
			name: "sae.explanations",
			args: []param{
				{"dictionary", aDictionary, required, "whose features they explain"},
				{"path", aPath(reading), required, "Neuronpedia's export: a JSON list, or a record on each line, perhaps ending in .gz"},
			},
			doc:     "Takes Neuronpedia's explanations as model-labelled labels, by their layers and indices. A label that a person gave stays.",
			returns: "how many it took",
			example: someTranscoders + `local file = assert(io.open(report.path("explanations.jsonl"), "w"))
file:write('{"layer": "0-mine", "index": "3", "description": "vowels"}')
file:close()
print(sae.explanations(t, report.path("explanations.jsonl")))`,
			run: func(c *call) any {
				return c.result(label.Import(c.text("path"), dictionariesOf(get[any](c, "dictionary"))))
			},
		},
	}}
}

func dictionariesOf(given any) []*sae.SAE {
	switch d := given.(type) {
	case *autoencoder:
		return []*sae.SAE{d.SAE}
	case *autoencoderSet:
		return d.SAEs
	}
	return given.(*transcoders).Layers
}

func makeLabeller(c *call) any {
	name, named := get[any](c, "model").(string)
	switch {
	case c.given("describe"):
		c.refuse("with describe", "model", "url")
		return &labeller{&functionLabeller{c.Runtime, get[*lua.LFunction](c, "describe"), get[*lua.LFunction](c, "matches")}}
	case !c.given("model") || c.given("matches"):
		c.fail("give a model, a url and its model's name, or the function describe")
	case c.given("url") && !named:
		c.fail("with url, model is the endpoint's name for one")
	case c.given("url"):
		return &labeller{c.endpoint(c.text("url"), name)}
	}
	on := get[any](c, "model")
	if named {
		var err error
		on, err = aSubject.convert(c.Runtime, lua.LString(name))
		c.check(err)
	}
	lm, ok := on.(subject).model.(*language.Model)
	if !ok || !lm.Transformer().Causal() {
		c.fail("a labeller's model must be one that writes text")
	}
	return &labeller{label.Local{Model: lm}}
}

func (c *call) endpoint(url, model string) label.Labeller {
	e, err := label.NewEndpoint(url, model, c.host.Getenv(label.KeyVariable)) // not getenv, which notes a variable's hash
	c.check(err)
	same := func(allowed string) bool { return strings.TrimRight(allowed, "/") == strings.TrimRight(url, "/") }
	if box := c.host.Sandbox; box != nil && !slices.ContainsFunc(box.Endpoints, same) {
		c.fail("the sandbox does not let this script send text, and your key, to %.200q; add --allow-endpoint with that address, or --trust", url)
	}
	c.noteUnknown("an endpoint's replies")
	return e
}

// functionLabeller is a label.Labeller in Lua.
type functionLabeller struct {
	*Runtime
	describe, matches *lua.LFunction
}

func (*functionLabeller) String() string { return "a Lua function" }

func contextToLua(c label.Context) record {
	fields := record{{"before", c.Before}, {"token", c.Token}, {"after", c.After}}
	if c.Value != 0 {
		fields = append(fields, named[any]{"value", c.Value})
	}
	return fields
}

func (f *functionLabeller) Describe(_ context.Context, contexts []label.Context) (string, error) {
	value, err := f.callback(f.describe, each(contexts, contextToLua))
	text, ok := value.(lua.LString)
	if err == nil && !ok {
		err = errors.New("describe must return a string, and not " + f.brief(value))
	}
	return string(text), err
}

func (f *functionLabeller) Match(_ context.Context, text string, contexts []label.Context) ([]float64, error) {
	matches := make([]float64, len(contexts))
	for i, c := range contexts {
		var value lua.LValue = lua.LBool(label.Mentions(text, c))
		if f.matches != nil {
			var err error
			if value, err = f.callback(f.matches, text, contextToLua(c)); err != nil {
				return nil, err
			}
		}
		if number, ok := value.(lua.LNumber); ok {
			matches[i] = float64(number)
		} else if lua.LVAsBool(value) {
			matches[i] = 1
		}
	}
	return matches, nil
}

func labellerClass() class {
	return class{
		name: "labeller", goType: reflect.TypeFor[*labeller](),
		doc:  "Labels features from their contexts. sae.labeller makes them.",
		text: func(self any) string { return "labeller: " + report.Escape(self.(*labeller).String()) },
		methods: []function{
			{
				name: "labeller:label",
				args: []param{
					{"dictionary", aDictionary, required, "of a language model"},
					{"features", listOf[any]("a list of nodes, or an autoencoder's features", either("a node, or a feature's number", anIndex, aNode)), required, "two or more"},
				},
				options: append(textSampling(512), param{"contexts", whole(2, 50), 8, "how many the labeller sees of each feature; as many are held out"}),
				doc: `Labels features from half of their strongest contexts. A label's score is the AUROC with which it picks the other half from as many places where the feature is silent.
The control is another feature's label. The dictionary keeps each label, marked as model-labelled, unless a person has named that feature. Features that fire in under four texts are left out.`,
				returns: "{ features, score, shuffled, gain }: a list of { site, feature, label, by, score, shuffled }, and the means of those scores and of their differences, as estimates",
				example: someTranscoders + aPlainLabeller + "print(labeller:label(t, t:trace(\"some text\"):nodes{ kind = \"feature\", top = 20 }).gain.value)",
				run:     labelFeatures,
			},
			{
				name:    "labeller:judge",
				options: []param{{"irrelevant", aString, required, "what the classifier should ignore, in a few words"}, {"relevant", aString, required, "what it should go by"}},
				doc:     "Makes a judge for SHIFT. It labels each feature, and marks it if the irrelevant topic fits that label better than the relevant one.",
				returns: "a judge",
				example: aPlainLabeller + `print(labeller:judge{ irrelevant = "he she", relevant = "nurse professor" })`,
				run: func(c *call) any {
					r := c.Runtime
					return shift.LabelJudge(func() context.Context { return interp.Context(r.state) }, c.self.(*labeller).Labeller, c.text("irrelevant"), c.text("relevant"))
				},
			},
		},
	}
}

// setToLabel gives the argument dictionary as a set, and the examples to read.
func (c *call) setToLabel() (*autoencoderSet, []sae.Example) {
	var set *autoencoderSet
	switch d := get[any](c, "dictionary").(type) {
	case *transcoders:
		return d.set, d.examples(c, false)
	case *autoencoderSet:
		set = d
	case *autoencoder:
		if d.model == nil {
			c.fail("first attach the autoencoder to a model")
		}
		set = &autoencoderSet{&sae.Set{Model: network(d.model), SAEs: []*sae.SAE{d.SAE}}, d.model, d.data}
	}
	if set.lm() == nil {
		c.fail("labels are written from texts, so they are for language models")
	}
	data := set.data
	if c.given("data") || data == nil {
		data = new(c.textData(set.model, set.SAEs[0].BOS))
	}
	examples, err := data.Sample(c.int("n"), c.seed())
	c.check(err)
	return set, examples
}

func labelFeatures(c *call) any {
	set, examples := c.setToLabel()
	nodes := each(get[[]any](c, "features"), func(given any) sae.Node {
		if n, ok := given.(sae.Node); ok {
			return n
		} else if len(set.SAEs) > 1 {
			c.fail("with several sites, each feature is { site = ..., feature = ... }")
		}
		return sae.Node{Site: set.SAEs[0].Site, Feature: given.(int)}
	})
	update, finish := c.progress("labelling")
	defer finish()
	o := label.Options{Contexts: c.int("contexts"), Token: spelling(set.model), Seed: c.seed(), Progress: update}
	r, err := label.Features(c.context(), set.Set, examples, nodes, c.self.(*labeller).Labeller, o)
	c.check(err)
	return record{
		{"features", each(r.Features, func(l label.Labelled) record {
			return append(nodeToLua(l.Node), record{{"label", l.Label}, {"by", l.By}, {"score", estimateToLua(*l.Score)}, {"shuffled", estimateToLua(*l.Shuffled)}}...)
		})},
		{"score", estimateToLua(r.Score)}, {"shuffled", estimateToLua(r.Shuffled)}, {"gain", estimateToLua(r.Gain)},
	}
}
