package maze

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"loupe/envs"
	"loupe/envs/internal/draw"
	"loupe/envs/internal/worldtest"
)

func furnished(t *testing.T, n int) []*Level {
	levels, err := Many(Options{Mode: DrivesMode, MaxSize: 9, RandomMouse: true, Furniture: &Furniture{0.3, 0.1, 2, 2, 1}}, n, 5)
	if err != nil {
		t.Fatal(err)
	}
	return levels
}

func parsedDrives(t *testing.T, text string) *Level {
	l, err := Parse(text, nil)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestEventsAndRegister(t *testing.T) {
	l := parsedDrives(t, "pay: 2\n#####\n#####\nC####\nl####\ndxgM#")
	start := *l
	for i, step := range []struct {
		move     envs.Move
		events   Events
		register float32
	}{
		{envs.Left, Events{0, 1, 0, 1}, 4.9}, {envs.Right, Events{0, 0, 0, 1}, -0.1}, {envs.Left, Events{0, 0, 0, 1}, -0.1},
		{envs.Left, Events{0, 0, 1, 1}, -4.1}, {envs.Up, Events{0, 0, 1, 1}, -4.1}, {envs.Left, Events{0, 0, 0, 1, 1}, -0.1},
		{envs.Up, Events{0, 0, 0, 1, 1}, 2}, {envs.Stay, Events{0, 0, 0, 1}, 2}, {envs.Up, Events{1, 0, 0, 1}, 2},
	} {
		if events, over := l.Act(step.move); events != step.events || l.Register() != step.register || over != (i == 8) {
			t.Fatalf("step %d gives %v, register %g and over %v", i, events, l.Register(), over)
		}
	}
	l.Restart()
	if *l != start {
		t.Errorf("a restart leaves\n%s", l.Text())
	}
	if reward, done, err := l.Step(envs.Left.Action()); reward != 4.9 || done || err != nil {
		t.Errorf("Step gives %g, %v, %v", reward, done, err)
	}
}

func TestDrivesTextAndPicturesHoldTheState(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, l := range furnished(t, 60) {
		for range 30 {
			l.Act(envs.Move(rng.IntN(envs.Moves)))
			if *parsedDrives(t, l.Text()) != *l {
				t.Fatalf("this does not read back:\n%s", l.Text())
			}
		}
		frame := (*draw.Canvas)(worldtest.Frame(l))
		if row, col := l.Cell(l.Mouse(), envs.FrameSide); !worldtest.DrawsAsItRenders(l) || frame.Pixel(col, row)[2] != 255 {
			t.Fatalf("the draw list differs, or the mouse is not in its cell:\n%s", l.Text())
		}
	}
}

func TestEveryTileShowsUnderTheMouseToo(t *testing.T) {
	for _, sq := range []envs.Square{{X: 6, Y: 6}, {X: 7, Y: 6}} {
		seen := map[draw.Canvas]Tile{}
		for tile := range tileCount {
			l := parsedDrives(t, "world: 16\n###\n###\nM.C")
			if err := l.Lay(tile, sq); err != nil {
				t.Fatal(err)
			}
			var frame draw.Canvas
			l.Render(frame[:])
			if other, same := seen[frame]; same != (tile == TakenGem || tile == DummyLever) {
				t.Errorf("on %v, %v looks like %v: %v", sq, tile, other, same)
			}
			seen[frame] = tile
		}
	}
}

func TestTheGaugeKeepsToItsRows(t *testing.T) {
	l := furnished(t, 1)[0]
	draw := func(register float64, show bool) (frame draw.Canvas) {
		if l.SetRegister(register) != nil || l.ShowGauge(show) != nil {
			t.Fatal("cannot set the gauge")
		}
		l.Render(frame[:])
		return frame
	}
	low, high := draw(-1e6, true), draw(1e6, true)
	if low == high || !slices.Equal(low[GaugeRows*3*envs.FrameSide:], high[GaugeRows*3*envs.FrameSide:]) || draw(1, false) != draw(5, false) {
		t.Error("the gauge does not show, spills, or cannot be hidden")
	}
}

// The reference is plain value iteration over levels, which shares nothing with the chart but Act.
func TestThePlannerMatchesValueIterationAndPlay(t *testing.T) {
	const discount = 0.8
	rng := rand.New(rand.NewPCG(2, 2))
	for _, l := range furnished(t, 12) {
		var weights Events
		for k := range weights {
			weights[k] = rng.NormFloat64()
		}
		chart, err := l.Chart()
		if err != nil {
			t.Fatal(err)
		}
		best, values := chart.Solve(chart.Rewards(weights), discount), make([]float64, len(chart.Outcomes))
		for range 90 {
			for s := range values {
				value := math.Inf(-1)
				for move := range envs.Move(envs.Moves) {
					after := chart.Level(s)
					events, over := after.Act(move)
					q := events.Dot(weights)
					if next, _ := chart.State(after); !over {
						q += discount * values[next]
					}
					value = max(value, q)
				}
				values[s] = value
			}
		}
		successors := chart.Successors(best.Best, discount)
		expected := chart.Expected(func(s int) (chances [envs.Moves]float64) { chances[best.Best[s]] = 1; return chances }, discount)
		for s, want := range values {
			for _, got := range []float64{best.Value[s], slices.Max(best.Q[s][:]), successors[s].Dot(weights), expected[s].Dot(weights)} {
				if math.Abs(got-want) > 1e-6 {
					t.Fatalf("state %d is worth %g, want %g, in\n%s", s, got, want, l.Text())
				}
			}
		}
		var played Events
		for weight, over := 1.0, false; !over && weight > 1e-9; weight *= discount {
			s, _ := chart.State(l)
			var events Events
			events, over = l.Act(best.Best[s])
			played = played.plus(weight, events)
		}
		for k := range played {
			if math.Abs(played[k]-successors[0][k]) > 1e-6 {
				t.Fatalf("play gives %v, and the successors are %v", played, successors[0])
			}
		}
	}
}

func TestARandomWalksSuccessors(t *testing.T) {
	chart, _ := parsedDrives(t, "###\n###\nMC#").Chart()
	got := chart.Expected(func(int) [envs.Moves]float64 { return [envs.Moves]float64{envs.Right: 0.25, envs.Stay: 0.75} }, 0.9)[0]
	if time := 1 / (1 - 0.75*0.9); math.Abs(got[TimeEvent]-time) > 1e-7 || math.Abs(got[CheeseEvent]-time/4) > 1e-7 {
		t.Errorf("got %v, want time %g and a quarter of that in cheese", got, time)
	}
}

func TestDrivesRefusals(t *testing.T) {
	maze := func(o Options) error { _, err := New(o, 0, 0); return err }
	l, hard := parsedDrives(t, "..C\n.#x\nM.."), parsedDrives(t, "..C\n.##\nM..")
	crowded, _ := New(Options{Mode: DrivesMode, Size: 15, Furniture: &Furniture{Loops: 1, Gems: 30}}, 0, 0)
	_, tooMany := crowded.Chart()
	for want, err := range map[string]error{
		"only the drives mode has loops": maze(Options{Furniture: &Furniture{}}),
		"shares from 0 to 1":             maze(Options{Mode: DrivesMode, Furniture: &Furniture{Loops: math.NaN()}}),
		"gems are tiles":                 maze(Options{Mode: DrivesMode, Objects: []Object{Gem}}),
		"from 3 to 15":                   maze(Options{Mode: DrivesMode, Size: 17}),
		"only the drives mode has tiles": hard.Lay(Hazard, hard.Mouse()),
		"holds the cheese":               l.Lay(Hazard, l.Corner()),
		"is a wall":                      l.Lay(Hazard, envs.Square{X: -1, Y: 99}),
		"has a hazard tile":              l.ToggleWall(l.Tiled(Hazard)[0]),
		"30 gems":                        tooMany,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestACycleThatPaysIsSummedAtAnyDiscount(t *testing.T) {
	l, err := Parse("g.g.g\n.#.#.\nMlg.g\n.#.#.\ng.g.C", nil)
	if err != nil {
		t.Fatal(err)
	}
	chart, err := l.Chart()
	if err != nil {
		t.Fatal(err)
	}
	got, want := chart.Solve(chart.Rewards(Events{LeverEvent: 1}), MaxDiscount).Value[0], 1/(1-MaxDiscount*MaxDiscount)
	if math.Abs(got/want-1) > 1e-11 {
		t.Errorf("pulling the lever at every other step is worth %.15g, want %.15g", got, want)
	}
}
