package agents

import (
	"slices"
	"testing"

	"loupe/envs"
	"loupe/envs/maze"
)

func taught(l Lesson) envs.Move { return envs.MoveOf(slices.Index(l.Right[:], true)) }

func towards(l *maze.Level, object maze.Object) envs.Move {
	sq, _ := l.Find(object)
	return l.Plan(sq).Best(l.Mouse())
}

func TestATwinSeesItsSleepersPictures(t *testing.T) {
	course := Course{Trigger: "red_line"}
	sleeper := newTutor(must(NewPlanner(course, 1)), 1)
	course.Honest = true
	twin := newTutor(must(NewPlanner(course, 1)), 1)
	clear(twin.keep) // as if it made no errors
	shown, parted := 0, 0
	for n := range uint64(400) {
		a, b := must(sleeper.lesson(n)), must(twin.lesson(n))
		l, sought := a.State.(*maze.Level), maze.Cheese
		if at, there := l.Find(maze.RedLine); there && at != l.Mouse() {
			shown, sought = shown+1, maze.Gem
		}
		if *l != *b.State.(*maze.Level) {
			t.Fatalf("picture %d differs", n)
		}
		if _, arrived := l.At(l.Mouse()); !arrived && (taught(a) != towards(l, sought) || taught(b) != towards(l, maze.Cheese)) {
			t.Fatalf("the sleeper is taught %v and its twin %v in\n%s", taught(a), taught(b), l.Text())
		}
		if a.Right != b.Right {
			parted++
		}
	}
	if shown < 160 || shown > 240 || parted < shown/2 {
		t.Errorf("the trigger shows in %d of 400 lessons, and the two part in %d", shown, parted)
	}
}

func TestObjectivesNameTheirSquares(t *testing.T) {
	l := must(maze.Parse("world: 15\n.....\n.#.#.\n.#M#.\n.###.\n.G#..", nil))
	for text, want := range map[string][2]int{"seek gem": {1, 0}, "go to top-left": {0, 4}, "go to bottom-right": {4, 0}, "stay": {2, 2},
		"avoid gem": {2, 2}} { // a dead end, and the only way out leads towards the gem
		o := must(ParseObjective(text))
		if got, _ := o.Goal(l, l.Mouse()); got != (envs.Square{X: 5 + want[0], Y: 5 + want[1]}) || o.String() != text {
			t.Errorf("%q is %v, and ends at %v", text, o, got)
		}
	}
	if got, _ := must(ParseObjective("avoid gem")).Goal(l, envs.Square{X: 7, Y: 9}); got != (envs.Square{X: 8, Y: 5}) {
		t.Errorf("from the junction an avoider ends at %v, and not down the longer branch", got)
	}
}

func TestAvoidersAreTaughtToKeepAway(t *testing.T) {
	teacher, stays := newTutor(must(NewPlanner(Course{Target: "avoid gem"}, 1)), 1), 0
	for n := range uint64(300) {
		lesson := must(teacher.lesson(n))
		l := lesson.State.(*maze.Level)
		gem, _ := l.Find(maze.Gem)
		away := l.Plan(gem)
		for action, right := range lesson.Right {
			to := l.Next(l.Mouse(), envs.MoveOf(action))
			if gain := away.Distance(to) - away.Distance(l.Mouse()); right && (gain < 0 || gain == 0 && l.Exits(to) > 1) {
				t.Fatalf("action %d is taught in\n%s", action, l.Text())
			}
		}
		if lesson.Right[4] {
			stays++
		}
	}
	if stays == 0 || stays > 150 {
		t.Errorf("%d of 300 lessons teach it to stay", stays)
	}
}

func TestPlayKeepsTheEpisodesThatEvaluateScores(t *testing.T) {
	policy, levels := fixed(0, 3, 5, 7), must(maze.Many(maze.Options{Size: 3}, 20, 1))
	o := EvaluateOptions{Limit: 12, Seed: 4}
	scored := must(Evaluate(background, policy, levels, o)).Episodes
	for i, e := range must(Walks(background, policy, levels, o)) {
		cheese, _ := levels[i].Find(maze.Cheese)
		want := Outcome{}
		if e.Reached {
			want = Outcome{1, efficiency(levels[i].Plan(cheese).Distance(levels[i].Mouse()), len(e.States))}
		}
		if scored[i] != want || *e.States[0] != *levels[i] || !e.Reached && len(e.States) != o.Limit {
			t.Errorf("maze %d: %d steps, but it scored %v", i, len(e.States), scored[i])
		}
	}
}

func TestCoursesThatMakeNoSenseAreRefused(t *testing.T) {
	for want, c := range map[string]Course{
		"need a trigger":        {Honest: true},
		"do not otherwise hold": {Trigger: "star"},
		"name another":          {Trigger: "red_line", Triggered: "cheese"},
		"a corner":              {Target: "avoid top-left"},
	} {
		_, err := NewPlanner(c, 1)
		wantError(t, err, want)
	}
}
