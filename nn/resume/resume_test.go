package resume

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type progress struct {
	Steps int
	Loss  float64
}

const sample = "testdata/version1.state"

func TestTheSampleOpensAndIsWhatSaveWrites(t *testing.T) {
	var state progress
	arrays := Arrays{"weights": make([]float32, 3)}
	found, err := Load(sample, "a sample", &state, arrays)
	if !found || err != nil || state != (progress{7, 0.1}) || !slices.Equal(arrays["weights"], []float32{1, -2.5, 1e-40}) {
		t.Fatalf("got %v, %v, %v, %v", found, err, state, arrays)
	}
	path := filepath.Join(t.TempDir(), "copy")
	if found, err := Load(path, "a sample", &state, arrays); found || err != nil {
		t.Errorf("a missing file gave %v, %v", found, err)
	}
	if err := Save(path, "a sample", state, arrays); err != nil {
		t.Fatal(err)
	}
	want, _ := os.ReadFile(sample)
	if got, _ := os.ReadFile(path); !bytes.Equal(got, want) {
		t.Errorf("wrote %q", got)
	}
}

func TestLoadRefusesAndChangesNothing(t *testing.T) {
	good, err := os.ReadFile(sample)
	if err != nil {
		t.Fatal(err)
	}
	swap := func(from, to string) []byte { return bytes.Replace(good, []byte(from), []byte(to), 1) }
	for _, c := range []struct {
		data   []byte
		length int
		want   string
	}{
		{swap("a sample", "b sample"), 3, "another run"},
		{swap(`resume":"1"`, `resume":"2"`), 3, "newer loupe"},
		{swap("loupe.resume", "other.resume"), 3, "not a saved training state"},
		{swap(":7,", ":8,"), 3, "damaged"},
		{append(slices.Clone(good[:len(good)-1]), 1), 3, "damaged"},
		{good[:len(good)-1], 3, "truncated"},
		{good, 4, "do not fit"},
	} {
		path, arrays := filepath.Join(t.TempDir(), "state"), Arrays{"weights": make([]float32, c.length)}
		if err := os.WriteFile(path, c.data, 0o666); err != nil {
			t.Fatal(err)
		}
		found, err := Load(path, "a sample", new(progress), arrays)
		if found || err == nil || !strings.Contains(err.Error(), c.want) || arrays["weights"][0] != 0 || errors.Is(err, ErrOtherRun) != (c.want == "another run") {
			t.Errorf("got %v, %v and %v, want an error that says %q", found, err, arrays, c.want)
		}
	}
}
