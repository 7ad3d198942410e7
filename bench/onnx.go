package main

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"loupe/nn"
	"loupe/nn/checkpoint"
	"loupe/nn/onnx"
	"loupe/nn/tensor"
)

// The networks are those of nn/onnx/testdata/networks.py, which the peer exports.

// ablations is how many channels or features of a module's output a sweep zeroes, each in turn.
const ablations = 16

func init() {
	tasks["onnx"] = startExport
	export := func(name, network string, n int, target float64, module string) {
		added = append(added, trial{name: name, run: func(b *bench) ([]row, error) {
			j := b.fill(job{Task: "onnx", N: b.size(n, 4), Options: map[string]any{"network": network, "module": module, "ablations": ablations}})
			if name == "onnx-impala" {
				return b.besideBuiltIn(j)
			}
			return match{job: j, script: "exported.py", target: target, tolerance: outputTolerance}.run(b)
		}})
	}
	export("onnx-impala", "impala", 512, 0, "")
	export("onnx-nature", "nature", 512, 1, "")
	export("onnx-convlstm", "convlstm", 256, 1, "")
	export("onnx-gru", "gru", 512, 1, "")
	export("onnx-resnet18", "resnet18", 16, 1, "")
	export("onnx-encoder", "encoder", 64, 1, "")
	export("onnx-minilm", "minilm", 16, 1, "")
	export("onnx-ablate-impala", "impala", 64, 5, "blocks.1.res1")
	export("onnx-ablate-resnet18", "resnet18", 16, 5, "layer2.1")
	export("onnx-ablate-encoder", "encoder", 8, 5, "encoder.layers.2.linear1")
}

// besideBuiltIn times an imported IMPALA against nn.Impala with the same weights.
func (b *bench) besideBuiltIn(j job) ([]row, error) {
	if _, err := b.stayingPeer(textEnv, "exported.py", j, false); err != nil {
		return nil, err
	}
	var both team
	defer both.close()
	for _, builtIn := range []bool{false, true} {
		j.Options["built-in"] = builtIn
		if err := both.hire(workerCommand(j, false), j); err != nil {
			return nil, err
		}
	}
	rates, err := b.race(both...)
	if err != nil {
		return nil, err
	}
	return []row{{ours: perSecond(rates[0]), theirs: perSecond(rates[1]), peer: "nn.impala", result: rates[0].over(rates[1]), target: 0.9,
		difference: difference(both[0].Outputs, both[1].Outputs), tolerance: outputTolerance}}, nil
}

// exportedInputs has the channels of any map innermost in memory. The peer too gets the order that it reads fastest.
func exportedInputs(m *nn.Model, dir string) map[string]*nn.Tensor {
	inputs, saved := map[string]*nn.Tensor{}, must(checkpoint.Read(filepath.Join(dir, "inputs")))
	for _, site := range m.Inputs() {
		t := must(tensor.From(saved.Tensors[site.Name].Data, append([]string{"batch"}, site.Axes...), saved.Tensors[site.Name].Shape))
		if t.Size("channel") > 0 {
			t = must(t.Permute("batch", "y", "x", "channel"))
			t = must(tensor.From(t.Floats(), t.Axes(), t.Shape()))
		}
		inputs[site.Name] = t
	}
	return inputs
}

func startExport(j job) (work, error) {
	m, err := onnx.Load(filepath.Join(j.Dir, "model.onnx"), onnx.Options{})
	if err != nil {
		return work{}, err
	}
	inputs := exportedInputs(m, j.Dir)
	in := nn.Named(inputs)
	if j.Options["built-in"] == true {
		imported := m.Params()
		m, in = must(nn.Impala(1, seed)), nn.Images(inputs["observation"])
		m.Update(func(params []*nn.Param) {
			for i, p := range params {
				copy(p.Data, imported[i].Data)
			}
		})
	}
	results := make([]*nn.Result, 1)
	w := work{items: j.N, run: func() (err error) { results[0], err = m.Run(ctx, in, nn.RunOptions{}); return err }}
	if module := j.Options["module"].(string); module != "" {
		axis, variants := "channel", make([][]nn.Hook, ablations)
		if strings.HasPrefix(module, "encoder") {
			axis = "feature"
		}
		for i := range variants {
			variants[i] = []nn.Hook{{Site: module + "_out", Edit: nn.Zero(nn.Where{axis: {i}})}}
		}
		w.items, w.run = j.N*ablations, func() (err error) { results, err = m.Sweep(ctx, in, nn.RunOptions{}, variants, nil); return err }
	}
	w.outputs = func() (outputs [][]float32) {
		for _, r := range results {
			for _, name := range slices.Sorted(maps.Keys(r.Outputs)) {
				outputs = append(outputs, r.Outputs[name].Floats())
			}
		}
		return outputs
	}
	return w, nil
}
