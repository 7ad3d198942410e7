package models

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"loupe/internal/files"
	"loupe/internal/seeded"
	"loupe/nn/checkpoint"
	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// The files of a PEFT adapter, and what starts the names of its weights.
const (
	AdapterConfig  = "adapter_config.json"
	AdapterWeights = "adapter_model.safetensors"
	peftPrefix     = "base_model.model."
)

// LoRA is a low-rank adapter: each of some dense layers gains scale B A x.
type LoRA struct {
	// Ranks has one for each layer, by the name of its weight less ".weight".
	Ranks map[string]int
	// The scale is Alpha over the rank or, if Stabilised, over its root.
	Alpha      float64
	Stabilised bool
}

func (l *LoRA) scale(module string) float32 {
	if l.Stabilised {
		return float32(l.Alpha / math.Sqrt(float64(l.Ranks[module])))
	}
	return float32(l.Alpha / float64(l.Ranks[module]))
}

func moduleOf(dense Node) string { return strings.TrimSuffix(dense.Weight.Name, ".weight") }

// Modules lists the dense layers whose names are, or end with a dot and, one of the targets.
// Without targets it lists all those of attention and the MLPs.
func (t *Transformer) Modules(targets []string) (modules []string, _ error) {
	var all []string
	inBlock := false
	for _, n := range t.Graph.Nodes {
		inBlock = strings.HasSuffix(n.Site, "hook_resid_pre") || inBlock && !strings.HasSuffix(n.Site, "hook_resid_post")
		if n.Kind == graph.Dense && (targets != nil || inBlock && !strings.HasSuffix(n.Site, "hook_router_logits")) && n.Weight.Name != t.Embedding {
			all = append(all, moduleOf(n))
		}
	}
	for _, target := range targets {
		found := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !strings.HasSuffix("."+name, "."+target) })
		if len(found) == 0 {
			return nil, fmt.Errorf("no dense layer's name ends with %.80q; the first are %s", target, strings.Join(all[:min(len(all), 7)], ", "))
		}
		modules = append(modules, found...)
	}
	if targets == nil {
		return all, nil
	}
	return modules, nil
}

// Adapted is t with an adapter whose weights are 0. It shares t's, which are frozen.
func (t *Transformer) Adapted(l *LoRA) (*Transformer, error) {
	if t.LoRA != nil {
		return nil, errors.New("the model has an adapter already: add this one to its base")
	}
	adapted, total := *t, 0.0
	adapted.LoRA = l
	adapted.Graph = t.Graph.Derive(func(d *graph.Graph, _, n Node) Node {
		d.Keep(n)
		if n.Kind != graph.Dense || l.Ranks[moduleOf(n)] == 0 {
			return n
		}
		module, x := moduleOf(n), n.In[0]
		down := d.Token(graph.Dense, graph.Shape{C: l.Ranks[module]}, graph.Settings{}, x)
		up := d.Token(graph.Dense, n.Shape, graph.Settings{}, d.Token(graph.Affine, down.Shape, graph.Settings{Factor: l.scale(module)}, down))
		down.Weight = d.Declare(module+".lora_A.weight", down.Shape.C, x.Shape.Len())
		up.Weight = d.Declare(module+".lora_B.weight", n.Shape.Len(), down.Shape.C)
		if !n.Narrow {
			up.Site = "lora." + module
		}
		total += float64(down.Weight.Len() + up.Weight.Len())
		return d.Token(graph.Add, n.Shape, graph.Settings{}, n, up)
	})
	if err := tensor.Fits(total); err != nil {
		return nil, fmt.Errorf("the adapter %w", err)
	}
	adapted.Graph.Frozen = len(t.Graph.Params)
	for _, p := range adapted.Graph.Trained() {
		p.Data = tensor.Alloc(p.Len())
	}
	return &adapted, nil
}

// StartAdapter draws each A as PEFT does. With B at 0, the model is still its base.
func (t *Transformer) StartAdapter(seed uint64) {
	random := seeded.Rand(seed, 0)
	for pair := range slices.Chunk(t.Graph.Trained(), 2) {
		for i := range pair[0].Data {
			pair[0].Data[i] = float32((2*random.Float64() - 1) / math.Sqrt(float64(pair[0].Shape[1])))
		}
	}
}

// adapterOf gives a dense layer's A and B, or nothing.
func (t *Transformer) adapterOf(dense Node) []*graph.Param {
	i := slices.IndexFunc(t.Graph.Params, func(p *graph.Param) bool { return p.Name == moduleOf(dense)+".lora_A.weight" })
	if i < 0 {
		return nil
	}
	return t.Graph.Params[i:][:2]
}

// ReadAdapter checks the settings in a PEFT folder, and names the model that it was trained on.
func ReadAdapter(dir string) (l *LoRA, base string, err error) {
	data, err := files.ReadText(filepath.Join(dir, AdapterConfig))
	if err != nil {
		return nil, "", fmt.Errorf("%s is not an adapter's folder: %w", dir, err)
	}
	l, err = tensor.Try(func() *LoRA {
		c := tensor.Must(ParseConfig(data))
		for _, only := range [][2]string{{"peft_type", `"LORA"`}, {"bias", `"none"`}, {"use_dora", "false"}, {"lora_bias", "false"}, {"use_qalora", "false"},
			{"alpha_pattern", "{}"}, {"layer_replication", "null"}, {"target_parameters", "[]"}, {"alora_invocation_tokens", "null"}, {"arrow_config", "null"}} {
			c.Only(only[0], only[1])
		}
		if start, named := c.file["init_lora_weights"].(string); named && !slices.Contains([]string{"gaussian", "eva", "orthogonal"}, start) {
			tensor.Failf("init_lora_weights is %.40q, which changes the base model's weights too: have PEFT convert it to a plain LoRA", start)
		}
		base = c.Text("base_model_name_or_path", "")
		return &LoRA{Ranks: map[string]int{}, Alpha: c.Number("lora_alpha", 8), Stabilised: c.Flag("use_rslora", false)}
	})
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", AdapterConfig, err)
	}
	return l, base, nil
}

// LoadAdapter is t with the adapter in a PEFT folder.
func (t *Transformer) LoadAdapter(dir string) (*Transformer, error) {
	l, _, err := ReadAdapter(dir)
	if err != nil {
		return nil, err
	}
	f, err := checkpoint.Read(filepath.Join(dir, AdapterWeights))
	if err != nil {
		return nil, err
	}
	for name, a := range f.Tensors {
		if module, isA := strings.CutSuffix(strings.TrimPrefix(name, peftPrefix), ".lora_A.weight"); isA && len(a.Shape) == 2 {
			l.Ranks[module] = a.Shape[0]
		}
	}
	adapted, err := t.Adapted(l)
	if err != nil {
		return nil, err
	}
	for _, p := range adapted.Graph.Trained() {
		saved := f.Tensors[peftPrefix+p.Name]
		if !slices.Equal(saved.Shape, p.Shape) {
			return nil, fmt.Errorf("the adapter's %s has the shape %v, and this model needs %v", p.Name, saved.Shape, p.Shape)
		}
		copy(p.Data, saved.Data)
		delete(f.Tensors, peftPrefix+p.Name)
	}
	if left := slices.Sorted(maps.Keys(f.Tensors)); len(left) > 0 {
		return nil, fmt.Errorf("the adapter has a weight %.120q, which is not a LoRA of one of this model's dense layers", left[0])
	} else if len(l.Ranks) == 0 {
		return nil, errors.New("the adapter has no weights")
	}
	return adapted, nil
}

// SaveAdapter writes the files that PEFT loads, in a folder that exists.
func (t *Transformer) SaveAdapter(dir, base string) error {
	f := &checkpoint.File{Tensors: map[string]checkpoint.Tensor{}, Metadata: map[string]string{"format": "pt"}}
	for _, p := range t.Graph.Trained() {
		f.Tensors[peftPrefix+p.Name] = checkpoint.Tensor{Shape: p.Shape, Data: p.Data}
	}
	modules, others := slices.Sorted(maps.Keys(t.LoRA.Ranks)), maps.Clone(t.LoRA.Ranks)
	rank := others[modules[0]]
	maps.DeleteFunc(others, func(_ string, r int) bool { return r == rank })
	config, _ := json.MarshalIndent(map[string]any{ // names and finite numbers always encode
		"peft_type": "LORA", "base_model_name_or_path": base, "target_modules": modules, "r": rank, "rank_pattern": others,
		"lora_alpha": t.LoRA.Alpha, "use_rslora": t.LoRA.Stabilised, "fan_in_fan_out": slices.ContainsFunc(t.Graph.Nodes, func(n Node) bool { return n.InByOut }),
	}, "", "  ")
	if err := checkpoint.Write(filepath.Join(dir, AdapterWeights), f, false); err != nil {
		return err
	}
	return files.Write(filepath.Join(dir, AdapterConfig), config)
}
