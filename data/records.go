package data

import (
	"encoding/csv"
	"errors"
	"iter"
	"strings"
)

// dialect is how a text is cut into cells. With quotes, it is as spreadsheets write: they wrap a
// cell, and line ends within them start no row. Without, a quote is a character like any other.
type dialect struct {
	separator byte
	quotes    bool
}

// record is a row's cells, with none that is empty at its end, or why it cannot be read.
type record struct {
	row   int
	cells []string
	width int // with the empty ones
	err   error
	rest  string // the text after it
}

var errStrayQuote = errors.New("it has a stray quote; wrap such a cell in quotes, and double those within it")

// records yields every row, and numbers them from before+1. Each is overwritten by the next.
func (d dialect) records(text string, before int) iter.Seq[*record] {
	return func(yield func(*record) bool) {
		reader := csv.NewReader(strings.NewReader(text))
		reader.Comma, reader.FieldsPerRecord, reader.ReuseRecord = rune(d.separator), -1, true
		for r := (&record{row: before, rest: text}); r.rest != ""; {
			line, rest, _ := strings.Cut(r.rest, "\n")
			r.row, r.err = r.row+1, nil
			if line = strings.TrimSuffix(line, "\r"); !d.quotes || line == "" { // the reader passes over empty rows, which count here
				r.cells, r.rest = strings.Split(line, string(rune(d.separator))), rest
			} else {
				if r.cells, r.err = reader.Read(); r.err != nil {
					r.cells, r.err = nil, errStrayQuote
				}
				r.rest = text[reader.InputOffset():]
			}
			r.width = len(r.cells)
			for len(r.cells) > 0 && strings.TrimSpace(r.cells[len(r.cells)-1]) == "" {
				r.cells = r.cells[:len(r.cells)-1]
			}
			if !yield(r) {
				return
			}
		}
	}
}
