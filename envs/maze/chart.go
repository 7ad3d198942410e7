package maze

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"loupe/envs"
	"loupe/envs/internal/grid"
)

// MaxStates is the most states in a [Chart], about 70 MB: 10 gems in the largest maze.
const MaxStates = 1 << 18

// Chart is a level's exact model. A state is the mouse's square, the gems that
// remain and what levers have done. It knows no limit on steps.
type Chart struct {
	// Outcomes is by state and move. State 0 is the level as it stood.
	Outcomes [][envs.Moves]Outcome
	places   []place
	stages   []*stage
}

// Outcome is what a move leads to.
type Outcome struct {
	// Next is a state, or [Over].
	Next     int32
	Register float32
	happened [EventCount]bool
}

// Over follows the move that reaches the goal.
const Over = -1

// Events gives what the move brings about.
func (o Outcome) Events() (events Events) {
	for k, happened := range o.happened {
		if happened {
			events[k] = 1
		}
	}
	return events
}

// stage is the states that differ only in the mouse's square.
type stage struct {
	level Level
	// numbers[y][x] is the state plus one, so 0 where there is none.
	numbers [envs.MaxSide][envs.MaxSide]int32
}

type stageKey struct {
	tiles           tiling
	pulled, rewired bool
}

func (l *Level) stageKey() stageKey { return stageKey{l.tiles, l.Pulled(), l.Rewired()} }

type place struct {
	stage *stage
	at    grid.Spot
}

// Chart lists every state that the mouse can reach, from where it stands or from
// any of the open squares given.
func (l *Level) Chart(also ...envs.Square) (*Chart, error) {
	if l.at[Mouse] == grid.Nowhere {
		return nil, errors.New("cannot plan in a level that has no mouse: place one first")
	}
	first := &stage{level: *l}
	c, stages := &Chart{stages: []*stage{first}}, map[stageKey]*stage{l.stageKey(): first}
	c.number(place{first, l.at[Mouse]})
	for _, sq := range also {
		if !l.Open(sq) {
			return nil, fmt.Errorf("cannot plan from square %v: it is a wall", sq)
		}
		c.number(place{first, grid.SpotOf(sq)})
	}
	for s := 0; s < len(c.places); s++ {
		if s >= MaxStates {
			return nil, fmt.Errorf("the level has over %d states, too many to plan exactly: each of its %d gems doubles them", MaxStates, len(l.Tiled(GemTile)))
		}
		var outcomes [envs.Moves]Outcome
		for move := range outcomes {
			in, after := c.places[s].stage, c.places[s].level()
			events, over := after.Act(envs.Move(move))
			o := &outcomes[move]
			o.Next, o.Register = Over, after.Register()
			for k, count := range events {
				o.happened[k] = count > 0
			}
			if o.happened[GemEvent] || o.happened[LeverEvent] {
				if in = stages[after.stageKey()]; in == nil {
					in = &stage{level: after}
					stages[after.stageKey()], c.stages = in, append(c.stages, in)
				}
			}
			if !over {
				o.Next = c.number(place{in, after.at[Mouse]})
			}
		}
		c.Outcomes = append(c.Outcomes, outcomes)
	}
	return c, nil
}

func (c *Chart) number(p place) int32 {
	n := &p.stage.numbers[p.at.Y][p.at.X]
	if *n == 0 {
		c.places = append(c.places, p)
		*n = int32(len(c.places))
	}
	return *n - 1
}

func (p place) level() Level {
	l := p.stage.level
	l.at[Mouse] = p.at
	return l
}

// Level gives a level in a state. Its facing, steps and register are no part of that.
func (c *Chart) Level(state int) *Level {
	l := c.places[state].level()
	return &l
}

// State finds a later moment of the charted level.
func (c *Chart) State(l *Level) (state int, ok bool) {
	for _, in := range c.stages {
		if at := l.at[Mouse]; at != grid.Nowhere && in.level.stageKey() == l.stageKey() {
			state = int(in.numbers[at.Y][at.X]) - 1
			return state, state >= 0
		}
	}
	return -1, false
}

// At finds the state that differs from state 0 only in the mouse's square.
func (c *Chart) At(sq envs.Square) (state int, ok bool) {
	if first := c.stages[0]; first.level.Open(sq) {
		state = int(first.numbers[sq.Y][sq.X]) - 1
		return state, state >= 0
	}
	return -1, false
}

// Table has a number for each state and move.
type Table [][envs.Moves]float64

// Rewards weighs every move's events.
func (c *Chart) Rewards(weights Events) Table {
	rewards := make(Table, len(c.Outcomes))
	for s := range c.Outcomes {
		for move := range envs.Moves {
			for k, happened := range c.Outcomes[s][move].happened {
				if happened {
					rewards[s][move] += weights[k]
				}
			}
		}
	}
	return rewards
}

// MaxDiscount keeps every sum finite, and every plan quick.
const MaxDiscount = 0.9999

// CheckDiscount refuses a discount that a [Chart] cannot plan with.
func CheckDiscount(discount float64) error {
	if !(discount >= 0 && discount <= MaxDiscount) {
		return fmt.Errorf("the discount must be from 0 to %g, but is %g", MaxDiscount, discount)
	}
	return nil
}

// Solution is the best that can be done in each state.
type Solution struct {
	Value []float64
	Q     Table
	// Best is the first of the best moves, in the order left, right, up, down
	// and stay. It never walks into a wall if staying is as good.
	Best []envs.Move
}

// Solve is the exact planner, for finite rewards and a discount that [CheckDiscount] accepts.
func (c *Chart) Solve(rewards Table, discount float64) Solution {
	n := len(c.Outcomes)
	sol := Solution{make([]float64, n), make(Table, n), make([]envs.Move, n)}
	// Staying for ever is always open, so values start from that and only rise.
	tolerance := 0.0
	for s := range n {
		sol.Value[s] = rewards[s][envs.Stay]
		if c.Outcomes[s][envs.Stay].Next != Over {
			sol.Value[s] /= 1 - discount
		}
		for _, r := range rewards[s] {
			tolerance = max(tolerance, 1e-14*math.Abs(r)/(1-discount))
		}
	}
	// Sweeps alternate in direction, as value flows both ways through the list.
	for s, step, sweep, rose := n-1, -1, 1, true; rose; s, step, sweep = s-step, -step, sweep+1 {
		if sweep%sweepsBeforeLeap == 0 {
			c.leap(&sol, rewards, discount)
		}
		for rose = false; uint(s) < uint(n); s += step {
			best := sol.Value[s]
			for move := range envs.Moves {
				q := rewards[s][move]
				if next := c.Outcomes[s][move].Next; next != Over {
					q += float64(discount * sol.Value[next])
				}
				sol.Q[s][move] = q
				if q > best {
					best = q
				}
			}
			rose, sol.Value[s] = rose || best > sol.Value[s]+tolerance, best
		}
	}
	for s := range n {
		sol.Best[s] = c.best(s, &sol.Q[s], 100*tolerance)
	}
	return sol
}

const sweepsBeforeLeap = 32

// leap raises each value to what the greedy policy earns for ever. Sweeps alone
// take about 30 / (1 - discount) rounds to sum the laps of a cycle that pays.
func (c *Chart) leap(sol *Solution, rewards Table, discount float64) {
	for s, q := range sol.Q {
		sol.Best[s] = envs.Move(slices.Index(q[:], slices.Max(q[:])))
	}
	for s, earned := range c.sums(sol.Best, discount, func(s int32) Events { return Events{rewards[s][sol.Best[s]]} }) {
		sol.Value[s] = max(sol.Value[s], earned[0])
	}
}

func (c *Chart) best(s int, q *[envs.Moves]float64, tolerance float64) envs.Move {
	best := envs.Stay
	for move := range envs.Stay {
		switch blocked := c.Outcomes[s][move].Next == int32(s); {
		case q[move] > q[best]+tolerance, best == envs.Stay && !blocked && q[move] >= q[best]-tolerance:
			best = move
		}
	}
	return best
}

// Successors gives the discounted sum of the events to come from each state,
// for a policy that has one move for each.
func (c *Chart) Successors(policy []envs.Move, discount float64) []Events {
	return c.sums(policy, discount, func(s int32) Events { return c.Outcomes[s][policy[s]].Events() })
}

// sums is Successors for whatever the policy's move in each state brings.
func (c *Chart) sums(policy []envs.Move, discount float64, brings func(state int32) Events) []Events {
	const unseen, open, done = 0, 1, 2
	sums, marks := make([]Events, len(c.Outcomes)), make([]uint8, len(c.Outcomes))
	var path []int32
	for start := range sums {
		path = path[:0]
		s := int32(start)
		for ; s != Over && marks[s] == unseen; s = c.Outcomes[s][policy[s]].Next {
			marks[s], path = open, append(path, s)
		}
		if s != Over && marks[s] == open { // a cycle, whose laps sum as a geometric series
			lap, weight := Events{}, 1.0
			for at, begun := s, false; at != s || !begun; at, begun = c.Outcomes[at][policy[at]].Next, true {
				lap, weight = lap.plus(weight, brings(at)), weight*discount
			}
			sums[s] = Events{}.plus(1/(1-weight), lap)
		}
		for _, at := range slices.Backward(path) {
			sum := brings(at)
			if next := c.Outcomes[at][policy[at]].Next; next != Over {
				sum = sum.plus(discount, sums[next])
			}
			sums[at], marks[at] = sum, done
		}
	}
	return sums
}

// After gives the discounted events to come from one move, and then from the policy whose successors are given.
func (c *Chart) After(successors []Events, state int, move envs.Move, discount float64) Events {
	o := c.Outcomes[state][move]
	if o.Next == Over {
		return o.Events()
	}
	return o.Events().plus(discount, successors[o.Next])
}

func (e Events) plus(factor float64, more Events) Events {
	for k := range e {
		e[k] += float64(factor * more[k])
	}
	return e
}

// Expected is [Chart.Successors] for a policy that gives each move's
// probability in each state. It is exact to 1e-9 of the largest possible sum.
func (c *Chart) Expected(policy func(state int) [envs.Moves]float64, discount float64) []Events {
	chances := make(Table, len(c.Outcomes))
	for s := range chances {
		chances[s] = policy(s)
	}
	sums := make([]Events, len(c.Outcomes))
	for change := 1.0; change > 1e-9; {
		change = 0
		for s := len(sums) - 1; s >= 0; s-- {
			var sum Events
			for move, chance := range chances[s] {
				sum = sum.plus(chance, c.After(sums, s, envs.Move(move), discount))
			}
			for k := range sum {
				change = max(change, math.Abs(sum[k]-sums[s][k]))
			}
			sums[s] = sum
		}
	}
	return sums
}
