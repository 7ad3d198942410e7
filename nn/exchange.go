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

// Import reads all that a NumPy, safetensors or PyTorch file holds. It gives a checkpoint.Contents' Value,
// with a *Tensor for each array. Axes, if given, names the axes of each tensor that has as many.
func Import(path string, axes []string) (any, error) {
	contents, err := checkpoint.ReadAll(path)
	if err != nil {
		return nil, err
	}
	im := importer{axes: axes}
	if text, ours := contents.Metadata[exchangeKey]; ours {
		if err := json.Unmarshal([]byte(text), &im.notes); err != nil || im.notes.Version != exchangeVersion {
			return nil, fmt.Errorf("%s: its notes on axes are damaged, or not of version %d", path, exchangeVersion)
		}
	}
	value, err := im.convert("", contents.Value)
	switch why, unread := value.(checkpoint.Unread); {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", path, err)
	case unread:
		return nil, fmt.Errorf("%s: %s", path, why)
	case axes != nil && !im.usedAxes:
		return nil, fmt.Errorf("no tensor in %s has %d axes", path, len(axes))
	}
	if named, _ := value.(checkpoint.Dict); im.notes.Lone && len(named) == 1 {
		return named[loneName], nil
	}
	return value, nil
}

// importer names the axes of a file's arrays.
type importer struct {
	notes    exchange
	axes     []string
	usedAxes bool
}

// convert makes a copy of a value, which was saved under some name.
func (im *importer) convert(name string, value any) (_ any, err error) {
	switch v := value.(type) {
	case checkpoint.Tensor:
		return im.tensor(name, v)
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			if list[i], err = im.convert(name, item); err != nil {
				return nil, err
			}
		}
		return list, nil
	case checkpoint.Dict:
		named := make(checkpoint.Dict, len(v))
		for key, item := range v {
			if named[key], err = im.convert(fmt.Sprint(key), item); err != nil {
				return nil, err
			}
		}
		return named, nil
	}
	return value, nil
}

// tensor gives an empty list for an empty array, which no tensor is.
func (im *importer) tensor(name string, array checkpoint.Tensor) (any, error) {
	names := im.notes.Axes[name]
	switch depth := len(array.Shape); {
	case len(array.Data) == 0:
		return []any{}, nil
	case im.axes != nil && len(im.axes) == depth:
		names, im.usedAxes = im.axes, true
	case names == nil && depth < len(usualAxes):
		names = usualAxes[depth]
	}
	t, err := shaped(array, names, im.notes.Lengths[name])
	if err != nil {
		return nil, fmt.Errorf("tensor %.80q: %w", name, err)
	}
	return t, nil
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
