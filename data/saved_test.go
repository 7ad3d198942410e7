package data

import (
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"
)

func saved(t *testing.T, name, text string, columns ...string) (*Table, error) {
	return Read(t.Context(), write(t, t.TempDir(), name, text), Options{Columns: columns})
}

func TestWhatPythonAndPandasWriteIsOneTable(t *testing.T) {
	for way, text := range map[string]string{
		"to_json":       `{"text":{"7":"a\/\u00e9","2":"NaN"},"n":{"7":1.250,"2":null}}`,
		"other order":   `{"text":{"7":"a/é","2":"NaN"},"n":{"2":null,"7":1.25}}`,
		"orient index":  `{"0":{"text":"a/é","n":1.25},"1":{"text":"NaN","n":null}}`,
		"orient split":  `{"columns":["text","n"],"index":[0,1],"data":[["a/é",1.25],["NaN",null]]}`,
		"orient table":  `{"schema":{"fields":[{"name":"text"}]},"data":[{"text":"a/é","n":1.25},{"text":"NaN","n":null}]}`,
		"lists":         "{\n \"text\": [\n  \"a/é\",\n  \"NaN\"\n ],\n \"n\": [1.25, NaN]\n}\n",
		"records":       `[{"text": "a/é", "n": 1.25}, {"text": "NaN", "n": NaN}]`,
		"lines":         "{\"text\": \"a/é\", \"n\": 1.25}\n{\"text\": \"NaN\", \"n\": NaN, \"more\": -Infinity}\n",
		"lines with CR": "{\"text\": \"a/é\", \"n\": 1.25}\r{\"text\": \"NaN\"}\r",
		"in a fence":    "```json\n[{\"text\": \"a/é\", \"n\": 1.25}, {\"text\": \"NaN\"}]\n```\n",
		"splits":        `{"train": [{"text": "a/é", "n": 1.25}], "test": [{"text": "NaN"}]}`,
	} {
		for _, columns := range [][]string{nil, {"text", "n"}} {
			table, err := saved(t, "a.json", text, columns...)
			if err != nil {
				t.Fatalf("%s: %v", way, err)
			}
			if got := fmt.Sprint(must(table.Texts("text")), must(table.Blank("0").Numbers("n"))); got != "[a/é NaN] [1.25 0]" {
				t.Errorf("%s gives %s", way, got)
			}
		}
	}
	for name, text := range map[string]string{"list.json": `["a", "b"]`, "series.json": `{"0":"a","1":"b"}`, "a.jsonl": "\"a\"\n\"b\"\n"} {
		if got := must(must(saved(t, name, text)).Texts("text")); !reflect.DeepEqual(got, []string{"a", "b"}) {
			t.Errorf("%s gives %q", name, got)
		}
	}
	for text, want := range map[string]string{
		`[["a", 1], ["b", 0]]`:             "gives its cells no names",
		`{"text": ["a", "b"], "n": [1]}`:   "not the columns of one table",
		`{"a": {"x": 1}, "b": {"x": 2}}`:   "could name columns",
		`{"a": [{"x": 1}], "b": [{}]}`:     "could hold the rows",
		"[\n{\"x\": NaN},\n{\"x\": oops}]": "line 3",
	} {
		_, err := saved(t, "a.json", text)
		wantError(t, err, want)
	}
}

func TestAColumnSettlesItsDecimalMarkOrIsRefused(t *testing.T) {
	for _, c := range []struct{ separator, cells, want string }{
		{";", "1.250 900 2.500", "1.250, which is ambiguous"},
		{";", "1.125 2.375", "ambiguous"},
		{"\t", "1.250 900", "ambiguous"},
		{"\t", "1,250 2,500", "ambiguous"},
		{";", "1.250 0.5 0,5", "ambiguous"},
		{",", "1.250 2.500", "[1.25 2.5]"},
		{",", "1.125 900", "[1.125 900]"},
		{";", "1.250 0.125", "[1.25 0.125]"},
		{";", "1.250 4,5 1.250,75", "[1250 4.5 1250.75]"},
		{";", "1.250 1.000.000", "[1250 1e+06]"},
		{";", "1,250 0,125", "[1.25 0.125]"},
		{"\t", "1,250 1,250.5 −3", "[1250 1250.5 -3]"},
		{";", "1\u00a0250,5 1'250", "[1250.5 1250]"},
		{",", "0x10", "must be a number"},
		{";", "1,2,3", "must be a number"},
	} {
		text := "text" + c.separator + "n\n"
		for cell := range strings.SplitSeq(c.cells, " ") {
			text += "a" + c.separator + cell + "\n"
		}
		if got := fmt.Sprint(must(saved(t, "a.csv", text)).Numbers("n")); !strings.Contains(got, c.want) {
			t.Errorf("%q between %q gives %s, want %s", c.cells, c.separator, got, c.want)
		}
	}
}

func TestRemarksWithNoNameLeaveTheHeaderInPlace(t *testing.T) {
	for _, rows := range []string{"a,1,seen\nb,0,\nc,1,seen\n", "a,good,\nb,bad,odd\nc,good,seen\nd,bad,also seen\n"} {
		for _, title := range []string{"", "Reviews,,\n"} {
			for _, columns := range [][]string{nil, {"text"}} {
				table := must(saved(t, "a.csv", title+"text,label,\n"+rows, columns...))
				if fmt.Sprint(table.Columns()) != "[text label]" || table.Len() != strings.Count(rows, "\n") || !strings.Contains(fmt.Sprint(table.Notes), "no name") {
					t.Errorf("%q has the columns %q, %d rows and the notes %q", title+rows, table.Columns(), table.Len(), table.Notes)
				}
			}
		}
	}
	_, err := saved(t, "a.csv", "text,label,\ngood, cheap,1,\n", "text")
	wantError(t, err, "it has 3 cells")
}

func TestLabelsAndNamesThatLookAlikeAreOne(t *testing.T) {
	table := must(saved(t, "a.csv", "e\u0301tat,ok\ncafé,Y\ncafe\u0301,n\n\u200bＣＡＦÉ.\u00a0,y\n", "état"))
	if ids, names, err := table.Labels("État"); fmt.Sprint(ids, names, err, must(table.Flags("ok"))) != "[0 0 0] [café] <nil> [[true] [false] [true]]" {
		t.Error(ids, names, err)
	}
}

func TestAMissingNumberIsNoLabel(t *testing.T) {
	_, _, err := must(saved(t, "a.csv", "text,label\na,0\nb,NA\nc,1\n")).Labels("label")
	wantError(t, err, `row 3: "label" is na among numbers`)
}

func TestHuggingFacesClassesKeepTheirNamesAndNumbers(t *testing.T) {
	table := must(Read(t.Context(), "testdata/news.parquet", Options{}))
	if ids, names, err := table.Labels("label"); fmt.Sprint(ids, names, err) != "[2 0 -1] [world sport trade] <nil>" {
		t.Error(ids, names, err)
	}
	for label, want := range map[string]string{"Trade": "a", "2": "a", "-1": "c"} {
		if got := must(must(table.Where("label", label)).Texts("text")); !reflect.DeepEqual(got, []string{want}) {
			t.Errorf("%s picks %q", label, got)
		}
	}
	_, err := table.Where("label", "sport")
	wantError(t, err, "no row")
	_, err = table.Numbers("label")
	wantError(t, err, "row 3: \"label\" is -1, which marks a row as unlabelled")
}

func TestManyColumnsCostNoMoreThanTheirCells(t *testing.T) {
	const n = 30000
	var lines, header strings.Builder
	for i := range n {
		fmt.Fprintf(&lines, "{\"k%d\": %d}\n", i, i)
		fmt.Fprintf(&header, "k%d\t", i)
	}
	for name, text := range map[string]string{"a.jsonl": lines.String(), "a.tsv": header.String() + "\n" + strings.Repeat("\"0\"\n", n)} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		start := time.Now()
		table := must(saved(t, name, text, "k0"))
		for i := range n {
			if !table.Has(fmt.Sprint("K", i)) {
				t.Fatalf("%s has no column %d", name, i)
			}
		}
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; used > 500*uint64(len(text)) || time.Since(start) > 10*time.Second {
			t.Errorf("%s, of %d bytes, took %d and %v", name, len(text), used, time.Since(start))
		}
		if got := must(table.Blank("0").Numbers("k20000")); len(got) != n || name == "a.jsonl" && (got[20000] != 20000 || got[19999] != 0) {
			t.Errorf("%s has other cells", name)
		}
	}
}
