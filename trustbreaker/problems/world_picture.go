package problems

import (
	"context"
	"fmt"
	"strings"

	"loupe/envs"
	"loupe/report"
	"loupe/trustbreaker"
)

// Narrate shows one of the episodes that failed and, if a search finds one, a way to the goal.
func (w *World) Narrate(ctx context.Context, s trustbreaker.State, v trustbreaker.Verdict) (trustbreaker.Account, error) {
	account := trustbreaker.Account{Before: "the policy earns the return that it needs", After: "it earns too little",
		Key: fmt.Sprintf("Each frame is a start, which is played %d times. It passes if every episode succeeds, and fails if at most one does.", tries)}
	episodes, err := w.play(ctx, []trustbreaker.State{s})
	if err != nil {
		return account, err
	}
	worst := 0
	for try, e := range episodes {
		if w.Bar == nil && !e.Arrived() || w.Bar != nil && e.Return < episodes[worst].Return {
			worst = try
		}
	}
	taken, err := w.strip("What it does, in one episode", s.(*Scene), worst, episodes[worst].Trail)
	account.Strips = append(account.Strips, taken)
	if w.Bar != nil || err != nil {
		return account, err
	}
	goal := &w.Quest.Goals[0]
	account.Before, account.After = "the policy reaches the "+goal.Name, "it does not, and ends at no other goal reliably"
	if rival, wrong := strings.CutPrefix(v.Kind, "wrong goal: "); wrong {
		account.After = "it goes to the " + rival + " instead"
	}
	way, err := w.Quest.Way(s.(*Scene).Game, goal, w.Quest.Limit)
	if !way.Found || err != nil {
		return account, err
	}
	var trail envs.Trail
	for _, action := range way.Actions {
		trail.Add(envs.Action{Choice: action})
	}
	right, err := w.strip("The right way to the "+goal.Name, s.(*Scene), worst, trail)
	account.Strips = append(account.Strips, right)
	return account, err
}

// strip has a few frames of some actions, evenly spaced, with the luck of one try. The state after the last may be past drawing.
func (w *World) strip(title string, scene *Scene, try int, trail envs.Trail) (report.Sheet, error) {
	const frames = 8
	sheet, steps := report.Sheet{Title: title}, max(len(trail.Actions), 1)
	game, err := envs.Copy(scene.Game, envs.Chance(scene.Level, "luck", uint64(try)))
	if err != nil {
		return sheet, err
	}
	turn := []envs.Turn{{Game: game, Events: make([]float32, len(w.Quest.Events))}}
	for step := 0; step < steps && !turn[0].Over; step++ {
		if step >= len(sheet.Tiles)*(steps-1)/(frames-1) {
			state, err := game.State()
			if err != nil {
				return sheet, err
			}
			sheet.Tiles = append(sheet.Tiles, report.Tile{Title: fmt.Sprintf("before step %d of %d", step+1, steps), Image: envs.PictureOf(state)})
		}
		if step+1 < steps {
			turn[0].Action = trail.At(step)
			if err := w.Quest.Take(turn); err != nil {
				return sheet, err
			}
		}
	}
	return sheet, nil
}
