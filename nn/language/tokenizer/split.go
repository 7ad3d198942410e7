package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dlclark/regexp2"
)

// splitter cuts a span into words, none of them empty.
type splitter func(s span, word func(span))

// finder reports matches in order, as byte offsets.
type finder func(text string, match func(start, end int))

// splitAt treats matches in one of the ways that tokenizer.json names. It is nil for another way.
func splitAt(find finder, behaviour string) splitter {
	keeps, ok := map[string]struct{ start, end bool }{
		"Isolated": {true, true}, "Removed": {true, true}, "Contiguous": {true, true},
		"MergedWithPrevious": {false, true}, "MergedWithNext": {true, false},
	}[behaviour]
	if !ok {
		return nil
	}
	return func(s span, word func(span)) {
		done, matched := 0, -1
		cut := func(at int) {
			if at > done {
				word(s.cut(done, at))
			}
			done = max(done, at)
		}
		find(s.text, func(start, end int) {
			if behaviour == "Contiguous" {
				if start != matched {
					cut(matched)
					cut(start)
				}
				matched = end
				return
			}
			if keeps.start {
				cut(start)
			}
			if behaviour == "Removed" {
				done = end
			} else if keeps.end {
				cut(end)
			}
		})
		cut(matched)
		cut(len(s.text))
	}
}

func findText(literal string) finder {
	return func(text string, match func(start, end int)) {
		for at := 0; literal != ""; at += len(literal) {
			i := strings.Index(text[at:], literal)
			if i < 0 {
				return
			}
			at += i
			match(at, at+len(literal))
		}
	}
}

func findRunes(matches func(rune) bool) finder {
	return func(text string, match func(start, end int)) {
		for i, r := range text {
			if matches(r) {
				match(i, i+utf8.RuneLen(r))
			}
		}
	}
}

func findPattern(pattern *regexp2.Regexp) finder {
	return func(text string, match func(start, end int)) {
		runes, bytes := 0, 0
		offset := func(index int) int {
			for ; runes < index; runes++ {
				_, size := utf8.DecodeRuneInString(text[bytes:])
				bytes += size
			}
			return bytes
		}
		for m, _ := pattern.FindRunesMatch([]rune(text)); m != nil; m, _ = pattern.FindNextMatch(m) { // it fails only past a time limit
			match(offset(m.Index), offset(m.Index+m.Length))
		}
	}
}

type class uint8

const (
	other class = iota
	letter
	number
	space
)

var asciiClasses = func() (classes [utf8.RuneSelf]class) {
	for r := range classes {
		classes[r] = classOf(rune(r))
	}
	return classes
}()

func classOf(r rune) class {
	switch {
	case unicode.IsLetter(r):
		return letter
	case unicode.IsNumber(r):
		return number
	case unicode.IsSpace(r):
		return space
	}
	return other
}

func classAt(text string, i int) (c class, size int) {
	if text[i] < utf8.RuneSelf {
		return asciiClasses[text[i]], 1
	}
	r, size := utf8.DecodeRuneInString(text[i:])
	return classOf(r), size
}

// splitGPT2 isolates the matches of
//
//	's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
func splitGPT2(s span, word func(span)) {
	for start := 0; start < len(s.text); {
		end := start + wordLength(s.text[start:])
		word(s.cut(start, end))
		start = end
	}
}

func wordLength(text string) int {
	if text[0] == '\'' {
		for _, ending := range [...]string{"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"} {
			if strings.HasPrefix(text, ending) {
				return len(ending)
			}
		}
	}
	run, n := classAt(text, 0)
	if text[0] == ' ' && len(text) > 1 {
		run, _ = classAt(text, 1)
	}
	for last := 0; n < len(text); {
		next, size := classAt(text, n)
		if next != run && run == space && last > 0 {
			return last // the next word may take the last space
		} else if next != run {
			break
		}
		last, n = n, n+size
	}
	return n
}
