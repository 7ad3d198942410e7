package nn

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"loupe/internal/suggest"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// Check runs the model, and compares some of its outputs or sites with those that another library gave
// for the same input. Each may differ by a share, tolerance, of its largest value. The error names the
// first to go wrong, as weights do not say how they were wired.
func (m *Model) Check(ctx context.Context, in Input, want map[string]*Tensor, tolerance float64) error {
	var names, sites []string
	for _, site := range slices.Concat(m.Sites(), m.Outputs()) {
		if !slices.Contains(names, site.Name) {
			names = append(names, site.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if !slices.Contains(names, name) {
			return fmt.Errorf("the check has %q, which is no output or site%s", name, suggest.Hint(name, names))
		} else if _, err := m.match(name); err == nil {
			sites = append(sites, name)
		}
	}
	if len(want) == 0 {
		return fmt.Errorf("the check has nothing to compare: give any of %v", m.Outputs())
	}
	r, err := m.Run(ctx, in, RunOptions{Cache: sites})
	if err != nil {
		return err
	}
	maps.Copy(r.Cache, r.Outputs)
	for _, name := range names {
		if want[name] == nil {
			continue
		} else if err := compare(r.Cache[name], want[name], tolerance); err != nil {
			return fmt.Errorf("%s %w", name, err)
		}
	}
	return nil
}

// compare matches axes by name if it can, and otherwise by their order, passing over those of size 1.
func compare(got, want *Tensor, tolerance float64) error {
	if !tensor.ShapeOf(got).Equal(tensor.ShapeOf(want)) {
		long := func(t *Tensor) []int {
			return slices.DeleteFunc(slices.Clone(t.Shape()), func(n int) bool { return n == 1 })
		}
		if !slices.Equal(long(got), long(want)) {
			return fmt.Errorf("has the shape %s, and the check %s", got.Describe(), want.Describe())
		}
		want = ops.Split(ops.Merge(want, "all", want.Axes()...), "all", tensor.ShapeOf(got))
	}
	gap, scale := tensor.Abs.Of(tensor.Sub.Of(got, want)).Total(tensor.Max), tensor.Abs.Of(want).Total(tensor.Max)
	if !(gap <= tolerance*scale) {
		return fmt.Errorf("differs from the check by %.3g, where its values reach %.3g: the network is wired otherwise at or before it", gap, scale)
	}
	return nil
}
