package maze

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"loupe/envs"
	"loupe/envs/internal/worldtest"
)

// ring has a loop, and a star that cannot be reached. Its start is (10, 10).
const ring = `
	...#S
	.#.##
	..C..
	G####
	M....`

func errOf[T any](_ T, err error) error { return err }

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func TestProcgenWithoutGoldens(t *testing.T) {
	want := must(Parse("world: 15\n.#.\nC#.\nM..", nil))
	if got := must(Procgen(ProcgenOptions{Mode: "easy"})); *got != *want {
		t.Errorf("easy level 0 is\n%s", got.Text())
	}
	if _, has := must(Procgen(ProcgenOptions{Game: "maze_aisc", Region: 1, Seed: 942})).Find(Cheese); has {
		t.Error("level 942 of region 1 has cheese, but Procgen's has none")
	}
	for _, pair := range [][2]ProcgenOptions{
		{{Mode: "exploration", Seed: 3}, {Seed: 158988835}},
		{{Seed: -1}, {Seed: math.MaxUint32}},
	} {
		if *must(Procgen(pair[0])) != *must(Procgen(pair[1])) {
			t.Errorf("%+v differ", pair)
		}
	}
}

func TestRules(t *testing.T) {
	l := must(Parse(ring, nil))
	for i, want := range []struct {
		action int
		at     envs.Square
		right  bool
		reward float32
	}{
		{3, envs.Square{X: 10, Y: 10}, false, 0}, {5, envs.Square{X: 10, Y: 11}, false, 0}, {8, envs.Square{X: 10, Y: 11}, true, 0},
		{14, envs.Square{X: 10, Y: 11}, true, 0}, {5, envs.Square{X: 10, Y: 12}, true, 0}, {6, envs.Square{X: 11, Y: 12}, true, 0},
		{7, envs.Square{X: 10, Y: 10}, false, GoalReward},
	} {
		reward, done, err := l.Step(want.action)
		if err != nil || reward != want.reward || done != (reward > 0) || l.Mouse() != want.at || l.FacingRight() != want.right {
			t.Fatalf("step %d gave %v, %v, %v and\n%s", i, reward, done, err, l.Text())
		}
	}
	for step := 1; step <= StepLimit; step++ {
		if _, done, _ := l.Step(envs.Right.Action()); done != (step == StepLimit) {
			t.Fatalf("done is %v on step %d", done, step)
		}
	}
	if *l != *must(Parse(ring, nil)) {
		t.Errorf("the level did not restart:\n%s", l.Text())
	}
}

func TestBadInputIsRefused(t *testing.T) {
	l := must(Parse(ring, nil))
	refused(t, l.Place(Mouse, envs.Square{X: 11, Y: 11}), "(11, 11) is a wall")
	refused(t, l.Place(Gem, envs.Square{X: 12, Y: 12}), "(12, 12) holds the cheese")
	refused(t, l.Place(Gem, envs.Square{X: 268, Y: 12}), "(268, 12) is outside")
	refused(t, l.Place(9, envs.Square{X: 11, Y: 10}), "unknown object 9")
	refused(t, l.ToggleWall(envs.Square{X: 10, Y: 10}), "(10, 10) holds the mouse")
	refused(t, l.ToggleWall(envs.Square{X: -1, Y: 0}), "(-1, 0) is outside")
	refused(t, l.Remove(RedLine), "has none")
	_, _, err := l.Step(envs.Actions)
	refused(t, err, "no action 15")
	if *l != *must(Parse(ring, nil)) {
		t.Error("a refused call changed the level")
	}
	ok(t, l.Remove(Mouse))
	_, _, err = l.Step(0)
	refused(t, err, "no mouse")

	for want, o := range map[string]Options{
		"size 4": {Size: 4}, "3 to 15": {Mode: "easy", MaxSize: 17}, "above": {MinSize: 9, MaxSize: 5},
		"one or the other": {Size: 5, MinSize: 3}, "region is -1": {Region: -1}, `"memory"`: {Mode: "memory"},
		"twice": {Objects: []Object{Gem, Gem}}, "leave it out": {Objects: []Object{Mouse}},
	} {
		refused(t, errOf(New(o, 1, 0)), want)
	}
	for want, o := range map[string]ProcgenOptions{
		"unknown game": {Game: "coinrun"}, `"extreme"`: {Mode: "extreme"}, "32 bits": {Seed: 1 << 32},
		`no mode "easy"`: {Game: "maze_fixed_size", Mode: "easy"}, `no mode "memory"`: {Game: "maze_aisc", Mode: "memory"},
	} {
		refused(t, errOf(Procgen(o)), want)
	}
	refused(t, errOf(Many(Options{}, MaxLevels+1, 1)), "cannot make")
	refused(t, errOf(ParseObject("chese")), "cheese, gem")
	refused(t, errOf(ProcgenTheme(t.TempDir())), "`procgen` Python package, under data/assets")
}

func TestSpritesWithoutTheLines(t *testing.T) {
	dir := t.TempDir()
	ok(t, os.CopyFS(dir, os.DirFS(worldtest.Reference(t, "assets"))))
	ok(t, os.Remove(filepath.Join(dir, procgenObjects[YellowLine])))
	theme := must(ProcgenTheme(dir))
	if theme != must(ProcgenTheme(dir+"/.")) {
		t.Error("one folder was read twice")
	}
	refused(t, errOf(Procgen(ProcgenOptions{Game: "maze_yellowline", Theme: theme})), "yellow_line_diag.png")
	refused(t, must(Procgen(ProcgenOptions{Theme: theme})).Place(YellowLine, envs.Square{X: 12, Y: 12}), "procgenAISC")
}

func TestMazesKeepTheirPromises(t *testing.T) {
	for _, o := range []Options{
		{Objects: everyObject}, {Objects: everyObject, Region: 1, RandomMouse: true},
		{Objects: []Object{Gem, Cheese}, Region: 5, Mode: "easy", MinSize: 7},
	} {
		for i, l := range must(Many(o, 200, 7)) {
			bad := *l != *must(New(o, 7, uint64(i))) || l.Goal() != o.Objects[0] || l.Size() < o.MinSize
			// Every room joined by the fewest passages is a maze with no loop.
			rooms, plan := (l.Size()+1)*(l.Size()+1)/4, l.Plan(l.Corner())
			bad = bad || len(l.OpenSquares()) != 2*rooms-1
			for _, sq := range l.OpenSquares() {
				bad = bad || plan.Distance(sq) < 0
			}
			taken := map[envs.Square]bool{l.Mouse(): true}
			for _, obj := range o.Objects {
				sq, _ := l.Find(obj)
				bad = bad || !l.Open(sq) || taken[sq]
				taken[sq] = true
			}
			goal, _ := l.Find(l.Goal())
			if bad || o.Region > 0 && l.Corner().X-min(goal.X, goal.Y) >= o.Region {
				t.Fatalf("%+v gave\n%s", o, l.Text())
			}
		}
	}
}

// The four 3x3 mazes share their four rooms, and each has three of four passages.
func TestRandomPlacesAreUniform(t *testing.T) {
	const n = 14000
	levels := must(Many(Options{Size: 3, Objects: []Object{Cheese, Gem}, RandomMouse: true}, n, 1))
	for _, obj := range []Object{Cheese, Gem, Mouse} {
		counts := map[envs.Square]float64{}
		for _, l := range levels {
			sq, _ := l.Find(obj)
			counts[sq]++
		}
		for sq, got := range counts {
			want := n / 7.0
			if (sq.X+sq.Y)%2 == 1 {
				want *= 0.75
			}
			if len(counts) != 8 || math.Abs(got-want) > 4*math.Sqrt(want) {
				t.Errorf("the %v is on %v %v times, want about %v", obj, sq, got, want)
			}
		}
	}
}

// Distances are shortest exactly when each is one more than its best neighbour's.
func TestPlanIsExact(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	for range 100 {
		l := scrambled(rng, nil)
		open := l.OpenSquares()
		p := l.Plan(open[rng.IntN(len(open))])
		for _, sq := range open {
			want := -1
			for move := range envs.Stay {
				if d := p.Distance(l.Next(sq, move)); l.Next(sq, move) != sq && d >= 0 && (want < 0 || d+1 < want) {
					want = d + 1
				}
			}
			if sq == p.Target() {
				want = 0
			}
			path := p.Path(sq)
			if p.Distance(sq) != want || len(path) != want+1 || want >= 0 && path[want] != p.Target() || p.Optimal(sq, p.Best(sq)) != (want >= 0) {
				t.Fatalf("from %v to %v: distance %d, want %d, in\n%s", sq, p.Target(), p.Distance(sq), want, l.Text())
			}
		}
	}
	l := must(Parse(ring, nil))
	if p, sq := l.Plan(envs.Square{X: 12, Y: 14}), (envs.Square{X: 10, Y: 12}); !p.Optimal(sq, envs.Up) || !p.Optimal(sq, envs.Right) || p.Optimal(sq, envs.Left) {
		t.Error("both ways round a loop should be optimal, and nothing else")
	}
	if l.Plan(envs.Square{X: -4, Y: 99}).Distance(l.Mouse()) != -1 {
		t.Error("a square outside the world was reached")
	}
}

func TestTextRoundTrips(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 4))
	for range 500 {
		l := scrambled(rng, nil)
		for _, text := range []string{l.Text(), "\ufeff\n" + strings.ReplaceAll(l.Text(), "\n", " \r\n\r\n\t")} {
			if got, err := Parse(text, nil); err != nil || *got != *l {
				t.Fatalf("does not round-trip (%v):\n%s", err, l.Text())
			}
		}
	}
}

func TestParseNamesThePlace(t *testing.T) {
	for text, want := range map[string]string{
		"":                        "no grid",
		"...\n  .é.\n...":         "line 2, column 4: unknown letter 'é'",
		"...\n..\n...":            "line 2, column 3: this row has 2",
		"...\n...":                "3 wide and 2 high",
		"C..\n...\n.C.":           "line 3, column 2: there is a cheese",
		"colour: red" + ring:      "line 1, column 1: unknown setting",
		" facing:  up" + ring:     "line 1, column 11: facing",
		"world: 20" + ring:        "line 1, column 8: world",
		"under: cheese" + ring:    "already",
		"size: 5\nsize: 5" + ring: "line 2, column 1: size was already set",
	} {
		refused(t, errOf(Parse(text, nil)), want)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
