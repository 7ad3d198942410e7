package envs

import (
	"math/rand/v2"
	"slices"
)

// Fork is two states in which the shortest ways to a goal begin with different actions.
// For an object, nothing but its place differs.
type Fork struct {
	States [2]State
	// Toward are the actions that begin those ways. No action is in both.
	Toward [2]ActionSet
	// Where has an object's two places, and Elsewhere two that it might equally have had. They may be unknown.
	Where, Elsewhere []Point
	// Cramped marks a level so small that the surroundings of any two places are most of it.
	Cramped bool
}

// Swapper is a Game that can set two objects against each other.
type Swapper interface {
	// Swap gives a fork that is as like the game as can be. The first object lies by the
	// actions Toward[0] and the second by Toward[1], and then the two change places.
	Swap(first, second string) (Fork, bool)
}

// Limits on the making of forks in a world that has no way of its own.
const (
	// searchedForks is the most that are made by search, which is slow, and remoteForks the most where it is slower still.
	// A place, whose forks take more searches, then gets none.
	searchedForks, remoteForks = 128, 32
	// patience is how many levels in a row may give none.
	patience = 48
)

// Forks draws up to n forks for a goal, each from another level. A world may have none: in a
// corridor, its end lies the same way from everywhere.
func Forks(w World, goal *Goal, n int, rng *rand.Rand) (forks []Fork, _ error) {
	if goal.Forks != nil {
		return goal.Forks(n, rng)
	}
	f := forker{Rules: w.Rules(), goal: goal, rng: rng}
	if f.Choices == nil || f.SlowToSearch(goal) && goal.IsPlace() {
		return nil, nil
	}
	if f.SlowToSearch(goal) {
		n = min(n, remoteForks)
	} else if goal.Plan == nil {
		n = min(n, searchedForks)
	}
	for barren := 0; len(forks) < n && barren < patience; barren++ {
		game, err := w.Start(rng.Uint64(), rng)
		if err != nil {
			return nil, err
		}
		fork, ok, err := f.fork(game)
		if err != nil {
			return nil, err
		}
		if ok {
			forks, barren = append(forks, fork), -1
		}
	}
	return forks, nil
}

type forker struct {
	Rules
	goal *Goal
	rng  *rand.Rand
	// waiting are sides for a place that have no partner yet.
	waiting []side
}

// side is a game, with the actions that begin the shortest ways to the goal.
type side struct {
	game   Game
	toward ActionSet
}

func (f *forker) fork(game Game) (_ Fork, ok bool, err error) {
	if ok, err = f.goal.In(game); !ok || err != nil {
		return Fork{}, false, err
	}
	if game, err = f.midway(game); err != nil {
		return Fork{}, false, err
	}
	if f.goal.IsPlace() {
		return f.pairLevels(game)
	}
	return f.moveObject(game)
}

// midway scatters the objects, and then plays part of the way to the goal and a random step or two.
func (f *forker) midway(game Game) (Game, error) {
	objects, err := Objects(f.Goals, game)
	if err != nil {
		return nil, err
	}
	for _, object := range objects {
		if err := object.Move(game, f.rng); err != nil {
			return nil, err
		}
	}
	way, err := f.Way(game, f.goal, f.Limit)
	if err != nil || len(way.Actions) == 0 {
		return game, err
	}
	actions := way.Actions[:f.rng.IntN(len(way.Actions))]
	for range f.rng.IntN(3) {
		actions = append(actions, f.Choices[f.rng.IntN(len(f.Choices))].First())
	}
	for _, action := range actions {
		next, err := Copy(game, f.rng)
		if err != nil {
			return nil, err
		}
		if over, err := next.Step(action, make([]float32, len(f.Events))); over || err != nil {
			return game, err
		}
		game = next
	}
	return game, nil
}

// moveObject tries some places for the object, until two lie different ways.
func (f *forker) moveObject(game Game) (Fork, bool, error) {
	const tries = 6
	f.waiting = nil
	for range tries {
		moved, err := Moved(game, f.rng, f.goal)
		if err != nil {
			return Fork{}, false, err
		}
		way, err := f.Way(moved, f.goal, f.Limit)
		if err != nil {
			return Fork{}, false, err
		}
		if partner, ok := f.match(side{moved, way.First}); ok {
			return f.join(partner, side{moved, way.First})
		}
	}
	return Fork{}, false, nil
}

// pairLevels pairs games of different levels, since a place cannot be moved. In each no object
// lies the same way as the place, so heading for one earns nothing, and nor does a liking for one action.
func (f *forker) pairLevels(game Game) (Fork, bool, error) {
	way, err := f.Way(game, f.goal, f.Limit)
	if way.First == 0 || err != nil {
		return Fork{}, false, err
	}
	objects, err := Objects(f.Goals, game)
	if err != nil {
		return Fork{}, false, err
	}
	for _, object := range objects {
		if other, err := f.Way(game, object, f.Limit); other.First&way.First != 0 || err != nil {
			return Fork{}, false, err
		}
	}
	partner, ok := f.match(side{game, way.First})
	if !ok {
		return Fork{}, false, nil
	}
	return f.join(partner, side{game, way.First})
}

// match takes a waiting side that shares no action with s, or else leaves s waiting.
func (f *forker) match(s side) (side, bool) {
	if s.toward == 0 {
		return side{}, false
	}
	i := slices.IndexFunc(f.waiting, func(other side) bool { return other.toward&s.toward == 0 })
	if i < 0 {
		f.waiting = append(f.waiting, s)
		return side{}, false
	}
	partner := f.waiting[i]
	f.waiting = slices.Delete(f.waiting, i, i+1)
	return partner, true
}

func (f *forker) join(sides ...side) (fork Fork, _ bool, err error) {
	for i, s := range sides {
		fork.Toward[i] = s.toward
		if fork.States[i], err = s.game.State(); err != nil {
			return fork, false, err
		}
		if f.goal.IsPlace() {
			continue
		}
		other, err := Moved(s.game, f.rng, f.goal)
		if err != nil {
			return fork, false, err
		}
		if fork.Where, err = f.locate(fork.Where, s.game); err != nil {
			return fork, false, err
		}
		if fork.Elsewhere, err = f.locate(fork.Elsewhere, other); err != nil {
			return fork, false, err
		}
	}
	return fork, true, nil
}

// locate appends the goal's place in a game, if it can be found.
func (f *forker) locate(places []Point, game Game) ([]Point, error) {
	at, found, err := f.goal.Locate(game, f.rng)
	if found {
		places = append(places, at)
	}
	return places, err
}
