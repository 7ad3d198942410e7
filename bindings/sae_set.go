package bindings

import (
	"cmp"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"loupe/nn"
	"loupe/nn/hub"
	"loupe/nn/language"
	"loupe/sae"
	"loupe/sae/circuit"
)

func init() { register(setPart) }

// autoencoderSet is a sae.Set, its model as Lua knows it, and perhaps the data that it learnt from.
type autoencoderSet struct {
	*sae.Set
	model any
	data  *sae.Data
}

func (c *call) set() *autoencoderSet { return c.self.(*autoencoderSet) }

// lm is nil for a policy.
func (s *autoencoderSet) lm() *language.Model { return textModel(s.model) }

// bos says whether the set's texts start with that token.
func (s *autoencoderSet) bos() bool { return s.lm() != nil && *cmp.Or(s.SAEs[0].BOS, &s.lm().AddBOS) }

const aSmallSet = "local set = sae.set{ model = \"cheese\", sites = \"*block[23].maxpool_out\", features = 32, tokens = 2048, cache = false }\n" +
	"local mazes = envs.mazes{ n = 2 }\n"

var (
	aSet = object[*autoencoderSet]("a set of autoencoders")
	// aNode converts to a sae.Node. It ignores other keys, so that a list of effects is a list of nodes.
	aNode = mapped(kind{"a node, as { site = ..., feature = ... }", aTable.convert}, func(r *Runtime, t *lua.LTable) (any, error) {
		args := make(arguments, len(nodeKeys))
		for i, p := range nodeKeys {
			var err error
			if args[i], err = p.read(r, t.RawGetString(p.name)); err != nil {
				return nil, err
			}
		}
		return sae.Node{Site: args.text("site"), Feature: args.int("feature"), Position: args.int("position")}, nil
	})
	nodeKeys = []param{
		{"site", aString, required, ""},
		{"feature", either(`a feature's number, or "error"`, anIndex, mapped(oneOf("error"), func(*Runtime, string) (any, error) { return sae.ErrorNode, nil })), required, ""},
		{"position", anIndex, sae.Everywhere, ""},
	}
	someNodes = listOf[sae.Node]("a list of nodes", aNode)
)

func nodeToLua(n sae.Node) record {
	fields := record{{"site", n.Site}, {"feature", n.Feature}}
	if n.Feature == sae.ErrorNode {
		fields[1].value = "error"
	}
	if n.Position != sae.Everywhere {
		fields = append(fields, named[any]{"position", n.Position})
	}
	return fields
}

func scoredToLua(n circuit.Scored) record {
	return append(nodeToLua(n.Node), named[any]{"effect", n.Effect})
}

func setPart() module {
	return module{name: "sae", classes: []class{setClass(), circuitClass()}, functions: []function{{
		name: "sae.set",
		options: slices.Concat([]param{
			{"model", aSubject, required, "what to read"},
			{"sites", someStrings, nil, "names or patterns; by default a language model's embedding and each block's attention output, MLP output and outgoing residual, or a policy's trunk"},
			{"through", aString, nil, "ends the default sites at this one"},
			{"from", either(`a folder, a zip archive or "owner/name" on Hugging Face, or a list of autoencoders`, aString, oneOrMore[*autoencoder](object[*autoencoder]("an autoencoder"))), nil,
				"takes these autoencoders, and trains none; without sites or through, all of them"},
			{"force", aFlag, false, "skips the check that those fit the model"},
			{"bos", aFlag, nil, "starts texts with BOS; by default true, or for loaded autoencoders as they were trained. A text's first token has nodes only in loaded ones without BOS"},
		}, exampleOptions, recipeOptions, []param{
			{"cache", aFlag, true, "keeps the autoencoders, and the state on the way, in loupe's cache, where the same call finds them"},
		}),
		doc:     "Trains an autoencoder at each of many sites, from one pass of the model, or loads them.",
		returns: "a set",
		example: aSmallSet + "print(set)",
		run:     makeSet,
	}}}
}

func makeSet(c *call) any {
	on := get[subject](c, "model")
	m, s := network(on.model), &autoencoderSet{model: on.model}
	var sites []string
	var err error
	switch {
	case c.given("sites") && c.given("through"):
		c.fail("give sites or through, not both")
	case c.given("sites"):
		sites, err = m.Match(c.texts("sites")...)
	case c.given("through"):
		sites, err = sae.CircuitSites(m, c.text("through"))
	}
	c.check(err)
	if c.given("from") {
		return c.adoptSet(s, sites)
	}
	update, finish := c.progress("training autoencoders")
	defer finish()
	o := c.autoencoderRecipe()
	o.Sites, o.Progress = sites, byShare(update)
	if o.Model, o.BOS = on.describe(); o.BOS != nil {
		o.BOS = new(c.flag("bos") || !c.given("bos") && s.lm().BOS >= 0)
	}
	s.data = new(c.exampleData(on.model, o.BOS, c.seed()))
	train, _ := s.data.Split()
	s.Set, err = sae.TrainSet(c.context(), m, train, o)
	return c.result(s, err)
}

// adoptSet completes s with the autoencoders that the option from gives.
func (c *call) adoptSet(s *autoencoderSet, sites []string) *autoencoderSet {
	var err error
	if given, ok := get[any](c, "from").([]*autoencoder); ok {
		if sites != nil {
			c.fail("a list of autoencoders has its own sites")
		}
		s.Set, err = sae.NewSet(network(s.model), each(given, func(a *autoencoder) *sae.SAE { return new(*c.adapted(a, s.model)) })...)
	} else {
		shelf, finish := c.shelf(c.text("from"))
		defer finish()
		s.Set, err = sae.LoadSet(network(s.model), shelf, sites, sae.LoadOptions{})
	}
	c.check(err)
	s.FirstToken = s.SAEs[0].BOS == nil // loupe's own files say, and those never learnt it
	if c.given("bos") {
		s.SAEs[0].BOS = new(c.flag("bos"))
	}
	s.FirstToken = s.FirstToken && !s.bos()
	sample := c.sampleText(s.model, s.SAEs[0].BOS)
	if c.given("data") || sample == nil {
		s.data = new(c.exampleData(s.model, s.SAEs[0].BOS, c.seed()))
		sample = s.data
	}
	if !c.flag("force") {
		examples, err := sample.Sample(32, 0)
		c.check(err)
		if err := s.Check(c.context(), examples); err != nil {
			c.fail("%v; force = true skips this check", err)
		}
	}
	return s
}

// shelf opens a folder, an archive or a place on Hugging Face. finish ends its downloads.
func (c *call) shelf(name string) (shelf sae.Shelf, finish func()) {
	where, local, err := c.locate(name)
	c.check(err)
	if repoName, inside, remote := hub.Split(name); local || !remote || exists(strings.Split(name, "/")[0]) {
		shelf, err = sae.ShelfAt(where)
		finish = func() {}
	} else {
		var client *hub.Client
		client, finish = c.hub()
		repo, errRepo := client.Open(repoName, hub.Model)
		c.check(errRepo)
		shelf = sae.Shelf{Name: repoName, Files: []string{inside}, Open: func(file string) (string, error) { return repo.File(c.context(), file) }}
		if path.Ext(inside) != ".zip" {
			if shelf.Files, err = repo.List(c.context(), inside); err != nil {
				err = fmt.Errorf("%w (there is no such folder here, so it was taken for a place on Hugging Face)", err)
			}
		}
	}
	c.check(err)
	open := shelf.Open
	shelf.Open = func(file string) (string, error) {
		found, err := open(file)
		if err != nil {
			return "", err
		}
		return c.resolve(found, reading)
	}
	return shelf, finish
}

func setClass() class {
	return class{
		name: "set", goType: reflect.TypeFor[*autoencoderSet](),
		doc: `A model with an autoencoder at each of several sites. sae.set makes them.
Its nodes are tables { site, feature, position }. The feature "error" is all that the autoencoder fails to reconstruct. A node with no position covers them all.`,
		text: func(self any) string {
			s := self.(*autoencoderSet)
			return fmt.Sprintf("set of %d %s autoencoders, from %s to %s", len(s.SAEs), s.SAEs[0].Kind, s.SAEs[0].Site, s.SAEs[len(s.SAEs)-1].Site)
		},
		fields: []field{
			fieldOf("model", "the model that it reads", func(s *autoencoderSet) any { return s.model }),
			fieldOf("sites", "a list, in the order they run", func(s *autoencoderSet) any { return s.Sites() }),
			fieldOf("bos", "whether its texts start with BOS", func(s *autoencoderSet) any { return s.bos() }),
			fieldOf("autoencoders", "a table of site = autoencoder", func(s *autoencoderSet) any {
				return dictionary(each(s.SAEs, func(a *sae.SAE) named[any] { return named[any]{a.Site, &autoencoder{a, s.model, s.data}} }))
			}),
		},
		methods: slices.Concat([]function{
			{
				name:    "set:neurons",
				doc:     "Gives the set whose features are the sites' own coordinates, as a control.",
				returns: "a set",
				example: aSmallSet + "print(set:neurons())",
				run: func(c *call) any {
					s := c.set()
					neurons, err := sae.Neurons(s.Model, s.Sites()...)
					c.check(err)
					neurons.FirstToken, neurons.SAEs[0].BOS = s.FirstToken, s.SAEs[0].BOS
					return &autoencoderSet{neurons, s.model, s.data}
				},
			},
			{
				name:    "set:ablate",
				args:    []param{{"features", someNodes, required, "at any of the set's sites"}},
				doc:     "Makes the hooks that zero features at every position. Each site is encoded as it arrives, after the ablations before it, and keeps its error.",
				returns: "a table of site = edit",
				example: aSmallSet + "print(set.model:with(set:ablate{ { site = set.sites[1], feature = 3 } }):run(mazes).value)",
				run: func(c *call) any {
					hooks, err := c.set().Ablate(get[[]sae.Node](c, "features"))
					return c.result(dictionary(each(hooks, func(h nn.Hook) named[any] { return named[any]{h.Site, h.Edit} })), err)
				},
			},
			{
				name:    "set:fit",
				options: samplingOptions(200),
				doc:     "Measures how well each autoencoder reconstructs its site, by default on the held-out tenth of the set's data.",
				returns: "a list of { site, fvu, l0, dead }, as autoencoder:evaluate gives them",
				example: aSmallSet + "print(set:fit{ n = 4 }[1].fvu.value)",
				run: func(c *call) any {
					s := c.set()
					fits, err := s.Fit(c.context(), c.sample(s.member(), true))
					return c.result(fitsToLua(s.Set, fits), err)
				},
			},
		}, effectMethods(), circuitMethods()),
	}
}

func fitsToLua(s *sae.Set, fits []sae.Fit) (list []record) {
	for i, f := range fits {
		list = append(list, record{{"site", s.SAEs[i].Site}, {"fvu", estimateToLua(f.FVU)}, {"l0", estimateToLua(f.L0)}, {"dead", f.Dead}})
	}
	return list
}

// member is one of the set's autoencoders, for what they share.
func (s *autoencoderSet) member() *autoencoder { return &autoencoder{s.SAEs[0], s.model, s.data} }
