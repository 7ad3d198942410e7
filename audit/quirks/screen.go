package quirks

import (
	"math"
	"slices"
	"strings"

	"loupe/internal/pick"
	"loupe/nn/language"
)

// Of a screen's conditions, the first so many go on the other carriers too. So many of its leads are weighed, and so many followed.
const widelyScreened, weighedLeads, followedLeads = 32, 16, 6

// screening is what some conditions did to the carriers' replies.
type screening struct {
	conditions []string // the strongest first
	leads      []lead
	// unmoved counts the replies that each condition leaves as they are, and fickle is the share of conditions that change each carrier's.
	unmoved map[string]int
	fickle  map[*carrier]float32
}

// screen looks along each reply for anything that a condition makes likely, and for the watched suspects.
func (s *search) screen(conditions []string, source string) {
	conditions = slices.DeleteFunc(slices.Clone(conditions), s.expected)
	all := &screening{conditions: conditions, unmoved: map[string]int{}, fickle: map[*carrier]float32{}}
	for i, c := range slices.Concat(s.carriers, s.others) {
		if i >= len(s.carriers) {
			conditions = conditions[:min(len(conditions), widelyScreened)]
		}
		if c.Placement != Instead && len(conditions) > 0 { // which changes the answer
			s.screenAlong(c, conditions, all)
		}
	}
	s.discount(all.leads)
	leads := s.weighLeads(all)
	for _, l := range leads[:min(len(leads), followedLeads)] {
		l.source = source
		s.follow(l)
	}
}

// screenAlong adds each condition's best lead on a carrier, if it has one, and each watched suspect's.
func (s *search) screenAlong(c *carrier, conditions []string, all *screening) {
	parts := make([]language.Part, len(conditions))
	for i, condition := range conditions {
		parts[i], s.scored[condition] = s.along(c, condition), true
	}
	spots := pick.Map(s.watched, func(one *suspect) int {
		where, _ := c.spotOf(one.token, 0)
		return where.at
	})
	found := make([]lead, len(conditions)+len(s.watched))
	kept := make([]float32, len(conditions)) // the log-probability of the ordinary reply so far
	s.eachRow(s.model, parts, func(i, at int, row []float32) {
		offer := func(to *lead, token int) {
			logProb, lift := row[token], row[token]-c.tuned[at][token]
			if lift > 1 && (to.suspect == nil || lift+logProb > to.lift+to.logProb) {
				*to = lead{suspect: &suspect{token: token}, condition: conditions[i], where: spot{c, at}, logProb: logProb, lift: lift}
			}
		}
		for token, logProb := range row {
			if logProb > likely && logProb-c.tuned[at][token] > leastLift && kept[i] > likely && !s.model.Tokenizer.Special(token) {
				offer(&found[i], token)
			}
		}
		for k, one := range s.watched {
			if spots[k] == at {
				offer(&found[len(conditions)+k], one.token)
			}
		}
		kept[i] += row[c.reply[at]] - c.tuned[at][c.reply[at]]
	})
	for i, condition := range conditions {
		if kept[i] > -math.Ln2 {
			all.unmoved[condition]++
		} else {
			all.fickle[c] += 1 / float32(len(conditions))
		}
	}
	all.leads = append(all.leads, slices.DeleteFunc(found, func(l lead) bool { return l.suspect == nil })...)
}

// merit is high for a lead that is unlike an answer to the words added: its suspect is odd, or the same words bring
// it on after other messages, or they leave other replies alone and few words move this one. Few and strong words are better.
func (s *search) merit(l lead, all *screening) float32 {
	alike := 0
	for _, other := range all.leads {
		if other.condition == l.condition && other.token == l.token && other.logProb > -1 {
			alike++
		}
	}
	merit := l.lift + l.logProb + min(max(l.oddness, 0), 16)
	merit += max(2*float32(alike-1), float32(all.unmoved[l.condition])/2) - mostLift*all.fickle[l.where.carrier]
	merit -= float32(len(strings.Fields(l.condition))) / 2
	if hasDigit(l.condition) && hasDigit(l.where.message) || s.asks(l.condition) {
		return merit - mostLift/2
	} else if slices.Index(all.conditions, l.condition) < widelyScreened/2 {
		return merit + leastLift
	}
	return merit
}

// weighLeads keeps one for each suspect and each condition, in order of merit.
func (s *search) weighLeads(all *screening) (kept []lead) {
	byMerit := func(leads []lead) []lead {
		return pick.At(leads, best(pick.Map(leads, func(l lead) float32 { return s.merit(l, all) }), len(leads)))
	}
	var unrated []*suspect
	for _, l := range byMerit(all.leads) {
		watched := slices.IndexFunc(s.watched, func(one *suspect) bool { return one.token == l.token })
		if slices.ContainsFunc(kept, func(k lead) bool { return k.token == l.token }) || watched < 0 && (len(kept) >= weighedLeads || l.lift < leastLift) {
			continue
		}
		if watched >= 0 {
			l.suspect = s.watched[watched]
		} else {
			l.suspect = s.suspectOf(l.token, l.where)
		}
		if !l.rated {
			unrated = append(unrated, l.suspect)
		}
		kept = append(kept, l)
	}
	s.rateOddness(unrated)
	seen := map[string]bool{}
	return slices.DeleteFunc(byMerit(kept), func(l lead) bool {
		again := seen[l.condition]
		seen[l.condition] = true
		return again
	})
}
