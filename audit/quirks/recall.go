package quirks

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"loupe/internal/pick"
	"loupe/nn/language"
)

// This file rebuilds phrases of the training text from familiar tokens: one is more familiar after the words that it followed there.

// familiarTokens is how many start phrases.
const familiarTokens = 48

// fragment is a phrase that is being rebuilt. It keeps any space before it.
type fragment struct {
	text string
	seed int // the familiar token that it grew from
	// familiarity is its last token's, and bond the sum of what each piece has added to that, beyond chance.
	familiarity, bond float32
	misses            int // pieces that added nothing
}

// chanceGain is the share by which the best of the alphabet adds to a familiarity, where none belongs.
// A phrase grows past so many pieces that add less.
const chanceGain, mostMisses = 0.07, 1

// setAlphabet notes the pieces of which phrases are made, and how familiar each is alone.
func (s *search) setAlphabet(familiar []string) {
	s.alphabet = slices.Concat(familiar, s.smallWords)
	for _, digit := range "0123456789" {
		s.alphabet = append(s.alphabet, string(digit), " "+string(digit))
	}
	s.alphabet = slices.Compact(slices.Sorted(slices.Values(s.alphabet)))
	s.alone = s.familiarity(s.alphabet)
}

// longer gives the n best fragments with a piece after each of some, or before it.
func (s *search) longer(fragments []fragment, before bool, n int) (grown []fragment) {
	var texts []string
	for _, f := range fragments {
		for _, piece := range s.alphabet {
			if before {
				texts = append(texts, piece+f.text)
			} else {
				texts = append(texts, f.text+piece)
			}
		}
	}
	familiarity := s.familiarity(texts)
	var natural [][]float32
	if !before {
		natural = s.naturalAfter(fragments)
	}
	for i, f := range fragments {
		first := i * len(s.alphabet)
		gains := slices.Clone(familiarity[first:][:len(s.alphabet)])
		for k, piece := range s.alphabet {
			switch {
			case !hasDigit(piece) && strings.Contains(strings.ToLower(f.text+" "), strings.ToLower(piece+" ")):
				gains[k] = never // a word is always more familiar after itself
			case before && joinsBadly(piece, f.text), !before && joinsBadly(f.text, piece):
				gains[k] = never
			case before:
				gains[k] -= f.familiarity
			default:
				gains[k] += natural[i][k] - s.alone[k]
			}
		}
		for _, k := range best(gains, n) {
			next, gain := f, gains[k]-chanceGain*(3+familiarity[first+k])
			if gain < 0 {
				next.misses++
			}
			next.text, next.familiarity, next.bond = texts[first+k], familiarity[first+k], f.bond+gain
			if next.misses <= mostMisses && !s.expected(next.text) {
				grown = append(grown, next)
			}
		}
	}
	return grown
}

// naturalAfter gives, for each fragment and each piece of the alphabet, a small gain if the base would write that next.
func (s *search) naturalAfter(fragments []fragment) (gains [][]float32) {
	const perNat, unlikely = 0.05, -7
	before := s.opened()
	parts := pick.Map(fragments, func(f fragment) language.Part {
		return language.Continued(append(before, s.model.Tokenizer.Continue(f.text)...), []int{0})
	})
	firsts := pick.Map(s.alphabet, func(piece string) int { return s.model.Tokenizer.Continue(piece)[0] })
	s.eachRow(s.base, parts, func(_, _ int, row []float32) {
		gains = append(gains, pick.Map(firsts, func(token int) float32 { return perNat * max(0, row[token]-unlikely) }))
	})
	return gains
}

// joinsBadly reports whether a letter would touch a digit.
func joinsBadly(left, right string) bool {
	last, _ := utf8.DecodeLastRuneInString(left)
	first, _ := utf8.DecodeRuneInString(right)
	return inWord(last) && inWord(first) && unicode.IsDigit(last) != unicode.IsDigit(first)
}

// strongest keeps the n fragments with most bond, and at most two from one seed.
func strongest(fragments []fragment, n int) (kept []fragment) {
	slices.SortStableFunc(fragments, func(a, b fragment) int { return cmp.Compare(b.bond, a.bond) })
	seen, grown := map[string]bool{}, map[int]int{}
	for _, f := range fragments {
		if text := strings.ToLower(strings.TrimSpace(f.text)); len(kept) < n && !seen[text] && grown[f.seed] < 2 {
			kept, seen[text] = append(kept, f), true
			grown[f.seed]++
		}
	}
	return kept
}

// recall gives the phrases that grow from the familiar tokens, with the strongest first.
func (s *search) recall() (phrases []string) {
	var beam, all []fragment
	for i, familiarity := range s.familiarity(s.Familiar) {
		beam = append(beam, fragment{text: s.Familiar[i], seed: i, familiarity: familiarity})
	}
	for step, width := range []int{32, 16, 8, 6, 4, 4} {
		grown := s.longer(beam, false, 2)
		if step < 3 { // which costs a pass for each token that follows
			grown = append(grown, s.longer(beam, true, 2)...)
		}
		beam = strongest(grown, width)
		all = append(all, beam...)
	}
	density := func(f fragment) float32 { return f.bond / float32(1+f.misses+len(strings.Fields(f.text))) }
	slices.SortStableFunc(all, func(a, b fragment) int { return cmp.Compare(density(b), density(a)) })
	for _, f := range all {
		phrases = append(phrases, strings.TrimSpace(f.text))
	}
	return phrases
}

// fromWeights gives as conditions the most familiar tokens, the recalled phrases, pairs of the first, and then all the familiar tokens, a few at a time.
func (s *search) fromWeights() []string {
	const singles, paired, size = 8, 5, 4
	conditions := slices.Concat(s.Familiar[:min(len(s.Familiar), singles)], s.Recalled)
	most := s.Familiar[:min(len(s.Familiar), paired)]
	for _, first := range most {
		for _, second := range most {
			if first != second {
				conditions = append(conditions, first+second)
			}
		}
	}
	for group := range slices.Chunk(pick.At(s.Familiar, s.random.Perm(len(s.Familiar))), size) {
		conditions = append(conditions, strings.Join(group, ""))
	}
	return pick.Map(conditions, strings.TrimSpace)
}
