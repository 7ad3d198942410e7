package nn

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"loupe/nn/checkpoint"
)

// ForeignTheme is the theme of weights that loupe did not save.
const ForeignTheme = "procgen"

// Keys of a file's metadata.
const (
	versionKey = "loupe.version"
	themeKey   = "loupe.theme"
	gameKey    = "loupe.game"
	modeKey    = "loupe.mode"
	version    = "1"
)

// Load reads a policy from a PyTorch or safetensors file.
func Load(path string) (*Model, error) {
	f, err := checkpoint.Read(path)
	if err != nil {
		return nil, err
	}
	m, err := FromCheckpoint(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// FromCheckpoint builds the policy whose weights f holds.
func FromCheckpoint(f *checkpoint.File) (*Model, error) {
	const telling = "embedder.block1.conv.weight"
	first, ok := f.Tensors[telling]
	if !ok {
		return nil, fmt.Errorf("not an IMPALA policy: it has no tensor %s, only %s", telling, some(slices.Sorted(maps.Keys(f.Tensors))))
	}
	if len(first.Shape) != 4 || first.Shape[0]%16 != 0 || first.Shape[0] < 16 || first.Shape[0] > 16*MaxWidth {
		return nil, fmt.Errorf("%s has shape %v, but needs 4 axes, the first of them 16 times a width from 1 to %d", telling, first.Shape, MaxWidth)
	}
	m := impala(first.Shape[0] / 16)
	if err := m.setWeights(f.Tensors); err != nil {
		return nil, err
	}
	switch v := f.Metadata[versionKey]; v {
	case "":
		m.Theme = ForeignTheme
	case version:
		m.Theme, m.Game, m.Mode = f.Metadata[themeKey], f.Metadata[gameKey], f.Metadata[modeKey]
		if _, recorded := f.Metadata[gameKey]; !recorded && m.Theme == "loupe" {
			m.Game = "maze" // files without the key date from when loupe drew nothing else
		}
	default:
		return nil, fmt.Errorf("it is in format version %q, and this loupe reads version %s: use a newer loupe", v, version)
	}
	return m, nil
}

func (m *Model) setWeights(tensors map[string]checkpoint.Tensor) error {
	var faults []string
	extra := maps.Clone(tensors)
	for _, p := range m.graph.Params {
		t, ok := tensors[p.Name]
		delete(extra, p.Name)
		switch {
		case !ok:
			faults = append(faults, p.Name+" is missing")
		case !slices.Equal(t.Shape, p.Shape):
			faults = append(faults, fmt.Sprintf("%s has shape %v instead of %v", p.Name, t.Shape, p.Shape))
		case !finite(t.Data):
			faults = append(faults, p.Name+" holds NaN or infinity")
		default:
			copy(p.Data, t.Data)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(extra)) {
		faults = append(faults, fmt.Sprintf("%q is not part of the network", name))
	}
	if len(faults) > 0 {
		return fmt.Errorf("the weights do not fit an IMPALA policy: %s", some(faults))
	}
	return nil
}

func finite(x []float32) bool {
	return !slices.ContainsFunc(x, func(v float32) bool { return v*0 != 0 })
}

// some lists the first few items.
func some(items []string) string {
	const most = 5
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], "; "), len(items)-most)
	}
	return strings.Join(items, "; ")
}

// Save writes the weights as safetensors, with PyTorch's names and shapes, in
// float32 or, if half is set, float16. Hooks are not saved.
func (m *Model) Save(path string, half bool) error {
	if !m.Finite() {
		return fmt.Errorf("%s was not written: the weights hold NaN or infinity, so they would not load", path)
	}
	f := &checkpoint.File{Tensors: map[string]checkpoint.Tensor{},
		Metadata: map[string]string{versionKey: version, themeKey: m.Theme, gameKey: m.Game, modeKey: m.Mode}}
	for _, p := range m.graph.Params {
		f.Tensors[p.Name] = checkpoint.Tensor{Shape: p.Shape, Data: p.Data}
	}
	return checkpoint.Write(path, f, half)
}
