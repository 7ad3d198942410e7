package data

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"loupe/stats"
)

// points says how far a file's format settles what the point in 1.250 is.
type points int

const (
	decimalPoints points = iota // JSON and Parquet
	likelyDecimal               // cells between commas, tabs or bars
	unknownPoints               // cells between semicolons, as spreadsheets write where the comma is the decimal mark
)

var (
	// written matches the numbers that have each decimal mark, with or without thousands.
	written = map[byte]*regexp.Regexp{
		'.': regexp.MustCompile(`^[+-]?(?:\d*|[1-9]\d{0,2}(?:[, '’]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d*)?(?:[eE][+-]?\d+)?$`),
		',': regexp.MustCompile(`^[+-]?(?:\d*|[1-9]\d{0,2}(?:[. '’]\d{3})+)(?:,\d+)?(?:[eE][+-]?\d+)?$`),
	}
	signs = strings.NewReplacer("−", "-", "\u2009", " ")
)

// twoWays reports whether a cell could be a thousand times larger, as 1.250 could: it has one mark, before three digits.
func twoWays(cell string) bool {
	if cell != "" && (cell[0] == '-' || cell[0] == '+') {
		cell = cell[1:]
	}
	at := len(cell) - 4
	if at < 1 || at > 3 || cell[0] == '0' || cell[at] != '.' && cell[at] != ',' {
		return false
	}
	for i := range len(cell) {
		if i != at && (cell[i] < '0' || cell[i] > '9') {
			return false
		}
	}
	return true
}

// number reads a cell, and gives the decimal mark that it shows or implies, if any. Where it could be read two ways, its mark is decimal.
func number(cell string) (n float64, mark byte, ok bool) {
	n, err := strconv.ParseFloat(cell, 64)
	if err == nil {
		if strings.Contains(cell, ".") {
			mark = '.'
		}
		return n, mark, stats.Finite(n)
	}
	cell = signs.Replace(fold(cell))
	marks := []byte{'.', ','}
	if twoWays(cell) {
		marks = []byte{cell[len(cell)-4]}
	}
	for _, mark := range marks {
		if n, ok := numberWith(cell, mark); ok {
			if !strings.ContainsAny(cell, ".,") {
				mark = 0
			}
			return n, mark, true
		}
	}
	return 0, 0, false
}

func numberWith(cell string, mark byte) (float64, bool) {
	if !written[mark].MatchString(cell) {
		return 0, false
	}
	n, err := strconv.ParseFloat(strings.Map(func(r rune) rune {
		switch {
		case r == rune(mark):
			return '.'
		case strings.ContainsRune("., '’", r):
			return -1
		}
		return r
	}, cell), 64)
	return n, err == nil
}

// decimalMark is what a column's other cells, or else its file's format, say of the cells that could be read two ways. It is 0 if they do not say.
func (c *column) decimalMark() byte {
	var shown [256]bool
	var bare, padded, commas bool
	for _, cell := range c.cells {
		cell = strings.TrimSpace(cell)
		if twoWays(cell) {
			padded, commas = padded || strings.HasSuffix(cell, "0"), commas || strings.Contains(cell, ",")
		} else if _, mark, ok := number(cell); ok {
			shown[mark], bare = true, bare || mark == 0
		}
	}
	switch {
	case shown['.'] && shown[',']:
		return 0
	case shown['.']:
		return '.'
	case shown[',']:
		return ','
	case commas || c.points == unknownPoints || c.points == likelyDecimal && bare && padded: // no program writes 900 beside 1.250
		return 0
	}
	return '.'
}

// Numbers gives a column of finite numbers, written with a decimal point or comma, and perhaps with thousands marked.
func (t *Table) Numbers(name string) ([]float64, error) {
	c, err := t.column(name)
	if err != nil {
		return nil, err
	}
	mark := sync.OnceValue(c.decimalMark)
	return parse(t, c, func(cell string) (float64, error) {
		cell = strings.TrimSpace(cell)
		n, own, ok := number(cell)
		switch {
		case c.classes != nil && n < 0:
			return 0, fmt.Errorf("is %s, which marks a row as unlabelled", cell)
		case !twoWays(cell) || own == mark():
		case mark() == 0:
			whole := cell[:len(cell)-4] + cell[len(cell)-3:]
			return 0, fmt.Errorf("is %s, which is ambiguous here: it may be %g or %s; write it with no mark for thousands, or with a fourth decimal", cell, n, whole)
		default:
			n, ok = numberWith(cell, mark())
		}
		if !ok {
			return 0, mustBe("a number", cell)
		}
		return n, nil
	})
}
