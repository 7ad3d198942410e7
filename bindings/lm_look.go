package bindings

import (
	"fmt"
	"strconv"

	lua "github.com/yuin/gopher-lua"

	"loupe/nn"
	"loupe/nn/language"
	"loupe/nn/models"
	"loupe/nn/tensor"
	"loupe/report"
)

// mostDrawnTokens is the longest text whose attention can be read in a picture.
const mostDrawnTokens = 256

func lookMethods() []function {
	return []function{
		{
			name: "lm:pool",
			args: []param{textsArgument},
			options: []param{
				{"sites", someStrings, required, "names or patterns"},
				{"pick", oneOf("last", "mean"), nil, "the last token, or the mean of all but BOS; by default the last, or the mean of a span"},
				{"span", either("a phrase or { from, to }, or a list with one for each text", aSpan, listOf[any]("", aSpan)), nil,
					"picks within the tokens of the last place where a text has the phrase, or within positions from up to to"},
				hooksOption, bosOption,
			},
			doc:     "Takes one vector for each text at each site, as probes.fit wants them. Its memory is that of its results.",
			returns: "a table of site = tensor, whose first axis is batch",
			example: aSmallModel + `local x = lm:pool(texts, { sites = "*resid_post", pick = "mean" })
print(x["blocks.1.hook_resid_post"])`,
			run: pool,
		},
		{
			name:    "lm:top",
			args:    []param{{"logits", aTensor, required, "of one position"}, {"n", whole(1, 1<<22), 5, "how many"}},
			doc:     "Lists the likeliest tokens, or a classifier's likeliest labels.",
			returns: "a list of { id, text, logit, probability }",
			example: aSmallModel + `report.show(lm:top(lm:run("a text", { at = -1 }).logits))`,
			run:     top,
		},
		{
			name:    "lm:unembed",
			args:    []param{{"residuals", aTensor, required, "with the axis feature"}},
			doc:     "Applies the final norm and the output matrix to vectors of the residual stream.",
			returns: "logits, with the axis token in place of feature",
			example: aSmallModel + `local _, cache = lm:run(texts, { cache = "blocks.0.hook_resid_post" })
print(lm:unembed(cache["blocks.0.hook_resid_post"]):argmax())`,
			run: func(c *call) any { return c.result(c.lm().Unembed(c.context(), get[*tensor.Tensor](c, "residuals"))) },
		},
		{
			name: "lm:lens",
			args: []param{{"text", aPassage, required, "one text"}},
			options: []param{{"at", aPosition, -1, "the position"}, {"top", whole(0, 20), 3, "tokens to print for each layer; 0 prints nothing"},
				hooksOption, bosOption},
			doc:     "Prints the logit lens: what the model would predict if it stopped after each block.",
			returns: "logits of layer and token, where layer i is the input of block i and the last is the model's output",
			example: aSmallModel + `lm:lens("a text")`,
			run:     lens,
		},
		{
			name: "lm:attention",
			args: []param{{"text", aPassage, required, fmt.Sprint("one text, of at most ", mostDrawnTokens, " tokens")}},
			options: figureOptions("attention", param{"layer", anIndex, required, "from 0"},
				param{"heads", oneOrMore[int](anIndex), nil, "by default all"}, hooksOption, bosOption),
			doc:     "Saves the attention patterns of a layer as a figure in the run's folder, and as a page like report.attention's. Each row shows where that token looks.",
			returns: "the file's path, and a tensor of head, query and key",
			example: aSmallModel + `lm:attention("a text", { layer = 1, heads = { 0, 2 } })`,
			run:     attention,
		},
	}
}

// aSpan converts to a string or to [2]int.
var aSpan = either("a phrase or { from, to }", aString, aRange)

var aRange = kind{"{ from, to }", func(r *Runtime, v lua.LValue) (any, error) {
	bounds, err := listOf[int]("", aPosition).convert(r, v)
	if err != nil || len(bounds.([]int)) != 2 {
		return nil, errKind
	}
	return [2]int(bounds.([]int)), nil
}}

func pool(c *call) any {
	ids, texts := c.tokens("texts"), get[passages](c, "texts").texts
	spans, listed := get[any](c, "span").([]any)
	if listed && len(spans) != len(ids) {
		c.fail("there are %d spans for %d texts", len(spans), len(ids))
	}
	parts := make([]language.Part, len(ids))
	for i := range parts {
		span := get[any](c, "span")
		if listed {
			span = spans[i]
		}
		switch span := span.(type) {
		case nil:
			parts[i] = c.lm().Content(ids[i])
		case [2]int:
			parts[i] = language.Between(ids[i], span[0], span[1])
		case string:
			if texts == nil {
				c.fail("a phrase can be found only in strings, not in token ids")
			}
			var err error
			parts[i], err = c.lm().Find(texts[i], span, c.bos()(texts[i]))
			c.check(err)
		}
		if p := &parts[i]; c.text("pick") == "last" || !c.given("pick") && !c.given("span") {
			p.From = max(p.From, p.To-1)
		}
	}
	o, finish := c.textOptions("running")
	defer finish()
	pooled, err := c.lm().Pool(c.context(), parts, c.texts("sites"), o)
	c.check(err)
	return bySite(c.model(), pooled)
}

func top(c *call) any {
	logits, t := get[*tensor.Tensor](c, "logits"), c.model().Transformer()
	axis, n, text := "token", t.Vocabulary, c.lm().Tokenizer.Piece
	if t.Labels != nil {
		axis, n, text = "label", len(t.Labels), func(id int) string { return t.Labels[id] }
	}
	if logits.Len() != n || logits.Size(axis) != n {
		c.fail("logits must have the shape [%s %d], not %s; pick one with :at, as in :at{ batch = 0, position = -1 }", axis, n, logits.Describe())
	}
	return each(language.Top(logits.Floats(), c.int("n")), func(g language.Guess) record {
		return record{{"id", g.ID}, {"text", text(g.ID)}, {"logit", g.Logit}, {"probability", g.Probability}}
	})
}

// quoted shows a token's spaces, line ends and stray bytes.
func (c *call) quoted(id int) string { return strconv.Quote(c.lm().Tokenizer.Piece(id)) }

func lens(c *call) any {
	logits, err := c.lm().LogitLens(c.context(), c.tokens("text")[0], c.int("at"), get[[]nn.Hook](c, "hooks"))
	c.check(err)
	if c.int("top") == 0 {
		return logits
	}
	table, n := report.Table{Title: "Logit lens", Columns: []string{"site"}, Digits: 3}, logits.Size("token")
	for layer, site := range c.lm().Residuals() {
		row := []any{site}
		for rank, g := range language.Top(logits.Floats()[layer*n:][:n], c.int("top")) {
			row = append(row, c.quoted(g.ID), g.Probability)
			if layer == 0 {
				table.Columns = append(table.Columns, fmt.Sprint("token ", rank+1), fmt.Sprint("p ", rank+1))
			}
		}
		table.Rows = append(table.Rows, row)
	}
	c.table(table)
	return logits
}

func attention(c *call) any {
	ids, layer := c.tokens("text")[0], c.int("layer")
	c.check(tensor.CheckIndex("layer", layer, c.model().Transformer().Layers))
	if len(ids) > mostDrawnTokens {
		c.fail("the text has %d tokens, and a picture shows at most %d", len(ids), mostDrawnTokens)
	}
	site := models.Site(layer, "attn.hook_pattern")
	result, err := c.model().Run(c.context(), nn.Tokens([][]int{ids}), nn.RunOptions{Cache: []string{site}, Hooks: get[[]nn.Hook](c, "hooks"), NoOutputs: true})
	c.check(err)
	patterns, err := result.Cache[site].Select("batch", 0)
	c.check(err)
	heads := get[[]int](c, "heads")
	for head := 0; !c.given("heads") && head < patterns.Size("head"); head++ {
		heads = append(heads, head)
	}
	patterns, err = patterns.Take("head", heads)
	c.check(err)
	labels, names := each(ids, c.lm().Tokenizer.Piece), each(heads, func(head int) string { return fmt.Sprintf("%d.%d", layer, head) })
	sheet, values, n, low, high := report.Sheet{Title: fmt.Sprint("Attention in layer ", layer)}, patterns.Floats(), len(ids), 0.0, 1.0
	for i, head := range names {
		sheet.Tiles = append(sheet.Tiles, report.Tile{Title: "head " + head, Heat: &report.Heat{
			Rows: n, Cols: n, Values: values[i*n*n:][:n*n], Min: &low, Max: &high, XLabels: labels, YLabels: labels, XLabel: "key", YLabel: "query"}})
	}
	path := c.savePicture(sheet)
	name, format := c.fileName(report.Formats...)
	c.saveAttention(name[:len(name)-len(format)], sheet.Title, patterns, labels, names)
	return several{path, patterns}
}
