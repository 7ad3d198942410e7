//go:build gpu && methods

package cuda_test

import (
	"fmt"
	"testing"

	"loupe/nn"
	"loupe/nn/cuda"
	"loupe/nn/tensor"
	"loupe/probes"
)

// planted has labels that are sums of a few features, with noise. One feature is constant, and one is far from 0.
func planted(rows, features int) probes.Data {
	x, noise := noiseRows(5, rows, features), noiseRows(6, rows, 2).Floats()
	data := probes.Data{Activations: x, Labels: [][]float64{make([]float64, rows), make([]float64, rows)}}
	for i := range rows {
		row := x.Floats()[i*features:]
		for k, labels := range data.Labels {
			labels[i] = float64(row[2+k] - row[4] + 0.3*noise[2*i+k])
		}
		row[0], row[1] = 7, 1e4+row[1]
	}
	return data
}

func TestRidgeProbesMatchTheProcessor(t *testing.T) {
	keepAll(t)
	d, _ := cuda.Open()
	cases := []struct {
		rows, features int
		spec           probes.Spec
	}{{60, 90, probes.Spec{}}, {200, 20, probes.Spec{}}, {60, 90, probes.Spec{K: 5}}, {60, 90, probes.Spec{Channels: []int{0, 2, 3, 4}, Penalty: 1}}}
	if pick(false, true) { // so large that it is solved by iteration
		cases = append(cases, cases[0])
		cases[4].rows, cases[4].features = 5000, 4000
	}
	for _, c := range cases {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			before := d.Counts()
			agree(t, 1e-3, func() [][]float32 {
				data := planted(c.rows, c.features)
				data.Activations = data.Activations.To(tensor.Picked())
				fitted, err := probes.Fit(t.Context(), data, probes.FitOptions{Spec: c.spec})
				check(t, err)
				return [][]float32{tensor.Must(fitted.Probe.Direction(1)).Floats(), tensor.Must(fitted.Probe.Apply(data.Activations, "")).Floats()}
			})
			if used := d.Counts().Since(before); used.Launches < 10 {
				t.Errorf("it took %+v", used)
			}
		})
	}
}

func TestAScanOfProbesLeavesItsActivationsOnTheDevice(t *testing.T) {
	keepAll(t)
	const n, side, channels = 40, 16, 8
	frames := tensor.Shape{Axes: []string{"batch", "channel", "y", "x"}, Sizes: []int{n, channels, side, side}}
	x, target := noiseRows(7, n, channels*side*side).Flat().Shaped(frames), probes.Target{Name: "spot", Labels: [][]float64{make([]float64, n)}}
	target.Cells = func(example, _ int) (here, decoy int) { return example, 100 + example }
	groups := make([]int, n)
	for i := range n {
		groups[i], target.Labels[0][i] = i, float64(x.Floats()[i*channels*side*side])
	}
	d, _ := cuda.Open()
	before := d.Counts()
	agree(t, 1e-3, func() (all [][]float32) {
		rows, err := probes.Scan(t.Context(), probes.ScanOptions{Models: []probes.Subject{{Name: "m", Model: rectifier(t, frames.Without("batch"))}}, Sites: []string{"out"}, NoBaselines: true,
			Sample: probes.Sample{Groups: groups, Targets: []probes.Target{target}, Input: func(_ *nn.Model, rows []int) (nn.Input, error) {
				return nn.Images(tensor.Must(x.Take("batch", rows))), nil
			}}})
		check(t, err)
		for _, row := range rows {
			all = append(all, tensor.Must(row.Probe.Direction(0)).Floats(), []float32{float32(row.Score.Value)})
		}
		return all
	})
	if used := d.Counts().Since(before); used.Downloaded > x.Len() {
		t.Errorf("of %d bytes of activations, %d came to the host", 4*x.Len(), used.Downloaded)
	}
}

func rectifier(t *testing.T, shape tensor.Shape) *nn.Model {
	d := nn.NewNetwork()
	m, err := d.Model(map[string]*nn.Tensor{"logits": tensor.Sum.Of(d.Site("out", tensor.ReLU.Of(d.Input("in", shape))), "y", "x")}, 1)
	check(t, err)
	return m
}

func TestAnEraserOfProbesLeavesATensorOnTheDevice(t *testing.T) {
	e := probes.Eraser{Projection: nn.Projection{Centre: noiseRows(1, 1, 6).Floats(), In: nn.Vectors(noiseRows(2, 2, 6)), Out: nn.Vectors(noiseRows(3, 2, 6))}}
	resident(t, func() []*nn.Tensor { return []*nn.Tensor{tensor.Must(e.Apply(noiseRows(4, 5, 6).To(tensor.Picked())))} })
}
