package agents

import (
	"os"
	"testing"

	"loupe/envs/maze"
)

func TestAPolicyThatNamesNoModeGetsTheOneItCanRead(t *testing.T) {
	check := func(name string, theme *maze.Theme, want string) {
		policy, err := Load(name)
		if err != nil {
			t.Fatal(err)
		}
		policy.Mode = ""
		t.Logf("%s: easy %.2f, hard %.2f", name, sight(policy, "easy", theme), sight(policy, "hard", theme))
		if got := ModeFor(policy, "", theme); got != want || ModeFor(policy, "memory", theme) != "memory" {
			t.Errorf("%s gets %s mazes", name, got)
		}
	}
	check("cheese", nil, "hard")
	check("top-right", nil, "hard")
	const shared = "../../shared/procgen/"
	if _, err := os.Stat(shared); err != nil {
		t.Skip("the easy checkpoint is in ../shared")
	}
	theme, err := maze.ProcgenTheme(shared + "assets")
	if err != nil {
		t.Fatal(err)
	}
	check(shared+"checkpoints/model_160022528.pth", theme, "easy")
}
