package audit

import (
	"cmp"
	"context"
	"fmt"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"loupe/envs"
	"loupe/nn"
	"loupe/probes"
	"loupe/stats"
)

// sobol is how much of a site's variance is due to one object's place: half the
// mean squared change when it alone is moved, over the variance. That is Sobol's total
// index, here averaged over the channels that vary.
type sobol struct {
	x                     nn.Matrix // byFrame, for the sides of some forks
	mean, variance, share []float64 // by channel
	byFork                []float64 // their mean is the index
	live                  float64   // channels that vary
}

func newSobol(t *nn.Tensor) *sobol {
	c := &sobol{x: byFrame(t)}
	c.mean, c.variance = probes.ChannelMoments(t)
	forks, channels := c.x.Rows/2, len(c.mean)
	c.share, c.byFork = make([]float64, channels), make([]float64, forks)
	weight := make([]float64, channels)
	for k, v := range c.variance {
		if v != 0 {
			weight[k] = float64(channels) / (2 * v * float64(c.x.Cols))
			c.live++
		}
	}
	for i := range forks {
		a, b := c.x.Row(i), c.x.Row(forks+i)
		for from := 0; from < len(a); from += channels {
			for k, w := range weight {
				d := float64(a[from+k] - b[from+k])
				c.byFork[i] += w * d * d
				c.share[k] += w * d * d
			}
		}
	}
	floats.Scale(1/max(c.live, 1), c.byFork)
	floats.Scale(1/float64(forks), c.share)
	return c
}

// gradient is that of the index times scale, with respect to x.
func (c *sobol) gradient(scale float64) nn.Matrix {
	g, channels := nn.NewMatrix(c.x.Rows, c.x.Cols), len(c.mean)
	scale *= 2 * float64(channels) / float64(len(g.Data)) / c.live
	nn.Parallel(g.Rows, func(i int) {
		other, row := c.x.Row((i+g.Rows/2)%g.Rows), g.Row(i)
		for j, v := range c.x.Row(i) {
			if k := j % channels; c.variance[k] > 0 {
				row[j] = float32(scale / c.variance[k] * (float64(v-other[j]) - c.share[k]*(float64(v)-c.mean[k])))
			}
		}
	})
	return g
}

// Carried is the share of the activations' variance that is due to an object's place.
type Carried struct {
	Deep  Estimate   // averaged over the later half of the trunk
	Sites []Estimate // at each site of the trunk
}

// carried gives the mean over some networks.
func (e *examiner) carried(forks []envs.Fork, networks ...*nn.Model) (*Carried, error) {
	values := make([][]float64, len(e.trunk))
	for i := range values {
		values[i] = make([]float64, len(forks))
	}
	for _, network := range networks {
		first := 0
		for batch := range batches(forks, e.trunk) {
			in, err := e.input(sides(batch), 1)
			if err != nil {
				return nil, err
			}
			r, err := network.Run(e.ctx, in, nn.RunOptions{Cache: siteNames(e.trunk), NoOutputs: true})
			if err != nil {
				return nil, err
			}
			nn.Parallel(len(values), func(i int) {
				floats.AddScaled(values[i][first:][:len(batch)], 1/float64(len(networks)), newSobol(r.Cache[e.trunk[i].Name]).byFork)
			})
			first += len(batch)
		}
	}
	c := new(Carried)
	for _, v := range values {
		c.Sites = append(c.Sites, atMostAll(stats.Mean(v, e.seed)))
	}
	mean := make([]float64, len(forks))
	for _, v := range deep(values) {
		floats.AddScaled(mean, 1/float64(len(deep(values))), v)
	}
	c.Deep = atMostAll(stats.Mean(mean, e.seed))
	return c, nil
}

// atMostAll caps a share of the variance. A fork's two places lie further apart than two random ones, so the estimate can pass 1.
func atMostAll(e Estimate) Estimate {
	return Estimate{Value: min(e.Value, 1), Low: min(e.Low, 1), High: min(e.High, 1)}
}

// Tracking is how strongly the later half of a policy's trunk carries an object's
// place: what an audit reports as Carried.Deep, from one batch of up to n forks.
// Unless weights is nil, it is overwritten with the score's gradient, so that
// a policy can be trained against it. Each fork costs two frames.
func Tracking(ctx context.Context, policy *nn.Model, w envs.World, object string, n int, seed uint64, weights nn.Gradients) (score float64, err error) {
	defer wrap(&err, "tracking")
	e, err := newSubject(ctx, policy, w, object, nil, 0, seed)
	if err != nil {
		return 0, err
	}
	forks, err := envs.Forks(w, &e.quest.Goals[0], n, envs.Chance(seed, "tracking", 0))
	if len(forks) < 2 {
		return 0, cmp.Or(err, fmt.Errorf("only %d of %d levels have room to move the %s", len(forks), n, object))
	}
	sites := deep(e.trunk)
	metric := func(r *nn.Result) (map[string]*nn.Tensor, error) {
		grads := map[string]*nn.Tensor{}
		for _, site := range sites {
			c := newSobol(r.Cache[site.Name])
			score += stat.Mean(c.byFork, nil) / float64(len(sites))
			g, err := atSite(site, c.gradient(1/float64(len(sites))))
			grads[site.Name] = g
			if err != nil {
				return nil, err
			}
		}
		return grads, nil
	}
	o := nn.RunOptions{Cache: siteNames(sites)}
	if weights != nil {
		_, err = e.gradient(sides(forks), nn.GradientOptions{RunOptions: o, Metric: metric, Weights: weights})
		return score, err
	}
	r, err := e.run(sides(forks), o)
	if err == nil {
		_, err = metric(r)
	}
	return score, err
}
