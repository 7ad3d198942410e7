package nn

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"loupe/nn/graph"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// Image names the input of a policy's Design, and is also its site.
const Image = "image"

// Layer is one of the six ops that IMPALA is made of, as data. Its site is Name + "_out", and its
// weights are Name + ".weight" and Name + ".bias", as in PyTorch.
type Layer struct {
	Op   string   `json:"op"` // conv, maxpool, relu, add, flatten or linear
	Name string   `json:"name"`
	In   []string `json:"in"`             // earlier layers, or Image
	Size int      `json:"size,omitempty"` // the outputs of conv and linear
	// Shares names an earlier conv of the same shape, whose weights this one uses too.
	Shares string `json:"shares,omitempty"`
}

var layerOps = map[graph.Kind]string{
	graph.Conv: "conv", graph.MaxPool: "maxpool", graph.ReLU: "relu", graph.Add: "add", graph.Flatten: "flatten", graph.Linear: "linear",
}

// NewDesign starts the design of a policy, which has only its Image.
func NewDesign() *Design {
	d, _ := NewPatchedDesign(1) // 1 divides every side
	return d
}

// NewPatchedDesign starts a design whose Image has a position for each square
// patch of the frame. Its channels are that patch's bytes: row, column, RGB.
func NewPatchedDesign(side int) (*Design, error) {
	if side < 1 || side > maxPatch || frameSide%side != 0 {
		return nil, fmt.Errorf("a patch's side must be a power of 2 up to %d, but is %d", maxPatch, side)
	}
	d := NewNetwork()
	d.Input(Image, patchedShape(side).Named())
	return d, nil
}

func layerOf(site string) string { return strings.TrimSuffix(site, "_out") }

// Layer finds the output of a layer, or an input.
func (d *Design) Layer(name string) *Tensor { return cmp.Or(d.sites[name+"_out"], d.sites[name]) }

// Add appends a layer.
func (d *Design) Add(l Layer) error {
	switch {
	case !layerName.MatchString(l.Name):
		return fmt.Errorf("%.120q is not a layer's name: use letters, digits, dots, dashes and underscores", l.Name)
	case d.sites[l.Name+"_out"] != nil || l.Name == Image:
		return fmt.Errorf("the name %s is taken: each layer needs its own", l.Name)
	case len(d.sites) > MaxLayers:
		return fmt.Errorf("%s is one layer too many: the limit is %d", l.Name, MaxLayers)
	}
	in := make([]*Tensor, len(l.In))
	for i, name := range l.In {
		if in[i] = d.Layer(name); in[i] == nil {
			return fmt.Errorf("%s reads %.120q, which is not an earlier layer", l.Name, name)
		}
	}
	if _, err := tensor.Try(func() *Tensor { return d.layer(l, in) }); err != nil {
		return fmt.Errorf("%s: %w", l.Name, err)
	}
	return nil
}

func (d *Design) layer(l Layer, in []*Tensor) *Tensor {
	inputs, most := cmp.Or(map[string]int{"add": 2}[l.Op], 1), map[string]int{"conv": MaxChannels, "linear": MaxFeatures}[l.Op]
	if len(in) != inputs {
		tensor.Failf("%.20q has %d inputs instead of %d", l.Op, len(in), inputs)
	} else if l.Size > most || l.Size < min(most, 1) {
		tensor.Failf("the size of %.20q must be from %d to %d, but is %d", l.Op, min(most, 1), most, l.Size)
	} else if l.Shares != "" && l.Op != "conv" {
		tensor.Failf("only a conv can share weights")
	}
	x, m := in[0], Module{Design: d, Name: l.Name, Shares: l.Shares}
	if flat := len(x.Axes()) == 1; flat && (l.Op == "conv" || l.Op == "maxpool" || l.Op == "flatten") {
		tensor.Failf("%s needs a map, but %s %s is a vector", l.Op, l.In[0], x.Describe())
	} else if !flat && l.Op == "linear" {
		tensor.Failf("linear needs a vector, but %s %s is a map: flatten it first", l.In[0], x.Describe())
	}
	switch l.Op {
	case "conv":
		if owner := d.nodes[d.sites[l.Shares+"_out"]]; owner != nil && owner.Owner != nil {
			m.Shares = layerOf(owner.Owner.Site)
		}
		return m.Conv(x, l.Size, ops.Conv{Axis: "channel", Window: ops.Square(3, 1, 1), Groups: 1})
	case "linear":
		return m.Linear(x, "feature", l.Size)
	case "maxpool":
		return m.out(tensor.Do(ops.Pool{Window: ops.Square(3, 2, 1)}, x))
	case "relu":
		return m.out(tensor.ReLU.Of(x))
	case "flatten":
		return m.out(ops.Merge(x, "feature", x.Axes()...))
	case "add":
		if !tensor.ShapeOf(x).Equal(tensor.ShapeOf(in[1])) {
			tensor.Failf("add needs equal shapes, but got %s %s and %s %s", l.In[0], x.Describe(), l.In[1], in[1].Describe())
		}
		return m.out(tensor.Add.Of(in...))
	}
	tensor.Failf("there is no op %.20q: want conv, maxpool, relu, add, flatten or linear", l.Op)
	return nil
}

// Policy makes an untrained policy whose heads are the two layers named. It
// shares nothing with the design.
func (d *Design) Policy(logits, value string, seed uint64) (*Model, error) {
	if err := errors.Join(d.checkHead("logits", logits, actions), d.checkHead("value", value, 1)); err != nil {
		return nil, err
	}
	return d.Model(map[string]*Tensor{"logits": d.Layer(logits), "value": d.Layer(value)}, seed)
}

func (d *Design) checkHead(what, layer string, size int) error {
	switch t := d.Layer(layer); {
	case t == nil:
		return fmt.Errorf("the %s must come from a layer, but there is no %.120q", what, layer)
	case !slices.Equal(t.Shape(), []int{size}):
		return fmt.Errorf("the %s must be a vector of %d, but that is %s %s", what, size, layer, t.Describe())
	}
	return nil
}

// layerList is the architecture of a policy that is made only of Layers.
type layerList struct {
	Layers []Layer `json:"layers"`
	Logits string  `json:"logits"`
	Value  string  `json:"value"`
	Patch  int     `json:"patch,omitempty"` // its side, if above 1
}

func layersOf(g *graph.Graph) []Layer {
	layers := make([]Layer, len(g.Nodes)-1)
	for i, n := range g.Nodes[1:] {
		layers[i] = Layer{Op: layerOps[n.Kind], Name: layerOf(n.Site)}
		for _, in := range n.In {
			layers[i].In = append(layers[i].In, layerOf(in.Site))
		}
		if n.Weight != nil {
			layers[i].Size = n.Shape.C
		}
		if n.Owner != nil {
			layers[i].Shares = layerOf(n.Owner.Site)
		}
	}
	return layers
}

// graph builds the layers, with no room for their weights.
func (a *layerList) graph() (*graph.Graph, error) {
	d, err := NewPatchedDesign(cmp.Or(a.Patch, 1))
	for i := 0; i < len(a.Layers) && err == nil; i++ {
		err = d.Add(a.Layers[i])
	}
	if err == nil {
		err = errors.Join(d.checkHead("logits", a.Logits, actions), d.checkHead("value", a.Value, 1))
	}
	if err != nil {
		return nil, err
	}
	d.graph.Outputs = []graph.Output{{Name: "logits", Node: d.nodes[d.Layer(a.Logits)]}, {Name: "value", Node: d.nodes[d.Layer(a.Value)]}}
	return d.graph, nil
}

func (a *layerList) build() (*Model, error) {
	g, err := a.graph()
	if err != nil {
		return nil, err
	}
	return designedModel(g, a, layersVersion)
}

// preferLayers describes m as Layers, if that loses nothing.
func (m *Model) preferLayers() {
	if m.CheckPolicy() != nil {
		return
	}
	a := &layerList{Layers: layersOf(m.graph), Logits: layerOf(m.logits.Site), Value: layerOf(m.value.Site)}
	if side := patchOf(m.input); side > 1 {
		a.Patch = side
	}
	if g, err := a.graph(); err == nil && describe(nodeListOf(g)) == m.description {
		m.description, m.version = describe(a), layersVersion
	}
}
