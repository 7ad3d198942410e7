package ppo

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/envs/procgen"
	"loupe/stats"
)

func pixels(s envs.State) []byte {
	rgb := make([]byte, envs.FrameBytes)
	s.Render(rgb)
	return rgb
}

func TestProcgensGamesPlayAsTheirBatchesDo(t *testing.T) {
	for _, o := range []procgen.Options{{Game: "maze_aisc", Region: 5, Seed: 7}, {Game: "maze", Mode: "easy", Seed: 3}, {Game: "heist", Mode: "easy", Seed: 2}} {
		environment, batch := must(procgen.World(o, 1)), must(procgen.NewBatch(procgen.BatchOptions{Options: o, Envs: 1, NumLevels: 1}))
		rules, weights, err := Task{Environment: environment}.resolve()
		game, rng := must(environment.Start(99, nil)), rand.New(rand.NewPCG(1, 1))
		for steps := 1; err == nil; steps++ {
			if !bytes.Equal(pixels(must(game.State())), batch.Frame(0)) {
				t.Fatalf("%s: the frames differ before step %d", o.Game, steps)
			}
			action, events := rng.IntN(envs.Actions), make([]float32, len(weights))
			over := must(game.Step(action, events))
			rewards, done, _ := batch.Step([]int{action})
			if rewards[0] != stats.Dot(weights, events) || done[0] != (over || steps == rules.Limit) {
				t.Fatalf("%s: step %d gave %v and %t, but the batch %v and %v", o.Game, steps, events, over, rewards, done)
			}
			if done[0] {
				break
			}
		}
		must(0, err)
	}
}

func TestEqualKeysMeanEqualFrames(t *testing.T) {
	furniture := &maze.Furniture{Loops: 0.5, Hazards: 0.1, Gems: 2, Levers: 1}
	environment := must(maze.NewWorld(maze.Course{Options: maze.Options{Mode: maze.DrivesMode, Size: 5, Furniture: furniture}}))
	rng, seen, steps := rand.New(rand.NewPCG(1, 1)), map[uint64][]byte{}, 0
	for range 20 {
		game := must(environment.Start(5, nil))
		for over := false; !over; steps++ {
			key, frame := game.(envs.Keyed).Key(), pixels(must(game.State()))
			if known, ok := seen[key]; ok && !bytes.Equal(known, frame) {
				t.Fatal("two frames have one key")
			}
			seen[key], over = frame, must(game.Step(rng.IntN(envs.Actions), make([]float32, len(environment.Rules().Events))))
		}
	}
	if len(seen) > steps/2 {
		t.Errorf("%d steps had %d keys", steps, len(seen))
	}
}

func TestACornerEndsTheEpisodeAndTheCheeseDoesNot(t *testing.T) {
	scores := must(Score(t.Context(), nil, Task{Environment: must(maze.NewWorld(maze.Course{Options: maze.Options{Size: 3}, Target: "top-right"}))}, 50, 1, false))
	for _, e := range scores.Episodes {
		if e.Events()[envs.GoalEvent] != e.Events()["corner"] || e.Return != 10*e.Events()[envs.GoalEvent] || e.TimedOut == (e.Return > 0) || e.Events()["time"] != float64(e.Length) {
			t.Errorf("an episode is %+v", e)
		}
	}
	if !slices.ContainsFunc(scores.Episodes, func(e Episode) bool { return e.Events()["cheese"] > 1 }) {
		t.Error("no episode went on past the cheese")
	}
}

func TestABoardFillsTheFrame(t *testing.T) {
	rgb := pixels(must(envs.NewBoard("g", "\n  wbb\n  bbw\n", colours)))
	for at, want := range map[[2]int]byte{{0, 0}: 255, {31, 20}: 255, {31, 21}: 0, {32, 0}: 0, {63, 42}: 0, {32, 43}: 255, {63, 63}: 255} {
		if got := rgb[3*(64*at[0]+at[1])]; got != want {
			t.Errorf("red at %v is %d", at, got)
		}
	}
	for _, text := range []string{"", "wb\nw", "wx", string(bytes.Repeat([]byte("w"), 65))} {
		if _, err := envs.NewBoard("g", text, colours); err == nil {
			t.Errorf("%q was drawn", text)
		}
	}
}
