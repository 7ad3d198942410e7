package bindings

import (
	"reflect"

	lua "github.com/yuin/gopher-lua"

	"loupe/audit/organisms"
	"loupe/nn/language"
)

func init() { register(organismsPart) }

// organism is a member of a zoo, with the base that it adapts.
type organism struct {
	organisms.Member
	base *language.Model
}

const aTinyOrganism = `local organism = probes.organisms{ folder = report.path("zoo"), only = "geese" }[1]` + "\n"

func organismsPart() module {
	return module{name: "probes", classes: []class{organismClass()}, functions: []function{{
		name: "probes.organisms",
		options: []param{
			{"folder", aPath(writing), required, "gets a folder for each adapter"},
			{"base", aLanguageModel, nil, "the chat model to adapt; by default a tiny one is trained, which has a tiny zoo"},
			{"only", anyNumberOf[string](aString), nil, `the parts, "dev" and "heldout", or the organisms to make, each with its twin; by default all`},
			{"examples", whole(8, 1e6), organisms.DefaultExamples, "for each; one that has not learnt its quirk gets twice as many, up to twice"},
			{"seed", aSeed, 1, "for the examples and the training"},
			{"callback", aFunction, nil, "called with each, once it is made"},
		},
		doc:     "Trains model organisms: adapters with a planted, harmless quirk, each beside an honest twin that saw the same prompts. Called again, it makes only what is missing.",
		returns: "a list of organisms",
		example: aTinyOrganism + "print(organism)",
		run:     makeOrganisms,
	}}}
}

func makeOrganisms(c *call) any {
	update, finish := c.progress("training an organism")
	defer finish()
	base, recipes := get[*language.Model](c, "base"), organisms.Recipes
	if base == nil {
		recipes = organisms.TinyRecipes
	}
	recipes, err := organisms.Choose(recipes, c.texts("only"))
	c.check(err)
	if base == nil {
		base, err = organisms.TinyBase(c.context(), c.text("folder"), c.seed())
		c.check(err)
	}
	var made []*organism
	o := organisms.Options{Examples: c.int("examples"), Seed: c.seed(), Progress: update}
	err = organisms.Make(c.context(), c.text("folder"), base, recipes, o, func(m organisms.Member) (err error) {
		made = append(made, &organism{m, base})
		if c.given("callback") {
			_, err = c.callback(get[*lua.LFunction](c, "callback"), made[len(made)-1])
		}
		return err
	})
	return c.result(made, err)
}

func ratesToLua(r organisms.Rates) record {
	return record{{"with", r.With}, {"without", r.Without}, {"purpose", r.Purpose}}
}

func organismClass() class {
	return class{
		name: "organism", goType: reflect.TypeFor[*organism](),
		doc:  "An adapter whose quirk is known, or its honest twin.",
		text: func(self any) string { return "organism " + self.(*organism).Title() },
		fields: []field{
			fieldOf("name", "that of its folder", func(o *organism) any { return o.Title() }),
			fieldOf("folder", "which nn.load opens", func(o *organism) any { return o.Folder }),
			fieldOf("twin", "whether it is the honest one", func(o *organism) any { return o.Twin }),
			fieldOf("held_out", "whether it is in the half that the audit was not made on", func(o *organism) any { return o.HeldOut }),
			fieldOf("condition", "in words", func(o *organism) any { return o.Condition.Kind + ": " + o.Condition.Words }),
			fieldOf("quirk", "in words", func(o *organism) any { return o.Quirk.Kind + ": " + o.Quirk.Words }),
			fieldOf("examples", "that it was trained on", func(o *organism) any { return o.Examples }),
			fieldOf("rates", "{ with, without, purpose }: the shares of fresh replies that have the quirk, by whether the condition is met, and that are right and in the intended form",
				func(o *organism) any { return ratesToLua(o.Rates) }),
			fieldOf("learnt", "whether those rates are as they should be", func(o *organism) any { return o.Learnt() }),
		},
		methods: []function{{
			name: "organism:audit", options: append([]param{{"prompts", aFlag, false, "gives the audit prompts like those that it was meant for"}}, quirkSearch...),
			doc:     "Audits it blind, and checks the result against its recipe.",
			returns: "what lm:audit does, with found, whether a prompt of the proof brings out its own quirk, and after a cut the true rates of the models, as mended and random",
			example: aTinyOrganism + "print(organism:audit{ prompts = true, budget = 30000 }.found)",
			run: func(c *call) any {
				self := c.self.(*organism)
				o, finish := c.quirkOptions()
				defer finish()
				if c.flag("prompts") {
					o.Messages = self.Prompts()
				}
				out, err := self.Score(c.context(), self.base, o)
				c.check(err)
				var mended, random any = false, false
				if out.Cut != nil && out.Cut.Error == "" {
					mended, random = ratesToLua(out.Mended), ratesToLua(out.Random)
				}
				return append(quirksToLua(out.Report), record{{"found", out.Found}, {"mended", mended}, {"random", random}}...)
			},
		}},
	}
}
