package grid

// Sides gives the side of a game's world in each of Procgen's modes.
type Sides struct{ Easy, Hard, Memory int }

// Of needs a known mode. Exploration is hard.
func (s Sides) Of(mode string) int {
	switch mode {
	case "easy":
		return s.Easy
	case "memory":
		return s.Memory
	}
	return s.Hard
}

// Mode is the inverse of [Sides.Of].
func (s Sides) Mode(side int) string {
	switch side {
	case s.Easy:
		return "easy"
	case s.Memory:
		return "memory"
	}
	return "hard"
}
