package bindings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"loupe/nn"
	"loupe/nn/checkpoint"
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
			doc: "Reads all that a file holds, such as activations and labels from another program. Weights under a key such as state_dict or model are also at the top level. " +
				"What cannot be read, such as a Python object, is a string that starts \"not read\" and says why.",
			returns: "a tensor if it was saved alone, and otherwise tables nested as in the file",
			example: saved + "\nreport.show(nn.import(report.path(\"cache.safetensors\")))",
			run: func(c *call) any {
				contents, err := nn.Import(c.text("path"), c.texts("axes"))
				c.check(err)
				return c.imported(contents)
			},
		},
	}}
}

// imported converts what nn.Import gives. In a list None is false, since nil would end it.
func (c *call) imported(value any) lua.LValue {
	switch v := value.(type) {
	case *tensor.Tensor:
		return c.toLua(c.tensorResult(v, nil))
	case checkpoint.Unread:
		return lua.LString("not read: " + v)
	case []any:
		return c.list(len(v), func(i int) lua.LValue {
			if v[i] == nil {
				return lua.LFalse
			}
			return c.imported(v[i])
		})
	case checkpoint.Dict:
		table := c.state.CreateTable(0, len(v))
		for _, key := range slices.SortedFunc(maps.Keys(v), func(a, b any) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) }) {
			table.RawSet(c.toLua(key), c.imported(v[key]))
		}
		return table
	}
	return c.toLua(value)
}

func byName[T any](entries []named[T]) map[string]T {
	all := make(map[string]T, len(entries))
	for _, entry := range entries {
		all[entry.name] = entry.value
	}
	return all
}
