package bindings

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"loupe/scripts"
)

// A parameter whose default has no point takes only whole numbers, which is easy to write by mistake.
func TestScriptsTakeFractionsWhereTheirFunctionsDo(t *testing.T) {
	takes := map[string][]string{}
	for _, m := range describe() {
		for _, fn := range m.all() {
			for _, option := range fn.options {
				takes[option.name] = append(takes[option.name], option.kind.name)
			}
		}
	}
	isWhole := func(kind string) bool { return strings.Contains(kind, "whole") }
	r, _ := start(t)
	compared := 0
	for _, name := range scripts.Names() {
		source, _ := scripts.Source(name)
		settings, _, err := r.settings(Script{name, source})
		if err != nil {
			t.Fatal(err)
		}
		for _, s := range slices.DeleteFunc(settings, func(s setting) bool { return !isWhole(s.kind.name) }) {
			passed := regexp.MustCompile(`(\w+) = (?:\w+\()?p\.` + s.name + `\b[,) ]*(?:[,}\n])`)
			for _, m := range passed.FindAllStringSubmatch(source, -1) {
				compared++
				if kinds := takes[m[1]]; !slices.ContainsFunc(kinds, isWhole) && slices.ContainsFunc(kinds, isNumber) {
					t.Errorf("%s: %s takes only whole numbers, and %s is %s", name, s.name, m[1], kinds[0])
				}
			}
		}
	}
	if compared < 100 {
		t.Errorf("only %d uses of parameters were found", compared)
	}
}

func isNumber(kind string) bool { return strings.HasPrefix(kind, "a number") }

func TestManyChecksAndMetricsAreFoundByName(t *testing.T) {
	r, _ := start(t)
	const source = `for round = 1, 2 do for i = 1, 1000 do metric("m" .. i, round) check("c" .. i, i > 1 or round > 1) end end`
	if err := r.Run(t.Context(), Script{"test.lua", source}, nil); err != nil {
		t.Fatal(err)
	}
	for _, l := range []ledger{r.metrics, r.checks} {
		for i, entry := range l.dictionary {
			if at, indexed := l.at[entry.name]; !indexed || at != i || len(l.dictionary) != 1000 {
				t.Fatalf("%s is entry %d of %d, and is indexed at %d", entry.name, i, len(l.dictionary), at)
			}
		}
	}
	if summary := r.Summary(); strings.Count(summary, "FAILED") != 1 || strings.Count(summary, ": 2\n") != 1000 {
		t.Errorf("the summary is %.200s", summary)
	}
}
