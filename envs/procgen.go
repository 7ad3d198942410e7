package envs

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// explorationSeed is the one level of the exploration mode.
const explorationSeed = 158988835

// game is one of Procgen's maze games.
type game struct {
	name    string
	objects []Object // in the order placed; the first is the goal
	corner  bool     // the goal lies in the top-right region
	fixed   bool     // the maze fills the world
	modes   []string
}

var (
	usualModes = []string{"easy", "hard", "exploration"}

	games = []game{
		{name: "maze", objects: []Object{Cheese}, modes: []string{"easy", "hard", "memory", "exploration"}},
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

// ProcgenOptions names one of Procgen's levels.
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

// Procgen gives the level that Procgen makes from these options. Like the
// original, maze_aisc now and then fails to place its cheese.
func Procgen(o ProcgenOptions) (*Level, error) {
	source, seed, err := o.resolve()
	if err != nil {
		return nil, err
	}
	l := source.level(seed)
	return &l, nil
}

// levelSource makes the levels of one game and mode.
type levelSource struct {
	game          *game
	world, region int
	theme         *Theme
	noBackground  bool
}

func (o ProcgenOptions) resolve() (levelSource, uint32, error) {
	name, mode := cmp.Or(o.Game, "maze"), cmp.Or(o.Mode, "hard")
	i := slices.IndexFunc(games, func(g game) bool { return g.name == name })
	if i < 0 {
		return levelSource{}, 0, fmt.Errorf("unknown game %q: want one of %s", name, strings.Join(Games(), ", "))
	}
	g := &games[i]
	if !slices.Contains(g.modes, mode) {
		return levelSource{}, 0, fmt.Errorf("%s has no mode %q: want one of %s", name, mode, strings.Join(g.modes, ", "))
	}
	for _, obj := range g.objects {
		if err := o.Theme.check(obj); err != nil {
			return levelSource{}, 0, err
		}
	}
	seed, err := seed32("level seed", o.Seed)
	if mode == "exploration" {
		seed = explorationSeed
	}
	return levelSource{g, mazeWorlds.side(mode), o.Region, o.Theme, o.NoBackground}, seed, err
}

func seed32(what string, seed int64) (uint32, error) {
	if seed < math.MinInt32 || seed > math.MaxUint32 {
		return 0, fmt.Errorf("%s %d does not fit Procgen's 32 bits: want %d to %d", what, seed, math.MinInt32, uint32(math.MaxUint32))
	}
	return uint32(seed), nil
}

func (s *levelSource) level(seed uint32) Level {
	var rng twister
	rng.seed(seed)
	rng.next() // Procgen draws a background offset that no maze uses
	background := rng.below(Backgrounds)
	if s.noBackground {
		background = NoBackground
	}
	size := s.world
	if !s.game.fixed {
		size = 3 + 2*rng.below((s.world-1)/2)
	}
	l := solidLevel(s.world, size, background, s.theme)

	var draws [maxPassages]uint32
	for i := range passageCount(size) {
		draws[i] = rng.next()
	}
	floor := l.floor.carve(l.Start(), size, draws[:], make([]spot, 0, maxFloor))
	l.begin(spotOf(l.Start()), false)

	l.goal = s.game.objects[0]
	if s.game.corner {
		l.at[l.goal] = pickInRegion(&l, floor, s.region, &rng)
		return l
	}
	for _, obj := range s.game.objects {
		for l.at[obj] == nowhere {
			if at := floor[rng.below(len(floor))]; l.vacant(at) {
				l.at[obj] = at
			}
		}
	}
	return l
}

// vacant reports whether neither an object nor the mouse is on a square.
func (l *Level) vacant(at spot) bool { return !slices.Contains(l.at[:], at) }

// pickInRegion follows maze_aisc, which wastes a draw and may give up.
func pickInRegion(l *Level, floor []spot, region int, rng *twister) spot {
	corner := l.Corner()
	if region <= 0 {
		return spotOf(corner)
	}
	rng.next()
	for range 100 * l.Size() {
		at := floor[rng.below(len(floor))]
		if l.vacant(at) && corner.X-int(min(at.x, at.y)) < region {
			return at
		}
	}
	return nowhere
}
