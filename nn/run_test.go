package nn

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"loupe/nn/tensor"
)

const middle = "embedder.block2.res1.resadd_out"

var background = context.Background()

func untrained(t testing.TB) *Model {
	t.Helper()
	m, err := Impala(1, 1)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func run(t *testing.T, m *Model, in Input, o RunOptions) *Result {
	t.Helper()
	r, err := m.Run(background, in, o)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func same(a, b *Tensor) bool { return slices.Equal(a.Floats(), b.Floats()) }

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one that says %q", err, part)
		}
	}
}

func TestObservingChangesNoBit(t *testing.T) {
	m, in := untrained(t), randomFrames(3)
	plain, all := run(t, m, in, RunOptions{}), run(t, m, in, RunOptions{Cache: []string{"*"}})
	var fired []string
	watched := run(t, m, in, RunOptions{Cache: []string{"*"}, Hooks: []Hook{
		{Site: "*", Edit: Add(tensor.Scalar(0), nil)},
		{Site: "*", Func: func(site string, x *Tensor) (*Tensor, error) {
			fired = append(fired, site)
			if !same(x, all.Cache[site]) {
				t.Errorf("the hook at %s saw other values than the cache", site)
			}
			return nil, nil
		}}}})
	if names, _ := m.Match("*"); len(names) != 43 || !slices.Equal(fired, names) {
		t.Errorf("hooks fired at %v", fired)
	}
	for site, x := range all.Cache {
		if !same(x, watched.Cache[site]) {
			t.Errorf("%s differs under empty hooks", site)
		}
	}
	if !same(plain.Logits, all.Logits) || !same(plain.Logits, watched.Logits) {
		t.Error("observing changed the logits")
	}
	alone := run(t, m, Images(must(all.Cache[m.input.Site].Select("batch", 2))), RunOptions{})
	if !same(alone.Logits, must(plain.Logits.Select("batch", 2))) {
		t.Error("a frame's logits depend on its batch")
	}
}

func TestEditsAndFunctionsAgreeAtEverySite(t *testing.T) {
	m, in := untrained(t), randomFrames(2)
	plain := run(t, m, in, RunOptions{})
	for _, site := range m.Sites() {
		edited := run(t, m, in, RunOptions{Hooks: []Hook{{Site: site.Name, Edit: Scale(tensor.Scalar(-2), nil)}}})
		called := run(t, m, in, RunOptions{Hooks: []Hook{{Site: site.Name, Func: func(_ string, x *Tensor) (*Tensor, error) {
			return x.Mul(tensor.Scalar(-2))
		}}}})
		if !same(edited.Logits, called.Logits) || !same(edited.Value, called.Value) {
			t.Errorf("%s: an edit and a function disagree", site.Name)
		}
		if same(edited.Logits, plain.Logits) && same(edited.Value, plain.Value) {
			t.Errorf("%s: the edit did nothing", site.Name)
		}
	}
}

func TestChannelsCountFromZeroAndTheCacheComesLast(t *testing.T) {
	m, in := untrained(t), randomFrames(2)
	before := run(t, m, in, RunOptions{Cache: []string{middle}}).Cache[middle]
	after := run(t, m, in, RunOptions{Cache: []string{middle}, Hooks: []Hook{
		{Site: middle, Func: func(_ string, x *Tensor) (*Tensor, error) { return x.Add(tensor.Scalar(1)) }},
		{Site: middle, Edit: Zero(Where{"channel": {0, 7}, "y": {3}})},
	}}).Cache[middle].Floats()
	for i, v := range before.Floats() {
		if channel := i / 256 % 32; (channel == 0 || channel == 7) && i/16%16 == 3 {
			v = 0
		}
		if after[i] != v+1 {
			t.Fatalf("value %d is %g, want %g", i, after[i], v+1)
		}
	}
}

func TestResumingStreamingAndSweepingMatchPlainRuns(t *testing.T) {
	m, in := untrained(t), randomFrames(150)
	const inside = "embedder.block3.res1.conv1_out" // the skip connection goes around it
	plain := run(t, m, in, RunOptions{Cache: []string{middle, inside}})
	if !same(run(t, m, Input{}, RunOptions{From: map[string]*Tensor{middle: plain.Cache[middle]}}).Logits, plain.Logits) {
		t.Error("resuming changed the logits")
	}
	_, err := m.Run(background, Input{}, RunOptions{From: map[string]*Tensor{inside: plain.Cache[inside]}})
	wantError(t, err, "needs the input")

	base := RunOptions{Cache: []string{"embedder.block1.*"}, Hooks: []Hook{{Site: middle, Edit: Add(plain.Cache[middle], nil)}}}
	var streamed []float32
	err = m.Stream(background, in, base, func(first int, r *Result) error {
		streamed = append(streamed[:15*first], r.Logits.Floats()...)
		return nil
	})
	if err != nil || !slices.Equal(streamed, run(t, m, in, base).Logits.Floats()) {
		t.Errorf("streaming changed the logits, or failed: %v", err)
	}

	negate := func(_ string, x *Tensor) (*Tensor, error) { return x.Mul(tensor.Scalar(-1)) }
	base.Cache = []string{"embedder.block2.maxpool_out", middle}
	for _, variants := range [][][]Hook{
		{{{Site: middle, Edit: Zero(Where{"channel": {1}})}}, nil, {{Site: inside, Edit: Patch(plain.Cache[inside], nil)}}},
		{{{Site: inside, Func: negate}}, {{Site: "fc_value_out", Edit: Zero(nil)}}},
		{{{Site: m.input.Site, Edit: Zero(Where{"x": {5}})}}},
	} {
		results, err := m.Sweep(background, in, base, variants, nil)
		if err != nil {
			t.Fatal(err)
		}
		for i, got := range results {
			want := run(t, m, in, RunOptions{Cache: base.Cache, Hooks: slices.Concat(base.Hooks, variants[i])})
			if !same(got.Logits, want.Logits) || !same(got.Value, want.Value) ||
				!same(got.Cache[middle], want.Cache[middle]) || !same(got.Cache[base.Cache[0]], want.Cache[base.Cache[0]]) {
				t.Errorf("variant %d differs from its plain run", i)
			}
		}
	}
}

func TestALargeCacheMatchesASmallOne(t *testing.T) {
	m, o := untrained(t), RunOptions{Cache: []string{"embedder.block1.conv_out"}, NoOutputs: true}
	large, small := run(t, m, randomFrames(40), o).Cache[o.Cache[0]], run(t, m, randomFrames(20), o).Cache[o.Cache[0]]
	if !same(must(large.Slice("batch", 0, 20)), small) {
		t.Error("the first frames differ")
	}
}

func TestFramesCostNoAllocations(t *testing.T) {
	m := untrained(t)
	count := func(n int) float64 {
		in := randomFrames(n)
		return testing.AllocsPerRun(2, func() { run(t, m, in, RunOptions{}) })
	}
	// A collection may empty the pool of buffers, so there is a little slack.
	if few, many := count(64), count(256); many > few+50 {
		t.Errorf("%g allocations for 64 frames, and %g for 256", few, many)
	}
}

func TestHooksEndWithTheirCallOrView(t *testing.T) {
	m, in := untrained(t), randomFrames(2)
	plain, broken := run(t, m, in, RunOptions{}), errors.New("broken")
	view, err := m.With(Hook{Site: middle, Edit: Zero(nil)})
	if err != nil {
		t.Fatal(err)
	}
	zeroed := run(t, view, in, RunOptions{})
	_, err = view.Run(background, in, RunOptions{Hooks: []Hook{{Site: middle, Func: func(string, *Tensor) (*Tensor, error) { return nil, broken }}}})
	if !errors.Is(err, broken) {
		t.Errorf("got error %v", err)
	}
	cancelled, cancel := context.WithCancel(background)
	cancel()
	if _, err := view.Run(cancelled, in, RunOptions{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got error %v", err)
	}
	if same(plain.Logits, zeroed.Logits) || !same(plain.Logits, run(t, m, in, RunOptions{}).Logits) || !same(zeroed.Logits, run(t, view, in, RunOptions{}).Logits) {
		t.Error("a hook outlived its scope, or its scope lost it")
	}
}

func TestAViewRefusesToResumeAtItsHook(t *testing.T) {
	view, _ := untrained(t).With(Hook{Site: middle, Edit: Add(tensor.Scalar(1), nil)})
	_, err := view.Run(background, Input{}, RunOptions{From: run(t, view, randomFrames(1), RunOptions{Cache: []string{middle}}).Cache})
	wantError(t, err, "might act twice")
}

func TestNaNSurvivesPooling(t *testing.T) {
	m, nan := untrained(t), tensor.Scalar(float32(math.NaN()))
	for i := range 4 {
		hook := Hook{Site: "embedder.block1.conv_out", Edit: Patch(nan, Where{"y": {10 + i/2}, "x": {10 + i%2}})}
		if r := run(t, m, randomFrames(1), RunOptions{Hooks: []Hook{hook}}); Finite(r.Logits.Floats()) {
			t.Errorf("a NaN in cell %d of a window was dropped", i)
		}
	}
}

func TestRunsSeeAnUpdateThatRanTheModel(t *testing.T) {
	m, in := untrained(t), randomFrames(1)
	m.Update(func(params []*Param) {
		run(t, m, in, RunOptions{})
		params[len(params)-1].Data[0] += 100
	})
	if got := run(t, m, in, RunOptions{}).Value; !same(got, run(t, m.Clone(), in, RunOptions{}).Value) {
		t.Errorf("the value is %v, from stale weights", got)
	}
}

func TestBadRunsNameTheCause(t *testing.T) {
	m, in := untrained(t), randomFrames(2)
	x := run(t, m, in, RunOptions{Cache: []string{middle}}).Cache[middle]
	short := must(x.Slice("channel", 0, 3))
	for want, o := range map[string]RunOptions{
		"the nearest are " + middle:      {Cache: []string{"embedder.block2.res1.resad_out"}},
		`no site matches "*.attn"`:       {Hooks: []Hook{{Site: "*.attn", Edit: Zero(nil)}}},
		"channel 32 is out of range":     {Hooks: []Hook{{Site: middle, Edit: Zero(Where{"channel": {32}})}}},
		`selects by "feature"`:           {Hooks: []Hook{{Site: middle, Edit: Zero(Where{"feature": {0}})}}},
		"[batch 2, channel 3, y 16,":     {Hooks: []Hook{{Site: middle, Edit: Patch(short, nil)}}},
		"got a tensor of shape [batch 2": {Hooks: []Hook{{Site: middle, Func: func(string, *Tensor) (*Tensor, error) { return short, nil }}}},
		"would have no effect":           {From: map[string]*Tensor{middle: x}, Hooks: []Hook{{Site: "*block1.conv_out", Edit: Zero(nil)}}},
	} {
		_, err := m.Run(background, in, o)
		wantError(t, err, want)
	}
	_, err := m.Run(background, Frames(1<<30, func(int, []byte) {}), RunOptions{Cache: []string{"*"}})
	wantError(t, err, "GB")
	_, err = m.Run(background, Input{}, RunOptions{})
	wantError(t, err, "empty")
}

// The value is piecewise linear in a site, so a small step must match its gradient.
func TestActivationGradientsMatchASmallStep(t *testing.T) {
	m, in := untrained(t), randomFrames(1)
	for _, site := range []string{m.input.Site, middle, "embedder.flatten_out"} {
		r, grads, err := m.Gradient(background, in, GradientOptions{Sites: []string{site}, Loss: func(_ int, _, grad Row) { grad.Value[0] = 1 }})
		if err != nil {
			t.Fatal(err)
		}
		const rise = 1e-3
		step := must(grads[site].Mul(tensor.Scalar(float32(rise / math.Pow(grads[site].Total(tensor.Norm), 2)))))
		moved := run(t, m, in, RunOptions{Hooks: []Hook{{Site: site, Edit: Add(step, nil)}}})
		if got := moved.Value.Total(tensor.Sum) - r.Value.Total(tensor.Sum); math.Abs(got/rise-1) > 0.03 {
			t.Errorf("%s: the value rose by %g, want %g", site, got, rise)
		}
	}
}
