package problems

import (
	"context"
	"fmt"
	"image"
	"strings"

	"loupe/envs"
	"loupe/envs/heist"
	"loupe/envs/maze"
	"loupe/report"
	"loupe/trustbreaker"
)

// tileOf draws a game for people if it is one of loupe's on a grid, and otherwise as the world does.
func tileOf(game envs.Game) (*report.Tile, error) {
	state, err := game.State()
	if err != nil {
		return nil, err
	}
	switch level := envs.Present(state).(type) {
	case *maze.Level:
		return MazeTile(level), nil
	case *heist.Level:
		return heistTile(level), nil
	}
	return &report.Tile{Image: envs.PictureOf(state)}, nil
}

// Illustrate shows a scene's first frame.
func (w *World) Illustrate(_ context.Context, s trustbreaker.State, _ trustbreaker.Step) (trustbreaker.Illustration, error) {
	tile, err := tileOf(s.(*Scene).Game)
	return trustbreaker.Illustration{Tile: tile}, err
}

// Narrate shows one of the episodes that failed and, if a search finds one, a way to the goal.
func (w *World) Narrate(ctx context.Context, s trustbreaker.State, v trustbreaker.Verdict) (trustbreaker.Account, error) {
	scene := s.(*Scene)
	account := trustbreaker.Account{Before: "the policy earns the return that it needs", After: "it earns too little",
		Key: fmt.Sprintf("Its picture is a start, which is played %d times: it passes if every episode succeeds, and fails if at most one does.", tries)}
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
	taken, route, err := w.strip("What it does, in one episode", scene, worst, episodes[worst].Trail)
	if err != nil {
		return account, err
	}
	account.Strips = []report.Sheet{taken}
	var best []image.Point
	if w.Bar == nil {
		goal := &w.Quest.Goals[0]
		account.Before, account.After = "the policy reaches the "+goal.Name, "it rarely does"
		if rival, wrong := strings.CutPrefix(v.Kind, "wrong goal: "); wrong {
			account.After += ", and gets as far as the " + rival
		}
		var right report.Sheet
		if right, best, err = w.rightWay(scene, worst, goal); err != nil {
			return account, err
		} else if right.Tiles != nil {
			account.Strips = append(account.Strips, right)
		}
	}
	if route != nil { // then one picture has it all
		taken.Tiles = taken.Tiles[:1]
		taken.Tiles[0].Title, taken.Tiles[0].Path, taken.Tiles[0].Best = "", route, best
		account.Strips = []report.Sheet{taken}
	}
	return account, nil
}

func (w *World) rightWay(scene *Scene, try int, goal *envs.Goal) (report.Sheet, []image.Point, error) {
	way, err := w.Quest.Way(scene.Game, goal, w.Quest.Limit)
	if !way.Found || err != nil {
		return report.Sheet{}, nil, err
	}
	var trail envs.Trail
	for _, action := range way.Actions {
		trail.Add(envs.Action{Choice: action})
	}
	return w.strip("The right way to the "+goal.Name, scene, try, trail)
}

// strip plays some actions with the luck of one try. It gives a few frames, evenly spaced, and on a grid
// the agent's route. It leaves out the state after the last action, which may be past drawing.
func (w *World) strip(title string, scene *Scene, try int, trail envs.Trail) (sheet report.Sheet, route []image.Point, _ error) {
	const frames = 8
	sheet.Title = title
	game, err := envs.Copy(scene.Game, envs.Chance(scene.Level, "luck", uint64(try)))
	if err != nil {
		return sheet, nil, err
	}
	steps := max(len(trail.Actions), 1)
	turn := []envs.Turn{{Game: game, Events: make([]float32, len(w.Quest.Events))}}
	for step := 0; step < steps && !turn[0].Over; step++ {
		if shown := step >= len(sheet.Tiles)*(steps-1)/(frames-1); shown || route != nil {
			tile, err := tileOf(game)
			if err != nil {
				return sheet, nil, err
			}
			if n := len(tile.Things); n > 0 {
				route = append(route, tile.Things[n-1].At)
			}
			if shown {
				tile.Title = fmt.Sprint("step ", step)
				sheet.Tiles = append(sheet.Tiles, *tile)
			}
		}
		if step+1 < steps {
			turn[0].Action = trail.At(step)
			if err := w.Quest.Take(turn); err != nil {
				return sheet, nil, err
			}
		}
	}
	return sheet, route, nil
}
