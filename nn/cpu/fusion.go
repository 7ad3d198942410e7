package cpu

import (
	"slices"
	"sync"

	"loupe/internal/ceil"
	"loupe/internal/parallel"
	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
)

// A fusion is consecutive nodes that treat each token alone. A thread takes a tile of
// tokens and features through them all, so what only they read never leaves its cache.
// One that starts with a dense layer is cut both ways, and any other only between tokens.
type fusion struct {
	steps []step
	dense bool
	rows  int
}

// step is a node of a fusion.
type step struct {
	*graph.Node
	// out has all its rows, unless no later fusion reads it. If rounded is set, those are in bfloat16.
	out     Matrix
	rounded bool
	// An input is the result of the step that from numbers, or if that is -1, is in.
	from [2]int
	in   [2]Matrix
	// reads counts the later steps that read it.
	reads int
	// constant is a Gain's gains, or a Rotate's turns.
	constant Matrix
	panels   *panels
}

// tokenwise reports whether n can be a step.
func (s *sequence) tokenwise(n *graph.Node) bool {
	return s.job.Sites[n.ID].Given == nil && !n.Paired() && n.Kind != graph.Mix && n.Kind != graph.Mixture &&
		(n.Kind != graph.Dense || s.panelsOf(n) != nil)
}

// featurewise reports whether each feature of n depends only on that of its inputs.
func featurewise(n *graph.Node) bool {
	return n.Kind == graph.Copy || n.Kind == graph.Add || n.Kind == graph.Mul || n.Kind == graph.Activate || n.Kind == graph.Affine
}

func (f *fusion) index(n *graph.Node) int {
	for i := range f.steps {
		if f.steps[i].Node == n {
			return i
		}
	}
	return -1
}

// admits reports whether n can follow the steps so far.
func (s *sequence) admits(f *fusion, n *graph.Node) bool {
	if last := &s.job.Sites[f.steps[len(f.steps)-1].ID]; last.Edits != nil || last.Hook != nil || s.rows(n) != f.rows {
		return false
	} else if n.Kind == graph.Dense {
		return f.dense && f.index(n.In[0]) < 0 && s.tokenwise(n)
	}
	return s.tokenwise(n) && (!f.dense || featurewise(n)) && (n.Kind != graph.Rotate || f.index(n.In[1]) < 0)
}

// fuse computes the first node, and as many of the next as can go with it. It says how many that was.
func (s *sequence) fuse(nodes []*graph.Node) int {
	f := &s.fusion
	f.steps, f.dense, f.rows = f.steps[:0], nodes[0].Kind == graph.Dense, s.rows(nodes[0])
	for _, n := range nodes {
		if len(f.steps) > 0 && !s.admits(f, n) {
			break
		}
		s.addStep(f, n)
	}
	for i := range f.steps {
		s.place(&f.steps[i])
	}
	if f.dense {
		s.runDense(f)
	} else {
		s.runRows(f)
	}
	for _, buffer := range s.spent {
		s.store.give(buffer)
	}
	s.spent = s.spent[:0]
	return len(f.steps)
}

func (s *sequence) addStep(f *fusion, n *graph.Node) {
	t := step{Node: n}
	for i, in := range n.In {
		if t.from[i] = f.index(in); t.from[i] >= 0 {
			f.steps[t.from[i]].reads++
		} else if n.Kind != graph.Dense {
			t.in[i] = s.input(n, i)
		}
	}
	switch n.Kind {
	case graph.Dense:
		t.panels = s.panelsOf(n)
		t.in[0] = s.factor(f, n)
	case graph.Gain:
		t.constant = s.gains(n)
	case graph.Rotate:
		t.constant = s.turnsOf(n, t.in[1].Data)
	}
	f.steps = append(f.steps, t)
}

// factor is the input of a dense layer, in the type that it multiplies.
func (s *sequence) factor(f *fusion, n *graph.Node) Matrix {
	if !takesHalves(n) || s.rounded[n.In[0].ID] {
		return s.input(n, 0)
	}
	for i := range f.steps {
		if t := &f.steps[i]; t.In[0] == n.In[0] && takesHalves(t.Node) {
			return t.in[0]
		}
	}
	x := s.input(n, 0)
	s.spent = append(s.spent, s.store.take(x.Rows*x.Cols/2))
	return roundRows(s.set, s.spent[len(s.spent)-1], x)
}

// place gives a step memory, if anything but later steps will read it.
func (s *sequence) place(t *step) {
	later, observed := s.readers[t.ID]-t.reads, s.observed[t.ID]
	if later == 0 && !observed {
		return
	}
	t.rounded = !observed && later == s.halfReaders[t.ID] && t.Kind != graph.Dense
	s.rounded[t.ID] = t.rounded
	t.out = s.room(t.Node)
}

// tile is the memory that a thread keeps for the steps of one.
type tile struct {
	values []Matrix
	room   []scratch
	// fetched is the node and the first row of the last input to a dense layer. Other threads may have written it.
	fetched [2]int
}

var tiles = sync.Pool{New: func() any { return new(tile) }}

// runRows cuts a fusion into bands that stay in the first-level cache.
func (s *sequence) runRows(f *fusion) {
	widest := 1
	for i := range f.steps {
		widest = max(widest, f.steps[i].Shape.Len())
	}
	height := max(1, 4096/widest)
	parallel.Evenly(ceil.Div(f.rows, height), func(i int) {
		s.runTile(f, 0, i*height, min(f.rows, (i+1)*height), 0, 0)
	})
}

// runDense cuts the steps of each width alike. Threads that keep to their own tokens find them in their own caches.
func (s *sequence) runDense(f *fusion) {
	var widths []int
	height, cols := tileOf(s.set, f.rows)
	across := 0
	for i := range f.steps {
		if width := f.steps[i].Shape.Len(); !slices.Contains(widths, width) {
			widths, across = append(widths, width), across+ceil.Div(width, cols)
		}
	}
	parallel.Evenly(ceil.Div(f.rows, height)*across, func(i int) {
		top, left := i/across*height, i%across*cols
		for _, width := range widths {
			if left < width {
				s.runTile(f, width, top, min(f.rows, top+height), left, min(width, left+cols))
				return
			}
			left -= ceil.To(width, cols)
		}
	})
}

// runTile takes some rows through the steps: some features through those of one width or, if that is 0, all through all.
func (s *sequence) runTile(f *fusion, width, top, bottom, left, right int) {
	own := tiles.Get().(*tile)
	defer tiles.Put(own)
	for len(own.values) < len(f.steps) {
		own.values, own.room = append(own.values, Matrix{}), append(own.room, scratch{})
	}
	for i := range f.steps {
		t := &f.steps[i]
		if width == 0 {
			right = t.Shape.Len()
		} else if t.Shape.Len() != width {
			continue
		}
		var in [2]Matrix
		for k := range t.In {
			if t.from[k] >= 0 {
				in[k] = own.values[t.from[k]]
			} else if featurewise(t.Node) {
				in[k] = t.in[k].View(top, bottom, left, right)
			} else {
				in[k] = t.in[k].View(top, bottom, 0, t.in[k].Cols)
			}
		}
		out := t.out.View(top, bottom, left, right)
		if out.Data == nil || t.rounded {
			out = MatrixOf(own.room[i].floats(out.Rows*out.Cols), out.Rows, out.Cols)
		}
		if t.Kind == graph.Dense && own.fetched != [2]int{t.In[0].ID, top} {
			own.fetched = [2]int{t.In[0].ID, top}
			x := in[0]
			fetch(s.set, x.View(0, x.Rows/2, 0, x.Cols), x.View(x.Rows/2, x.Rows, 0, x.Cols))
		}
		s.forward(t, out, in[0], in[1], top, left)
		own.values[i] = out
		for row := 0; t.rounded && row < out.Rows; row++ {
			s.set.Round(t.out.Row(top + row)[left/2:], out.Row(row))
		}
	}
	clear(own.values)
}

// panelsOf gives those of a dense layer, unless it does better without.
func (s *sequence) panelsOf(n *graph.Node) *panels {
	if k, ok := n.Weight.Packed.(*packed); ok && k.transposed != n.InByOut {
		return k.panels
	} else if ok {
		return nil
	}
	if p, ready := s.engine.panelsOf(panelsKey{n.Weight, !n.InByOut}, s.rows(n)); ready {
		return p
	}
	return nil
}

// takesHalves reports whether n is a dense layer that rounds its input to bfloat16.
func takesHalves(n *graph.Node) bool {
	if n.Kind != graph.Dense {
		return false
	}
	k, ok := n.Weight.Packed.(*packed)
	return ok && k.format == kernel.BothBFloat16 && k.transposed != n.InByOut
}
