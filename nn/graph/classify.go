package graph

import (
	"cmp"
	"slices"

	"loupe/nn/ops"
	"loupe/nn/tensor"
)

var mapAxes = []string{"channel", "y", "x"}

func (n *Node) isMap() bool {
	return !n.Static && slices.Equal(n.Stored.Axes, []string{"y", "x", "channel"})
}

// isVector takes a mean over a map too, whose values are still called channels.
func (n *Node) isVector() bool { return !n.Static && len(n.Dims.Axes) == 1 }

// ConvWindow is that of a convolution.
func (n *Node) ConvWindow() tensor.Window { return n.Op.(ops.Conv).Window }

// classify finds the kernel that computes a new node, if there is one.
func (g *Graph) classify(n *Node) Kind {
	alike := !slices.ContainsFunc(n.In, func(x *Node) bool { return x.Static || !x.Dims.Equal(n.Dims) || x.Shape != n.Shape })
	if n.Static || g.Sequence || len(n.In) > 1 && !alike || !n.In[0].isMap() && !n.In[0].isVector() {
		return General
	}
	x := n.In[0]
	switch op := n.Op.(type) {
	case tensor.Function:
		if kind, has := map[tensor.Function]Kind{tensor.ReLU: ReLU, tensor.Add: Add}[op]; has && n.Weight == nil && !slices.ContainsFunc(n.In, x.storedOtherwise) {
			return kind
		}
	case ops.Conv:
		if x.isMap() && n.Weight != nil && op.Axis == "channel" && op.Groups == 1 && plain(op.Window) {
			return g.classifyConv(n)
		}
	case ops.Pool:
		if x.isMap() && !op.Mean && slices.Equal(op.Window, ops.Square(3, 2, 1)) {
			return MaxPool
		} else if x.isMap() && !op.Mean && plain(op.Window) && !slices.ContainsFunc(op.Window, func(s tensor.Span) bool { return s.Size > 3 || s.Before+s.After > 0 }) {
			return SmallPool
		}
	case tensor.Reduce:
		if x.isMap() && op.How == tensor.Mean && slices.Equal(n.Dims.Axes, mapAxes[:1]) {
			return Average
		}
	case ops.BatchNorm:
		if x.isMap() && len(n.Statistics) == 2 && op.Axis == "channel" && n.Statistics[0].Fixed && n.Statistics[1].Fixed {
			return BatchNorm
		}
	case tensor.Merge:
		if x.isMap() && slices.Equal(op.Axes, mapAxes) {
			return Flatten
		}
	case ops.Linear:
		if x.isVector() && n.Bias != nil {
			return Linear
		}
	}
	return General
}

// plain reports whether a window slides along y and then x, without dilation.
func plain(w tensor.Window) bool {
	return slices.Equal(w.Taps().Axes, mapAxes[1:]) && w[0].Dilation == 1 && w[1].Dilation == 1
}

func (n *Node) storedOtherwise(other *Node) bool {
	return !slices.Equal(n.Stored.Axes, other.Stored.Axes)
}

// classifyConv also finds the owner of shared weights. Back ends pack those once, so they must be used in one way.
func (g *Graph) classifyConv(n *Node) Kind {
	for _, earlier := range g.Nodes[:n.ID] {
		if earlier.Weight == n.Weight && (earlier.Kind == Conv || earlier.Kind == WideConv) {
			if earlier.Bias != n.Bias || !slices.Equal(earlier.ConvWindow(), n.ConvWindow()) {
				return General
			}
			n.Owner = cmp.Or(n.Owner, earlier)
		}
	}
	if slices.Equal(n.ConvWindow(), ops.Square(3, 1, 1)) {
		return Conv
	}
	return WideConv
}
