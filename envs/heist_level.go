package envs

import (
	"cmp"
	"slices"
)

// heistVariant says what a heist game puts in its maze.
type heistVariant uint8

const (
	notHeist heistVariant = iota
	lockedDoors
	manyChests
	manyKeys
)

var heistWorlds = worlds{9, 13, 23}

// heist makes a level, draw for draw as Procgen does.
func (s *levelSource) heist(seed uint32) *Heist {
	var rng twister
	rng.seed(seed)
	background := s.background(&rng)
	rng.next() // two fractions that heist does not use
	rng.next()
	difficulty := rng.below((s.world - 3) / 2)
	size, count := 5+2*difficulty, 0
	if s.world == heistWorlds.memory {
		count = rng.below(4)
	} else {
		count = difficulty + rng.below(2)
	}
	h := &Heist{ground: solidLevel(s.world, size, background, s.sprites.ground), theme: s.theme.orDefault(), sprites: s.sprites,
		keyPenalty: s.keyPenalty, stepPenalty: s.stepPenalty}

	f := furnisher{rng: &rng}
	f.floor.carveWith(&rng, Square{}, size, make([]spot, 0, maxFloor))
	f.plain = f.floor
	switch s.game.heist {
	case manyChests:
		h.quota = f.chests(2*(count+1), count+1)
	case manyKeys:
		h.quota = f.chests(count+1, 2*(count+1))
	default:
		f.doors(min(count, int(colourCount)))
	}
	f.settle(h)
	for step := range HeistStepLimit {
		h.coins[step/64] |= uint64(rng.next()&1) << (step % 64)
	}
	h.Restart()
	return h
}

// furnisher fills a maze whose bottom left is the square (0, 0).
type furnisher struct {
	rng *twister
	// plain is the floor with nothing on it yet.
	floor, plain floorPlan
	agent        Square
	things       []thing
}

type thing struct {
	Body
	Square
}

func (f *furnisher) put(kind Kind, colour Colour, sq Square) {
	f.things = append(f.things, thing{Body{Kind: kind, Colour: colour}, sq})
	f.plain[sq.Y] &^= 1 << sq.X
}

func (f *furnisher) pick(list []Square) Square { return list[f.rng.below(len(list))] }

// sample draws n squares that have at least so many ways out.
func (f *furnisher) sample(n, ways int) []Square {
	list := slices.DeleteFunc(f.floor.squares(), func(sq Square) bool { return len(f.floor.beside(sq)) < ways })
	if n > len(list) {
		return list
	}
	chosen := make([]Square, n)
	for i := range chosen {
		at := f.rng.below(len(list))
		chosen[i] = list[at]
		list = slices.Delete(list, at, at+1)
	}
	return chosen
}

// chests gives the number that must be opened.
func (f *furnisher) chests(chests, keys int) int {
	for i, sq := range f.sample(chests+keys, 2) {
		if i < chests {
			f.put(Chest, Blue, sq)
		} else {
			f.put(Key, Green, sq)
		}
	}
	f.agent = f.pick(f.plain.squares())
	return min(chests, keys)
}

// doors hides each key behind the door before it, and the exit behind the last.
func (f *furnisher) doors(n int) {
	var uncoloured, reached floorPlan
	doors := f.sample(n, 3)
	for _, sq := range doors {
		uncoloured.toggle(sq)
		f.plain.toggle(sq)
	}
	plain := f.plain.squares()
	for f.agent = f.pick(plain); len(uncoloured.beside(f.agent)) > 0; {
		f.agent = f.pick(plain)
	}
	reached.toggle(f.agent)
	for colour := range Colour(len(doors)) {
		layers := f.spread(&reached)
		first := slices.IndexFunc(layers, func(sq Square) bool { return len(uncoloured.beside(sq)) > 0 })
		door := uncoloured.beside(layers[first])[0]
		uncoloured.toggle(door)
		f.put(Door, colour, door)
		f.put(Key, colour, f.pickNew(&reached, layers))
		reached.toggle(door)
	}
	f.put(Exit, 0, f.pickNew(&reached, f.spread(&reached)))
}

// spread lists a set and the plain squares that connect to it, by distance from
// the set and then in row order.
func (f *furnisher) spread(from *floorPlan) (layers []Square) {
	seen := *from
	for layer := seen; layer != (floorPlan{}); {
		squares := layer.squares()
		layers, layer = append(layers, squares...), floorPlan{}
		for _, sq := range squares {
			for _, to := range f.plain.beside(sq) {
				if !seen.open(to) {
					seen.toggle(to)
					layer.toggle(to)
				}
			}
		}
	}
	return layers
}

// pickNew adds squares to the reached set, and picks one that was not in it.
func (f *furnisher) pickNew(reached *floorPlan, squares []Square) Square {
	var fresh floorPlan
	for _, sq := range squares {
		if !reached.open(sq) {
			reached.toggle(sq)
			fresh.toggle(sq)
		}
	}
	return f.pick(fresh.squares())
}

// beside lists a square's neighbours in the set: left, down, up, right.
func (f *floorPlan) beside(sq Square) []Square {
	list := make([]Square, 0, 4)
	for _, move := range [...]Move{Left, Down, Up, Right} {
		if to := move.From(sq); f.open(to) {
			list = append(list, to)
		}
	}
	return list
}

// settle moves the maze to its place in the world, and makes the bodies.
func (f *furnisher) settle(h *Heist) {
	room := h.World() - h.Size() + 1
	dx, dy := f.rng.below(room), f.rng.below(room)
	for y := range h.Size() {
		h.ground.floor[y+dy] = f.floor[y] << dx
	}
	h.home, h.count = Square{f.agent.X + dx, f.agent.Y + dy}.Centre(), len(f.things)
	slices.SortFunc(f.things, func(a, b thing) int { return cmp.Or(a.X-b.X, a.Y-b.Y) })
	jitter := func(c int) float32 { return float32(0.25*f.rng.fraction()) + 0.375 + float32(c) }
	for i, t := range f.things {
		sq := Square{t.X + dx, t.Y + dy}
		if t.At = sq.Centre(); t.Kind == Key || t.Kind == Exit {
			t.At = Point{jitter(sq.X), jitter(sq.Y)}
		}
		h.bodies[i] = t.Body
	}
}
