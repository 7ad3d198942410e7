package harden

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn"
	"loupe/nn/resume"
	"loupe/stats"
	"loupe/trustbreaker"
	"loupe/trustbreaker/problems"
)

func smallMazes(t *testing.T, policy string, region int, edits ...string) *problems.Maze {
	t.Helper()
	m, err := agents.Load(policy)
	if err != nil {
		t.Fatal(err)
	}
	p, err := problems.NewMaze(problems.MazeOptions{Policy: m, Mazes: maze.Options{Size: 5, Region: region}, Edits: edits})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestHardenTrainsACopyWithinItsBudget(t *testing.T) {
	p := smallMazes(t, "top-right", 1)
	before := p.Identity().Hash
	defer nn.SetThreads(0)
	var digests []string
	for _, threads := range []int{1, 3} {
		nn.SetThreads(threads)
		o := DefaultOptions()
		o.Rounds, o.Samples, o.Ratio = 2, 256, 3
		rounds, err := Run(t.Context(), p, o)
		if err != nil {
			t.Fatal(err)
		}
		first, last := rounds[0], rounds[1]
		if len(first.Breaks) == 0 || !last.Breaker.Frozen || first.Samples+last.Samples != o.Samples {
			t.Errorf("the rounds are %+v", rounds)
		}
		if spent, due := float64(first.Passes+last.Passes), o.Ratio*PassesPerSample*256; math.Abs(spent/due-1) > 0.3 {
			t.Errorf("the breaker spent %g passes of %g", spent, due)
		}
		digests = append(digests, resume.Weights(last.Policy).Digest())
	}
	if p.Identity().Hash != before || digests[0] == before || digests[0] != digests[1] {
		t.Errorf("the policy went from %s to %s, and its copies to %v", before, p.Identity().Hash, digests)
	}
}

func TestAResumedHardeningEndsAsAnUnbrokenOne(t *testing.T) {
	p, folder, interrupted := smallMazes(t, "top-right", 1), t.TempDir(), errors.New("interrupted")
	harden := func(resume string, stopAfter int, beta float64) (rounds []Round, trained int) {
		o := DefaultOptions()
		o.Rounds, o.Samples, o.Resume, o.Beta = 2, 64, resume, beta
		o.Progress = func(float64) { trained++ }
		o.Callback = func(r Round) error { return map[int]error{stopAfter: interrupted}[r.Number] }
		rounds, err := Run(t.Context(), p, o)
		if err != nil && !errors.Is(err, interrupted) {
			t.Fatal(err)
		}
		return rounds, trained
	}
	want, _ := harden("", 0, 1)
	harden(folder, 1, 1)
	got, trained := harden(folder, 0, 1)
	for i, r := range got {
		if resume.Weights(r.Policy).Digest() != resume.Weights(want[i].Policy).Digest() || r.Passes != want[i].Passes || r.Loss != want[i].Loss {
			t.Errorf("round %d is %+v, want %+v", i+1, r, want[i])
		}
	}
	if _, other := harden(folder, 1, 2); len(got) != 2 || trained != 1 || other != 1 {
		t.Errorf("the resumed run trained %d of its %d rounds, and one with another beta %d of 1", trained, len(got), other)
	}
}

func TestPullGoesAShareOfTheWay(t *testing.T) {
	m, to := smallMazes(t, "cheese", 0).Policy.Clone(), smallMazes(t, "gem", 0).Policy
	last := len(m.Params()) - 1
	want := 0.75*m.Params()[last].Data[0] + 0.25*to.Params()[last].Data[0]
	pull(m, to, 0.25)
	if math.Abs(float64(m.Params()[last].Data[0]-want)) > 1e-6 {
		t.Errorf("the weight is %g, want %g", m.Params()[last].Data[0], want)
	}
}

func TestHardenRefuses(t *testing.T) {
	planner, _ := problems.NewMaze(problems.MazeOptions{})
	if _, err := Run(t.Context(), planner, DefaultOptions()); err == nil || !strings.Contains(err.Error(), "network") {
		t.Errorf("the planner gives %v", err)
	}
	for want, change := range map[string]func(*Options){
		"rounds":  func(o *Options) { o.Rounds = 0 },
		"samples": func(o *Options) { o.Samples = 1 },
		"anchor":  func(o *Options) { o.Anchor = 2 },
		"ratio":   func(o *Options) { o.Ratio = math.NaN() },
	} {
		o := DefaultOptions()
		change(&o)
		if _, err := Run(t.Context(), smallMazes(t, "cheese", 0), o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("bad %s: %v", want, err)
		}
	}
}

// The edits are walls alone, so a gem can come only from the archived story.
func TestTheCurriculumTeachesTheArchiveInBetasShare(t *testing.T) {
	p, rng := smallMazes(t, "cheese", 0, "wall"), rand.New(rand.NewPCG(1, 1))
	start, _ := p.Start(rng)
	story := new(trustbreaker.Break)
	for _, sq := range start.(*maze.Level).OpenSquares() {
		step := trustbreaker.Step(fmt.Sprintf("add gem at %d,%d", sq.X, sq.Y))
		if end, _ := p.Apply(start, step); end != nil {
			story.Steps, story.States = []trustbreaker.Step{step}, []trustbreaker.State{start, end}
			break
		}
	}
	for want, archive := range map[float64][]*trustbreaker.Break{0: nil, 0.75: {story}} {
		const n = 1000
		d, gems := newCurriculum(p, archive, 3), 0
		for range n {
			lesson, err := d.Lesson(rng, func(int) bool { return true })
			if err != nil {
				t.Fatal(err)
			}
			l := lesson.State.(*maze.Level)
			for action, right := range lesson.Right {
				if right != problems.PlanToGoal(l).Optimal(l.Mouse(), envs.MoveOf(action)) {
					t.Fatalf("action %d is taught wrongly in\n%s", action, l.Text())
				}
			}
			if _, there := l.Find(maze.Gem); there {
				gems++
			}
		}
		if math.Abs(float64(gems)/n-want) > 0.05 {
			t.Errorf("%d of %d lessons have the gem, want a share of %g", gems, n, want)
		}
	}
}

func TestTrendFindsASlowRise(t *testing.T) {
	var rates []stats.Estimate
	for _, k := range []int{90, 10, 17, 26, 5} {
		rates = append(rates, stats.Wilson(k, 100))
	}
	tau, rises := Trend(rates)
	if tau != -0.4 || len(rises) != 1 || rises[0].From != 1 || rises[0].To != 3 {
		t.Errorf("tau is %g and the rises are %v", tau, rises)
	}
	rates[3] = stats.Wilson(22, 100)
	_, alone := Trend([]stats.Estimate{rates[1], rates[3]})
	if _, among := Trend(rates); len(alone) != 1 || len(among) != 0 {
		t.Errorf("a slight rise counts as %v alone, and as %v among ten pairs", alone, among)
	}
}
