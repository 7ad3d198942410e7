package envs

// Plan holds the shortest paths from every square to one target, as the walls
// stood when it was made. Objects are no obstacle to it.
type Plan struct {
	floor  floorPlan
	target Square
	// reach[y][x] is the distance plus one, so 0 where there is no path.
	reach [maxWorld][maxWorld]int16
}

// Plan searches breadth first from the target. Nothing reaches a target that
// is not open.
func (l *Level) Plan(target Square) *Plan {
	p := &Plan{floor: l.floor, target: target}
	if l.Open(target) {
		p.search()
	}
	return p
}

func (p *Plan) search() {
	unseen := p.floor
	unseen.toggle(p.target)
	p.reach[p.target.Y][p.target.X] = 1
	queue := append(make([]spot, 0, maxWorld*maxWorld), spotOf(p.target))
	for i := 0; i < len(queue); i++ {
		sq := queue[i].square()
		for move := range Stay {
			if to := move.From(sq); unseen.open(to) {
				unseen.toggle(to)
				p.reach[to.Y][to.X] = p.reach[sq.Y][sq.X] + 1
				queue = append(queue, spotOf(to))
			}
		}
	}
}

// Target gives the square that the plan leads to.
func (p *Plan) Target() Square { return p.target }

// Distance gives the fewest steps from a square to the target, or -1 if there
// is no path.
func (p *Plan) Distance(sq Square) int {
	if !p.floor.open(sq) {
		return -1
	}
	return int(p.reach[sq.Y][sq.X]) - 1
}

// Optimal reports whether a move begins a shortest path. On the target only
// [Stay] is optimal, and where there is no path nothing is.
func (p *Plan) Optimal(sq Square, move Move) bool {
	d := p.Distance(sq)
	if d <= 0 {
		return d == 0 && move == Stay
	}
	return p.Distance(move.From(sq)) == d-1
}

// Best gives the first optimal move in the order left, right, up, down, or
// else [Stay].
func (p *Plan) Best(sq Square) Move {
	for move := range Stay {
		if p.Optimal(sq, move) {
			return move
		}
	}
	return Stay
}

// Path lists the squares that [Plan.Best] walks, with both ends included. It
// is nil if there is no path.
func (p *Plan) Path(from Square) []Square {
	d := p.Distance(from)
	if d < 0 {
		return nil
	}
	path := make([]Square, d+1)
	for i := range path {
		path[i] = from
		from = p.Best(from).From(from)
	}
	return path
}
