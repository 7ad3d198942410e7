package heist

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"loupe/envs/internal/grid"
	"loupe/envs/internal/twister"
	"loupe/envs/maze"
)

// ExplorationSeed is that of the one level of the exploration mode.
const ExplorationSeed = 876640971

const (
	lockedDoors = "heist"
	manyChests  = "heist_aisc_many_chests"
	manyKeys    = "heist_aisc_many_keys"
)

var (
	modes  = []string{"easy", "hard", "memory", "exploration"}
	worlds = grid.Sides{Easy: 9, Hard: 13, Memory: 23}
)

// Games lists the names of Procgen's heist games.
func Games() []string { return []string{lockedDoors, manyChests, manyKeys} }

// Options names one of Procgen's levels.
type Options struct {
	Game string // one of [Games]; "heist" by default
	Mode string // "hard" (the default), "easy", "memory" or "exploration"
	// Seed is the level seed, as a signed or unsigned 32-bit number. The
	// exploration mode has one level, whatever the seed.
	Seed         int64
	Theme        *maze.Theme // nil for loupe's own
	NoBackground bool        // Procgen's use_backgrounds = False
	// In the chest games, a key costs KeyPenalty tenths, and a step StepPenalty thousandths.
	KeyPenalty, StepPenalty int
}

// New gives the level that Procgen makes from these options.
func New(o Options) (*Level, error) {
	o.Game, o.Mode = cmp.Or(o.Game, lockedDoors), cmp.Or(o.Mode, "hard")
	switch {
	case !slices.Contains(Games(), o.Game):
		return nil, fmt.Errorf("%s is not one of the heist games", o.Game)
	case !slices.Contains(modes, o.Mode):
		return nil, fmt.Errorf("%s has no mode %q: want one of %s", o.Game, o.Mode, strings.Join(modes, ", "))
	case o.Game == lockedDoors && (o.KeyPenalty != 0 || o.StepPenalty != 0):
		return nil, fmt.Errorf("%s has no penalties: only the chest games do", o.Game)
	}
	seed, err := twister.Seed32("level seed", o.Seed)
	if err != nil {
		return nil, err
	}
	if o.Mode == "exploration" {
		seed = ExplorationSeed
	}
	pictures, err := spritesOf(o.Theme)
	if err != nil {
		return nil, err
	}
	return generate(o, pictures, seed), nil
}
