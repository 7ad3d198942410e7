package report

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Terminal is an output stream and what it can show.
type Terminal struct {
	io.Writer
	Interactive bool // a person is watching, and a line can be redrawn
	Colour      bool
	Status      func(line string) // if set, it shows progress; an empty line clears that
}

// NewTerminal finds what w can show, and what the environment forbids.
func NewTerminal(w io.Writer, getenv func(string) string) Terminal {
	interactive := IsTerminal(w) && getenv("TERM") != "dumb"
	return Terminal{Writer: w, Interactive: interactive, Colour: interactive && getenv("NO_COLOR") == ""}
}

// IsTerminal reports whether stream is a file that is a terminal.
func IsTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Columns is the terminal's present width, or 80 when it has none.
func (t Terminal) Columns() int {
	columns, _ := t.size()
	return columns
}

func (t Terminal) rows() int {
	_, rows := t.size()
	return rows
}

func (t Terminal) size() (columns, rows int) {
	if f, ok := t.Writer.(*os.File); ok {
		if columns, rows, err := term.GetSize(int(f.Fd())); err == nil && columns > 0 {
			return columns, rows
		}
	}
	return 80, 24
}

// Escape spells out control characters, direction overrides and invalid UTF-8,
// so that s cannot move the cursor or restyle a terminal.
func Escape(s string) string { return escape(s, "") }

// EscapeLines is Escape for running text: it keeps newlines and tabs.
func EscapeLines(s string) string { return escape(s, "\n\t") }

func escape(s, keep string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case strings.ContainsRune(keep, r):
			b.WriteRune(r)
		case r == '\n':
			b.WriteString(`\n`)
		case r == '\t':
			b.WriteString(`\t`)
		case size == 1 && (r == utf8.RuneError || unicode.IsControl(r)):
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			fmt.Fprintf(&b, `\u%04x`, r)
		default:
			b.WriteRune(r)
		}
		s = s[size:]
	}
	return b.String()
}

// Wrap breaks text at spaces into lines of at most width characters.
func Wrap(text string, width int) []string {
	var lines []string
	line := ""
	for _, word := range strings.Fields(text) {
		switch {
		case line == "":
			line = word
		case utf8.RuneCountInString(line)+1+utf8.RuneCountInString(word) > width:
			lines, line = append(lines, line), word
		default:
			line += " " + word
		}
	}
	return append(lines, line)
}
