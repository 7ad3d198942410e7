package workbench

import (
	"archive/zip"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"loupe/internal/runs"
	"loupe/report"
)

// amongSamples moves to a copy of the files that an earlier loupe wrote. testdata/stored/make.sh says how.
func amongSamples(t *testing.T) {
	archive, err := zip.OpenReader("testdata/stored/samples.zip")
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	inEmptyFolder(t, map[string]string{"samples.lua": contents(t, "testdata/stored/samples.lua")})
	if err := os.CopyFS(".", archive); err != nil {
		t.Fatal(err)
	}
}

// alike allows for the rounding of another processor.
func alike(a, b any) bool {
	switch a := a.(type) {
	case float64:
		b, ok := b.(float64)
		return ok && math.Abs(a-b) <= 1e-5+1e-3*math.Abs(a)
	case report.Estimate:
		b, ok := b.(report.Estimate)
		return ok && alike(a.Value, b.Value) && alike(a.Low, b.Low) && alike(a.High, b.High)
	}
	return a == b
}

func TestStoredFilesHoldWhatTheyHeld(t *testing.T) {
	amongSamples(t)
	states, _ := filepath.Glob("states/*")
	got := map[string]any{}
	for _, l := range flatten([]byte(expect(t, exitDone, "samples.lua", "--trust", "--json").out)) {
		got[l.name] = l.value
	}
	expected := flatten([]byte(contents(t, "expected.json")))
	for _, want := range expected {
		if !alike(want.value, got[want.name]) {
			t.Errorf("%s is %v, and was %v", want.name, got[want.name], want.value)
		}
	}
	if now, _ := filepath.Glob("states/*"); !slices.Equal(now, states) || len(expected) < 500 {
		t.Errorf("the states were %q, and are %q; %d values were compared", states, now, len(expected))
	}
}

// wantWhole checks that all of a JSON file has reached value.
func wantWhole(t *testing.T, path string, value any) {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	var stored, read map[string]any
	if json.Unmarshal([]byte(contents(t, path)), &stored) != nil || json.Unmarshal(text, &read) != nil {
		t.Fatal("they are not JSON")
	}
	for key, want := range stored {
		if !reflect.DeepEqual(read[key], want) {
			t.Errorf("%s: %s is %v, and was %v", path, key, read[key], want)
		}
	}
}

func TestStoredRecordsAndPlansOpen(t *testing.T) {
	amongSamples(t)
	wantWhole(t, "run/record.json", record(t, "run"))
	if got := expect(t, 0, "replay", "run"); !strings.Contains(got.out, "matches") {
		t.Errorf("got %+v", got)
	}

	var p plan
	if err := runs.OpenJSON("plan.json", planVersion, &p); err != nil {
		t.Fatal(err)
	}
	wantWhole(t, "plan.json", p)
	write(t, "sweep/jobs/.keep", "")
	got := loupeWith(map[string]string{"SLURM_ARRAY_TASK_ID": "1"}, "", "sweep-task", "plan.json")
	if got.status != 0 || flatten(record(t, strings.TrimSuffix(p.Tasks[1].Log, ".log")).Params).get("seed") != 2.0 {
		t.Errorf("the plan gave %+v", got)
	}

	write(t, "newer/record.json", `{"version": 99}`)
	if got := expect(t, exitUsage, "replay", "newer"); !strings.Contains(got.err, "use a newer loupe") {
		t.Errorf("got %+v", got)
	}
}
