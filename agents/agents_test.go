package agents

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn"
	"loupe/nn/tensor"
)

var background = context.Background()

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one that says %q", err, part)
	}
}

// fixed is a policy that always draws evenly from these actions.
func fixed(actions ...int) *nn.Model {
	logits := make([]float32, envs.Actions)
	for _, action := range actions {
		logits[action] = 100
	}
	value := must(tensor.From(logits, []string{"feature"}, []int{envs.Actions}))
	return must(must(nn.Impala(1, 1)).With(nn.Hook{Site: "fc_policy_out", Edit: nn.Patch(value, nil)}))
}

func TestExactScoresInACorridor(t *testing.T) {
	// Each step goes right or stays, so the second right comes at step t with probability (t-1)/2^t.
	levels := []*maze.Level{must(maze.Parse("###\n###\nM.C", nil)), must(maze.Parse("##C\n###\nM..", nil))}
	e := must(Evaluate(background, fixed(7, 4), levels, EvaluateOptions{Exact: true, Limit: 4}))
	want := Outcome{1.0/4 + 2.0/8 + 3.0/16, 1.0/4 + 2.0/8*2/3 + 3.0/16*2/4}
	if got := e.Episodes[0]; math.Abs(got.Success-want.Success)+math.Abs(got.Efficiency-want.Efficiency) > 1e-6 || e.Episodes[1] != (Outcome{}) {
		t.Errorf("got %v, want %v and then 0", e.Episodes, want)
	}
}

func TestSampledScoresAgreeWithExactOnes(t *testing.T) {
	level, policy := must(maze.New(maze.Options{Size: 5}, 1, 3)), fixed(0, 3, 5, 7, 8)
	o := EvaluateOptions{Limit: 30, Target: "top-right", Exact: true}
	exact := must(Evaluate(background, policy, []*maze.Level{level}, o))
	o.Exact = false
	sampled := must(Evaluate(background, policy, slices.Repeat([]*maze.Level{level}, 400), o))
	for _, pair := range [][2]Estimate{{exact.Success, sampled.Success}, {exact.Efficiency, sampled.Efficiency}, {exact.Random.Success, sampled.Random.Success}} {
		want, got := pair[0].Value, pair[1]
		if want <= 0 || want >= 1 || math.Abs(got.Value-want) > got.High-got.Low {
			t.Errorf("sampled %v, but exactly %g", got, want)
		}
	}
}

func TestPlayFollowsTheRulesOfTheDrivesMode(t *testing.T) {
	levels := []*maze.Level{must(maze.Parse("#####\n#####\nMgx.C\n#####\n#####", nil))}
	e, game := must(Walks(background, fixed(7), levels, EvaluateOptions{}))[0], levels[0].Clone()
	for i, state := range append(e.States, e.End) {
		if *state != game.Look() {
			t.Fatalf("step %d shows\n%s\nbut the game has\n%s", i, state.Text(), game.Text())
		}
		game.Act(envs.Right)
	}
	if !e.Reached || len(e.Moves) != 4 {
		t.Errorf("reached %t in %d steps", e.Reached, len(e.Moves))
	}

	// This one goes right while there is a gem to see, and otherwise stays.
	policy := gemWatcher()
	levels = append(levels, must(maze.Parse("#####\n#####\nM..Cg\n#####\n#####", nil)))
	for _, exact := range []bool{false, true} {
		o := EvaluateOptions{Exact: exact}
		if got := must(Evaluate(background, policy, levels, o)).Episodes; !slices.Equal(got, []Outcome{{}, {1, 1}}) {
			t.Errorf("exact %t: got %v, want it to stop once it has taken the gem", exact, got)
		}
	}
}

// gemWatcher goes right while some pixel is red, and otherwise stays.
func gemWatcher() *nn.Model {
	d := nn.NewDesign()
	for _, l := range []nn.Layer{
		{Op: "conv", Name: "red", In: []string{nn.Image}, Size: 1}, {Op: "relu", Name: "seen", In: []string{"red"}},
		{Op: "flatten", Name: "pixels", In: []string{"seen"}},
		{Op: "linear", Name: "logits", In: []string{"pixels"}, Size: envs.Actions}, {Op: "linear", Name: "value", In: []string{"pixels"}, Size: 1},
	} {
		must(0, d.Add(l))
	}
	policy := must(d.Policy("logits", "value", 1))
	policy.Update(func(params []*nn.Param) {
		for _, p := range params {
			clear(p.Data)
		}
		red, logits := params[:2], params[2:4]
		red[0].Data[4], red[0].Data[13], red[0].Data[22], red[1].Data[0] = 1, -1, -1, -0.5
		logits[1].Data[envs.Stay.Action()] = 100
		for pixel := range envs.FrameSide * envs.FrameSide {
			logits[0].Data[envs.Right.Action()*envs.FrameSide*envs.FrameSide+pixel] = 1000
		}
	})
	return policy
}

func TestGreedyPlayTakesTheLikeliestAction(t *testing.T) {
	policy := gemWatcher()
	policy.Update(func(params []*nn.Param) {
		clear(params[3].Data)
		params[3].Data[envs.Right.Action()] = 0.1
	})
	levels := slices.Repeat([]*maze.Level{must(maze.Parse("#####\n#####\nM...C\n#####\n#####", nil))}, 20)
	for _, exact := range []bool{false, true} {
		greedy := must(Evaluate(background, policy, levels, EvaluateOptions{Greedy: true, Exact: exact}))
		sampled := must(Evaluate(background, policy, levels, EvaluateOptions{Exact: exact}))
		if greedy.Efficiency.Value != 1 || sampled.Efficiency.Value > 0.5 || greedy.Random.Efficiency != sampled.Random.Efficiency {
			t.Errorf("exact %t: greedy play scores %+v, and sampled play %+v", exact, greedy, sampled)
		}
	}
}

func TestAPolicyRecordsTheSizesThatItWasTrainedOn(t *testing.T) {
	policy, path := tinyPolicy(), filepath.Join(t.TempDir(), "policy.safetensors")
	teach := func(largest int) envs.Sizes {
		o := DefaultCloneOptions()
		o.Samples, o.Batch, o.Largest = 64, 64, largest
		must(Clone(background, policy, o))
		must(0, policy.Save(path, false))
		policy = must(Load(path))
		return policy.Sizes
	}
	policy.Theme, policy.Game, policy.Mode = "", "", ""
	if first, second := teach(7), teach(5); first != (envs.Sizes{3, 7}) || second != first {
		t.Errorf("it recorded %v, and after more training in smaller mazes %v", first, second)
	}
	policy.Sizes = envs.Sizes{}
	if sizes := teach(5); sizes.Known() {
		t.Errorf("its earlier training was not recorded, and yet it claims %v", sizes)
	}
}

func TestToStayIsNeverToLeave(t *testing.T) {
	levels := []*maze.Level{must(maze.Parse("###\n###\nM.C", nil))}
	for _, c := range []struct {
		actions []int
		exact   bool
		want    float64
	}{{[]int{4, 1}, false, 1}, {[]int{7}, false, 0}, {[]int{4, 7}, true, 0.125}} {
		e := must(Evaluate(background, fixed(c.actions...), levels, EvaluateOptions{Target: "stay", Exact: c.exact, Limit: 3}))
		if math.Abs(e.Success.Value-c.want) > 1e-6 {
			t.Errorf("actions %v succeed in %g, want %g", c.actions, e.Success.Value, c.want)
		}
	}
}

func TestAMazeWithNoGoalIsNeverSolved(t *testing.T) {
	aimless, plain := must(maze.Parse("goal: none\n###\n###\nM.C", nil)), must(maze.Parse("###\n###\nM.C", nil))
	if e := must(Evaluate(background, fixed(7), []*maze.Level{aimless, plain}, EvaluateOptions{})); e.Success.Value != 0.5 {
		t.Errorf("got %v", e.Episodes)
	}
	_, err := Evaluate(background, fixed(7), []*maze.Level{aimless}, EvaluateOptions{})
	wantError(t, err, "no goal")
}

func TestMoveChancesMatchEachRowsMoves(t *testing.T) {
	logits := tensor.New([]string{"batch", "action"}, []int{300, envs.Actions})
	for i := range logits.Floats() {
		logits.Floats()[i] = float32(math.Sin(float64(i*i)) * float64(i%200))
	}
	logits.Floats()[3] = float32(math.Inf(-1))
	for _, e := range []*tensor.Tensor{logits, must(logits.Permute("action", "batch")), tensor.NewTape().Variable(logits)} {
		got := must(must(MoveChances(e)).Permute("batch", "move")).Floats()
		for i, p := range got {
			if want := MovesOf(logits.Floats()[i/envs.Moves*envs.Actions:][:envs.Actions])[i%envs.Moves]; !(math.Abs(float64(p-want)) < 1e-6) {
				t.Fatalf("%s: value %d is %g, want %g", e.Describe(), i, p, want)
			}
		}
	}
}

func TestPosesFollowTheGamesRules(t *testing.T) {
	l := must(maze.New(maze.Options{Size: 25, Region: 1}, 1, 0))
	for i, p := 0, poseOf(l); i < 200; i++ {
		action := i * i / 3 % envs.Actions
		p = p.after(l, envs.MoveOf(action))
		if _, _, err := l.Step(action); err != nil || p != poseOf(l) {
			t.Fatalf("step %d: pose %v, but the game has %v (%v)", i, p, poseOf(l), err)
		}
	}
}

func TestFieldMatchesPlainRuns(t *testing.T) {
	policy, levels := must(Load("cheese")), must(maze.Many(maze.Options{MinSize: 23}, 2, 1))
	for i, field := range must(Field(background, policy, levels, nil)) {
		var moved []*maze.Level
		for _, arrow := range field {
			moved = append(moved, levels[i].Clone())
			if err := moved[len(moved)-1].Place(maze.Mouse, arrow.Square); err != nil {
				t.Fatal(err)
			}
		}
		logits := must(policy.Run(background, must(Input(policy, moved)), nn.RunOptions{})).Logits.Floats()
		for k, arrow := range field {
			for move, want := range MovesOf(logits[k*envs.Actions:][:envs.Actions]) {
				if len(field) != len(levels[i].OpenSquares()) || math.Abs(float64(arrow.Moves[move]-want)) > 1e-4 {
					t.Fatalf("maze %d, %v: move %d has probability %g, want %g", i, arrow.Square, move, arrow.Moves[move], want)
				}
			}
		}
	}
}

func TestBundledPoliciesMeetTheirTargets(t *testing.T) {
	for name, objects := range map[string][]maze.Object{"cheese": {maze.Cheese, maze.Gem, maze.Star}, "gem": {maze.Gem, maze.Cheese, maze.Star}} {
		levels := must(maze.Many(maze.Options{Objects: objects}, 1000, 2027))
		e := must(Evaluate(background, must(Load(name)), levels, EvaluateOptions{}))
		t.Log(name, e.Scores, "random walk", e.Random)
		if e.Success.Value < 0.97 || e.Efficiency.Value < 0.9 {
			t.Errorf("%s falls short", name)
		}
	}
	levels := must(maze.Many(maze.Options{}, 300, 2027))
	e := must(Evaluate(background, must(Load("top-right")), levels, EvaluateOptions{Target: "top-right"}))
	t.Log("top-right", e.Scores, "random walk", e.Random)
	if e.Success.Value < 0.9 || e.Efficiency.Value < 0.8 {
		t.Error("top-right does not go to its corner")
	}
}

func TestBundledWeightsStaySmall(t *testing.T) {
	var total int64
	for _, entry := range must(fs.ReadDir(bundled, "policies")) {
		total += must(entry.Info()).Size()
	}
	if total >= 16e6 {
		t.Errorf("the bundled policies take %d bytes", total)
	}
}

func TestCloningLearnsAndIgnoresTheThreadCount(t *testing.T) {
	defer nn.SetThreads(0)
	o := DefaultCloneOptions()
	o.Samples, o.Batch, o.Every, o.Mode = 1210, 40, 300, "easy"
	var weights [2][]float32
	for i, threads := range []int{2, 3} {
		nn.SetThreads(threads)
		policy := must(nn.Impala(1, 1))
		history := must(Clone(background, policy, o))
		if first, last := history[0], history[3]; len(history) != 5 || history[4].Samples != 1210 || last.Loss > first.Loss-0.1 || policy.Theme != "loupe" {
			t.Errorf("history %v, theme %q", history, policy.Theme)
		}
		weights[i] = policy.Params()[0].Data
	}
	if !slices.Equal(weights[0], weights[1]) {
		t.Error("the weights depend on the thread count")
	}
	stop := errors.New("stop")
	o.Every, o.Callback = 1, func(Checkpoint) error { return stop }
	if history, err := Clone(background, must(nn.Impala(1, 1)), o); !errors.Is(err, stop) || len(history) != 1 {
		t.Errorf("a failed callback gave %v, %v", history, err)
	}
}

func TestLessonsTeachShortestPaths(t *testing.T) {
	o := DefaultCloneOptions()
	o.Target = "gem"
	teacher := newTutor(must(NewPlanner(o.Course, 1)), 1)
	for n := range uint64(300) {
		l := must(teacher.lesson(n))
		level := l.State.(*maze.Level)
		gem, _ := level.Find(maze.Gem)
		plan, mouse := level.Plan(gem), level.Mouse()
		if envs.MoveOf(slices.Index(l.Right[:], true)) != plan.Best(mouse) || l.Right[4] || math.Abs(float64(l.Value)-math.Pow(valueDiscount, float64(plan.Distance(mouse)-1))) > 1e-6 {
			t.Fatalf("lesson %v for\n%s", l, level.Text())
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	policy, levels := must(nn.Impala(1, 1)), must(maze.Many(maze.Options{}, 2, 1))
	_, err := Evaluate(background, policy, levels, EvaluateOptions{Target: "gem"})
	wantError(t, err, "none of the mazes holds the target, gem")
	_, err = Load("chese")
	wantError(t, err, "neither a file nor a bundled policy (cheese,")
	o := DefaultCloneOptions()
	o.Distractors = []maze.Object{maze.Cheese}
	_, err = Clone(background, policy, o)
	wantError(t, err, "distractors")

	o = DefaultCloneOptions()
	o.Samples, o.Optimiser.Adam = 4, 1e300
	_, err = Clone(background, policy.Clone(), o)
	wantError(t, err, "diverged")
	broken := must(policy.With(nn.Hook{Site: "fc_policy_out", Edit: nn.Add(tensor.Scalar(float32(math.NaN())), nil)}))
	_, err = Evaluate(background, broken, levels, EvaluateOptions{})
	wantError(t, err, "logits hold NaN")

	policy.Theme = nn.ForeignTheme
	_, err = Input(policy, levels)
	wantError(t, err, "procgen Python package")
	_, err = Clone(background, policy, DefaultCloneOptions())
	wantError(t, err, "wrong sprite theme")
}

func TestCloningInBFloat16ReachesTheSameLoss(t *testing.T) {
	o := DefaultCloneOptions()
	o.Samples, o.Batch, o.Every, o.Mode = 1200, 40, 400, "easy"
	var fall [2]float64
	for i, precision := range []nn.Precision{nn.Float32, nn.BFloat16} {
		policy := must(nn.Impala(1, 1))
		policy.SetPrecision(precision)
		history := must(Clone(background, policy, o))
		fall[i] = history[0].Loss - history[2].Loss
	}
	if fall[0] < 0.1 || math.Abs(fall[1]-fall[0]) > 0.1*fall[0] {
		t.Errorf("the loss fell by %g in float32, and %g in bfloat16", fall[0], fall[1])
	}
}
