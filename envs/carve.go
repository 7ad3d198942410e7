package envs

// A maze's rooms are its squares with both coordinates even. A passage is a
// square between two rooms.
const (
	maxRoomsAcross = (maxWorld + 1) / 2
	maxRooms       = maxRoomsAcross * maxRoomsAcross
	maxPassages    = 2 * maxRoomsAcross * (maxRoomsAcross - 1)
	maxFloor       = 2*maxRooms - 1
)

// passageCount is the number of random words that carving a maze consumes.
func passageCount(size int) int { return (size + 1) * (size - 1) / 2 }

// carve digs a loop-free maze of the given size by Procgen's form of Kruskal's
// algorithm, with its bottom-left square at origin. It takes one word of draws
// for each passage, and appends the squares to dug in the order that they
// first became floor.
func (f *floorPlan) carve(origin Square, size int, draws []uint32, dug []spot) []spot {
	passages := listPassages(size, make([]spot, 0, maxPassages))
	var rooms roomSets
	rooms.init()
	dig := func(s spot) {
		s = spot{s.x + int8(origin.X), s.y + int8(origin.Y)}
		if bit := uint32(1) << uint(s.x); f[s.y]&bit == 0 {
			f[s.y] |= bit
			dug = append(dug, s)
		}
	}
	across := (size + 1) / 2
	for apart := across * across; apart > 1; draws = draws[1:] {
		i := draws[0] % uint32(len(passages))
		p := passages[i]
		passages = append(passages[:i], passages[i+1:]...)
		low, high := spot{p.x &^ 1, p.y &^ 1}, spot{p.x + p.x&1, p.y + p.y&1}
		if rooms.join(low, high) {
			dig(low)
			dig(p)
			dig(high)
			apart--
		}
	}
	return dug
}

// carveWith is carve with Procgen's draws.
func (f *floorPlan) carveWith(rng *twister, origin Square, size int, dug []spot) []spot {
	var draws [maxPassages]uint32
	for i := range passageCount(size) {
		draws[i] = rng.next()
	}
	return f.carve(origin, size, draws[:], dug)
}

// listPassages appends the horizontal passages and then the vertical ones,
// each sorted by x and then y.
func listPassages(size int, list []spot) []spot {
	for _, first := range [...]spot{{1, 0}, {0, 1}} {
		for x := first.x; int(x) < size; x += 2 {
			for y := first.y; int(y) < size; y += 2 {
				list = append(list, spot{x, y})
			}
		}
	}
	return list
}

// roomSets is a union-find forest over rooms.
type roomSets struct{ parent, count [maxRooms]uint8 }

func (r *roomSets) init() {
	for i := range r.parent {
		r.parent[i] = uint8(i)
	}
}

func (r *roomSets) root(room spot) uint8 {
	i := uint8(room.x)/2*maxRoomsAcross + uint8(room.y)/2
	// Union by size keeps trees shallow, so three unconditional hops nearly
	// always arrive and spare a branch that cannot be predicted.
	top := r.parent[r.parent[r.parent[i]]]
	for r.parent[top] != top {
		top = r.parent[top]
	}
	r.parent[i] = top
	return top
}

// join connects two rooms, and reports whether they were apart.
func (r *roomSets) join(a, b spot) bool {
	big, small := r.root(a), r.root(b)
	if big == small {
		return false
	}
	if r.count[big] < r.count[small] {
		big, small = small, big
	}
	r.parent[small] = big
	r.count[big] += r.count[small] + 1 // a count leaves out the root, so that 256 rooms fit
	return true
}
