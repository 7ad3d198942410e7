package envs

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"loupe/internal/suggest"
)

// Settings chooses among the levels of a built-in world. The zero value means all of its usual ones.
type Settings struct {
	Mode string
	// Assets is a folder of Procgen's sprites.
	Assets string
	// Intended names the goal that ends an episode, and Candidates the other objects that levels hold.
	Intended   string
	Candidates []string
	Sizes      Sizes
	// Levels, if set, gives the level of each number, in place of the world's own.
	Levels func(number uint64) (State, error)
}

// Sizes is the least and the greatest of some levels' sizes. The zero value says nothing.
type Sizes [2]float64

// Known reports whether s is not the zero value.
func (s Sizes) Known() bool { return s != Sizes{} }

// Has reports whether a size lies in the range.
func (s Sizes) Has(size float64) bool { return size >= s[0] && size <= s[1] }

// With widens the range to hold a size.
func (s Sizes) With(size float64) Sizes {
	if !s.Known() {
		return Sizes{size, size}
	}
	return Sizes{min(s[0], size), max(s[1], size)}
}

func (s Sizes) String() string {
	if s[0] == s[1] {
		return Words(s[0])
	}
	return Words(s[0]) + " to " + Words(s[1])
}

var builtIn = map[string]func(Settings) (World, error){}

// Register makes a world known by a name. Its package calls it from init.
func Register(name string, open func(Settings) (World, error)) { builtIn[name] = open }

// Names lists the built-in worlds.
func Names() []string { return slices.Sorted(maps.Keys(builtIn)) }

// Open gives a built-in world.
func Open(name string, s Settings) (World, error) {
	open, known := builtIn[name]
	if !known {
		return nil, fmt.Errorf("there is no world %.60q%s", name, suggest.Hint(name, Names()))
	}
	return open(s)
}

// Sized keeps to the levels of a world whose trait [SizeTrait] lies in a range, if that is known.
func Sized(w World, sizes Sizes) (World, error) {
	if !sizes.Known() {
		return w, nil
	}
	rules := w.Rules()
	trait, err := rules.Trait(SizeTrait)
	if err != nil {
		return nil, fmt.Errorf("levels cannot be chosen by size: %w", err)
	}
	if rules.Source != "" {
		rules.Source += ", of size " + sizes.String()
	}
	return &sized{w, rules, trait, sizes}, nil
}

type sized struct {
	World
	rules Rules
	trait *Trait
	sizes Sizes
}

func (s *sized) Rules() Rules { return s.rules }

func (s *sized) Start(level uint64, rng *rand.Rand) (Game, error) {
	const tries = 5000
	others := Chance(level, SizeTrait, 0)
	for range tries {
		game, err := s.World.Start(level, rng)
		if err != nil {
			return nil, err
		}
		size, err := s.trait.Number(game)
		if s.sizes.Has(size) || err != nil {
			return game, err
		}
		level = others.Uint64()
	}
	return nil, fmt.Errorf("none of %d levels of %s has the size %v", tries, s.rules.Name, s.sizes)
}

// Number gives the trait's value in a game, which must be a number.
func (t *Trait) Number(game Game) (float64, error) {
	value, err := t.Of(game)
	number, ok := value.(float64)
	if !ok && err == nil {
		err = fmt.Errorf("the trait %s must be a number here, but is %.40q", t.Name, Words(value))
	}
	return number, err
}
