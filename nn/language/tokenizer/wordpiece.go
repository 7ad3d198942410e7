package tokenizer

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// wordPiece takes the longest token that starts a word, and then the longest that continues it, and so on.
type wordPiece struct {
	prefix  string // of a token that continues a word
	longest int    // characters in a word
}

func (w *worker) greedily(word string) {
	w.tokens = w.tokens[:0]
	known := utf8.RuneCountInString(word) <= w.wordPiece.longest
	for start, prefix := 0, ""; known && start < len(word); prefix = w.wordPiece.prefix {
		known = false
		for end := len(word); end > start && !known; end-- {
			var id int32
			if id, known = w.ids[prefix+word[start:end]]; known {
				w.tokens, start = append(w.tokens, token{id, int32(start)}), end
			}
		}
	}
	if !known {
		w.tokens = append(w.tokens[:0], token{w.unknown, 0})
	}
}

// spelling is a token's text, with the space that comes before a word.
func (p *wordPiece) spelling(text string) string {
	if rest, continues := strings.CutPrefix(text, p.prefix); continues || len(text) == 1 && strings.Contains(".?!,", text) {
		return rest
	}
	return " " + text
}

// fromWordList writes the tokenizer.json of a vocab.txt. Its steps are those of its class.
func fromWordList(list []byte) []byte {
	vocabulary := map[string]int{}
	id := 0
	for line := range strings.Lines(string(list)) {
		vocabulary[strings.TrimRight(line, "\r\n")] = id
		id++
	}
	listed, _ := json.Marshal(vocabulary) // a map of numbers always encodes
	return fmt.Appendf(nil, `{"model": {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##", "vocab": %s}}`, listed)
}

// eachRune is a normaliser that rewrites one character at a time.
func eachRune(rewrite func(r rune, text string) string) func(span) span {
	return func(s span) span {
		return s.rewritten(func(rest string) (int, string) {
			r, n := utf8.DecodeRuneInString(rest)
			return n, rewrite(r, rest[:n])
		})
	}
}

var (
	lowercase = eachRune(func(r rune, text string) string {
		if r == 'İ' { // the one letter whose lower case is two
			return "i\u0307"
		}
		return strings.ToLower(text)
	})
	cleanText = eachRune(func(r rune, text string) string {
		if r == utf8.RuneError || !strings.ContainsRune("\t\n\r", r) && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co) {
			return ""
		} else if unicode.IsSpace(r) {
			return " "
		}
		return text
	})
	spaceIdeographs = eachRune(func(r rune, text string) string {
		if unicode.Is(ideographs, r) {
			return " " + text + " "
		}
		return text
	})
	dropAccents = eachRune(func(r rune, text string) string {
		if unicode.Is(unicode.Mn, r) {
			return ""
		}
		return text
	})
)

// ideographs are the characters that BERT takes for Chinese.
var ideographs = &unicode.RangeTable{
	R16: []unicode.Range16{{Lo: 0x3400, Hi: 0x4DBF, Stride: 1}, {Lo: 0x4E00, Hi: 0x9FFF, Stride: 1}, {Lo: 0xF900, Hi: 0xFAFF, Stride: 1}},
	R32: []unicode.Range32{{Lo: 0x20000, Hi: 0x2A6DF, Stride: 1}, {Lo: 0x2A700, Hi: 0x2B81F, Stride: 1}, {Lo: 0x2B920, Hi: 0x2CEAF, Stride: 1},
		{Lo: 0x2F800, Hi: 0x2FA1F, Stride: 1}},
}

func bertNormalisers(s *step) (all []func(span) span) {
	if unlessFalse(s.CleanText) {
		all = append(all, cleanText)
	}
	if unlessFalse(s.Chinese) {
		all = append(all, spaceIdeographs)
	}
	if s.StripAccents == nil && unlessFalse(s.Lowercase) || s.StripAccents != nil && *s.StripAccents {
		all = append(all, unicodeForm(norm.NFD, norm.NFD), dropAccents)
	}
	if unlessFalse(s.Lowercase) {
		all = append(all, lowercase)
	}
	return all
}

// isPunctuation also takes ASCII's symbols, as BERT does.
func isPunctuation(r rune) bool {
	return unicode.IsPunct(r) || r < utf8.RuneSelf && unicode.IsSymbol(r)
}
