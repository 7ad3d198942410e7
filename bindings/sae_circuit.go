package bindings

import (
	"fmt"
	"math"
	"reflect"
	"slices"

	"loupe/nn"
	"loupe/report"
	"loupe/sae"
	"loupe/sae/circuit"
)

// foundCircuit is a circuit, and the set that it was found with.
type foundCircuit struct {
	*circuit.Circuit
	set *autoencoderSet
}

func (c *call) circuit() *foundCircuit { return c.self.(*foundCircuit) }

const aSmallCircuit = aSmallSet + "local circuit = set:circuit(mazes, { nodes = 6, method = \"linear\" })\n"

var (
	someCircuits = oneOrMore[*foundCircuit](object[*foundCircuit]("a circuit"))
	aMagnitude   = between(0, math.Inf(1))

	intactOption   = param{"intact", anIndex, nil, "how many of the set's sites, from the first, are never ablated; by default a third"}
	surveyOptions  = slices.Concat(samplingOptions(1000), []param{{"contexts", whole(1, 100), 8, "how many for each feature"}})
	circuitTesting = slices.Concat(metricOptions, []param{intactOption,
		{"reference", someExamples, nil, "gives the nodes' means, at each position unless texts differ in length; by default the input"},
		{"errors", aFlag, true, "false leaves error nodes out of the circuit, so that they are at their means too"},
	})
)

func (c *call) intact() *int {
	if !c.given("intact") {
		return nil
	}
	return new(c.int("intact"))
}

func circuitMethods() []function {
	return []function{
		{
			name: "set:circuit",
			args: []param{examplesArgument},
			options: slices.Concat(effectOptions, []param{
				{"threshold", aMagnitude, nil, "keeps the nodes whose effects have a greater magnitude; by default 0.1, or 0 with nodes or target"},
				{"nodes", aCount, nil, "keeps at most so many"},
				{"target", aPositive, nil, "keeps the fewest that have this faithfulness on the input"},
				intactOption,
				{"edges", aFlag, true, "false finds none"},
				{"edge_threshold", aMagnitude, nil, "by default a tenth of the weakest node's effect"},
				{"name", aString, "circuit", "what pages call it"},
			}),
			doc:     "Finds the nodes' effects as set:effects does, keeps the largest, and finds the edges between them.",
			returns: "a circuit",
			example: aSmallCircuit + "print(circuit)",
			run:     findCircuit,
		},
		{
			name: "set:catalogue",
			options: slices.Concat(samplingOptions(2000), []param{
				{"contexts", whole(8, circuit.MaxContexts), 400, "the most to cluster, one from each text or level"},
				{"confidence", between(1e-9, 1), 0.25, "the least chance that the model gives a context's answer"},
				{"behaviours", whole(2, 1000), 8, "how many clusters; those of under four contexts are left out"},
				{"examples", aCount, 8, "the most contexts that each circuit is found on"},
				{"nodes", whole(1, circuit.MaxNodes), 40, "in each circuit"},
				{"steps", whole(1, 1e6), nn.DefaultSteps, "of integrated gradients; 1 is attribution patching"},
			}),
			doc: `Finds behaviours without labels, and a circuit for each. A context is a level with the policy's likeliest action, or the start of a text with the token that follows.
Contexts are clustered by their features' effects on the answer's log-probability.`,
			returns: `a list of { circuit, contexts, held_out, drop, random, own, others }, the largest cluster first. Drop estimates the nats that the answers of held-out contexts lose
when the circuit's supporting features are ablated, and random the same for as many random ones. Own is drop for just those that at most a quarter
of the other circuits have, and others the same for those circuits' own`,
			example: aSmallSet + "local found = set:catalogue{ n = 24, contexts = 24, behaviours = 2, examples = 2, nodes = 4, steps = 1 }\nprint(found[1].circuit, found[1].drop.value)",
			run: func(c *call) any {
				update, finish := c.progress("cataloguing")
				defer finish()
				s := c.set()
				found, err := circuit.Catalogue(c.context(), s.Set, c.sample(s.member(), false), circuit.CatalogueOptions{Contexts: c.int("contexts"), Confidence: c.number("confidence"),
					Behaviours: c.int("behaviours"), Examples: c.int("examples"), Nodes: c.int("nodes"), Steps: c.int("steps"), Seed: c.seed(),
					Token: spelling(s.model), Progress: byShare(update)})
				return c.result(each(found, func(b *circuit.Behaviour) record {
					return record{{"circuit", &foundCircuit{b.Circuit, s}}, {"contexts", b.Contexts}, {"held_out", b.HeldOut},
						{"drop", estimateToLua(b.Drop)}, {"random", estimateToLua(b.Random)}, {"own", estimateToLua(b.Own)}, {"others", estimateToLua(b.Others)}}
				}), err)
			},
		},
		{
			name: "set:page",
			options: slices.Concat([]param{
				{"circuits", someCircuits, nil, "drawn as graphs, whose nodes open their features"},
				{"features", someNodes, nil, "shown beside those of the circuits"},
			}, surveyOptions, titleOptions("features")),
			doc:     "Saves a page of features from many sites. Each shows its contexts, and the circuits that it is in, with what feeds it and what it feeds.",
			returns: "the page's path",
			example: aSmallCircuit + "print(set:page{ circuits = circuit, n = 4 })",
			run: func(c *call) any {
				if !c.given("circuits") && !c.given("features") {
					c.fail("give circuits, or features")
				}
				return c.setPage(c.set(), get[[]*foundCircuit](c, "circuits"), get[[]sae.Node](c, "features"))
			},
		},
	}
}

func findCircuit(c *call) any {
	update, finish := c.progress("attributing")
	defer finish()
	s := c.set()
	examples := c.examplesFor(s, "input")
	o := circuit.Options{EffectOptions: c.effectOptionsFor(s, examples, update), Threshold: float32(c.number("threshold")), Most: c.int("nodes"),
		Target: c.number("target"), Intact: c.intact(), NoEdges: !c.flag("edges")}
	if !slices.ContainsFunc([]string{"threshold", "nodes", "target"}, c.given) {
		o.Threshold = 0.1
	}
	if c.given("edge_threshold") {
		o.EdgeThreshold = new(float32(c.number("edge_threshold")))
	}
	found, err := circuit.Find(c.context(), s.Set, examples, o)
	c.check(err)
	found.Name = c.text("name")
	if c.given("answers") {
		found.Answers = circuit.AnswerNames(examples, c.answersFor(s, "answers", len(examples)), spelling(s.model))
	}
	return &foundCircuit{found, s}
}

// setPage converts surveyOptions and titleOptions, and saves the page.
func (c *call) setPage(s *autoencoderSet, circuits []*foundCircuit, features []sae.Node) any {
	for _, found := range circuits {
		if found.Set != s.Set {
			c.fail("the circuit %q was found with another set", found.Name)
		}
		features = append(features, circuit.NodesOf(found.Nodes)...)
	}
	update, finish := c.progress("surveying")
	defer finish()
	surveys, err := s.Survey(c.context(), c.sample(s.member(), false), features, sae.SurveyOptions{Contexts: c.int("contexts"), Progress: update})
	c.check(err)
	html, err := s.Page(surveys, c.pageOptions(s.model, circuits, surveys...))
	c.check(err)
	return c.result(c.savePage(c.text("name"), html))
}

// circuitTest converts the input and circuitTesting. It gives the test, and which of some nodes it is to take.
func (c *call) circuitTest() (*circuit.Test, func([]circuit.Scored) []sae.Node) {
	s := c.circuit().set
	examples := c.examplesFor(s, "input")
	c.check(c.circuit().Suits(examples))
	t, err := circuit.NewTest(c.context(), s.Set, examples, circuit.TestOptions{Metric: c.metricFor(s, examples), Reference: c.examplesFor(s, "reference"), Intact: c.intact()})
	c.check(err)
	return t, func(scored []circuit.Scored) []sae.Node {
		nodes := t.Ablated(circuit.NodesOf(scored))
		if !c.flag("errors") {
			return sae.FeaturesOf(nodes)
		}
		return nodes
	}
}

// sizeToLua counts error nodes apart, as each is a whole vector.
func sizeToLua(nodes []sae.Node) record {
	features := len(sae.FeaturesOf(nodes))
	return record{{"nodes", len(nodes)}, {"features", features}, {"errors", len(nodes) - features}}
}

func circuitClass() class {
	const heldOut = "envs.mazes{ n = 3, seed = 1 }"
	return class{
		name: "circuit", goType: reflect.TypeFor[*foundCircuit](),
		doc: "The nodes that matter to a metric, and the edges between them. set:circuit and set:catalogue find them.",
		text: func(self any) string {
			found := self.(*foundCircuit)
			features := len(sae.FeaturesOf(circuit.NodesOf(found.Nodes)))
			return fmt.Sprintf("%s (%d features, %d error nodes, %d edges)", report.Escape(found.Name), features, len(found.Nodes)-features, len(found.Edges))
		},
		fields: []field{
			fieldOf("name", "what pages call it", func(found *foundCircuit) any { return found.Name }),
			fieldOf("nodes", "a list of { site, feature, position, effect }, the largest effect first", func(found *foundCircuit) any { return each(found.Nodes, scoredToLua) }),
			fieldOf("edges", `a list of { from, to, effect }, the largest first. Those from the last site lead to "metric"`, func(found *foundCircuit) any {
				return each(found.Edges, func(e circuit.Edge) record {
					fields := record{{"from", nodeToLua(e.From)}, {"to", nodeToLua(e.To)}, {"effect", e.Effect}}
					if e.To == circuit.Output {
						fields[1].value = circuit.Output.Site
					}
					return fields
				})
			}),
		},
		methods: []function{
			{
				name: "circuit:test",
				args: []param{examplesArgument},
				options: append(slices.Clip(circuitTesting),
					param{"controls", whole(1, 1000), 5, "random circuits, with as many features and errors at each site, drawn from all that had an effect"},
					param{"seed", aSeed, 0, "for those"}),
				doc: `Scores the circuit on examples that it was not found on. Faithfulness is the share of the metric that it keeps when all other nodes are at their means:
1 is the whole model's, and 0 that with every node at its mean. Completeness is the faithfulness of all the other nodes, and is ideally 0.`,
				returns: "{ nodes, features, errors, faithfulness, completeness, random = { faithfulness, completeness }, whole, empty }. " +
					"Nodes counts those outside the intact sites, and features and errors those of each kind. Whole and empty are the metric at 1 and at 0. All but the counts are estimates",
				example: aSmallCircuit + "print(circuit:test(" + heldOut + ", { controls = 1 }).faithfulness.value)",
				run: func(c *call) any {
					t, among := c.circuitTest()
					nodes := among(c.circuit().Nodes)
					faithfulness, err := t.Faithfulness(c.context(), nodes)
					c.check(err)
					completeness, err := t.Completeness(c.context(), nodes)
					c.check(err)
					kept, left, err := t.Random(c.context(), nodes, among(c.circuit().Ranking), c.int("controls"), c.seed())
					return c.result(append(sizeToLua(nodes), record{{"faithfulness", estimateToLua(faithfulness)}, {"completeness", estimateToLua(completeness)},
						{"random", record{{"faithfulness", estimateToLua(kept)}, {"completeness", estimateToLua(left)}}},
						{"whole", estimateToLua(t.Whole)}, {"empty", estimateToLua(t.Empty)}}...), err)
				},
			},
			{
				name:    "circuit:curve",
				args:    []param{examplesArgument},
				options: append(slices.Clip(circuitTesting), param{"target", aPositive, 0.8, "the faithfulness to stop at"}),
				doc:     "Scores ever larger circuits, taking nodes in the order of their effects on the circuit's own examples, until one reaches a target.",
				returns: "a list of { nodes, features, errors, faithfulness }, and the fewest nodes found to reach the target, to within a twentieth, or false if none do",
				example: aSmallCircuit + "local points, needed = circuit:curve(" + heldOut + ", { target = 0.1 })\nprint(#points, needed)",
				run: func(c *call) any {
					t, among := c.circuitTest()
					ranking := among(c.circuit().Ranking)
					points, needed, err := t.Curve(c.context(), ranking, c.number("target"))
					c.check(err)
					results := several{each(points, func(p circuit.Point) record {
						return append(sizeToLua(ranking[:p.Nodes]), named[any]{"faithfulness", estimateToLua(p.Faithfulness)})
					}), needed}
					if needed == 0 {
						results[1] = false
					}
					return results
				},
			},
			{
				name:    "circuit:page",
				options: slices.Concat(surveyOptions, titleOptions("circuit")),
				doc:     "Saves a page with the circuit's graph, whose nodes open their features.",
				returns: "the page's path",
				example: aSmallCircuit + "print(circuit:page{ n = 4 })",
				run:     func(c *call) any { return c.setPage(c.circuit().set, []*foundCircuit{c.circuit()}, nil) },
			},
		},
	}
}
