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
	Digits  int // after the decimal point, in columns that are not all whole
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

type pageCell struct{ Text, Class string }

type pageTable struct {
	Title, Note string
	Head        []pageCell
	Rows        [][]pageCell
}

// cells is the table as a page shows it.
func (t Table) cells() pageTable {
	const mostRows, mostColumns = 1000, 100
	note, width := "", t.width()
	if len(t.Rows) > mostRows || width > mostColumns {
		note = fmt.Sprintf("This is the start of %d rows and %d columns.", len(t.Rows), width)
		t.Rows, width = t.Rows[:min(len(t.Rows), mostRows)], min(width, mostColumns)
	}
	rows := make([][]pageCell, 1+len(t.Rows))
	for c := range width {
		cells, numeric := t.column(c)
		for r, text := range cells {
			cell := pageCell{Text: text}
			if value, interval, ok := strings.Cut(text, " ["); numeric && ok && r > 0 {
				cell.Text = value + " [" + strings.Join(strings.Fields(interval), "\u00a0") // a narrow screen may break before it
			}
			if numeric {
				cell.Class = "number"
			} else if len(text) > 40 {
				cell.Class = "long"
			}
			rows[r] = append(rows[r], cell)
		}
	}
	if len(t.Columns) == 0 {
		rows[0] = nil
	}
	return pageTable{t.Title, note, rows[0], rows[1:]}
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
