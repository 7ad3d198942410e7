package models

import (
	"fmt"
	"slices"

	"loupe/nn/checkpoint"
	"loupe/nn/cpu"
	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// storage says how each matrix is held. Any other weight is plain float32.
type storage map[*graph.Param]cpu.Packing

// plan keeps each matrix in the type that the files have it in, or with Options.BFloat16 in that.
// It refuses a model that would not fit, before any of it is read.
func (t *Transformer) plan(source *checkpoint.Source, o Options) (storage, error) {
	plan, bytes := storage{}, 0.0
	for _, n := range t.Graph.Nodes {
		for _, p := range n.Weights() {
			if len(p.Shape) != 2 {
				continue
			}
			format := map[string]kernel.Format{"BF16": kernel.BFloat16, "F16": kernel.Float16}[source.Type(t.stored(source, p.Name))]
			if o.BFloat16 {
				format = kernel.BothBFloat16
			}
			plan[p] = cpu.Packing{Format: format, InByOut: n.InByOut}
		}
	}
	for _, p := range t.Graph.Params {
		bytes += 4 * float64(p.Len()) / float64(plan[p].Format.Terms())
	}
	if err := tensor.Fits(bytes / 4); err != nil {
		if halved := float64(2*t.Graph.Len()) / 4; !o.BFloat16 && tensor.Fits(halved) == nil {
			return nil, fmt.Errorf(`the model %w; with precision = "bfloat16" it needs %.3g GB`, err, 4*halved/1e9)
		}
		return nil, fmt.Errorf("the model %w", err)
	}
	for p, how := range plan {
		how.KeepBack = tensor.Fits(bytes) == nil // so both copies take under half of what may be used
		plan[p] = how
	}
	return plan, nil
}

// fill reads one weight.
func (s storage) fill(p *graph.Param, read func(dst []float32, first int) error) error {
	if how, packed := s[p]; packed {
		return cpu.Pack(p, how, read)
	}
	p.Data = tensor.AllocDirty(p.Len())
	return read(p.Data, 0)
}

// Bytes is the memory that the weights take.
func (t *Transformer) Bytes() (n int) {
	for _, p := range t.Graph.Params {
		if n += 4 * len(p.Data); p.Packed != nil {
			n += p.Packed.Bytes()
		}
	}
	return n
}

// Precision is that of the products: "bfloat16" if it was asked for, until the weights are trained, and otherwise "float32".
func (t *Transformer) Precision() string {
	if t.rounded && slices.ContainsFunc(t.Graph.Params, func(p *graph.Param) bool { return p.Packed != nil }) {
		return "bfloat16"
	}
	return "float32"
}
