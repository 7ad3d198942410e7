package onnx

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"loupe/nn"
	"loupe/nn/checkpoint"
	"loupe/nn/tensor"
)

// group gives the tensors whose names have a prefix, by the rest of those.
func group(f *checkpoint.File, prefix string) map[string]checkpoint.Tensor {
	all := map[string]checkpoint.Tensor{}
	for name, t := range f.Tensors {
		if rest, has := strings.CutPrefix(name, prefix); has {
			all[rest] = t
		}
	}
	return all
}

// positional gives a tensor axes that say nothing, as a file from Python does.
func positional(t checkpoint.Tensor) *nn.Tensor {
	return tensor.Must(tensor.From(t.Data, strings.Split("abcdefgh", "")[:len(t.Shape)], t.Shape))
}

func inputsOf(expected *checkpoint.File) nn.Input {
	inputs := map[string]*nn.Tensor{}
	for name, t := range group(expected, "in/") {
		inputs[name] = positional(t)
	}
	return nn.Named(inputs)
}

// near allows 1e-4 of the largest value. Rounding may put a ReLU's input on the other side
// of 0, which changes a gradient by a step, so in a network as large as a ResNet, an example may be out by 1e-2 of it.
func near(t *testing.T, what string, got *nn.Tensor, want checkpoint.Tensor, kinks int) {
	t.Helper()
	if got == nil || !slices.Equal(slices.DeleteFunc(slices.Clone(got.Shape()), isOne), slices.DeleteFunc(slices.Clone(want.Shape), isOne)) {
		t.Fatalf("%s is %v, and should have the shape %v", what, got, want.Shape)
	}
	worst, largest := make([]float64, want.Shape[0]), 0.0
	for i, v := range got.Floats() {
		example := i * len(worst) / got.Len()
		worst[example], largest = max(worst[example], math.Abs(float64(v-want.Data[i]))), max(largest, math.Abs(float64(want.Data[i])))
	}
	if !(slices.Max(worst) <= 1e-2*largest) || slices.Sorted(slices.Values(worst))[len(worst)-1-kinks] > 1e-4*largest || largest == 0 {
		t.Errorf("%s is out by %g, and reaches %g", what, worst, largest)
	}
}

// compare checks a model's outputs, and its gradient at a module's site, against what exports.py recorded.
func compare(t *testing.T, m *nn.Model, expected *checkpoint.File) {
	t.Helper()
	for module, want := range group(expected, "grad/") {
		r, grads, err := m.Gradient(t.Context(), inputsOf(expected), nn.GradientOptions{Sites: []string{module + "_out"},
			Metric: func(r *nn.Result) (map[string]*nn.Tensor, error) {
				seeds := map[string]*nn.Tensor{}
				for name, seed := range group(expected, "seed/") {
					seeds[name] = tensor.Must(tensor.From(seed.Data, r.Outputs[name].Axes(), r.Outputs[name].Shape()))
				}
				return seeds, nil
			}})
		if err != nil {
			t.Fatal(err)
		}
		for name, want := range group(expected, "out/") {
			near(t, name, r.Outputs[name], want, 0)
		}
		near(t, "the gradient at "+module, grads[module+"_out"], want, map[string]int{"layer4.0.relu": 1}[module])
		return
	}
	t.Fatal("no gradient was recorded")
}

func checkExports(t *testing.T, count int, names ...string) {
	folder := os.Getenv("LOUPE_ONNX_EXPORTS") // that exports.py has filled already
	if folder == "" {
		folder = t.TempDir()
		python(t, append([]string{"testdata/exports.py", folder}, names...)...)
	}
	paths := tensor.Must(filepath.Glob(folder + "/*.onnx"))
	if len(paths) < count {
		t.Errorf("there are %d exports, and should be %d", len(paths), count)
	}
	for _, path := range paths {
		name, _, _ := strings.Cut(filepath.Base(path), ".")
		t.Run(filepath.Base(path), func(t *testing.T) {
			m, err := Load(path, Options{Note: func(text string) { t.Error(text) }})
			if err != nil {
				t.Fatal(err)
			}
			expected, saved := tensor.Must(checkpoint.Read(filepath.Join(folder, name+".safetensors"))), filepath.Join(t.TempDir(), "saved")
			compare(t, m, expected)
			if name == "minilm" { // a file holds one size
				m = tensor.Must(Load(path, Options{Sizes: map[string]int{"sequence_length": expected.Tensors["in/input_ids"].Shape[1]}}))
			}
			tensor.Must(0, m.Save(saved, false))
			compare(t, tensor.Must(nn.Load(saved)), expected)
		})
	}
}

func TestPeerExportsMatchPyTorch(t *testing.T) { checkExports(t, 28) }

func TestPeerMiniLMMatchesTransformers(t *testing.T) {
	if os.Getenv("LOUPE_DOWNLOADS") == "" {
		t.Skip("LOUPE_DOWNLOADS is not set")
	}
	checkExports(t, 1, "minilm")
}
