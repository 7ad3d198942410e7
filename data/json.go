package data

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"loupe/internal/pyjson"
)

// TextColumn is the column of a list of bare strings.
const TextColumn = "text"

// readJSON reads one array of rows, one object that holds a table, or a row from each line. A
// row's number is its line, or its place in the array.
func readJSON(file, text string, needed []string) (*Table, error) {
	trimmed := strings.TrimSpace(text)
	first, rest, _ := strings.Cut(trimmed, "\n")
	if !strings.HasPrefix(first, "[") {
		if _, err := standard(first); trimmed == "" || err == nil && (rest != "" || format(file) != ".json") {
			return readLines(file, text)
		}
	}
	whole, err := standard(trimmed)
	if err != nil && trimmed[0] != '[' && format(file) != ".json" {
		return readLines(file, text)
	} else if err != nil {
		return nil, fmt.Errorf("%s is not JSON: %w", file, inLine(text, err))
	}
	value := gjson.Parse(whole)
	switch {
	case value.IsObject():
		return readObject(file, value, needed)
	case value.IsArray():
		return readItems(file, value)
	}
	return readLines(file, text)
}

func readLines(file, text string) (*Table, error) {
	return inParts(file, text, 0, false, func(p part) (*Table, int, error) { return readRows(file, strings.Lines(p.text), p) })
}

// readItems reads a row from each item of an array, or each value of an object.
func readItems(file string, list gjson.Result) (*Table, error) {
	t, _, err := readRows(file, func(yield func(string) bool) {
		list.ForEach(func(_, item gjson.Result) bool { return yield(item.Raw) })
	}, part{mostCells: MostCells})
	return t, err
}

// readRows takes objects, or strings.
func readRows(file string, rows iter.Seq[string], p part) (*Table, int, error) {
	t, index, row, cells := &Table{}, map[string]int{}, p.before, 0
	for text := range rows {
		row++
		text = strings.TrimSpace(text)
		if text == "" {
			continue
		}
		at := place{file, row}
		object, err := standard(text)
		switch {
		case err != nil:
			return nil, 0, fmt.Errorf("%s: it is not JSON: %w", at, err)
		case object[0] == '"':
			object = `{"` + TextColumn + `":` + object + "}"
		case object[0] == '[':
			return nil, 0, fmt.Errorf("%s: it is a list, which gives its cells no names; save each row as a JSON object", at)
		case object[0] != '{':
			return nil, 0, fmt.Errorf("%s: it is not a JSON object or string", at)
		}
		j := -1
		for key, value := range (gjson.Result{Type: gjson.JSON, Raw: object}).ForEach {
			j++
			if j >= len(t.columns) || t.columns[j].name != key.Str { // most rows have the keys of the first, in its order
				var known bool
				if j, known = index[fold(key.Str)]; !known {
					j = len(t.columns)
					index[fold(key.Str)] = j
					t.columns = append(t.columns, column{name: key.Str})
					if t.rows == 0 {
						t.columns[j].cells = make([]string, 0, min(p.lines, 2*len(p.text)/len(object)))
					}
				}
			}
			if t.columns[j].end() > t.rows {
				return nil, 0, fmt.Errorf("%s: it has two keys named %q; rename one", at, key.Str)
			}
			t.columns[j].add(t.rows, cellOf(value))
			cells++
		}
		t.addRows(at, 1)
		if cells > p.mostCells {
			return nil, 0, tooMany(file)
		}
	}
	return t, row, nil
}

func cellOf(value gjson.Result) string {
	if value.Type == gjson.String || value.Type == gjson.Null {
		return value.Str
	}
	return value.Raw
}

// standard checks what gjson takes on trust, and mends Python's NaN. gjson's own check is quicker, but recurses without a limit.
func standard(text string) (string, error) {
	if len(text) < 1<<16 && gjson.Valid(text) || json.Valid([]byte(text)) {
		return text, nil
	}
	text = pyjson.Standard(text)
	return text, json.Unmarshal([]byte(text), new(json.RawMessage))
}

// inLine adds the line of a syntax error, which standard found in text once it was trimmed.
func inLine(text string, err error) error {
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	if !ok {
		return err
	}
	text = pyjson.Standard(text)
	offset := len(text) - len(strings.TrimLeftFunc(text, unicode.IsSpace)) + int(syntax.Offset)
	return fmt.Errorf("line %d: %w", 1+strings.Count(text[:max(0, offset-1)], "\n"), err)
}
