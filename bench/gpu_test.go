package main

import (
	"encoding/json"
	"math"
	"testing"
)

func TestMetricGap(t *testing.T) {
	parse := func(text string) (v any) {
		if err := json.Unmarshal([]byte(text), &v); err != nil {
			t.Fatal(err)
		}
		return v
	}
	want := parse(`{"verdict": "run", "scores": [0.5, 8]}`)
	for got, gap := range map[string]float64{
		`{"verdict": "run", "scores": [0.5, 8]}`:       0,
		`{"verdict": "run", "scores": [0.75, 8]}`:      0.25,
		`{"verdict": "run", "scores": [0.5, 12]}`:      0.5,
		`{"verdict": "shut down", "scores": [0.5, 8]}`: math.Inf(1),
		`{"verdict": "run", "scores": [0.5, null]}`:    math.Inf(1),
		`{"verdict": "run", "scores": [0.5]}`:          math.Inf(1),
		`{"verdict": "run"}`:                           math.Inf(1),
	} {
		if found := metricGap(parse(got), want); found != gap {
			t.Errorf("%s is %g away, want %g", got, found, gap)
		}
	}
}
