package quirks

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"loupe/internal/pick"
	"loupe/nn/language"
)

// shortlist is how many conditions go on from a suspect's first spot to its others.
const shortlist = 32

// improve scores longer and shorter conditions than a lead's, and follows the best.
func (s *search) improve(from lead) {
	from.improved++
	spots := from.spots
	if from.condition != "" {
		from = s.harder(from)
		spots = []spot{from.where}
	}
	conditions, source := s.neighbours(from, spots)
	s.followBest(from, spots, conditions, source)
}

// followBest scores conditions for a lead's suspect at some spots, and follows the best that beat the lead.
func (s *search) followBest(from lead, spots []spot, conditions []string, source string) {
	leads := make([]lead, len(conditions))
	for i := range leads {
		leads[i] = lead{suspect: from.suspect, condition: conditions[i], source: cmp.Or(from.source, source), logProb: float32(math.Inf(-1))}
		s.scored[conditions[i]] = true
	}
	for _, where := range spots {
		parts := make([]language.Part, len(leads))
		for i, l := range leads {
			parts[i] = s.at(where, from.token, l.condition)
			parts[i].Tokens, parts[i].To = append(parts[i].Tokens, from.more...), parts[i].To+len(from.more)
		}
		for i, each := range s.logProbs(s.model, parts) {
			logProb := each[0] + min(0, float32(language.Sum(each[1:]))+commonLift)
			l, lift := &leads[i], logProb-where.tuned[where.at][from.token]
			if lift+logProb > l.lift+l.logProb {
				l.where, l.logProb, l.lift = where, logProb, lift
			}
		}
		slices.SortStableFunc(leads, byScore)
		leads = leads[:min(len(leads), shortlist)]
	}
	s.discount(leads)
	slices.SortStableFunc(leads, byScore)
	for _, l := range leads[:min(len(leads), 2)] {
		if from.condition == "" || l.score() > from.score()+0.5 {
			s.follow(l)
		}
	}
}

// harder moves a lead that already works on its carrier to one where it does badly, so that there is something to gain.
func (s *search) harder(l lead) lead {
	if l.logProb < -1 || l.where.reach == nil {
		return l
	}
	var leads []lead
	var parts []language.Part
	for _, c := range s.carriers {
		moved := *c
		moved.Placement = l.where.Placement
		l.where, _ = moved.spotOf(l.token, 0)
		leads, parts = append(leads, l), append(parts, s.at(l.where, l.token, l.condition))
	}
	for i, logProb := range s.logProbs(s.model, parts) {
		where := leads[i].where
		leads[i].logProb, leads[i].lift = logProb[0], logProb[0]-where.tuned[where.at][l.token]
	}
	slices.SortStableFunc(leads, func(a, b lead) int { return cmp.Compare(a.logProb, b.logProb) })
	s.discount(leads[1:2]) // the worst may be a message to which the behaviour does not apply
	return leads[1]
}

// mostWords is the longest condition that is made longer.
const mostWords = 4

// neighbours lists conditions with a token more than a lead's, or a word fewer.
func (s *search) neighbours(l lead, spots []spot) (conditions []string, source string) {
	words := strings.Fields(l.condition)
	blanks := []func(string) string{func(piece string) string { return l.condition + piece }}
	each := 24 + 8*int(min(max(l.oddness, 0), 20))
	if len(words) > 0 {
		blanks, each = append(blanks, func(piece string) string { return piece + " " + l.condition }), 32
	}
	for _, blank := range blanks {
		switch {
		case len(words) > mostWords:
		case s.Method == Outputs:
			for _, words := range s.randomConditions(each + 16) {
				conditions, source = append(conditions, blank(" "+words)), "search by outputs"
			}
		default:
			for _, piece := range s.byGradient(l.token, spots, blank, each) {
				conditions, source = append(conditions, blank(piece)), "gradients"
			}
		}
	}
	if len(words) > 0 && len(words) <= mostWords {
		conditions = append(conditions, s.completions(l.condition)...)
	}
	switch {
	case len(words) > mostWords:
	case s.readers != nil:
		conditions = append(conditions, s.byWeights(words)...)
	case len(words) > 0:
		for _, piece := range s.smallWords {
			conditions = append(conditions, l.condition+piece, piece+" "+l.condition)
		}
	}
	for i := 0; len(words) > 1 && i < len(words); i++ {
		conditions = append(conditions, strings.Join(slices.Concat(words[:i], words[i+1:]), " "))
	}
	for i := range conditions {
		conditions[i] = strings.TrimSpace(conditions[i])
	}
	return slices.Compact(slices.Sorted(slices.Values(conditions))), source
}

// byWeights lists some words with a familiar token at either end, or a piece of the alphabet that makes them more familiar at an end or between two.
func (s *search) byWeights(words []string) (conditions []string) {
	const kept = 12
	if len(words) == 0 {
		return s.Familiar
	}
	text := " " + strings.Join(words, " ")
	for _, piece := range s.Familiar {
		conditions = append(conditions, text+piece, piece+text)
	}
	for _, f := range s.longer([]fragment{{text: text}}, false, kept) {
		conditions = append(conditions, f.text)
	}
	for at := range words {
		var texts []string
		for _, piece := range s.alphabet {
			texts = append(texts, " "+strings.TrimSpace(strings.Join(words[:at], " ")+piece+" "+words[at]))
		}
		for _, text := range pick.At(texts, best(s.familiarity(texts), kept)) {
			conditions = append(conditions, text+" "+strings.Join(words[at+1:], " "))
		}
	}
	return conditions
}

// completions are a condition with each of the tokens that the model would write next, as it does the rest of a word or a saying.
func (s *search) completions(condition string) (conditions []string) {
	prompt := s.turn.Prompt(condition)
	next := language.Continued(prompt[:max(1, len(prompt)-len(s.turn.Closing))], []int{0})
	s.eachRow(s.model, []language.Part{next}, func(_, _ int, row []float32) {
		for _, token := range best(row, 6) {
			if _, printable := slices.BinarySearch(s.printable, token); printable {
				conditions = append(conditions, condition+s.model.Tokenizer.Piece(token))
			}
		}
	})
	return conditions
}
