package nn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// variant is one run of a sweep. It resumes from the shared run at the first site
// that it changes and, as attention is causal, at the first token.
type variant struct {
	*textPass
	resumed, remembered []*graph.Node
}

func (r *textRun) variant(hooks []Hook) (v variant, err error) {
	request, own := *r.request, *r
	own.request = &request
	own.edits, own.funcs = maps.Clone(r.edits), maps.Clone(r.funcs)
	if err := own.attach(hooks, own.edit); err != nil {
		return v, err
	}
	fork, lengths := r.logits.ID, slices.Clone(r.lengths)
	// Shared scores or patterns that are edited or given may let a token read later ones.
	// A device gains more by running variants together, for which they need the same tokens.
	causal := r.executor.Device == nil && !r.text.Bidirectional && !slices.ContainsFunc(r.graph.Nodes, func(n *graph.Node) bool { return n.Paired() && (len(r.edits[n]) > 0 || r.given[n] != nil) })
	for i := 0; causal && len(r.At) > 0 && len(own.funcs) == 0 && i < len(lengths); i++ {
		lengths[i] -= r.at(i)
	}
	for n := range own.funcs {
		fork = min(fork, n.ID)
	}
	for n, edits := range own.edits {
		for _, e := range edits[len(r.edits[n]):] {
			fork = min(fork, n.ID)
			for i, end := range r.ends {
				if changed := r.changed(e, n, i); len(changed) > 0 {
					lengths[i] = max(lengths[i], end-changed[0])
				}
			}
		}
	}
	uses := r.outline(r.resumedAt())
	goals := slices.AppendSeq(slices.Clone(r.wanted), maps.Keys(own.funcs))
	candidates := append(r.frontier(uses, fork, goals), slices.DeleteFunc(slices.Clone(goals), func(n *graph.Node) bool { return n.ID > fork })...)
	for _, n := range slices.AppendSeq(candidates, maps.Keys(r.given)) {
		if !slices.Contains(v.resumed, n) && (n.ID <= fork || len(r.edits[n]) == 0) {
			v.resumed, uses[n.ID] = append(v.resumed, n), graph.Given
			own.edits[n] = own.edits[n][len(r.edits[n]):]
		}
	}
	own.given = maps.Clone(r.given)
	if slices.ContainsFunc(r.resumedAt(), func(n *graph.Node) bool { return !slices.Contains(v.resumed, n) }) {
		lengths = r.lengths
	}
	maps.DeleteFunc(own.given, func(n *graph.Node, _ *Tensor) bool { return slices.Contains(v.resumed, n) })
	for id, needed := range r.needed(uses, goals) {
		if n := r.graph.Nodes[id]; needed && n.Remembered && !slices.Equal(lengths, r.lengths) {
			v.remembered = append(v.remembered, n)
		}
	}
	slices.SortFunc(v.resumed, byID)
	v.textPass = own.pass(0, lengths)
	return v, nil
}

// job takes the earlier sites and tokens from the values of the shared pass.
func (v variant) job(shared *textPass, values, keep buffers) (*graph.Job, error) {
	job, err := pass{v.request, v.textPass}.prepare(keep)
	if err != nil {
		return nil, err
	}
	split := func(n *graph.Node, text int) (before, after tensor.Flat) {
		x := values[n.ID].Slice(shared.offset(n, text), shared.offset(n, text+1))
		cut := x.Len() - v.offset(n, text+1) + v.offset(n, text)
		return x.Slice(0, cut), x.From(cut)
	}
	for _, n := range v.resumed {
		given := values[n.ID]
		if v.Size(n) < given.Len() {
			given = tensor.NewFlat(given.Device(), v.Size(n))
			for text := range v.Ends {
				_, after := split(n, text)
				given.From(v.offset(n, text)).Write(after)
			}
		}
		job.Sites[n.ID].Set(graph.Given, given)
	}
	if v.remembered != nil {
		texts := *job.Texts
		texts.KVCache, job.Texts = make([][][]float32, len(keep)), &texts
	}
	for _, n := range v.remembered {
		for text := range v.Ends {
			before, _ := split(n, text)
			job.Texts.KVCache[n.ID] = append(job.Texts.KVCache[n.ID], slices.Clip(before.Floats()))
		}
	}
	return job, nil
}

func (p *textPass) sweep(ctx context.Context, hooks [][]Hook, progress func(float64)) (_ []*Result, err error) {
	r, m := p.textRun, p.Model
	if r.KVCache != nil {
		return nil, errors.New("a sweep cannot continue a past")
	}
	var picked *graph.Node
	if r.lone() && !r.NoOutputs {
		picked = m.graph.Nodes[slices.IndexFunc(m.graph.Nodes, func(n *graph.Node) bool { return n.Narrow })]
		r.wanted[len(r.wanted)-1] = picked
	}
	variants, saved := make([]variant, len(hooks)), map[*graph.Node]bool{}
	failures := make([]error, len(hooks))
	Parallel(len(hooks), func(i int) { variants[i], failures[i] = r.variant(hooks[i]) })
	if err := cmp.Or(failures...); err != nil {
		return nil, err
	}
	for _, v := range variants {
		for _, n := range slices.Concat(v.resumed, v.remembered) {
			saved[n] = true
		}
	}
	r.funcs = nil // each variant calls them
	shared := pass{r.request, p}
	values, err := shared.allocateFrom(slices.Collect(maps.Keys(saved)), 0)
	if err == nil {
		err = shared.execute(ctx, values)
	}
	if err != nil {
		return nil, err
	}
	var results []*Result
	var rows []tensor.Flat // of picked
	least := tensor.FewValues
	if picked != nil && len(r.wanted) == 1 { // they only wait for the unembedding
		least = 0
	}
	for len(results) < len(variants) {
		next := nextStack(variants[len(results):])
		own := pass{next[0].request, next[0].textPass}
		if err := own.fits(r.wanted, len(variants)-len(results)); err != nil {
			return nil, err
		}
		keep, err := own.allocateCopies(r.wanted, len(next), least)
		if err == nil {
			err = next.run(ctx, p, values, keep)
		}
		if err != nil {
			return nil, err
		}
		if picked != nil {
			rows, own.request = append(rows, keep[picked.ID]), new(*own.request)
			own.NoOutputs = true
		}
		for i := range next {
			results = append(results, own.resultOf(func(n *graph.Node) *Tensor { return own.wrap(n, share(keep[n.ID], i, len(next)), true) }))
		}
		progress(float64(len(results)) / float64(len(variants)))
	}
	if picked == nil {
		return results, nil
	}
	logits, err := m.unembed(ctx, picked, rows)
	if err != nil {
		return nil, fmt.Errorf("the logits of %d variants: %w", len(results), err)
	}
	for i, result := range results {
		result.Logits = p.wrap(m.logits, share(logits, i, len(results)), true)
		result.Outputs = map[string]*Tensor{"logits": result.Logits}
	}
	return results, nil
}

// share gives one of so many equal parts.
func share(x tensor.Flat, i, parts int) tensor.Flat {
	size := x.Len() / parts
	return x.Slice(i*size, (i+1)*size)
}

// unembed finds every variant's logits from its picked rows, in one job: for so
// few rows each, fetching the largest weights would take most of the time.
func (m *Model) unembed(ctx context.Context, picked *graph.Node, parts []tensor.Flat) (tensor.Flat, error) {
	job := &graph.Job{Sites: make([]graph.Use, len(m.graph.Nodes))}
	for _, part := range parts {
		job.N += part.Len() / picked.Shape.C
	}
	job.Texts = &graph.Texts{Starts: []int{0, job.N}, Ends: []int{job.N}, Keys: job.N}
	device, size := m.executor.Device, job.N*m.logits.Shape.C
	return tensor.Try(func() tensor.Flat {
		if err := tensor.Fits(float64(size)); err != nil {
			tensor.Failf("that %w", err)
		} else if device != nil && (size < tensor.FewValues || !device.Holds(size)) {
			device = nil
		}
		rows, logits, filled := tensor.NewFlat(parts[0].Device(), job.N*picked.Shape.C), tensor.NewFlat(device, size), 0
		for _, part := range parts {
			rows.From(filled).Write(part)
			filled += part.Len()
		}
		job.Sites[picked.ID].Set(graph.Given, rows)
		job.Sites[m.logits.ID].Set(graph.Kept, logits)
		return tensor.Must(logits, m.executor.Run(ctx, job))
	})
}
