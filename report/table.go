package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/mattn/go-runewidth"
)

// Estimate is a measured value and its interval.
type Estimate struct{ Value, Low, High float64 }

// Table is rows of cells under column names. A cell is a string, a float64, an
// Estimate or nil; a short row ends in blanks.
type Table struct {
	Title   string
	Columns []string
	Rows    [][]any
	Digits  int    // after the decimal point, in columns that are not all whole
	Key     string // says what the columns mean

	// For a page:
	Names  int      // how many columns name a row, if more than the first
	Links  []string // for each row, the file that it leads to, by its path from the run's folder; or ""
	Failed []bool   // for each row
}

func (t Table) width() int {
	count := len(t.Columns)
	for _, row := range t.Rows {
		count = max(count, len(row))
	}
	return count
}

func (t Table) name(c int) string {
	if c < len(t.Columns) {
		return t.Columns[c]
	}
	return ""
}

func (t Table) values(c int) []any {
	values := make([]any, len(t.Rows))
	for r, row := range t.Rows {
		if c < len(row) {
			values[r] = row[c]
		}
	}
	return values
}

// String lays the table out: text to the left, numbers to the right.
func (t Table) String() string {
	lines := make([]string, len(t.Rows)+2)
	for c := range t.width() {
		for r, cell := range t.padded(c) {
			lines[r] += cell + "  "
		}
	}
	if len(t.Columns) == 0 {
		lines = lines[2:]
	}
	var b strings.Builder
	if t.Title != "" {
		b.WriteString(Escape(t.Title) + "\n")
	}
	for _, line := range lines {
		b.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	if t.Key != "" {
		b.WriteString(strings.Join(Wrap(Escape(t.Key), 78), "\n") + "\n")
	}
	return b.String()
}

// column returns the name and the cells of column c as text.
func (t Table) column(c int) (cells []string, numeric bool) {
	values, digits := t.values(c), 0
	for _, v := range values {
		switch v := v.(type) {
		case float64:
			numeric = true
			if v != math.Trunc(v) && !math.IsNaN(v) {
				digits = t.Digits
			}
		case Estimate:
			numeric, digits = true, t.Digits
		}
	}
	var lows, highs int // widths, so that the parts of estimates line up
	for _, v := range values {
		if e, ok := v.(Estimate); ok {
			lows, highs = max(lows, len(fixed(e.Low, digits))), max(highs, len(fixed(e.High, digits)))
		}
	}
	cells = []string{Escape(t.name(c))}
	for _, v := range values {
		switch v := v.(type) {
		case nil:
			cells = append(cells, "")
		case float64:
			cells = append(cells, fixed(v, digits))
		case Estimate:
			cells = append(cells, fmt.Sprintf("%s [%*s, %*s]",
				fixed(v.Value, digits), lows, fixed(v.Low, digits), highs, fixed(v.High, digits)))
		default:
			cells = append(cells, Escape(fmt.Sprint(v)))
		}
	}
	return cells, numeric
}

// padded returns the name, the rule and the cells of column c, all of one width.
func (t Table) padded(c int) []string {
	cells, numeric := t.column(c)
	width := 0
	for _, cell := range cells {
		width = max(width, runewidth.StringWidth(cell))
	}
	cells = slices.Insert(cells, 1, strings.Repeat("-", width))
	pad := runewidth.FillRight
	if numeric {
		pad = runewidth.FillLeft
	}
	for r, cell := range cells {
		cells[r] = pad(cell, width)
	}
	return cells
}

// InWords writes a cell for a sentence: a number whole, or to three digits but at most four places.
func InWords(cell any) string {
	digits := func(v float64) int {
		if v == 0 || !finite(v) {
			return 0
		}
		return min(max(2-int(math.Floor(math.Log10(math.Abs(v)))), 0), 4)
	}
	switch v := cell.(type) {
	case float64:
		if v == math.Trunc(v) {
			return fixed(v, 0)
		}
		return fixed(v, digits(v))
	case Estimate:
		if math.IsNaN(v.Value) {
			return "an unknown amount"
		}
		n := digits(max(math.Abs(v.Low), math.Abs(v.High)))
		return fmt.Sprintf("%s [%s, %s]", fixed(v.Value, n), fixed(v.Low, n), fixed(v.High, n))
	}
	return fmt.Sprint(cell)
}

func fixed(v float64, digits int) string {
	if math.Abs(v) >= 1e15 {
		return strconv.FormatFloat(v, 'g', 4, 64)
	}
	s := strconv.FormatFloat(v, 'f', digits, 64)
	if strings.Trim(s, "-0.") == "" {
		return strings.TrimPrefix(s, "-")
	}
	return s
}
