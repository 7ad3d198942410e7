package heist

import (
	"slices"

	"loupe/envs"
)

// Route is the navigator's way to the next thing that it needs.
type Route struct {
	Target Body
	// Squares run from the agent's to the target's, both included.
	Squares []envs.Square
}

// Route leads to the nearest useful body that no locked door shuts off: in
// heist a key or the exit, and in the chest games a chest while a key is held,
// or else a key. It reports false if there is none.
func (h *Level) Route() (route Route, ok bool) {
	plan := h.passable().Plan(h.at.Square())
	wanted, nearest := Key, -1
	if h.Game() == ChestsFamily && h.keys[Green] > 0 {
		wanted = Chest
	}
	for i, b := range h.bodies[:h.count] {
		d := plan.Distance(b.At.Square())
		if h.present(i) && (b.Kind == wanted || b.Kind == Exit) && d >= 0 && (nearest < 0 || d < nearest) {
			route.Target, nearest = b, d
		}
	}
	if nearest < 0 {
		return route, false
	}
	route.Squares = plan.Path(route.Target.At.Square())
	slices.Reverse(route.Squares)
	return route, true
}

// Advice is what the navigator makes of a state.
type Advice struct {
	Route
	// Best is its own action, and Good marks all that get on along the route.
	Best int
	Good [envs.Actions]bool
}

// Navigate steers along the [Level.Route], or stays if there is none. Like a
// policy it does not know the agent's velocity. It pushes towards the next
// square, and also sideways where the agent would catch on a corner.
func (h *Level) Navigate() Advice {
	if route, ok := h.Route(); ok {
		return h.steer(route)
	}
	a := Advice{Best: envs.Stay.Action()}
	a.Good[a.Best] = true
	return a
}

func (h *Level) steer(route Route) Advice {
	const clearance = 0.5 - solidHalf
	a := Advice{Route: route, Best: envs.Stay.Action()}
	here := h.at.Square()
	way := Point{route.Target.At[0] - h.at[0], route.Target.At[1] - h.at[1]}
	if len(route.Squares) > 1 {
		way = Point{float32(route.Squares[1].X - here.X), float32(route.Squares[1].Y - here.Y)}
	}
	along, across := 0, 1
	if abs32(way[1]) > abs32(way[0]) {
		along, across = 1, 0
	}
	off := h.at[across] - Centre(here)[across]
	aligned := abs32(off) < clearance
	for side := -1; side <= 1; side++ {
		var thrust, aside [2]int
		thrust[along], thrust[across], aside[across] = sign(way[along]), side, side
		centring, walled := side == -sign(off), !h.Open(envs.Square{X: here.X + aside[0], Y: here.Y + aside[1]})
		a.Good[actionOf(thrust)] = centring || aligned && (side == 0 || walled)
		if aligned && side == 0 || !aligned && centring {
			a.Best = actionOf(thrust)
		}
	}
	return a
}

// Tour lists the squares of route after route, from the agent's until the level
// is complete or nothing useful is left.
func (h *Level) Tour() []envs.Square {
	ghost, tour := *h, []envs.Square{h.at.Square()}
	for {
		route, ok := ghost.Route()
		if !ok {
			return tour
		}
		tour = append(tour, route.Squares[1:]...)
		for _, sq := range route.Squares {
			ghost.at = Centre(sq)
			if _, complete := ghost.touch(); complete {
				return tour
			}
		}
	}
}
