package grid

import "loupe/envs"

// Plan holds the shortest paths from every square to one target, as the walls
// stood when it was made. Objects are no obstacle to it.
type Plan struct {
	floor  Floor
	target envs.Square
	// reach[y][x] is the distance plus one, so 0 where there is no path.
	reach [envs.MaxSide][envs.MaxSide]int16
}

// Plan searches breadth first from the target. Nothing reaches a target that
// is not open.
func (f *Floor) Plan(target envs.Square) *Plan {
	p := &Plan{floor: *f, target: target}
	if f.Open(target) {
		p.search()
	}
	return p
}

func (p *Plan) search() {
	unseen := p.floor
	unseen.Toggle(p.target)
	p.reach[p.target.Y][p.target.X] = 1
	queue := append(make([]Spot, 0, envs.MaxSide*envs.MaxSide), SpotOf(p.target))
	for i := 0; i < len(queue); i++ {
		sq := queue[i].Square()
		for move := range envs.Stay {
			if to := move.From(sq); unseen.Open(to) {
				unseen.Toggle(to)
				p.reach[to.Y][to.X] = p.reach[sq.Y][sq.X] + 1
				queue = append(queue, SpotOf(to))
			}
		}
	}
}

// Target gives the square that the plan leads to.
func (p *Plan) Target() envs.Square { return p.target }

// Distance gives the fewest steps from a square to the target, or -1 if there
// is no path.
func (p *Plan) Distance(sq envs.Square) int {
	if !p.floor.Open(sq) {
		return -1
	}
	return int(p.reach[sq.Y][sq.X]) - 1
}

// Optimal reports whether a move begins a shortest path. On the target only
// [envs.Stay] is optimal, and where there is no path nothing is.
func (p *Plan) Optimal(sq envs.Square, move envs.Move) bool {
	d := p.Distance(sq)
	if d <= 0 {
		return d == 0 && move == envs.Stay
	}
	return p.Distance(move.From(sq)) == d-1
}

// Best gives the first optimal move in the order left, right, up, down, or
// else [envs.Stay].
func (p *Plan) Best(sq envs.Square) envs.Move {
	for move := range envs.Stay {
		if p.Optimal(sq, move) {
			return move
		}
	}
	return envs.Stay
}

// Path lists the squares that [Plan.Best] walks, with both ends included. It
// is nil if there is no path.
func (p *Plan) Path(from envs.Square) []envs.Square {
	d := p.Distance(from)
	if d < 0 {
		return nil
	}
	path := make([]envs.Square, d+1)
	for i := range path {
		path[i] = from
		from = p.Best(from).From(from)
	}
	return path
}
