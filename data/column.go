package data

import (
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/width"

	"loupe/internal/pick"
)

// column stores only the cells that a file gives, so that many names with few cells each take little room.
type column struct {
	name  string
	cells []string
	rows  []int // of the cells, in order; nil if they are the first rows
	// classes, if set, names the numbers in the cells.
	classes []string
	// points is what the file's format says of a point in a number.
	points points
}

// at is empty where the row has no cell.
func (c *column) at(row int) string {
	found := row < len(c.cells)
	if c.rows != nil {
		row, found = slices.BinarySearch(c.rows, row)
	}
	if !found {
		return ""
	}
	return c.cells[row]
}

// full reports whether each of n rows has something in it.
func (c *column) full(n int) bool { return len(c.cells) == n && !slices.Contains(c.cells, "") }

// end is the row after the last that has a cell.
func (c *column) end() int {
	if len(c.rows) > 0 {
		return c.rows[len(c.rows)-1] + 1
	}
	return len(c.cells)
}

// add gives a cell to a row, which is not before end.
func (c *column) add(row int, cell string) {
	if c.rows == nil && row > len(c.cells) {
		c.rows = pick.Range(len(c.cells))
	}
	if c.rows != nil {
		c.rows = append(c.rows, row)
	}
	c.cells = append(c.cells, cell)
}

// extend adds the cells of more, whose rows count from first.
func (c *column) extend(first int, more column) {
	if c.rows == nil && more.rows == nil && first == len(c.cells) {
		c.cells = append(c.cells, more.cells...)
		return
	}
	for row, cell := range more.cells {
		if more.rows != nil {
			row = more.rows[row]
		}
		c.add(first+row, cell)
	}
}

// unseen drops the characters that take no room, and makes all spaces alike.
var unseen = strings.NewReplacer("\u200b", "", "\ufeff", "", "\u2060", "", "\u00ad", "", "\u200e", "", "\u200f", "", "\u00a0", " ", "\u202f", " ")

// fold is the form in which names and labels are compared.
func fold(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r > '~' }) {
		text = norm.NFC.String(width.Fold.String(unseen.Replace(text)))
	}
	return strings.ToLower(strings.TrimSpace(text))
}
