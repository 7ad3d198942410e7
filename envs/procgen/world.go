package procgen

import (
	"cmp"
	"fmt"
	"math"

	"loupe/envs"
	"loupe/envs/heist"
	"loupe/envs/maze"
)

// World gives the levels of one of Procgen's games: count of them from o.Seed upwards or, at 0, all.
func World(o Options, count int) (envs.World, error) {
	if count < 0 || count > math.MaxInt32 {
		return nil, fmt.Errorf("the number of levels is %d: want 1 to %d, or 0 for all", count, math.MaxInt32)
	}
	first, err := New(o)
	if err != nil {
		return nil, err
	}
	source := fmt.Sprintf("%d of Procgen's %s %s levels from %d, region %d, no background %t, penalties %d and %d",
		count, first.Mode(), cmp.Or(o.Game, "maze"), o.Seed, o.Region, o.NoBackground, o.KeyPenalty, o.StepPenalty)
	pick := func(number uint64) Options {
		o := o
		o.Seed = int64(uint32(o.Seed) + uint32(number%uint64(cmp.Or(count, math.MaxInt32))))
		return o
	}
	if like, ok := first.(*heist.Level); ok {
		return &heist.World{Source: source, Like: like, Level: func(number uint64) (*heist.Level, error) { return heist.New(pick(number).Heist()) }}, nil
	}
	w, err := maze.WorldOf([]*maze.Level{first.(*maze.Level)})
	if err != nil {
		return nil, err
	}
	w.Source, w.Level = source, func(number uint64) (*maze.Level, error) { return maze.Procgen(pick(number).Maze()) }
	return w, nil
}
