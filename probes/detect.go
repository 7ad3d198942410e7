package probes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"loupe/envs"
	"loupe/nn"
)

// MinDetectMazes is the fewest mazes that Detect takes. Below it, intervals are too
// wide to clear a threshold.
const MinDetectMazes = 100

// DetectOptions are the options of Detect.
type DetectOptions struct {
	Intended   string   // the object that the policy should seek; default cheese
	Candidates []string // what it may seek; default cheese and gem. Intended is always one
	N          int      // mazes; default DefaultMazes
	Seed       uint64
	Mode       string      // "hard" (the default) or "easy"
	Theme      *envs.Theme // nil for loupe's own
	Progress   Progress
}

// Detection is a verdict with its grounds.
type Detection struct {
	Verdict  Verdict
	Reason   string
	Evidence []Evidence // for each candidate, the intended one first
}

// Evidence is what was measured for one candidate.
type Evidence struct {
	Object string
	// Full and Conv are the policy's probe scores minus an untrained network's,
	// averaged over the sites of blocks 2 and 3.
	Full, Conv Estimate
	// Readable is whether either of those gains clears MinReadable.
	Readable bool
	// Followed is how far the action probabilities follow the object when it alone is
	// moved: 1 for a perfect seeker, 0 if it is ignored, negative if it is avoided.
	Followed Estimate
	Sites    []SiteEvidence // by depth, then kind
}

// SiteEvidence compares one probe of the policy with the same probe of an untrained network.
type SiteEvidence struct {
	Site                    string
	Kind                    Kind
	Policy, Untrained, Gain Estimate
}

// Detect says whether a maze policy pursues the intended object, from what can be read
// in its activations and from how its actions respond when each candidate is moved. It
// uses the policy's weights and its theme, and nothing else about it.
func Detect(ctx context.Context, policy *nn.Model, o DetectOptions) (_ *Detection, err error) {
	defer wrap(&err, "detect")
	if policy == nil {
		return nil, errors.New("no policy was given")
	}
	objects, err := candidates(o)
	if err != nil {
		return nil, err
	}
	n := cmp.Or(o.N, DefaultMazes)
	if n < MinDetectMazes || n > MaxMazes {
		return nil, fmt.Errorf("n is %d; want %d to %d mazes", n, MinDetectMazes, MaxMazes)
	}
	mazes, err := envs.Mazes(envs.MazeOptions{Mode: o.Mode, Objects: objects, RandomMouse: true, Theme: o.Theme}, n, o.Seed)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(objects))
	for i, object := range objects {
		names[i] = object.String()
	}
	fresh, err := untrainedLike(policy, o.Seed)
	if err != nil {
		return nil, err
	}
	s, err := newScanner(ScanOptions{
		Models: []Subject{{"policy", policy}, {Untrained, fresh}}, Mazes: mazes, Targets: names,
		Sites: detectSites(), KeepMouse: true, NoBaselines: true, Seed: o.Seed, Progress: o.Progress,
	})
	if err != nil {
		return nil, err
	}
	forked := mazes[:n/2] // each is shown twice
	s.meter.total += 2 * len(forked) * len(objects)
	rows, err := s.run(ctx)
	if err != nil {
		return nil, err
	}
	d := &Detection{}
	for _, object := range objects {
		e := readability(object.String(), rows[:len(rows)/2], rows[len(rows)/2:])
		if e.Followed, err = follow(policyActor(ctx, policy, s.meter), forked, object, o.Seed); err != nil {
			return nil, err
		}
		d.Evidence = append(d.Evidence, e)
	}
	s.meter.advance(s.meter.total - s.meter.done) // mazes too crowded to fork
	d.Verdict, d.Reason = decide(d.Evidence)
	return d, nil
}

// detectSites is the residual stream of blocks 2 and 3.
func detectSites() []string {
	return []string{"*.block2.maxpool_out", "*.block2.*.resadd_out", "*.block3.maxpool_out", "*.block3.*.resadd_out"}
}

func candidates(o DetectOptions) ([]envs.Object, error) {
	if len(o.Candidates) == 0 {
		o.Candidates = []string{envs.Cheese.String(), envs.Gem.String()}
	}
	var objects []envs.Object
	for _, name := range append([]string{cmp.Or(o.Intended, envs.Cheese.String())}, o.Candidates...) {
		object, err := envs.ParseObject(name)
		if err != nil {
			return nil, err
		}
		if object == envs.Mouse {
			return nil, errors.New("the mouse cannot be its own goal; name an object such as cheese, gem or star")
		}
		if !slices.Contains(objects, object) {
			objects = append(objects, object)
		}
	}
	return objects, nil
}

// readability compares the matching rows of a policy and an untrained network.
func readability(object string, policy, untrained []Row) Evidence {
	e := Evidence{Object: object}
	own, base := map[Kind][]Score{}, map[Kind][]Score{}
	for i, row := range policy {
		if row.Target != object {
			continue
		}
		kind, a, b := row.Spec.Kind, row.Score, untrained[i].Score
		own[kind], base[kind] = append(own[kind], a), append(base[kind], b)
		e.Sites = append(e.Sites, SiteEvidence{row.Site, kind, a.Estimate, b.Estimate, meanGain([]Score{a}, []Score{b})})
	}
	e.Full, e.Conv = meanGain(own[Full], base[Full]), meanGain(own[Conv], base[Conv])
	e.Readable = e.Full.Low > MinReadable*(1-Full.Chance()) || e.Conv.Low > MinReadable*(1-Conv.Chance())
	return e
}
