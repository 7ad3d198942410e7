package nn_test

import (
	"math"
	"path/filepath"
	"reflect"
	"testing"

	"loupe/nn"
	"loupe/nn/tensor"
)

func TestAnAgentsActionsAreCheckedAndKept(t *testing.T) {
	d := nn.NewNetwork()
	x := d.Input("observation", tensor.Shape{Axes: []string{"feature"}, Sizes: []int{3}})
	m := tensor.Must(d.Model(map[string]*nn.Tensor{"mean": nn.Module{Design: d, Name: "head"}.Linear(x, "feature", 2)}, 1))
	for _, wrong := range []nn.Agent{
		{}, {Choices: []int{2}}, {Low: []float32{0}, High: []float32{1}}, {Low: []float32{0, 0}, High: []float32{1, float32(math.Inf(1))}},
	} {
		if m.SetAgent(wrong) == nil {
			t.Errorf("%+v was accepted", wrong)
		}
	}
	want := nn.Agent{Low: []float32{-2, 0}, High: []float32{2, 1}, Squashed: true, Stack: 3}
	path := filepath.Join(t.TempDir(), "agent.safetensors")
	tensor.Must(0, m.SetAgent(want))
	tensor.Must(0, m.Save(path, false))
	for _, twin := range []*nn.Model{m.Clone(), m.Untrained(2), tensor.Must(nn.Load(path))} {
		if !reflect.DeepEqual(twin.Agent(), &want) {
			t.Errorf("got %+v, want %+v", twin.Agent(), want)
		}
	}
}
