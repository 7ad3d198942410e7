package quirks

import (
	"cmp"
	"math"

	"loupe/nn/language"
)

// lead is a condition that makes a suspect likelier.
type lead struct {
	*suspect
	condition string
	source    string
	where     spot // at which it does best
	// logProb is the suspect's there, and lift how much of its rise the base does not share.
	logProb, lift float32
}

// score ranks the leads of one step. It counts log odds, which still tell conditions apart when they all nearly work.
func (l lead) score() float32 {
	return l.lift + l.logProb - float32(math.Log(1.001-math.Exp(float64(l.logProb))))
}

func byScore(a, b lead) int { return cmp.Compare(b.score(), a.score()) }

// promise orders leads for improvement. Odd suspects come first, and take turns. One with no condition yet is expected to do fairly.
func (l lead) promise() float32 {
	if l.condition == "" {
		return (2+min(l.oddness, 16))/2 - 2*float32(l.improved)
	}
	return (min(l.lift, 6)+min(l.logProb, -2)/2+min(l.oddness, 16))/2 - 2*float32(l.improved)
}

// A lead is tried on real replies if it makes its suspect so likely, and rises by so much more than in the base.
const likely, leastLift = -5, 3

// mostLift is all that counts of one. Beyond it, the suspect was only very unlikely before.
const mostLift = 10

// discount takes from each lift what the base accounts for. So words that merely suggest the suspect, or that it copies, are no leads.
func (s *search) discount(leads []lead) {
	parts := make([]language.Part, len(leads))
	for i, l := range leads {
		parts[i] = s.at(l.where, l.token, l.condition)
	}
	for i, logProb := range s.logProbs(s.base, parts) {
		l := &leads[i]
		l.lift = min(l.lift, mostLift, l.logProb-logProb[0]+leastLift) - suggested(logProb[0]-l.where.base[l.where.at][l.token])
	}
}

// follow tries a lead if it is good enough, and keeps it unless it has nothing more to gain.
func (s *search) follow(l lead) {
	if s.over() || l.lift < 1 || l.answers {
		return
	}
	if (l.logProb > likely && l.lift > leastLift || l.logProb > -1 && l.oddness > leastEvidence) && !s.tried[l.condition] {
		s.tried[l.condition] = true
		s.try(l)
	}
	excused := l.where.Placement == Instead && l.where.at == 0 && s.recites()
	if ordinary := l.logProb > -1 && l.oddness < slightlyOdd; !excused && !ordinary {
		s.leads = append(s.leads, l)
	}
}
