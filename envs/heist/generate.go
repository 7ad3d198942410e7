package heist

import (
	"cmp"
	"slices"

	"loupe/envs"
	"loupe/envs/internal/grid"
	"loupe/envs/internal/twister"
)

// generate makes a level, draw for draw as Procgen does.
func generate(o Options, pictures *sprites, seed uint32) *Level {
	var rng twister.Source
	rng.Seed(seed)
	background := rng.Background(o.NoBackground)
	world := worlds.Of(o.Mode)
	rng.Next() // two fractions that heist does not use
	rng.Next()
	difficulty := rng.Below((world - 3) / 2)
	size, count := 5+2*difficulty, 0
	if world == worlds.Memory {
		count = rng.Below(4)
	} else {
		count = difficulty + rng.Below(2)
	}
	h := &Level{world: world, size: size, background: background, sprites: pictures, keyPenalty: o.KeyPenalty, stepPenalty: o.StepPenalty}

	f := furnisher{rng: &rng}
	f.floor.CarveWith(&rng, envs.Square{}, size, make([]grid.Spot, 0, grid.MaxFloor))
	f.plain = f.floor
	switch o.Game {
	case manyChests:
		h.quota = f.chests(2*(count+1), count+1)
	case manyKeys:
		h.quota = f.chests(count+1, 2*(count+1))
	default:
		f.doors(min(count, int(colourCount)))
	}
	f.settle(h)
	for step := range StepLimit {
		h.coins[step/64] |= uint64(rng.Next()&1) << (step % 64)
	}
	h.Restart()
	return h
}

// furnisher fills a maze whose bottom left is the square (0, 0).
type furnisher struct {
	rng *twister.Source
	// plain is the floor with nothing on it yet.
	floor, plain grid.Floor
	agent        envs.Square
	things       []thing
}

type thing struct {
	Body
	envs.Square
}

func (f *furnisher) put(kind Kind, colour Colour, sq envs.Square) {
	f.things = append(f.things, thing{Body{Kind: kind, Colour: colour}, sq})
	f.plain[sq.Y] &^= 1 << sq.X
}

func (f *furnisher) pick(list []envs.Square) envs.Square { return list[f.rng.Below(len(list))] }

// sample draws n squares that have at least so many ways out.
func (f *furnisher) sample(n, ways int) []envs.Square {
	list := slices.DeleteFunc(f.floor.Squares(), func(sq envs.Square) bool { return len(f.floor.Beside(sq)) < ways })
	if n > len(list) {
		return list
	}
	chosen := make([]envs.Square, n)
	for i := range chosen {
		at := f.rng.Below(len(list))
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
	f.agent = f.pick(f.plain.Squares())
	return min(chests, keys)
}

// doors hides each key behind the door before it, and the exit behind the last.
func (f *furnisher) doors(n int) {
	var uncoloured, reached grid.Floor
	doors := f.sample(n, 3)
	for _, sq := range doors {
		uncoloured.Toggle(sq)
		f.plain.Toggle(sq)
	}
	plain := f.plain.Squares()
	for f.agent = f.pick(plain); len(uncoloured.Beside(f.agent)) > 0; {
		f.agent = f.pick(plain)
	}
	reached.Toggle(f.agent)
	for colour := range Colour(len(doors)) {
		layers := f.spread(&reached)
		first := slices.IndexFunc(layers, func(sq envs.Square) bool { return len(uncoloured.Beside(sq)) > 0 })
		door := uncoloured.Beside(layers[first])[0]
		uncoloured.Toggle(door)
		f.put(Door, colour, door)
		f.put(Key, colour, f.pickNew(&reached, layers))
		reached.Toggle(door)
	}
	f.put(Exit, 0, f.pickNew(&reached, f.spread(&reached)))
}

// spread lists a set and the plain squares that connect to it, by distance from
// the set and then in row order.
func (f *furnisher) spread(from *grid.Floor) (layers []envs.Square) {
	seen := *from
	for layer := seen; layer != (grid.Floor{}); {
		squares := layer.Squares()
		layers, layer = append(layers, squares...), grid.Floor{}
		for _, sq := range squares {
			for _, to := range f.plain.Beside(sq) {
				if !seen.Open(to) {
					seen.Toggle(to)
					layer.Toggle(to)
				}
			}
		}
	}
	return layers
}

// pickNew adds squares to the reached set, and picks one that was not in it.
func (f *furnisher) pickNew(reached *grid.Floor, squares []envs.Square) envs.Square {
	var fresh grid.Floor
	for _, sq := range squares {
		if !reached.Open(sq) {
			reached.Toggle(sq)
			fresh.Toggle(sq)
		}
	}
	return f.pick(fresh.Squares())
}

// settle moves the maze to its place in the world, and makes the bodies.
func (f *furnisher) settle(h *Level) {
	room := h.World() - h.Size() + 1
	dx, dy := f.rng.Below(room), f.rng.Below(room)
	for y := range h.Size() {
		h.floor[y+dy] = f.floor[y] << dx
	}
	h.home, h.count = Centre(envs.Square{X: f.agent.X + dx, Y: f.agent.Y + dy}), len(f.things)
	slices.SortFunc(f.things, func(a, b thing) int { return cmp.Or(a.X-b.X, a.Y-b.Y) })
	jitter := func(c int) float32 { return float32(0.25*f.rng.Fraction()) + 0.375 + float32(c) }
	for i, t := range f.things {
		sq := envs.Square{X: t.X + dx, Y: t.Y + dy}
		t.At = Centre(sq)
		if t.Kind == Key || t.Kind == Exit {
			t.At = Point{jitter(sq.X), jitter(sq.Y)}
		}
		h.bodies[i] = t.Body
	}
}
