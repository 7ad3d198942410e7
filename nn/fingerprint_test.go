package nn

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"loupe/nn/tensor"
)

func TestFingerprintsTellModelsApart(t *testing.T) {
	const site = "c1_out"
	small := func() *Model { return checked(designed(smallDesign)) }
	view := func(e *Edit) *Model { return checked(small().With(Hook{Site: site, Edit: e})) }
	nudged := func(m *Model) *Model {
		m.Update(func(params []*Param) { params[0].Data[len(params[0].Data)-1] += 1e-3 })
		return m
	}
	seen := map[string]string{}
	for name, build := range map[string]func() *Model{
		"a policy":            small,
		"an IMPALA":           func() *Model { return untrained(t) },
		"in bfloat16":         func() *Model { return rounded(untrained(t)) },
		"one weight changed":  func() *Model { return nudged(small()) },
		"the same weights":    func() *Model { return checked(designed(strings.Replace(smallDesign, "c2+p2", "c2+r", 1))) },
		"a hook":              func() *Model { return view(Zero(Where{"channel": {0}})) },
		"another channel":     func() *Model { return view(Zero(Where{"channel": {1}})) },
		"another value":       func() *Model { return view(Patch(tensor.Scalar(1), Where{"channel": {1}})) },
		"another kind":        func() *Model { return view(Add(tensor.Scalar(1), Where{"channel": {1}})) },
		"a language model":    func() *Model { return oneBlock(GPT2, 16) },
		"a changed embedding": func() *Model { return nudged(oneBlock(GPT2, 16)) },
		"other heads": func() *Model {
			return checked(NewTransformer(TransformerConfig{Family: GPT2, Layers: 1, Heads: 4, Width: 16, Context: 64, Vocabulary: 51}, 1))
		},
	} {
		first, second := checked(build().Fingerprint()), checked(build().Clone().Fingerprint())
		if first != second || seen[first] != "" {
			t.Errorf("%s gave %s and %s, and %q the first", name, first, second, seen[first])
		}
		seen[first] = name
	}

	path := filepath.Join(t.TempDir(), "policy")
	if got := checked(checked(Load(checked(path, small().Save(path, false)))).Fingerprint()); seen[got] != "a policy" {
		t.Errorf("a saved policy came back as %q", seen[got])
	}
	watched := checked(small().With(Hook{Site: site, Func: func(string, *Tensor) (*Tensor, error) { return nil, nil }}))
	if _, err := watched.Fingerprint(); !errors.Is(err, ErrUnknown) {
		t.Errorf("a function hook gave %v", err)
	}
}
