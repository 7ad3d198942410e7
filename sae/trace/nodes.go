package trace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"loupe/nn"
	"loupe/nn/language"
	"loupe/nn/models"
	"loupe/nn/ops"
	"loupe/nn/tensor"
	"loupe/sae"
	"loupe/sae/internal/vec"
)

// Options says what a graph covers. Zero values stand for the defaults.
type Options struct {
	// Logits lists the next tokens to explain. By default they are the likeliest: at most 10, and no more than reach a probability of 0.95.
	Logits []int
	// Features is the most feature nodes: 4,096. If more fire, it keeps those that the model's gradient gives the largest effects.
	Features int
	// Progress, if set, is told how many positions are done.
	Progress func(done, total int)
}

const finalScale = "ln_final.hook_scale"

// MaxTokens is the longest prompt.
const MaxTokens = 1024

// Trace makes the graph of a prompt.
func (t *Tracer) Trace(ctx context.Context, tokens []int, o Options) (*Graph, error) {
	model := t.Model.Transformer()
	o.Features = cmp.Or(o.Features, 4096)
	n, layers := float64(len(tokens)), float64(model.Layers)
	if len(tokens) < 2 || len(tokens) > MaxTokens {
		return nil, fmt.Errorf("a prompt must have from 2 to %d tokens, with any BOS, but this has %d", MaxTokens, len(tokens))
	} else if err := tensor.Fits(layers * n * (2*float64(model.Heads)*n + 8*float64(model.Width))); err != nil {
		return nil, fmt.Errorf("tracing %d tokens %w", len(tokens), err)
	}
	defer collectSooner()()
	return tensor.Try(func() *Graph {
		f := &frozen{Graph: &Graph{Tracer: t, Tokens: tokens}}
		f.run(ctx)
		logits := f.logitNodes(o.Logits)
		codes := f.codes()
		if f.Active > o.Features {
			f.keepStrongest(ctx, codes, o.Features)
		}
		f.addSources(codes)
		f.Nodes = append(f.Nodes, logits...)
		f.connect(ctx, o.Progress)
		f.checkSums()
		f.score()
		return f.Graph
	})
}

// frozen is a graph in the making, with the prompt's run.
type frozen struct {
	*Graph
	cache  map[string]*nn.Tensor
	logits []float32
	// rows has each logit node's direction in the final norm's vector.
	rows *nn.Tensor
	// constants has what no node accounts for in each MLP's output, by position and feature.
	constants []*nn.Tensor
}

func (f *frozen) run(ctx context.Context) {
	sites := append(f.Sites(), "hook_embed", "hook_pos_embed", finalScale, nn.FinalSite)
	for layer := range f.Layers {
		parts := []string{"attn.hook_pattern", "ln1.hook_scale", "ln1_post.hook_scale", "ln2.hook_scale", "ln2_post.hook_scale",
			"ln1.hook_normalized", "ln1_post.hook_normalized"}
		if f.Neurons {
			parts = append(parts, "mlp.hook_post")
		}
		for _, part := range parts {
			sites = append(sites, models.Site(layer, part))
		}
	}
	sites = slices.DeleteFunc(sites, func(site string) bool { return !f.has(site) })
	f.cache = tensor.Must(f.Model.Run(ctx, nn.Tokens([][]int{f.Tokens}), nn.RunOptions{Cache: sites, NoOutputs: true})).Cache
	last := tensor.Do(tensor.Slice{Axis: "position", From: len(f.Tokens) - 1, To: len(f.Tokens)}, f.cache[nn.FinalSite])
	from := nn.RunOptions{From: map[string]*nn.Tensor{nn.FinalSite: last}}
	f.logits = tensor.Must(tensor.Must(f.Model.Resuming(nn.FinalSite)).Run(ctx, nn.Input{}, from)).Logits.Floats()
	if !nn.Finite(f.logits) {
		tensor.Failf("the model's logits hold NaN or infinity")
	}
}

// at is a site's value for the prompt, or nil if the model lacks it.
func (f *frozen) at(site string) *nn.Tensor {
	if f.cache[site] == nil {
		return nil
	}
	return tensor.Do(tensor.Select{Axis: "batch"}, f.cache[site])
}

func (f *frozen) vectors(site string) nn.Matrix { return nn.Vectors(f.at(site)) }

// factors is what a norm multiplies each position by, or 1 if there is no such norm.
func (f *frozen) factors(norm string) []float32 {
	factors := slices.Repeat([]float32{1}, len(f.Tokens))
	if scale := f.at(norm + ".hook_scale"); scale != nil {
		for i, s := range scale.Floats() {
			factors[i] = 1 / s
		}
	}
	return factors
}

func (f *frozen) logitNodes(tokens []int) (nodes []Node) {
	const most, enough = 10, 0.95
	total, reached := nn.LogSumExp(f.logits), 0.0
	if tokens == nil {
		for _, guess := range language.Top(f.logits, most) {
			if reached < enough {
				tokens, reached = append(tokens, guess.ID), reached+guess.Probability
			}
		}
	}
	rows, biases := f.Model.Transformer().Directions(tokens)
	f.rows = tensor.Sub.Of(rows, vector("feature", f.meanRow))
	last := len(f.Tokens) - 1
	inputs := ops.Dot(f.rows, vector("feature", f.vectors(nn.FinalSite).Row(last)), "feature").Floats()
	var chances []float32
	for i, token := range tokens {
		bias := biases.Floats()[i] - f.meanBias
		chances = append(chances, max(float32(math.Exp(float64(f.logits[token]-total))), 1e-30))
		nodes = append(nodes, Node{Kind: Logit, Layer: len(f.Layers), Position: last, Index: token, Value: chances[i], Input: inputs[i] + bias, Bias: bias})
	}
	f.direction = ops.Dot(f.rows, vector("row", chances), "row").Floats()
	return nodes
}

// codes gives each layer's active features, of which the first token has none.
func (f *frozen) codes() (codes []*sae.Code) {
	for layer, s := range f.Layers {
		var code *sae.Code
		if f.Neurons {
			code = sae.CodeOf(f.vectors(models.Site(layer, "mlp.hook_post")))
			code.Scales = f.factors(models.Site(layer, "ln2_post"))
		} else {
			code = s.Encode(f.vectors(s.Input))
		}
		code = code.Keep(func(entry int) bool { return entry >= code.Starts[1] })
		codes, f.Active = append(codes, code), f.Active+len(code.Entries)
	}
	return codes
}

// target is the graph's Target, but for a constant, for each text of a run that kept the final norm's last vector.
func (g *Graph) target(r *nn.Result) *nn.Tensor {
	return ops.Dot(r.Cache[nn.FinalSite], vector("feature", g.direction), "feature")
}

var atTheEnd = nn.RunOptions{Cache: []string{nn.FinalSite}, At: []int{-1}, NoOutputs: true}

// gradients gives the real model's gradient of the Target at each layer's output, by position.
func (g *Graph) gradients(ctx context.Context) (byLayer []*nn.Tensor) {
	o := nn.GradientOptions{RunOptions: atTheEnd, Sites: g.Sites()[len(g.Layers):], Uncut: true}
	o.Metric = nn.MetricOf(func(r *nn.Result) (*nn.Tensor, error) { return g.target(r), nil }).Gradient
	_, grads, err := g.Model.Gradient(ctx, nn.Tokens([][]int{g.Tokens}), o)
	tensor.Must(0, err)
	for _, site := range o.Sites {
		byLayer = append(byLayer, grads[site])
	}
	return byLayer
}

// keepStrongest leaves so many features in the codes, by the gradient of the Target times their values.
func (f *frozen) keepStrongest(ctx context.Context, codes []*sae.Code, most int) {
	grads, effects := f.gradients(ctx), make([][]float32, len(codes))
	for layer, s := range f.Layers {
		written := grads[layer:][:s.Outputs()/s.Width()]
		effects[layer] = s.Slopes(codes[layer], nn.Vectors(tensor.Do(tensor.ConcatAlong{Axis: "feature"}, written...)))
		for i, e := range codes[layer].Entries {
			effects[layer][i] = vec.Abs(effects[layer][i] * e.Value)
		}
	}
	all := slices.Concat(effects...)
	slices.Sort(all)
	dropped := all[len(all)-most-1]
	for layer, code := range codes {
		codes[layer] = code.Keep(func(entry int) bool { return effects[layer][entry] > dropped })
	}
}

// addSources adds the embeddings, and each layer's features and errors.
func (f *frozen) addSources(codes []*sae.Code) {
	embeddings := f.vectors("hook_embed")
	for position, token := range f.Tokens {
		f.Nodes = append(f.Nodes, Node{Kind: Embedding, Layer: -1, Position: position, Index: token, writes: embeddings.Row(position)})
	}
	var left []nn.Matrix // of each output, for the error
	for _, s := range f.Layers {
		left = append(left, nn.Vectors(f.at(s.Site).Clone()))
	}
	take := func(layer, position int, part []float32) {
		for written := range slices.Chunk(part, embeddings.Cols) {
			row := left[layer].Row(position)
			vec.Blend(row, 1, row, -1, written)
			layer++
		}
	}
	for layer, s := range f.Layers {
		x, code, constant := f.vectors(s.Input), codes[layer], nn.NewMatrix(len(f.Tokens), s.Width())
		if s.Skip.Rows > 0 {
			nn.MatMulAdd(left[layer], -1, x, s.Skip.T())
		}
		copy(constant.Row(0), left[layer].Row(0))
		for position := 1; position < len(f.Tokens); position++ {
			vec.Blend(constant.Row(position), code.Scale(position), s.DecoderBias, 0, s.DecoderBias)
			take(layer, position, constant.Row(position))
			for _, e := range code.Row(position) {
				i := int(e.Index)
				n := Node{Kind: Feature, Layer: layer, Position: position, Index: i, Value: e.Value, Bias: s.EncoderBias[i], writes: slices.Clone(s.Direction(i))}
				n.Input = n.Bias + float32(vec.InnerProduct(s.Encoder.Row(i), x.Row(position)))
				vec.Scale(n.writes, e.Value*code.Scale(position))
				take(layer, position, n.writes)
				f.Nodes = append(f.Nodes, n)
			}
			f.Nodes = append(f.Nodes, Node{Kind: Error, Layer: layer, Position: position, writes: left[layer].Row(position)})
		}
		f.constants = append(f.constants, matrix(constant, "position", "feature"))
	}
}

var errNotLinear = errors.New("with its attention patterns and norm scales held, this model is not linear between its MLPs, as when a hook edits the residual stream or attention's values")

// checkSums refuses a graph in which a node's edges and bias do not make its input. The two are computed apart.
func (f *frozen) checkSums() {
	const tolerance = 0.01 // of the size of the terms, which allows for a model that runs in bfloat16
	for to, edges := range f.Into {
		n := f.Nodes[to]
		sum, size := float64(n.Bias), float64(vec.Abs(n.Bias))
		for _, w := range edges {
			sum, size = sum+float64(w), size+float64(vec.Abs(w))
		}
		if edges != nil && !(math.Abs(sum-float64(n.Input)) <= tolerance*size+1e-6) {
			tensor.Failf("the edges into %s sum to %.4g, and its input is %.4g: %w", n, sum, n.Input, errNotLinear)
		}
	}
}
