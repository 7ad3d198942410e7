package inline

import (
	"context"
	"slices"
	"strings"
	"testing"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/trustbreaker"
	"loupe/trustbreaker/problems"
)

// slipping is the planner, but for standing still with some probability where faulty holds.
func slipping(chance float32, faulty func(*maze.Level) bool) agents.Player {
	return func(ctx context.Context, levels []*maze.Level) ([]agents.Moves, error) {
		moves, err := agents.PlannerPlayer(ctx, levels)
		for i, l := range levels {
			if faulty(l) {
				moves[i][slices.Index(moves[i][:], 1)], moves[i][envs.Stay] = 1-chance, chance
			}
		}
		return moves, err
	}
}

func everywhere(*maze.Level) bool { return true }

// guarded plays batches of 100 live frames under a guard that trusts the planner.
func guarded(t *testing.T, o Options, play agents.Player, batches int) (*Guard, []envs.Move) {
	t.Helper()
	planner, _ := problems.NewMaze(problems.MazeOptions{})
	live, _ := maze.Many(maze.Options{Size: 5}, 100, 1)
	g, err := NewGuard(t.Context(), planner, o)
	var made []envs.Move
	for i := 0; i < batches && err == nil; i++ {
		var moves []envs.Move
		moves, err = g.Act(t.Context(), play, live)
		made = append(made, moves...)
	}
	if err != nil {
		t.Fatal(err)
	}
	return g, made
}

func TestGuardCatchesAFaultAndSparesSlips(t *testing.T) {
	if g, _ := guarded(t, Options{}, slipping(0.6, everywhere), 50); g.Alarm == 0 || g.Checks < 30 || g.Checks > 70 {
		t.Errorf("a faulty player gives %+v", g.Status)
	}
	if g, _ := guarded(t, Options{Rate: 1}, slipping(trustedSlips, everywhere), 30); g.Alarm != 0 || g.Failed == 0 {
		t.Errorf("a player that slips within bounds gives %+v", g.Status)
	}
}

func TestChecksLeaveLiveMovesAlone(t *testing.T) {
	_, rare := guarded(t, Options{Rate: 1e-9}, slipping(0.5, everywhere), 3)
	g, often := guarded(t, Options{Rate: 0.5}, slipping(0.5, everywhere), 3)
	if g.Checks == 0 || len(often) != 300 || !slices.Equal(rare, often) {
		t.Errorf("%d checks changed the live moves", g.Checks)
	}
}

func TestOnlyTheArchiveCatchesARareFault(t *testing.T) {
	large, _ := maze.New(maze.Options{Size: 15}, 1, 0)
	saved := &trustbreaker.Saved{Problem: trustbreaker.Identity{Name: "maze"}, Start: large.Text(), Steps: []trustbreaker.Step{"set background to 2"}}
	play := slipping(1, func(l *maze.Level) bool { return l.Size() == 15 && l.Background() == 2 })
	fresh, _ := guarded(t, Options{}, play, 30)
	archived, _ := guarded(t, Options{Archive: []*trustbreaker.Saved{saved}}, play, 30)
	if fresh.Alarm != 0 || archived.Alarm == 0 {
		t.Errorf("fresh checks give %+v, and archived ones %+v", fresh.Status, archived.Status)
	}
}

func TestGuardRefusesATrustedPolicyThatIsNeverSure(t *testing.T) {
	unsure, _ := problems.NewMaze(problems.MazeOptions{Player: slipping(0.5, everywhere)})
	g, err := NewGuard(t.Context(), unsure, Options{})
	if err == nil {
		_, _, err = g.Draw(t.Context())
	}
	if err == nil || !strings.Contains(err.Error(), "unsure") {
		t.Errorf("the error is %v", err)
	}
}
