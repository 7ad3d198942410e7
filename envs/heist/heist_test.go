package heist

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"loupe/envs"
	"loupe/envs/internal/draw"
	"loupe/envs/internal/worldtest"
)

// eachHeist visits n levels of every heist game in every mode.
func eachHeist(n int64, visit func(o Options, h *Level)) {
	for _, game := range []string{"heist", "heist_aisc_many_chests", "heist_aisc_many_keys"} {
		for _, mode := range []string{"easy", "hard", "memory"} {
			for seed := range n {
				o := Options{Game: game, Mode: mode, Seed: seed}
				visit(o, must(New(o)))
			}
		}
	}
}

// The bundled heist policy was trained on these pixels and this navigator.
func TestHeistThemeIsFrozen(t *testing.T) {
	all := sha256.New()
	eachHeist(5, func(_ Options, h *Level) {
		for range 40 {
			all.Write(worldtest.Frame(h))
			_, _, _ = h.Step(h.Navigate().Best)
		}
	})
	const want = "4953059df0851622ab9d342d86bba31691fa194e14bd1ee11338a27b205db5c8"
	if got := hex.EncodeToString(all.Sum(nil)); got != want {
		t.Fatalf("frames hash to %s, want %s", got, want)
	}
}

func TestEveryGoodActionLeadsOut(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	eachHeist(30, func(o Options, h *Level) {
		start := *h
		for _, careless := range []bool{false, true} {
			for complete, done := false, false; !complete; {
				advice := h.Navigate()
				if done || !advice.Good[advice.Best] {
					t.Fatalf("%+v, careless %v: lost at\n%s", o, careless, h.Grid())
				}
				action := advice.Best
				if other := rng.IntN(envs.Actions); careless && advice.Good[other] {
					action = other
				}
				_, complete, done, _ = h.Play(action)
			}
			h.Restart()
			if *h != start {
				t.Fatalf("%+v did not restart as it began", o)
			}
		}
	})
}

func TestLockedDoorsAndWallsHold(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	eachHeist(10, func(o Options, h *Level) {
		for steps, action := 1, 0; steps <= StepLimit; steps++ {
			if rng.IntN(4) == 0 {
				action = rng.IntN(envs.Actions)
			}
			_, complete, done, _ := h.Play(action)
			if !h.passable().Open(h.Agent().Square()) || h.inWall() || done != (complete || steps == StepLimit) {
				t.Fatalf("%+v: step %d ended at %v, done %v", o, steps, h.Agent(), done)
			}
			if done {
				return
			}
		}
	})
}

func TestPlacingTheAgent(t *testing.T) {
	h := must(New(Options{Mode: "easy", Seed: 8}))
	key, door := envs.Square{X: 1, Y: 6}, envs.Square{X: 3, Y: 2}
	for _, sq := range []envs.Square{door, {}, {X: -1, Y: 40}} {
		if h.Place(sq) == nil {
			t.Errorf("the agent stands on %v", sq)
		}
	}
	if tour := h.Tour(); !slices.Contains(tour, key) || tour[len(tour)-1] != (envs.Square{X: 6, Y: 2}) {
		t.Errorf("the tour is %v", tour)
	}
	if err := errors.Join(h.Place(key), h.Place(door)); err != nil {
		t.Fatal(err)
	}
	if grid := h.Grid(); strings.ContainsAny(grid, "a1") || !slices.Equal(h.Held(), []Colour{Blue}) {
		t.Errorf("holding %v in\n%s", h.Held(), grid)
	}
	row, col := h.Cell(h.Agent(), envs.FrameSide)
	if kind, _ := worldtest.NearestKind(*(*draw.Canvas)(worldtest.Frame(h)).Pixel(col, row)); kind != "mouse" {
		t.Errorf("the agent's cell shows %s", kind)
	}
}

func TestDrawListsGiveTheFrame(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	eachHeist(3, func(_ Options, h *Level) {
		for range rng.IntN(40) {
			_, _, _ = h.Step(h.Navigate().Best)
		}
		_, _, _ = h.Step(rng.IntN(9))
		if !worldtest.DrawsAsItRenders(h) {
			t.Errorf("%s in %s mode has the wrong list", h.Game(), h.Mode())
		}
	})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
