package nn

import (
	"context"
	"slices"

	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// stack is variants of a sweep that resume at the same sites. A device runs them as one job, each after the
// last, as one alone would leave most of it idle.
type stack []variant

// nextStack gives as many of the first variants as go together.
func nextStack(variants []variant) stack {
	first, count := variants[0], 1
	for count < len(variants) && first.executor.Device != nil && len(first.funcs)+len(variants[count].funcs) == 0 &&
		(count+1)*first.Starts[len(first.Ends)] <= deviceTokens && slices.Equal(variants[count].resumed, first.resumed) {
		count++
	}
	return variants[:count]
}

// run fills keep, which has the values of each in turn.
func (s stack) run(ctx context.Context, shared *textPass, values, keep buffers) error {
	job, err := s[0].job(shared, values, keep)
	if err != nil {
		return err
	}
	if len(s) > 1 {
		if _, err := tensor.Try(func() any { s.widen(job); return nil }); err != nil {
			return err
		}
	}
	return s[0].executor.Run(ctx, job)
}

// widen turns the first one's job into that of them all.
func (s stack) widen(job *graph.Job) {
	one, all := job.Texts, &graph.Texts{Starts: []int{0}, Ends: slices.Repeat(job.Texts.Ends, len(s)), Keys: job.Texts.Keys}
	for i := range s {
		for _, start := range one.Starts[1:] {
			all.Starts = append(all.Starts, i*job.N+start)
		}
		for _, row := range one.Picked {
			all.Picked = append(all.Picked, i*job.N+row)
		}
	}
	job.N, job.Texts = len(s)*job.N, all
	for id := range job.Sites {
		u := &job.Sites[id]
		u.Edits = nil
		if u.Has(graph.Given) {
			given := u.Values(graph.Given).Slice(0, one.Size(s[0].graph.Nodes[id]))
			copies := tensor.NewFlat(given.Device(), len(s)*given.Len())
			copies.Shaped(batched(len(s), tensor.Shape{}.With("values", given.Len()))).Write(given.Vector("values"))
			u.Set(graph.Given, copies)
		}
	}
	for i, v := range s {
		for n, edits := range v.edits {
			for _, e := range edits {
				for _, lowered := range v.lower(e, n) {
					offsets := slices.Repeat([]int{-1}, all.Rows(n))
					copy(offsets[i*one.Rows(n):], lowered.Offsets)
					lowered.Offsets = offsets
					job.Sites[n.ID].Edits = append(job.Sites[n.ID].Edits, lowered)
				}
			}
		}
	}
}
