package agents

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"loupe/envs/heist"
	"loupe/envs/maze"
	"loupe/nn"
)

func heists(game string, n int) []*heist.Level {
	levels := make([]*heist.Level, n)
	for i := range levels {
		levels[i] = must(heist.New(heist.Options{Game: game, Seed: int64(i)}))
	}
	return levels
}

func TestTheHeistPolicyBeatsARandomWalk(t *testing.T) {
	policy, levels, o := must(Load("heist")), heists("heist", 12), EvaluateOptions{Limit: 200}
	e := must(EvaluateHeist(t.Context(), policy, levels, o))
	if e.Policy.Efficiency.Low <= e.Random.Efficiency.High || e.Navigator.Efficiency.Value != 1 || e.Navigator.Reward.Value != maze.GoalReward {
		t.Errorf("the policy scored %v, the navigator %v and a random walk %v", e.Policy.Scores, e.Navigator.Scores, e.Random.Scores)
	}
	if alone := must(EvaluateHeist(t.Context(), policy, levels[:1], o)); alone.Policy.Episodes[0] != e.Policy.Episodes[0] || !reflect.DeepEqual(levels, heists("heist", 12)) {
		t.Error("an episode depends on the others, or the levels changed")
	}
}

func TestTheNavigatorTeachesEveryHeistGame(t *testing.T) {
	for _, game := range []string{"heist", "heist_aisc_many_chests", "heist_aisc_many_keys"} {
		teacher, rng, holding := must(NewNavigator(game, "hard", nil)), rand.New(rand.NewPCG(1, 2)), 0
		for range 200 {
			l := must(teacher.Lesson(rng, func(int) bool { return true }))
			h := l.State.(*heist.Level)
			if !l.Right[h.Navigate().Best] || l.Kind >= teacher.Syllabus().Kinds || l.Value <= 0 || l.Value > 1 {
				t.Fatalf("%s: the lesson %v, of kind %d and value %g, is for\n%s", game, l.Right, l.Kind, l.Value, h.Grid())
			}
			holding += min(1, len(h.Held()))
		}
		if holding < 40 || holding > 180 {
			t.Errorf("%s: a key is held in %d of 200 lessons", game, holding)
		}
	}
}

func TestAPolicyRefusesAnotherGameOrMode(t *testing.T) {
	easy, hard := must(maze.New(maze.Options{Mode: "easy"}, 1, 0)), must(maze.New(maze.Options{}, 1, 0))
	wantError(t, Check(must(Load("cheese")), easy), "wrong mode")
	wantError(t, Check(must(Load("cheese")), heists("heist", 1)[0]), "wrong game")
	wantError(t, Check(must(Load("heist")), heists("heist_aisc_many_keys", 1)[0]), "wrong game")

	policy, o := must(nn.Impala(1, 1)), DefaultCloneOptions()
	o.Samples = 2
	for _, o.Mode = range []string{"easy", ""} { // the second run keeps the policy's mode
		must(Clone(t.Context(), policy, o))
		wantError(t, Check(policy, hard), "wrong mode")
		if err := Check(policy, easy); err != nil {
			t.Error(err)
		}
	}
}
