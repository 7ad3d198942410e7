// Package example lets tests skip the examples that cannot run here.
package example

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"loupe/nn"
)

var need = regexp.MustCompile(`(?m)^\s*(?:<!--|--) needs: (.*?)\s*(?:-->)?\s*$`)

// Gymnasium gives a Python that has gymnasium, minigrid and Stable-Baselines3, or skips the test.
func Gymnasium(t testing.TB) string {
	t.Helper()
	python := os.Getenv("LOUPE_GYM_PYTHON")
	if python == "" {
		t.Skip("needs Gymnasium: set LOUPE_GYM_PYTHON, as .ci/steps/gym does")
	}
	return python
}

// Require skips the test unless all that text needs is here. A Lua or HTML comment
// says so: "needs: download", "needs: gpu", "needs: gymnasium", "needs: shared", or any other reason.
func Require(t testing.TB, text string) {
	t.Helper()
	for _, m := range need.FindAllStringSubmatch(text, -1) {
		switch strings.TrimRight(strings.ToLower(strings.Fields(m[1] + " ?")[0]), ",") {
		case "download":
			if os.Getenv("LOUPE_DOWNLOADS") == "" {
				t.Skip("needs a download: set LOUPE_DOWNLOADS=1")
			}
		case "gpu":
			if err := nn.SetDevice("cuda"); err != nil {
				t.Skip("needs a GPU:", err)
			}
			_ = nn.SetDevice("cpu") // always there
		case "gymnasium":
			t.Setenv("LOUPE_PYTHON", Gymnasium(t))
		case "shared":
			if _, err := os.Stat("../shared"); err != nil {
				t.Skip("needs ../shared")
			}
		default:
			t.Skip("needs", m[1])
		}
	}
}
