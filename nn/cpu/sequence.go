package cpu

import (
	"context"
	"slices"
	"sync/atomic"

	"loupe/internal/ceil"
	"loupe/internal/parallel"
	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// sequence is a job on texts in progress. Its weights are too many to stay in
// any cache, so all tokens pass through one node at a time, on all threads.
type sequence struct {
	*graph.Texts
	engine *Engine
	set    kernel.Set
	job    *graph.Job
	nodes  []*graph.Node
	store  *store
	// By node ID. raw is a value before its edits, if the backward pass needs that.
	values, raw, grads [][]float32
	centred            [][]float32 // of observed scores: see uncentre
	flows              []bool
	turns              []turns
	// readers counts the nodes yet to read a value. Elided nodes have none, as a
	// reader does their work. Thinned ones are computed only for the picked tokens.
	readers         []int
	elided, thinned []bool
}

// store lends buffers, and keeps them for the next job.
type store struct {
	free [][]float32
	lent map[*float32][]float32
}

// idle is the last job's store. A sync.Pool would lose it to the collections that
// large results cause, and fresh pages cost a tenth of a run.
var idle atomic.Pointer[store]

func openStore() *store {
	if s := idle.Swap(nil); s != nil {
		return s
	}
	return &store{lent: map[*float32][]float32{}}
}

// take gives n values that are not cleared.
func (s *store) take(n int) []float32 {
	best := -1
	for i, b := range slices.Backward(s.free) { // the last returned is likeliest to be in cache
		if len(b) >= n && len(b) <= 2*n+1024 && (best < 0 || len(b) < len(s.free[best])) {
			best = i
		}
	}
	var b []float32
	if best < 0 {
		b = tensor.AllocDirty(n)
	} else {
		b = s.free[best]
		s.free = slices.Delete(s.free, best, best+1)
	}
	s.lent[&b[0]] = b
	return b[:n]
}

// give takes a buffer back, if it was lent.
func (s *store) give(x []float32) {
	if len(x) > 0 && s.lent[&x[0]] != nil {
		s.free = append(s.free, s.lent[&x[0]])
		delete(s.lent, &x[0])
	}
}

// close keeps the buffers used last, up to 1.5 GiB.
func (s *store) close() {
	for _, b := range s.lent {
		s.free = append(s.free, b)
	}
	clear(s.lent)
	from := len(s.free)
	for room := 3 << 27; from > max(0, len(s.free)-1024) && len(s.free[from-1]) <= room; from-- {
		room -= len(s.free[from-1])
	}
	s.free = slices.Delete(s.free, 0, from)
	idle.Store(s)
}

func (e *Engine) runTexts(ctx context.Context, job *graph.Job) (err error) {
	n := len(e.graph.Nodes)
	s := &sequence{Texts: job.Texts, engine: e, set: e.set, job: job, store: openStore(), readers: make([]int, n),
		values: make([][]float32, n), raw: make([][]float32, n), grads: make([][]float32, n), elided: make([]bool, n), thinned: make([]bool, n)}
	s.centred = make([][]float32, n)
	defer s.store.close()
	if s.nodes, s.flows, err = e.graph.Schedule(job); err != nil {
		return err
	}
	s.plan()
	for _, n := range s.nodes {
		if err := ctx.Err(); err != nil {
			return err
		} else if s.elided[n.ID] {
			continue
		} else if err := s.compute(n); err != nil {
			return err
		}
	}
	if job.Loss != nil {
		job.Loss(0, job.N)
	}
	return s.backward(ctx)
}

// observed reports whether the job does anything at n.
func (s *sequence) observed(n *graph.Node) bool {
	return s.job.Sites[n.ID].Flags() != 0 || s.job.Sites[n.ID].Hook != nil || s.Remembers(n)
}

// inputs lists the nodes whose values computing n reads.
func (s *sequence) inputs(n *graph.Node) (in []*graph.Node) {
	for i := 0; s.job.Sites[n.ID].Given == nil && i < len(n.In); i++ {
		if x := n.In[i]; s.elided[x.ID] {
			in = append(in, s.inputs(x)...)
		} else {
			in = append(in, x)
		}
	}
	return in
}

// plan finds what can be fused or thinned, and when each value dies.
func (s *sequence) plan() {
	whole := make([]bool, len(s.values)) // some reader needs every token
	for _, n := range slices.Backward(s.nodes) {
		s.elided[n.ID] = n.Paired() && !s.observed(n)
		s.thinned[n.ID] = s.Picked != nil && !n.Narrow && !whole[n.ID] && !s.observed(n) && !s.flows[n.ID] && !n.Paired() && n.Kind != graph.Mix
		for _, in := range n.In {
			whole[in.ID] = whole[in.ID] || !s.thinned[n.ID] && (n.Kind != graph.Pick || s.flows[n.ID])
		}
	}
	for _, n := range s.nodes {
		for _, in := range s.inputs(n) {
			if !s.elided[n.ID] {
				s.readers[in.ID]++
			}
			if s.flows[n.ID] && rereads(n, s.job.TrainsAt(n)) {
				s.readers[in.ID]++ // so it lasts to the end
			}
		}
	}
}

// rows is how many tokens n is computed for.
func (s *sequence) rows(n *graph.Node) int {
	if s.thinned[n.ID] {
		return len(s.Picked)
	}
	return s.Rows(n)
}

func (s *sequence) matrix(n *graph.Node, data []float32) Matrix {
	return MatrixOf(data, s.rows(n), s.Shape(n).Len())
}

// input is input i of n, with a row for each of n's.
func (s *sequence) input(n *graph.Node, i int) Matrix {
	x := s.matrix(n.In[i], s.values[n.In[i].ID])
	if x.Rows == s.rows(n) {
		return x
	}
	picked := NewMatrix(len(s.Picked), x.Cols)
	for i, row := range s.Picked {
		copy(picked.Row(i), x.Row(row))
	}
	return picked
}

// eachRow calls visit, on all threads, for each row of m.
func eachRow(m Matrix, visit func(row int)) {
	step := max(1, 16384/m.Cols)
	parallel.For(ceil.Div(m.Rows, step), func(i int) {
		for row := i * step; row < min(m.Rows, (i+1)*step); row++ {
			visit(row)
		}
	})
}

func copyRows(dst, src Matrix) { eachRow(dst, func(row int) { copy(dst.Row(row), src.Row(row)) }) }

// examples presents a value for editing.
func (s *sequence) examples(n *graph.Node, x []float32) examples {
	shape := s.Shape(n)
	return examples{data: x, n: s.rows(n), frame: shape.Len(), pixel: shape.C, channels: shape.C}
}

func (s *sequence) compute(n *graph.Node) error {
	u, size := &s.job.Sites[n.ID], s.rows(n)*s.Shape(n).Len()
	x := u.Keep
	if x == nil && u.Given != nil && u.Edits == nil && u.Hook == nil {
		x = u.Given
	} else if x == nil {
		x = s.store.take(size)
	}
	x = x[:size]
	if u.Given == nil {
		s.forward(n, s.matrix(n, x))
	} else if &x[0] != &u.Given[0] {
		copyRows(s.matrix(n, x), s.matrix(n, u.Given))
	}
	s.values[n.ID] = x
	if s.flows[n.ID] && u.Flags()&graph.Curved != 0 {
		s.raw[n.ID] = slices.Clone(x)
	}
	s.examples(n, x).edit(u.Edits)
	if u.Hook != nil {
		if err := u.Hook(x); err != nil {
			return err
		}
	}
	if s.Remembers(n) {
		s.Remember(n, x)
	}
	s.readers[n.ID]++
	for _, in := range append(s.inputs(n), n) {
		s.readers[in.ID]--
		if s.readers[in.ID] == 0 {
			s.store.give(s.values[in.ID])
		}
	}
	return nil
}

func (s *sequence) backward(ctx context.Context) error {
	for _, w := range s.job.Weights {
		clear(w)
	}
	for _, n := range slices.Backward(s.nodes) {
		u := &s.job.Sites[n.ID]
		if u.Seed != nil && s.flows[n.ID] {
			s.contribute(n, func(into Matrix) { copyRows(into, s.matrix(n, u.Seed)) })
		}
		grad := s.grads[n.ID]
		if err := ctx.Err(); err != nil {
			return err
		} else if grad == nil {
			clear(u.Grad)
			continue
		} else if u.Grad != nil {
			copyRows(s.matrix(n, u.Grad), s.matrix(n, grad))
		}
		if u.Given == nil {
			s.examples(n, grad).editBack(u.Edits, s.examples(n, s.raw[n.ID]))
			s.back(n, s.matrix(n, grad))
		}
		s.store.give(grad)
	}
	return nil
}

// contribute has fill write all of a term of n's gradient, if that is wanted.
func (s *sequence) contribute(n *graph.Node, fill func(into Matrix)) {
	if !s.flows[n.ID] {
		return
	}
	term := s.matrix(n, s.store.take(s.Size(n)))
	fill(term)
	if s.grads[n.ID] == nil {
		s.grads[n.ID] = term.Data
		return
	}
	sum := s.matrix(n, s.grads[n.ID])
	eachRow(sum, func(row int) { s.add(sum.Row(row), sum.Row(row), term.Row(row)) })
	s.store.give(term.Data)
}

func (s *sequence) add(dst, x, y []float32) { s.set.Map(kernel.Add, [4][]float32{dst, x, y}) }
