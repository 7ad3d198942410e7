//go:build gpu

package cuda

import (
	"cmp"
	"slices"

	"loupe/internal/ceil"
	"loupe/nn/graph"
)

// deferred is a value of tokens that is not plain: a view of the node's buffer, whose heads may have
// yet to pass through a norm's Gain and then to be turned. The zero value stands for a plain one.
type deferred struct {
	view
	gain  *graph.Node
	turns turns
}

func (d deferred) pending() bool { return d.gain != nil || d.turns.at != null }

// vectorsAt is the plain view of a value of some shape.
func vectorsAt(at ptr, shape graph.Shape) view { return view{at: at, row: shape.Len(), head: shape.C} }

// viewOf gives a node's value as it stands.
func (c *chunk) viewOf(n *graph.Node) deferred {
	if d := c.deferred[n.ID]; d.at != null {
		return d
	}
	return deferred{view: vectorsAt(c.values[n.ID], n.Shape)}
}

// rowsOf gives it with nothing pending, and its heads end to end.
func (c *chunk) rowsOf(n *graph.Node) view {
	if d := c.viewOf(n); d.pending() || !n.Shape.Flat() && d.head != n.Shape.C {
		c.value(n)
	}
	return c.viewOf(n).view
}

// refer makes n's value a view of another node's buffer.
func (c *chunk) refer(n, other *graph.Node, d deferred) {
	c.values[n.ID], c.deferred[n.ID] = c.share(c.values[other.ID]), d
}

// output gives n a buffer, in bfloat16 if half is set.
func (c *chunk) output(n *graph.Node, half bool) view {
	out := vectorsAt(null, n.Shape)
	c.deferred[n.ID] = deferred{}
	if half {
		out.at, out.half = c.alloc(c.size(n)/2), true
		c.deferred[n.ID].view = out
	} else {
		out.at = c.room(n)
	}
	c.values[n.ID] = out.at
	return out
}

// settle gives n a buffer of its own. Its values are there once the moves have been made.
func (c *chunk) settle(n *graph.Node, half bool) {
	from, buffer := c.deferred[n.ID], c.values[n.ID]
	out := c.output(n, half)
	if n.Shape.Flat() && !from.pending() {
		c.activate(out, c.rows(n), n.Shape.C, activation{kind: identity}, from.view, view{})
		c.free(buffer)
	} else {
		c.moves = append(c.moves, move{from, out, n.Shape, c.rows(n), buffer, null})
	}
}

func (c *chunk) rows(n *graph.Node) int {
	_, rows, _ := c.extent(n)
	return rows
}

// move is Heads in kernels/sequence.cu. It holds a reference to the buffer that it reads.
type move struct {
	deferred
	out            view
	shape          graph.Shape
	rows           int
	buffer, places ptr
}

// moveSettings are what the moves of one launch share.
type moveSettings struct {
	rows, depth, pairs    int
	sign, epsilon, offset float32
}

// with adds a move's, unless they clash.
func (s moveSettings) with(m move) (_ moveSettings, ok bool) {
	own := moveSettings{m.rows, m.shape.C, cmp.Or(m.turns.pairs, s.pairs), cmp.Or(m.turns.sign, s.sign), s.epsilon, s.offset}
	if m.gain != nil {
		own.epsilon, own.offset = m.gain.In[0].In[1].Epsilon, m.gain.Factor
	}
	ok = s.rows == 0 || own.rows == s.rows && own.depth == s.depth && (s.pairs == 0 || own.pairs == s.pairs && own.sign == s.sign) &&
		(s.epsilon == 0 || own.epsilon == s.epsilon && own.offset == s.offset)
	return own, ok
}

// makeMoves launches those that wait, three at a time: a layer's queries, keys and values go together.
func (c *chunk) makeMoves() {
	const together, lanes = 3, 8
	for len(c.moves) > 0 {
		var shared moveSettings
		args, count, heads := make([]any, 0, 6*together+6), 0, 0
		for _, m := range c.moves[:min(together, len(c.moves))] {
			joined, ok := shared.with(m)
			if !ok {
				break
			}
			gain := null
			if m.gain != nil {
				gain = c.weights.of(m.gain.Weight)
			}
			shared, count, heads = joined, count+1, max(heads, m.shape.W, 1)
			args = append(args, m.out, m.view, max(m.shape.W, 1), gain, m.turns.at, m.places)
		}
		for range together - count {
			args = append(args, view{}, view{}, 0, null, null, null)
		}
		c.launch("move_heads", grid{x: ceil.Div(shared.rows*heads*lanes, threads), y: count},
			append(args, shared.rows, shared.depth, shared.pairs, shared.sign, shared.epsilon, shared.offset)...)
		for _, m := range c.moves[:count] {
			c.free(m.buffer)
		}
		c.moves = c.moves[count:]
	}
}

// turns has the cosines and sines of a Rotate node for each row. A sign of -1 turns back.
type turns struct {
	at    ptr
	pairs int
	sign  float32
	node  *graph.Node
}

// turnsOf finds them once for all the layers that turn alike.
func (c *chunk) turnsOf(n *graph.Node) turns {
	for _, t := range c.turns {
		if o := t.node; o.In[1] == n.In[1] && o.Factor == n.Factor && o.LongFrom == n.LongFrom && slices.Equal(o.Frequencies, n.Frequencies) && slices.Equal(o.Long, n.Long) {
			return t
		}
	}
	pairs, longFrom, ends := len(n.Frequencies), 0, null
	if n.Long != nil {
		longFrom, ends = n.LongFrom, c.ends()
	}
	t, count := turns{c.alloc(2 * c.rows(n) * pairs), pairs, 1, n}, c.rows(n)*pairs
	c.launch("turns", each(count), t.at, count, c.value(n.In[1]), constant(c.session, slices.Concat(n.Frequencies, n.Long)), pairs, ends, longFrom, cmp.Or(n.Factor, 1))
	c.turns = append(c.turns, t)
	return t
}
