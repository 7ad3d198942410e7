package tensor

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"loupe/internal/parallel"
)

// scrambled is noise over some of the sizes, in a random layout, and perhaps a slice of something larger.
func scrambled(rng *rand.Rand, sizes map[string]int, axes []string) *Tensor {
	axes = slices.Clone(axes)
	rng.Shuffle(len(axes), func(i, j int) { axes[i], axes[j] = axes[j], axes[i] })
	var shape []int
	for _, axis := range axes {
		shape = append(shape, sizes[axis]+rng.IntN(4)/3)
	}
	t := New(axes, shape)
	for i := range t.data {
		t.data[i] = float32(rng.NormFloat64())
	}
	for _, axis := range axes {
		t, _ = t.Slice(axis, t.Size(axis)-sizes[axis], t.Size(axis))
	}
	return t
}

// everyPlace calls visit with the values that some tensors have at each place of t.
func everyPlace(t *Tensor, others []*Tensor, visit func(values []*float32)) {
	strides, values := make([][]int, len(others)), make([]*float32, len(others))
	for k, other := range others {
		_, strides[k] = other.Strided(t.axes...)
	}
	for place := range t.Len() {
		for k, other := range others {
			at, rest := 0, place
			for i, size := range t.shape {
				at, rest = at+rest%size*strides[k][i], rest/size
			}
			values[k] = &other.plain().data[at]
		}
		visit(values)
	}
}

func TestAnyLayoutGivesWhatAPlainLoopDoes(t *testing.T) {
	defer parallel.SetThreads(0)
	rng, axes := rand.New(rand.NewPCG(1, 2)), []string{"a", "b", "c"}
	for trial := range 60 {
		sizes := map[string]int{"a": 1 + rng.IntN(5), "b": []int{1, 15, 32, 70}[trial%4], "c": []int{3, 48, 600, 2100, 17}[trial%5]}
		kept := slices.DeleteFunc(slices.Clone(axes), func(string) bool { return rng.IntN(2) == 0 })
		dropped := slices.DeleteFunc(slices.Clone(axes), func(axis string) bool { return slices.Contains(kept, axis) })
		x, y := scrambled(rng, sizes, axes), scrambled(rng, sizes, kept)
		difference, _ := y.Sub(x)
		everyPlace(x, []*Tensor{x, y, difference, x.Apply(Neg)}, func(v []*float32) {
			if *v[2] != *v[1]-*v[0] || *v[3] != -*v[0] {
				t.Fatalf("%s less %s is wrong", y.Describe(), x.Describe())
			}
		})
		if trial < 20 {
			checkMoves(t, rng, x)
		}
		for how := Sum; how <= Min; how++ {
			parallel.SetThreads(1)
			alone, _ := x.Reduce(how, dropped...)
			parallel.SetThreads(2)
			got, _ := x.Reduce(how, dropped...)
			want := map[*float32]*[2]float64{}
			everyPlace(x, []*Tensor{x, got}, func(v []*float32) {
				value, w := float64(*v[0]), want[v[1]]
				if w == nil {
					w = &[2]float64{[]float64{Max: value, Min: value}[how]}
					want[v[1]] = w
				}
				w[0], w[1] = [...]float64{w[0] + value, w[0] + value, w[0] + value*value, max(w[0], value), min(w[0], value)}[how], w[1]+1
			})
			for at, w := range want {
				if v := [...]float64{w[0], w[0] / w[1], math.Sqrt(w[0]), w[0], w[0]}[how]; math.Abs(float64(*at)-v) > 1e-7*math.Abs(v)+1e-12 {
					t.Fatalf("reduction %d of %s along %v gives %g, want %g", how, x.Describe(), dropped, *at, v)
				}
			}
			if !slices.Equal(alone.Floats(), got.Floats()) {
				t.Fatal("the number of threads changes a reduction")
			}
		}
	}
}

func TestNaNAndInfinityComeThroughLongLines(t *testing.T) {
	inf := float32(math.Inf(1))
	for _, at := range []int{0, 130, 999} {
		line := New([]string{"token"}, []int{1000 + 40*at})
		line.data[at] = inf - inf
		index, _ := line.Argmax("token")
		for _, v := range []float64{line.Total(Max), line.Total(Min), line.Total(Sum), float64(index.data[0])} {
			if !math.IsNaN(v) {
				t.Errorf("a NaN at %d gives %g", at, v)
			}
		}
		line.data[at], line.data[500] = -inf, 300
		p, _ := line.Softmax("token")
		logs, _ := line.LogSoftmax("token")
		index, _ = line.Argmax("token")
		if got := []float32{p.data[at], p.data[500], logs.data[at], logs.data[1], index.data[0]}; !slices.Equal(got, []float32{0, 1, -inf, -300, 500}) {
			t.Error(got)
		}
	}
}

// checkMoves compares Take, Concat, Argmax and Softmax along each axis with their definitions.
func checkMoves(t *testing.T, rng *rand.Rand, x *Tensor) {
	for i, axis := range x.axes {
		indices := []int{rng.IntN(x.shape[i]), 0, x.shape[i] - 1}
		taken, _ := x.Take(axis, indices)
		both, _ := Concat(axis, []*Tensor{taken, x})
		same := func(a, b *Tensor) bool { return slices.Equal(a.Floats(), b.Floats()) }
		for k, index := range indices {
			if !same(both.at(i, k), x.at(i, index)) || !same(both.at(i, 3+index), x.at(i, index)) {
				t.Fatalf("taking or joining %s along %s is wrong", x.Describe(), axis)
			}
		}
		best, _ := x.Argmax(axis)
		top, _ := x.Reduce(Max, axis)
		turned, _ := x.Permute(append(slices.Clone(best.axes), axis)...)
		lines, tops := turned.Floats(), top.Floats()
		for place, index := range best.Floats() {
			if slices.Index(lines[place*x.shape[i]:], tops[place]) != int(index) {
				t.Fatalf("the argmax of %s along %s is wrong", x.Describe(), axis)
			}
		}
		p, _ := x.Softmax(axis)
		logs, _ := x.LogSoftmax(axis)
		sums, _ := x.Apply(Exp).Reduce(Sum, axis)
		everyPlace(x, []*Tensor{x, sums, p, logs}, func(v []*float32) {
			want := float64(*v[0]) - math.Log(float64(*v[1]))
			if math.Abs(float64(*v[3])-want)+math.Abs(math.Log(float64(*v[2]))-want) > 1e-5 {
				t.Fatalf("the softmax of %s along %s is wrong", x.Describe(), axis)
			}
		})
	}
}

func TestChainsThatWaitEqualStepsTakenAtOnce(t *testing.T) {
	axes, sizes := []string{"a", "b", "c"}, map[string]int{"a": 3, "b": 40, "c": 700}
	for seed := range uint64(40) {
		rng := rand.New(rand.NewPCG(seed, 3))
		var waiting, settled []*Tensor
		for i := range 4 {
			x := scrambled(rng, sizes, axes[min(i, rng.IntN(3)):])
			waiting, settled = append(waiting, x), append(settled, x)
		}
		for range 20 {
			f := []Function{Add, Sub, Mul, Tanh, Maximum, Where, ReLU}[rng.IntN(7)]
			var late, early []*Tensor
			for range f.Definition().Inputs {
				i := max(rng.IntN(len(waiting)), rng.IntN(len(waiting)))
				late, early = append(late, waiting[i]), append(early, settled[i])
			}
			waiting, settled = append(waiting, f.Of(late...)), append(settled, f.Of(early...).Settle())
		}
		for i := len(waiting) - 1; i >= 0; i -= 3 {
			along := waiting[i].axes[:1+rng.IntN(len(waiting[i].axes))]
			for _, pair := range [][2]*Tensor{{Max.Of(waiting[i], along...), Max.Of(settled[i], along...)}, {waiting[i], settled[i]}} {
				if !slices.Equal(pair[0].Floats(), pair[1].Floats()) {
					t.Fatalf("seed %d: step %d differs", seed, i)
				}
			}
		}
	}
}

func TestAReducedChainIsNotStored(t *testing.T) {
	x := New([]string{"a"}, []int{1 << 20})
	chain := Exp.Of(Add.Of(x, x))
	if total := chain.Total(Sum); total != 1<<20 || chain.waiting() == nil {
		t.Errorf("the sum is %g, and the chain was stored: %v", total, chain.waiting() == nil)
	}
	chain.Total(Max)
	if chain.waiting() != nil {
		t.Error("a chain that was needed twice was not kept")
	}
}

func TestLargeJoinsAreReducedWhereTheyLie(t *testing.T) {
	rng, sizes := rand.New(rand.NewPCG(5, 5)), map[string]int{"a": 70, "b": 500}
	parts := []*Tensor{scrambled(rng, sizes, []string{"a", "b"}), scrambled(rng, sizes, []string{"a", "b"})}
	for _, op := range []Primitive{StackAlong{"c"}, ConcatAlong{"a"}} {
		want := ByReference(op, parts...)
		for _, axis := range want.axes {
			for _, how := range []Reduction{Mean, Max} {
				whole := Do(op, parts...)
				if gap := Sub.Of(how.Of(whole, axis), how.Of(want, axis)).Total(Norm); gap > 1e-6 || whole.unjoined() == nil {
					t.Errorf("%v along %s is out by %g, or was joined", op, axis, gap)
				} else if !slices.Equal(whole.Floats(), want.Floats()) {
					t.Errorf("%v is wrong", op)
				}
			}
		}
	}
}

func TestLongLinesMatchTheReference(t *testing.T) {
	x := Mul.Of(scrambled(rand.New(rand.NewPCG(6, 6)), map[string]int{"a": 3, "b": 9000}, []string{"a", "b"}), Scalar(9))
	x = Must(From(Must(x.Permute("a", "b")).Floats(), []string{"a", "b"}, []int{3, 9000}))
	for _, op := range []Primitive{SoftmaxAlong{"b", false}, SoftmaxAlong{"b", true}, Argmax{"b"}, Reduce{Norm, []string{"a"}}} {
		want := ByReference(op, x)
		if gap := Sub.Of(Do(op, x), want).Total(Norm); !(gap <= 3e-7*want.Total(Norm)) {
			t.Errorf("%v is out by %g", op, gap)
		}
	}
	if huge := Norm.Of(Full(Shape{[]string{"a"}, []int{4}}, 1e30), "a"); huge.data[0] != 2e30 {
		t.Errorf("a norm whose square overflows is %v", huge)
	}
}

func TestShortLinesAndRepeatsMatchTheReference(t *testing.T) {
	for _, width := range []int{3, 15, 32, 37} {
		x := Blank(Shape{[]string{"row", "lane"}, []int{150, width}})
		for i := range x.data {
			x.data[i] = float32(math.Sin(float64(i)))
		}
		x.data[20*width+1], x.data[149*width] = float32(math.NaN()), float32(math.Inf(-1))
		all := []Primitive{Take{"lane", []int{2, 0, 2}}}
		for how := Sum; how <= Min; how++ {
			all = append(all, Reduce{how, []string{"lane"}}, Reduce{how, []string{"row", "lane"}})
		}
		for _, op := range all {
			for _, in := range []*Tensor{x, Full(ShapeOf(x), -3)} {
				got, want := Do(op, in).Floats(), ByReference(op, in).Floats()
				if !slices.EqualFunc(got, want, func(a, b float32) bool { return a == b || a != a && b != b || math.Abs(float64(a-b)) < 1e-6 }) {
					t.Errorf("%v of %s differs", op, in.Describe())
				}
			}
		}
	}
}

func TestInputsThatRepeatMatchTheReference(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 7))
	for _, width := range []int{32, 48, 4700} {
		sizes := map[string]int{"row": max(2, 4700/width), "lane": width}
		x := New([]string{"row", "lane"}, []int{sizes["row"], width})
		x.fill(Abs.Of(scrambled(rng, sizes, x.axes)).plain())
		lanes, rows := scrambled(rng, sizes, []string{"lane"}), scrambled(rng, sizes, []string{"row"})
		for f, in := range map[Function][]*Tensor{Pow: {x, lanes}, Div: {x, rows}, Where: {ReLU.Of(Log.Of(x)), lanes, rows}} {
			if !slices.Equal(Do(f, in...).Floats(), ByReference(f, in...).Floats()) {
				t.Errorf("%s of %s differs", f, x.Describe())
			}
		}
	}
}
