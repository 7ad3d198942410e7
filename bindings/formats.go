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
}

func (c *call) formatOptions() (o formats.Options) {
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
