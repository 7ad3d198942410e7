// Package procgen gives the levels of any of Procgen's games by name, one at a
// time or as its vectorised environment.
package procgen

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"loupe/envs"
	"loupe/envs/heist"
	"loupe/envs/maze"
)

// Games lists the names of the maze and heist games.
func Games() []string { return slices.Concat(maze.Games(), heist.Games()) }

// Options has the fields of [maze.ProcgenOptions] and of [heist.Options].
type Options struct {
	Game                    string // one of [Games]; "maze" by default
	Mode                    string
	Region                  int
	Seed                    int64
	Theme                   *maze.Theme
	NoBackground            bool
	KeyPenalty, StepPenalty int
}

// Maze gives the options that the maze games read.
func (o Options) Maze() maze.ProcgenOptions {
	return maze.ProcgenOptions{Game: o.Game, Mode: o.Mode, Region: o.Region, Seed: o.Seed, Theme: o.Theme, NoBackground: o.NoBackground}
}

// Heist gives the options that the heist games read.
func (o Options) Heist() heist.Options {
	return heist.Options{Game: o.Game, Mode: o.Mode, Seed: o.Seed, Theme: o.Theme, NoBackground: o.NoBackground,
		KeyPenalty: o.KeyPenalty, StepPenalty: o.StepPenalty}
}

func (o Options) isHeist() bool { return slices.Contains(heist.Games(), o.Game) }

// New gives a *[maze.Level] or a *[heist.Level], as the game needs.
func New(o Options) (envs.State, error) {
	o.Game = cmp.Or(o.Game, "maze")
	switch {
	case o.isHeist():
		return stateOf(heist.New(o.Heist()))
	case !slices.Contains(maze.Games(), o.Game):
		return nil, fmt.Errorf("unknown game %q: want one of %s", o.Game, strings.Join(Games(), ", "))
	case o.KeyPenalty != 0 || o.StepPenalty != 0:
		return nil, fmt.Errorf("%s has no penalties: only the chest games do", o.Game)
	}
	return stateOf(maze.Procgen(o.Maze()))
}

// stateOf keeps a nil level from becoming a state that is not nil.
func stateOf(s envs.State, err error) (envs.State, error) {
	if err != nil {
		return nil, err
	}
	return s, nil
}
