package nn

import (
	"loupe/internal/digest"
	"loupe/nn/tensor"
)

// ErrUnknown is wrapped by the error of a model that has no fingerprint.
var ErrUnknown = digest.ErrUnknown

// Fingerprint names all that decides what m computes: its architecture, every weight
// and a view's hooks. A hook that is a function has none, which gives ErrUnknown:
// nothing may then be reused. It reads all the weights, so take it once for a job.
//
// It is the weights' digest, and then "+" and that of the rest. An IMPALA in float32 without
// hooks has no rest, as its weights tell its architecture. Stored files hold it.
func (m *Model) Fingerprint() (string, error) {
	var rest digest.Hash
	architecture := m.description
	rest.Add(architecture)
	if m.Precision() != Float32 {
		rest.Add(string(m.Precision()))
	}
	for _, hook := range m.hooks {
		if hook.Func != nil {
			rest.Unknown("a function that hooks " + hook.Site)
		}
		rest.Add(hook)
	}
	sum, err := rest.Sum()
	if err != nil {
		return "", err
	}
	weights := map[string]func() []float32{}
	m.fetch()
	for _, p := range m.graph.Params {
		weights[p.Name] = p.Floats
	}
	if architecture == "" && !m.Hooked() && m.Precision() == Float32 {
		return digest.EachArray(weights), nil
	}
	return digest.EachArray(weights) + "+" + sum, nil
}

// Models and tensors count in other digests by their meaning, and not by their layout in memory.
func init() {
	digest.Register(func(h *digest.Hash, m *Model) {
		fingerprint, err := m.Fingerprint()
		if err != nil {
			h.Unknown("a model with a function for a hook")
		}
		h.Add(fingerprint, m.Theme, m.Game, m.Mode)
	})
	digest.Register(func(h *digest.Hash, t *tensor.Tensor) {
		h.Add(t.Axes(), t.Shape(), t.Floats())
		for _, axis := range t.Axes() {
			h.Add(t.Lengths(axis))
		}
	})
}
