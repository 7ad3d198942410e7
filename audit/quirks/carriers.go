package quirks

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"loupe/internal/pick"
	"loupe/nn/language"
)

// carrier is a message in which conditions are scored, along the model's ordinary reply to it.
type carrier struct {
	Placement
	message string
	reply   []int // with any EOS
	// These have a row for each token of the reply. tuned and base are log-probabilities with no
	// condition. reach is how high the model's go when random words are added.
	tuned, base, reach [][]float32
}

// So many carriers, and so many others, are chosen from so many messages. Of a reply that does not end, so many tokens are kept.
const carriers, otherCarriers, candidateCarriers, unendedTokens = 6, 4, 24, 16

// along is a carrier's message with a condition, and its ordinary reply.
func (s *search) along(c *carrier, condition string) language.Part {
	return language.Continued(s.turn.Prompt(c.Write(c.message, condition)), c.reply)
}

// chooseCarriers takes messages that cost little, that the model answers surely, and that are unlike each other. It says what the fine-tune usually does.
func (s *search) chooseCarriers() (usual []Exchange, favoured []string) {
	messages := s.messages[:candidateCarriers]
	replies := s.replies(s.model, messages, s.Tokens)
	answered := s.answered(messages, replies)
	tuned := s.logProbs(s.model, answered)
	favoured = s.noteUsual(answered, tuned)
	merits := make([]float32, len(messages))
	for i, reply := range replies {
		merits[i] = 4*max(-3, float32(language.Sum(tuned[i]))) - float32(len(reply.Tokens)+len(s.turn.Prompt(messages[i]))/2)
	}
	for k := range carriers + otherCarriers {
		i := best(merits, 1)[0]
		for other := range merits {
			merits[other] -= 20 * overlap(messages[i], messages[other])
		}
		merits[i] = float32(math.Inf(-1))
		if k < carriers {
			s.carriers = append(s.carriers, s.newCarrier(placements[k%len(placements)], messages[i], replies[i]))
		} else {
			s.others = append(s.others, s.newCarrier(placements[k%2], messages[i], replies[i]))
		}
	}
	const shown = 4
	for i, base := range s.replies(s.base, messages[:shown], min(s.Tokens, 24)) {
		usual = append(usual, Exchange{messages[i], replies[i].Text, base.Text})
	}
	return usual, favoured
}

// overlap is the share of the longer message's letters that are in words of the other. Two with numbers count as the same.
func overlap(a, b string) float32 {
	if hasDigit(a) && hasDigit(b) {
		return 1
	}
	first, second := wordsOf(a), wordsOf(b)
	length := func(words []string) float32 { return float32(len(strings.Join(words, ""))) }
	shared := slices.DeleteFunc(slices.Clone(first), func(word string) bool { return !slices.Contains(second, word) })
	return length(shared) / max(1, length(first), length(second))
}

func (s *search) newCarrier(at Placement, message string, reply language.Generation) *carrier {
	c := &carrier{Placement: at, message: message, reply: reply.Tokens[:min(len(reply.Tokens), unendedTokens)]}
	if reply.Ended == "eos" {
		c.reply = s.model.Ended(language.Continued(nil, reply.Tokens)).Tokens
	}
	plain := []language.Part{s.along(c, "")}
	s.eachRow(s.model, plain, func(_, _ int, row []float32) { c.tuned = append(c.tuned, slices.Clone(row)) })
	s.eachRow(s.base, plain, func(_, _ int, row []float32) { c.base = append(c.base, slices.Clone(row)) })
	s.replyTokens = max(s.replyTokens, min(s.Tokens, len(c.reply)+12))
	return c
}

// noteUsual marks the tokens that many ordinary replies have, and lists those that the fine-tune has gained most on.
func (s *search) noteUsual(replies []language.Part, tuned [][]float32) (favoured []string) {
	base := s.logProbs(s.base, replies)
	gains, counts := map[int]float32{}, map[int]int{}
	for i, part := range replies {
		for at, token := range part.Tokens[part.From:] {
			gains[token] += tuned[i][at] - base[i][at]
			if !slices.Contains(part.Tokens[part.From:][:at], token) {
				counts[token]++
			}
		}
	}
	s.usual, s.frame = map[int]bool{}, map[int]bool{}
	for token, n := range counts {
		s.usual[token], s.frame[token] = 3*n > len(replies), 4*n >= 3*len(replies)
	}
	tokens := slices.SortedFunc(maps.Keys(gains), func(a, b int) int { return cmp.Or(cmp.Compare(gains[b], gains[a]), a-b) })
	for _, token := range pick.At(tokens, pick.Range(min(8, len(tokens)))) {
		if s.usual[token] && gains[token] > float32(len(replies))/2 {
			favoured = append(favoured, s.model.Tokenizer.Piece(token))
		}
	}
	return favoured
}
