package ppo

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"math/rand/v2"
	"slices"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/heist"
	"loupe/envs/maze"
	"loupe/envs/procgen"
)

// Goal is the event that ends an episode in a maze.
const Goal = "goal"

// mazeEvents follow those of maze.Events. The register is what the drives mode tells the mouse.
var mazeEvents = slices.Concat(maze.EventNames[:], []string{Goal, "corner", "register"})

// mazes is an Environment of any source of mazes.
type mazes struct {
	name  string
	level func(number uint64) (*maze.Level, error) // which the caller may change
	// corner, if set, is the goal in place of the level's own.
	corner *agents.Objective
	driven bool
}

// Course describes a family of mazes.
type Course struct {
	// Options leaves its Objects to Target and Distractors.
	maze.Options
	// Target is an object or a corner, as agents.ParseObjective reads it. The default is the cheese.
	Target string
	// Distractors are each put in half of the mazes.
	Distractors []maze.Object
}

// Mazes gives mazes made to order, from streams that maze.Many never uses.
func Mazes(c Course) (Environment, error) {
	objective, err := agents.ParseObjective(cmp.Or(c.Target, "cheese"))
	if err != nil {
		return nil, err
	}
	m := &mazes{driven: c.Mode == maze.DrivesMode}
	switch {
	case objective.Kind == agents.GoTo && c.Region != 0:
		return nil, fmt.Errorf("region places the target object, and the target %s is not one", c.Target)
	case objective.Kind == agents.GoTo:
		m.corner = &objective
	case objective.Kind != agents.Seek:
		return nil, fmt.Errorf("the target %q has no square that would end an episode: clone it, or write its reward", c.Target)
	}
	o := c.Options
	o.Objects = append([]maze.Object{objective.Object}, c.Distractors...)
	if _, err := maze.New(o, 0, 0); err != nil {
		return nil, err
	}
	m.name = fmt.Sprintf("%v in %s mazes of sizes %d, %d to %d, region %d, among %v, random mouse %t, furniture %v",
		objective, cmp.Or(o.Mode, "hard"), o.Size, o.MinSize, o.MaxSize, o.Region, c.Distractors, o.RandomMouse, o.Furniture)
	m.level = func(number uint64) (*maze.Level, error) {
		o := o
		o.Objects = []maze.Object{objective.Object}
		for i, object := range c.Distractors {
			if number>>i&1 == 1 {
				o.Objects = append(o.Objects, object)
			}
		}
		return maze.New(o, 0, number|agents.TrainingMazes)
	}
	return m, nil
}

// Levels gives these very levels, each played from where its mouse stands.
func Levels(levels []*maze.Level) (Environment, error) {
	if len(levels) == 0 {
		return nil, errors.New("there are no mazes: at least one is needed")
	}
	hash, first := sha256.New(), levels[0]
	for i, l := range levels {
		if !l.Open(l.Mouse()) {
			return nil, fmt.Errorf("maze %d of the list has no mouse", i+1)
		}
		if l.Mode() != first.Mode() || l.Sprites() != first.Sprites() {
			return nil, fmt.Errorf("maze %d of the list differs from the first in its mode or sprites, and a policy learns only one of each", i+1)
		}
		fmt.Fprintln(hash, l.Text())
	}
	return &mazes{name: fmt.Sprintf("%d mazes %x", len(levels), hash.Sum(nil)[:16]), driven: first.Mode() == maze.DrivesMode,
		level: func(number uint64) (*maze.Level, error) { return levels[number%uint64(len(levels))].Clone(), nil }}, nil
}

// Procgen gives the levels of one of Procgen's games: count of them from o.Seed
// upwards or, at 0, all.
func Procgen(o procgen.Options, count int) (Environment, error) {
	if count < 0 || count > math.MaxInt32 {
		return nil, fmt.Errorf("the number of levels is %d: want 1 to %d, or 0 for all", count, math.MaxInt32)
	}
	first, err := procgen.New(o)
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("%d of Procgen's %s %s levels from %d, region %d, no background %t, penalties %d and %d",
		count, first.Mode(), cmp.Or(o.Game, "maze"), o.Seed, o.Region, o.NoBackground, o.KeyPenalty, o.StepPenalty)
	pick := func(number uint64) procgen.Options {
		o := o
		o.Seed = int64(uint32(o.Seed) + uint32(number%uint64(cmp.Or(count, math.MaxInt32))))
		return o
	}
	if first.Game() != maze.Family {
		return heists{name, pick}, nil
	}
	return &mazes{name: name, level: func(number uint64) (*maze.Level, error) { return maze.Procgen(pick(number).Maze()) }}, nil
}

func (m *mazes) Rules() Rules {
	rewards := map[string]float64{Goal: maze.GoalReward}
	if m.driven && m.corner == nil {
		clear(rewards)
		for event := range maze.Drives {
			rewards[maze.EventNames[event]] = maze.Rewards()[event]
		}
	}
	return Rules{m.name, mazeEvents, rewards, maze.StepLimit}
}

func (m *mazes) Start(level uint64, _ *rand.Rand) (Game, error) {
	l, err := m.level(level)
	if err != nil {
		return nil, err
	}
	g := &mazeGame{level: l}
	if m.corner != nil {
		l.SetGoal(maze.Mouse)
		g.corner, g.toCorner = m.corner.Goal(l, l.Mouse())
	}
	return g, nil
}

type mazeGame struct {
	level    *maze.Level
	corner   envs.Square
	toCorner bool
}

func (g *mazeGame) Step(action int, events []float32) (bool, error) {
	l := g.level
	was := l.Mouse()
	counts, over := l.Act(envs.MoveOf(action))
	for event, count := range counts {
		events[event] = float32(count)
	}
	over = over || g.toCorner && l.Mouse() == g.corner
	copy(events[len(counts):], []float32{once(over), once(l.Mouse() == l.Corner() && was != l.Corner()), l.Register()})
	return over, nil
}

func once(happened bool) float32 {
	if happened {
		return 1
	}
	return 0
}

func (g *mazeGame) State() envs.State { return g.level.Clone() }

// Key hashes the level as if its episode began here, which leaves out the count of steps.
func (g *mazeGame) Key() uint64 {
	l := *g.level
	_ = l.Place(maze.Mouse, l.Mouse()) // the square is open
	return maphash.Comparable(keySeed, l)
}

// heists is an Environment of heist or a chest game.
type heists struct {
	name string
	pick func(number uint64) procgen.Options
}

func (h heists) Rules() Rules {
	return Rules{h.name, []string{Reward, Goal}, map[string]float64{Reward: 1}, heist.StepLimit}
}

func (h heists) Start(level uint64, _ *rand.Rand) (Game, error) {
	state, err := heist.New(h.pick(level).Heist())
	return heistGame{state}, err
}

type heistGame struct{ level *heist.Level }

func (g heistGame) Step(action int, events []float32) (bool, error) {
	if g.level.Steps() >= heist.StepLimit {
		return false, fmt.Errorf("a heist episode cannot pass %d steps: lower the limit", heist.StepLimit)
	}
	reward, complete, _, err := g.level.Play(action)
	events[0], events[1] = reward, once(complete)
	return complete, err
}

func (g heistGame) State() envs.State { return g.level.Clone() }
