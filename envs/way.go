package envs

import (
	"math/rand/v2"
	"slices"

	"loupe/internal/seeded"
)

// Way is what is known of the shortest ways from a state to a goal.
type Way struct {
	// Found says that there is one, and None that there is surely none. A search that gave up says neither.
	Found, None bool
	// Actions are those of one shortest way, and First begin any. Both are empty at the goal.
	Actions []int
	First   ActionSet
}

// searchedStates is how many states a search visits before it gives up.
const searchedStates = 400

// branch is a state that a search has come to.
type branch struct {
	game   Game
	parent *branch
	action int
	first  ActionSet
	depth  int
}

// SlowToSearch reports whether a goal has no planner, in a world whose games run in another process.
func (r *Rules) SlowToSearch(goal *Goal) bool { return goal.Plan == nil && r.Together != nil }

// Way asks the goal's planner or, if it has none, searches breadth first through copies of the
// game, up to some depth. States with the same frame count as one. In a world with chance,
// the way holds for one run of luck.
func (r *Rules) Way(game Game, goal *Goal, depth int) (Way, error) {
	if goal.Plan != nil {
		return goal.Plan(game)
	}
	if there, err := goal.Reached(game); there || err != nil || r.Choices == nil {
		return Way{Found: there}, err
	}
	key, err := KeyOf(game)
	if err != nil {
		return Way{}, err
	}
	root := &branch{game: game}
	s := search{Rules: r, goal: goal, seen: map[uint64]*branch{key: root}, turns: r.Turns(r.Seats), rng: seeded.Rand(0, 0)}
	if r.Together != nil {
		s.rng = nil // its games keep their own luck, which costs less
	}
	for layer := []*branch{root}; len(layer) > 0; {
		if layer[0].depth == depth || len(s.seen) > searchedStates {
			return Way{}, nil
		}
		if layer, err = s.expand(layer); err != nil || s.way.Found {
			return s.way, err
		}
	}
	return Way{None: true}, nil
}

type search struct {
	*Rules
	goal  *Goal
	seen  map[uint64]*branch
	turns []Turn
	rng   *rand.Rand
	way   Way
}

// expand takes every choice in each state of a layer, and gives the states that are new.
func (s *search) expand(layer []*branch) (next []*branch, _ error) {
	var all []*branch
	for _, from := range layer {
		for _, choice := range s.Choices {
			to := &branch{parent: from, action: choice.First(), first: from.first, depth: from.depth + 1}
			if from.depth == 0 {
				to.first = choice
			}
			all = append(all, to)
		}
	}
	for some := range slices.Chunk(all, len(s.turns)) {
		if err := s.step(some); err != nil {
			return nil, err
		}
		for i, to := range some {
			fresh, err := s.visit(to, s.turns[i].Over)
			if err != nil {
				return nil, err
			}
			if fresh {
				next = append(next, to)
			}
		}
	}
	return next, nil
}

// step takes the steps to some branches.
func (s *search) step(branches []*branch) (err error) {
	for i, b := range branches {
		if b.game, err = Copy(b.parent.game, s.rng); err != nil {
			return err
		}
		s.turns[i].Game, s.turns[i].Action = b.game, Action{Choice: b.action}
	}
	return s.Take(s.turns[:len(branches)])
}

// visit looks at a branch, and reports whether the search should go on from there.
func (s *search) visit(b *branch, over bool) (bool, error) {
	there, err := s.goal.Reached(b.game)
	if there {
		s.way = Way{Found: true, Actions: b.actions(), First: s.way.First | b.first}
	}
	if over || s.way.Found || err != nil {
		return false, err
	}
	key, err := KeyOf(b.game)
	if known := s.seen[key]; known != nil || err != nil {
		if known != nil && known.depth == b.depth {
			known.first |= b.first
		}
		return false, err
	}
	s.seen[key] = b
	return true, nil
}

func (b *branch) actions() (actions []int) {
	for ; b.parent != nil; b = b.parent {
		actions = append(actions, b.action)
	}
	slices.Reverse(actions)
	return actions
}
