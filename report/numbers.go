package report

import (
	"bytes"
	"encoding/csv"
	"image"
	"strconv"
)

// numbers is a CSV file that is written a row at a time.
type numbers struct {
	bytes.Buffer
	out  *csv.Writer
	rows int
}

func newNumbers(columns ...string) *numbers {
	n := new(numbers)
	n.out = csv.NewWriter(n)
	_ = n.out.Write(columns) // a buffer takes every write
	return n
}

func (n *numbers) add(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = csvCell(cell)
	}
	_ = n.out.Write(row)
	n.rows++
}

func (n *numbers) file() []byte {
	if n.rows == 0 {
		return nil
	}
	n.out.Flush()
	return n.Bytes()
}

func item[T any](list []T, i int) any {
	if i < 0 || i >= len(list) {
		return nil
	}
	return list[i]
}

// Numbers has a row for each point. A histogram's bin runs from x to the column "to". Panels and series count from 1.
func (f Figure) Numbers() []byte {
	n := newNumbers("panel", "title", "series", "label", "x", "to", "y", "low", "high")
	for number, panel := range f.Panels {
		panel, err := panel.prepared()
		if err != nil {
			return nil
		}
		for k, s := range panel.Series {
			name := s.Name
			if name == "" {
				name = strconv.Itoa(k + 1)
			}
			for i, y := range s.Y {
				n.add(number+1, panel.Title, name, panel.label(s, i), s.x(i), item(s.edges, i+1), y, item(s.Low, i), item(s.High, i))
			}
		}
	}
	return n.file()
}

// Numbers has a row for each cell, part of an arrow, step of a route and ring. Rows count from the top.
func (s Sheet) Numbers() []byte {
	n := newNumbers("panel", "title", "kind", "row", "column", "value")
	for number, t := range s.Tiles {
		add := func(kind string, row, column, value any) { n.add(number+1, t.Title, kind, row, column, value) }
		if h := t.Heat; h != nil {
			for i, v := range h.Values {
				row, column := h.names(i)
				add("cell", row, column, v)
			}
		}
		for _, a := range t.Arrows {
			add("arrow right", a.At.Y, a.At.X, a.DX)
			add("arrow down", a.At.Y, a.At.X, a.DY)
		}
		addAll := func(kind string, points []image.Point) {
			for i, p := range points {
				add(kind, p.Y, p.X, i)
			}
		}
		addAll("route", t.Path)
		addAll("best route", t.Best)
		addAll("ring", t.Rings)
	}
	return n.file()
}
