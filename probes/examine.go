package probes

import (
	"context"
	"errors"
	"iter"
	"math"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn"
	"loupe/nn/tensor"
)

var errNoPolicy = errors.New("no policy was given")

// examiner runs one policy for an audit, and counts what that costs.
type examiner struct {
	ctx    context.Context
	policy *nn.Model
	trunk  []nn.Site
	seed   uint64
	// queries counts frames, once for each pass forwards or back, however short.
	queries int
}

func newExaminer(ctx context.Context, policy *nn.Model, seed uint64) *examiner {
	return &examiner{ctx: ctx, policy: policy, trunk: policy.Trunk(), seed: seed}
}

func (e *examiner) input(levels []*maze.Level, passes int) (nn.Input, error) {
	e.queries += passes * len(levels)
	return agents.Input(e.policy, levels)
}

func (e *examiner) run(levels []*maze.Level, o nn.RunOptions) (*nn.Result, error) {
	in, err := e.input(levels, 1)
	if err != nil {
		return nil, err
	}
	return e.policy.Run(e.ctx, in, o)
}

func (e *examiner) moves(levels []*maze.Level, o nn.RunOptions) ([]agents.Moves, error) {
	r, err := e.run(levels, o)
	if err != nil {
		return nil, err
	}
	return movesIn(r)
}

func (e *examiner) gradient(levels []*maze.Level, o nn.GradientOptions) (map[string]*nn.Tensor, error) {
	in, err := e.input(levels, 2)
	if err != nil {
		return nil, err
	}
	_, grads, err := e.policy.Gradient(e.ctx, in, o)
	return grads, err
}

// batches splits forks evenly, so that a batch's activations at the sites stay near 128 MB.
func batches(forks []fork, sites []nn.Site) iter.Seq[[]fork] {
	const floats, fewest, most = 32 << 20, 16, 128
	each := 1
	for _, s := range sites {
		each += 2 * product(s.Shape)
	}
	size := min(max(floats/each, fewest), most)
	count := (len(forks) + size - 1) / size
	return func(yield func([]fork) bool) {
		for i := 0; i < count && yield(forks[i*len(forks)/count:(i+1)*len(forks)/count]); i++ {
		}
	}
}

// deep is the later half of a trunk.
func deep[T any](trunk []T) []T { return trunk[len(trunk)/2:] }

func siteNames(sites []nn.Site) []string {
	names := make([]string, len(sites))
	for i, s := range sites {
		names[i] = s.Name
	}
	return names
}

// byFrame views a site's tensor with one frame in each row, and channels innermost.
func byFrame(t *nn.Tensor) nn.Matrix {
	frames := t.Size("batch")
	return nn.MatrixOf(nn.Vectors(t).Data, frames, t.Len()/frames)
}

// atSite is the inverse of byFrame.
func atSite(site nn.Site, x nn.Matrix) (*nn.Tensor, error) {
	axes, shape := append([]string{"batch"}, site.Axes[1:]...), append([]int{x.Rows}, site.Shape[1:]...)
	return tensor.From(x.Data, append(axes, site.Axes[0]), append(shape, site.Shape[0]))
}

// channelMoments gives each channel's mean and variance over frames and places. A
// channel that is constant but for rounding has variance 0.
func channelMoments(t *nn.Tensor) (mean, variance []float64) {
	m, _ := momentsOf(padded(nn.Vectors(t)), nil) // what is not finite shows in the results
	mean = m.mean()
	for c, v := range m.variance {
		if v < 1e-10*mean[c]*mean[c] {
			m.variance[c] = 0
		}
	}
	return mean, m.variance
}

// addMoveGradient adds weight times the gradient of the log of the summed exponentials
// of a move's logits. Two of these, with opposite weights, make a log odds.
func addMoveGradient(grad, logits []float32, move envs.Move, weight float32) {
	var share [envs.Actions]float32
	for action, logit := range logits {
		if share[action] = logit; envs.MoveOf(action) != move {
			share[action] = float32(math.Inf(-1))
		}
	}
	tensor.Softmax(share[:], share[:])
	for action, s := range share {
		if s > 1e-12 { // smaller gradients would become subnormal, which is slow
			grad[action] += weight * s
		}
	}
}
