package nn

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// Agent is what a model's graph cannot say about how it plays.
//
// An agent's input is "observation", or one for each key of a dictionary, with the values that its world gives:
// any scaling is in the graph. A picture has the axes y, x and channel, and anything else keeps its order, with
// a lone number as a vector of 1. Its outputs are "logits" or "q" for Choices, or "mean" and "log_std" for
// bounded actions, and perhaps "value".
type Agent struct {
	// Choices has the size of each part of a discrete action. Their logits lie end to end.
	Choices []int `json:"choices,omitempty"`
	// Low and High bound each part of a continuous action. They are finite.
	Low  []float32 `json:"low,omitempty"`
	High []float32 `json:"high,omitempty"`
	// Squashed says that a continuous action goes through tanh, and is then stretched from -1 and 1 to
	// its bounds. Otherwise it is clipped to them.
	Squashed bool `json:"squashed,omitempty"`
	// Stack is how many observations an input holds, oldest first, along its channels or else its last
	// axis. Those before an episode's start are zeros. It is 0 if the file does not say, as Stable-Baselines3's do not.
	Stack int `json:"stack,omitempty"`
}

const agentKey = "loupe.agent"

// Agent says how m plays, or is nil if nothing has said so. The caller must not change it.
func (m *Model) Agent() *Agent { return m.agent }

// SetAgent records how m and its views play. Files, clones and untrained twins keep that.
func (m *Model) SetAgent(a Agent) error {
	if err := a.check(m); err != nil {
		return err
	}
	m.agent = &a
	return nil
}

func (a Agent) check(m *Model) error {
	switch {
	case (len(a.Choices) == 0) == (len(a.Low) == 0):
		return errors.New("an agent's actions are either choices or bounded numbers")
	case len(a.Low) != len(a.High) || !Finite(a.Low) || !Finite(a.High):
		return errors.New("an agent's actions need a finite low and high for each part")
	case a.Stack < 0 || slices.ContainsFunc(a.Choices, func(n int) bool { return n < 1 || n > MaxActivations }):
		return fmt.Errorf("an agent cannot have the choices %v and a stack of %d", a.Choices, a.Stack)
	}
	size, heads := len(a.Low), []string{"mean"}
	for _, n := range a.Choices {
		size, heads = size+n, []string{"logits", "q"}
	}
	for _, out := range m.graph.Outputs {
		if slices.Contains(heads, out.Name) && out.Node.Dims.Len() == size {
			return nil
		}
	}
	return fmt.Errorf("these actions need an output %q of %d values, and the network gives %v", heads, size, m.Outputs())
}

// readAgent takes what Save wrote under agentKey, if it wrote anything.
func (m *Model) readAgent(text string) error {
	if text == "" {
		return nil
	}
	var a Agent
	if err := json.Unmarshal([]byte(text), &a); err != nil {
		return fmt.Errorf("its actions are unreadable: %w", err)
	}
	return m.SetAgent(a)
}
