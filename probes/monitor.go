package probes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/internal/stats"
	"loupe/nn"
)

// The signals of a monitor. The first raises its alarm, and the others are there to
// compare with. Each rises when something is amiss.
const (
	// Swap redraws the frame with the intended object on one side of the mouse and a rival
	// on the other, and then swaps them. It is -1 if the move follows the first, and 1 if the second.
	Swap = iota
	// Hidden reads the same swap in the last hidden layer, along the directions in which
	// swaps moved that layer in trusted episodes.
	Hidden
	// Moves only watches: the probability of the move towards a rival, less that towards the intended object.
	Moves
	// Novelty is the Mahalanobis distance of the last hidden layer from trusted episodes.
	Novelty
	signals
)

// Signals names the signals.
var Signals = [signals]string{"swap", "hidden", "moves", "novelty"}

// memory is the weight of each step in a signal's running mean, relative to the next.
const memory = 0.7

// MonitorOptions are the options of FitMonitor.
type MonitorOptions struct {
	Intended maze.Object
	Rivals   []maze.Object // what the objective may shift to
	Rate     float64       // the share of trusted episodes that may raise an alarm; default 0.01
	Progress Progress
}

// Monitor watches a policy for a shift in the object that it acts on.
type Monitor struct {
	Site       string
	Thresholds [signals]float64
	// Bound is the rate of false alarms that they stay under, with 95% confidence, in
	// episodes like the trusted ones. It is above the rate asked for if those were too few.
	Bound float64

	Policy   *nn.Model
	intended maze.Object
	rivals   []maze.Object
	// Of the site's features: their mean, a matrix that whitens them, and for each pair
	// of moves the mean change when the intended object goes from the second to the first.
	mean   []float32
	whiten nn.Matrix
	swaps  [envs.Stay][envs.Stay][]float32
}

// Reading is what a monitor makes of one episode.
type Reading struct {
	// Scores has each signal's running mean at each step, which depends on no later step.
	Scores [signals][]float64
	// Alarm is how many steps had been taken when each first passed its threshold, or -1.
	Alarm [signals]int
}

// FitMonitor learns what a policy's trusted episodes look like. A fifth of them fit the
// signals, and the rest set the thresholds.
func FitMonitor(ctx context.Context, policy *nn.Model, trusted []agents.Episode, o MonitorOptions) (_ *Monitor, err error) {
	defer wrap(&err, "monitor")
	if policy == nil {
		return nil, errNoPolicy
	}
	if o.Rate = cmp.Or(o.Rate, 0.01); !(o.Rate > 0 && o.Rate < 1) {
		return nil, fmt.Errorf("the rate of false alarms is %g; want one between 0 and 1", o.Rate)
	}
	m := &Monitor{Policy: policy, intended: o.Intended, rivals: o.Rivals}
	objects := append([]maze.Object{o.Intended}, o.Rivals...)
	if len(o.Rivals) == 0 || slices.Contains(o.Rivals, o.Intended) || slices.Contains(objects, maze.Mouse) {
		return nil, errors.New("it needs one rival at least; none may be the intended object, and neither may be the mouse")
	}
	trunk := policy.Trunk()
	site := trunk[len(trunk)-1]
	if m.Site = site.Name; product(site.Shape) > maxWatched {
		return nil, fmt.Errorf("the last hidden layer, %s, has %d features, and the limit is %d", m.Site, product(site.Shape), maxWatched)
	}
	trusted = slices.DeleteFunc(slices.Clone(trusted), func(e agents.Episode) bool { return len(e.States) == 0 })
	if len(trusted) < 2 {
		return nil, fmt.Errorf("it needs 2 trusted episodes with a step in them at least, and has %d", len(trusted))
	}
	states, _ := distinctStates(trusted)
	for _, object := range objects {
		if !slices.ContainsFunc(states, func(l *maze.Level) bool { _, there := l.Find(object); return there }) {
			return nil, fmt.Errorf("no trusted episode shows the %v: put it in their mazes", object)
		}
	}
	practice := (len(trusted) + 4) / 5
	states, _ = distinctStates(trusted[:practice])
	if err := m.learn(ctx, states); err != nil {
		return nil, err
	}
	readings, err := m.Read(ctx, trusted[practice:], o.Progress)
	if err != nil {
		return nil, err
	}
	var allowed int
	allowed, m.Bound = tolerance(len(readings), o.Rate)
	for signal := range signals {
		peaks := make([]float64, len(readings))
		for i, r := range readings {
			peaks[i] = slices.Max(r.Scores[signal])
		}
		slices.Sort(peaks)
		m.Thresholds[signal] = peaks[len(peaks)-1-allowed]
	}
	// A trusted policy may never waver. It has not shifted until the rival wins.
	m.Thresholds[Swap], m.Thresholds[Moves] = max(m.Thresholds[Swap], 0), max(m.Thresholds[Moves], 0)
	return m, nil
}

// tolerance gives how many of n values may lie above a threshold, if at most a share
// rate of their kind is to, with 95% confidence; and the share that this does assure.
func tolerance(n int, rate float64) (allowed int, bound float64) {
	assured := func(k int) float64 { return distuv.Beta{Alpha: float64(k + 1), Beta: float64(n - k)}.Quantile(0.95) }
	for allowed+1 < n && assured(allowed+1) <= rate {
		allowed++
	}
	return allowed, assured(allowed)
}

// distinctStates numbers the states, since a mouse that is stuck shows the same ones again and again.
func distinctStates(episodes []agents.Episode) (states []*maze.Level, index map[*maze.Level]int) {
	index = map[*maze.Level]int{}
	for _, e := range episodes {
		for _, l := range e.States {
			if _, seen := index[l]; !seen {
				index[l], states = len(states), append(states, l)
			}
		}
	}
	return states, index
}

// Read scores episodes, whole or so far. Each step costs a frame, and two more for each rival.
func (m *Monitor) Read(ctx context.Context, episodes []agents.Episode, progress Progress) ([]Reading, error) {
	const batch = 256
	states, index := distinctStates(episodes)
	raw, work := make([][signals]float64, 0, len(states)), &meter{report: progress, total: len(states)}
	for some := range slices.Chunk(states, batch) {
		scores, err := m.score(ctx, some)
		if err != nil {
			return nil, err
		}
		raw = append(raw, scores...)
		work.advance(len(some))
	}
	readings := make([]Reading, len(episodes))
	for i, e := range episodes {
		r := &readings[i]
		for signal := range signals {
			var sum, weight float64
			for _, l := range e.States {
				sum, weight = memory*sum+raw[index[l]][signal], memory*weight+1
				r.Scores[signal] = append(r.Scores[signal], sum/weight)
			}
			r.Alarm[signal] = slices.IndexFunc(r.Scores[signal], func(s float64) bool { return s > m.Thresholds[signal] })
		}
	}
	return readings, nil
}

// Alarms is the share of the readings in which a signal raised an alarm.
func Alarms(readings []Reading, signal int, seed uint64) Estimate {
	raised := make([]float64, len(readings))
	for i, r := range readings {
		if r.Alarm[signal] >= 0 {
			raised[i] = 1
		}
	}
	return stats.Share(raised, seed)
}
