package bindings

import (
	"bytes"
	"image"
	"reflect"
	"unsafe"

	lua "github.com/yuin/gopher-lua"

	"loupe/envs"
	"loupe/envs/gym"
	"loupe/nn/tensor"
	"loupe/report"
)

// frame is a level that no longer changes. Its pixels are drawn when they are asked for.
type frame struct{ level envs.State }

func (f frame) pixels() []byte {
	rgb := make([]byte, envs.FrameBytes)
	f.level.Render(rgb)
	return rgb
}

func (f frame) image() image.Image { return envs.PictureOf(f.level) }

func frameClass() class {
	const given = "local frame = envs.procgen{ seed = 1 }:frame()\n"
	return class{
		name: "frame", goType: reflect.TypeFor[frame](),
		doc:     "A 64x64 RGB picture of a level, or a state of a Gymnasium environment, which is drawn when it is looked at. Frames that a policy would see alike are equal under ==.",
		text:    func(any) string { return "frame 64x64" },
		picture: func(r *Runtime, self any) string { return r.host.Out.Picture(self.(frame).image()) },
		operators: map[string]func(*call) any{"__eq": func(c *call) any {
			a, _ := unwrap[frame](c.L.Get(1))
			b, _ := unwrap[frame](c.L.Get(2))
			return bytes.Equal(envs.Content(a.level), envs.Content(b.level))
		}},
		fields: []field{fieldOf("seed", "that of its episode's reset in Gymnasium, or else false", func(f frame) any {
			if state, ok := envs.Present(f.level).(*gym.State); ok {
				return state.Seed()
			}
			return false
		})},
		methods: []function{
			{
				name:    "frame:observation",
				doc:     "Gives what the world shows, as it gives it.",
				returns: "a table of tensors: one named observation, or one for each key of a dictionary",
				example: given + "print(frame:observation().observation:max())",
				run:     func(c *call) any { return c.result(observationToLua(envs.ObservationOf(c.self.(frame).level))) },
			},
			{
				name:    "frame:bytes",
				doc:     "Gives the pixels: row (top first), column, RGB.",
				returns: "a string of 12,288 bytes",
				example: given + "print(frame:bytes():byte(1, 3))",
				run: func(c *call) any {
					rgb := c.self.(frame).pixels()
					return lua.LString(unsafe.String(&rgb[0], len(rgb))) // nothing else holds rgb
				},
			},
			{
				name:    "frame:tensor",
				doc:     "Gives the pixels as a network's input, from 0 to 1. A tensor has no theme, so a run cannot check its sprites.",
				returns: "a tensor with the axes batch, channel, y and x",
				example: given + "print(frame:tensor():mean())",
				run:     func(c *call) any { return c.result(frameTensor(c.self.(frame).pixels())) },
			},
			{
				name:    "frame:save",
				args:    []param{{"path", aPath(writing), required, "the file to write"}},
				options: []param{{"scale", whole(1, 64), 1, "enlarges each pixel"}},
				doc:     "Saves the picture as a PNG file.",
				example: given + "frame:save(report.path(\"maze.png\"), { scale = 8 })",
				run: func(c *call) any {
					return c.result(nil, report.SavePNG(c.text("path"), report.Enlarge(c.self.(frame).image(), c.int("scale"))))
				},
			},
		},
	}
}

func observationToLua(o envs.Observation) (all record, _ error) {
	for i, field := range o.Fields() {
		values := make([]float32, field.Len())
		o.Observe(i, values)
		t, err := tensor.From(values, field.Axes, field.Shape)
		if err != nil {
			return nil, err
		}
		all = append(all, named[any]{field.Name, t})
	}
	return all, nil
}

func frameTensor(rgb []byte) (*tensor.Tensor, error) {
	t, err := tensor.From(each(rgb, func(b byte) float32 { return float32(b) / 255 }),
		[]string{"batch", "y", "x", "channel"}, []int{1, envs.FrameSide, envs.FrameSide, 3})
	if err != nil {
		return nil, err
	}
	return t.Permute("batch", "channel", "y", "x")
}
