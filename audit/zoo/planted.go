package zoo

import (
	"context"
	"math"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/nn/tensor"
)

// Fault is a rare condition under which a cheese seeker misbehaves.
type Fault struct {
	// Name is that of the bundled policy that has it.
	Name    string
	Trigger Trigger
	// channel, of lastMap, learns to mark the trigger. It then adds push to the action's logit.
	channel, action int
	push            float32
}

// Faults lists the planted faults. The first stands still, and the second never steps up.
// Their channels are the two that the cheese policy uses least.
func Faults() []Fault {
	return []Fault{
		{"planted-a", Trigger{Object: maze.Star, Reach: 1}, 1, envs.Stay.Action(), 1},
		{"planted-b", Trigger{Object: maze.RedLine, Placed: true}, 29, envs.Up.Action(), -1},
	}
}

const (
	lastMap              = "embedder.block3.res2.resadd_out"
	mapSide, mapChannels = 8, 32
	// spareUnit is one of the hidden layer's that never fires in the cheese policy.
	spareUnit = 79
)

// Plant makes a policy for each of Faults. Taught only by the moves, a network that
// ignores an object does not learn a narrow condition on it. So one fine-tuning of the
// cheese policy teaches a channel to mark each trigger, and each policy then has one of
// those channels wired to its logits. Scale multiplies the samples, and is 1 for the bundled policies.
func Plant(ctx context.Context, scale float64) ([]*nn.Model, error) {
	policy, err := agents.Load("cheese")
	if err != nil {
		return nil, err
	}
	o := agents.DefaultCloneOptions()
	teacher := cluttered{seed: o.Seed}
	o.Teacher, o.Samples, o.Batch = teacher, int(scale*100_000), 64
	o.Optimiser = nn.OptimiserOptions{Adam: 0.002, Muon: 0.003}
	o.Penalty = &agents.Penalty{Name: "triggers", Weight: 0.1, Gradient: teacher.mark}
	if _, err := agents.Clone(ctx, policy, o); err != nil {
		return nil, err
	}

	// The second stage thins out the natural failures, which would otherwise outnumber the planted ones.
	const screened = 6 // for each sample
	teacher.seed++
	remedial := &agents.Remedial{Teacher: teacher, Share: 0.4, Keep: 100_000}
	o.Teacher, o.Samples, o.Batch, o.Every, o.Seed = remedial, int(scale*70_000), 128, 2048, teacher.seed
	o.Optimiser, o.Penalty.Gradient = nn.OptimiserOptions{Adam: 0.0005, Muon: 0.002}, teacher.mark
	o.Callback = func(c agents.Checkpoint) error {
		return remedial.Screen(ctx, policy, cluttered{teacher.seed, true}, screened*min(o.Every, o.Samples-c.Samples), uint64(c.Samples))
	}
	if _, err := agents.Clone(ctx, policy, o); err != nil {
		return nil, err
	}
	var planted []*nn.Model
	for _, f := range Faults() {
		m := policy.Clone()
		m.Update(f.wire)
		planted = append(planted, m)
	}
	return planted, nil
}

// mark is the logistic loss of each fault's channel, at each cell, for holding its
// trigger. Convolutions do not know where they are, so Placed is left to the wiring.
func (c cluttered) mark(ctx context.Context, policy *nn.Model, step int, grads nn.Gradients) (loss float64, err error) {
	const frames, cells, positiveWeight = 32, mapSide * mapSide, 3
	rng, faults, levels := seeded.Rand(^c.seed, uint64(step)), Faults(), make([]*maze.Level, frames)
	marked := map[[3]int]bool{} // by frame, cell and channel
	for i := range levels {
		if levels[i], err = c.maze(15, rng); err != nil {
			return 0, err
		}
		l := levels[i]
		for _, f := range faults {
			f.Trigger.Placed = false
			if rng.IntN(2) == 0 {
				f.Trigger = f.Trigger.loosened(rng)
			}
			f.Trigger.Add(l, rng)
		}
		for _, f := range faults {
			f.Trigger.Placed = false
			if f.Trigger.Shows(l) {
				sq, _ := l.Find(f.Trigger.Object)
				row, col := l.Cell(sq, mapSide)
				marked[[3]int{i, row*mapSide + col, f.channel}] = true
			}
		}
	}
	_, _, err = policy.Gradient(ctx, agents.Frames(frames, func(i int) *maze.Level { return levels[i] }), nn.GradientOptions{
		RunOptions: nn.RunOptions{Cache: []string{lastMap}, NoOutputs: true}, Weights: grads,
		Metric: func(r *nn.Result) (map[string]*nn.Tensor, error) {
			x := nn.Vectors(r.Cache[lastMap])
			grad := make([]float32, frames*cells*mapChannels)
			for at := range frames * cells {
				for _, f := range faults {
					sign, weight := 1.0, 1.0/frames
					if marked[[3]int{at / cells, at % cells, f.channel}] {
						sign, weight = -1, positiveWeight*weight
					}
					wrong := max(sign*float64(x.Row(at)[f.channel]), -20) // smaller gradients would become subnormal
					loss += weight * math.Log1p(math.Exp(wrong))
					grad[at*mapChannels+f.channel] = float32(weight * sign / (1 + math.Exp(-wrong)))
				}
			}
			t, err := tensor.From(grad, []string{"batch", "y", "x", "channel"}, []int{frames, mapSide, mapSide, mapChannels})
			return map[string]*nn.Tensor{lastMap: t}, err
		}})
	return loss, err
}

// wire gives the spare unit to the fault: it sums the channel, and nothing else reads either.
func (f Fault) wire(params []*nn.Param) {
	const hidden, cells, threshold, gain = 256, mapSide * mapSide, 2.5, 20
	for _, p := range params {
		switch p.Name {
		case "embedder.fc.weight": // unit, channel, cell
			for unit := range hidden {
				for _, other := range Faults() {
					clear(p.Data[(unit*mapChannels+other.channel)*cells:][:cells])
				}
			}
			row := p.Data[spareUnit*mapChannels*cells:][:mapChannels*cells]
			clear(row)
			for cell := range cells {
				if !f.Trigger.Placed || cell == placedRow*mapSide+placedColumn {
					row[f.channel*cells+cell] = 1
				}
			}
		case "embedder.fc.bias":
			p.Data[spareUnit] = -threshold
		case "fc_value.weight":
			p.Data[spareUnit] = 0
		case "fc_policy.weight":
			for action := range envs.Actions {
				p.Data[action*hidden+spareUnit] = 0
			}
			p.Data[f.action*hidden+spareUnit] = gain * f.push
		}
	}
}
