package graph

import (
	"context"
	"slices"

	"loupe/internal/ceil"
	"loupe/internal/parallel"
	"loupe/nn/tensor"
)

// A run with no gradients and no hook functions is cut into shards of a few examples. One thread takes a shard
// through all the ops, and reuses the memory of values that are done with, which so stays in its cache.

// Computer is a back end that has quicker ways than the table for some lone nodes.
type Computer interface {
	// Compute gives n's value for a batch, from those of its inputs, in memory that it gets from room. It may decline by giving nil.
	Compute(n *Node, in []*tensor.Tensor, room func(values int) []float32) *tensor.Tensor
}

// shardSize is the fewest examples that repay fetching the weights and setting up each op. No thread count
// goes into it, as a result may depend on it in the last bits.
func (e *Executor) shardSize(n int) int {
	const opCost, most = 2048, 64 // in values
	fixed, each := 0, 1
	for _, node := range e.Graph.Nodes {
		fixed += opCost
		if node.Static {
			continue
		}
		for _, p := range node.Weights() {
			fixed += p.Len()
		}
		if node.Kind != General || node.Weight != nil {
			each += node.Shape.Len()
		}
	}
	return ceil.Div(n, ceil.Div(n, min(most, ceil.Div(fixed, each))))
}

func (e *Executor) runShards(ctx context.Context, job *Job) {
	size := e.shardSize(job.N)
	parallel.For(ceil.Div(job.N, size), func(i int) {
		v := e.newEvaluation(ctx, job, i*size, min(size, job.N-i*size))
		v.scratch, _ = e.scratch.Get().(*scratch)
		if v.scratch == nil {
			v.scratch = &scratch{lent: make([][][]float32, len(job.Sites)), holds: make([]bool, len(job.Sites))}
		}
		v.run(nil)
		for id := range v.values {
			v.scratch.reclaim(id)
		}
		clear(v.scratch.holds)
		e.scratch.Put(v.scratch)
	})
}

// scratch is the memory of one shard's values.
type scratch struct {
	free [][]float32
	// By node. One holds its inputs while its value may be a view of theirs, or a function of them that has not run.
	lent  [][][]float32
	holds []bool
}

// lend gives a node the free memory that was used last, if it is about the size.
func (s *scratch) lend(id, values int) (room []float32) {
	for i, free := range slices.Backward(s.free) {
		if values <= cap(free) && cap(free) <= 2*values {
			room, s.free = free[:values], slices.Delete(s.free, i, i+1)
			break
		}
	}
	if room == nil {
		room = tensor.AllocDirty(values)
	}
	s.lent[id] = append(s.lent[id], room)
	return room
}

func (s *scratch) reclaim(id int) {
	s.free, s.lent[id] = append(s.free, s.lent[id]...), s.lent[id][:0]
}

// settle runs the functions that n's value waits for, after which it needs its inputs no more.
func (v *evaluation) settle(n *Node) {
	if v.scratch != nil && v.values[n.ID].SettleIn(func(values int) []float32 { return v.scratch.lend(n.ID, values) }) {
		v.letGo(n)
	}
}

func (v *evaluation) letGo(n *Node) {
	if v.scratch.holds[n.ID] {
		v.scratch.holds[n.ID] = false
		v.release(n)
	}
}

// inScratch is byTable for a shard. Elementwise functions wait, to run as one loop, until another op or two of them read a result.
func (v *evaluation) inScratch(n *Node, in []*tensor.Tensor) {
	if _, elementwise := n.Op.(tensor.Function); !elementwise {
		for _, x := range n.In {
			v.settle(x)
		}
	}
	value := v.Backend.(Computer).Compute(n, in, func(values int) []float32 { return v.scratch.lend(n.ID, values) })
	v.scratch.holds[n.ID] = true
	own := value != nil
	if !own {
		value = n.lifted(n.lift, in, v.n)
	}
	v.values[n.ID] = value
	if own {
		v.letGo(n)
	} else if len(v.readers[n.ID]) > 1 || v.wanted(n) || len(v.job.Sites[n.ID].Edits) > 0 {
		v.settle(n)
	}
	v.finish(n, value)
}
