package report

import (
	"fmt"
	"html/template"
	"slices"
	"strings"
)

type shownCell struct{ Text, Class string }

type shownRow struct {
	Name   string
	Link   template.URL
	Failed bool
	Cells  []shownCell
}

type shownTable struct {
	Title, Key string
	Head       *shownRow
	Rows       []shownRow
}

// HTML gives the table as part of a page.
func (t Table) HTML() (template.HTML, error) { return part("table", t.shown(fileLink)) }

// shown is the table as a page has it, where link gives the address of a file.
func (t Table) shown(link func(file string) template.URL) shownTable {
	const mostRows, mostColumns = 1000, 100
	shown, width := shownTable{Title: t.Title, Key: t.Key}, t.width()
	if slices.ContainsFunc(t.Rows, hasEstimate) {
		shown.Key += " Brackets hold intervals."
	}
	if len(t.Rows) > mostRows || width > mostColumns {
		shown.Key += fmt.Sprintf(" This is the start of %d rows and %d columns.", len(t.Rows), width)
		t.Rows, width = t.Rows[:min(len(t.Rows), mostRows)], min(width, mostColumns)
	}
	rows := make([]shownRow, 1+len(t.Rows))
	for c := range width {
		cells, numeric := t.column(c)
		for r, text := range cells {
			if number, ok := item(t.cellsOf(r-1), c).(float64); ok && c < t.Names {
				text = csvCell(number) // in full, or rates such as 1e-4 and 3e-4 would look alike
			}
			if c == 0 {
				rows[r].Name = text
			} else if c < t.Names {
				rows[r].Name += ", " + text
			} else {
				rows[r].Cells = append(rows[r].Cells, cellOf(text, numeric))
			}
		}
	}
	shown.Rows = rows[1:]
	for r := range shown.Rows {
		if r < len(t.Links) && t.Links[r] != "" {
			shown.Rows[r].Link = link(t.Links[r])
		}
		shown.Rows[r].Failed = r < len(t.Failed) && t.Failed[r]
	}
	if len(t.Columns) > 0 {
		shown.Head = &rows[0]
	}
	return shown
}

// cellsOf is nil for the head, which is row -1.
func (t Table) cellsOf(row int) []any {
	if row < 0 {
		return nil
	}
	return t.Rows[row]
}

func hasEstimate(cells []any) bool {
	return slices.ContainsFunc(cells, func(v any) bool { _, ok := v.(Estimate); return ok })
}

func cellOf(text string, numeric bool) shownCell {
	value, interval, estimate := strings.Cut(text, " [")
	switch {
	case numeric && estimate:
		return shownCell{value + " [" + strings.Join(strings.Fields(interval), "\u00a0"), "number"} // a narrow screen may break before it
	case numeric:
		return shownCell{text, "number"}
	case len(text) > 40:
		return shownCell{text, "long"}
	}
	return shownCell{Text: text}
}
