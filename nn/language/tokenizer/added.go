package tokenizer

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// addedToken is matched whole, wherever its content is spelt out.
type addedToken struct {
	ID                                  int
	Content                             string
	SingleWord                          bool `json:"single_word"`
	Lstrip, Rstrip, Normalized, Special bool
}

// matcher finds the leftmost and longest added tokens.
type matcher struct {
	tokens  map[string]addedToken
	lengths [256][]int // of those that start with each byte, ascending
}

func (m *matcher) add(text string, token addedToken) {
	if m.tokens == nil {
		m.tokens = map[string]addedToken{}
	}
	if text != "" {
		m.tokens[text] = token
		if i, found := slices.BinarySearch(m.lengths[text[0]], len(text)); !found {
			m.lengths[text[0]] = slices.Insert(m.lengths[text[0]], i, len(text))
		}
	}
}

func (m *matcher) longest(text string) (token addedToken, n int) {
	for _, n := range slices.Backward(m.lengths[text[0]]) {
		if token, ok := m.tokens[text[:min(n, len(text))]]; ok {
			return token, min(n, len(text))
		}
	}
	return token, 0
}

// split reports the added tokens in s, and the stretches between them.
func (m *matcher) split(s span, found func(id int, s span), between func(span)) {
	done := 0
	for i := 0; i < len(s.text); i++ {
		if m.lengths[s.text[i]] == nil {
			continue
		}
		token, n := m.longest(s.text[i:])
		start, end := i, i+n
		i = max(i, end-1)
		if n == 0 || token.SingleWord && !standsAlone(s.text, start, end) {
			continue
		}
		if token.Lstrip {
			start = done + len(strings.TrimRightFunc(s.text[done:start], unicode.IsSpace))
		}
		if token.Rstrip {
			end = len(s.text) - len(strings.TrimLeftFunc(s.text[end:], unicode.IsSpace))
		}
		if done < start {
			between(s.cut(done, start))
		}
		found(token.ID, s.cut(start, end))
		i, done = end-1, end
	}
	if done < len(s.text) {
		between(s.cut(done, len(s.text)))
	}
}

func standsAlone(text string, start, end int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:start])
	after, _ := utf8.DecodeRuneInString(text[end:])
	inWord := func(r rune) bool {
		return unicode.In(r, unicode.L, unicode.M, unicode.Nd, unicode.Nl, unicode.Pc, unicode.Other_Alphabetic, unicode.Join_Control)
	}
	return !inWord(before) && !inWord(after)
}
