package gym

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"slices"

	"loupe/envs"
	"loupe/stats"
)

// Game is an episode.
type Game struct {
	world   *World
	seed    int
	history *history
	seen    *sight
	// earlier has the observations before, as far back as the stack goes, oldest first.
	earlier [][]byte
}

// State implements envs.Game.
func (g *Game) State() (envs.State, error) { return &State{game: *g}, nil }

// Copy implements envs.Copier. It costs nothing until the copy is used.
func (g *Game) Copy(rng *rand.Rand) (envs.Game, error) {
	twin := *g
	if rng != nil {
		twin.history = &history{before: g.history, entry: []any{"luck", rng.Uint32()}}
	}
	return &twin, nil
}

// Key implements envs.Keyed.
func (g *Game) Key() uint64 {
	var hash maphash.Hash
	hash.SetSeed(envs.KeySeed)
	for _, observation := range g.earlier {
		hash.Write(observation)
	}
	hash.Write(g.seen.observation)
	return hash.Sum64()
}

// TimedOut is for [envs.TimedOut].
func (g *Game) TimedOut() bool { return g.seen.truncated && !g.seen.terminated }

// Step implements envs.Game.
func (g *Game) Step(action int, events []float32) (bool, error) {
	turns := []envs.Turn{{Game: g, Action: envs.Action{Choice: action}, Events: events}}
	err := g.world.take(turns)
	return turns[0].Over, err
}

// take is [envs.Rules.Together].
func (w *World) take(turns []envs.Turn) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.room = max(w.room, 2*len(turns))
	requests, slots, busy := make([]request, w.Workers), make([]*slot, len(turns)), make(map[*slot]bool, len(turns))
	for i, turn := range turns {
		s, entries := w.seat(turn.Game.(*Game), busy)
		r := &requests[w.workerOf(s)]
		r.add(s, entries)
		r.Actions, slots[i], busy[s] = append(r.Actions, actionOf(turn.Action)), s, true
	}
	replies, err := w.exchange(requests)
	for i := 0; i < len(turns) && err == nil; i++ {
		g, body := turns[i].Game.(*Game), &replies[w.workerOf(slots[i])].body
		if g.world.stack > 1 {
			g.earlier = append(slices.Clip(g.earlier[max(len(g.earlier)+2-g.world.stack, 0):]), g.seen.observation)
		}
		g.history = &history{before: g.history, action: actionOf(turns[i].Action)}
		g.seen, *body = w.readSight(*body)
		turns[i].Events[0], turns[i].Over = float32(g.seen.reward), g.seen.terminated || g.seen.truncated
		w.hold(slots[i], g.history, turns[i].Over)
		if !stats.Finite(float64(turns[i].Events[0])) {
			err = w.settle(fmt.Errorf("a step paid %g: want a finite reward", g.seen.reward))
		}
	}
	return err
}

func actionOf(a envs.Action) any {
	if a.Values == nil {
		return a.Choice
	}
	return a.Values
}

// do adds an entry other than a step to the game's history, and reports whether it applied.
func (g *Game) do(entry ...any) (bool, error) {
	w := g.world
	w.mutex.Lock()
	defer w.mutex.Unlock()
	s, entries := w.seat(g, nil)
	r, err := w.one(s, entries, request{Do: entry})
	if err != nil {
		return false, err
	}
	g.history = &history{before: g.history, entry: entry}
	g.seen, _ = w.readSight(r.body)
	w.hold(s, g.history, false)
	return string(r.Answer) == "true", nil
}

// query puts a question about the game's state to the bridge.
func (g *Game) query(question, name string) (reply, error) {
	w := g.world
	w.mutex.Lock()
	defer w.mutex.Unlock()
	s, entries := w.seat(g, nil)
	w.hold(s, g.history, g.seen.terminated || g.seen.truncated)
	return w.one(s, entries, request{Ask: []string{question, name}})
}

func (g *Game) ask(question, name string, answer any) error {
	r, err := g.query(question, name)
	if err == nil && json.Unmarshal(r.Answer, answer) != nil {
		err = fmt.Errorf("in the world %s, %s of %q gave %.80s, which is not of the right form", g.world.Name, question, name, r.Answer)
	}
	return err
}

// Get reads an attribute of the innermost environment, such as "state" or "grid.width", as JSON would give it.
func (g *Game) Get(path string) (value any, err error) {
	err = g.ask("get", path, &value)
	return value, err
}

// Set changes one, and with it what the game shows.
func (g *Game) Set(path string, value any) error {
	_, err := g.do("set", path, value)
	return err
}

func (g *Game) trait(i int) (any, error) {
	if g.seen.traits == nil {
		if err := g.ask("traits", "", &g.seen.traits); err != nil {
			return nil, err
		}
	}
	switch value := g.seen.traits[i].(type) {
	case float64, string, bool:
		return value, nil
	}
	return nil, fmt.Errorf("in the world %s, the trait %q must be a number, a string, True or False, not %.60s", g.world.Name, g.world.Traits[i], fmt.Sprint(g.seen.traits[i]))
}

// plan asks a goal's planner, which gives a shortest way for each action that begins one, or None if it does not know.
func (g *Game) plan(goal string) (way envs.Way, _ error) {
	var ways [][]int
	if err := g.ask("plan", goal, &ways); err != nil || len(ways) == 0 {
		return envs.Way{None: ways != nil}, err
	}
	for _, actions := range ways {
		if slices.ContainsFunc(actions, func(action int) bool { return action < 0 || action >= g.world.Actions.Outputs() }) {
			return way, errors.New("the plan of " + goal + " holds a number that is no action")
		}
		if len(actions) > 0 {
			way.First |= 1 << actions[0]
		}
	}
	way.Found, way.Actions = true, ways[0]
	return way, nil
}
