package bindings

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/report"
	"loupe/sae"
)

// autoencoder is an SAE and, once it is attached, its model and perhaps data.
type autoencoder struct {
	*sae.SAE
	model any
	data  *sae.Data
}

func (c *call) autoencoder() *autoencoder { return c.self.(*autoencoder) }

// attached is the autoencoder, if it has a model.
func (c *call) attached() *autoencoder {
	if c.autoencoder().model == nil {
		c.fail("first attach the autoencoder to a model, which checks that it fits: s = s:attach(model)")
	}
	return c.autoencoder()
}

var someFeatures = anyNumberOf[int](anIndex)

func autoencoderClass() class {
	orNil := func(text string) any { return map[bool]any{true: text}[text != ""] }
	return class{
		name: "autoencoder", goType: reflect.TypeFor[*autoencoder](),
		doc: "A sparse autoencoder. sae.train and sae.load make them.",
		text: func(self any) string {
			s := self.(*autoencoder)
			return fmt.Sprintf("%s autoencoder of %d features at %s, of width %d", s.Kind, s.Features(), report.Escape(cmp.Or(fmt.Sprint(s.Place), "an unknown site")), s.Width())
		},
		fields: []field{
			fieldOf("kind", "as for sae.train", func(s *autoencoder) any { return string(s.Kind) }),
			fieldOf("site", "the only site that accepts its edits, or nil if that is unknown", func(s *autoencoder) any { return orNil(s.Site) }),
			fieldOf("width", "the length of the vectors that it reads", func(s *autoencoder) any { return s.Width() }),
			fieldOf("features", "how many it has", func(s *autoencoder) any { return s.Features() }),
			fieldOf("model", "the model that it is attached to, or nil", func(s *autoencoder) any { return s.model }),
			fieldOf("reads_text", "whether that is a language model", func(s *autoencoder) any { return s.model != nil && s.ReadsPositions(network(s.model)) }),
			fieldOf("trained_on", "the name of the model that its file records, or nil", func(s *autoencoder) any { return orNil(s.Model) }),
			fieldOf("labels", "a table of feature = label", func(s *autoencoder) any {
				labels := &lua.LTable{Metatable: lua.LNil}
				for _, f := range slices.Sorted(maps.Keys(s.Labels)) {
					labels.RawSet(lua.LNumber(f), lua.LString(s.Labels[f]))
				}
				return labels
			}),
		},
		methods: slices.Concat(autoencoderUpkeep(), autoencoderTensors(), autoencoderEdits(), autoencoderViews(), autoencoderAssessments()),
	}
}

// adapted is an autoencoder for a model's own activations.
func (c *call) adapted(a *autoencoder, model any) *sae.SAE {
	s, err := a.On(network(model))
	c.check(err)
	return s
}

func autoencoderUpkeep() []function {
	return []function{
		{
			name:    "autoencoder:attach",
			args:    []param{{"model", aSubject, required, "what it is to read"}},
			options: append(slices.Clip(exampleOptions), param{"force", aFlag, false, "skips the check"}),
			doc: fmt.Sprintf("Pairs the autoencoder with a model and data. It measures the fit on a sample, and refuses an FVU above %g: "+
				"the mark of a wrong model, site or convention. A language model with no data is checked on a few built-in sentences.", sae.MaxFVU),
			returns: "an autoencoder that shares this one's weights and labels",
			example: aSmallAutoencoder + `print(s:attach("gem", { force = true }).model)`,
			run: func(c *call) any {
				model := get[subject](c, "model").model
				s := &autoencoder{SAE: c.adapted(c.autoencoder(), model), model: model}
				sample := c.sampleText(s.model, s.BOS)
				if c.given("data") || sample == nil {
					s.data = new(c.exampleData(s.model, s.BOS, 0))
					sample = s.data
				}
				if !c.flag("force") {
					examples, err := sample.Sample(32, 0)
					c.check(err)
					if err := s.Check(c.context(), network(s.model), examples); err != nil {
						c.fail("%v; force = true skips this check", err)
					}
				}
				return s
			},
		},
		{
			name:    "autoencoder:label",
			args:    []param{{"feature", anIndex, required, "which"}, {"label", aString, nil, "none removes it"}},
			doc:     "Names a feature. Pages show the labels, and they are saved with the autoencoder.",
			example: aSmallAutoencoder + "s:label(3, \"walls\")\nprint(s.labels[3])",
			run: func(c *call) any {
				s := c.autoencoder()
				c.check(s.CheckFeatures(c.int("feature")))
				s.Label(c.int("feature"), c.text("label"))
				return nil
			},
		},
		{
			name:    "autoencoder:save",
			args:    []param{{"path", aString, required, "the folder to write; it and the one that holds it are made if need be"}},
			options: []param{{"only_labels", aFlag, false, "adds the labels to the folder that it was loaded from, in whatever format that is"}},
			doc:     "Saves the autoencoder in SAELens's format, with its labels. Labels that the folder has for the same weights are taken up, and others are kept under another name.",
			example: aSmallAutoencoder + `s:save(report.path("mine"))`,
			run: func(c *call) any {
				save, name := c.autoencoder().Save, c.text("path")
				if c.flag("only_labels") {
					save, name = c.autoencoder().SaveLabels, sae.Folder(name)
				}
				if parent := filepath.Dir(filepath.Clean(name)); !c.flag("only_labels") && !exists(c.expand(parent)) {
					made, err := c.resolve(parent, writing)
					c.check(err)
					c.check(os.Mkdir(made, 0o777))
				}
				dir, err := c.resolve(name, writing)
				c.check(err)
				return c.result(nil, save(dir))
			},
		},
	}
}

func autoencoderTensors() []function {
	const cached = aSmallAutoencoder + "local _, cache = s.model:run(envs.mazes{ n = 2 }, { cache = s.site })\n"
	activations := []param{{"x", aTensor, required, "the site's activations, or any vectors of its width"}}
	return []function{
		{
			name: "autoencoder:encode", args: activations,
			doc:     "Gives the features of activations.",
			returns: "a tensor with a last axis, feature, in place of the vectors' own",
			example: cached + "print(s:encode(cache[s.site]):max())",
			run:     func(c *call) any { return c.result(c.autoencoder().EncodeTensor(get[*tensor.Tensor](c, "x"))) },
		},
		{
			name: "autoencoder:reconstruct", args: activations,
			doc:     "Encodes activations and decodes them again. What is left of x is the error term.",
			returns: "a tensor like x",
			example: cached + "print((cache[s.site] - s:reconstruct(cache[s.site])):norm())",
			run:     func(c *call) any { return c.result(c.autoencoder().ReconstructTensor(get[*tensor.Tensor](c, "x"))) },
		},
		{
			name:    "autoencoder:direction",
			args:    []param{{"feature", anIndex, required, "which"}},
			doc:     "Gives a feature's row of the decoder.",
			returns: "a tensor with one axis: channel if it is attached to a map, and otherwise feature",
			example: aSmallAutoencoder + "print(s:direction(3):norm())",
			run: func(c *call) any {
				s, axis := c.autoencoder(), "feature"
				c.check(s.CheckFeatures(c.int("feature")))
				if s.model != nil && slices.ContainsFunc(network(s.model).Sites(), func(site nn.Site) bool { return site.Name == s.Site && site.Axes[0] == "channel" }) {
					axis = "channel"
				}
				return c.result(tensor.From(slices.Clone(s.Direction(c.int("feature"))), []string{axis}, []int{s.Width()}))
			},
		},
	}
}

func autoencoderEdits() []function {
	where := slices.DeleteFunc(slices.Clone(whereOptions), func(p param) bool { return !slices.Contains([]string{"position", "y", "x"}, p.name) })
	options := append(slices.Clip(where), param{"error", aFlag, true, "false leaves out the error term; on a language model it then spares the first token, unless position is given"})
	edit := func(name, doc, example string, args []param, change func(c *call) sae.Change) function {
		return function{
			name: "autoencoder:" + name, args: args, options: options, doc: doc, returns: "an edit for the autoencoder's site",
			example: aSmallAutoencoder + "print(s.model:run(envs.mazes{ n = 2 }, { hooks = { [s.site] = s:" + name + example + " } }).value)",
			run: func(c *call) any {
				s, sp := c.attached(), sae.Splice{Changes: map[int]sae.Change{}, NoError: !c.flag("error"), Where: nn.Where{}}
				if sp.NoError && !c.given("position") && s.ReadsPositions(network(s.model)) {
					sp.Where[nn.After] = []int{0} // autoencoders do not learn a text's first token, so replacing it ruins the run
				}
				for _, axis := range names(where) {
					if c.given(axis) {
						sp.Where[axis] = get[[]int](c, axis)
					}
				}
				if change != nil {
					for _, f := range get[[]int](c, "features") {
						sp.Changes[f] = change(c)
					}
				}
				return c.result(s.Edit(sp))
			},
		}
	}
	features := param{"features", someFeatures, required, "which"}
	with := func(name, doc string) []param { return []param{features, {name, aNumber, required, doc}} }
	return []function{
		edit("splice", "Makes a hook that puts the reconstruction and the error term in the site's place, which changes nothing unless the error term is left out.",
			"{ error = false }", nil, nil),
		edit("ablate", "Makes a hook that sets features to 0. The site loses each one's value times its direction, and keeps the error term.",
			"({ 3, 5 })", []param{features}, func(*call) sae.Change { return sae.Change{} }),
		edit("clamp", "Makes a hook that sets features to a value, whether or not they fire.",
			"(3, 2.5, { y = 8, x = 8 })", with("value", "in the units of autoencoder:encode"), func(c *call) sae.Change { return sae.Change{Offset: float32(c.number("value"))} }),
		edit("steer", "Makes a hook that adds to features, whether or not they fire.",
			"(3, -1)", with("amount", "in the units of autoencoder:encode"), func(c *call) sae.Change { return sae.Change{Gain: 1, Offset: float32(c.number("amount"))} }),
	}
}
