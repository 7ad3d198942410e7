package tokenizer

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// rewritten is s with each stretch replaced. next gives the length of the
// stretch that starts the rest, and what it becomes.
func (s span) rewritten(next func(rest string) (n int, text string)) span {
	out := span{first: s.first, joins: s.joins}
	var b strings.Builder
	for i := 0; i < len(s.text); {
		n, text := next(s.text[i:])
		b.WriteString(text)
		if s.at != nil && text == s.text[i:i+n] {
			out.at = append(out.at, s.at[i:i+n]...)
		} else if s.at != nil {
			out.at = append(out.at, slices.Repeat(s.at[i:i+1], len(text))...)
		}
		i += n
	}
	out.text = b.String()
	if s.at != nil {
		out.at = append(out.at, s.at[len(s.text)])
	}
	return out
}

func (s span) replaced(old, with string) span {
	if !strings.Contains(s.text, old) {
		return s
	}
	return s.rewritten(func(rest string) (int, string) {
		before, _, _ := strings.Cut(rest, old)
		if before == "" {
			return len(old), with
		}
		return len(before), before
	})
}

func (s span) prefixed(prefix string) span {
	if s.joins {
		return s
	}
	s.text = prefix + s.text
	if s.at != nil {
		s.at = append(slices.Repeat(s.at[:1], len(prefix)), s.at...)
	}
	return s
}

// unicodeForm applies a normal form, given with the one that it decomposes to.
func unicodeForm(form, decomposed norm.Form) func(span) span {
	return func(s span) span {
		if form.QuickSpanString(s.text) == len(s.text) {
			return s
		}
		return s.rewritten(func(rest string) (int, string) {
			n := max(1, form.PropertiesString(rest).Size())
			for n < len(rest) && !form.PropertiesString(rest[n:]).BoundaryBefore() && utf8.FullRuneInString(rest[n:]) {
				n += max(1, form.PropertiesString(rest[n:]).Size())
			}
			if n < 30 || !utf8.ValidString(rest[:n]) {
				return n, form.String(rest[:n])
			}
			return n, longCluster(rest[:n], form, decomposed)
		})
	}
}

// longCluster normalises a character with many marks. Package norm would put a
// joiner after every 30, which other implementations do not.
func longCluster(text string, form, decomposed norm.Form) string {
	var runes, out []rune
	for _, r := range text {
		runes = append(runes, []rune(decomposed.String(string(r)))...)
	}
	class := func(r rune) uint8 { return form.PropertiesString(string(r)).CCC() }
	for i, from := 0, 0; i <= len(runes); i++ {
		if i == len(runes) || class(runes[i]) == 0 {
			slices.SortStableFunc(runes[from:i], func(a, b rune) int { return cmp.Compare(class(a), class(b)) })
			from = i + 1
		}
	}
	starter := -1
	for _, r := range runes {
		if last := len(out) - 1; form != decomposed && starter >= 0 && (last == starter || class(out[last]) < class(r)) {
			if joined := []rune(form.String(string([]rune{out[starter], r}))); len(joined) == 1 {
				out[starter] = joined[0]
				continue
			}
		}
		out = append(out, r)
		if class(r) == 0 {
			starter = len(out) - 1
		}
	}
	return string(out)
}
