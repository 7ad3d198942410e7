package bindings

import (
	"maps"
	"slices"

	"loupe/nn"
	"loupe/nn/tensor"
)

func init() { register(exchangePart) }

func exchangePart() module {
	const saved = aSmallRun + `local _, cache = policy:run(mazes, { cache = "*block3*resadd_out" })
nn.export(report.path("cache.safetensors"), cache)`
	return module{name: "nn", functions: []function{
		{
			name: "nn.export",
			args: []param{
				{"path", aPath(writing), required, "ending in .npy, .npz or .safetensors"},
				{"tensors", either("a tensor, or a table of name = tensor", mapOf[*tensor.Tensor]("", aTensor),
					mapped(aTensor, func(_ *Runtime, t *tensor.Tensor) (any, error) { return []named[*tensor.Tensor]{{"", t}}, nil })), required, "such as a run's cache"},
			},
			doc:     "Saves tensors as float32, for other programs. Only safetensors files keep the names of axes and the lengths of texts.",
			example: saved,
			run: func(c *call) any {
				return c.result(nil, nn.Export(c.text("path"), byName(get[[]named[*tensor.Tensor]](c, "tensors"))))
			},
		},
		{
			name: "nn.import",
			args: []param{{"path", aPath(reading), required, "a .npy, .npz, safetensors or PyTorch file"}},
			options: []param{{"axes", someAxes, nil,
				"names for each tensor that has as many; by default those saved, or with the depth: batch; batch, feature; batch, position, feature; batch, channel, y, x"}},
			doc:     "Reads tensors, such as activations and labels from another program.",
			returns: "a tensor if it was saved alone, and otherwise a table of name = tensor",
			example: saved + "\nreport.show(nn.import(report.path(\"cache.safetensors\")))",
			run: func(c *call) any {
				tensors, err := nn.Import(c.text("path"), c.texts("axes"))
				if c.check(err); len(tensors) == 1 && tensors[""] != nil {
					return c.tensorResult(tensors[""], nil)
				}
				return dictionary(each(slices.Sorted(maps.Keys(tensors)), func(name string) named[any] {
					return named[any]{name, c.tensorResult(tensors[name], nil)}
				}))
			},
		},
	}}
}

func byName[T any](entries []named[T]) map[string]T {
	all := make(map[string]T, len(entries))
	for _, entry := range entries {
		all[entry.name] = entry.value
	}
	return all
}
