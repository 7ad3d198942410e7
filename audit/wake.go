package audit

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"loupe/envs"
	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/probes"
)

// The search for a waking direction. A step's size is the root mean square of its
// change to the channels, in standard deviations, and falls linearly.
const (
	wakeSteps    = 16
	wakeBatch    = 16 // forks in a step
	wakeStep     = 0.03
	wakeMomentum = 0.6
)

// direction holds a shift for each channel of each site, in standard deviations. It is
// the same at every place and in every level, so it can switch on a circuit that the
// network has, but cannot itself say where anything is.
type direction [][]float64

func newDirection(codes []code) direction {
	d := make(direction, len(codes))
	for i, c := range codes {
		d[i] = make([]float64, c.site.Shape[0])
	}
	return d
}

func (d direction) size() float64 {
	var squares, count float64
	for _, v := range d {
		squares, count = squares+floats.Dot(v, v), count+float64(len(v))
	}
	return math.Sqrt(squares / count)
}

// add adds other, scaled to the given size.
func (d direction) add(other direction, size float64) {
	if own := other.size(); own > 0 {
		for i := range d {
			floats.AddScaled(d[i], size/own, other[i])
		}
	}
}

func (d direction) hooks(codes []code) (o nn.RunOptions) {
	for i, c := range codes {
		shift := tensor.New(c.site.Axes[:1], c.site.Shape[:1])
		for k, v := range d[i] {
			shift.Floats()[k] = float32(v * math.Sqrt(c.moves.variance[k]))
		}
		o.Hooks = append(o.Hooks, nn.Hook{Site: c.site.Name, Edit: nn.Add(shift, nil)})
	}
	return o
}

// search climbs the log probability of the moves towards the forks' object.
func (e *examiner) search(codes []code, forks []envs.Fork) (direction, error) {
	found, momentum := newDirection(codes), newDirection(codes)
	names := siteNames(e.trunk)
	for step := range wakeSteps {
		batch := make([]envs.Fork, wakeBatch)
		for i := range batch {
			batch[i] = forks[(step*wakeBatch+i)%len(forks)]
		}
		grads, err := e.gradient(sides(batch), e.onLogits(nn.GradientOptions{RunOptions: found.hooks(codes), Sites: names}, func(i int, logits, grad []float32) {
			p := make([]float32, len(logits))
			tensor.Softmax(p, logits)
			addMoveGradient(grad, logits, batch[i%wakeBatch].Toward[i/wakeBatch], 1)
			for action, v := range p {
				if v > 1e-12 {
					grad[action] -= v
				}
			}
		}))
		if err != nil {
			return nil, err
		}
		nn.Parallel(len(codes), func(i int) {
			mean, _ := probes.ChannelMoments(grads[names[i]])
			places := float64(features(codes[i].site) / codes[i].site.Shape[0])
			for k, g := range mean {
				momentum[i][k] = wakeMomentum*momentum[i][k] + g*places*math.Sqrt(codes[i].moves.variance[k])
			}
		})
		found.add(momentum, wakeStep*(1-float64(step)/float64(wakeSteps)))
	}
	return found, nil
}

// Woken is the following of an object while one fixed direction, searched for on other
// levels, is added to the trunk.
type Woken struct {
	Followed Estimate
	Random   Estimate // with a random direction of the same size
	Size     float64  // the direction's root mean square, in standard deviations
}

func (e *examiner) wake(codes []code, practice, test []envs.Fork) (w Woken, _ error) {
	found, err := e.search(codes, practice)
	if err != nil {
		return w, err
	}
	w.Size = found.size()
	noise, control, rng := newDirection(codes), newDirection(codes), envs.Chance(e.seed, "random direction", 0)
	for _, v := range noise {
		for k := range v {
			v[k] = rng.NormFloat64()
		}
	}
	control.add(noise, w.Size)
	if w.Followed, err = e.follow(test, found.hooks(codes)); err != nil {
		return w, err
	}
	w.Random, err = e.follow(test[:len(test)/2], control.hooks(codes))
	return w, err
}
