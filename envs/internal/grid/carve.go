package grid

import (
	"loupe/envs"
	"loupe/envs/internal/twister"
)

// A maze's rooms are its squares with both coordinates even. A passage is a
// square between two rooms.
const (
	maxRoomsAcross = (envs.MaxSide + 1) / 2
	maxRooms       = maxRoomsAcross * maxRoomsAcross
	// MaxPassages is the most passages in a maze.
	MaxPassages = 2 * maxRoomsAcross * (maxRoomsAcross - 1)
	// MaxFloor is the most squares that Carve digs.
	MaxFloor = 2*maxRooms - 1
)

// PassageCount is the number of random words that carving a maze consumes.
func PassageCount(size int) int { return (size + 1) * (size - 1) / 2 }

// Carve digs a loop-free maze of the given size by Procgen's form of Kruskal's
// algorithm, with its bottom-left square at origin. It takes one word of draws
// for each passage, and appends the squares to dug in the order that they
// first became floor.
func (f *Floor) Carve(origin envs.Square, size int, draws []uint32, dug []Spot) []Spot {
	passages := ListPassages(size, make([]Spot, 0, MaxPassages))
	var rooms roomSets
	rooms.init()
	dig := func(s Spot) {
		s = Spot{s.X + int8(origin.X), s.Y + int8(origin.Y)}
		if bit := uint32(1) << uint(s.X); f[s.Y]&bit == 0 {
			f[s.Y] |= bit
			dug = append(dug, s)
		}
	}
	across := (size + 1) / 2
	for apart := across * across; apart > 1; draws = draws[1:] {
		i := draws[0] % uint32(len(passages))
		p := passages[i]
		passages = append(passages[:i], passages[i+1:]...)
		low, high := Spot{p.X &^ 1, p.Y &^ 1}, Spot{p.X + p.X&1, p.Y + p.Y&1}
		if rooms.join(low, high) {
			dig(low)
			dig(p)
			dig(high)
			apart--
		}
	}
	return dug
}

// CarveWith is Carve with Procgen's draws.
func (f *Floor) CarveWith(rng *twister.Source, origin envs.Square, size int, dug []Spot) []Spot {
	var draws [MaxPassages]uint32
	for i := range PassageCount(size) {
		draws[i] = rng.Next()
	}
	return f.Carve(origin, size, draws[:], dug)
}

// ListPassages appends the horizontal passages and then the vertical ones,
// each sorted by x and then y.
func ListPassages(size int, list []Spot) []Spot {
	for _, first := range [...]Spot{{1, 0}, {0, 1}} {
		for x := first.X; int(x) < size; x += 2 {
			for y := first.Y; int(y) < size; y += 2 {
				list = append(list, Spot{x, y})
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

func (r *roomSets) root(room Spot) uint8 {
	i := uint8(room.X)/2*maxRoomsAcross + uint8(room.Y)/2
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
func (r *roomSets) join(a, b Spot) bool {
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
