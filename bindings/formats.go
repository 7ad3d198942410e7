package bindings

import (
	"fmt"

	"loupe/nn/formats"
	"loupe/report"
)

// formatOptions are those of nn.load that other programs' files take.
var formatOptions = []param{
	{"normalize", either("a path, or false", aPath(reading), aFlag), nil,
		"for an agent of Stable-Baselines3, the file of its VecNormalize statistics, or false if it had none; by default they are looked for beside it"},
	{"sizes", mapOf[int]("a table of name = size", whole(1, largestWhole)), nil, "for an ONNX file, fixes open dimensions; by default each takes the size that a run gives it"},
	{"state", mapOf[string]("a table of input = output", aString), nil, "for an ONNX file, the inputs that are recurrent state, each with the output that is its next value"},
}

func (c *call) formatOptions() (o formats.Options) {
	o.Sizes, o.State = byName(get[[]named[int]](c, "sizes")), byName(get[[]named[string]](c, "state"))
	switch given := get[any](c, "normalize").(type) {
	case string:
		o.Statistics = given
	case bool:
		if given {
			c.fail("normalize must be a path, or false")
		}
		o.Unnormalised = true
	}
	return o
}

// gated has the further files that a model leads to pass the gate, and its notes reach the user.
func (r *Runtime) gated(o formats.Options) formats.Options {
	o.Admit = func(path string) error {
		_, err := r.resolve(path, reading)
		return err
	}
	o.Note = func(text string) { fmt.Fprintln(r.recorded(r.host.Err), report.Escape(text)) }
	return o
}
