package optest

import (
	"math"
	"math/rand/v2"
	"slices"

	"loupe/nn/graph"
)

// Edits makes random edits of n examples of a shape. Which kinds they are, and
// in what order, goes by turn.
func Edits(rng *rand.Rand, s graph.Shape, n, turn int, mode Mode) []graph.Edit {
	rows, cols := []int{max(s.H-1, 0)}, slices.Compact([]int{0, max(s.W-1, 0)})
	plain := graph.Edit{Kind: graph.EditKind(turn % 3), Y: rows, X: cols[:1], C: []int{0, 1}, Value: Noise(rng, 2*n, 1), Strides: [4]int{2, 0, 0, 1}}
	if mode != Curved {
		return []graph.Edit{plain}
	}
	const rank = 2
	some, all := make([]int, n), make([]int, s.C)
	for i := range some {
		some[i] = []int{2 * (n - 1 - i), -1, 0}[i%3]
	}
	for c := range all {
		all[c] = c
	}
	plain.Offsets = some
	spread := 1 / math.Sqrt(float64(s.C))
	edits := []graph.Edit{
		plain,
		{Kind: graph.Project, Y: rows, X: cols, C: all, Centre: Noise(rng, s.C, 1), In: Noise(rng, rank*s.C, spread), Out: Noise(rng, rank*s.C, spread)},
		{Kind: graph.Clamp, Y: rows, X: cols, C: all[1:], Low: -0.5, High: 0.75},
		{Kind: graph.Call, Y: rows, X: cols, C: all, Transform: bend(s.C), Offsets: some},
	}
	return slices.Concat(edits[turn%4:], edits[:turn%4])
}

// bend is a host function of vectors of its length: each value gains the sine
// of the next.
type bend int

func bent[F float32 | float64](v []F) {
	x := slices.Clone(v)
	for c := range v {
		v[c] += F(math.Sin(float64(x[(c+1)%len(v)])))
	}
}

func bentBack[F float32 | float64](x, grad []F) {
	after := slices.Clone(grad)
	for c := range x {
		next := (c + 1) % len(x)
		grad[next] += after[c] * F(math.Cos(float64(x[next])))
	}
}

func (b bend) Apply(x []float32) {
	for v := range slices.Chunk(x, int(b)) {
		bent(v)
	}
}

func (b bend) Back(x, grad []float32) {
	for at := 0; at < len(x); at += int(b) {
		bentBack(x[at:][:b], grad[at:][:b])
	}
}

// vectors visits where each channel vector that e selects starts in an example,
// and in e.Value.
func vectors(s graph.Shape, e *graph.Edit, example int, visit func(at, from int)) {
	if e.Offset(example) < 0 {
		return
	}
	for _, y := range e.Y {
		for _, x := range e.X {
			visit((y*s.W+x)*s.C, e.Offset(example)+y*e.Strides[1]+x*e.Strides[2])
		}
	}
}

func project(v []float64, centre, in, out []float32) {
	x := slices.Clone(v)
	for row := 0; row < len(in); row += len(v) {
		along := 0.0
		for c := range x {
			along += (x[c] - float64(centre[c])) * float64(in[row+c])
		}
		for c := range v {
			v[c] -= along * float64(out[row+c])
		}
	}
}

// edited is one example's value after the edits.
func edited(s graph.Shape, edits []graph.Edit, example int, x []float64) []float64 {
	x = slices.Clone(x)
	for _, e := range edits {
		vectors(s, &e, example, func(at, from int) {
			switch v := x[at:][:s.C]; e.Kind {
			case graph.Project:
				project(v, e.Centre, e.In, e.Out)
			case graph.Call:
				bent(v)
			case graph.Clamp:
				for _, c := range e.C {
					v[c] = min(max(v[c], float64(e.Low)), float64(e.High))
				}
			default:
				for _, c := range e.C {
					by := float64(e.Value[from+c*e.Strides[3]])
					v[c] = [...]float64{graph.Set: by, graph.Shift: v[c] + by, graph.Scale: v[c] * by}[e.Kind]
				}
			}
		})
	}
	return x
}

// editedBack is the gradient at x, from that at the edited x.
func editedBack(s graph.Shape, edits []graph.Edit, example int, x, grad []float64) []float64 {
	grad = slices.Clone(grad)
	for i, e := range slices.Backward(edits) {
		given := edited(s, edits[:i], example, x)
		vectors(s, &e, example, func(at, from int) {
			switch g, v := grad[at:][:s.C], given[at:][:s.C]; e.Kind {
			case graph.Project:
				project(g, make([]float32, s.C), e.Out, e.In)
			case graph.Call:
				bentBack(v, g)
			default:
				for _, c := range e.C {
					switch {
					case e.Kind == graph.Scale:
						g[c] *= float64(e.Value[from+c*e.Strides[3]])
					case e.Kind == graph.Set, e.Kind == graph.Clamp && (v[c] < float64(e.Low) || v[c] > float64(e.High)):
						g[c] = 0
					}
				}
			}
		})
	}
	return grad
}
