package bindings

import (
	"slices"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/photo"
	"loupe/internal/parallel"
	"loupe/internal/pick"
	"loupe/nn"
	"loupe/nn/language"
	"loupe/nn/tensor"
	"loupe/probes"
	"loupe/sae"
)

// imageOptions say how a file becomes a network's input.
var imageOptions = []param{
	{"mean", oneOrMore[float64](between(-1e6, 1e6)), nil, "taken from values of 0 to 1: one for all channels, or for each; by default ImageNet's, or 0 for grey"},
	{"std", oneOrMore[float64](between(1e-6, 1e6)), nil, "what they are then divided by; by default ImageNet's, or 1 for grey"},
	{"crop", between(0, 1), nil, "the share of the shorter side to keep, from the middle, or 0 to stretch the whole picture; by default 0.875, or 1 for grey"},
	{"resample", oneOf("bilinear", "bicubic"), nil, "how to resize; by default bilinear"},
}

// recipeFor is a transformer's own, and for any other network converts some imageOptions.
func (c *call) recipeFor(model any) *photo.Recipe {
	if vit, ok := model.(*language.Model); ok {
		r, err := vit.Recipe()
		c.check(err)
		return r
	}
	m := network(model)
	input := m.Inputs()[0]
	shape := tensor.Shape{Axes: input.Axes, Sizes: input.Shape}
	channels := shape.Size("channel")
	if len(m.Inputs()) > 1 || len(shape.Axes) != 3 || shape.Size("y")*shape.Size("x") == 0 || channels != 1 && channels != 3 {
		c.fail("images need a network with one input of y, x and 1 or 3 channels, and this one reads %v", m.Inputs())
	}
	r := &photo.Recipe{Width: shape.Size("x"), Height: shape.Size("y"), Bicubic: c.text("resample") == "bicubic",
		Crop: 0.875, Mean: []float64{0.485, 0.456, 0.406}, Std: []float64{0.229, 0.224, 0.225}}
	if channels == 1 {
		r.Crop, r.Mean, r.Std = 1, []float64{0}, []float64{1}
	}
	perChannel := func(name string, usual []float64) []float64 {
		given := givenOr(c, name, usual)
		if len(given) != 1 && len(given) != channels {
			c.fail("%s has %d values, and the network reads %d channels", name, len(given), channels)
		}
		return slices.Repeat(given, channels/len(given))
	}
	r.Crop, r.Mean, r.Std = givenOr(c, "crop", r.Crop), perChannel("mean", r.Mean), perChannel("std", r.Std)
	if r.Crop > 0 && r.Crop < 0.1 {
		c.fail("crop must be 0, or from 0.1 to 1")
	}
	return r
}

// readImages takes paths that have passed the gate.
func (c *call) readImages(r *photo.Recipe, paths []string) ([]envs.State, error) {
	if err := tensor.Fits(float64(len(paths)) * float64(r.Width*r.Height*len(r.Mean)) / 4); err != nil {
		c.fail("keeping %d images %v", len(paths), err)
	}
	images := make([]envs.State, len(paths))
	return images, parallel.Try(c.context(), len(paths), func(i int) (err error) {
		images[i], err = photo.Read(r, paths[i])
		return err
	})
}

// imageSample converts a scan's images and labels.
func (c *call) imageSample() probes.Sample {
	c.refuse("with images", "mazes", "environment", "targets", "n", "played", "mouse")
	images := get[[]envs.State](c, "images")
	sample := probes.Sample{
		Input:  func(m *nn.Model, rows []int) (nn.Input, error) { return agents.Input(m, pick.At(images, rows)) },
		Groups: sae.Copies(each(images, func(s envs.State) sae.Example { return sae.Example{State: s} })),
	}
	for _, target := range get[[]named[[][]float64]](c, "labels") {
		sample.Targets = append(sample.Targets, probes.Target{Name: target.name, Labels: target.value})
	}
	return sample
}

func init() {
	register(func() module {
		return module{name: "nn", classes: []class{{name: "policy", methods: []function{{
			name:    "policy:images",
			args:    []param{filesArgument},
			options: imageOptions,
			doc: "Reads image files for a network of images, by default as torchvision prepares ImageNet's. " +
				"They go wherever levels do: to a run, a scan of probes, autoencoders and shift.",
			returns: "a list of frames",
			example: `local net = nn.define(function(inputs)
  return { logits = inputs.x:conv("conv", 4):mean{ "y", "x" }:linear("head", 2) }
end, { inputs = { x = { channel = 3, y = 32, x = 32 } } })
envs.procgen{ seed = 1 }:frame():save(report.path("maze.png"))
print(net:run(net:images(report.path("maze.png"))).logits)`,
			run: loadImages,
		}}}, {name: "lm", methods: []function{{
			name:    "lm:images",
			args:    []param{filesArgument},
			doc:     "Reads image files for a model of images, as its preprocessor_config.json says. They go to a run, a scan of probes, autoencoders and shift.",
			returns: "a list of frames",
			example: aSmallModel + `print(pcall(lm.images, lm, "cat.png"))   -- this model reads texts`,
			run:     loadImages,
		}}}}}
	})
}

var filesArgument = param{"files", oneOrMore[string](aPath(reading)), required, "PNG, JPEG, GIF, BMP or WebP"}

func loadImages(c *call) any {
	images, err := c.readImages(c.recipeFor(c.self), c.texts("files"))
	c.check(err)
	return each(images, stateToLua)
}
