package maze

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"math/rand/v2"
	"sync"
	"testing"

	"loupe/envs"
	"loupe/envs/internal/draw"
	"loupe/envs/internal/worldtest"
)

var everyObject = []Object{Cheese, Gem, Star, YellowGem, YellowLine, RedLine}

// The bundled policies were trained on these pixels and these mazes. If this
// fails, they must be trained again.
func TestDefaultThemeIsFrozen(t *testing.T) {
	all := sha256.New()
	for _, mode := range []string{"hard", "easy"} {
		for _, l := range must(Many(Options{Mode: mode, Objects: everyObject, RandomMouse: true}, 200, 1)) {
			all.Write(worldtest.Frame(l))
		}
	}
	const want = "bff23c446c941cb5ef1afe63786c51266e5d6f39bc136c1821b92a5584a7b5c1"
	if got := hex.EncodeToString(all.Sum(nil)); got != want {
		t.Fatalf("frames hash to %s, want %s", got, want)
	}
}

func countKind(l *Level, sq envs.Square, kind string) (n int) {
	c, area := (*draw.Canvas)(worldtest.Frame(l)), l.camera().Square(sq, 0).Pixels()
	for y := area.Min.Y; y < area.Max.Y; y++ {
		for x := area.Min.X; x < area.Max.X; x++ {
			if got, distance := worldtest.NearestKind(*c.Pixel(x, y)); got == kind && distance <= 56 {
				n++
			}
		}
	}
	return n
}

// Solid wall all round is the worst case, as walls spill over their edges.
func TestEverythingIsPlainOnEverySquare(t *testing.T) {
	for i := range hardWorld * hardWorld {
		sq, l := envs.Square{X: i % hardWorld, Y: i / hardWorld}, solidLevel(hardWorld, hardWorld, i%envs.Backgrounds, nil)
		expect := func(kind string) {
			if n := countKind(&l, sq, kind); n < 4 {
				t.Fatalf("the %s on %v shows in %d pixels, want 4 or more", kind, sq, n)
			}
		}
		expect("wall")
		ok(t, l.ToggleWall(sq))
		expect("floor")
		for _, obj := range []Object{Cheese, Gem, Star, Mouse} {
			ok(t, l.Place(obj, sq))
			expect(obj.String())
			ok(t, l.Remove(obj))
		}
		ok(t, l.Place(Mouse, sq))
		left := worldtest.Frame(&l)
		l.Face(true)
		if bytes.Equal(left, worldtest.Frame(&l)) {
			t.Fatalf("the mouse's facing does not show on %v", sq)
		}
	}
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// noisyTheme has a different colour in every texel, so that any slip shows.
func noisyTheme(rng *rand.Rand, opaqueWall bool) *Theme {
	noise := func(side int, opaque bool) *envs.Picture {
		p := &envs.Picture{Width: side, Height: side, Texels: make([][4]uint8, side*side)}
		for i := range p.Texels {
			v := rng.Uint32()
			if opaque {
				v |= 255
			}
			p.Texels[i] = draw.Premultiply(uint8(v>>24), uint8(v>>16), uint8(v>>8), uint8(v))
		}
		return p
	}
	t, wall := &Theme{name: "noise"}, noise(32, opaqueWall)
	for obj := range t.objects {
		t.objects[obj] = noise(27, false)
	}
	var floors [envs.Backgrounds]*envs.Picture
	for n := range floors {
		floors[n] = noise(100, n%2 == 0)
	}
	return t.finish(wall, floors)
}

// scrambled gives a level after random edits and steps: it may have loops,
// islands, floor outside its maze, missing objects and an episode under way.
func scrambled(rng *rand.Rand, theme *Theme) *Level {
	mode := []string{"easy", "hard", "memory"}[rng.IntN(3)]
	l := must(Procgen(ProcgenOptions{Mode: mode, Seed: rng.Int64N(1 << 31), Theme: theme}))
	for range rng.IntN(400) {
		sq, obj := envs.Square{X: rng.IntN(l.World()), Y: rng.IntN(l.World())}, Object(rng.IntN(int(objectCount)))
		// Many of these edits are refused, which must be harmless.
		switch rng.IntN(16) {
		case 0:
			_ = l.Remove(obj)
		case 1:
			l.SetGoal(obj)
		case 2:
			l.Face(rng.IntN(2) == 0)
		case 3:
			_ = l.SetBackground(rng.IntN(envs.Backgrounds+1) - 1)
		case 4:
			_ = l.Place(obj, l.Next(l.Mouse(), envs.Move(rng.IntN(envs.Moves))))
		case 5:
			_ = l.ToggleWall(l.home.Square())
		case 6, 7, 8:
			_ = l.Place(obj, sq)
		case 9, 10, 11:
			_, _, _ = l.Step(rng.IntN(envs.Actions))
		default:
			_ = l.ToggleWall(sq)
		}
	}
	return l
}

// plainFrame draws every tile of the world and its surround, skipping nothing.
func plainFrame(l *Level) []byte {
	rgb := make([]byte, envs.FrameBytes)
	c, cam := draw.On(rgb), l.camera()
	if l.background != envs.NoBackground {
		c.Draw(l.theme.Floors()[l.background], cam.World(l.World()), draw.WholeFrame)
	}
	for x := -draw.MemoryView; x < l.World()+draw.MemoryView; x++ {
		for y := -draw.MemoryView; y < l.World()+draw.MemoryView; y++ {
			if p := l.tile(envs.Square{X: x, Y: y}); p != nil {
				c.Draw(p, cam.Square(envs.Square{X: x, Y: y}, draw.TileOverlap), draw.WholeFrame)
			}
		}
	}
	l.paintMouse(c, cam)
	return rgb
}

func TestFastDrawingEqualsPlain(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, theme := range []*Theme{DefaultTheme(), noisyTheme(rng, true), noisyTheme(rng, false)} {
		rgb := bytes.Repeat([]byte{0xa5}, envs.FrameBytes+1)
		for range 200 {
			l := scrambled(rng, theme)
			l.Render(rgb)
			if !bytes.Equal(rgb[:envs.FrameBytes], plainFrame(l)) || rgb[envs.FrameBytes] != 0xa5 {
				t.Fatalf("Render is wrong for\n%s", l.Text())
			}
			open := l.OpenSquares()
			for range 4 {
				was := l.Mouse()
				ok(t, l.Place(Mouse, open[rng.IntN(len(open))]))
				l.Face(rng.IntN(2) == 0)
				l.Redraw(rgb, was)
				if !bytes.Equal(rgb[:envs.FrameBytes], worldtest.Frame(l)) {
					t.Fatalf("Redraw from %v is wrong for\n%s", was, l.Text())
				}
			}
		}
	}
}

func TestDrawListsGiveTheFrame(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	for _, theme := range []*Theme{noisyTheme(rng, true), noisyTheme(rng, false)} {
		for range 10 {
			if l := scrambled(rng, theme); !worldtest.DrawsAsItRenders(l) {
				t.Errorf("the wrong list for\n%s", l.Text())
			}
		}
	}
}

func TestRenderFromManyGoroutines(t *testing.T) {
	l := must(New(Options{Theme: noisyTheme(rand.New(rand.NewPCG(2, 2)), true)}, 1, 0))
	want := plainFrame(l)
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			if !bytes.Equal(worldtest.Frame(l), want) {
				t.Error("a concurrent frame differs")
			}
		})
	}
	group.Wait()
}

func TestRenderAllocatesNothing(t *testing.T) {
	l, rgb := must(New(Options{Objects: everyObject}, 1, 0)), make([]byte, envs.FrameBytes)
	if n := testing.AllocsPerRun(10, func() { l.Render(rgb) }); n != 0 {
		t.Fatalf("Render allocates %v times", n)
	}
}

func TestCell(t *testing.T) {
	hard := must(New(Options{}, 1, 0))
	for _, c := range []struct {
		sq             envs.Square
		side, row, col int
	}{
		{envs.Square{X: 0, Y: 0}, 16, 15, 0}, {envs.Square{X: 24, Y: 24}, 16, 0, 15}, {envs.Square{X: 12, Y: 12}, 16, 7, 8},
		{envs.Square{X: 3, Y: 20}, 8, 1, 1}, {envs.Square{X: 2, Y: 7}, 25, 17, 2}, {envs.Square{X: 24, Y: 0}, 1, 0, 0},
	} {
		if row, col := hard.Cell(c.sq, c.side); row != c.row || col != c.col {
			t.Errorf("Cell(%v, %d) = %d, %d; want %d, %d", c.sq, c.side, row, col, c.row, c.col)
		}
	}
	for _, mode := range []string{"easy", "hard", "memory"} {
		l := must(Procgen(ProcgenOptions{Mode: mode, Seed: 4}))
		for _, sq := range l.OpenSquares() {
			ok(t, l.Place(Mouse, sq))
			row, col := l.Cell(sq, envs.FrameSide)
			if kind, _ := worldtest.NearestKind(*(*draw.Canvas)(worldtest.Frame(l)).Pixel(col, row)); kind != "mouse" {
				t.Fatalf("%s: the cell of the mouse's square %v shows %s", mode, sq, kind)
			}
		}
	}
	memory := must(Procgen(ProcgenOptions{Mode: "memory"}))
	if row, col := memory.Cell(envs.Square{X: memory.Mouse().X - 5, Y: memory.Mouse().Y - 5}, 4); row != 4 || col != -1 {
		t.Errorf("a square out of view has cell %d, %d; want 4, -1", row, col)
	}
}
