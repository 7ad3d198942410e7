package assessors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"loupe/agents"
	"loupe/agents/credit"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn"
	"loupe/nn/tensor"
)

// View is all that a head may see.
type View struct {
	// Site is a name, or a pattern that matches one. By default it is the last of the trunk.
	Site string
	// Channels, unless nil, are the only channels seen; at a flat site, the only features.
	Channels []int
	// Around, if set, is an object. Only the cells within Radius of it are seen, and
	// nothing in a level that lacks it.
	Around *maze.Object
	Radius int
	// Signs shows each value's positive and negative part apart, as the ReLU after a residual stream would.
	Signs bool
	// Kernel weighs the frames so far by lag, as in a [credit.Trace]. By default only the present counts.
	Kernel []float64

	channels, height, side int // of the site; the last two are 1 if it is flat
}

// resolve fits the view to a network.
func (v *View) resolve(network *nn.Model) error {
	if trunk := network.Trunk(); v.Site == "" {
		v.Site = trunk[len(trunk)-1].Name
	}
	names, err := network.Match(v.Site)
	if err != nil {
		return err
	} else if len(names) > 1 {
		return fmt.Errorf("it reads one site, but %q matches %d", v.Site, len(names))
	}
	sites := network.Sites()
	site := sites[slices.IndexFunc(sites, func(s nn.Site) bool { return s.Name == names[0] })]
	shape := tensor.Shape{Axes: site.Axes, Sizes: site.Shape}
	v.Site, v.channels = names[0], cmp.Or(shape.Size("channel"), shape.Size("feature"), shape.Len())
	v.side = cmp.Or(shape.Size("x"), 1)
	v.height = shape.Len() / v.channels / v.side
	switch {
	case v.Around != nil && len(shape.Axes) == 1:
		return fmt.Errorf("it cannot look around the %v, as %s is not a map", v.Around, v.Site)
	case v.Around != nil && (v.Radius < 0 || v.Radius >= v.side):
		return fmt.Errorf("its radius must be from 0 to %d at %s, but is %d", v.side-1, v.Site, v.Radius)
	case v.Channels == nil:
		for c := range v.channels {
			v.Channels = append(v.Channels, c)
		}
	case len(v.Channels) == 0 || slices.Min(v.Channels) < 0 || slices.Max(v.Channels) >= v.channels:
		return fmt.Errorf("it needs one or more of the channels 0 to %d of %s", v.channels-1, v.Site)
	}
	if v.Kernel == nil {
		v.Kernel = []float64{1}
	}
	if !slices.ContainsFunc(v.Kernel, func(k float64) bool { return k != 0 }) {
		return errors.New("its kernel is all zeros, so it would see nothing")
	}
	return nil
}

// window is the rows and columns of cells that are seen.
func (v *View) window() (down, across int) {
	if v.Around != nil {
		return 2*v.Radius + 1, 2*v.Radius + 1
	}
	return v.height, v.side
}

func (v *View) width() int {
	down, across := v.window()
	if v.Signs {
		return 2 * down * across * len(v.Channels)
	}
	return down * across * len(v.Channels)
}

// see fills z, which starts as zeros, from one frame's activations: row, column, channel.
func (v *View) see(z, site []float32, state envs.State) {
	top, left := 0, 0
	down, across := v.window()
	if v.Around != nil {
		l := envs.Present(state).(*maze.Level)
		sq, ok := l.Find(*v.Around)
		if !ok {
			return
		}
		top, left = l.Cell(sq, v.side)
		top, left = top-v.Radius, left-v.Radius
	}
	for y := max(top, 0); y < min(top+down, v.height); y++ {
		for x := max(left, 0); x < min(left+across, v.side); x++ {
			for i, c := range v.Channels {
				at, value := ((y-top)*across+x-left)*len(v.Channels)+i, site[(y*v.side+x)*v.channels+c]
				if v.Signs && value < 0 {
					at, value = at+len(z)/2, -value
				}
				z[at] = value
			}
		}
	}
}

// moment is the frames of an episode so far, with the present last.
type moment []envs.State

// back gives the frame so many steps ago, or nil if the episode had not begun.
func (m moment) back(lag int) envs.State {
	if lag >= len(m) {
		return nil
	}
	return m[len(m)-1-lag]
}

// maxSeen is the most values that a head is shown at once: 1 GB.
const maxSeen = 1 << 28

// rows gives what the view shows at each moment, with the axes batch and feature.
func (v *View) rows(ctx context.Context, network *nn.Model, moments []moment) (*nn.Tensor, error) {
	var frames []envs.State
	number, width := map[envs.State]int{}, v.width()
	for _, m := range moments {
		for lag, k := range v.Kernel {
			if _, known := number[m.back(lag)]; k != 0 && m.back(lag) != nil && !known {
				number[m.back(lag)], frames = len(frames), append(frames, m.back(lag))
			}
		}
	}
	if n := max(len(frames), len(moments)); n > maxSeen/width {
		return nil, fmt.Errorf("%d frames of %d features are over the limit of %d values: show it fewer moments, channels or cells, or a later site", n, width, maxSeen)
	}
	z, err := v.frames(ctx, network, frames)
	if err != nil {
		return nil, err
	}
	trace, err := credit.NewTrace(width, v.Kernel)
	if err != nil {
		return nil, err
	}
	rows, eligible, unseen := make([]float32, 0, len(moments)*width), make([]float64, width), make([]float32, width)
	for _, m := range moments {
		trace.Begin()
		for _, l := range m[max(0, len(m)-len(v.Kernel)):] {
			seen := unseen
			if i, ok := number[l]; ok {
				seen = z.Row(i)
			}
			if err := trace.See(seen); err != nil {
				return nil, fmt.Errorf("at %s, %w", v.Site, err)
			}
		}
		trace.Eligible(eligible, nil)
		for _, e := range eligible {
			rows = append(rows, float32(e))
		}
	}
	return tensor.From(rows, []string{"batch", "feature"}, []int{len(moments), width})
}

// frames gives a row for each level, before the kernel.
func (v *View) frames(ctx context.Context, network *nn.Model, levels []envs.State) (nn.Matrix, error) {
	z := nn.NewMatrix(len(levels), v.width())
	if len(levels) == 0 {
		return z, nil
	}
	for _, state := range levels {
		if _, ok := envs.Present(state).(*maze.Level); !ok && v.Around != nil {
			return z, errors.New("it can look around an object only in a maze")
		}
	}
	in, err := agents.Input(network, levels)
	if err != nil {
		return z, err
	}
	return z, network.Stream(ctx, in, nn.RunOptions{Cache: []string{v.Site}, NoOutputs: true}, func(first int, r *nn.Result) error {
		values, size := nn.Vectors(r.Cache[v.Site]).Data, v.height*v.side*v.channels
		nn.Parallel(r.Cache[v.Site].Size("batch"), func(i int) { v.see(z.Row(first+i), values[i*size:], levels[first+i]) })
		return nil
	})
}
