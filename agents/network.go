package agents

import (
	"fmt"
	"slices"
	"strings"

	"loupe/envs"
	"loupe/nn"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// NetworkOptions describes an agent for [NewNetwork].
type NetworkOptions struct {
	// Width is that of the hidden layers, and Memory adds an LSTM as wide.
	Width  int
	Memory bool
	Seed   uint64
}

// leastPicture is the smallest side that the convolutions take.
const leastPicture = 36

// NewNetwork makes an untrained agent that fits a world. It is Stable-Baselines3's usual one: the convolutions of
// DQN for each picture, and then two layers of tanh for the actor and two for the critic.
func NewNetwork(w envs.World, o NetworkOptions) (*nn.Model, error) {
	game, err := Start(w, 0, 0)
	if err != nil {
		return nil, err
	}
	state, err := game.State()
	if err != nil {
		return nil, err
	}
	d, rules := nn.NewNetwork(), w.Rules()
	space := rules.Actions
	outputs, err := tensor.Try(func() map[string]*nn.Tensor { return heads(d, encode(d, state, o.Width), &rules, o) })
	if err != nil {
		return nil, err
	}
	policy, err := d.Model(outputs, o.Seed)
	if err != nil {
		return nil, err
	}
	scaleLayer(policy, "actor.head", 0.01) // so that it starts by trying everything
	if space.IsOwn() {
		return policy, nil
	}
	return policy, policy.SetAgent(nn.Agent{Choices: space.Choices, Low: space.Low, High: space.High})
}

// encode gives one vector of all that a state shows.
func encode(d *nn.Design, state envs.State, width int) *nn.Tensor {
	if envs.IsFrame(state) {
		return convolve(d, nn.Image, d.Input(nn.Image, tensor.Shape{Axes: []string{"channel", "y", "x"}, Sizes: []int{3, envs.FrameSide, envs.FrameSide}}))
	}
	var parts []*nn.Tensor
	for _, field := range envs.ObservationOf(state).Fields() {
		shape := tensor.Shape{Axes: field.Axes, Sizes: field.Shape}
		if min(shape.Size("y"), shape.Size("x")) >= leastPicture {
			parts = append(parts, convolve(d, field.Name, tensor.Mul.Of(d.Input(field.Name, shape.Only("channel", "y", "x")), tensor.Scalar(1.0/255))))
		} else if field.Count > 0 {
			codes := nn.Module{Design: d, Name: field.Name + ".embedding"}.Embedding(ops.Label(d.Input(field.Name, shape), "part"), field.Count, width)
			parts = append(parts, ops.Merge(codes, "feature", codes.Axes()...))
		} else if x := d.Input(field.Name, shape); slices.Equal(field.Axes, []string{"feature"}) {
			parts = append(parts, x)
		} else {
			parts = append(parts, ops.Merge(x, "feature", field.Axes...))
		}
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return tensor.Must(tensor.Concat("feature", parts))
}

func convolve(d *nn.Design, name string, x *nn.Tensor) *nn.Tensor {
	for i, layer := range []struct{ channels, kernel, stride int }{{32, 8, 4}, {64, 4, 2}, {64, 3, 1}} {
		conv := nn.Module{Design: d, Name: fmt.Sprint(name, ".conv", i+1)}
		x = conv.Conv(x, layer.channels, ops.Conv{Axis: "channel", Window: ops.Square(layer.kernel, layer.stride, 0), Groups: 1})
		x = d.Site(fmt.Sprint(name, ".relu", i+1, "_out"), tensor.ReLU.Of(x))
	}
	return ops.Merge(x, "feature", x.Axes()...)
}

func heads(d *nn.Design, x *nn.Tensor, rules *envs.Rules, o NetworkOptions) map[string]*nn.Tensor {
	if o.Memory {
		x = nn.Module{Design: d, Name: "lstm"}.LSTM(x, nn.Recurrence{Axis: "feature", Size: o.Width})
	}
	tower := func(name string, outputs int) *nn.Tensor {
		y := x
		for layer := 1; layer <= 2; layer++ {
			y = nn.Module{Design: d, Name: fmt.Sprint(name, ".fc", layer)}.Linear(y, "feature", o.Width)
			y = d.Site(fmt.Sprint(name, ".tanh", layer, "_out"), tensor.Tanh.Of(y))
		}
		return nn.Module{Design: d, Name: name + ".head"}.Linear(y, "feature", outputs)
	}
	actor, critic := tower("actor", leastOutputs(rules)), tower("critic", 1)
	if !rules.Actions.IsContinuous() {
		return map[string]*nn.Tensor{Logits: actor, Value: critic}
	}
	spread := d.Weight("actor."+LogStd, tensor.ShapeOf(actor), new(float32(0)))
	// An output must depend on the input.
	return map[string]*nn.Tensor{Mean: actor, Value: critic, LogStd: tensor.Add.Of(tensor.Mul.Of(actor, tensor.Scalar(0)), spread)}
}

// scaleLayer multiplies a layer's weights and bias.
func scaleLayer(policy *nn.Model, layer string, by float32) {
	policy.Update(func(params []*nn.Param) {
		for _, p := range params {
			if strings.HasPrefix(p.Name, layer+".") {
				for i := range p.Data {
					p.Data[i] *= by
				}
			}
		}
	})
}
