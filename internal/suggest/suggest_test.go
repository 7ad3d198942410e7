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
	if got := Nearest("sta", known, 3); !slices.Equal(got, []string{"distance", "restart", "step"}) {
		t.Errorf("got %q", got)
	}
}
