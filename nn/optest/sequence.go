package optest

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"loupe/internal/seeded"
	"loupe/nn/graph"
)

// Block is a one-layer transformer, in the manner of some family.
type Block struct {
	Name                          string
	Width, Heads, KeyHeads, Depth int
	// Centred picks LayerNorm and biases, over RMSNorm with a gain of 1 + weight.
	Centred, InByOut bool
	// Pairs are rotated. Without any, positions are learned.
	Pairs, Window int
	Cap           float32
	Activation    graph.Activation
	// Lengths are those of the texts. Each has at least two tokens.
	Lengths []int
	// Large blocks have no backward pass, for which the reference is slow.
	Large bool
}

// Blocks together use every sequence op and setting.
var Blocks = []Block{
	{Name: "learned", Width: 6, Heads: 2, KeyHeads: 2, Depth: 3, Centred: true, InByOut: true, Activation: graph.GELUTanh, Lengths: []int{4, 2, 3}},
	{Name: "partly rotated", Width: 5, Heads: 1, KeyHeads: 1, Depth: 7, Centred: true, Pairs: 2, Activation: graph.GELU, Lengths: []int{2, 5}},
	{Name: "grouped", Width: 7, Heads: 4, KeyHeads: 2, Depth: 4, Pairs: 2, Window: 3, Cap: 2, Activation: graph.SiLU, Lengths: []int{5, 2}},
	{Name: "wide", Width: 270, Heads: 2, KeyHeads: 1, Depth: 36, Centred: true, Pairs: 18, Lengths: []int{3, 2}, Large: true},
	{Name: "8 pairs", Width: 4, Heads: 2, KeyHeads: 1, Depth: 20, Pairs: 8, Lengths: []int{3}, Large: true},
	{Name: "16 pairs", Width: 4, Heads: 2, KeyHeads: 1, Depth: 32, Pairs: 16, Lengths: []int{3}, Large: true},
	{Name: "long", Width: 4, Heads: 1, KeyHeads: 1, Depth: 4, Pairs: 1, Lengths: []int{2, 261}, Large: true},
}

// More modes, for sequences.
const (
	Picked    Mode = "picked"    // as Fused, for some tokens only
	Continued Mode = "continued" // every node's value, with hooks, in two runs joined by a past
)

const vocabulary = 5

// Graph builds the block with random weights. Its first nodes are ids and positions.
func (b Block) Graph(rng *rand.Rand) *graph.Graph {
	type set = graph.Settings
	g, flat := new(graph.Graph), graph.Shape{C: b.Width}
	ids, positions := g.Token(graph.Input, graph.Shape{C: 1}, set{}), g.Token(graph.Input, graph.Shape{C: 1}, set{})
	weigh := func(n *graph.Node, biased bool, spread float64, shape ...int) *graph.Node {
		n.Weight = g.Declare(fmt.Sprint("the weight of node ", n.ID), shape...)
		n.Weight.Data = Noise(rng, n.Weight.Len(), spread)
		if biased {
			n.Bias = g.Declare(fmt.Sprint("the bias of node ", n.ID), n.Shape.Len())
			n.Bias.Data = Noise(rng, n.Shape.Len(), 0.3)
		}
		return n
	}
	dense := func(x *graph.Node, outs int) *graph.Node {
		shape := []int{outs, x.Shape.Len()}
		if b.InByOut {
			slices.Reverse(shape)
		}
		return weigh(g.Token(graph.Dense, graph.Shape{C: outs}, set{InByOut: b.InByOut}, x), b.Centred, 1/math.Sqrt(float64(x.Shape.Len())), shape...)
	}
	norm := func(x *graph.Node) *graph.Node {
		s := set{Centred: b.Centred, Epsilon: 0.01}
		x = g.Token(graph.Normalise, flat, s, x, g.Token(graph.Deviation, graph.Shape{C: 1}, s, x))
		if b.Centred {
			return weigh(g.Token(graph.Gain, flat, set{}, x), true, 1, b.Width)
		}
		return weigh(g.Token(graph.Gain, flat, set{Factor: 1}, x), false, 0.3, b.Width)
	}

	embedded := weigh(g.Token(graph.Lookup, flat, set{Factor: 1.5}, ids), false, 0.7, vocabulary, b.Width)
	x := g.Token(graph.Copy, flat, set{}, embedded)
	if b.Pairs == 0 {
		x = g.Token(graph.Add, flat, set{}, x, weigh(g.Token(graph.Lookup, flat, set{Factor: 1}, positions), false, 1, slices.Max(b.Lengths), b.Width))
	}
	all, rotation := dense(norm(x), 3*b.Heads*b.Depth), set{}
	for i := range b.Pairs {
		rotation.Frequencies = append(rotation.Frequencies, 0.9/float32(1+i))
	}
	var qkv [3]*graph.Node
	for i, heads := range []int{b.Heads, b.KeyHeads, b.KeyHeads} {
		qkv[i] = g.Token(graph.Part, graph.Shape{C: b.Depth, H: 1, W: heads}, set{Offset: i * b.Depth, Stride: 3 * b.Depth}, all)
		if b.Pairs > 0 && i < 2 {
			qkv[i] = g.Token(graph.Rotate, qkv[i].Shape, rotation, qkv[i], positions)
		}
	}
	paired := graph.Shape{C: slices.Max(b.Lengths), H: 1, W: b.Heads}
	scores := g.Token(graph.Scores, paired, set{Factor: float32(1 / math.Sqrt(float64(b.Depth))), Cap: b.Cap, Window: b.Window}, qkv[0], qkv[1])
	mixed := g.Token(graph.Mix, qkv[0].Shape, set{}, g.Token(graph.Softmax, paired, set{}, scores), qkv[2])
	x = g.Token(graph.Pick, flat, set{}, g.Token(graph.Add, flat, set{}, x, dense(mixed, b.Width)))
	hidden := g.Token(graph.Activate, graph.Shape{C: 9}, set{Activation: b.Activation}, dense(x, 9))
	x = g.Token(graph.Add, flat, set{}, x, dense(g.Token(graph.Mul, hidden.Shape, set{}, hidden, dense(x, 9)), b.Width))
	logits := g.Token(graph.Dense, graph.Shape{C: vocabulary}, set{}, norm(x))
	logits.Weight = embedded.Weight
	if b.Cap > 0 {
		g.Token(graph.Activate, logits.Shape, set{Activation: graph.SoftCap, Cap: 3 * b.Cap}, logits)
	}
	return g
}

// stretch makes a job for the tokens of each text from one position up to
// another, and gives each one's row among all tokens.
func (b Block) stretch(g *graph.Graph, ids []float32, from, to int) (job *graph.Job, rows []int) {
	job = &graph.Job{Sites: make([]graph.Use, len(g.Nodes)), Texts: &graph.Texts{Starts: []int{0}}}
	first := 0
	for _, length := range b.Lengths {
		for position := from; position < min(to, length); position++ {
			rows = append(rows, first+position)
			job.Sites[0].Given, job.Sites[1].Given = append(job.Sites[0].Given, ids[first+position]), append(job.Sites[1].Given, float32(position))
		}
		job.Texts.Starts, job.Texts.Ends, first = append(job.Texts.Starts, len(rows)), append(job.Texts.Ends, min(to, length)), first+length
	}
	job.N, job.Texts.Keys = len(rows), slices.Max(job.Texts.Ends)
	return job, rows
}

func randomIDs(rng *rand.Rand, lengths []int) (ids []float32) {
	for _, length := range lengths {
		for range length {
			ids = append(ids, float32(rng.IntN(vocabulary)))
		}
	}
	return ids
}

// Job makes a job with random texts, edits and seeds. Its Loss sets the seeds.
func (b Block) Job(g *graph.Graph, rng *rand.Rand, mode Mode) *graph.Job {
	job, _ := b.stretch(g, randomIDs(rng, b.Lengths), 0, math.MaxInt)
	if mode == Picked {
		job.Texts.Picked = []int{1, job.N - 2, job.N - 1}
	}
	last := g.Nodes[len(g.Nodes)-1]
	job.Sites[last.ID].Keep = make([]float32, job.Texts.Size(last))
	if mode == Forward {
		return job
	}
	seed := Noise(rng, job.Texts.Size(last), 1)
	job.Loss, job.Weights = func(int, int) { job.Sites[last.ID].Seed = seed }, [][]float32{}
	for _, p := range g.Params {
		job.Weights = append(job.Weights, Noise(rng, len(p.Data), 1))
	}
	for _, n := range g.Nodes[2:] {
		if u := &job.Sites[n.ID]; mode == Observed || mode == Curved {
			u.Keep, u.Grad = make([]float32, job.Texts.Size(n)), make([]float32, job.Texts.Size(n))
			switch shape := job.Texts.Shape(n); {
			case n.Kind == graph.Deviation:
				u.Edits = []graph.Edit{{Kind: graph.Scale, Y: []int{0}, X: []int{0}, C: []int{0}, Value: []float32{1.5}}}
			case n.Paired(): // which shows the first token the second
				u.Edits = Edits(rng, shape, job.N, int(graph.Set), Observed)
			default:
				u.Edits = Edits(rng, shape, job.N, n.ID, mode)
			}
		}
	}
	return job
}

func sequenceChecks() (checks []Check) {
	for _, b := range Blocks {
		modes := []Mode{Forward, Continued, Fused, Picked, Observed, Curved}
		if b.Large {
			modes = modes[:2]
		}
		for _, mode := range modes {
			checks = append(checks, Check{b.Name + " block/" + string(mode), func(backend NewBackend) error { return b.Check(backend, mode) }})
		}
	}
	return checks
}

// nearOrMasked is Near for values of which some are -Inf.
func nearOrMasked(what string, got []float32, want []float64) error {
	got, want = slices.Clone(got), slices.Clone(want)
	for i, v := range want {
		if math.IsInf(v, -1) {
			if float64(got[i]) != v {
				return fmt.Errorf("%s: value %d is %g, want -Inf", what, i, got[i])
			}
			got[i], want[i] = 0, 0
		}
	}
	return Near(what, got, want)
}

// Check is Case.Check for a block.
func (b Block) Check(backend NewBackend, mode Mode) error {
	rng := seeded.Rand(1, uint64(b.Width))
	g := b.Graph(rng)
	if mode == Continued {
		return b.continued(backend(g), g, randomIDs(rng, b.Lengths))
	}
	engine, dirt, job := backend(g), b.Job(g, rng, mode), b.Job(g, rng, mode)
	err := cmp.Or(engine.Run(context.Background(), dirt), engine.Run(context.Background(), job))
	want := newTokenReference(g, job)
	if job.Loss != nil {
		want.backward(g)
	}
	for id, u := range job.Sites {
		if u.Keep != nil {
			err = cmp.Or(err, nearOrMasked(fmt.Sprint("node ", id), u.Keep, want.values[id]))
		}
	}
	for id, u := range slices.Backward(job.Sites) {
		if u.Grad != nil {
			err = cmp.Or(err, Near(fmt.Sprint("gradient of node ", id), u.Grad, want.grads[id]))
		}
	}
	for id, got := range job.Weights {
		err = cmp.Or(err, Near("gradient of "+g.Params[id].Name, got, want.weightGrads[id]))
	}
	return err
}

// continued runs each text's first token, and then the rest, with a hook on the
// keys and values. Both runs must match one of whole texts.
func (b Block) continued(engine graph.Backend, g *graph.Graph, ids []float32) (err error) {
	past := make([][][]float32, len(g.Nodes))
	hooked := func(from, to int) (*graph.Job, []int) {
		job, rows := b.stretch(g, ids, from, to)
		for id, n := range g.Nodes {
			job.Sites[id].Keep = make([]float32, job.Texts.Size(n))
			if n.Remembered {
				job.Sites[id].Hook = func(x []float32) error { halve(x); return nil }
			}
		}
		return job, rows
	}
	for id := range past {
		past[id] = make([][]float32, len(b.Lengths))
	}
	whole, _ := hooked(0, math.MaxInt)
	want := newTokenReference(g, whole)
	for _, span := range [][2]int{{0, 1}, {1, math.MaxInt}} {
		job, rows := hooked(span[0], span[1])
		job.Texts.KVCache = past
		err = cmp.Or(err, engine.Run(context.Background(), job))
		for id, n := range g.Nodes {
			var values []float64
			for _, row := range rows {
				for head := range slices.Chunk(want.row(n, row), whole.Texts.Shape(n).C) {
					values = append(values, head[:job.Texts.Shape(n).C]...)
				}
			}
			err = cmp.Or(err, nearOrMasked(fmt.Sprintf("node %d from position %d", id, span[0]), job.Sites[id].Keep, values))
		}
	}
	return err
}
