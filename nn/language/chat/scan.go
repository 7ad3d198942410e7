package chat

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// piece is literal text, or the tokens of an output ("{{") or a statement ("{%").
type piece struct {
	opener, text string
	tokens       []token
}

type tokenKind int

const (
	endToken tokenKind = iota
	nameToken
	numberToken
	stringToken // whose text is its value
	signToken
)

type token struct {
	kind tokenKind
	text string
}

const mostTokens = 10_000 // in one tag

var (
	newlines  = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	tagOpener = regexp.MustCompile(`(\{[{%#])([-+]?)`)
	rawOpener = regexp.MustCompile(`^\s*raw\s*(-?)%\}`)
	rawCloser = regexp.MustCompile(`\{%([-+]?)\s*endraw\s*([-+]?)%\}`)
	closers   = map[string]*regexp.Regexp{
		"{{": regexp.MustCompile(`^(-?)\}\}`), "{%": regexp.MustCompile(`^([-+]?)%\}`), "{#": regexp.MustCompile(`([-+]?)#\}`),
	}
	// Its groups are in the order of tokenKind.
	tokenPattern = regexp.MustCompile(`^(?:([a-zA-Z_]\w*)|(\d+(?:_\d+)*(?:\.\d+)?(?:[eE][-+]?\d+)?)|((?s)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|(\*\*|//|[=!<>]=|[-+*/%~\[\](){}<>=.:|,]))`)
)

// isSpace is Python's, which includes the four separators.
func isSpace(r rune) bool { return unicode.IsSpace(r) || r >= 0x1c && r <= 0x1f }

// scanner applies Jinja's rules for white space, with trim_blocks and lstrip_blocks as transformers sets them.
type scanner struct {
	source string
	at     int
	pieces []piece
}

func scan(source string) []piece {
	s := &scanner{source: strings.TrimSuffix(newlines.Replace(source), "\n")}
	for {
		m := tagOpener.FindStringSubmatchIndex(s.rest())
		if m == nil {
			return append(s.pieces, piece{text: s.rest()})
		}
		opener := s.rest()[m[2]:m[3]]
		s.text(m[0], s.rest()[m[4]:m[5]], opener != "{{")
		s.at += m[1]
		switch raw := rawOpener.FindStringSubmatch(s.rest()); {
		case opener == "{%" && raw != nil:
			s.close(len(raw[0]), raw[1], false)
			s.raw()
		case opener == "{#":
			s.comment()
		default:
			s.tag(opener)
		}
	}
}

func (s *scanner) rest() string { return s.source[s.at:] }

// text keeps the next n bytes, which come before a tag that opens with a sign. It does not move past them.
func (s *scanner) text(n int, sign string, block bool) {
	text := s.rest()[:n]
	line := strings.LastIndexByte(text, '\n') + 1
	startsLine := line > 0 || s.at == 0 || s.source[s.at-1] == '\n'
	if sign == "-" {
		text = strings.TrimRightFunc(text, isSpace)
	} else if sign == "" && block && startsLine && strings.TrimFunc(text[line:], isSpace) == "" {
		text = text[:line]
	}
	s.pieces = append(s.pieces, piece{text: text})
}

// close moves past n bytes, which end a tag with a sign, and past the white space that it takes.
func (s *scanner) close(n int, sign string, block bool) {
	s.at += n
	if sign == "-" {
		s.skipSpace()
	} else if sign == "" && block && strings.HasPrefix(s.rest(), "\n") {
		s.at++
	}
}

func (s *scanner) skipSpace() { s.at = len(s.source) - len(strings.TrimLeftFunc(s.rest(), isSpace)) }

func (s *scanner) raw() {
	m := rawCloser.FindStringSubmatchIndex(s.rest())
	if m == nil {
		fail("a raw block has no end")
	}
	s.text(m[0], s.rest()[m[2]:m[3]], true)
	s.close(m[1], s.rest()[m[4]:m[5]], true)
}

func (s *scanner) comment() {
	m := closers["{#"].FindStringSubmatchIndex(s.rest())
	if m == nil {
		fail("a comment has no end")
	}
	s.close(m[1], s.rest()[m[2]:m[3]], true)
}

func (s *scanner) tag(opener string) {
	p, braces := piece{opener: opener}, 0
	for len(p.tokens) < mostTokens {
		s.skipSpace()
		if m := closers[opener].FindStringSubmatch(s.rest()); m != nil && braces == 0 {
			s.close(len(m[0]), m[1], opener == "{%")
			s.pieces = append(s.pieces, p)
			return
		}
		t := s.token()
		switch t {
		case token{signToken, "{"}:
			braces++
		case token{signToken, "}"}:
			braces--
		}
		p.tokens = append(p.tokens, t)
	}
	fail("a tag has over %d tokens", mostTokens)
}

func (s *scanner) token() token {
	m := tokenPattern.FindStringSubmatch(s.rest())
	if m == nil {
		fail("a tag has no end, or cannot be read at %.20q", s.rest())
	}
	s.at += len(m[0])
	t := token{nameToken, m[0]}
	for m[t.kind] == "" {
		t.kind++
	}
	if t.kind == stringToken {
		t.text = unescape(t.text[1 : len(t.text)-1])
	}
	return t
}

// unescape reads a string's escapes as Python does.
func unescape(literal string) string {
	var out strings.Builder
	for {
		before, rest, escaped := strings.Cut(literal, `\`)
		out.WriteString(before)
		if !escaped {
			return out.String()
		}
		octal := len(rest[:min(3, len(rest))]) - len(strings.TrimLeft(rest[:min(3, len(rest))], "01234567"))
		switch c := rest[0]; {
		case c == '\n':
			literal = rest[1:]
		case octal > 0:
			code, _ := strconv.ParseInt(rest[:octal], 8, 32) // they are digits
			out.WriteRune(rune(code))
			literal = rest[octal:]
		case c == '\'' || c == '"':
			out.WriteByte(c)
			literal = rest[1:]
		case strings.IndexByte(`\abfnrtvxuUN`, c) >= 0 || c >= utf8.RuneSelf:
			r, _, tail, err := strconv.UnquoteChar(literal[len(before):], 0)
			if err != nil {
				refuse("the escape %.6q", literal[len(before):])
			}
			out.WriteRune(r)
			literal = tail
		default:
			out.WriteByte('\\')
			literal = rest
		}
	}
}
