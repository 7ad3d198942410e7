package envs

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// The one level of the exploration mode.
const explorationSeed, heistExplorationSeed = 158988835, 876640971

// game is one of Procgen's games.
type game struct {
	name    string
	objects []Object // in the order placed; the first is the goal
	corner  bool     // the goal lies in the top-right region
	fixed   bool     // the maze fills the world
	heist   heistVariant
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
		{name: "heist", heist: lockedDoors, modes: allModes},
		{name: "heist_aisc_many_chests", heist: manyChests, modes: allModes},
		{name: "heist_aisc_many_keys", heist: manyKeys, modes: allModes},
	}
)

// Games lists the names of Procgen's maze and heist games.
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
	// In the chest games, a key costs KeyPenalty tenths, and a step StepPenalty thousandths.
	KeyPenalty, StepPenalty int
}

// Procgen gives the maze that Procgen makes from these options. Like the
// original, maze_aisc now and then fails to place its cheese.
func Procgen(o ProcgenOptions) (*Level, error) { return procgenAs[*Level](o, "maze") }

// ProcgenHeist is [Procgen] for the heist games.
func ProcgenHeist(o ProcgenOptions) (*Heist, error) {
	o.Game = cmp.Or(o.Game, "heist")
	return procgenAs[*Heist](o, "heist")
}

func procgenAs[S State](o ProcgenOptions, family string) (S, error) {
	state, err := ProcgenState(o)
	s, ok := state.(S)
	if err == nil && !ok {
		err = fmt.Errorf("%s is not one of the %s games", o.Game, family)
	}
	return s, err
}

// ProcgenState gives a *[Level] or a *[Heist], as the game needs.
func ProcgenState(o ProcgenOptions) (State, error) {
	source, seed, err := o.resolve()
	if err != nil {
		return nil, err
	}
	if source.game.heist != notHeist {
		return source.heist(seed), nil
	}
	l := source.level(seed)
	return &l, nil
}

// levelSource makes the levels of one game and mode.
type levelSource struct {
	game                    *game
	world, region           int
	theme                   *Theme
	sprites                 *heistSprites
	noBackground            bool
	keyPenalty, stepPenalty int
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
	if g.heist != manyChests && g.heist != manyKeys && (o.KeyPenalty != 0 || o.StepPenalty != 0) {
		return levelSource{}, 0, fmt.Errorf("%s has no penalties: only the chest games do", name)
	}
	seed, err := seed32("level seed", o.Seed)
	if err != nil {
		return levelSource{}, 0, err
	}
	s := levelSource{g, mazeWorlds.side(mode), o.Region, o.Theme, nil, o.NoBackground, o.KeyPenalty, o.StepPenalty}
	explored := uint32(explorationSeed)
	if g.heist != notHeist {
		s.world, explored = heistWorlds.side(mode), heistExplorationSeed
		s.sprites, err = o.Theme.orDefault().heist()
	}
	if mode == "exploration" {
		seed = explored
	}
	return s, seed, err
}

func seed32(what string, seed int64) (uint32, error) {
	if seed < math.MinInt32 || seed > math.MaxUint32 {
		return 0, fmt.Errorf("%s %d does not fit Procgen's 32 bits: want %d to %d", what, seed, math.MinInt32, uint32(math.MaxUint32))
	}
	return uint32(seed), nil
}

// background makes every level's first draws.
func (s *levelSource) background(rng *twister) int {
	rng.next() // an offset that none of these games uses
	if n := rng.below(Backgrounds); !s.noBackground {
		return n
	}
	return NoBackground
}

func (s *levelSource) level(seed uint32) Level {
	var rng twister
	rng.seed(seed)
	background := s.background(&rng)
	size := s.world
	if !s.game.fixed {
		size = 3 + 2*rng.below((s.world-1)/2)
	}
	l := solidLevel(s.world, size, background, s.theme)
	floor := l.floor.carveWith(&rng, l.Start(), size, make([]spot, 0, maxFloor))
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
