package bindings

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"loupe/bindings/interp"
	"loupe/nn/tensor"
	"loupe/probes"
	"loupe/report"
)

// Outcome is what a script was given and what it reported.
type Outcome struct {
	params          dictionary
	metrics, checks ledger
}

// ledger is a dictionary that may grow long.
type ledger struct {
	dictionary
	at map[string]int
}

func (r *ledger) set(name string, value any) {
	if i, known := r.at[name]; known {
		r.dictionary[i].value = value
		return
	}
	if r.at == nil {
		r.at = map[string]int{}
	}
	r.at[name], r.dictionary = len(r.dictionary), append(r.dictionary, named[any]{name, value})
}

// Passed reports whether no check has failed.
func (o *Outcome) Passed() bool {
	return !slices.ContainsFunc(o.checks.dictionary, func(check named[any]) bool { return check.value == false })
}

// JSON is the outcome as one object, with the message of failure if there is one.
func (o *Outcome) JSON(failure error) ([]byte, error) {
	object := dictionary{{"params", o.params}, {"metrics", o.metrics}, {"checks", o.checks}}
	if failure != nil {
		object.set("error", failure.Error())
	}
	return json.Marshal(object)
}

// Summary lists the checks, and the metrics that fit on a line.
func (o *Outcome) Summary() string {
	var b strings.Builder
	for _, metric := range o.metrics.dictionary {
		switch v := metric.value.(type) {
		case float64:
			fmt.Fprintf(&b, "metric %s: %s\n", report.Escape(metric.name), shortNumber(v))
		case string, bool:
			if text := fmt.Sprint(v); len(text) <= shownWidth/2 {
				b.WriteString(report.Escape("metric "+metric.name+": "+text) + "\n")
			}
		}
	}
	for _, check := range o.checks.dictionary {
		result := "passed"
		if check.value == false {
			result = "FAILED"
		}
		fmt.Fprintf(&b, "check %s: %s\n", report.Escape(check.name), result)
	}
	return b.String()
}

func (d dictionary) index(name string) int {
	return slices.IndexFunc(d, func(entry named[any]) bool { return entry.name == name })
}

func (d *dictionary) set(name string, value any) {
	if i := d.index(name); i >= 0 {
		(*d)[i].value = value
	} else {
		*d = append(*d, named[any]{name, value})
	}
}

// MarshalJSON keeps the order of the keys.
func (d dictionary) MarshalJSON() ([]byte, error) {
	out := []byte{'{'}
	for i, entry := range d {
		key, _ := json.Marshal(entry.name) // a string always encodes
		value, err := json.Marshal(nullIfNotFinite(entry.value))
		if err != nil {
			return nil, err
		}
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(append(out, key...), ':'), value...)
	}
	return append(out, '}'), nil
}

func nullIfNotFinite(value any) any {
	switch v := value.(type) {
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return nil
		}
	case []any:
		return each(v, nullIfNotFinite)
	}
	return value
}

// deepest bounds the nesting of tables that become Go values.
const deepest = 32

// recordable refuses so many bytes for a run's record or report, which are made after the watch on memory has ended.
func recordable(size int) error {
	const largest, copies = 256 << 20, 8
	if size > largest {
		return fmt.Errorf("it is over %d MiB, the limit for a run's record; save it to a file", largest>>20)
	} else if err := tensor.Fits(copies * float64(size) / 4); err != nil {
		return fmt.Errorf("recording it %w; save it to a file", err)
	}
	return nil
}

// snapshot copies v as a float64, string, bool, []any or dictionary. It adds about its length as JSON to size.
func (r *Runtime) snapshot(v lua.LValue, depth int, size *int) (any, error) {
	text, _ := v.(lua.LString)
	*size += len(text) + 8
	if err := recordable(*size); err != nil {
		return nil, err
	}
	if t, ok := unwrap[*tensor.Tensor](v); ok {
		var err error
		if v, err = r.listed(t); err != nil {
			return nil, err
		}
	}
	if score, ok := unwrap[probes.Score](v); ok {
		return dictionary(estimateToLua(score.Estimate)), nil
	}
	switch v := v.(type) {
	case lua.LNumber:
		return float64(v), nil
	case lua.LString:
		return string(v), nil
	case lua.LBool:
		return bool(v), nil
	case *lua.LTable:
		if depth == deepest {
			return nil, fmt.Errorf("the table contains itself, or is nested more than %d deep", deepest)
		}
		entries := dictionary{}
		for key, item := range pairs(v) {
			if key.Type() != lua.LTString && key.Type() != lua.LTNumber {
				return nil, fmt.Errorf("keys must be strings or numbers, not %s", r.brief(key))
			}
			name := key.String()
			*size += len(name)
			value, err := r.snapshot(item, depth+1, size)
			if err != nil {
				return nil, err
			}
			entries = append(entries, named[any]{name, value})
		}
		if interp.IsList(v) {
			return each(entries, func(entry named[any]) any { return entry.value }), nil
		}
		return entries, nil
	}
	return nil, fmt.Errorf("only numbers, strings, booleans, tensors and tables of them can be recorded, not %s", r.brief(v))
}
