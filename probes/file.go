package probes

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"loupe/nn/checkpoint"
)

const (
	fileKey     = "loupe.probe"
	fileVersion = 2 // adds classes; a probe without them is written as version 1
	maxFeatures = 1 << 26
)

// header is the JSON in a probe file's metadata. The file also holds one tensor of
// shape [3, columns] for each output: its centre, reach and weights.
type header struct {
	Version int          `json:"version"`
	Kind    Kind         `json:"kind"`
	Site    string       `json:"site"`
	Target  string       `json:"target"`
	Axes    []string     `json:"axes"`
	Shape   []int        `json:"shape"`
	Outputs []headHeader `json:"outputs"`
	Classes []int        `json:"classes,omitempty"`
}

type headHeader struct {
	Bias    float64 `json:"bias"`
	Penalty float64 `json:"penalty"`
	Columns []int   `json:"columns,omitempty"`
}

func tensorName(output int) string { return fmt.Sprintf("output.%d", output) }

// Save writes the probe as a safetensors file, whole or not at all.
func (p *Probe) Save(path string) error {
	h := header{Version: 1, Classes: p.Classes, Kind: p.Kind, Site: p.Site, Target: p.Target, Axes: p.layout.Axes, Shape: p.layout.Shape}
	if p.Classes != nil {
		h.Version = fileVersion
	}
	tensors := map[string]checkpoint.Tensor{}
	for i, o := range p.heads {
		h.Outputs = append(h.Outputs, headHeader{Bias: o.bias, Penalty: o.penalty, Columns: o.columns})
		tensors[tensorName(i)] = checkpoint.Tensor{Shape: []int{3, len(o.weights)}, Data: slices.Concat(o.centre, o.reach, o.weights)}
	}
	text, err := json.Marshal(h)
	if err != nil {
		return fmt.Errorf("save probe %q: %w", path, err)
	}
	return checkpoint.Write(path, &checkpoint.File{Tensors: tensors, Metadata: map[string]string{fileKey: string(text)}}, false)
}

// Load reads a probe that Save wrote.
func Load(path string) (*Probe, error) {
	f, err := checkpoint.Read(path)
	if err != nil {
		return nil, err
	}
	p, err := decode(f)
	if err != nil {
		return nil, fmt.Errorf("load probe %q: %w", path, err)
	}
	return p, nil
}

func decode(f *checkpoint.File) (*Probe, error) {
	text, ok := f.Metadata[fileKey]
	if !ok {
		return nil, errors.New("the file holds tensors but no probe; is it a model?")
	}
	var h header
	err := json.Unmarshal([]byte(text), &h)
	switch {
	case h.Version > fileVersion:
		return nil, fmt.Errorf("its format is version %d and this loupe reads version %d; upgrade loupe", h.Version, fileVersion)
	case err != nil:
		return nil, fmt.Errorf("its description is corrupt: %w", err)
	case h.Version < 1 || len(h.Outputs) == 0 || len(h.Axes) == 0 || len(h.Axes) != len(h.Shape):
		return nil, errors.New("its description is incomplete")
	case h.Classes != nil && (len(h.Classes) != len(h.Outputs) || !slices.IsSorted(h.Classes) || !h.Kind.classifies()):
		return nil, errors.New("its classes do not match its outputs")
	}
	features := 1
	for _, side := range h.Shape {
		if side < 1 || side > maxFeatures/features {
			return nil, fmt.Errorf("it claims the shape %v", h.Shape)
		}
		features *= side
	}
	p := &Probe{Kind: h.Kind, Site: h.Site, Target: h.Target, Classes: h.Classes, layout: layout{h.Axes, h.Shape}}
	for i, o := range h.Outputs {
		n := len(o.Columns)
		if n == 0 {
			n, o.Columns = features, nil
		}
		t := f.Tensors[tensorName(i)]
		outside := func(column int) bool { return column < 0 || column >= features }
		notFinite := func(v float32) bool { return !(math.Abs(float64(v)) <= math.MaxFloat32) }
		if !slices.Equal(t.Shape, []int{3, n}) || slices.ContainsFunc(o.Columns, outside) || slices.ContainsFunc(t.Data, notFinite) {
			return nil, fmt.Errorf("output %d is missing, or does not match the shape %v", i, h.Shape)
		}
		p.heads = append(p.heads, head{
			columns: o.Columns, centre: t.Data[:n], reach: t.Data[n : 2*n], weights: t.Data[2*n:], bias: o.Bias, penalty: o.Penalty,
		})
	}
	return p, p.Kind.check()
}
