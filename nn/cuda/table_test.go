//go:build gpu

package cuda

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	_ "loupe/nn/linalg" // for its rows of the table
	"loupe/nn/ops"
	"loupe/nn/optest"
	"loupe/nn/tensor"
)

// hostOps are the rows of the table that have no kernel.
var hostOps = []string{"qr", "svd", "eigen", "least_squares", "cast"}

// withGradients gives f of some tensors, and the gradients of a weighted sum of that.
func withGradients(t *testing.T, f func(in []*tensor.Tensor) *tensor.Tensor, in []*tensor.Tensor, d tensor.Device) []*tensor.Tensor {
	t.Helper()
	in = slices.Clone(in)
	for i := range in {
		in[i] = in[i].To(d)
	}
	var out *tensor.Tensor
	_, grads, err := tensor.Grad(func(v []*tensor.Tensor) (*tensor.Tensor, error) {
		out = f(v)
		shape := strings.Trim(tensor.ShapeOf(out).String(), "[]")
		return out.Mul(optest.Draw(rand.New(rand.NewPCG(1, 1)), tensor.Sample{Shape: shape}).To(d))
	}, in...)
	must(t, err)
	return append([]*tensor.Tensor{out.Detach()}, grads...)
}

// staysOnDevice holds f and its gradients to the host's. No more than the verdicts on indices may come to the host meanwhile.
func staysOnDevice(t *testing.T, d *Device, f func(in []*tensor.Tensor) *tensor.Tensor, in ...*tensor.Tensor) {
	t.Helper()
	before := d.Counts()
	got := withGradients(t, f, in, d)
	if used := d.Counts().Since(before); got[0].Device() == nil || used.Downloaded > 4*used.Waits {
		t.Errorf("it went to the host: %+v", used)
	}
	for i, want := range withGradients(t, f, in, nil) {
		if (want == nil) != (got[i] == nil) {
			t.Errorf("result %d is %v, want %v", i, got[i], want)
		} else if want != nil {
			must(t, optest.Same(fmt.Sprint("result ", i), got[i], want))
		}
	}
}

func applying(op tensor.Op) func(in []*tensor.Tensor) *tensor.Tensor {
	return func(in []*tensor.Tensor) *tensor.Tensor { return tensor.Do(op, in...) }
}

func TestTheWholeTableRunsOnTheDevice(t *testing.T) {
	d, rng := open(t), rand.New(rand.NewPCG(20, 0))
	for _, name := range tensor.Ops() {
		t.Run(name, func(t *testing.T) {
			for _, c := range tensor.Cases(name) {
				in := optest.Inputs(rng, c)
				if !slices.Contains(hostOps, name) {
					staysOnDevice(t, d, applying(c.Op), in...)
				}
				want := tensor.Do(c.Op, in...)
				if op, ok := c.Op.(tensor.Primitive); ok {
					want = tensor.ByReference(op, in...)
				}
				for i := range in { // with the others on the host
					mixed := slices.Clone(in)
					mixed[i] = in[i].To(d)
					must(t, optest.Same("the result", tensor.Do(c.Op, mixed...), want))
				}
			}
		})
	}
}

// The table's own cases are too small for several blocks, shares, tiles or cuBLAS.
func TestOpsOfLargerSizes(t *testing.T) {
	d, rng := open(t), rand.New(rand.NewPCG(21, 0))
	set(t, &largeProduct, 1<<10)
	indexed := func(c tensor.Case, below int) tensor.Case {
		c.In[len(c.In)/2].Below = below
		return c
	}
	cases := []tensor.Case{
		tensor.On(tensor.Where, "a 37, b 64", "b 64", "c 3, a 37"),
		tensor.On(tensor.SoftmaxAlong{Axis: "b", Log: true}, "a 3, b 5001"),
		tensor.On(tensor.Argmax{Axis: "b"}, "a 3, b 5001"),
		tensor.On(ops.Cumsum{Axis: "b", Reverse: true}, "a 3, b 1001"),
		tensor.On(ops.Argsort{Axis: "b"}, "a 2, b 5001"),
		tensor.On(ops.Argsort{Axis: "b", First: 200}, "a 9, b 300"),
		tensor.On(ops.Argsort{Axis: "b", Descending: true, First: 32}, "a 3, b 6144"),
		indexed(tensor.On(ops.Argsort{Axis: "b", Descending: true, First: 128}, "b 9000"), 2),
		indexed(tensor.On(tensor.Gather{Axis: "b"}, "b 50, f 16", "c 3000"), 50),
		indexed(tensor.On(tensor.Gather{Axis: "b"}, "a 1, b 9", "a 4, c 3"), 9),
		indexed(tensor.On(tensor.Scatter{Axis: "b"}, "a 5, b 40, f 6", "a 5, b 40", "f 6, a 5, b 300"), 300),
		tensor.On(ops.Contract{Keep: []string{"h", "i", "k"}}, "h 3, i 33, j 20", "j 20, k 18, h 3"),
		tensor.On(ops.Contract{Keep: []string{"b", "i", "k"}}, "b 3, i 33, j 20", "j 20, k 18"),
	}
	for how := tensor.Sum; how <= tensor.Min; how++ {
		for _, axes := range [][]string{{"a"}, {"b"}, {"c"}, {"a", "c"}, {"a", "b", "c"}} {
			cases = append(cases, tensor.On(tensor.Reduce{How: how, Axes: axes}, "a 1500, b 3, c 6"))
		}
	}
	for _, c := range cases {
		t.Run(fmt.Sprint(tensor.Name(c.Op), c.Op), func(t *testing.T) { staysOnDevice(t, d, applying(c.Op), optest.Inputs(rng, c)...) })
	}
}

// The thread with the least of the first keys also has most of the least of all.
func TestTheFirstFewOfALineThatMisleads(t *testing.T) {
	x := tensor.New([]string{"a"}, []int{40 * threads})
	for i := range x.Floats() {
		x.Floats()[i] = float32(i % threads)
	}
	staysOnDevice(t, open(t), applying(ops.Argsort{Axis: "a", First: 100}), x)
}

func TestPaddingStaysZeroOnTheDevice(t *testing.T) {
	d, rng := open(t), rand.New(rand.NewPCG(22, 0))
	var texts []*tensor.Tensor
	for _, n := range []int{3, 5, 2} {
		texts = append(texts, optest.Draw(rng, tensor.Sample{Shape: fmt.Sprintf("position %d, f 6", n)}))
	}
	all := []tensor.Op{
		tensor.Exp, tensor.SoftmaxAlong{Axis: "position"}, tensor.SoftmaxAlong{Axis: "f", Log: true}, tensor.Argmax{Axis: "position"}, tensor.Argmax{Axis: "f"},
		tensor.Select{Axis: "position", Index: -1}, tensor.Select{Axis: "position", Index: 1}, tensor.Select{Axis: "batch", Index: 2}, tensor.Select{Axis: "f", Index: -2},
		tensor.Slice{Axis: "position", From: 1, To: 4}, tensor.Slice{Axis: "batch", From: 2, To: 3}, tensor.Take{Axis: "position", Indices: []int{-1, 0, -2}},
		tensor.Take{Axis: "batch", Indices: []int{2, 0, 0}}, tensor.Take{Axis: "f", Indices: []int{5, 0}}, tensor.Pick{Axis: "position", Indices: []int{2, -1, -2}},
		tensor.Pick{Axis: "f", Indices: []int{2, -1, 0}}, ops.Cumsum{Axis: "position", Reverse: true}, ops.Flip{Axis: "position"}, ops.Normalise{Axes: []string{"position"}, Centred: true},
	}
	for how := tensor.Sum; how <= tensor.Min; how++ {
		for _, axes := range [][]string{{"batch"}, {"position"}, {"f"}, {"batch", "position"}} {
			all = append(all, tensor.Reduce{How: how, Axes: axes})
		}
	}
	for _, op := range all {
		t.Run(fmt.Sprint(tensor.Name(op), op), func(t *testing.T) {
			staysOnDevice(t, d, func(in []*tensor.Tensor) *tensor.Tensor {
				return tensor.Do(op, tensor.Do(tensor.StackAlong{Axis: "batch"}, in...))
			}, texts...)
		})
	}
}

func TestValuesThatAreNotFiniteMatchTheHost(t *testing.T) {
	d, inf := open(t), float32(math.Inf(1))
	values := []float32{0, float32(math.Copysign(0, -1)), inf, -inf, inf - inf, 1, -2.5, 100, -100}
	x, y := tensor.FlatOf(values).Vector("a"), tensor.FlatOf(values).Vector("b")
	all := []tensor.Op{tensor.Argmax{Axis: "a"}, ops.Argsort{Axis: "a"}, tensor.Reduce{How: tensor.Max, Axes: x.Axes()}, tensor.Reduce{How: tensor.Min, Axes: x.Axes()}}
	for _, f := range functions {
		if f != ops.SiLU && f != ops.GELUTanh { // whose formula on the host has no value at infinity
			all = append(all, f)
		}
	}
	for _, op := range all {
		in := []*tensor.Tensor{x, y, x}[:len(tensor.Cases(tensor.Name(op))[0].In)]
		want := tensor.Do(op, in...).Floats()
		in[0] = x.To(d)
		for i, got := range tensor.Do(op, in...).Floats() {
			if w := want[i]; got != w && (got == got || w == w) && !(math.Abs(float64(got-w)) <= 1e-5*math.Abs(float64(got))+1e-30) {
				t.Errorf("value %d of %s is %g, want %g", i, tensor.Name(op), got, w)
			}
		}
	}
}

func TestLongChainsOfRandomFunctions(t *testing.T) {
	d := open(t)
	for seed := range uint64(12) {
		rng := rand.New(rand.NewPCG(23, seed))
		in := optest.Inputs(rng, tensor.On(nil, slices.Repeat([]string{"a 3, b 9", "b 9", "a 3, b 9"}, 3)...))
		staysOnDevice(t, d, func(in []*tensor.Tensor) *tensor.Tensor {
			rng, all := rand.New(rand.NewPCG(24, seed)), append(slices.Clone(in), tensor.Scalar(0.5))
			for range 40 {
				f := []tensor.Function{tensor.Add, tensor.Sub, tensor.Mul}[rng.IntN(3)]
				all = append(all, tensor.Tanh.Of(f.Of(all[len(all)-1-rng.IntN(3)], all[rng.IntN(len(all))])))
			}
			return tensor.Add.Of(all[len(all)-1], in[0])
		}, in...)
	}
}

func TestAChainAndItsReductionAreOneLaunch(t *testing.T) {
	d, rng := open(t), rand.New(rand.NewPCG(25, 0))
	x, y := optest.Draw(rng, tensor.Sample{Shape: "a 20, b 30"}).To(d), optest.Draw(rng, tensor.Sample{Shape: "b 30"}).To(d)
	var loss *tensor.Tensor
	var used Counts
	for range 2 {
		before := d.Counts()
		off := tensor.Sub.Of(tensor.Must(tensor.Tanh.Of(x).Mul(tensor.Scalar(3))), y)
		loss = tensor.Mean.Of(tensor.Mul.Of(off, off), "b")
		used = d.Counts().Since(before)
	}
	if used != (Counts{Launches: 1, Commands: 1}) {
		t.Errorf("it took %+v", used)
	}
	before := d.Counts()
	for i := range 20 {
		tensor.Must(loss.Select("a", i)).Floats()
	}
	if used := d.Counts().Since(before); used != (Counts{Commands: 1, Waits: 1, Downloaded: 4 * 20}) {
		t.Errorf("reading it took %+v", used)
	}
}

func TestASmallViewOfALargeTensorIsReadAlone(t *testing.T) {
	d := open(t)
	set(t, &tensor.FewValues, 16)
	x := ops.Split(tensor.Range("a", 4000), "a", tensor.Shape{Axes: []string{"a", "b"}, Sizes: []int{40, 100}}).To(d)
	before := d.Counts()
	for range 2 {
		if column := tensor.Must(x.Select("b", 7)).Floats(); column[39] != 3907 {
			t.Errorf("the column is %v", column)
		}
	}
	if used := d.Counts().Since(before); used.Downloaded != 4*40 {
		t.Errorf("it took %+v", used)
	}
}

func TestBadIndicesOnTheDeviceAreNamed(t *testing.T) {
	d := open(t)
	for _, index := range []float32{3, -4, 0.5, float32(math.NaN())} {
		_, err := tensor.Apply(tensor.Gather{Axis: "a"}, tensor.Range("a", 3).To(d), tensor.FlatOf([]float32{0, index}).Vector("b").To(d))
		if err == nil || !strings.Contains(err.Error(), fmt.Sprintf("a %g is not an index", index)) {
			t.Errorf("%g gave %v", index, err)
		}
	}
}

func TestTensorsThatAreGarbageGiveBackTheirMemory(t *testing.T) {
	d := open(t)
	set(t, &uncollectedFloats, 1<<14)
	runtime.GC()
	x := tensor.Range("a", 1<<12).To(d)
	before, most := d.pool.total, 2*d.pool.survived+8<<12
	for range 4 * most >> 12 {
		x = x.Clone()
	}
	if grown := d.pool.total - before; grown > most {
		t.Errorf("the pool grew by %d floats, and %d would do", grown, most)
	}
}

func TestATensorThatDoesNotFitIsAnErrorAndNoMore(t *testing.T) {
	d := open(t)
	x, y := tensor.Range("a", 2000).To(d), tensor.Range("b", 2000).To(d)
	leave(t, d, 4)
	if d.Holds(x.Len() * y.Len()) {
		t.Error("the device claims to hold 16 MB")
	}
	if _, err := tensor.Try(func() []float32 { return tensor.Mul.Of(x, y).Floats() }); !errors.As(err, new(shortage)) {
		t.Errorf("the outer product gave %v", err)
	}
	part := tensor.Do(tensor.Slice{Axis: "b", To: 3}, y)
	if sum := tensor.Mul.Of(x, part).Total(tensor.Sum); sum != 3*1999*1000 {
		t.Errorf("the next op gave %g", sum)
	}
}
