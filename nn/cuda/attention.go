//go:build gpu

package cuda

import (
	"cmp"
	"math/bits"
	"slices"
	"strconv"

	"loupe/nn/graph"
)

// deepestHead is the most features that the kernels of attention take in a head.
const deepestHead = 256

// attention is a layer of it, as kernels/attention.h sees one.
type attention struct {
	*chunk
	graph.Settings
	heads, share, depth int
	// rounded has its products in bfloat16.
	rounded bool
}

// attentionAt describes that of a Scores or a Mix node, which multiplies exactly.
func (c *chunk) attentionAt(n *graph.Node) attention {
	keys := n.In[1].Shape
	return attention{chunk: c, Settings: n.Settings, heads: n.Shape.W, share: n.Shape.W / keys.W, depth: keys.C}
}

// fusedAt is that from a Scores node to its Mix.
func (c *chunk) fusedAt(scores *graph.Node) attention {
	a := c.attentionAt(scores)
	a.rounded = c.weights.rounded && a.depth%viewAlignment == 0
	return a
}

// task is Task there.
type task struct{ start, count, base, end, first int32 }

// taskKey is how a block's lines are cut: so many at a time, of queries that share a key head, or if share is 0 of keys.
type taskKey struct{ lines, share int }

type taskList struct {
	at    ptr
	count int
}

// tasks lists the longest first, so that none is left to run alone.
func (c *chunk) tasks(key taskKey) taskList {
	if list, made := c.taskLists[key]; made {
		return list
	}
	var all []task
	for text, end := range c.texts.Ends {
		start, count := c.texts.Starts[text], c.texts.Starts[text+1]-c.texts.Starts[text]
		for first := 0; first < cmp.Or(count*key.share, end); first += key.lines {
			all = append(all, task{int32(start), int32(count), int32(c.bases[text]), int32(end), int32(first)})
		}
	}
	if key.share > 0 {
		slices.SortStableFunc(all, func(a, b task) int { return cmp.Compare(b.first, a.first) })
	}
	c.taskLists[key] = taskList{constant(c.session, all), len(all)}
	return c.taskLists[key]
}

// run launches a kernel that holds so many tiles of its own lines, and of the other side's.
func (a attention) run(kernel string, byKeys bool, own, other int, args ...any) {
	depth, terms, step := a.paddedDepth(), 3, 32
	kernel += strconv.Itoa(depth)
	if a.rounded {
		kernel, terms, step = kernel+"_bf16", 1, 64
	}
	if depth > 128 {
		step /= 2
	}
	floats, lines := func(lines int) int { return (own*lines + other*step) * (terms*depth + 8) / 2 }, 64
	for 4*floats(lines) > a.shared {
		lines /= 2
	}
	list := a.tasks(taskKey{lines, a.share * bit(!byKeys)})
	a.launch(kernel, grid{x: list.count, y: a.heads / a.share, threads: 2 * lines, shared: floats(lines)}, append(a.rule(list), args...)...)
}

func (a attention) paddedDepth() int { return max(64, 1<<bits.Len(uint(a.depth-1))) }

// rule gives the first arguments of every kernel.
func (a attention) rule(list taskList) []any {
	return []any{list.at, a.heads, a.share, a.depth, cmp.Or(a.Window, 1<<30), a.Bidirectional, a.Factor, a.Cap}
}

// decode is for one query in each text. See kernels/decode.cu.
func (a attention) decode(out, q, k, v view) {
	const block, teams = 512, 32
	kernel, list := "decode"+strconv.Itoa(a.paddedDepth()), a.tasks(taskKey{1, 1})
	if k.half {
		kernel += "_bf16"
	}
	a.launch(kernel, grid{x: list.count, y: a.heads, threads: block, shared: teams * (a.depth + 6)}, append(a.rule(list), out, q, k, v)...)
}

// operand gives a node's vectors in a type that the kernels take. They are there once the moves have been made.
func (a attention) operand(n *graph.Node) view {
	if d := a.deferred[n.ID]; d.pending() || d.half && !a.rounded {
		a.settle(n, a.rounded && !a.flows[n.ID])
	}
	return a.viewOf(n).view
}

// keys is operand for keys or values, each text's after its past. The caller frees the buffer.
func (a attention) keys(n *graph.Node) (_ view, buffer ptr) {
	switch {
	case !a.texts.Remembers(n):
		return a.operand(n), null
	case a.past == nil:
		all := a.afterCached(n)
		return vectorsAt(all, n.Shape), all
	}
	held := a.past.of(n)
	if held.half && !a.rounded {
		a.makeMoves()
		all := a.converted(held, a.past.rows(), held.row, false).at
		return vectorsAt(all, n.Shape), all
	}
	return held, null
}

// attend does the steps from Scores to Mix in one launch, if nobody observes what lies between.
func (c *chunk) attend(steps []graph.Step) int {
	if !begins(steps, graph.Scores, graph.Softmax, graph.Mix) {
		return 0
	}
	scores, pattern, mixed := steps[0].Out, steps[1].Out, steps[2].Out
	if !c.feedsOnly(scores, pattern) || !c.feedsOnly(pattern, mixed) || scores.In[1].Shape != mixed.In[1].Shape {
		return 0
	}
	a := c.fusedAt(scores)
	q := a.operand(scores.In[0])
	k, keyBuffer := a.keys(scores.In[1])
	v, valueBuffer := a.keys(mixed.In[1])
	c.makeMoves()
	if c.flows[mixed.ID] {
		c.saved[mixed.ID] = c.alloc(4 * c.n * a.heads)
	}
	out := c.output(mixed, a.rounded && c.onlyRounded(mixed))
	if c.n == len(c.texts.Ends) && !c.flows[mixed.ID] && a.depth%4 == 0 && k.half == v.half {
		a.decode(out, q, k, v)
	} else {
		a.run("attend", false, 1, 2, out, q, k, v, c.saved[mixed.ID])
	}
	c.free(keyBuffer, valueBuffer)
	return 3
}

// The passes of attendBack.
const (
	alongPass = iota
	queryPass
	keyPass
	valuePass
)

// attendBack takes the gradient of such a Mix straight to the queries, keys and values.
func (c *chunk) attendBack(mixed *graph.Node, grad ptr) {
	scores := mixed.In[0].In[0]
	a, in := c.fusedAt(scores), []*graph.Node{scores.In[0], scores.In[1], mixed.In[1]}
	q, k, v := a.operand(in[0]), a.operand(in[1]), a.operand(in[2])
	c.makeMoves()
	pass := func(which int, out view) {
		a.run("attend_back", which >= keyPass, 2, 2, out, q, k, v, vectorsAt(grad, mixed.Shape), c.saved[mixed.ID], which)
	}
	if c.flows[in[0].ID] || c.flows[in[1].ID] {
		pass(alongPass, view{})
	}
	for i, n := range in {
		c.give(n, func() ptr {
			out := c.alloc(c.size(n))
			pass(queryPass+i, vectorsAt(out, n.Shape))
			return out
		})
	}
}
