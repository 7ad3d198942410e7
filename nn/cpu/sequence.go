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
// any cache, so all tokens pass through a few nodes at a time, on all threads.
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
	// observed says that the job does something at a node.
	flows, observed []bool
	turns           []turns
	// readers counts the nodes yet to read a value. Elided nodes have none, as a
	// reader does their work. Thinned ones are computed only for the picked tokens.
	readers         []int
	elided, thinned []bool
	// halfReaders counts the readers that round a value to bfloat16. If there are no others, it is stored rounded.
	halfReaders []int
	rounded     []bool

	fusion fusion      // the one under way
	spent  [][]float32 // what it has borrowed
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
	s.observed = make([]bool, n)
	s.centred, s.halfReaders, s.rounded = make([][]float32, n), make([]int, n), make([]bool, n)
	defer s.store.close()
	if s.nodes, s.flows, err = e.graph.Schedule(job); err != nil {
		return err
	}
	s.plan()
	for rest := s.nodes; len(rest) > 0; {
		if err := ctx.Err(); err != nil {
			return err
		}
		done := s.compute(rest)
		for _, n := range rest[:done] {
			if err := s.finish(n); err != nil {
				return err
			}
		}
		rest = rest[done:]
	}
	if job.Loss != nil {
		job.Loss(0, job.N)
	}
	return s.backward(ctx)
}

// eachInput visits the nodes whose values computing n reads.
func (s *sequence) eachInput(n *graph.Node, visit func(*graph.Node)) {
	for i := 0; s.job.Sites[n.ID].Given == nil && i < len(n.In); i++ {
		if x := n.In[i]; s.elided[x.ID] {
			s.eachInput(x, visit)
		} else {
			visit(x)
		}
	}
}

// plan finds what can be fused or thinned, and when each value dies.
func (s *sequence) plan() {
	whole := make([]bool, len(s.values)) // some reader needs every token
	for _, n := range slices.Backward(s.nodes) {
		u := &s.job.Sites[n.ID]
		s.observed[n.ID] = u.Flags() != 0 || u.Hook != nil || s.Remembers(n)
		s.elided[n.ID] = n.Paired() && !s.observed[n.ID]
		s.thinned[n.ID] = s.Picked != nil && !n.Narrow && !whole[n.ID] && !s.observed[n.ID] && !s.flows[n.ID] && !n.Paired() && n.Kind != graph.Mix
		for _, in := range n.In {
			whole[in.ID] = whole[in.ID] || !s.thinned[n.ID] && (n.Kind != graph.Pick || s.flows[n.ID])
		}
	}
	for _, n := range s.nodes {
		s.eachInput(n, func(in *graph.Node) {
			if !s.elided[n.ID] {
				s.readers[in.ID]++
			}
			if s.flows[n.ID] && rereads(n, s.job.TrainsAt(n)) {
				s.readers[in.ID]++ // so it lasts to the end
			}
			if takesHalves(n) {
				s.halfReaders[in.ID]++
			}
		})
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

// width is how many floats hold one token's value of n.
func (s *sequence) width(n *graph.Node) int {
	if s.rounded[n.ID] {
		return n.Shape.Len() / 2
	}
	return s.Shape(n).Len()
}

// input is input i of n, with a row for each of n's.
func (s *sequence) input(n *graph.Node, i int) Matrix {
	in := n.In[i]
	x := MatrixOf(s.values[in.ID], s.rows(in), s.width(in))
	if x.Rows == s.rows(n) {
		return x
	}
	picked := NewMatrix(len(s.Picked), x.Cols)
	for i, row := range s.Picked {
		copy(picked.Row(i), x.Row(row))
	}
	return picked
}

// inBands shares the rows of m among the threads, a few at a time.
func inBands(m Matrix, visit func(top, bottom int)) {
	height := max(1, 16384/m.Cols)
	parallel.Evenly(ceil.Div(m.Rows, height), func(i int) { visit(i*height, min(m.Rows, (i+1)*height)) })
}

// eachRow calls visit, on all threads, for each row of m.
func eachRow(m Matrix, visit func(row int)) {
	inBands(m, func(top, bottom int) {
		for row := top; row < bottom; row++ {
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

// room gives n the memory for its value.
func (s *sequence) room(n *graph.Node) Matrix {
	x, size := s.job.Sites[n.ID].Keep, s.rows(n)*s.width(n)
	if x == nil {
		x = s.store.take(size)
	}
	s.values[n.ID] = x[:size]
	return MatrixOf(x, s.rows(n), s.width(n))
}

// compute finds the values of the first few nodes, before their edits, and says of how many.
func (s *sequence) compute(nodes []*graph.Node) int {
	switch n, u := nodes[0], &s.job.Sites[nodes[0].ID]; {
	case s.elided[n.ID]:
	case u.Given != nil && u.Keep == nil && u.Edits == nil && u.Hook == nil:
		s.values[n.ID] = s.matrix(n, u.Given).Data
	case u.Given != nil:
		copyRows(s.room(n), s.matrix(n, u.Given))
	case s.tokenwise(n):
		return s.fuse(nodes)
	case n.Kind == graph.Dense:
		s.engine.dense(s.room(n), s.input(n, 0), n.Weight, !n.InByOut, biasOf(n))
	case n.Kind == graph.Mixture:
		s.mix(n, s.room(n), s.input(n, 0), s.input(n, 1))
	default:
		s.attend(n, s.room(n))
	}
	return 1
}

// finish does what the job asks at a node that has been computed, and frees what has had its last reader.
func (s *sequence) finish(n *graph.Node) error {
	if s.elided[n.ID] {
		return nil
	} else if s.observed[n.ID] {
		if err := s.observe(n); err != nil {
			return err
		}
	}
	release := func(in *graph.Node) {
		s.readers[in.ID]--
		if s.readers[in.ID] == 0 {
			s.store.give(s.values[in.ID])
		}
	}
	s.readers[n.ID]++
	s.eachInput(n, release)
	release(n)
	return nil
}

func (s *sequence) observe(n *graph.Node) error {
	u, x := &s.job.Sites[n.ID], s.values[n.ID]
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
	s.lanes(kernel.Add, [4]Matrix{sum, sum, term})
	s.store.give(term.Data)
}

func (s *sequence) add(dst, x, y []float32) { s.set.Map(kernel.Add, [4][]float32{dst, x, y}) }
