package agents

import (
	"cmp"
	"context"
	"math"
	"slices"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn"
)

// Player gives the moves made in each level, from where its mouse stands.
type Player func(ctx context.Context, levels []*maze.Level) ([]Moves, error)

// PolicyPlayer plays as a network does. It recomputes only what differs between one
// level and the next, so the rest of a batch may move a level's last bits.
func PolicyPlayer(policy *nn.Model) Player {
	return func(ctx context.Context, levels []*maze.Level) ([]Moves, error) {
		in, err := Input(policy, levels)
		if err != nil {
			return nil, err
		}
		views := make([]view, len(levels))
		arrows, err := look(ctx, policy, views, in.Alike(), nil)
		moves := make([]Moves, len(levels))
		for i, a := range arrows {
			moves[i] = a.Moves
		}
		return moves, err
	}
}

// PlannerPlayer is the exact planner, which takes a shortest path to each level's goal.
func PlannerPlayer(_ context.Context, levels []*maze.Level) ([]Moves, error) {
	moves := make([]Moves, len(levels))
	for i, l := range levels {
		goal, _ := l.GoalSquare()
		moves[i][l.Plan(goal).Best(l.Mouse())] = 1
	}
	return moves, nil
}

// Chain is a player's Markov chain in one maze, as far as it has been explored.
// Reaching the goal ends it. Most poses carry no probability, and are never shown to the player.
type Chain struct {
	level *maze.Level
	goal  envs.Square
	nodes []node // the first is the start
	index map[pose]int32
	asked int
}

type node struct {
	pose
	known bool
	moves Moves
	next  [envs.Moves]int32
}

// NewChain starts from where the level's mouse stands.
func NewChain(l *maze.Level) *Chain {
	c := &Chain{level: l, index: map[pose]int32{}}
	c.goal, _ = l.GoalSquare()
	c.node(poseOf(l))
	return c
}

// Level gives the chain's maze.
func (c *Chain) Level() *maze.Level { return c.level }

// Asked counts the poses that the player has been shown.
func (c *Chain) Asked() int { return c.asked }

// Likeliest lists the squares that the likeliest moves lead through, until they
// reach the goal, repeat themselves or leave the explored poses.
func (c *Chain) Likeliest() (route []envs.Square) {
	seen := make([]bool, len(c.nodes))
	for i := int32(0); !seen[i]; {
		n := c.nodes[i]
		seen[i], route = true, append(route, n.Square)
		if n.known && n.Square != c.goal {
			i = n.next[slices.Index(n.moves[:], slices.Max(n.moves[:]))]
		}
	}
	return slices.Compact(route)
}

// Planned lists the level with the mouse in each pose of a shortest way to a plan's target, less the last.
func Planned(l *maze.Level, plan *maze.Plan) (levels []*maze.Level) {
	for p := poseOf(l); plan.Distance(p.Square) > 0; p = p.after(l, plan.Best(p.Square)) {
		levels = append(levels, view{l, p}.state())
	}
	return levels
}

func (c *Chain) node(p pose) int32 {
	i, ok := c.index[p]
	if !ok {
		i = int32(len(c.nodes))
		c.index[p], c.nodes = i, append(c.nodes, node{pose: p})
	}
	return i
}

func (c *Chain) learn(i int32, moves Moves) {
	var next [envs.Moves]int32
	for move := range envs.Move(envs.Moves) {
		next[move] = c.node(c.nodes[i].after(c.level, move))
	}
	c.nodes[i] = node{c.nodes[i].pose, true, moves, next}
	c.asked++
}

// Arrival asks for the mean of Discount^(steps taken - fewest possible) on first
// reaching a plan's target. Episodes that end, or take over Limit steps, count as 0.
type Arrival struct {
	Chain    *Chain
	Plan     *maze.Plan
	Discount float64
	Limit    int
	// Enough tells whether the bounds are tight enough.
	Enough func(low, high float64) bool

	// Low counts an episode that leaves the explored poses as 0, and High as
	// perfect from there on. So the true value lies between them.
	Low, High float64
	// Left is the probability of each square after Limit steps, of the episodes still under way.
	Left map[envs.Square]float64
}

// Settle explores each arrival's chain, where most probability leaves it, until the
// bounds are enough or exact. No two arrivals may share a chain.
func Settle(ctx context.Context, play Player, arrivals []*Arrival) error {
	for arrivals = slices.Clone(arrivals); len(arrivals) > 0; {
		wanted := make([][]int32, len(arrivals))
		nn.Parallel(len(arrivals), func(i int) { wanted[i] = arrivals[i].frontier() })
		var levels []*maze.Level
		for i, a := range arrivals {
			for _, n := range wanted[i] {
				levels = append(levels, view{a.Chain.level, a.Chain.nodes[n].pose}.state())
			}
		}
		if len(levels) == 0 {
			break
		}
		moves, err := play(ctx, levels)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		open := arrivals[:0]
		for i, a := range arrivals {
			for _, n := range wanted[i] {
				a.Chain.learn(n, moves[0])
				moves = moves[1:]
			}
			if len(wanted[i]) > 0 {
				open = append(open, a)
			}
		}
		arrivals = open
	}
	return nil
}

// frontier updates the bounds and, unless they will do, lists the poses to explore next.
func (a *Arrival) frontier() (wanted []int32) {
	c, leaks := a.Chain, a.propagate()
	if a.High == a.Low || a.Enough(a.Low, a.High) {
		return nil
	}
	if c.asked == 0 { // a good player keeps to the plan, so one round is all that it needs
		for _, l := range Planned(c.level, a.Plan) {
			wanted = append(wanted, c.node(poseOf(l)))
		}
		return wanted
	}
	largest := slices.Max(leaks)
	for i, leak := range leaks {
		if leak >= largest/8 {
			wanted = append(wanted, int32(i))
		}
	}
	return wanted
}

// propagate sets the bounds, and gives each unexplored pose's share of the gap between them.
func (a *Arrival) propagate() (leaks []float64) {
	const negligible = 1e-15
	nodes, target := a.Chain.nodes, a.Plan.Target()
	a.Low, a.High, a.Left = 0, 0, nil
	fewest := a.Plan.Distance(nodes[0].Square)
	if fewest < 0 {
		return nil
	}
	leaks = make([]float64, len(nodes))
	ahead := make([]float64, len(nodes)) // the discount from a pose to the target, at best
	for i := range nodes {
		if n := &nodes[i]; !n.known {
			ahead[i] = math.Pow(a.Discount, float64(a.Plan.Distance(n.Square)))
		}
	}
	now, then := make([]float64, len(nodes)), make([]float64, len(nodes))
	now[0] = 1
	worth := math.Pow(a.Discount, -float64(fewest))
	for step, live := 0, true; step <= a.Limit && live; step++ {
		live = false
		for i, p := range now {
			switch n := &nodes[i]; {
			case p < negligible:
			case n.Square == target:
				a.Low += p * worth
			case n.Square == a.Chain.goal:
			case !n.known:
				if step+a.Plan.Distance(n.Square) <= a.Limit {
					leaks[i] += p * worth * ahead[i]
				}
			case step == a.Limit:
				if a.Left == nil {
					a.Left = map[envs.Square]float64{}
				}
				a.Left[n.Square] += p
			default:
				live = true
				for move, q := range n.moves {
					then[n.next[move]] += p * float64(q)
				}
			}
		}
		now, then, worth = then, now, worth*a.Discount
		clear(then)
	}
	a.High = a.Low
	for _, leak := range leaks {
		a.High += leak
	}
	return leaks
}
