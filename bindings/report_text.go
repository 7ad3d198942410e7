package bindings

import (
	"strconv"

	lua "github.com/yuin/gopher-lua"

	"loupe/nn/tensor"
	"loupe/report"
)

func init() { register(textViewsPart) }

func textViewsPart() module {
	pieces := listOf[string]("a list of strings", aString)
	return module{name: "report", functions: []function{
		{
			name: "report.tokens",
			options: []param{
				{"tokens", oneOrMoreLists[string](pieces), required, "the pieces of a text, as lm:pieces gives them"},
				{"values", oneOrMoreLists[float64](someNumbers), required, "one for each token"},
				titleOption,
				{"max", aPositive, nil, "the size of a value in full colour; by default the largest"},
				{"name", aString, "tokens", "the page's name; using it again replaces the file"},
				keyOption,
				{"show", aFlag, true, "also prints it"},
			},
			doc:     "Colours text by any value, orange above 0 and blue below, and saves that as a page with its numbers.",
			returns: "the page's path",
			example: `report.tokens{ tokens = { "The", " cat", " sat" }, values = { 0.1, 2, -1 } }`,
			run:     colourTokens,
		},
		{
			name: "report.attention",
			args: []param{{"patterns", aTensor, required, "with the axes head, query and key, and a batch of 1 or none"}},
			options: []param{
				{"tokens", pieces, required, "the text's pieces"},
				{"heads", someTicks, nil, "their names; by default their numbers"},
				{"title", aString, "Attention", "shown above"},
				{"name", aString, "attention", "the page's name; using it again replaces the file"},
			},
			doc:     "Saves a page on which you choose a head and a token, and see where it looks.",
			returns: "the page's path",
			example: `local patterns = nn.tensor({ { { 1, 0 }, { 0.7, 0.3 } } }, { "head", "query", "key" })
report.attention(patterns, { tokens = { "a", " cat" }, heads = { "10.10" } })`,
			run: func(c *call) any {
				name, _ := c.fileName(".html")
				return c.saveAttention(name, c.text("title"), get[*tensor.Tensor](c, "patterns"), c.texts("tokens"), c.texts("heads"))
			},
		},
	}}
}

// oneOrMoreLists is a [][]T, where list converts to []T and a lone one stands for a list of one.
func oneOrMoreLists[T any](list kind) kind {
	several := listOf[[]T]("", list)
	return kind{list.name + ", or a list of those", func(r *Runtime, v lua.LValue) (any, error) {
		if t, ok := v.(*lua.LTable); ok && (t.RawGetInt(1).Type() == lua.LTTable || t.RawGetInt(1).Type() == lua.LTUserData) {
			return several.convert(r, v)
		}
		return mapped(list, func(_ *Runtime, one []T) (any, error) { return [][]T{one}, nil }).convert(r, v)
	}}
}

func colourTokens(c *call) any {
	t := report.Tokens{Title: c.text("title"), Texts: get[[][]string](c, "tokens"), Values: get[[][]float64](c, "values"), Max: c.number("max")}
	page, err := t.Page()
	c.check(err)
	name, _ := c.fileName(".html")
	path := c.saveInFolder(name, page)
	c.noteFile(report.Part{File: name, Key: c.text("key"), Numbers: c.saveNumbers(name, t.Numbers()), Draw: t.HTML})
	c.sketch(func() (string, error) { return c.host.Out.Tokens(t) })
	if c.host.Display != nil {
		html, err := t.HTML()
		c.check(err)
		c.host.Display(Display{Text: path, HTML: html})
	}
	return path
}

func (c *call) saveAttention(name, title string, patterns *tensor.Tensor, tokens, heads []string) string {
	var err error
	if patterns.Size("batch") == 1 {
		patterns, err = patterns.Select("batch", 0)
		c.check(err)
	}
	if len(patterns.Axes()) != 3 || patterns.Size("head") == 0 || patterns.Size("query") != len(tokens) || patterns.Size("key") != len(tokens) {
		c.fail("for %d tokens, patterns must have the shape [head, query %[1]d, key %[1]d], not %s", len(tokens), patterns.Describe())
	}
	patterns, err = patterns.Permute("head", "query", "key")
	c.check(err)
	if heads == nil {
		for head := range patterns.Size("head") {
			heads = append(heads, strconv.Itoa(head))
		}
	}
	page, err := report.Attention{Title: title, Tokens: tokens, Heads: heads, Weights: patterns.Floats()}.Page()
	c.check(err)
	path, err := c.savePage(name, page)
	c.check(err)
	return path
}
