package nn

import (
	"slices"
	"strings"
	"testing"

	"loupe/nn/checkpoint"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// recurrent has every kind of stored node.
func recurrent() *Model {
	d := NewNetwork()
	x := d.Input("x", tensor.Shape{Axes: []string{"channel", "y", "x"}, Sizes: []int{2, 5, 5}})
	x = Module{Design: d, Name: "conv"}.Conv(x, 4, ops.Conv{Axis: "channel", Window: ops.Square(3, 2, 0), Groups: 2})
	x = Module{Design: d, Name: "norm"}.BatchNorm(x, ops.BatchNorm{Axis: "channel", Epsilon: 1e-5})
	x = tensor.Mul.Of(ops.Merge(x, "position", "y", "x"), tensor.Range("position", 4))
	x = tensor.Add.Of(x, d.Weight("shift", tensor.Shape{Axes: []string{"position"}, Sizes: []int{4}}, new(float32(0.5))))
	x = Module{Design: d, Name: "core"}.GRU(tensor.Sum.Of(x, "position"), Recurrence{Axis: "channel", Size: 2})
	return tensor.Must(d.Model(map[string]*Tensor{"y": x}, 1))
}

func ones(m *Model) Input {
	inputs := map[string]*Tensor{}
	for _, site := range m.Inputs() {
		inputs[site.Name] = tensor.Full(batched(2, tensor.Shape{Axes: site.Axes, Sizes: site.Shape}), 1)
	}
	return Named(inputs)
}

// The sample was saved from recurrent.
const recurrentSample = "testdata/recurrent.safetensors"

func TestAFileOfTheThirdVersionKeepsOpening(t *testing.T) {
	loaded, err := Load(recurrentSample)
	if err != nil {
		t.Fatal(err)
	}
	got, want := run(t, loaded, ones(loaded), RunOptions{}), run(t, recurrent(), ones(loaded), RunOptions{})
	if !same(got.State["core.hidden"], want.Outputs["y"]) || want.Outputs["y"].Total(tensor.Norm) == 0 {
		t.Errorf("its next state is %v, want %v", got.State, want.Outputs["y"])
	}
}

// openAndDifferentiate may fail, but not panic.
func openAndDifferentiate(t *testing.T, tensors map[string]checkpoint.Tensor, architecture string) error {
	m, err := FromCheckpoint(&checkpoint.File{Tensors: tensors, Metadata: map[string]string{versionKey: graphVersion, architectureKey: architecture}})
	if err == nil {
		sum := MetricOf(func(r *Result) (*Tensor, error) { return r.Outputs[m.Outputs()[0].Name], nil })
		_, _, err = m.Gradient(t.Context(), ones(m), GradientOptions{Metric: sum.Gradient, Weights: m.NewGradients()})
	}
	return err
}

func TestADamagedArchitectureIsAnErrorAndNoPanic(t *testing.T) {
	sample := tensor.Must(checkpoint.Read(recurrentSample))
	text, refused := sample.Metadata[architectureKey], 0
	for at := range text {
		if !strings.ContainsRune("0123456789", rune(text[at])) {
			continue
		}
		for _, number := range []string{"0", "1", "3", "-1", "99999999999"} {
			if openAndDifferentiate(t, sample.Tensors, text[:at]+number+text[at+1:]) != nil {
				refused++
			}
		}
	}
	for _, op := range slices.Concat(tensor.Ops(), []string{"input", "state", "weight", "constant"}) {
		for _, was := range []string{"mul", "merge", "conv", "sigmoid", "input", "weight"} {
			_ = openAndDifferentiate(t, sample.Tensors, strings.Replace(text, `"op":"`+was+`"`, `"op":"`+op+`"`, 1))
		}
	}
	if err := openAndDifferentiate(t, sample.Tensors, text); err != nil || refused < 200 {
		t.Errorf("the sample gives %v, and only %d of its variants were refused", err, refused)
	}
}

func FuzzNodes(f *testing.F) {
	sample := tensor.Must(checkpoint.Read(recurrentSample))
	f.Add(sample.Metadata[architectureKey])
	f.Fuzz(func(t *testing.T, text string) { _ = openAndDifferentiate(t, sample.Tensors, text) })
}
