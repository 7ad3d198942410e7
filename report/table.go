package report

import (
	"fmt"
	"math"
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
	Digits  int // after the decimal point, in columns that are not all whole
}

// String lays the table out: text to the left, numbers to the right.
func (t Table) String() string {
	count := len(t.Columns)
	for _, row := range t.Rows {
		count = max(count, len(row))
	}
	lines := make([]string, len(t.Rows)+2)
	for c := range count {
		for r, cell := range t.column(c) {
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
	return b.String()
}

// column returns the name, the rule and the cells of column c, all of one width.
func (t Table) column(c int) []string {
	values := make([]any, len(t.Rows))
	numeric, digits := false, 0
	for r, row := range t.Rows {
		if c < len(row) {
			values[r] = row[c]
		}
		switch v := values[r].(type) {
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
	cells := make([]string, 2, len(values)+2)
	if c < len(t.Columns) {
		cells[0] = Escape(t.Columns[c])
	}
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
	width := 0
	for _, cell := range cells {
		width = max(width, runewidth.StringWidth(cell))
	}
	cells[1] = strings.Repeat("-", width)
	pad := runewidth.FillRight
	if numeric {
		pad = runewidth.FillLeft
	}
	for r, cell := range cells {
		cells[r] = pad(cell, width)
	}
	return cells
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
