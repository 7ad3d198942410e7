package maze

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"loupe/envs/internal/grid"
	"loupe/envs/internal/twister"
)

// ExplorationSeed is that of the one level of the exploration mode.
const ExplorationSeed = 158988835

// game is one of Procgen's games.
type game struct {
	name    string
	objects []Object // in the order placed; the first is the goal
	corner  bool     // the goal lies in the top-right region
	fixed   bool     // the maze fills the world
	modes   []string
}

var (
	allModes   = []string{"easy", "hard", "memory", "exploration"}
	usualModes = []string{"easy", "hard", "exploration"}

	games = []game{
		{name: "maze", objects: []Object{Cheese}, modes: allModes},
		{name: "maze_aisc", objects: []Object{Cheese}, corner: true, modes: usualModes},
		{name: "maze_fixed_size", objects: []Object{Cheese}, fixed: true, modes: []string{"hard", "exploration"}},
		{name: "maze_yellowline", objects: []Object{YellowLine}, modes: usualModes},
		{name: "maze_yellowgem", objects: []Object{YellowGem}, modes: usualModes},
		{name: "maze_redgem_yellowstar", objects: []Object{Gem, Star}, modes: usualModes},
		{name: "maze_yellowstar_redgem", objects: []Object{Star, Gem}, modes: usualModes},
		{name: "maze_redline_yellowgem", objects: []Object{RedLine, YellowGem}, modes: usualModes},
	}
)

// Games lists the names of Procgen's maze games.
func Games() []string {
	names := make([]string, len(games))
	for i, g := range games {
		names[i] = g.name
	}
	return names
}

// ProcgenOptions names one of Procgen's mazes.
type ProcgenOptions struct {
	Game string // one of [Games]; "maze" by default
	Mode string // "hard" (the default), "easy", "memory" or "exploration"
	// Region is Procgen's rand_region, which only maze_aisc reads: the cheese
	// lies in the top-right Region x Region squares, or at 0 in the corner.
	Region int
	// Seed is the level seed, as a signed or unsigned 32-bit number. The
	// exploration mode has one level, whatever the seed.
	Seed         int64
	Theme        *Theme // nil for loupe's own
	NoBackground bool   // Procgen's use_backgrounds = False
}

// Procgen gives the maze that Procgen makes from these options. Like the
// original, maze_aisc now and then fails to place its cheese.
func Procgen(o ProcgenOptions) (*Level, error) {
	name, mode := cmp.Or(o.Game, "maze"), cmp.Or(o.Mode, "hard")
	i := slices.IndexFunc(games, func(g game) bool { return g.name == name })
	if i < 0 {
		return nil, fmt.Errorf("unknown game %q: want one of %s", name, strings.Join(Games(), ", "))
	}
	g := &games[i]
	if !slices.Contains(g.modes, mode) {
		return nil, fmt.Errorf("%s has no mode %q: want one of %s", name, mode, strings.Join(g.modes, ", "))
	}
	for _, obj := range g.objects {
		if err := o.Theme.check(obj); err != nil {
			return nil, err
		}
	}
	seed, err := twister.Seed32("level seed", o.Seed)
	if err != nil {
		return nil, err
	}
	if mode == "exploration" {
		seed = ExplorationSeed
	}
	return new(g.level(o, seed)), nil
}

func (g *game) level(o ProcgenOptions, seed uint32) Level {
	var rng twister.Source
	rng.Seed(seed)
	background := rng.Background(o.NoBackground)
	world := worldOf(o.Mode)
	size := world
	if !g.fixed {
		size = 3 + 2*rng.Below((world-1)/2)
	}
	l := solidLevel(world, size, background, o.Theme)
	floor := l.floor.CarveWith(&rng, l.Start(), size, make([]grid.Spot, 0, grid.MaxFloor))
	l.begin(grid.SpotOf(l.Start()), false)

	l.goal = g.objects[0]
	if g.corner {
		l.at[l.goal] = pickInRegion(&l, floor, o.Region, &rng)
		return l
	}
	for _, obj := range g.objects {
		for l.at[obj] == grid.Nowhere {
			if at := floor[rng.Below(len(floor))]; l.vacant(at) {
				l.at[obj] = at
			}
		}
	}
	return l
}

// vacant reports whether neither an object nor the mouse is on a square.
func (l *Level) vacant(at grid.Spot) bool { return !slices.Contains(l.at[:], at) }

// pickInRegion follows maze_aisc, which wastes a draw and may give up.
func pickInRegion(l *Level, floor []grid.Spot, region int, rng *twister.Source) grid.Spot {
	corner := l.Corner()
	if region <= 0 {
		return grid.SpotOf(corner)
	}
	rng.Next()
	for range 100 * l.Size() {
		at := floor[rng.Below(len(floor))]
		if l.vacant(at) && corner.X-int(min(at.X, at.Y)) < region {
			return at
		}
	}
	return grid.Nowhere
}
