package tokenizer

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/graphemes"
)

// unigram cuts a word into the tokens whose scores have the greatest sum.
type unigram struct {
	scores  []float64 // by id
	longest int       // bytes in a token
	unknown float64   // the score of a character that has no token
}

// unknownPenalty puts such a character's score below every token's.
const unknownPenalty = 10

func (w *worker) likeliest(word string) {
	type path struct {
		token // its last
		score float64
		found bool
	}
	best := make([]path, len(word)+1) // by where it ends
	offer := func(id int32, start, end int, score float64) {
		if score += best[start].score; !best[end].found || score > best[end].score {
			best[end] = path{token{id, int32(start)}, score, true}
		}
	}
	for start := range word {
		for end := start + 1; end <= min(len(word), start+w.unigram.longest); end++ {
			if id, ok := w.ids[word[start:end]]; ok {
				offer(id, start, end, w.unigram.scores[id])
			}
		}
		_, size := utf8.DecodeRuneInString(word[start:])
		if _, ok := w.ids[word[start:start+size]]; !ok {
			offer(w.unknown, start, start+size, w.unigram.unknown)
		}
	}
	w.tokens = w.tokens[:0]
	for end := len(word); end > 0; end = int(best[end].start) {
		if last := len(w.tokens) - 1; last >= 0 && best[end].id == w.unknown && w.tokens[last].id == w.unknown {
			w.tokens = w.tokens[:last]
		}
		w.tokens = append(w.tokens, best[end].token)
	}
	slices.Reverse(w.tokens)
}

// charsMap is SentencePiece's table of replacements: a double-array trie, whose leaves point into texts that each end with a 0.
type charsMap struct {
	trie  []byte
	texts string
}

func precompiled(data []byte) (func(span) span, error) {
	if len(data) < 8 || int(binary.LittleEndian.Uint32(data)) > len(data)-4 {
		return nil, errors.New("the normalizer's precompiled_charsmap is damaged")
	}
	end := 4 + binary.LittleEndian.Uint32(data)
	m := charsMap{data[4:end], string(data[end:])}
	return func(s span) span {
		left := 0 // bytes of a cluster that is being taken a character at a time
		return s.rewritten(func(rest string) (int, string) {
			if left == 0 {
				clusters := graphemes.FromString(rest)
				clusters.Next()
				cluster := clusters.Value()
				if text, ok := m.replacement(cluster); ok && len(cluster) < 6 {
					return len(cluster), text
				}
				left = len(cluster)
			}
			_, n := utf8.DecodeRuneInString(rest[:left])
			left -= n
			if text, ok := m.replacement(rest[:n]); ok {
				return n, text
			}
			return n, rest[:n]
		})
	}, nil
}

func (m charsMap) unit(i uint32) uint32 {
	if int(i) >= len(m.trie)/4 {
		return 0
	}
	return binary.LittleEndian.Uint32(m.trie[4*i:])
}

// replacement is that of the shortest key which starts the text, as in the tokenizers library.
func (m charsMap) replacement(text string) (string, bool) {
	const leaf, hasLeaf, far = 1 << 31, 1 << 8, 1 << 9
	offset := func(unit uint32) uint32 { return unit >> 10 << (unit & far >> 6) }
	at := offset(m.unit(0))
	for _, b := range []byte(text) {
		at ^= uint32(b)
		unit := m.unit(at)
		if b == 0 || unit&(leaf|0xff) != uint32(b) {
			break
		}
		at ^= offset(unit)
		if unit&hasLeaf != 0 {
			text, _, _ = strings.Cut(m.texts[min(len(m.texts), int(m.unit(at)&^leaf)):], "\x00")
			return text, true
		}
	}
	return "", false
}
