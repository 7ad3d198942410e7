package heist

import (
	"loupe/envs"
	"loupe/envs/internal/draw"
	"loupe/envs/internal/grid"
)

// Render draws the level into the first [envs.FrameBytes] of rgb.
func (h *Level) Render(rgb []byte) { h.draw(draw.On(rgb)) }

// Draw writes what Render does as a draw list, reusing the list's memory.
func (h *Level) Draw(into *envs.DrawList) { h.draw(draw.Into(into)) }

func (h *Level) draw(p draw.Pen) {
	cam, whole := h.camera()
	if !h.sprites.scenery.Begin(p, &h.floor, h.world, h.background) {
		h.sprites.scenery.Paint(p, cam, h.world, h.background, whole, h.tile)
	}
	around := func(at, half Point) draw.Box { return cam.Box(at[0]-half[0], at[1]+half[1], 2*half[0], 2*half[1], 0) }
	for i, b := range h.bodies[:h.count] {
		if h.present(i) {
			p.Draw(h.sprites.bodies[b.Kind][b.Colour], around(b.At, halves[b.Kind]), draw.WholeFrame)
		}
	}
	p.DrawTurned(h.sprites.agent, around(h.at, Point{agentHalf, agentHalf}), h.heading)
	for colour, held := range h.keys {
		for slot := range held {
			if h.Game() == Family {
				slot = colour
			}
			p.DrawTurned(h.sprites.bodies[Key][colour], keySlot(cam, slot), draw.QuarterTurn)
		}
	}
}

// follows reports whether the camera follows the agent, as in memory mode.
func (h *Level) follows() bool { return h.world == worlds.Memory }

// tile gives a square's picture, or nil. Only the memory mode walls in its world.
func (h *Level) tile(sq envs.Square) *envs.Picture {
	if h.Open(sq) || !grid.Inside(sq, h.world) && !h.follows() {
		return nil
	}
	return h.sprites.scenery.Wall
}

// camera also gives the squares in view.
func (h *Level) camera() (draw.Camera, draw.Patch) {
	if h.follows() {
		return draw.NewCamera(draw.MemoryView, h.at[0], h.at[1]), draw.Whole(h.at.Square(), draw.MemoryView)
	}
	middle := envs.Square{X: h.world / 2, Y: h.world / 2}
	at := Centre(middle)
	return draw.NewCamera(h.world, at[0], at[1]), draw.Whole(middle, h.world)
}

// keySlot is where a held key shows, counting from the top right.
func keySlot(c draw.Camera, slot int) draw.Box {
	const half, aspect = float32(0.03), float32(84.0 / 52)
	wide := half
	tall := wide / aspect
	x, y := float32(1-float64(float64(half)*(2*float64(slot)+1.25))), float32(0.75*float64(half))
	return draw.Box{Left: c.Pixels(x - wide), Top: c.Pixels(y + tall), Width: c.Pixels(2 * wide), Height: c.Pixels(2 * tall)}
}

// Cell gives the position of a point in a side x side map of the frame, such as
// a layer's activations, with row 0 at the top. In memory mode, a point that is
// out of view falls outside the map.
func (h *Level) Cell(at Point, side int) (row, col int) {
	cam, _ := h.camera()
	b := cam.Box(at[0], at[1], 0, 0, 0)
	cell := Point{b.Left * float32(side) / envs.FrameSide, b.Top * float32(side) / envs.FrameSide}.Square()
	return cell.Y, cell.X
}
