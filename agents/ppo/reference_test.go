package ppo

import (
	"math"
	"slices"
	"strings"
	"testing"

	"loupe/agents"
	"loupe/envs"
	"loupe/nn"
	"loupe/nn/checkpoint"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// tinyPolicy is the network of testdata/reference.py.
func tinyPolicy() *nn.Model {
	d, last := nn.NewDesign(), nn.Image
	for _, l := range []nn.Layer{{Op: "conv", Name: "conv", Size: 4}, {Op: "maxpool", Name: "p1"}, {Op: "maxpool", Name: "p2"},
		{Op: "maxpool", Name: "p3"}, {Op: "maxpool", Name: "p4"}, {Op: "flatten", Name: "flat"}, {Op: "linear", Name: "fc", Size: 12},
		{Op: "relu", Name: "hidden"}, {Op: "linear", Name: "actor", Size: 15}, {Op: "linear", Name: "critic", Size: 1}} {
		l.In = []string{last}
		if l.Name != "actor" {
			last = l.Name
		}
		must(0, d.Add(l))
	}
	return must(d.Policy("actor", "critic", 1))
}

func recorded(f map[string]checkpoint.Tensor) experience {
	e := experience{events: f["events"].Data, horizon: f["frame"].Shape[1]}
	for grid := range slices.Chunk(f["grids"].Data, 8*8*3) {
		text, colours := "", map[rune][3]uint8{}
		for i := range 8 * 8 {
			letter := rune('À' + i)
			colours[letter], text = [3]uint8{uint8(grid[3*i]), uint8(grid[3*i+1]), uint8(grid[3*i+2])}, text+string(letter)
			if i%8 == 7 {
				text += "\n"
			}
		}
		e.states = append(e.states, must(envs.NewBoard("grid", text, colours)))
	}
	for i, frame := range f["frame"].Data {
		e.steps = append(e.steps, step{int32(frame), int32(f["next"].Data[i]), envs.Action{Choice: int(f["action"].Data[i])}, f["last"].Data[i] != 0})
	}
	return e
}

func TestLossAndGradientsMatchPyTorch(t *testing.T) {
	f := must(checkpoint.Read("testdata/reference.safetensors")).Tensors
	for _, name := range []string{"scalar", "vector"} {
		s := Settings{Discount: 0.95, Lambda: 0.8, Clip: 0.2, ValueWeight: 0.5, Entropy: 0.01, Bootstrap: name == "vector"}
		if name == "scalar" {
			s.ValueClip = 0.2
		}
		rules := envs.Rules{Events: []string{"a", "b", "c"}, Rewards: map[string]float64{"a": 3, "b": -0.5, "c": 0}}
		c := must(newCritic(rules, must(weightsOf(rules)), name == "scalar"))
		network := must(c.widen(tinyPolicy()))
		load := func(which string) {
			network.Update(func(params []*nn.Param) {
				for _, p := range params {
					copy(p.Data, f[name+which+p.Name].Data)
				}
			})
		}
		load("/old/")
		a := &arena{policy: network, experience: recorded(f)}
		a.actor = must(agents.NewActor(network, &rules))
		must(0, a.look(t.Context()))
		l := newLesson(&a.experience, s, c, 2.5)

		load("/new/")
		grads := network.NewGradients()
		sum := must(l.gradient(t.Context(), network, l.visited(), grads))
		compare := func(what string, got []float32) {
			want, gap, scale := f[name+"/"+what].Data, 0.0, 0.0
			for i, w := range want {
				gap, scale = max(gap, math.Abs(float64(got[i]-w))), max(scale, math.Abs(float64(w)))
			}
			t.Logf("%s %s: %.1g", name, what, gap/scale)
			if len(got) != len(want) || !(gap <= 1e-5*scale) {
				t.Errorf("%s %s is off by %g, on a scale of %g", name, strings.ReplaceAll(what, "/", " of "), gap, scale)
			}
		}
		n := sum.steps
		compare("losses", []float32{float32(sum.policy / n), float32(sum.value / n), float32(sum.entropy / n), float32(sum.kl / n), float32(sum.clipped / n)})
		for id, p := range network.Params() {
			compare("gradient/"+p.Name, grads[id])
		}
	}
}
