package bindings

import (
	"context"
	"errors"

	lua "github.com/yuin/gopher-lua"

	"loupe/bindings/interp"
	"loupe/trustbreaker"
	"loupe/trustbreaker/problems"
)

func init() { register(wordsPart) }

var someBeliefs = listOf[[]named[float64]]("a list with a table of label = probability for each text",
	mapOf[float64]("a table of label = probability, whose labels are strings", anyNumber))

func wordsPart() module {
	phrases := listOf[string]("a list of strings", aString)
	return module{name: "trustbreaker", functions: []function{{
		name: "trustbreaker.words",
		options: []param{
			{"texts", someStrings, required, "the starts"},
			{"labels", someStrings, required, "the right one for each text"},
			{"classify", aFunction, required, "function(texts) gives a table of label = probability for each"},
			{"edits", different(oneOrMore[string](oneOf(problems.WordEdits...))), nil, "the kinds of edit; by default misspell, shout and each whose list is given"},
			{"synonyms", listOf[[]string]("a list of lists of words", phrases), nil, "groups of words in lower case, for reword"},
			{"fillers", phrases, nil, "for insert"},
			{"asides", phrases, nil, "sentences for append"},
			{"subject", aString, nil, "names the classifier"},
			versionOption,
		},
		doc: `Makes the problem of editing words against a text classifier. A text passes if its label has a probability of 0.8, and fails if another has over 0.5.
A kind that edits names without its list gets a model-written one, which suits only the sentiment of English reviews.`,
		returns: "a problem",
		example: `local problem = trustbreaker.words{ texts = "A good film", labels = "yes", classify = function(texts)
  for i, text in ipairs(texts) do texts[i] = text:find("good") and { yes = 1, no = 0 } or { yes = 0, no = 1 } end
  return texts
end }
print(trustbreaker.search{ problem = problem, stop = 1 }.breaks[1])`,
		run: wordsProblem,
	}}}
}

func wordsProblem(c *call) any {
	w := problems.Words{Texts: c.texts("texts"), Labels: c.texts("labels"), Edits: c.texts("edits"),
		Subject: c.text("subject"), Hash: c.text("version"), Classify: c.classifier(get[*lua.LFunction](c, "classify"))}
	// A list that is given empty must not be nil, which stands for the bundled one.
	if c.given("synonyms") {
		w.Synonyms = append([][]string{}, get[[][]string](c, "synonyms")...)
	}
	if c.given("fillers") {
		w.Fillers = append([]string{}, c.texts("fillers")...)
	}
	if c.given("asides") {
		w.Asides = append([]string{}, c.texts("asides")...)
	}
	p, err := problems.NewWords(w)
	return c.result(&problem{luaWords{p, c.arguments}}, err)
}

// luaWords is the problem of words, with a classifier in Lua.
type luaWords struct {
	*problems.Words
	arguments
}

func (w luaWords) judgedBy() []any { return each(w.arguments, func(a argument) any { return a.value }) }

func (r *Runtime) classifier(fn *lua.LFunction) func(context.Context, []string) ([]map[string]float64, error) {
	return func(_ context.Context, texts []string) ([]map[string]float64, error) {
		v, err := r.callback(fn, texts)
		if err != nil {
			return nil, abortOnExit(err)
		}
		beliefs, err := someBeliefs.convert(r, v)
		if err != nil {
			return nil, someBeliefs.explain(r, "what classify gives", v, err)
		}
		return each(beliefs.([][]named[float64]), func(entries []named[float64]) map[string]float64 {
			belief := map[string]float64{}
			for _, e := range entries {
				belief[e.name] = e.value
			}
			return belief
		}), nil
	}
}

// abortOnExit keeps a judge's os.exit from being taken for an error on one state.
func abortOnExit(err error) error {
	if exit := (*interp.ExitError)(nil); errors.As(err, &exit) {
		return errors.Join(trustbreaker.ErrAbort, err)
	}
	return err
}
