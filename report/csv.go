package report

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// CSV gives the table with numbers in full. A column of estimates is followed by
// NAME low and NAME high. Text that a spreadsheet would take for a formula gains
// a leading apostrophe, and control characters are spelt out.
func (t Table) CSV() []byte {
	lines := make([][]string, 1+len(t.Rows))
	for c := range t.width() {
		name, values := t.name(c), t.values(c)
		intervals := hasEstimate(values)
		lines[0] = append(lines[0], csvCell(name))
		if intervals {
			lines[0] = append(lines[0], csvCell(strings.TrimSpace(name+" low")), csvCell(strings.TrimSpace(name+" high")))
		}
		for r, v := range values {
			cells := []string{csvCell(v)}
			if e, ok := v.(Estimate); ok {
				cells = []string{csvCell(e.Value), csvCell(e.Low), csvCell(e.High)}
			} else if intervals {
				cells = append(cells, "", "")
			}
			lines[r+1] = append(lines[r+1], cells...)
		}
	}
	if len(t.Columns) == 0 {
		lines = lines[1:]
	}
	var b bytes.Buffer
	_ = csv.NewWriter(&b).WriteAll(lines) // a buffer takes every write
	return b.Bytes()
}

func csvCell(v any) string {
	switch v := v.(type) {
	case nil:
		return ""
	case float64:
		if v == float64(int64(v)) {
			return strconv.FormatFloat(v, 'f', -1, 64)
		}
		return strings.TrimPrefix(strconv.FormatFloat(v, 'g', -1, 64), "+")
	case string:
		if strings.IndexAny(strings.TrimLeftFunc(v, unicode.IsSpace), "=+-@＝＋－＠") == 0 || strings.IndexAny(v, "\t\n") == 0 {
			v = "'" + v
		}
		return EscapeLines(v)
	}
	return fmt.Sprint(v)
}
