package nn

import (
	"fmt"
	"math"
	"slices"

	"loupe/internal/seeded"
	"loupe/nn/graph"
)

// MaxWidth is the widest IMPALA, at 75 million weights.
const MaxWidth = 24

// actions is how many a policy chooses from.
const actions = 15

// Impala makes an untrained IMPALA policy for 64x64 frames and 15 actions. Its
// blocks have 16, 32 and 32 times width channels.
func Impala(width int, seed uint64) (*Model, error) {
	if width < 1 || width > MaxWidth {
		return nil, fmt.Errorf("width must be from 1 to %d, but is %d", MaxWidth, width)
	}
	m := impala(width)
	glorot(m, seed)
	return m, nil
}

func impala(width int) *Model {
	g := new(graph.Graph)
	x := g.Input("embedder.block1.conv_in0", patchedShape(1))
	for i, channels := range []int{16 * width, 32 * width, 32 * width} {
		block := fmt.Sprintf("embedder.block%d.", i+1)
		x = g.MaxPool(block+"maxpool", g.Conv(block+"conv", x, channels))
		for _, unit := range []string{block + "res1.", block + "res2."} {
			y := g.Conv(unit+"conv1", g.ReLU(unit+"relu1", x), channels)
			y = g.Conv(unit+"conv2", g.ReLU(unit+"relu2", y), channels)
			x = g.Add(unit+"resadd", y, x)
		}
	}
	x = g.Flatten("embedder.flatten", g.ReLU("embedder.relu3", x))
	x = g.ReLU("embedder.relufc", g.Linear("embedder.fc", x, 256))
	g.Outputs = []graph.Output{{Name: "logits", Node: g.Linear("fc_policy", x, actions)}, {Name: "value", Node: g.Linear("fc_value", x, 1)}}
	return newModel(g, blueprint{version: plainVersion, initialise: glorot})
}

// glorot draws Glorot-uniform weights, and gives the rest their Start or leaves them at zero. A policy's
// head starts a hundredth as large, so that every action is about as likely.
func glorot(m *Model, seed uint64) {
	first := make([]*graph.Node, len(m.graph.Params)) // to read each as its Weight, whose number names its stream
	for _, n := range slices.Backward(m.graph.Nodes) {
		if n.Weight != nil {
			first[n.Weight.ID] = n
		}
	}
	Parallel(len(first), func(id int) {
		p, n := m.graph.Params[id], first[id]
		for i := 0; p.Start != nil && i < len(p.Data); i++ {
			p.Data[i] = *p.Start
		}
		if p.Start != nil || n == nil || len(p.Shape) < 2 {
			return
		}
		outs, ins := p.Shape[0], p.Shape[1]
		taps := len(p.Data) / (outs * ins)
		bound := float32(math.Sqrt(6 / float64(taps*(outs+ins))))
		if n == m.logits && m.value != nil {
			bound /= 100
		}
		rng, weights := seeded.Source(seed, uint64(n.ID)), p.Data
		for i := range weights { // this is rand.Rand's Float32, without its call through an interface
			weights[i] = bound * (2*(float32(rng.Uint64()>>32&(1<<24-1))/(1<<24)) - 1)
		}
	})
}
