package sae

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/envs/photo"
	"loupe/internal/parallel"
	"loupe/nn"
)

// ExplainActions sets what each feature of a policy or a classifier of images promotes: how much more
// likely an answer is with the feature than without it, over its own contexts.
func (v *Survey) ExplainActions(ctx context.Context, m *nn.Model) error {
	if t := m.Transformer(); t != nil && t.Labels == nil { // it has no head
		return nil
	}
	for _, p := range v.Profiles {
		if len(p.Contexts) > 0 {
			v.answer = answerIn(p.Contexts[0].State)
		}
	}
	return parallel.Try(ctx, len(v.Profiles), func(i int) error { return v.explainActions(ctx, m, v.Profiles[i]) })
}

func (v *Survey) explainActions(ctx context.Context, m *nn.Model, p *Profile) error {
	if len(p.Contexts) == 0 {
		return nil
	}
	var examples []Example
	for _, c := range p.Contexts {
		examples = append(examples, c.Example)
	}
	without, err := v.Hook(Ablation(p.Feature))
	if err != nil {
		return err
	}
	odds, _, err := actionOdds(ctx, m, examples, [][]nn.Hook{nil, {without}})
	if err != nil {
		return err
	}
	var effects []Effect
	for a := range odds[0].Cols {
		name := ActionName(examples[0].State, a)
		if t := m.Transformer(); t != nil {
			name = t.Labels[a]
		}
		at := slices.IndexFunc(effects, func(e Effect) bool { return e.Name == name })
		if at < 0 {
			at, effects = len(effects), append(effects, Effect{Name: name})
		}
		for i := range examples {
			effects[at].Value += (odds[0].At(i, a) - odds[1].At(i, a)) / float32(len(examples))
		}
	}
	const least = 0.005
	slices.SortStableFunc(effects, func(a, b Effect) int { return cmp.Compare(b.Value, a.Value) })
	p.Promotes = slices.DeleteFunc(slices.Clone(effects), func(e Effect) bool { return e.Value < least })
	p.Suppresses = slices.DeleteFunc(effects, func(e Effect) bool { return e.Value > -least })
	slices.Reverse(p.Suppresses)
	return nil
}

// ActionName is the same for the actions that make one move in a maze.
func ActionName(s envs.State, action int) string {
	if s.Game() == maze.Family {
		return envs.MoveOf(action).String()
	}
	return fmt.Sprint(answerIn(s), " ", action)
}

// answerIn is the word for what a network chooses in a state.
func answerIn(s envs.State) string {
	switch s.Game() {
	case maze.Family:
		return "move"
	case photo.Family:
		return "class"
	}
	return "action"
}
