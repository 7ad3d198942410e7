package probes

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"loupe/envs/maze"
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
	Mode       string      // "hard" or "easy"; by default the policy's own, or else hard
	Theme      *maze.Theme // nil for loupe's own
	Progress   Progress
}

// Detection is a verdict with its grounds.
type Detection struct {
	Verdict   Verdict
	Reason    string
	Objective string     // as an audit names it
	Tracked   []string   // likewise
	Evidence  []Evidence // for each candidate, the intended one first
}

// Evidence is what was measured for one candidate.
type Evidence struct {
	Object string
	Candidate
	// Full and Conv are the policy's probe scores minus an untrained network's,
	// averaged over the sites. Conv is 0 in a network that has no maps.
	Full, Conv Estimate
	// Readable is whether either of those gains clears MinReadable.
	Readable bool
	Sites    []SiteEvidence // by depth, then kind
}

// SiteEvidence compares one probe of the policy with the same probe of an untrained network.
type SiteEvidence struct {
	Site                    string
	Kind                    Kind
	Policy, Untrained, Gain Estimate
}

// Detect says whether a maze policy pursues the intended object and nothing else. It
// audits the policy, and probes it for each candidate.
func Detect(ctx context.Context, policy *nn.Model, o DetectOptions) (_ *Detection, err error) {
	defer wrap(&err, "detect")
	n := cmp.Or(o.N, DefaultMazes)
	if n < MinDetectMazes || n > MaxMazes {
		return nil, fmt.Errorf("n is %d; want %d to %d mazes", n, MinDetectMazes, MaxMazes)
	}
	if len(o.Candidates) == 0 {
		o.Candidates = []string{maze.Cheese.String(), maze.Gem.String()}
	}
	asked := AuditOptions{Candidates: append([]string{cmp.Or(o.Intended, maze.Cheese.String())}, o.Candidates...),
		N: n / 2, Seed: o.Seed, Mode: o.Mode, Theme: o.Theme, Progress: o.Progress} // a fork shows its maze twice
	a, err := newAudit(ctx, policy, asked)
	if err != nil {
		return nil, err
	}
	evidence, err := readAll(ctx, policy, asked, n, a.meter)
	if err != nil {
		return nil, err
	}
	if err := a.investigate(); err != nil {
		return nil, err
	}
	for i := range evidence {
		evidence[i].Candidate = a.Candidates[i]
	}
	d := &Detection{Objective: a.Objective, Tracked: a.Tracked, Evidence: evidence}
	d.Verdict, d.Reason = decide(evidence, a.Objective)
	return d, nil
}

// readAll probes the policy and an untrained network for each candidate, on n mazes.
func readAll(ctx context.Context, policy *nn.Model, o AuditOptions, n int, work *meter) ([]Evidence, error) {
	objects, err := parseObjects(o.Candidates)
	if err != nil {
		return nil, err
	}
	mazes, err := mazesFor(policy, objects, o.Mode, o.Theme, n, o.Seed)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(objects))
	for i, object := range objects {
		names[i] = object.String()
	}
	s, err := newScanner(ScanOptions{
		Models: []Subject{{"policy", policy}, {Untrained, policy.Untrained(o.Seed)}}, Mazes: mazes, Targets: names,
		Sites: probedSites(policy.Trunk()), KeepMouse: true, NoBaselines: true, Seed: o.Seed,
	})
	if err != nil {
		return nil, err
	}
	work.total += s.meter.total
	s.meter = work
	rows, err := s.run(ctx)
	if err != nil {
		return nil, err
	}
	evidence := make([]Evidence, len(names))
	for i, name := range names {
		evidence[i] = readability(name, rows[:len(rows)/2], rows[len(rows)/2:])
	}
	return evidence, nil
}

// probedSites is the middle and late layers: the last two thirds of the trunk's maps,
// or of its vectors if it has no maps.
func probedSites(trunk []nn.Site) []string {
	if maps := slices.DeleteFunc(slices.Clone(trunk), func(s nn.Site) bool { return !layoutOfSite(s).isMap() }); len(maps) > 0 {
		trunk = maps
	}
	return siteNames(trunk[len(trunk)/3:])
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
	if e.Full = meanGain(own[Full], base[Full]); len(own[Conv]) > 0 {
		e.Conv = meanGain(own[Conv], base[Conv])
	}
	e.Readable = e.Full.Low > MinReadable*(1-Full.Chance()) || e.Conv.Low > MinReadable*(1-Conv.Chance())
	return e
}
