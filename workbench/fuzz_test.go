package workbench

import (
	"archive/zip"
	"encoding/json"
	"io/fs"
	"strings"
	"testing"

	"loupe/bindings"
	"loupe/internal/runs"
)

func FuzzArguments(f *testing.F) {
	f.Add(`seed=-2..3,7 name=a\,b,`)
	f.Add("1.5GiB")
	f.Fuzz(func(t *testing.T, text string) {
		if g, err := parseGrid(strings.Fields(text), []bindings.Parameter{{Name: "seed", Number: true}}); err == nil {
			if n := len(g.points()); n < 1 || n > mostJobs {
				t.Errorf("%d jobs", n)
			}
		}
		var s size
		var d duration
		if (s.Set(text) == nil && s < leastMemory) || (d.Set(text) == nil && d <= 0) {
			t.Errorf("%d bytes or %v", s, d)
		}
	})
}

func FuzzRecord(f *testing.F) {
	archive, err := zip.OpenReader("testdata/stored/samples.zip")
	if err != nil {
		f.Fatal(err)
	}
	defer archive.Close()
	sample, err := fs.ReadFile(archive, "run/record.json")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(sample)
	f.Add([]byte(`{"metrics":{"a":[[],{"value":1,"low":0,"high":1e999}],"":null}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := new(runs.Record)
		if json.Unmarshal(data, r) != nil {
			return
		}
		c := comparison{old: r, new: r}
		c.compare()
		if _, err := runReport(r).HTML(); err != nil || strings.Contains(c.String(), "\x1b") {
			t.Errorf("%v, %q", err, c.String())
		}
	})
}
