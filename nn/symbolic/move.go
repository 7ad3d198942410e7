package symbolic

import (
	"fmt"
	"hash"
	"hash/fnv"

	"github.com/chewxy/hm"
	g "gorgonia.org/gorgonia"
	dense "gorgonia.org/tensor"
)

// moveOp is out[i] = in[from[i]], or else out[to[i]] += in[i]. It covers
// indexing, repeating and summing, and its gradient is itself with the lists swapped.
type moveOp struct {
	from, to []int32
	size     int
	compiler *compiler
	serial   int
}

func (c *compiler) move(x *g.Node, from, to []int32, size int) (*g.Node, error) {
	c.serial++
	return g.ApplyOp(&moveOp{from, to, size, c, c.serial}, x)
}

func (op *moveOp) Do(inputs ...g.Value) (g.Value, error) {
	in, out := inputs[0].Data().([]float64), make([]float64, op.size)
	for i, index := range op.from {
		out[i] = in[index]
	}
	for i, index := range op.to {
		out[index] += in[i]
	}
	return dense.New(dense.WithBacking(out)), nil
}

func (op *moveOp) SymDiff(inputs g.Nodes, _, grad *g.Node) (g.Nodes, error) {
	back, err := op.compiler.move(grad, op.to, op.from, inputs[0].Shape().TotalSize())
	return g.Nodes{back}, err
}

func (op *moveOp) Type() hm.Type {
	vector := g.TensorType{Dims: 1, Of: g.Float64}
	return hm.NewFnType(vector, vector)
}

func (op *moveOp) Hashcode() uint32 {
	h := fnv.New32a()
	op.WriteHash(h)
	return h.Sum32()
}

func (op *moveOp) InferShape(...g.DimSizer) (dense.Shape, error) { return dense.Shape{op.size}, nil }

func (op *moveOp) Arity() int            { return 1 }
func (op *moveOp) DiffWRT(int) []bool    { return []bool{true} }
func (op *moveOp) ReturnsPtr() bool      { return false }
func (op *moveOp) CallsExtern() bool     { return false }
func (op *moveOp) OverwritesInput() int  { return -1 }
func (op *moveOp) WriteHash(h hash.Hash) { fmt.Fprint(h, op) }
func (op *moveOp) String() string        { return fmt.Sprint("move ", op.serial) }
