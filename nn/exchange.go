package nn

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"loupe/nn/checkpoint"
	"loupe/nn/tensor"
)

// In a safetensors file, the metadata under exchangeKey is an exchange as JSON.
const (
	exchangeKey     = "loupe.tensors"
	exchangeVersion = 1
	loneName        = "activations" // of a tensor that has no name, where it needs one
)

type exchange struct {
	Version int                         `json:"version"`
	Axes    map[string][]string         `json:"axes"`
	Lengths map[string]map[string][]int `json:"lengths,omitempty"`
	Lone    bool                        `json:"lone,omitempty"`
}

// Export saves tensors as float32, in the format that path ends with: .npy, .npz
// or .safetensors. A lone tensor has the name "". Only safetensors files keep the
// names of axes and the lengths of texts; in all three, short texts are padded with zeros.
func Export(path string, tensors map[string]*Tensor) error {
	format := strings.ToLower(filepath.Ext(path))
	f := &checkpoint.File{Tensors: map[string]checkpoint.Tensor{}}
	notes := exchange{exchangeVersion, map[string][]string{}, map[string]map[string][]int{}, tensors[""] != nil}
	switch {
	case len(tensors) == 0 || notes.Lone && len(tensors) > 1:
		return errors.New("want one tensor, or several that each have a name")
	case format != ".npy" && format != ".npz" && format != ".safetensors":
		return fmt.Errorf("%s must end in .npy, .npz or .safetensors", path)
	case format == ".npy" && len(tensors) > 1:
		return fmt.Errorf("a .npy file holds one tensor, not %d; use .npz or .safetensors", len(tensors))
	}
	for name, t := range tensors {
		if format == ".npy" {
			name = ""
		} else if notes.Lone {
			name = loneName
		}
		f.Tensors[name], notes.Axes[name] = checkpoint.Tensor{Shape: t.Shape(), Data: t.Floats()}, t.Axes()
		for _, axis := range t.Axes() {
			if lengths := t.Lengths(axis); lengths != nil && t.Size("batch") == len(lengths) {
				if notes.Lengths[name] == nil {
					notes.Lengths[name] = map[string][]int{}
				}
				notes.Lengths[name][axis] = lengths
			}
		}
	}
	if format != ".safetensors" {
		return checkpoint.WriteNumpy(path, f)
	}
	text, err := json.Marshal(notes)
	if err != nil {
		return err
	}
	f.Metadata = map[string]string{exchangeKey: string(text)}
	return checkpoint.Write(path, f, false)
}

// usualAxes are the names for an array that comes with none, by its depth.
var usualAxes = [][]string{{}, {"batch"}, {"batch", "feature"}, {"batch", "position", "feature"}, {"batch", "channel", "y", "x"}}

// Import reads the tensors of a NumPy, safetensors or PyTorch file; a lone one
// has the name "". Axes, if given, names the axes of each tensor that has as many.
func Import(path string, axes []string) (map[string]*Tensor, error) {
	read := checkpoint.Read
	if format := strings.ToLower(filepath.Ext(path)); format == ".npy" || format == ".npz" {
		read = checkpoint.ReadNumpy
	}
	f, err := read(path)
	if err != nil {
		return nil, err
	}
	var notes exchange
	if text, ours := f.Metadata[exchangeKey]; ours {
		if err := json.Unmarshal([]byte(text), &notes); err != nil || notes.Version != exchangeVersion {
			return nil, fmt.Errorf("%s: its notes on axes are damaged, or not of version %d", path, exchangeVersion)
		}
	}
	tensors, used := map[string]*Tensor{}, axes == nil
	for name, array := range f.Tensors {
		names := notes.Axes[name]
		if depth := len(array.Shape); axes != nil && len(axes) == depth {
			names, used = axes, true
		} else if names == nil && depth < len(usualAxes) {
			names = usualAxes[depth]
		}
		t, err := shaped(array, names, notes.Lengths[name])
		if err != nil {
			return nil, fmt.Errorf("%s: tensor %.80q: %w", path, name, err)
		}
		if notes.Lone && len(f.Tensors) == 1 {
			name = ""
		}
		tensors[name] = t
	}
	if !used {
		return nil, fmt.Errorf("no tensor in %s has %d axes", path, len(axes))
	}
	return tensors, nil
}

func shaped(array checkpoint.Tensor, axes []string, lengths map[string][]int) (*Tensor, error) {
	if len(axes) != len(array.Shape) {
		return nil, fmt.Errorf("its shape is %v: give its %d axes names", array.Shape, len(array.Shape))
	}
	t, err := tensor.From(array.Data, axes, array.Shape)
	marked := t
	for axis, own := range lengths {
		if err == nil {
			marked, err = marked.Ragged(own, axis)
		}
	}
	if err != nil {
		return nil, err
	}
	return t.Like(marked)
}
