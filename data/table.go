// Package data reads labelled tables: CSV, TSV, JSON Lines and Parquet, from
// files, folders of splits or Hugging Face. Cells are kept as text, so that a
// table gives the same values whatever it was saved as; a list is kept as JSON.
package data

import (
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"loupe/internal/suggest"
)

// Table is rows of named columns. Names match in any letter case.
type Table struct {
	Source string
	Notes  []string // what was passed over: titles, empty rows, files

	columns []column
	index   map[string][]int // the columns that have each folded name
	blank   *string          // if set, what an empty cell is read as
	rows    int
	runs    []run
	picked  []int // if not nil, the table has only these rows of its columns and runs
}

// run is rows that follow each other in a file, from the table's first-th on.
type run struct {
	place
	first int
}

// place is where a row came from. Rows count from 1, as a spreadsheet shows them.
type place struct {
	file string
	row  int
}

func (p place) String() string { return fmt.Sprintf("%s, row %d", p.file, p.row) }

// Len is the number of rows.
func (t *Table) Len() int {
	if t.picked != nil {
		return len(t.picked)
	}
	return t.rows
}

// Place names the file and row of the i-th row, for a message.
func (t *Table) Place(i int) string { return t.place(i).String() }

func (t *Table) stored(i int) int {
	if t.picked != nil {
		return t.picked[i]
	}
	return i
}

func (t *Table) place(i int) place {
	i = t.stored(i)
	r := t.runs[sort.Search(len(t.runs), func(k int) bool { return t.runs[k].first > i })-1]
	return place{r.file, r.row + i - r.first}
}

// addRows counts n rows that start at a place. Their cells are the caller's to add.
func (t *Table) addRows(at place, n int) {
	if last := len(t.runs) - 1; last < 0 || t.runs[last].row+t.rows-t.runs[last].first != at.row || t.runs[last].file != at.file {
		t.runs = append(t.runs, run{at, t.rows})
	}
	t.rows += n
}

// Columns lists the names as the source spells them.
func (t *Table) Columns() []string {
	names := make([]string, len(t.columns))
	for i, c := range t.columns {
		names[i] = c.name
	}
	return names
}

// Has reports whether there is such a column.
func (t *Table) Has(name string) bool { return t.index[fold(name)] != nil }

// indexColumns must follow the last change to the columns.
func (t *Table) indexColumns() {
	t.index = make(map[string][]int, len(t.columns))
	for j, c := range t.columns {
		t.index[fold(c.name)] = append(t.index[fold(c.name)], j)
	}
}

// hasAll reports whether every name is among some cells.
func hasAll(cells, names []string) bool {
	if len(names) > 0 {
		found := make(map[string]bool, len(cells))
		for _, cell := range cells {
			found[fold(cell)] = true
		}
		return !slices.ContainsFunc(names, func(name string) bool { return !found[fold(name)] })
	}
	return true
}

func (t *Table) column(name string) (*column, error) {
	found := t.index[fold(name)]
	switch len(found) {
	case 0:
		return nil, fmt.Errorf("%s has no column %q%s", t.Source, name, suggest.Hint(name, t.Columns()))
	case 1:
		return &t.columns[found[0]], nil
	}
	return nil, fmt.Errorf("%s has %d columns named %q; rename all but one", t.Source, len(found), name)
}

// Blank is the table with its empty cells read as the given one, where they would be errors.
func (t *Table) Blank(cell string) *Table {
	filled := *t
	filled.blank = &cell
	return &filled
}

// fewCells is how many distinct cells are quicker to search than to convert again.
const fewCells = 8

// parse converts every cell of a column. An empty cell is an error, never a dropped row. Equal cells may share a value.
// An error of convert completes a sentence that starts with the column's name.
func parse[T any](t *Table, c *column, convert func(string) (T, error)) ([]T, error) {
	values, known, firsts := make([]T, t.Len()), make([]string, 0, fewCells+1), [fewCells + 1]int{}
	dense := c.rows == nil && len(c.cells) == t.rows
rows:
	for i := range values {
		var cell string
		if dense {
			cell = c.cells[t.stored(i)]
		} else {
			cell = c.at(t.stored(i))
		}
		if len(known) <= fewCells && cell != "" {
			for k, seen := range known {
				if len(seen) == len(cell) && seen[0] == cell[0] && seen == cell {
					values[i] = values[firsts[k]]
					continue rows
				}
			}
			firsts[len(known)] = i
			known = append(known, cell)
		}
		var err error
		switch empty := strings.TrimSpace(cell) == ""; {
		case empty && t.blank == nil:
			err = errors.New("is empty; fill it in or delete the row")
		case empty:
			values[i], err = convert(*t.blank)
		case !utf8.ValidString(cell):
			err = errors.New("is not text in UTF-8; save the file in that encoding")
		default:
			values[i], err = convert(cell)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %q %w", t.place(i), c.name, err)
		}
	}
	return values, nil
}

func mustBe(wanted, cell string) error { return fmt.Errorf("must be %s, not %.60q", wanted, cell) }

// Texts gives a column as it stands.
func (t *Table) Texts(name string) ([]string, error) {
	c, err := t.column(name)
	if err != nil {
		return nil, err
	}
	return parse(t, c, func(cell string) (string, error) { return cell, nil })
}

// cells counts those that are stored.
func (t *Table) cells() (n int) {
	for _, c := range t.columns {
		n += len(c.cells)
	}
	return n
}

// join puts tables one after another. A column that only some have is empty in the others' rows.
func join(source string, tables []*Table) (*Table, error) {
	type key struct {
		name  string
		times int // a name may stand twice
	}
	t, index, places := &Table{}, map[key]int{}, make([][]int, len(tables))
	var sizes []int
	for i, more := range tables {
		times := map[string]int{}
		for _, c := range more.columns {
			k := key{fold(c.name), times[fold(c.name)]}
			times[k.name]++
			j, known := index[k]
			if !known {
				j = len(t.columns)
				index[k] = j
				t.columns, sizes = append(t.columns, column{name: c.name, classes: c.classes}), append(sizes, 0)
			}
			if !slices.Equal(t.columns[j].classes, c.classes) {
				return nil, fmt.Errorf("%s: its files give %q different classes; read one at a time", source, c.name)
			}
			t.columns[j].points = max(t.columns[j].points, c.points)
			sizes[j] += len(c.cells)
			places[i] = append(places[i], j)
		}
	}
	for j, size := range sizes {
		t.columns[j].cells = make([]string, 0, size)
	}
	for i, more := range tables {
		for k, c := range more.columns {
			t.columns[places[i][k]].extend(t.rows, c)
		}
		for _, r := range more.runs {
			t.runs = append(t.runs, run{r.place, t.rows + r.first})
		}
		t.rows, t.Notes = t.rows+more.rows, append(t.Notes, more.Notes...)
	}
	return t, nil
}
