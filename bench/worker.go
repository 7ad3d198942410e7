package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"time"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/envs/procgen"
	"loupe/nn"
	"loupe/probes"
)

const (
	ablated   = "embedder.block2.res1.resadd_out"
	adamRate  = 1e-5
	maxValues = 20_000 // of each output that is compared
)

// work is a job made ready. Each call of run does that many items. Outputs, if
// set, describes the first call.
type work struct {
	run     func() error
	items   int
	outputs func() [][]float32
	// cost, if set, is the operations or bytes in one item.
	cost float64
}

// serve is loupe's end of the worker protocol. It takes one job.
func serve(in io.Reader, out io.Writer) error {
	lines, replies := bufio.NewScanner(in), json.NewEncoder(out)
	var j job
	lines.Scan()
	if err := json.Unmarshal(lines.Bytes(), &j); err != nil {
		return err
	}
	nn.SetThreads(j.Threads)
	if err := nn.SetDevice(cmp.Or(os.Getenv(deviceVariable), "cpu")); err != nil {
		return err
	}
	w, err := start(j)
	if err != nil {
		return err
	}
	first := reply{Items: w.items, About: nn.Kernels(), Cost: w.cost}
	if w.outputs != nil {
		start := time.Now()
		if err := w.run(); err != nil {
			return err
		}
		first.First = time.Since(start).Seconds()
		for _, output := range w.outputs() {
			first.Outputs = append(first.Outputs, thin(output))
		}
	}
	for err = replies.Encode(first); err == nil && lines.Scan(); {
		var times int
		for times, err = strconv.Atoi(lines.Text()); err == nil && times > 0; times-- {
			err = w.run()
			if training := j.Task == "train" || j.Task == "sae"; err == nil && (times == 1 || !training) {
				err = nn.Wait() // as the peers do, whose steps of training may overlap
			}
		}
		if err == nil {
			err = replies.Encode(struct{}{})
		}
	}
	return err
}

func thin(values []float32) (kept []float64) {
	for i := 0; i < len(values); i += len(values)/maxValues + 1 {
		kept = append(kept, float64(values[i]))
	}
	return kept
}

func start(j job) (work, error) {
	if task := tasks[j.Task]; task != nil {
		return task(j)
	}
	if j.Task == "maze" {
		return stepMazes(j)
	}
	m, err := nn.Load(j.weights())
	if err != nil {
		return work{}, err
	}
	m.SetPrecision(j.precision())
	levels, err := j.mazes()
	if err != nil {
		return work{}, err
	}
	in, err := agents.Input(m, levels)
	if err != nil {
		return work{}, err
	}
	switch j.Task {
	case "forward":
		return forward(m, in), nil
	case "cache":
		return cacheAll(m, in), nil
	case "train":
		return train(m, in)
	case "ablate":
		return ablate(m, in, 32*j.Width), nil
	case "field":
		return field(m, levels), nil
	case "conv":
		return work{items: j.N, run: func() error {
			sample, err := agents.SampleMazes(levels, []string{"cheese"}, false, 0)
			if err != nil {
				return err
			}
			_, err = probes.Scan(ctx, probes.ScanOptions{Sample: sample.Sample,
				Models: []probes.Subject{{Name: probes.Untrained, Model: m}}, Probes: []probes.Spec{{Kind: probes.Conv}}})
			return err
		}}, nil
	}
	return work{}, fmt.Errorf("there is no task %q", j.Task)
}

func outputsOf(results ...*nn.Result) (outputs [][]float32) {
	for _, r := range results {
		outputs = append(outputs, r.Logits.Floats(), r.Value.Floats())
	}
	return outputs
}

func forward(m *nn.Model, in nn.Input) work {
	var r *nn.Result
	return work{
		items:   in.Len(),
		run:     func() (err error) { r, err = m.Run(ctx, in, nn.RunOptions{}); return err },
		outputs: func() [][]float32 { return outputsOf(r) },
	}
}

// cacheAll keeps every site but the input, which the peer has for nothing.
func cacheAll(m *nn.Model, in nn.Input) work {
	var o nn.RunOptions
	for _, site := range m.Sites()[1:] {
		o.Cache = append(o.Cache, site.Name)
	}
	var r *nn.Result
	return work{
		items: in.Len(),
		run: func() (err error) {
			r = nil
			r, err = m.Run(ctx, in, o)
			return err
		},
		outputs: func() (outputs [][]float32) {
			for _, site := range o.Cache {
				last, _ := r.Cache[site].Select("batch", in.Len()-1) // every site has a batch
				outputs = append(outputs, last.Floats())
			}
			return outputs
		},
	}
}

// train takes Adam steps on the loss of train in peer/network.py. Its outputs
// are the first gradients, by name, and how the first step moved the logits.
func train(m *nn.Model, in nn.Input) (work, error) {
	optimiser, err := nn.NewOptimiser(m, nn.OptimiserOptions{Adam: adamRate})
	if err != nil {
		return work{}, err
	}
	initial, n := m.Clone(), float32(in.Len())
	o := nn.GradientOptions{Weights: m.NewGradients(), Loss: func(i int, out, grad nn.Row) {
		var sum float32
		top := slices.Max(out.Logits)
		for a, logit := range out.Logits {
			grad.Logits[a] = float32(math.Exp(float64(logit - top)))
			sum += grad.Logits[a]
		}
		for a := range grad.Logits {
			grad.Logits[a] /= sum * n
		}
		grad.Logits[i%envs.Actions] -= 1 / n
		grad.Value[0] = 2 * (out.Value[0] - 1) / n
	}}
	run := func() error {
		if _, _, err := m.Gradient(ctx, in, o); err != nil {
			return err
		}
		return optimiser.Step(o.Weights, 1)
	}
	return work{run: run, items: in.Len(), outputs: func() (outputs [][]float32) {
		params := slices.SortedFunc(slices.Values(m.Params()), func(a, b *nn.Param) int { return cmp.Compare(a.Name, b.Name) })
		for _, p := range params {
			outputs = append(outputs, o.Weights[p.ID])
		}
		o.Weights = optimiser.Gradients() // from now on they may stay on the device
		if m.Precision() == nn.BFloat16 { // a step this small is lost in rounding
			return outputs
		}
		before, _ := initial.Run(ctx, in, nn.RunOptions{}) // run has accepted this input
		after, _ := m.Run(ctx, in, nn.RunOptions{})
		moved := slices.Clone(after.Logits.Floats())
		for i, logit := range before.Logits.Floats() {
			moved[i] -= logit
		}
		return append(outputs, moved)
	}}, nil
}

func ablate(m *nn.Model, in nn.Input, channels int) work {
	variants := make([][]nn.Hook, channels)
	for c := range variants {
		variants[c] = []nn.Hook{{Site: ablated, Edit: nn.Zero(nn.Where{"channel": {c}})}}
	}
	var results []*nn.Result
	return work{
		items:   in.Len() * channels,
		run:     func() (err error) { results, err = m.Sweep(ctx, in, nn.RunOptions{}, variants, nil); return err },
		outputs: func() [][]float32 { return outputsOf(results...) },
	}
}

func field(m *nn.Model, levels []*maze.Level) work {
	var fields [][]agents.Arrow
	w := work{run: func() (err error) { fields, err = agents.Field(ctx, m, levels, nil); return err }}
	for _, l := range levels {
		w.items += len(l.OpenSquares())
	}
	w.outputs = func() [][]float32 {
		var moves, values []float32
		for _, arrows := range fields {
			slices.SortFunc(arrows, func(a, b agents.Arrow) int { return cmp.Or(a.Square.Y-b.Square.Y, a.Square.X-b.Square.X) })
			for _, a := range arrows {
				moves, values = append(moves, a.Moves[:]...), append(values, a.Value)
			}
		}
		return [][]float32{moves, values}
	}
	return w
}

// stepMazes plays Procgen's hard mazes. Its outputs are each environment's
// total reward and last frame.
func stepMazes(j job) (w work, err error) {
	o := procgen.BatchOptions{Envs: j.Batch, RandSeed: seed}
	if j.Assets != "" {
		if o.Theme, err = maze.ProcgenTheme(j.Assets); err != nil {
			return w, err
		}
	}
	batch, err := procgen.NewBatch(o)
	if err != nil {
		return w, err
	}
	var actions []int
	for _, a := range j.actions() {
		actions = append(actions, int(a))
	}
	totals := make([]float32, j.Batch)
	run := func() error {
		for step := range slices.Chunk(actions, j.Batch) {
			rewards, _, err := batch.Step(step)
			if err != nil {
				return err
			}
			for i, reward := range rewards {
				totals[i] += reward
			}
		}
		return nil
	}
	return work{run: run, items: len(actions), outputs: func() [][]float32 {
		var pixels []float32
		for _, b := range batch.Frames() {
			pixels = append(pixels, float32(b))
		}
		return [][]float32{totals, pixels}
	}}, nil
}
