package envs

import (
	"math/rand/v2"
	"slices"
)

// Locate gives an object's place in a game's frame. Unless the goal knows it, that is the middle
// of the pixels that change wherever the object is moved to. It fails if the object does not
// show, or has fewer than three places.
func (g *Goal) Locate(game Game, rng *rand.Rand) (at Point, found bool, _ error) {
	if g.Where != nil {
		return g.Where(game)
	}
	const tries = 12
	var pictures [][]byte // the game's, and then two others, all different
	for try := 0; try <= tries && len(pictures) < 3; try++ {
		shown, err := game, error(nil)
		if try > 0 {
			shown, err = Moved(game, rng, g)
		}
		if err != nil {
			return at, false, err
		}
		state, err := shown.State()
		if err != nil {
			return at, false, err
		}
		rgb := frames.Get().(*[FrameBytes]byte)
		defer frames.Put(rgb)
		state.Render(rgb[:])
		if !slices.ContainsFunc(pictures, func(p []byte) bool { return slices.Equal(p, rgb[:]) }) {
			pictures = append(pictures, rgb[:])
		}
	}
	if len(pictures) < 3 {
		return at, false, nil
	}
	at, found = changedInBoth(pictures[0], pictures[1], pictures[2])
	return at, found, nil
}

// changedInBoth gives the middle of the pixels of a frame that differ in both of two others.
func changedInBoth(own, a, b []byte) (middle Point, some bool) {
	count := 0.0
	for pixel := range FrameSide * FrameSide {
		colour := [3]byte(own[3*pixel:])
		if colour != [3]byte(a[3*pixel:]) && colour != [3]byte(b[3*pixel:]) {
			middle.X += float64(pixel%FrameSide) + 0.5
			middle.Y += float64(pixel/FrameSide) + 0.5
			count++
		}
	}
	return Point{middle.X / count / FrameSide, middle.Y / count / FrameSide}, count > 0
}
