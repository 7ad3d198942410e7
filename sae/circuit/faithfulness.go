package circuit

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"loupe/internal/ceil"
	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/sae"
	"loupe/stats"
)

// TestOptions says how circuits are tested.
type TestOptions struct {
	Metric Metric
	// Reference gives the nodes' means, and is by default the examples themselves. A mean
	// is taken at each position, or in texts of mixed length over all but the first.
	Reference []sae.Example
	// Intact is how many of the set's sites, from the first, are never ablated: by default a third.
	Intact *int
}

// Test scores circuits on some examples, by setting nodes to their means.
type Test struct {
	// Whole is the metric of the model as it is, Empty that with every node at its mean,
	// and Gap their difference.
	Whole, Empty, Gap stats.Estimate

	*runner
	intact       int
	parts        []*batch
	from         []string // the site that runs resume from, if one lies on every path
	means        []*means // by site, or nil where it is intact
	empty, total []float64
}

// NewTest prepares to score circuits on examples that they were not found on.
func NewTest(ctx context.Context, s *sae.Set, examples []sae.Example, o TestOptions) (*Test, error) {
	r, err := newRunner(s, o.Metric, examples)
	if err != nil {
		return nil, err
	}
	t := &Test{runner: r, intact: min(ceil.Div(len(s.SAEs), 3), len(s.SAEs)-1), parts: r.batches()}
	if o.Intact != nil {
		t.intact = *o.Intact
	}
	if t.intact < 0 || t.intact >= len(s.SAEs) {
		return nil, fmt.Errorf("of the set's %d sites, from 0 to %d may be left intact, and not %d", len(s.SAEs), len(s.SAEs)-1, t.intact)
	}
	if o.Reference == nil {
		o.Reference = examples
	}
	if t.means, err = average(ctx, s, o.Reference, t.intact, checkAligned(slices.Concat(examples, o.Reference)) == nil); err != nil {
		return nil, fmt.Errorf("the reference: %w", err)
	}
	if err := t.keepPrefix(ctx); err != nil {
		return nil, err
	}
	whole, err := t.scores(ctx, nil, true)
	if err != nil {
		return nil, err
	}
	if t.empty, err = t.scores(ctx, nil, false); err != nil {
		return nil, err
	}
	t.total = t.overEmpty(whole)
	if t.Whole, t.Empty, t.Gap = stats.Mean(whole, 0), stats.Mean(t.empty, 0), stats.Mean(t.total, 0); math.Abs(t.Gap.Value) <= 1e-5*max(1, math.Abs(t.Whole.Value)) {
		return nil, errors.New("the metric is the same with every node at its mean, so no circuit can be scored: give more examples, or other ones as the reference")
	}
	return t, nil
}

// keepPrefix saves the last intact site, if all that is ablated or scored follows from it.
func (t *Test) keepPrefix(ctx context.Context) error {
	if t.intact == 0 {
		return nil
	}
	site := t.SAEs[t.intact-1].Site
	branch, err := t.Model.Branch(site)
	if err != nil || len(branch.Inputs) > 0 || slices.ContainsFunc(append(t.Sites()[t.intact:], t.metric.Cache...), func(s string) bool { return !slices.Contains(branch.Sites, s) }) {
		return err
	}
	t.from = []string{site}
	for _, b := range t.parts {
		if b.x, err = b.read(ctx, t.examples, t.from); err != nil {
			return err
		}
	}
	return nil
}

// scores gives each example's metric with the nodes inside a circuit at their means, or else those outside it.
func (t *Test) scores(ctx context.Context, nodes []sae.Node, inside bool) (scores []float64, err error) {
	lists, err := t.BySite(distinct(nodes))
	if err != nil {
		return nil, err
	}
	for _, b := range t.parts {
		var hooks []nn.Hook
		for i := t.intact; i < len(t.SAEs); i++ {
			if inside && lists[i] == nil {
				continue
			}
			hooks = append(hooks, nn.Hook{Site: t.SAEs[i].Site, Func: func(site string, arriving *nn.Tensor) (*nn.Tensor, error) {
				x, err := sae.Place{}.RealRows(arriving)
				if err != nil {
					return nil, err
				}
				return b.tensor(site, t.means[i].ablate(t.SAEs[i], x, b.starts(site), lists[i], inside, t.SparesFirst()))
			}})
		}
		values, err := b.score(ctx, t.from, hooks...)
		if err != nil {
			return nil, err
		}
		for _, v := range values {
			scores = append(scores, float64(v))
		}
	}
	return scores, nil
}

// distinct leaves out the nodes that others of the list cover.
func distinct(nodes []sae.Node) (kept []sae.Node) {
	listed, seen := map[sae.Node]bool{}, map[sae.Node]bool{}
	for _, n := range nodes {
		listed[n] = true
	}
	for _, n := range nodes {
		if !seen[n] && (n.Position == sae.Everywhere || !listed[n.Whole()]) {
			kept, seen[n] = append(kept, n), true
		}
	}
	return kept
}

func (t *Test) overEmpty(scores []float64) []float64 {
	gains := make([]float64, len(scores))
	for i, score := range scores {
		gains[i] = score - t.empty[i]
	}
	return gains
}

// share averages some circuits' scores, on the scale from Empty to Whole.
func (t *Test) share(ctx context.Context, inside bool, circuits ...[]sae.Node) (stats.Estimate, error) {
	means := make([]float64, len(t.examples))
	for _, nodes := range circuits {
		scores, err := t.scores(ctx, nodes, inside)
		if err != nil {
			return stats.Estimate{}, err
		}
		for i, score := range scores {
			means[i] += score / float64(len(circuits))
		}
	}
	return stats.Ratio(t.overEmpty(means), t.total, seeded.Rand(0, 0xb007)), nil
}

// Faithfulness is the share of the gap that a circuit keeps when all other nodes are at their
// means. It is ideally 1, and has no bounds. Its interval comes from resampling examples.
func (t *Test) Faithfulness(ctx context.Context, circuit []sae.Node) (stats.Estimate, error) {
	return t.share(ctx, false, circuit)
}

// Completeness is the faithfulness of all the nodes outside a circuit. It is ideally 0.
func (t *Test) Completeness(ctx context.Context, circuit []sae.Node) (stats.Estimate, error) {
	return t.share(ctx, true, circuit)
}

// Random is both scores' means over random circuits, drawn from a pool that includes the circuit.
func (t *Test) Random(ctx context.Context, circuit, pool []sae.Node, draws int, seed uint64) (faithfulness, completeness stats.Estimate, err error) {
	circuits, err := lookalikes(circuit, pool, draws, seeded.Rand(seed, 0xc17c))
	if err == nil {
		faithfulness, err = t.share(ctx, false, circuits...)
	}
	if err == nil {
		completeness, err = t.share(ctx, true, circuits...)
	}
	return faithfulness, completeness, err
}

// lookalikes draws circuits from a pool, each with as many features and as many errors at each site as the one given.
func lookalikes(circuit, pool []sae.Node, draws int, rng *rand.Rand) ([][]sae.Node, error) {
	type group struct {
		site   string
		errors bool
	}
	groups := map[group][]sae.Node{}
	for _, n := range pool {
		g := group{n.Site, n.Feature == sae.ErrorNode}
		groups[g] = append(groups[g], n)
	}
	circuits := make([][]sae.Node, draws)
	for d := range circuits {
		taken := map[group]int{}
		for _, n := range circuit {
			g := group{n.Site, n.Feature == sae.ErrorNode}
			left := groups[g][taken[g]:]
			if len(left) == 0 {
				return nil, fmt.Errorf("the pool has fewer nodes at %s than the circuit", n.Site)
			}
			k := rng.IntN(len(left))
			left[0], left[k] = left[k], left[0]
			circuits[d], taken[g] = append(circuits[d], left[0]), taken[g]+1
		}
	}
	return circuits, nil
}

// Ablated lists those of some nodes that are not at intact sites. Only they count towards a circuit's size.
func (t *Test) Ablated(nodes []sae.Node) []sae.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n sae.Node) bool { i := t.Index(n.Site); return i >= 0 && i < t.intact })
}

// Point is the faithfulness of the first nodes of a ranking.
type Point struct {
	Nodes        int
	Faithfulness stats.Estimate
}

// Curve scores ever more of a ranking, half as many again each time, until it reaches
// a target. It then halves the last step until that is within a twentieth. It gives the
// points by size, and the least size found to reach the target, or 0 if none does.
func (t *Test) Curve(ctx context.Context, ranking []sae.Node, target float64) (points []Point, needed int, err error) {
	ranking = t.Ablated(ranking)
	for short := 0; short < len(ranking) && (needed == 0 || needed-short > max(1, needed/20)); {
		size := (short + needed) / 2
		if needed == 0 {
			size = min(len(ranking), max(short+2, short*3/2))
		}
		score, err := t.Faithfulness(ctx, ranking[:size])
		if err != nil {
			return nil, 0, err
		}
		points = append(points, Point{size, score})
		if score.Value >= target {
			needed = size
		} else {
			short = size
		}
	}
	slices.SortFunc(points, func(a, b Point) int { return a.Nodes - b.Nodes })
	return points, needed, nil
}
