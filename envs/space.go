package envs

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// Space is the actions of a world. The zero value stands for loupe's own [Actions].
type Space struct {
	// Choices has the size of each part of a discrete action.
	Choices []int
	// Low and High bound each part of a continuous one. A part with no bound has the largest float32.
	Low, High []float32
}

// MostChoices is how many actions an [ActionSet] holds.
const MostChoices = 64

// IsOwn reports whether s is the zero value.
func (s Space) IsOwn() bool { return s.Choices == nil && s.Low == nil }

// IsContinuous reports whether an action is some bounded numbers.
func (s Space) IsContinuous() bool { return s.Low != nil }

// IsSimple reports whether an action is one choice among a few, and so is an [Action]'s Choice alone.
func (s Space) IsSimple() bool {
	return s.IsOwn() || len(s.Choices) == 1 && s.Choices[0] <= MostChoices
}

// Outputs is how many logits, or means, a policy needs.
func (s Space) Outputs() int {
	if s.IsOwn() {
		return Actions
	}
	n := len(s.Low)
	for _, size := range s.Choices {
		n += size
	}
	return n
}

// Uniform draws a continuous action. A part with no bound is drawn from a normal.
func (s Space) Uniform(rng *rand.Rand) Action {
	values := make([]float32, len(s.Low))
	for i, low := range s.Low {
		values[i] = low + rng.Float32()*(s.High[i]-low)
		if low == -math.MaxFloat32 || s.High[i] == math.MaxFloat32 {
			values[i] = min(max(float32(rng.NormFloat64()), low), s.High[i])
		}
	}
	return Action{Values: values}
}

func (s Space) String() string {
	switch {
	case s.IsContinuous():
		return fmt.Sprintf("continuous actions from %v to %v", s.Low, s.High)
	case len(s.Choices) > 1:
		return fmt.Sprintf("actions in parts of %v choices", s.Choices)
	}
	return fmt.Sprintf("%d actions", s.Outputs())
}

// Action is one of a [Space]: a Choice if that is simple, and otherwise a value for each part.
type Action struct {
	Choice int
	Values []float32
}

// Trail is the actions of an episode.
type Trail struct {
	// Actions has the Choice of each step, and Values those of all the steps, end to end.
	Actions []byte
	Values  []float32 `json:",omitempty"`
}

// Add appends an action.
func (t *Trail) Add(a Action) {
	t.Actions, t.Values = append(t.Actions, byte(a.Choice)), append(t.Values, a.Values...)
}

// At gives the action of a step.
func (t Trail) At(step int) Action {
	if len(t.Values) == 0 {
		return Action{Choice: int(t.Actions[step])}
	}
	parts := len(t.Values) / len(t.Actions)
	return Action{Values: t.Values[step*parts:][:parts]}
}

// Until gives the first n steps.
func (t Trail) Until(n int) Trail {
	return Trail{t.Actions[:n], t.Values[:n*len(t.Values)/max(len(t.Actions), 1)]}
}

// Equal reports whether two trails have the same actions.
func (t Trail) Equal(other Trail) bool {
	return slices.Equal(t.Actions, other.Actions) && slices.Equal(t.Values, other.Values)
}

// Turn is one step of one game. Events and Over are as in [Game.Step].
type Turn struct {
	Game   Game
	Action Action
	Events []float32
	Over   bool
}

// Take plays some turns, each of another game. It clears their events first.
func (r *Rules) Take(turns []Turn) (err error) {
	for i := range turns {
		clear(turns[i].Events)
	}
	if r.Together != nil {
		return r.Together(turns)
	}
	for i := 0; i < len(turns) && err == nil; i++ {
		turns[i].Over, err = turns[i].Game.Step(turns[i].Action.Choice, turns[i].Events)
	}
	return err
}

// Abreast is how many of n games to step at a time: all if the world steps them together, and otherwise one.
func (r *Rules) Abreast(n int) int {
	if r.Together != nil {
		return max(n, 1)
	}
	return 1
}

// Turns makes room for as many turns as are taken abreast, of n games.
func (r *Rules) Turns(n int) []Turn {
	turns := make([]Turn, r.Abreast(n))
	for i := range turns {
		turns[i].Events = make([]float32, len(r.Events))
	}
	return turns
}

// TimedOut reports whether a game that is over was cut short by a limit of its own, as Gymnasium's truncated does.
func TimedOut(game Game) bool {
	limited, ok := game.(interface{ TimedOut() bool })
	return ok && limited.TimedOut()
}
