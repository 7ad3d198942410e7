package nn

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"loupe/nn/checkpoint"
	"loupe/nn/cpu"
	"loupe/nn/graph"
	"loupe/nn/optest"
)

// design reads layers written as "op name inputs size;".
func design(text string) (*Design, error) {
	d := NewDesign()
	for line := range strings.SplitSeq(text, ";") {
		var l Layer
		var in string
		_, _ = fmt.Sscan(line, &l.Op, &l.Name, &in, &l.Size) // the size may be absent
		l.In = strings.Split(in, "+")
		if err := d.Add(l); err != nil {
			return nil, err
		}
	}
	return d, nil
}

func designed(text string) (*Model, error) {
	d, err := design(text)
	if err != nil {
		return nil, err
	}
	return d.Policy("actor", "critic", 1)
}

const (
	heads       = "; linear actor flat 15; linear critic flat 1"
	smallDesign = "maxpool p0 image; conv c1 p0 2; maxpool p1 c1; maxpool p2 p1; relu r p2; conv c2 r 2; add sum c2+p2; maxpool p3 sum; flatten flat p3" + heads
)

func TestBadDesignsNameTheCause(t *testing.T) {
	relus := ""
	for i := range 128 {
		relus += fmt.Sprint("; relu r", i, " a")
	}
	for text, want := range map[string]string{
		"conv a image 4; conv a a 4":                         "the name a is taken",
		"conv a* image 4":                                    "not a layer's name",
		"conv a b 4":                                         "not an earlier layer",
		"conv a image 0":                                     "from 1 to 2048",
		"relu a image 3":                                     "from 0 to 0",
		"tanh a image":                                       "no op",
		"add a image":                                        "1 inputs instead of 2",
		"conv a image 4; add b a+image":                      "equal shapes",
		"linear a image 4":                                   "flatten it first",
		"flatten a image; maxpool b a":                       "needs a map",
		"flatten a image; linear b a 65536":                  "limit is 500000000",
		"conv a image 2048" + relus:                          "limit is 1073741824",
		"flatten flat image; linear actor flat 4":            "vector of 15",
		"flatten flat image; relu idle flat" + heads:         "nothing reads the layer idle",
		"flatten flat image; linear actor flat 15":           `no "critic"`,
		"conv actor image 15; conv critic image 1; relu x y": "not an earlier layer",
	} {
		if _, err := designed(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestADesignOfImpalaIsImpala(t *testing.T) {
	impala := untrained(t)
	layers := layersOf(impala.graph)
	layers[0].In[0] = Image
	m, err := (&layerList{Layers: layers, Logits: "fc_policy", Value: "fc_value"}).build()
	if err != nil {
		t.Fatal(err)
	}
	path, in := filepath.Join(t.TempDir(), "impala"), randomFrames(2)
	if err := impala.Save(path, false); err != nil {
		t.Fatal(err)
	}
	if m, err = m.Filled(path); err != nil || !same(run(t, m, in, RunOptions{}).Logits, run(t, impala, in, RunOptions{}).Logits) {
		t.Fatalf("the logits differ, or %v", err)
	}
	small, _ := designed(smallDesign)
	_, err = small.Filled(path)
	wantError(t, err, "c1.weight is missing")
}

// The sample was saved from smallDesign, with seed 1.
func TestAFileCarriesItsArchitecture(t *testing.T) {
	m, _ := designed(smallDesign)
	path, in := filepath.Join(t.TempDir(), "policy"), randomFrames(2)
	if err := m.Save(path, false); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{path, "testdata/designed.safetensors"} {
		loaded, err := Load(path)
		if err != nil {
			t.Fatal(err)
		}
		want := run(t, m, in, RunOptions{}).Logits
		for name, twin := range map[string]*Model{"loaded": loaded, "cloned": loaded.Clone(), "untrained": loaded.Untrained(1)} {
			if !same(run(t, twin, in, RunOptions{Cache: []string{"sum_out"}}).Logits, want) {
				t.Errorf("%s: the %s policy has other logits", path, name)
			}
		}
	}
}

func FuzzArchitecture(f *testing.F) {
	sample, err := checkpoint.Read("testdata/designed.safetensors")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(sample.Metadata[architectureKey])
	f.Add(`{"layers":[{"op":"add","name":"a","in":[]}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		m, err := FromCheckpoint(&checkpoint.File{Tensors: sample.Tensors, Metadata: map[string]string{versionKey: layersVersion, architectureKey: text}})
		if err == nil {
			run(t, m, randomFrames(1), RunOptions{})
		}
	})
}

// tangle grows a random network from x, with forks, sums of a layer with
// itself, and sizes that no kernel likes. Every layer reaches the last.
func tangle(rng *rand.Rand, g *graph.Graph, x *graph.Node) {
	name := func() string { return fmt.Sprint("n", len(g.Nodes)) }
	size := func() int { return []int{2, 3, 5, 16, 17}[rng.IntN(5)] }
	for range 3 + rng.IntN(9) {
		switch op := rng.IntN(9); {
		case op < 2:
			x = g.ReLU(name(), x)
		case op < 5:
			alike := slices.DeleteFunc(slices.Clone(g.Nodes), func(n *graph.Node) bool { return n.Shape != x.Shape })
			pair := [2]*graph.Node{x, alike[rng.IntN(len(alike))]}
			if rng.IntN(2) == 0 && !x.Shape.Flat() {
				pair[1] = g.Conv(name(), pair[1], x.Shape.C)
			}
			first := rng.IntN(2)
			x = g.Add(name(), pair[first], pair[1-first])
		case x.Shape.Flat():
			x = g.Linear(name(), x, size())
		case op < 7:
			x = g.Conv(name(), x, size())
		case op < 8:
			x = g.MaxPool(name(), x)
		default:
			x = g.Flatten(name(), x)
		}
	}
}

func TestTangledNetworksMatchTheReference(t *testing.T) {
	for seed := range uint64(60) {
		c := optest.Case{Name: "tangle", Input: graph.Shape{C: 3, H: 4, W: 4}, N: 1 + int(seed%3),
			Build: func(g *graph.Graph, x *graph.Node) { tangle(rand.New(rand.NewPCG(seed, 1)), g, x) }}
		for _, mode := range []optest.Mode{optest.Forward, optest.Fused, optest.Observed} {
			if err := c.Check(func(g *graph.Graph) graph.Backend { return cpu.New(g) }, mode); err != nil {
				t.Errorf("seed %d, %v: %v\n%v", seed, mode, err, layersOf(c.Graph(rand.New(rand.NewPCG(0, 0)))))
			}
		}
	}
}
