package envs

import "fmt"

// heistSprites is a theme's pictures for the heist games.
type heistSprites struct {
	ground *Theme   // the wall and backgrounds
	agent  *Picture // facing right
	bodies [kindCount][colourCount]*Picture
}

func newHeistSprites(t *Theme, wall, agent, exit *Picture, keys, doors [colourCount]*Picture) *heistSprites {
	ground := &Theme{name: t.name, wall: wall, backgrounds: t.backgrounds}
	return &heistSprites{ground.serve(heistWorlds), agent, [kindCount][colourCount]*Picture{Key: keys, Door: doors, Chest: doors, Exit: {exit}}}
}

// ownHeistSprites follows the maze's theme. The bundled heist policy was trained
// on these exact pixels. A key is bright, and its door a darker shade of it.
func ownHeistSprites(t *Theme) *heistSprites {
	var keys, doors [colourCount]*Picture
	for c, hue := range [colourCount]colour{{72, 104, 255}, {40, 255, 40}, {255, 40, 40}} {
		shade := func(sixteenths int) (s colour) {
			for i, v := range hue {
				s[i] = uint8(int(v) * sixteenths / 16)
			}
			return s
		}
		keys[c], doors[c] = sprite(keyFigure, hue, shade(14)), sprite(doorFigure, shade(10), shade(6))
	}
	return newHeistSprites(t, t.wall, t.mouseRight, sprite(gemFigure, colour{255, 232, 0}, colour{240, 208, 0}), keys, doors)
}

var (
	keyFigure = figure{
		"####....",
		"####....",
		"#..#####",
		"#..#####",
		"#..#####",
		"#..#.#.#",
		"####.#.#",
		"####....",
	}
	doorFigure = figure{
		"########",
		"###..###",
		"##....##",
		"##....##",
		"###..###",
		"###..###",
		"###..###",
		"########",
	}
)

func loadHeistSprites(t *Theme, folder string) (*heistSprites, error) {
	var failure error
	load := func(name string) *Picture {
		p, err := loadPicture(folder, name+".png")
		if failure == nil && err != nil {
			failure = fmt.Errorf("the sprite folder lacks those of heist: %w; they are in the `procgen` Python package, under data/assets", err)
		}
		return p
	}
	const misc = "misc_assets/"
	wall, agent, exit := load("kenney/Ground/Dirt/dirtCenter"), load(misc+"spaceAstronauts_008"), load(misc+"gemYellow")
	keys := [...]*Picture{load(misc + "keyBlue"), load(misc + "keyGreen"), load(misc + "keyRed")}
	doors := [...]*Picture{load(misc + "lock_blue"), load(misc + "lock_green"), load(misc + "lock_red")}
	if failure != nil {
		return nil, failure
	}
	return newHeistSprites(t, wall, agent, exit, keys, doors), nil
}

// Render draws the level into the first [FrameBytes] of rgb.
func (h *Heist) Render(rgb []byte) { h.draw(pen{canvas: (*canvas)(rgb)}) }

// Draw writes what Render does as a draw list, reusing the list's memory.
func (h *Heist) Draw(into *DrawList) { h.draw(pen{list: into}) }

func (h *Heist) draw(p pen) {
	cam, centre := h.camera()
	h.ground.paintGround(p, cam, centre)
	around := func(at, half Point) box { return cam.box(at[0]-half[0], at[1]+half[1], 2*half[0], 2*half[1], 0) }
	for i, b := range h.bodies[:h.count] {
		if h.present(i) {
			p.draw(h.sprites.bodies[b.Kind][b.Colour], around(b.At, halves[b.Kind]), wholeFrame)
		}
	}
	p.drawTurned(h.sprites.agent, around(h.at, Point{agentHalf, agentHalf}), h.heading)
	for colour, held := range h.keys {
		for slot := range held {
			if h.Game() == HeistFamily {
				slot = colour
			}
			p.drawTurned(h.sprites.bodies[Key][colour], cam.keySlot(slot), quarterTurn)
		}
	}
}

// camera also gives the square in the middle of the frame.
func (h *Heist) camera() (camera, Square) {
	if h.ground.follows() {
		return newCamera(memoryView, h.at[0], h.at[1]), h.at.Square()
	}
	_, centre := h.ground.view()
	return h.ground.camera(), centre
}

// keySlot is where a held key shows, counting from the top right.
func (c camera) keySlot(slot int) box {
	const half, aspect = float32(0.03), float32(84.0 / 52)
	wide := half
	tall := wide / aspect
	x, y := float32(1-float64(float64(half)*(2*float64(slot)+1.25))), float32(0.75*float64(half))
	pixels := func(share float32) float32 { return float32(float32(c.view*share) * c.unit) }
	return box{pixels(x - wide), pixels(y + tall), pixels(2 * wide), pixels(2 * tall)}
}

// Cell gives the position of a point in a side x side map of the frame, such as
// a layer's activations, with row 0 at the top. In memory mode, a point that is
// out of view falls outside the map.
func (h *Heist) Cell(at Point, side int) (row, col int) {
	cam, _ := h.camera()
	b := cam.box(at[0], at[1], 0, 0, 0)
	cell := Point{b.left * float32(side) / FrameSide, b.top * float32(side) / FrameSide}.Square()
	return cell.Y, cell.X
}
