package sae

import (
	"cmp"
	"fmt"

	"loupe/nn"
	"loupe/nn/models"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// Splice gives the hooks that put the transcoders into a run. Each MLP's output becomes what the changed features
// decode to, plus the error, which is taken before the changes. So without changes it stays, unless noError leaves that out.
// A change's key is a Node at all positions. The hooks hold state, so they serve one run at a time.
func (t *Transcoders) Splice(changes map[Node]Change, noError bool) ([]nn.Hook, error) {
	sp := &splicing{Transcoders: t, noError: noError, added: make([]*nn.Tensor, len(t.Layers))}
	hooks := []nn.Hook{{Site: models.Site(0, "attn.hook_pattern"), Func: sp.begin}}
	for layer, s := range t.Layers {
		gains, offsets := make([]float32, s.Features()), make([]float32, s.Features())
		for n, change := range changes {
			if _, err := t.Set().BySite([]Node{n}); err != nil {
				return nil, err
			} else if n.Feature == ErrorNode || !nn.Finite([]float32{change.Gain, change.Offset}) {
				return nil, fmt.Errorf("%s must be a feature, with a finite value", n)
			} else if n.Site == s.Site {
				gains[n.Feature], offsets[n.Feature] = change.Gain-1, change.Offset
			}
		}
		if noError {
			shift(gains, 1)
		}
		hooks = append(hooks,
			nn.Hook{Site: s.Input, Func: func(_ string, x *nn.Tensor) (*nn.Tensor, error) {
				return tensor.Try(func() *nn.Tensor { return sp.read(layer, x, along("feature", gains), along("feature", offsets)) })
			}},
			nn.Hook{Site: s.Site, Func: func(_ string, y *nn.Tensor) (*nn.Tensor, error) {
				return tensor.Try(func() *nn.Tensor { return sp.write(layer, y) })
			}})
	}
	return hooks, nil
}

// splicing is a run with transcoders in it.
type splicing struct {
	*Transcoders
	noError bool
	// starts says that the run has its texts' first tokens, as a later step of a generation has not.
	starts bool
	// added is what the layers so far give to each one's output.
	added []*nn.Tensor
}

func (sp *splicing) begin(_ string, pattern *nn.Tensor) (*nn.Tensor, error) {
	sp.starts = pattern.Size("query") == pattern.Size("key")
	return nil, nil
}

func (sp *splicing) read(layer int, site, gains, offsets *nn.Tensor) *nn.Tensor {
	if layer == 0 {
		clear(sp.added)
	}
	s := sp.Layers[layer]
	x := renamed(site, "feature", "value")
	out := s.directions(tensor.Add.Of(tensor.Mul.Of(s.encodeRows(x).features, gains), offsets))
	if sp.noError {
		out = tensor.Add.Of(out, along("value", s.DecoderBias))
	}
	add := func(to int, part *nn.Tensor) { sp.added[to] = tensor.Add.Of(cmp.Or(sp.added[to], number(0)), part) }
	for later := range s.Outputs() / s.Width() {
		add(layer+later, tensor.Do(tensor.Slice{Axis: "value", From: later * s.Width(), To: (later + 1) * s.Width()}, out))
	}
	if sp.noError && s.Skip.Rows > 0 {
		add(layer, ops.Dot(renamed(x, "value", "in"), weightsOn(x.Device(), s.Skip, "value", "in"), "in"))
	}
	return nil
}

func (sp *splicing) write(layer int, y *nn.Tensor) *nn.Tensor {
	if sp.added[layer] == nil {
		tensor.Failf("a spliced transcoder needs its input, %s, which this run leaves out", sp.Layers[layer].Input)
	}
	out := renamed(sp.added[layer], "value", "feature")
	if !sp.noError {
		out = tensor.Add.Of(y, out)
	}
	if sp.starts {
		out = tensor.Where.Of(tensor.Range("position", y.Size("position")), out, y)
	}
	sp.added[layer] = nil
	return tensor.Must(out.Permute(y.Axes()...))
}

func renamed(t *nn.Tensor, from, to string) *nn.Tensor {
	return tensor.Do(tensor.Rename{From: from, To: to}, t)
}
