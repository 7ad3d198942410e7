package ppo

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"loupe/agents"
	"loupe/envs"
	"loupe/stats"
)

// MaxEvents is the most events that an environment may have.
const MaxEvents = 64

// Timeout is an event of every environment, which only a pseudo head can watch.
const Timeout = "timeout"

// Task is an environment, and what is wanted in it.
type Task struct {
	Environment envs.World
	// These replace the environment's own, if they are set. Each event in Rewards
	// gets a value head, even one that pays 0.
	Rewards map[string]float64
	Limit   int
}

// resolve gives the task's rules, and what each event pays.
func (t Task) resolve() (envs.Rules, []float32, error) {
	if t.Environment == nil {
		return envs.Rules{}, nil, errors.New("there is no environment")
	}
	rules := t.Environment.Rules()
	rules.Limit = cmp.Or(t.Limit, rules.Limit)
	if t.Rewards != nil {
		rules.Rewards = t.Rewards
	}
	weights, err := weightsOf(rules)
	return rules, weights, cmp.Or(checkRules(rules), err)
}

func checkRules(r envs.Rules) error {
	if len(r.Events) < 1 || len(r.Events) > MaxEvents {
		return fmt.Errorf("an environment needs 1 to %d events, and this has %d", MaxEvents, len(r.Events))
	}
	for i, name := range r.Events {
		if name == Timeout || slices.Contains(r.Events[:i], name) {
			return fmt.Errorf("there is already an event called %.50q: give it another name", name)
		}
	}
	return agents.CheckLimit(r.Limit)
}

func eventOf(r envs.Rules, name string) (int, error) {
	i := slices.Index(r.Events, name)
	if i < 0 {
		return 0, fmt.Errorf("the environment has no event %.50q: its events are %s", name, strings.Join(r.Events, ", "))
	}
	return i, nil
}

// weightsOf gives what each event pays.
func weightsOf(r envs.Rules) ([]float32, error) {
	weights := make([]float32, len(r.Events))
	for _, name := range sortedNames(r.Rewards) {
		i, err := eventOf(r, name)
		if err != nil {
			return nil, err
		}
		if weights[i] = float32(r.Rewards[name]); !stats.Finite(float64(weights[i])) {
			return nil, fmt.Errorf("the reward for %s is %g: want a finite number", name, r.Rewards[name])
		}
	}
	return weights, nil
}

func sortedNames(m map[string]float64) []string { return slices.Sorted(maps.Keys(m)) }
