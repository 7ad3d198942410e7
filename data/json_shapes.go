package data

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
)

// member is a key of an object, with its value.
type member struct {
	key string
	gjson.Result
}

type members []member

func membersOf(object gjson.Result) (all members) {
	for key, value := range object.ForEach {
		all = append(all, member{key.String(), value})
	}
	return all
}

func (ms members) all(test func(member) bool) bool {
	return len(ms) > 0 && !slices.ContainsFunc(ms, func(m member) bool { return !test(m) })
}

func (ms members) has(names []string) bool {
	keys := make([]string, len(ms))
	for i, m := range ms {
		keys[i] = m.key
	}
	return len(names) > 0 && hasAll(keys, names)
}

func numbered(m member) bool {
	_, err := strconv.Atoi(m.key)
	return err == nil
}

func holdsRows(m member) bool { return m.IsArray() && m.Get("0").IsObject() }

// readObject reads a file that is one object, in the shapes that pandas and Python's json write a table in.
func readObject(file string, object gjson.Result, needed []string) (*Table, error) {
	top := membersOf(object)
	lists := slices.DeleteFunc(slices.Clone(top), func(m member) bool { return !holdsRows(m) })
	switch {
	case object.Get("columns").IsArray() && object.Get("data.0").IsArray():
		return readGrid(file, object.Get("columns").Array(), object.Get("data"))
	case top.all(func(m member) bool { return m.IsArray() && Split(m.key) != "" }):
		return readSplits(file, top)
	case len(lists) == 1 && !top.has(needed):
		t, err := readItems(file, lists[0].Result)
		if err == nil && len(top) > 1 {
			t.Notes = append(t.Notes, fmt.Sprintf("%s: the rows are those under %q, and the other keys are passed over", file, lists[0].key))
		}
		return t, err
	case len(lists) > 1 && !top.has(needed):
		return nil, fmt.Errorf("%s: both %q and %q could hold the rows; save one of them alone", file, lists[0].key, lists[1].key)
	case top.all(member.IsArray):
		return readColumns(file, top)
	case top.all(member.IsObject):
		inner := membersOf(top[0].Result)
		switch {
		case top.has(needed) || !inner.has(needed) && inner.all(numbered):
			return readColumns(file, top)
		case !inner.has(needed) && !top.all(numbered):
			return nil, fmt.Errorf("%s: either %q or the keys inside it could name columns; name those that you need, or save it as JSON Lines", file, top[0].key)
		}
		return readItems(file, object)
	case top.all(numbered): // a Series
		return readItems(file, object)
	}
	t, _, err := readRows(file, slices.Values([]string{object.Raw}), part{mostCells: MostCells})
	return t, err
}

// readSplits reads a list of rows for each split.
func readSplits(file string, splits members) (*Table, error) {
	var parts []*Table
	for _, m := range splits {
		t, err := readItems(fmt.Sprintf("%s, under %q", file, m.key), m.Result)
		if err != nil {
			return nil, err
		}
		t.addSplit(Split(m.key))
		parts = append(parts, t)
	}
	return join(file, parts)
}

// readGrid reads a list of cells for each row.
func readGrid(file string, names []gjson.Result, rows gjson.Result) (*Table, error) {
	t := &Table{}
	for _, name := range names {
		t.columns = append(t.columns, column{name: name.String()})
	}
	for _, row := range rows.ForEach {
		at, cells := place{file, t.rows + 1}, row.Array()
		if len(cells) != len(names) {
			return nil, fmt.Errorf("%s: it has %d cells, for %d columns", at, len(cells), len(names))
		}
		for j, cell := range cells {
			t.columns[j].add(t.rows, cellOf(cell))
		}
		t.addRows(at, 1)
		if t.rows*len(names) > MostCells {
			return nil, tooMany(file)
		}
	}
	return t, nil
}

// readColumns reads a list for each column, or an object whose keys name the rows.
func readColumns(file string, columns members) (*Table, error) {
	t, rows, total := &Table{}, map[string]int{}, 0
	for j, m := range columns {
		type cell struct {
			row  int
			text string
		}
		var cells []cell
		for key, value := range m.ForEach {
			name := key.String()
			if _, seen := rows[name]; !seen {
				rows[name] = len(rows)
			}
			cells = append(cells, cell{rows[name], cellOf(value)})
		}
		if j > 0 && m.IsArray() && len(cells) != len(t.columns[0].cells) {
			return nil, fmt.Errorf("%s: %q has %d items and %q has %d, so they are not the columns of one table", file, columns[0].key, len(t.columns[0].cells), m.key, len(cells))
		}
		total += len(cells)
		if total > MostCells {
			return nil, tooMany(file)
		}
		slices.SortStableFunc(cells, func(a, b cell) int { return a.row - b.row })
		c := column{name: m.key}
		for _, cell := range cells {
			if cell.row < c.end() {
				return nil, fmt.Errorf("%s: it has two cells under %q", place{file, cell.row + 1}, m.key)
			}
			c.add(cell.row, cell.text)
		}
		t.columns = append(t.columns, c)
	}
	t.addRows(place{file, 1}, len(rows))
	return t, nil
}
