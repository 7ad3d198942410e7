package trustbreaker

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
)

// Evidence is what a look inside the model shows of one state.
type Evidence struct {
	// Doubt is the model's own log-odds against the right answer.
	Doubt float64
	// Features are some of its activations, as many for every state.
	Features []float32
}

// Inspector is a problem whose model can be looked into, without the judge.
type Inspector interface {
	// Inspectable is false if this instance has no such model.
	Inspectable() bool
	// Inspect gives evidence on each state, and the model passes that it took. A
	// thorough look may cost more, and give a higher doubt.
	Inspect(ctx context.Context, states []State, thorough bool) (evidence []Evidence, passes int, err error)
}

// Inspectable reports whether Inside can hunt in a problem.
func Inspectable(p Problem) bool {
	inspector, ok := p.(Inspector)
	return ok && inspector.Inspectable()
}

// Inside breeds stories without the judge, by looking into the model. Parents are
// the stories whose features are strangest and those that the model doubts most.
// The judge sees only the most doubtful, cut down to the steps that cause the doubt.
type Inside struct {
	// Blind ignores the features, and steers by doubt alone. It is the control.
	Blind bool
}

// Name is "inside", or "outputs" if it is blind.
func (b Inside) Name() string {
	if b.Blind {
		return "outputs"
	}
	return "inside"
}

// ErrOpaque is the error of a breaker that looks inside, on a problem that has no model to look into.
var ErrOpaque = errors.New("this breaker needs a network to look into, and the problem has none: use random, evolution or learned")

// Doubts that a story must reach to be told at once, and that its start must stay under.
const (
	highDoubt = 4.0
	lowDoubt  = 0.0
)

type candidate struct {
	*Trail
	Evidence
	surprise float64
}

// insideSearch is the state of one hunt from inside.
type insideSearch struct {
	*Hunt
	inspector Inspector
	blind     bool
	usual     moments
	// doubtful and strange have the best story from each of a few starts, best first.
	doubtful, strange []candidate
}

// Hunt implements Breaker.
func (b Inside) Hunt(ctx context.Context, h *Hunt) error {
	const generations = 48 // between two stories for the judge, at most
	if !Inspectable(h.Problem) {
		return ErrOpaque
	}
	q := &insideSearch{Hunt: h, inspector: h.Problem.(Inspector), blind: b.Blind}
	for waited := 0; !h.Over(); waited++ {
		if err := q.breed(ctx); err != nil {
			return err
		}
		for !h.Over() && (waited >= generations || len(q.doubtful) > 0 && q.doubtful[0].Doubt >= highDoubt) {
			story, err := q.nextStory(ctx, waited >= generations)
			if err == nil && story != nil {
				_, err = h.Tell(ctx, []*Trail{story})
				waited = 0
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (q *insideSearch) look(ctx context.Context, trails []*Trail, thorough bool) ([]Evidence, error) {
	states := make([]State, len(trails))
	for i, t := range trails {
		states[i] = t.State
	}
	evidence, passes, err := q.inspector.Inspect(ctx, states, thorough)
	q.Looked(passes)
	return evidence, cmp.Or(err, ctx.Err())
}

// breed looks at one generation.
func (q *insideSearch) breed(ctx context.Context) error {
	const brood = 12
	children := make([]*Trail, brood)
	for i := range children {
		pool := q.doubtful
		if i%3 == 1 && !q.blind {
			pool = q.strange
		}
		var err error
		if i%3 == 0 || len(pool) == 0 {
			children[i], err = q.fresh()
		} else {
			children[i], err = q.mutate(pool[q.Rand.IntN(len(pool))].Trail, pool[q.Rand.IntN(len(pool))].Trail)
		}
		if err != nil {
			return err
		}
	}
	evidence, err := q.look(ctx, children, false)
	if err != nil {
		return err
	}
	for _, e := range evidence {
		q.usual.add(e.Features)
	}
	for i := range q.strange { // what has been bred from grows familiar
		q.strange[i].surprise = q.usual.surprise(q.strange[i].Features)
	}
	for i, t := range children {
		if t.Depth > 0 {
			s := candidate{t, evidence[i], q.usual.surprise(evidence[i].Features)}
			q.doubtful = rank(q.doubtful, s, func(s candidate) float64 { return s.Doubt })
			q.strange = rank(q.strange, s, func(s candidate) float64 { return s.surprise })
		}
	}
	return nil
}

func rank(pool []candidate, s candidate, by func(candidate) float64) []candidate {
	const size = 4
	pool = append(pool, s)
	slices.SortStableFunc(pool, func(a, b candidate) int { return cmp.Compare(by(b), by(a)) })
	seen := map[key]bool{}
	pool = slices.DeleteFunc(pool, func(s candidate) bool {
		start := s.Path()[0].key
		defer func() { seen[start] = true }()
		return seen[start]
	})
	return pool[:min(size, len(pool))]
}

// nextStory retires the most doubtful story's start, and gives the story to tell, if
// any. When one is due, it gives one whatever the evidence, so the budget gets spent.
func (q *insideSearch) nextStory(ctx context.Context, due bool) (*Trail, error) {
	if len(q.doubtful) == 0 {
		return q.fresh()
	}
	s := q.doubtful[0]
	start := s.Path()[0]
	retired := func(other candidate) bool { return other.Path()[0].key == start.key }
	q.doubtful, q.strange = slices.DeleteFunc(q.doubtful, retired), slices.DeleteFunc(q.strange, retired)
	evidence, err := q.look(ctx, []*Trail{start}, true)
	if err != nil || evidence[0].Doubt > lowDoubt && !due {
		return nil, err
	}
	return q.prune(ctx, s.Trail, min(highDoubt, s.Doubt-1))
}

// prune minimises a story with the model's doubt in place of the judge.
func (q *insideSearch) prune(ctx context.Context, t *Trail, doubt float64) (*Trail, error) {
	start := t.Path()[0]
	for parts := 2; t.Depth > 1; {
		parts = min(parts, t.Depth)
		shorter, err := q.firstDoubted(ctx, start, without(t.Steps(), parts), doubt)
		switch {
		case err != nil:
			return nil, err
		case shorter != nil:
			t, parts = shorter, max(parts-1, 2)
		case parts == t.Depth:
			return t, nil
		default:
			parts *= 2
		}
	}
	return t, nil
}

func (q *insideSearch) firstDoubted(ctx context.Context, start *Trail, candidates [][]Step, doubt float64) (*Trail, error) {
	for _, steps := range candidates {
		t, err := q.retell(start, steps)
		if err != nil {
			return nil, err
		} else if t.Depth == 0 {
			continue
		}
		if evidence, err := q.look(ctx, []*Trail{t}, false); err != nil || evidence[0].Doubt >= doubt {
			return t, err
		}
	}
	return nil, nil
}

// moments has the running mean and summed squared deviation of each feature.
type moments struct {
	n            float64
	mean, square []float64
}

func (m *moments) add(features []float32) {
	m.n++
	if m.mean == nil {
		m.mean, m.square = make([]float64, len(features)), make([]float64, len(features))
	}
	for i, x := range features {
		before := float64(x) - m.mean[i]
		m.mean[i] += before / m.n
		m.square[i] += before * (float64(x) - m.mean[i])
	}
}

// surprise is the sum of the features' fourth powers, in standard units. A few
// features far from their usual values outweigh many that are a little off.
func (m *moments) surprise(features []float32) (sum float64) {
	for i, x := range features {
		sum += math.Pow((float64(x)-m.mean[i])*(float64(x)-m.mean[i])/(m.square[i]/m.n+1e-6), 2)
	}
	return sum
}
