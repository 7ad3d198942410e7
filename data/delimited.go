package data

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	separators = ",;\t|"
	// titleRows is how far down the header is looked for.
	titleRows = 100
)

// findHeader gives the first row that has every needed name. If none is
// needed, it is the first as wide as the commonest row, since a title is narrower.
// alike then counts the rows that are cut into as many cells, if that is more than one.
func (d dialect) findHeader(text string, needed []string) (header record, alike int) {
	var top []record
	counts, commonest := map[int]int{}, 0
	for r := range d.records(text, 0) {
		if width := len(r.cells); width > 0 {
			top = append(top, record{row: r.row, cells: slices.Clone(r.cells), width: r.width, rest: r.rest})
			counts[width]++
			if counts[width] > counts[commonest] || counts[width] == counts[commonest] && width > commonest {
				commonest = width
			}
		} else if r.err != nil {
			top = append(top, record{})
		}
		if len(top) == titleRows {
			break
		}
	}
	for i, r := range top {
		switch {
		case len(r.cells) == 0:
		case len(needed) > 0 && hasAll(r.cells, needed):
			return r, 0
		case len(needed) == 0 && len(r.cells) >= commonest:
			header = aboveData(top, i)
			for _, other := range top {
				if other.row >= header.row && other.width == header.width && header.width > 1 {
					alike++
				}
			}
			return header, alike
		}
	}
	return header, 0
}

// aboveData is the i-th row, unless that holds data, and the names above it leave a column of remarks unnamed.
func aboveData(top []record, i int) record {
	for k := i; k >= 0 && top[k].width >= len(top[i].cells); k-- {
		if !holdsData(top[k], top[k+1:]) {
			if len(top[k].cells) > 1 || len(top[i].cells) == 2 {
				return top[k]
			}
			break
		}
	}
	return top[i]
}

// holdsData reports whether a row has a number, or a cell that recurs below it.
func holdsData(r record, below []record) bool {
	for j, cell := range r.cells {
		recurs := func(other record) bool {
			return j < len(other.cells) && other.cells[j] == cell && !slices.Equal(other.cells, r.cells)
		}
		if _, _, isNumber := number(cell); isNumber || cell != "" && slices.ContainsFunc(below, recurs) {
			return true
		}
	}
	return false
}

// readDelimited takes the separator that cuts the most rows alike, and then the one that gives the widest header.
func readDelimited(file, text string, needed []string) (*Table, error) {
	var header record
	var separator, rival byte
	most := 0
	for _, s := range []byte(separators) {
		h, alike := dialect{s, true}.findHeader(text, needed)
		better := cmp.Or(alike-most, len(h.cells)-len(header.cells))
		switch tied := better == 0 && len(h.cells) > 1; {
		case better > 0, tied && h.row < header.row: // the other's is a row of data
			header, separator, rival, most = h, s, 0, alike
		case tied && h.row == header.row:
			rival = s
		}
	}
	switch {
	case len(header.cells) == 0 && len(needed) > 0:
		return readDelimited(file, text, nil) // so that the error can name the columns that it has
	case len(header.cells) == 0:
		return &Table{}, nil
	case rival != 0:
		return nil, fmt.Errorf("%s: both %q and %q could be the separator; take one of them out of the column names", place{file, header.row}, separator, rival)
	case header.width == 1:
		separator = '\t' // no commas need quotes
	}
	t, err := dialect{separator, true}.read(file, text, header)
	if separator != '\t' || !strings.Contains(text, `"`) {
		return t, err
	}
	plain := dialect{'\t', false}
	header, _ = plain.findHeader(text, header.cells)
	unquoted, plainErr := plain.read(file, text, header)
	switch {
	case plainErr != nil || len(unquoted.columns) == 0:
		return t, err
	case t == nil: // its quotes are text
		return unquoted, nil
	case unquoted.Len() != t.Len() && len(t.columns) > 1 && unquoted.columns[len(t.columns)-1].full(unquoted.Len()):
		i := 0
		for i < t.Len()-1 && !slices.ContainsFunc(t.columns, func(c column) bool { return strings.Contains(c.at(i), "\n") }) {
			i++
		}
		return nil, fmt.Errorf("%s: a quote here closes on a later line, which may be one cell or several rows; save the file as CSV", t.Place(i))
	}
	return t, nil
}

// read takes the rows under a header. Columns with no name, such as a data frame's index, are left out.
func (d dialect) read(file, text string, header record) (*Table, error) {
	t, err := inParts(file, header.rest, header.row, d.quotes, func(p part) (*Table, int, error) { return d.fill(file, header, p) })
	if err != nil || t.Len() == 0 {
		return t, err
	}
	for r := range d.records(text, 0) {
		if r.row < header.row && (r.err != nil || len(r.cells) > 0) {
			t.Notes = append(t.Notes, fmt.Sprintf("%s: the header is row %d, and what stands above it is taken for a title", file, header.row))
		}
		if r.row == header.row || t.Notes != nil {
			break
		}
	}
	if remarks := t.dropUnnamed(); remarks > 0 {
		t.Notes = append(t.Notes, fmt.Sprintf("%s: columns with no name passed over: %d", file, remarks))
	}
	if empty := t.place(t.Len()-1).row - header.row - t.Len(); empty > 0 {
		t.Notes = append(t.Notes, fmt.Sprintf("%s: empty rows passed over: %d", file, empty))
	}
	return t, nil
}

// dropUnnamed counts those of the columns that held something, but for the first.
func (t *Table) dropUnnamed() (filled int) {
	for j, c := range t.columns {
		if j > 0 && c.name == "" && slices.ContainsFunc(c.cells, func(cell string) bool { return strings.TrimSpace(cell) != "" }) {
			filled++
		}
	}
	t.columns = slices.DeleteFunc(t.columns, func(c column) bool { return c.name == "" })
	return filled
}

func (d dialect) fill(file string, header record, p part) (t *Table, last int, err error) {
	t = &Table{columns: make([]column, header.width)}
	points := likelyDecimal
	if d.separator == ';' {
		points = unknownPoints
	}
	for j, name := range header.cells {
		t.columns[j] = column{name: strings.TrimSpace(name), points: points, cells: make([]string, 0, min(p.lines, len(p.text)/len(header.cells)))}
	}
	cells := 0
	for r := range d.records(p.text, p.before) {
		at := place{file, r.row}
		last = r.row
		switch {
		case r.err != nil:
			return nil, 0, fmt.Errorf("%s: %w", at, r.err)
		case len(r.cells) == 0:
			continue
		case len(r.cells) > len(header.cells) && r.width > header.width:
			return nil, 0, fmt.Errorf("%s: it has %d cells, and the header in row %d has %d; wrap a cell that holds the separator in quotes", at, len(r.cells), header.row, len(header.cells))
		case len(r.cells) > 1 && slices.EqualFunc(r.cells, header.cells, strings.EqualFold):
			return nil, 0, fmt.Errorf("%s: it repeats the header; delete it", at)
		}
		for j, cell := range r.cells {
			t.columns[j].add(t.rows, cell)
		}
		t.addRows(at, 1)
		cells += len(r.cells)
		if cells > p.mostCells {
			return nil, 0, tooMany(file)
		}
	}
	return t, last, nil
}
