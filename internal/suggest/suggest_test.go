package suggest

import (
	"slices"
	"testing"
)

var known = []string{"step", "set", "distance", "restart"}

func TestHint(t *testing.T) {
	for name, want := range map[string]string{
		"setp":   `; did you mean "step"?`,
		"SET":    `; did you mean "set"?`,
		"dist":   `; did you mean "distance"?`,
		"colour": "; choose from step, set, distance, restart",
	} {
		if got := Hint(name, known); got != want {
			t.Errorf("%s gave %q, want %q", name, got, want)
		}
	}
}

func TestNearestPutsContainersFirst(t *testing.T) {
	if got := Nearest("sta", known, 3); !slices.Equal(got, []string{"distance", "restart"}) {
		t.Errorf("got %q", got)
	}
}

func TestOnlyWhatIsNearIsSuggested(t *testing.T) {
	names := []string{"sum", "std", "x", "mean", "relu", "seed", "softmax", "reshape", "distractors"}
	for name, want := range map[string]string{
		"svd": "", "y": "", "median": "", "gelu2": "", "resume": "", "argmax": "", "size": "", "detectors": "",
		"smu": "sum", "sed": "seed", "X": "x", "sofmaks": "", "softmx": "softmax", "distracter": "distractors",
	} {
		if got := append(near(name, names), "")[0]; got != want {
			t.Errorf("%s gave %q, want %q", name, got, want)
		}
	}
}
