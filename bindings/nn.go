package bindings

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"loupe/agents"
	"loupe/bindings/interp"
	"loupe/nn"
	"loupe/nn/formats"
	"loupe/nn/hub"
	"loupe/nn/language"
	"loupe/nn/models"
	"loupe/nn/tensor"
)

var (
	// anyModel converts to *nn.Model or *language.Model.
	anyModel = either("a policy or a language model, or its name or path", object[*nn.Model](""), object[*language.Model](""),
		mapped(aString, func(r *Runtime, name string) (any, error) {
			return r.loadModel(name, models.Options{}, formats.Options{})
		}))
	// anAgent may have any observations and actions, and aModel has those of the built-in games.
	anAgent = mapped(kind{"a policy, or its name or path", anyModel.convert}, func(_ *Runtime, model any) (any, error) {
		policy, ok := model.(*nn.Model)
		if !ok {
			return nil, errKind
		}
		return policy, nil
	})
	// aNetwork reads anything but texts.
	aNetwork = mapped(kind{"a policy or a model of images, or its name or path", anyModel.convert}, func(_ *Runtime, model any) (any, error) {
		if textModel(model) != nil {
			return nil, errKind
		}
		return network(model), nil
	})
	aModel = mapped(anAgent, func(_ *Runtime, policy *nn.Model) (any, error) { return policy, policy.CheckPolicy() })
)

// loadModel takes a bundled name or a file for a policy, and a folder or a Hugging Face name for a language model.
func (r *Runtime) loadModel(name string, o models.Options, foreign formats.Options) (any, error) {
	return r.loadWith(name, o, foreign, func(adapter string) (any, error) { return r.loadAdapted(adapter, o) })
}

// loadWith is loadModel, which passes the folder of an adapter on.
func (r *Runtime) loadWith(name string, o models.Options, foreign formats.Options, adapted func(dir string) (any, error)) (any, error) {
	path, local, err := r.locate(name)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); local && err == nil && info.IsDir() {
		if holdsAdapter(path) {
			return adapted(path)
		}
		return language.Open(path, name, o)
	}
	repo, remote := language.HubName(name)
	if local || !remote {
		policy, err := agents.LoadWith(path, r.gated(foreign))
		if err != nil && !local {
			err = fmt.Errorf("%w, nor a Hugging Face name such as distilbert/distilgpt2", err)
		}
		return policy, err
	}
	client, finish := r.hub()
	path, err = language.Fetch(interp.Context(r.state), repo, client, o)
	finish()
	if errors.Is(err, hub.ErrNoFile) {
		if dir, other := r.fetchAdapter(repo); other == nil {
			return adapted(dir)
		} else if !errors.Is(other, hub.ErrNoFile) {
			err = other
		}
	}
	if err != nil {
		return nil, err
	} else if path, err = r.resolve(path, reading); err != nil {
		return nil, err
	}
	return language.Open(path, repo, o)
}

func nnModule() module {
	return module{name: "nn", doc: `Networks, tensors and hooks.
A site is a named activation. Where sites are asked for, a pattern may stand for several: * is any text and ? any character.`,
		classes: []class{policyClass(), textClass(), tensorClass(), editClass(), optimiserClass()},
		functions: slices.Concat([]function{
			{
				name: "nn.load",
				args: []param{{"name", aString, required, `"cheese", "gem", "top-right", "no-gem", "heist", a PyTorch, safetensors, ONNX or Stable-Baselines3 file, a language model's or a LoRA adapter's folder, or a Hugging Face name such as "distilbert/distilgpt2", perhaps with @revision`}},
				options: append(slices.Concat(settingOptions, formatOptions), familyOption,
					param{"ignore", someStrings, nil, "keys of a transformer's config.json that loupe does not know, and that have no effect"},
					precisionOption("of its products, and of a transformer's stored matrices")),
				doc:     "Loads a policy or a language model. No code in its files is run. Downloads go to Hugging Face's own cache.",
				returns: "a policy, or an lm",
				example: `print(nn.load("cheese"))`,
				run: func(c *call) any {
					o := models.Options{Family: get[models.Family](c, "family"), BFloat16: c.precision() == nn.BFloat16, Ignore: c.texts("ignore")}
					m, err := c.loadModel(c.text("name"), o, c.formatOptions())
					c.check(err)
					if policy, ok := m.(*nn.Model); ok && (c.given("family") || c.given("ignore")) {
						c.fail("%s is not a transformer's folder, so it has no family or config.json", c.text("name"))
					} else if ok {
						c.overrideSetting(policy)
						policy.SetPrecision(c.precision())
					} else if slices.ContainsFunc(names(settingOptions), c.given) {
						c.fail("%s is a language model, so it has no %s", c.text("name"), alternatives(names(settingOptions)))
					} else if slices.ContainsFunc(names(formatOptions), c.given) {
						c.fail("%s is a language model, so it takes no %s", c.text("name"), alternatives(names(formatOptions)))
					}
					return m
				},
			},
			{
				name: "nn.impala",
				options: []param{
					{"width", whole(1, nn.MaxWidth), 1, "its blocks have 16, 32 and 32 times width channels"},
					{"seed", aSeed, 0, "for the weights"},
					policyPrecision,
				},
				doc:     "Makes an untrained IMPALA policy.",
				returns: "a policy",
				example: "print(nn.impala{ width = 2, seed = 1 }.parameters)",
				run:     func(c *call) any { return c.inPrecision(nn.Impala(c.int("width"), c.seed())) },
			},
		}, editFunctions(), tensorFunctions(), tensorProducts(), gradFunctions())}
}

const aSmallRun = "local policy, mazes = nn.load(\"cheese\"), envs.mazes{ n = 4 }\n"

// bySite lists tensors in the order that their sites run.
func bySite(m *nn.Model, tensors map[string]*tensor.Tensor) dictionary {
	sites, _ := m.Match(slices.Collect(maps.Keys(tensors))...) // the model has named them
	return each(sites, func(site string) named[any] { return named[any]{site, tensors[site]} })
}
