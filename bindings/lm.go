package bindings

import (
	"fmt"
	"reflect"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"loupe/nn"
	"loupe/nn/language"
	"loupe/nn/models"
	"loupe/nn/tensor"
	"loupe/report"
)

func init() { register(textPart) }

// passages is one text or several, as strings or as token ids.
type passages struct {
	texts []string
	ids   [][]int
	lone  bool // given without a list, so answered without one
}

// each gives results as the passages were given.
func (p passages) each(results []any) any {
	if p.lone {
		return results[0]
	}
	return results
}

var (
	someIDs  = listOf[int]("a list of token ids", anIndex)
	aPassage = either("a string, or a list of token ids",
		mapped(aString, func(_ *Runtime, text string) (any, error) { return passages{texts: []string{text}, lone: true}, nil }),
		mapped(someIDs, func(_ *Runtime, ids []int) (any, error) { return passages{ids: [][]int{ids}, lone: true}, nil }))
	// someTexts converts to passages.
	someTexts = kind{"a string or a list of token ids, or a list of either", func(r *Runtime, v lua.LValue) (any, error) {
		list, isTable := v.(*lua.LTable)
		if !isTable || list.RawGetInt(1).Type() == lua.LTNumber {
			return aPassage.convert(r, v)
		} else if list.RawGetInt(1).Type() == lua.LTTable {
			return mapped(listOf[[]int]("", someIDs), func(_ *Runtime, ids [][]int) (any, error) { return passages{ids: ids}, nil }).convert(r, v)
		}
		return mapped(someStrings, func(_ *Runtime, texts []string) (any, error) { return passages{texts: texts}, nil }).convert(r, v)
	}}
	aPosition = whole(-largestWhole, largestWhole)

	textsArgument = param{"texts", someTexts, required, "of any mix of lengths"}
	bosOption     = param{"bos", aFlag, nil, "starts each text with BOS, unless it has one; by default lm.adds_bos for strings, and false for chats and ids"}
	hooksOption   = param{"hooks", someHooks, nil, "as for lm:run"}

	textKind = modelKind{
		name: "lm", text: true, input: param{"input", either(someTexts.name, anyTensor, someExamples), nil, "texts of any mix of lengths; for a model of images, what lm:images gave, or a tensor"},
		runOptions: append(slices.Clip(runOptions), bosOption,
			param{"at", oneOrMore[int](aPosition), nil, "keeps one position, or one for each text, and drops that axis; -1 is each text's last"}),
		given: aSmallModel, inputs: "texts", site: "blocks.1.hook_resid_pre", part: "feature",
	}
)

const aSmallModel = "local lm, texts = nn.transformer{ seed = 1 }, { \"a text\", \"another\" }\n"

// bos is bosOption, for strings. By default it refuses a start that would confound a comparison with a model used before.
func (c *call) bos() func(text string) bool {
	if c.given("bos") {
		return func(string) bool { return c.flag("bos") }
	}
	m := c.lm()
	return func(text string) bool {
		if !m.Tokenizer.IsChat(text) {
			c.checkStart(m)
		}
		return m.WantsBOS(text)
	}
}

// checkStart compares a model with the others that have read plain text with their own BOS, or lack of one.
func (c *call) checkStart(m *language.Model) {
	if slices.ContainsFunc(c.readers, func(other *language.Model) bool { return other.Tokenizer == m.Tokenizer }) {
		return
	}
	for _, other := range c.readers {
		c.check(m.CheckStartsLike(other))
	}
	if len(c.readers) > 0 && !slices.ContainsFunc(c.readers, func(other *language.Model) bool { return other.AddBOS == m.AddBOS }) {
		fmt.Fprintf(c.recorded(c.host.Err), "Only one of %s and %s starts texts with BOS. To compare them, give both the same option bos.\n",
			report.Escape(c.readers[0].Name), report.Escape(m.Name))
	}
	c.readers = append(c.readers[:min(len(c.readers), mostReaders-1)], m.View(nil)) // its weights may be freed
}

// mostReaders bounds the tokenizers that are kept for checkStart.
const mostReaders = 8

// tokens converts an argument that holds passages, with bosOption.
func (c *call) tokens(name string) [][]int {
	if !c.model().ReadsText() {
		c.fail("this model reads images, not texts: give lm:run what lm:images gives")
	}
	p := get[passages](c, name)
	var err error
	if p.ids == nil {
		p.ids, err = c.lm().EncodeEach(p.texts, c.bos())
		c.check(err)
	}
	for i := range p.ids {
		p.ids[i], err = c.lm().Started(p.ids[i], c.flag("bos"))
		c.check(err)
	}
	return p.ids
}

// textOptions converts hooksOption, and shows progress until finish is called.
func (c *call) textOptions(label string) (o language.Options, finish func()) {
	o.Hooks = get[[]nn.Hook](c, "hooks")
	o.Progress, finish = c.progress(label)
	return o, finish
}

func textClass() class {
	setting := func(name, doc string, get func(*models.Transformer) any) field {
		return fieldOf(name, doc, func(m *language.Model) any { return get(m.Transformer()) })
	}
	return class{
		name: "lm", goType: reflect.TypeFor[*language.Model](),
		doc: `A language model and its tokenizer. Its sites have TransformerLens's names, and the axes batch, position and feature; or head too; or batch, head, query and key.
A tensor knows the length of each text in it: reductions leave padding out, and position -1 is each text's last.`,
		text: func(self any) string {
			m := self.(*language.Model)
			text := fmt.Sprintf("language model %s (%s), of %d layers and %d weights", report.Escape(m.Name), m.Transformer().Family, m.Transformer().Layers, m.NumParams())
			if m.Transformer().LoRA != nil {
				text += ", with an adapter"
			}
			if m.Hooked() {
				text += ", with hooks"
			}
			return text
		},
		fields: []field{
			fieldOf("name", "the name or folder that it came from", func(m *language.Model) any { return m.Name }),
			fieldOf("parameters", "how many weights it has", func(m *language.Model) any { return m.NumParams() }),
			setting("family", "its architecture", func(t *models.Transformer) any { return t.Family }),
			setting("layers", "how many blocks it has", func(t *models.Transformer) any { return t.Layers }),
			setting("heads", "how many query heads each has", func(t *models.Transformer) any { return t.Heads }),
			setting("width", "the features of the residual stream", func(t *models.Transformer) any { return t.Width }),
			setting("context", "the most tokens in a text", func(t *models.Transformer) any { return t.Context }),
			setting("vocabulary", "how many logits a position has", func(t *models.Transformer) any { return t.Vocabulary }),
			setting("labels", "a classifier's, in a list whose first is label 0", func(t *models.Transformer) any { return t.Labels }),
			setting("precision", "that of its products", func(t *models.Transformer) any { return t.Precision() }),
			setting("bytes", "the memory that its weights take", func(t *models.Transformer) any { return t.Bytes() }),
			fieldOf("bos", "the id that starts a text, or nil", func(m *language.Model) any {
				if m.BOS < 0 {
					return nil
				}
				return m.BOS
			}),
			fieldOf("adds_bos", "whether strings get it by default, as they do except in the GPT-NeoX, Qwen and OLMo families", func(m *language.Model) any { return m.AddBOS }),
		},
		methods: slices.Concat(tokenMethods(), modelMethods(textKind), scoreMethods(), lookMethods(), tuneMethods()),
	}
}

func textPart() module {
	return module{name: "nn", functions: []function{{
		name: "nn.transformer",
		options: []param{
			{"family", oneOf("gpt2", "gpt_neox", "llama", "mistral", "phi3", "olmo2", "qwen2", "qwen3", "qwen3_moe", "gemma2", "gemma3_text", "bert"), "gpt2", "the architecture"},
			{"layers", whole(1, 256), 2, "blocks"},
			{"heads", whole(1, 256), 4, "in each"},
			{"width", whole(2, 1<<15), 64, "of the residual stream"},
			{"context", whole(2, 1<<17), 256, "the most tokens in a text"},
			{"seed", aSeed, 0, "for the weights"},
		},
		doc:     "Makes an untrained language model, whose tokens are the 256 bytes and BOS.",
		returns: "an lm",
		example: `print(nn.transformer{ family = "llama", layers = 1 })`,
		run: func(c *call) any {
			return c.result(language.New(nn.TransformerConfig{Family: c.text("family"), Layers: c.int("layers"), Heads: c.int("heads"),
				Width: c.int("width"), Context: c.int("context")}, c.seed()))
		},
	}}}
}

// known refuses an id that the model has no row for.
func (c *call) known(ids []int) []int {
	if len(ids) > 0 {
		c.check(tensor.CheckIndex("token", slices.Max(ids), max(c.model().Transformer().Vocabulary, c.lm().Tokenizer.Len())))
	}
	return ids
}

func tokenMethods() []function {
	return []function{
		{
			name:    "lm:tokenize",
			args:    []param{{"text", aString, required, "special tokens that it spells out become their ids"}},
			options: []param{{"bos", aFlag, false, "starts with BOS"}},
			doc:     "Turns text into token ids.",
			returns: "a list of ids",
			example: aSmallModel + `report.show(lm:tokenize("Hello"))`,
			run: func(c *call) any {
				return c.result(c.lm().Started(c.lm().Tokenizer.Encode(c.text("text")), c.flag("bos")))
			},
		},
		{
			name:    "lm:pair",
			args:    []param{{"first", aString, required, "such as a premise or a question"}, {"second", aString, required, "what is to be read beside it"}},
			doc:     "Joins two texts with an encoder's separator. In BERT, what follows a text's first separator is its second segment.",
			returns: "a string",
			example: aSmallModel + `print(pcall(lm.pair, lm, "A cat sleeps.", "It is awake.")) -- only an encoder has a separator`,
			run:     func(c *call) any { return c.result(c.lm().Pair(c.text("first"), c.text("second"))) },
		},
		{
			name:    "lm:token",
			args:    []param{{"text", aString, required, "with its leading space, if it has one"}},
			doc:     "Gives the id of a word that is one token in running text. Any other is an error.",
			returns: "an id",
			example: aSmallModel + `print(lm:token("a"))`,
			run: func(c *call) any {
				ids := c.lm().Tokenizer.Continue(c.text("text"))
				if len(ids) != 1 {
					c.fail("%.60q is %d tokens, %.20q; lm:logprob scores several", c.text("text"), len(ids), each(ids[:min(len(ids), 8)], c.lm().Tokenizer.Piece))
				}
				return ids[0]
			},
		},
		{
			name:    "lm:pieces",
			args:    []param{{"text", aPassage, required, "one text"}},
			options: []param{bosOption},
			doc:     "Shows how a run cuts a text up: item i is the token at position i - 1. One may be part of a character.",
			returns: "a list of strings",
			example: aSmallModel + `report.show(lm:pieces("Hello"))`,
			run:     func(c *call) any { return each(c.known(c.tokens("text")[0]), c.lm().Tokenizer.Piece) },
		},
		{
			name:    "lm:decode",
			args:    []param{{"ids", anyNumberOf[int](anIndex), required, "from 0"}},
			doc:     "Turns token ids into text.",
			returns: "a string",
			example: aSmallModel + `print(lm:decode(lm:tokenize("Hello")))`,
			run:     func(c *call) any { return c.lm().Tokenizer.Decode(c.known(get[[]int](c, "ids"))) },
		},
		chatMethod(),
	}
}
