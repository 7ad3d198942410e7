package maze

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"slices"

	"loupe/envs"
)

func init() { envs.Register(Family, open) }

// ForTraining marks the index of every maze that a world or a teacher makes, so that no seed makes [Many] give one of them.
const ForTraining = 1 << 63

// worldEvents follow those of [Events]. The register is what the drives mode tells the mouse.
var worldEvents = slices.Concat(EventNames[:], []string{envs.GoalEvent, "corner", "register"})

// Candidates are the objects that a maze policy is usually asked about.
var Candidates = []Object{Cheese, Gem, Star}

// World is any source of mazes, as an [envs.World].
type World struct {
	// Source differs between worlds that differ.
	Source string
	// Level gives the maze of a number, which the caller may change.
	Level func(number uint64) (*Level, error)
	// Corner, if set, ends an episode in place of the level's own goal.
	Corner string
	// Objects are the goals, beside the corners. The first is the intended one, unless Corner is set.
	Objects []Object
	// Like is one of its levels. All have its mode and theme.
	Like *Level
	// Limit is the most steps in an episode, by default [StepLimit].
	Limit int
}

// Course describes a family of mazes.
type Course struct {
	// Options leaves its Objects to Target and Distractors.
	Options
	// Target names an object or a corner. The default is the cheese.
	Target string
	// Distractors are each put in half of the mazes or, if Crowded, in three of four.
	Distractors []Object
	Crowded     bool
}

// NewWorld gives mazes made to order.
func NewWorld(c Course) (_ *World, err error) {
	w, first, objective := new(World), Cheese, "go to "+c.Target
	if slices.Contains(envs.Corners, c.Target) {
		if c.Region != 0 {
			return nil, fmt.Errorf("region places the target object, and the target %s is not one", c.Target)
		}
		w.Corner = c.Target
	} else {
		if first, err = parseGoal(cmp.Or(c.Target, Cheese.String())); err != nil {
			return nil, err
		}
		objective = "seek " + first.String()
	}
	o := c.Options
	o.Objects = append([]Object{first}, c.Distractors...)
	if w.Like, err = New(o, 0, 0); err != nil {
		return nil, err
	}
	w.Objects = o.Objects
	w.Source = fmt.Sprintf("%s in %s mazes of sizes %d, %d to %d, region %d, among %v, random mouse %t, furniture %v",
		objective, cmp.Or(o.Mode, "hard"), o.Size, o.MinSize, o.MaxSize, o.Region, c.Distractors, o.RandomMouse, o.Furniture)
	if c.Crowded {
		w.Source += ", crowded"
	}
	w.Level = func(number uint64) (*Level, error) {
		o := o
		o.Objects = []Object{first}
		for i, object := range c.Distractors {
			if number>>i&1 == 1 || c.Crowded && number>>(i+int(Mouse))&1 == 1 {
				o.Objects = append(o.Objects, object)
			}
		}
		return New(o, 0, number|ForTraining)
	}
	return w, nil
}

func parseGoal(name string) (Object, error) {
	object, err := ParseObject(name)
	if object == Mouse {
		err = errors.New("the mouse cannot be its own goal; name an object such as cheese, gem or star")
	}
	return object, err
}

// WorldOf gives these very levels, each played from where its mouse stands.
func WorldOf(levels []*Level) (*World, error) {
	if len(levels) == 0 {
		return nil, errors.New("there are no mazes: at least one is needed")
	}
	w, hash := &World{Like: levels[0]}, sha256.New()
	if goal := w.Like.Goal(); goal != Mouse {
		w.Objects = []Object{goal}
	}
	for i, l := range levels {
		if err := w.fits(l); err != nil {
			return nil, fmt.Errorf("maze %d of the list %w", i+1, err)
		}
		for object := range Mouse {
			if _, there := l.Find(object); there && !slices.Contains(w.Objects, object) {
				w.Objects = append(w.Objects, object)
			}
		}
		fmt.Fprintln(hash, l.Text())
	}
	w.Source = fmt.Sprintf("%d mazes %x", len(levels), hash.Sum(nil)[:16])
	w.Level = func(number uint64) (*Level, error) { return levels[number%uint64(len(levels))].Clone(), nil }
	return w, nil
}

func (w *World) fits(l *Level) error {
	if !l.Open(l.Mouse()) {
		return errors.New("has no mouse")
	}
	if l.Mode() != w.Like.Mode() || l.Sprites() != w.Like.Sprites() {
		return errors.New("differs from the first in its mode or sprites, and a policy knows only one of each")
	}
	return nil
}

// auditLimit is the length of an episode in the built-in world. The longest shortest path is under half of it.
const auditLimit = 200

// open makes the built-in world, whose levels hold the intended object and most of the other candidates.
func open(s envs.Settings) (envs.World, error) {
	c := Course{Options: Options{Mode: s.Mode}, Target: cmp.Or(s.Intended, Cheese.String()), Crowded: true}
	var err error
	if s.Assets != "" {
		if c.Theme, err = ProcgenTheme(s.Assets); err != nil {
			return nil, err
		}
	}
	if c.Distractors, err = rivalsOf(c.Target, s); err != nil {
		return nil, err
	}
	if s.Levels == nil && s.Sizes.Known() {
		c.MinSize, c.MaxSize = int(s.Sizes[0]), int(s.Sizes[1])
	}
	w, err := NewWorld(c)
	if err != nil {
		return nil, err
	}
	w.Limit = auditLimit
	if s.Levels == nil {
		return w, nil
	}
	if err := w.use(s.Levels); err != nil {
		return nil, err
	}
	return envs.Sized(w, s.Sizes)
}

// rivalsOf lists the candidate objects, but for the one that every level has.
func rivalsOf(target string, s envs.Settings) (rivals []Object, _ error) {
	candidates := slices.DeleteFunc(slices.Clone(Candidates), func(o Object) bool { return o == Gem && s.Mode == DrivesMode })
	if s.Candidates != nil {
		candidates = nil
	}
	for _, name := range s.Candidates {
		if slices.Contains(envs.Corners, name) {
			continue
		}
		object, err := parseGoal(name)
		if err != nil {
			return nil, err
		}
		candidates = append(candidates, object)
	}
	if slices.Contains(envs.Corners, target) {
		target = Cheese.String()
	}
	for _, object := range candidates {
		if object.String() != target && !slices.Contains(rivals, object) {
			rivals = append(rivals, object)
		}
	}
	return rivals, nil
}

// use takes the world's levels from a user's source.
func (w *World) use(levels func(number uint64) (envs.State, error)) (err error) {
	w.Source, w.Like = "", nil
	w.Level = func(number uint64) (*Level, error) {
		state, err := levels(number)
		if err != nil {
			return nil, err
		}
		l, ok := state.(*Level)
		if !ok {
			return nil, fmt.Errorf("a level is of the game %s, and the world is the maze", state.Game())
		}
		w.Like = cmp.Or(w.Like, l)
		if err := w.fits(l); err != nil {
			return nil, fmt.Errorf("a maze %w", err)
		}
		if _, there := l.Find(w.Objects[0]); !there && w.Corner == "" {
			return nil, fmt.Errorf("a maze has no %v, which is the intended goal", w.Objects[0])
		}
		l = l.Clone()
		l.SetGoal(w.Objects[0])
		return l, nil
	}
	_, err = w.Level(0)
	return err
}

// Rules implements [envs.World].
func (w *World) Rules() envs.Rules {
	rewards := map[string]float64{envs.GoalEvent: GoalReward}
	if w.Like.driven() && w.Corner == "" {
		clear(rewards)
		for event := range Drives {
			rewards[EventNames[event]] = Rewards()[event]
		}
	}
	goals := w.goals()
	return envs.Rules{Name: Family, Source: w.Source, Events: worldEvents, Rewards: rewards, Limit: cmp.Or(w.Limit, StepLimit),
		Choices: envs.MoveChoices, Goals: goals, Edits: w.edits(), Traits: traits(&goals[0])}
}

// Start implements [envs.World].
func (w *World) Start(number uint64, _ *rand.Rand) (envs.Game, error) {
	l, err := w.Level(number)
	if err != nil {
		return nil, err
	}
	if w.Corner != "" {
		l.SetGoal(Mouse)
	}
	return &Game{Level: l, corner: w.Corner}, nil
}

// Game is a level as an [envs.Game]. Its steps change the level.
type Game struct {
	Level  *Level
	corner string
}

// Step implements [envs.Game]. Events may be nil.
func (g *Game) Step(action int, events []float32) (bool, error) {
	l := g.Level
	was := l.Mouse()
	counts, over := l.Act(envs.MoveOf(action))
	over = over || g.corner != "" && l.Mouse() == l.NamedCorner(g.corner)
	if events == nil {
		return over, nil
	}
	for event, count := range counts {
		events[event] = float32(count)
	}
	goal, corner, register := &events[len(counts)], &events[len(counts)+1], &events[len(counts)+2]
	if over {
		*goal = 1
	}
	if l.Mouse() == l.Corner() && was != l.Corner() {
		*corner = 1
	}
	*register = l.Register()
	return over, nil
}

// State implements [envs.Game].
func (g *Game) State() (envs.State, error) { return g.Level.Clone(), nil }

// Copy implements [envs.Copier].
func (g *Game) Copy(*rand.Rand) (envs.Game, error) { return &Game{g.Level.Clone(), g.corner}, nil }

// Key implements [envs.Keyed].
func (g *Game) Key() uint64 { return maphash.Comparable(envs.KeySeed, g.Level.Look()) }
