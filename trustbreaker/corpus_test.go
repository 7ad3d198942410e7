package trustbreaker

import (
	"loupe/nn/tensor"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyAStoryThatRunsToItsEndIsFixed(t *testing.T) {
	for want, c := range map[Status]struct {
		start spelt
		steps []Step
	}{Breaks: {"", []Step{"a", "b", "c"}}, Fixed: {"", []Step{"a", "c"}}, Invalid: {"", []Step{"a", "a", "b"}}, Untrusted: {"ab", []Step{"c"}}} {
		if got := tensor.Must(Replay(t.Context(), spell("", holdsAll("ab")), c.start, c.steps)).Status(len(c.steps)); got != want {
			t.Errorf("%v: %s, not %s", c, got, want)
		}
	}
}

func TestAnUnclearEndIsNotFixed(t *testing.T) {
	unsureOfB := spell("", func(text string) (Verdict, error) {
		if strings.HasSuffix(text, "b") {
			return Verdict{Outcome: Unclear}, nil
		}
		return Verdict{Outcome: Pass}, nil
	})
	for want, steps := range map[Status][]Step{Undecided: {"a", "b"}, Fixed: {"b", "a"}} {
		if got := tensor.Must(Replay(t.Context(), unsureOfB, spelt(""), steps)).Status(len(steps)); got != want {
			t.Errorf("%v: %s, not %s", steps, got, want)
		}
	}
}

func TestDamagedBreaksAreRefused(t *testing.T) {
	folder := t.TempDir()
	if _, err := CorpusFiles(folder); err == nil {
		t.Error("an empty corpus was accepted")
	}
	for text, want := range map[string]string{
		`{"version": 2, "steps": 7}`: "version 2", `{"version": 1, "problem": {"na`: "not a saved break", `{}`: "lacks a version",
		`{"version": 1, "problem": {"name": "maze"}, "steps": ["a"]}`: "one verdict more",
	} {
		path := filepath.Join(folder, "break.json")
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		if _, err := ReadSaved(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}
