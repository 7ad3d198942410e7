package circuits

import (
	"context"
	"slices"

	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/nn/models"
	"loupe/nn/ops"
	"loupe/nn/tensor"
	"loupe/stats"
)

// places lists the tokens of some texts among the positions of a batch that is padded to the longest.
func places(texts [][]int) (kept []int, longest int) {
	for _, text := range texts {
		longest = max(longest, len(text))
	}
	for i, text := range texts {
		for at := range text {
			kept = append(kept, i*longest+at)
		}
	}
	return kept, longest
}

// PatchPaths gives the change in the metric when the receivers read one sender's output from the baseline, for each
// sender. Only the direct edges are patched, and all that follows the receivers is computed again. Biases is nil.
func PatchPaths(ctx context.Context, m *nn.Model, t Task, receivers []string, progress func(done, total int)) Parts {
	w, heads, width := wire(m), map[int][]int{}, m.Transformer().Width
	for _, name := range receivers {
		p, head := w.receivers()(name)
		heads[p] = append(heads[p], head)
	}
	tokens, in, o := t.tokens(), nn.Tokens(t.Texts), nn.RunOptions{At: t.At}
	plain, c := t.score(tensor.Must(m.Run(ctx, in, o))), w.between(w.writes(ctx, t.Baseline), w.writes(ctx, t.Texts))
	kept, longest := places(t.Texts)
	effects := slices.Repeat([]*Tensor{tensor.Full(tensor.ShapeOf(plain), 0)}, len(w.senders))
	group := m.Transformer().Heads + 1
	for first := 0; first < len(w.senders); first += group {
		var variants [][]nn.Hook
		for sender := first; sender < min(first+group, len(w.senders)); sender++ {
			change := tensor.New([]string{"batch", "position", "feature"}, []int{len(t.Texts), longest, width})
			for row := range tokens {
				copy(change.Floats()[kept[row]*width:][:width], c.Row(sender)[row*width:])
			}
			var hooks []nn.Hook
			for i, p := range w.ports {
				if heads[i] != nil && sender < p.reach && p.letter != "" {
					hooks = append(hooks, nn.Hook{Site: p.site, Edit: nn.Add(change, nn.Where{"head": heads[i]})})
				} else if heads[i] != nil && sender < p.reach {
					hooks = append(hooks, nn.Hook{Site: p.site, Edit: nn.Add(change, nil)})
				}
			}
			if hooks != nil { // which is so of the first senders only
				variants = append(variants, hooks)
			}
		}
		for i, r := range tensor.Must(m.Sweep(ctx, in, o, variants, nil)) {
			effects[first+i] = tensor.Sub.Of(t.score(r), plain)
		}
		progress(first, len(w.senders))
	}
	var byLayer, mlps []*Tensor
	for layer := range slices.Chunk(effects[1:], group) {
		byLayer, mlps = append(byLayer, stack("head", layer[:group-1])), append(mlps, layer[group-1])
	}
	return Parts{Embedding: effects[0], Heads: stack("layer", byLayer), MLPs: stack("layer", mlps)}
}

// masks has a matrix for each port, of its heads by the senders before it, with 1 for an edge of the circuit.
func (w wiring) masks(circuit []Edge) []nn.Matrix {
	masks, find, senders := make([]nn.Matrix, len(w.ports)), w.receivers(), map[string]int{}
	for i, p := range w.ports {
		masks[i] = nn.NewMatrix(len(p.names), p.reach)
	}
	for i, name := range w.senders {
		senders[name] = i
	}
	for _, e := range circuit {
		p, head := find(e.To)
		sender, found := senders[e.From]
		if !found || sender >= w.ports[p].reach {
			tensor.Failf("there is no edge from %.40q to %.40q", e.From, e.To)
		}
		masks[p].Row(head)[sender] = 1
	}
	return masks
}

// RunCircuit runs the texts with every edge outside a circuit patched from the baseline.
func RunCircuit(ctx context.Context, m *nn.Model, t Task, circuit []Edge) *nn.Result {
	w, tokens := wire(m), t.tokens()
	masks, c, own := w.masks(circuit), w.newChanges(tokens), map[string]*Tensor{}
	baseline := w.writes(ctx, t.Baseline, "blocks.*.hook_resid_*")
	kept, _ := places(t.Texts)
	var hooks []nn.Hook
	watch := func(site string, then func()) {
		hooks = append(hooks, nn.Hook{Site: site, Func: func(_ string, x *Tensor) (*Tensor, error) {
			own[site] = tensor.Must(ops.Merge(x.Unmarked(), "row", "batch", "position").Take("row", kept)).Clone()
			then()
			return nil, nil
		}})
	}
	watch(embedding, func() { c.put(0, tensor.Sub.Of(own[embedding], baseline[embedding])) })
	for layer, writer := range w.writers {
		last := func() { c.putHeads(layer, own, baseline) }
		if writer.Scale != "" {
			watch(writer.Scale, last)
			last = func() {}
		}
		watch(models.Site(layer, "attn.hook_z"), last)
		watch(models.Site(layer, "hook_mlp_out"), func() { c.putMLP(layer, own, baseline) })
	}
	for i, p := range w.ports {
		hooks = append(hooks, nn.Hook{Site: p.projected(), Func: func(string, *Tensor) (*Tensor, error) {
			x := tensor.New([]string{"head", "row", "feature"}, []int{len(p.names), tokens, c.Cols / tokens})
			nn.MatMul(nn.MatrixOf(x.Floats(), len(p.names), c.Cols), masks[i], c.View(0, p.reach, 0, c.Cols))
			x = tensor.Add.Of(x, baseline[w.source(p)])
			if p.letter == "" {
				return x.Select("head", 0)
			}
			return rename(m.Transformer().Reader(p.layer, p.letter).Read(x), "inner", "feature").Permute("row", "head", "feature")
		}})
	}
	return tensor.Must(m.Run(ctx, nn.Tokens(t.Texts), nn.RunOptions{Hooks: hooks, At: t.At}))
}

// source is the site of the residual stream that a port reads.
func (w wiring) source(p port) string {
	switch middle := models.Site(p.layer, "hook_resid_mid"); {
	case p.layer == len(w.writers):
		return p.site
	case p.letter == "" && w.Transformer().At(middle) != nil:
		return middle
	}
	return models.Site(p.layer, "hook_resid_pre")
}

// Faithfulness is the share of the metric's gap between the baseline and the texts that a circuit keeps, with an interval over the texts.
func Faithfulness(ctx context.Context, m *nn.Model, t Task, circuit []Edge, seed uint64) stats.Estimate {
	floor := t.score(tensor.Must(m.Run(ctx, nn.Tokens(t.Baseline), nn.RunOptions{At: t.At})))
	if floor.Len() != len(t.Texts) {
		tensor.Failf("the metric has the shape %s, and must give one value for each text", floor.Describe())
	}
	gap := func(r *nn.Result) (gaps []float64) {
		for _, v := range tensor.Sub.Of(t.score(r), floor).Floats() {
			gaps = append(gaps, float64(v))
		}
		return gaps
	}
	whole := gap(tensor.Must(m.Run(ctx, nn.Tokens(t.Texts), nn.RunOptions{At: t.At})))
	share := stats.Ratio(gap(RunCircuit(ctx, m, t, circuit)), whole, seeded.Named(seed, "faithfulness", 0))
	if !stats.Finite(share.Value) {
		tensor.Failf("the metric is the same on the texts as on the baseline, so there is nothing for a circuit to keep")
	}
	return share
}
