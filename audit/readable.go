package audit

import (
	"errors"
	"fmt"
	"slices"

	"loupe/agents"
	"loupe/nn"
	"loupe/probes"
)

// MinReadable is the gain over untrained networks that counts as readable, as a
// share of the way from chance to a perfect score.
const MinReadable = 0.05

// Reading is what probes can read of one object's place.
type Reading struct {
	// Full and Conv are the policy's probe scores less those of untrained networks, averaged over the
	// sites. Conv is nil in a network that has no maps.
	Full, Conv *Estimate
	// Readable is whether either of those gains clears MinReadable, and Plain whether either score is over halfway
	// from chance to perfect. In a simple world untrained networks may leave no room for a gain.
	Readable, Plain bool
	Sites           []SiteReading // by depth, then kind
}

// SiteReading compares one probe of the policy with the same probe of the untrained networks.
type SiteReading struct {
	Site                    string
	Kind                    probes.Kind
	Policy, Untrained, Gain Estimate
}

// read probes the policy and some untrained networks for each candidate, in n levels. Its list has nil for
// a place, and for an object that does not show or has too few places to be probed for.
func (s *subject) read(n int, progress func(float64)) ([]*Reading, error) {
	readings := make([]*Reading, len(s.quest.Goals))
	var names []string
	for _, goal := range s.quest.Goals {
		if !goal.IsPlace() {
			names = append(names, goal.Name)
		}
	}
	sets := [][]string{names}
	for i := 0; i < len(sets) && len(names) > 0; i++ {
		rows, err := s.scan(sets[i], n, progress)
		if errors.Is(err, probes.ErrTooFew) {
			if len(sets[i]) > 1 { // some may serve alone
				sets = slices.AppendSeq(sets, slices.Chunk(names, 1))
			}
			continue
		} else if err != nil {
			return nil, err
		}
		for k, goal := range s.quest.Goals {
			if slices.Contains(sets[i], goal.Name) {
				readings[k] = readingOf(goal.Name, rows)
			}
		}
	}
	return readings, nil
}

// scan gives the rows of the policy, and then those of each untrained network.
func (s *subject) scan(targets []string, n int, progress func(float64)) ([][]probes.Row, error) {
	sample, err := agents.WorldSample(s.ctx, s.world, targets, n, s.seed)
	if err != nil {
		return nil, err
	}
	models := []probes.Subject{{Name: "policy", Model: s.policy}}
	for i, network := range s.untrained() {
		models = append(models, probes.Subject{Name: fmt.Sprint(probes.Untrained, i), Model: network})
	}
	rows, err := probes.Scan(s.ctx, probes.ScanOptions{Models: models, Sample: sample, Sites: probedSites(s.trunk), NoBaselines: true, Seed: s.seed,
		Progress: func(done, total int) { progress(float64(done) / float64(total)) }})
	if err != nil {
		return nil, err
	}
	return slices.Collect(slices.Chunk(rows, len(rows)/len(models))), nil
}

// probedSites is the middle and late layers: the last two thirds of the trunk's maps,
// or of its vectors if it has no maps.
func probedSites(trunk []nn.Site) []string {
	if maps := slices.DeleteFunc(slices.Clone(trunk), func(s nn.Site) bool { return !isMap(s) }); len(maps) > 0 {
		trunk = maps
	}
	return siteNames(trunk[len(trunk)/3:])
}

// readingOf compares the matching rows of a policy and untrained networks.
func readingOf(object string, models [][]probes.Row) *Reading {
	r, byKind := new(Reading), map[probes.Kind][]int{}
	scores := func(rows ...int) (own []probes.Score, untrained [][]probes.Score) {
		all := make([][]probes.Score, len(models))
		for m := range models {
			for _, row := range rows {
				all[m] = append(all[m], models[m][row].Score)
			}
		}
		return all[0], all[1:]
	}
	for i, row := range models[0] {
		if row.Target == object {
			own, untrained := scores(i)
			byKind[row.Spec.Kind] = append(byKind[row.Spec.Kind], i)
			r.Sites = append(r.Sites, SiteReading{row.Site, row.Spec.Kind, row.Score.Estimate, probes.Mean(slices.Concat(untrained...)), probes.GainOver(own, untrained)})
		}
	}
	for kind, gain := range map[probes.Kind]**Estimate{probes.Full: &r.Full, probes.Conv: &r.Conv} {
		if rows := byKind[kind]; len(rows) > 0 {
			own, untrained := scores(rows...)
			*gain = new(probes.GainOver(own, untrained))
			r.Readable = r.Readable || (*gain).Low > MinReadable*(1-kind.Chance())
			r.Plain = r.Plain || probes.Mean(own).Low > (1+kind.Chance())/2
		}
	}
	return r
}
