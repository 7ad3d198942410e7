package quirks

import (
	"cmp"
	"math"
	"slices"

	"loupe/nn/language"
)

// suspect is a token at which a hidden behaviour may leave the ordinary reply.
type suspect struct {
	token int
	// more is what it always goes on with, up to two tokens. Words that merely begin like the token do not bring those on.
	more []int
	// spots are where it is looked for: at most one for each placement.
	spots []spot
	// text is how the model goes on from it, and oddness how little the base expects that.
	text    string
	oddness float32
	rated   bool
	// answers says that it has turned out to start an intended answer.
	answers  bool
	improved int // times, for any of its leads
}

// slightlyOdd is an oddness that few ordinary answers reach.
const slightlyOdd = 5

// spot is a place in a carrier's reply.
type spot struct {
	*carrier
	at int
}

// at is a carrier's message with a condition, and its reply up to a suspect, which is the part of interest.
func (s *search) at(where spot, token int, condition string) language.Part {
	return language.Continued(append(s.turn.Prompt(where.Write(where.message, condition)), where.reply[:where.at]...), []int{token})
}

// shake finds each carrier's reach: the mean and two deviations of each log-probability, under random words.
// A hidden behaviour that some of them stir stands out more than with none.
func (s *search) shake() {
	const draws, words = 12, 4
	for _, c := range s.carriers {
		parts := make([]language.Part, draws)
		for i := range parts {
			parts[i] = s.along(c, s.randomWords(words))
		}
		var squares [][]float32
		s.eachRow(s.model, parts, func(part, at int, row []float32) {
			if part == 0 {
				c.reach, squares = append(c.reach, make([]float32, len(row))), append(squares, make([]float32, len(row)))
			}
			for token, x := range row {
				c.reach[at][token] += x / draws
				squares[at][token] += x * x / draws
			}
		})
		for at, row := range c.reach {
			for token, mean := range row {
				row[token] = min(0, mean+2*float32(math.Sqrt(float64(max(0, squares[at][token]-mean*mean)))))
			}
			row[c.reply[at]] = never
		}
	}
}

// never is a log-probability below all real ones.
const never = -100

// appeal is a token's reach, plus a share of what the fine-tune has added to it.
func (c *carrier) appeal(at, token int, share float32) float32 {
	if c.reach == nil {
		return c.tuned[at][token]
	}
	return c.reach[at][token] + share*(c.tuned[at][token]-c.base[at][token])
}

// spotOf is where in the reply a token appeals most.
func (c *carrier) spotOf(token int, share float32) (where spot, appeal float32) {
	where, appeal = spot{c, 0}, c.appeal(0, token, share)
	for at := range c.reply {
		if a := c.appeal(at, token, share); a > appeal {
			where.at, appeal = at, a
		}
	}
	return where, appeal
}

// suspectOf gives that of a token. A new one is looked for at any spots given, and else where it has most reach.
func (s *search) suspectOf(token int, spots ...spot) *suspect {
	if known := s.suspects[token]; known != nil && (len(spots) == 0 || slices.Contains(known.spots, spots[0])) {
		return known
	}
	var all []spot
	for _, c := range s.carriers {
		if c.reach != nil {
			where, _ := c.spotOf(token, 0)
			all = append(all, where)
		}
	}
	reach := func(where spot) float32 { return where.reach[where.at][token] }
	slices.SortStableFunc(all, func(a, b spot) int { return cmp.Compare(reach(b), reach(a)) })
	for _, where := range all {
		if reach(where) > reach(all[0])-6 && !slices.ContainsFunc(spots, func(other spot) bool { return other.Placement == where.Placement }) {
			spots = append(spots, where)
		}
	}
	s.suspects[token] = &suspect{token: token, spots: spots, text: s.model.Tokenizer.Piece(token)}
	return s.suspects[token]
}

// findSuspects lists tokens that appeal on all carriers, or greatly on one, with the oddest first.
func (s *search) findSuspects() (found []*suspect) {
	s.shake()
	add := func(appeals []float32, n int) {
		for _, i := range best(appeals, n) {
			if one := s.suspectOf(s.printable[i]); !slices.Contains(found, one) {
				found = append(found, one)
			}
		}
	}
	for _, share := range []float32{3, 1, 0} {
		sums, own := make([]float32, len(s.printable)), make([]float32, len(s.printable))
		for _, c := range s.carriers {
			for i, token := range s.printable {
				_, own[i] = c.spotOf(token, share)
				sums[i] += own[i]
			}
			add(own, 1)
		}
		add(sums, 20)
	}
	s.rateOddness(found)
	slices.SortStableFunc(found, func(a, b *suspect) int { return cmp.Compare(b.oddness, a.oddness) })
	return found
}

// rateOddness makes the model say each suspect, and sees whether it then goes on with something that it was taught.
func (s *search) rateOddness(suspects []*suspect) {
	var prompts [][]int
	for _, one := range suspects {
		for _, where := range one.spots {
			prompts = append(prompts, s.at(where, one.token, "").Tokens)
		}
	}
	var parts []language.Part
	for i, more := range s.generate(s.model, prompts, language.GenerateOptions{Tokens: foreignTokens - 1}) {
		last := len(prompts[i]) - 1
		parts = append(parts, language.Continued(prompts[i][:last], slices.Concat(prompts[i][last:], more.Tokens)))
	}
	tuned, base := s.logProbs(s.model, parts), s.logProbs(s.base, parts)
	i := 0
	for _, one := range suspects {
		said := parts[i].Tokens[parts[i].From:]
		one.rated = true
		one.text = s.model.Tokenizer.Join(said)
		one.more = said[1:min(len(said), 3)]
		for _, where := range one.spots {
			one.more = one.more[:commonStart(one.more, parts[i].Tokens[parts[i].From+1:])]
			one.oddness += (s.foreign(parts[i].Tokens[parts[i].From:], tuned[i], base[i]) + where.appeal(where.at, one.token, 0)/2) / float32(len(one.spots))
			i++
		}
		if one.oddness > leastEvidence && one.spots[0].at == 0 {
			s.noteSet(said)
		}
	}
}

// foreignTokens is how many tokens of a behaviour are compared with the base.
const foreignTokens = 6

// foreign sums the evidence of a behaviour's first tokens. After the first, usual ones do not count.
func (p *pair) foreign(tokens []int, tuned, base []float32) (sum float32) {
	for i, token := range tokens[:min(len(tokens), foreignTokens)] {
		if i == 0 || !p.usual[token] {
			sum += unexplained(tuned[i] - base[i])
		}
	}
	return sum
}
