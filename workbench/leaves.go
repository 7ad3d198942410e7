package workbench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"

	"loupe/report"
)

// leaf is a string, float64, bool, report.Estimate or nil, under its dotted path in some JSON.
type leaf struct {
	name  string
	value any
}

type leaves []leaf

// flatten lists the leaves of valid JSON in order. Lists count from 1, as in Lua.
func flatten(data json.RawMessage) (all leaves) {
	d := json.NewDecoder(bytes.NewReader(data))
	var walk func(path string) bool
	walk = func(path string) bool {
		token, err := d.Token()
		if _, nested := token.(json.Delim); err != nil || !nested {
			if path != "" {
				all = append(all, leaf{path[1:], token})
			}
			return err == nil
		}
		first := len(all)
		for i := 1; d.More(); i++ {
			var key any = i
			if token == json.Delim('{') {
				key, err = d.Token()
			}
			if err != nil || !walk(fmt.Sprint(path, ".", key)) {
				return false
			}
		}
		if inner := all[first:]; len(inner) == 3 && path != "" {
			value, a := inner.get(path[1:] + ".value").(float64)
			low, b := inner.get(path[1:] + ".low").(float64)
			high, c := inner.get(path[1:] + ".high").(float64)
			if a && b && c {
				all = append(all[:first], leaf{path[1:], report.Estimate{Value: value, Low: low, High: high}})
			}
		}
		_, err = d.Token()
		return err == nil
	}
	walk("")
	return all
}

func (all leaves) get(name string) any {
	for _, l := range all {
		if l.name == name {
			return l.value
		}
	}
	return nil
}

func (all leaves) table() *report.Table {
	t := new(report.Table)
	for _, l := range all {
		t.Rows = append(t.Rows, []any{l.name, spell(l.value, 7)})
	}
	return t
}

// spell writes a leaf's value to some significant digits, or with -1 in full.
func spell(value any, digits int) string {
	switch v := value.(type) {
	case nil:
		return "null"
	case float64:
		if v == float64(int64(v)) {
			return strconv.FormatFloat(v, 'f', 0, 64)
		}
		return strconv.FormatFloat(v, 'g', digits, 64)
	case report.Estimate:
		return fmt.Sprintf("%s [%s, %s]", spell(v.Value, digits), spell(v.Low, digits), spell(v.High, digits))
	}
	return fmt.Sprint(value)
}
