package bindings

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"loupe/nn"
	"loupe/nn/circuits"
)

func init() {
	register(func() module {
		return module{name: "nn", classes: []class{{name: "lm", methods: slices.Concat(weightMethods(), partMethods(), edgeMethods())}, factoredClass()}}
	})
}

func weightMethods() []function {
	head := []param{{"layer", anIndex, required, "from 0"}, {"head", anIndex, required, "from 0"}}
	const folded = " The norm's gain is folded in and, after a layer norm, the features are centred, as TransformerLens does by default."
	circuit := func(name, doc string, of func(*nn.Model, int) circuits.Factored) function {
		return function{name: "lm:" + name, args: head, doc: doc + folded, returns: "a factored matrix", example: aSmallModel + "print(lm:" + name + "(1, 2):norm())",
			run: func(c *call) any { return new(of(c.model(), c.int("layer")).Head(c.int("head"))) }}
	}
	return []function{
		{
			name: "lm:weight", args: []param{{"name", aString, required, `TransformerLens's, such as "blocks.0.attn.W_Q" or "unembed.W_U", or one in the model's files`}},
			doc:     "Copies a weight, with any adapter merged in and nothing folded or centred. Its axes are in TransformerLens's order: feature is the residual stream's, inner is within a head, and neuron within an MLP.",
			returns: "a tensor", example: aSmallModel + `print(lm:weight("blocks.0.attn.W_Q"))`,
			run: func(c *call) any { return c.result(c.model().Weight(c.text("name"))) },
		},
		{
			name: "lm:weights", doc: "Lists the model's weights, by their names in TransformerLens.", returns: "a list of names", example: aSmallModel + "print(#lm:weights())",
			run: func(c *call) any { return c.model().Transformer().WeightNames() },
		},
		circuit("qk", "Gives a head's QK circuit, with a row for each feature of the query's token and a column for each of the key's. It leaves out any rotation or norm of the queries and keys.", circuits.QK),
		circuit("ov", "Gives a head's OV circuit, with a row for each feature that it reads and a column for each that it writes.", circuits.OV),
		{
			name: "lm:composition", args: append(slices.Clip(head), param{"input", oneOf("q", "k", "v"), required, "of the later heads"}),
			doc:     "Scores how much each later head reads what one head writes: the norm of the product of their circuits, over the product of their norms.",
			returns: "a tensor of layer and head, which is 0 up to that head's layer", example: aSmallModel + `print(lm:composition(0, 2, "k"))`,
			run: func(c *call) any {
				return circuits.Composition(c.model(), c.int("layer"), c.int("head"), c.text("input"))
			},
		},
	}
}

func factoredClass() class {
	method := func(name, doc, returns, arguments string, args []param, run func(c *call, f circuits.Factored) any) function {
		return function{name: "factored:" + name, args: args, doc: doc, returns: returns, example: aSmallModel + "print(lm:ov(0, 1):" + name + "(" + arguments + "))",
			run: func(c *call) any { return run(c, *c.self.(*circuits.Factored)) }}
	}
	return class{
		name: "factored", goType: reflect.TypeFor[*circuits.Factored](), doc: "A matrix of low rank, kept as its two factors.",
		text: func(self any) string {
			f := self.(*circuits.Factored)
			return fmt.Sprintf("factored matrix of %d by %d, through %d", f.Left.Size("row"), f.Right.Size("column"), f.Left.Size("inner"))
		},
		fields: []field{
			fieldOf("left", "a tensor of row and inner", func(f *circuits.Factored) any { return f.Left }),
			fieldOf("right", "a tensor of inner and column", func(f *circuits.Factored) any { return f.Right }),
		},
		methods: []function{
			method("dense", "Multiplies it out.", "a tensor of row and column", "", nil, func(_ *call, f circuits.Factored) any { return f.Dense() }),
			method("norm", "Gives its Frobenius norm.", "a number", "", nil, func(c *call, f circuits.Factored) any { return c.tensorResult(f.Norm(), nil) }),
			method("transpose", "Swaps its rows and columns.", "a factored matrix", "", nil, func(_ *call, f circuits.Factored) any { return new(f.Transposed()) }),
			method("times", "Multiplies it by another.", "a factored matrix", "lm:qk(1, 0)", []param{{"other", object[*circuits.Factored]("a factored matrix"), required, "on the right"}},
				func(c *call, f circuits.Factored) any { return new(f.Times(*get[*circuits.Factored](c, "other"))) }),
			method("svd", "Factors it as tensor:svd does, without multiplying it out.", "u, the singular values, and v", "", nil, func(_ *call, f circuits.Factored) any {
				u, s, v := f.SVD()
				return several{u, s, v}
			}),
		},
	}
}

var (
	partsInput = param{"input", textKind.input.kind, required, textKind.input.doc}
	atOption   = param{"at", oneOrMore[int](aPosition), []int{-1}, "one position, or one for each text"}
)

func partMethods() []function {
	hooked := func(c *call) (*nn.Model, nn.Input, []int) { return c.model(), c.input(nil), get[[]int](c, "at") }
	parts := func(p circuits.Parts) record {
		return record{{"embedding", p.Embedding}, {"heads", p.Heads}, {"biases", p.Biases}, {"mlps", p.MLPs}}
	}
	const returns = "{ embedding, heads, biases, mlps }, where heads has the axes layer and head, and mlps and attention's biases have layer"
	return []function{
		{
			name: "lm:decompose", args: []param{partsInput}, options: []param{atOption, bosOption},
			doc:     "Splits the last residual stream, at one position of each text, into the terms that add up to it.",
			returns: returns + "; all have batch and feature", example: aSmallModel + `print(lm:decompose(texts).heads:norm("feature"):mean("batch"))`,
			run: func(c *call) any {
				m, in, at := hooked(c)
				p, _ := circuits.Decompose(c.context(), m, in, at)
				return parts(p)
			},
		},
		{
			name: "lm:attribute_logits", args: []param{partsInput},
			options: []param{{"tokens", oneOrMore[int](anIndex), required, "the id whose logit is explained, or one for each text"},
				{"against", oneOrMore[int](anIndex), nil, "ids whose logits are taken from those"}, atOption, bosOption},
			doc:     "Direct logit attribution: what each term of the residual stream adds to a logit, with the final norm's scale held at its value. With the constant, they add up to the logit, before any cap.",
			returns: returns + ", with constant too; all have batch", example: aSmallModel + `print(lm:attribute_logits(texts, { tokens = 97, against = 98 }).heads:mean("batch"))`,
			run: func(c *call) any {
				m, in, at := hooked(c)
				p, constant := circuits.AttributeLogits(c.context(), m, in, at, get[[]int](c, "tokens"), get[[]int](c, "against"))
				return append(parts(p), named[any]{"constant", constant})
			},
		},
	}
}

var someEdges = listOf[circuits.Edge]("a list of edges", mapped(
	tableOf("an edge { from, to }", []param{{"from", aString, required, ""}, {"to", aString, required, ""}, {"effect", aNumber, nil, ""}}),
	func(_ *Runtime, e arguments) (any, error) {
		return circuits.Edge{From: e.text("from"), To: e.text("to")}, nil
	}))

func (c *call) edgeTask() circuits.Task {
	return circuits.Task{Texts: c.tokens("texts"), Baseline: c.tokens("baseline"), At: get[[]int](c, "at"), Metric: c.metricOf(c.model(), get[*lua.LFunction](c, "metric"))}
}

func edgeMethods() []function {
	options := func(own ...param) []param {
		return append(own, param{"baseline", someTexts, required, "for each text, another of as many tokens"},
			param{"metric", aFunction, required, "function(out) of the logits at that position, giving one value for each text"}, atOption, bosOption)
	}
	const given = aSmallModel + "local others = { \"b text\", \"an odor\" }\nlocal function metric(out) return out.logits:at{ token = 97 } end\n"
	return []function{
		{
			name: "lm:patch_paths", args: []param{textsArgument},
			options: options(param{"to", someStrings, required, `the receivers: "logits", MLPs such as "mlp 3", and heads' inputs such as "9.6 q"`}),
			doc:     "Path patching: for each sender in turn, the receivers read its output on the baseline. Only the direct edges are patched.",
			returns: "{ embedding, heads, mlps }: the change in the metric for each text, by layer and head",
			example: given + `print(lm:patch_paths(texts, { to = { "1.0 q", "1.0 k" }, baseline = others, metric = metric }).heads:mean("batch"))`,
			run: func(c *call) any {
				update, finish := c.progress("patching")
				defer finish()
				p := circuits.PatchPaths(c.context(), c.model(), c.edgeTask(), c.texts("to"), update)
				return record{{"embedding", c.tensorResult(p.Embedding, nil)}, {"heads", p.Heads}, {"mlps", p.MLPs}}
			},
		},
		{
			name: "lm:attribute_edges", args: []param{textsArgument},
			options: options(param{"steps", whole(1, 1000), 5, "of integrated gradients, along the embedding"}, param{"top", aCount, nil, "how many edges to list; by default all"}),
			doc:     "Estimates, for every edge from a head, an MLP or the embedding to a later part, how far patching it from the baseline would move the metric's mean.",
			returns: "a list of { from, to, effect }, from the largest effect of either sign; and how many edges the model has",
			example: given + `report.show((lm:attribute_edges(texts, { baseline = others, metric = metric, top = 3 })))`,
			run: func(c *call) any {
				update, finish := c.progress("attributing")
				defer finish()
				edges := circuits.AttributeEdges(c.context(), c.model(), c.edgeTask(), c.int("steps"), update)
				listed := edges[:min(len(edges), cmp.Or(c.int("top"), len(edges)))]
				return several{each(listed, func(e circuits.Edge) record { return record{{"from", e.From}, {"to", e.To}, {"effect", e.Effect}} }), len(edges)}
			},
		},
		{
			name: "lm:faithfulness", args: []param{textsArgument},
			options: options(param{"circuit", someEdges, required, "the edges to keep"}, param{"seed", aSeed, 0, "for the interval"}),
			doc:     "Patches every edge outside a circuit from the baseline, and gives the share of the metric's gap between the baseline and the texts that is left. Use other texts than those that chose the edges.",
			returns: "an estimate",
			example: given + `print(lm:faithfulness(texts, { circuit = { { from = "0.1", to = "logits" } }, baseline = others, metric = metric }))`,
			run: func(c *call) any {
				return estimateToLua(circuits.Faithfulness(c.context(), c.model(), c.edgeTask(), get[[]circuits.Edge](c, "circuit"), c.seed()))
			},
		},
	}
}
