package data

import (
	"context"
	"strings"

	"loupe/internal/parallel"
)

// part is a run of whole rows that one thread reads.
type part struct {
	text      string
	before    int // the rows above it
	lines     int // no fewer than its rows
	mostCells int
}

// leastPart is the bytes that are worth a thread.
const leastPart = 1 << 16

// inParts reads rows on all threads. read gives a part's table and the number of its last
// row, empty or not. If any part fails, all is read again as one, so that the error is exact.
func inParts(file, text string, before int, quotes bool, read func(part) (*Table, int, error)) (*Table, error) {
	texts := cut(text, min(len(text)/leastPart, 2*parallel.Threads()), quotes)
	tables, rows := make([]*Table, len(texts)), make([]int, len(texts))
	whole := func(text string, before, share int) (*Table, int, error) {
		return read(part{text, before, strings.Count(text, "\n") + 1, MostCells / share})
	}
	if len(texts) == 1 || parallel.Try(context.Background(), len(texts), func(i int) (err error) {
		tables[i], rows[i], err = whole(texts[i], 0, len(texts))
		return err
	}) != nil {
		t, _, err := whole(text, before, 1)
		return t, err
	}
	for i, t := range tables {
		for j := range t.runs {
			t.runs[j].row += before
		}
		before += rows[i]
	}
	return join(file, tables)
}

// cut divides a text into about n parts, at line ends that lie outside any quotes.
func cut(text string, n int, quotes bool) (parts []string) {
	for ; n > 1; n-- {
		end := len(text) / n
		open := quotes && strings.Count(text[:end], `"`)%2 == 1
		for line := range strings.Lines(text[end:]) {
			if end, open = end+len(line), open != (quotes && strings.Count(line, `"`)%2 == 1); !open {
				break
			}
		}
		parts, text = append(parts, text[:end]), text[end:]
	}
	return append(parts, text)
}
