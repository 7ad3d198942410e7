// Package draw is Procgen's way of putting a picture on the screen, for any game.
// Every float product is wrapped in a conversion, which stops the compiler
// from fusing it with an addition: a fused result moves pixels.
package draw

import (
	"image"
	"sync"

	"loupe/envs"
	"loupe/envs/internal/grid"
)

const (
	// TileOverlap is how far walls and objects spill over their square's edge.
	TileOverlap = 0.02
	// MemoryView is the number of squares across a frame in memory mode.
	MemoryView = 8
)

var floorTints = [envs.Backgrounds][3]uint8{
	{16, 16, 16}, {24, 14, 14}, {14, 24, 14},
	{14, 14, 26}, {22, 22, 12}, {12, 22, 22},
	{22, 12, 22}, {8, 8, 8}, {24, 24, 24},
}

// OwnBackgrounds are loupe's own floors.
var OwnBackgrounds = FlatBackgrounds(floorTints)

// FlatBackgrounds gives floors of one colour each.
func FlatBackgrounds(tints [envs.Backgrounds][3]uint8) (floors [envs.Backgrounds]*envs.Picture) {
	for n, tint := range tints {
		floors[n] = Flat(tint)
	}
	return floors
}

// Scenery is the wall and the backgrounds of a game. It never changes.
type Scenery struct {
	Wall   *envs.Picture
	Floors [envs.Backgrounds]*envs.Picture
	// stencils[w] makes, once, the stencil of world size w. It is nil where a
	// stencil cannot serve.
	stencils [envs.MaxSide + 1]func() *stencil `digest:"-"`
}

// NewScenery also takes the sides of the worlds in which the camera is still.
func NewScenery(wall *envs.Picture, floors [envs.Backgrounds]*envs.Picture, still ...int) *Scenery {
	s := &Scenery{Wall: wall, Floors: floors}
	if opaque(wall) {
		for _, world := range still {
			s.stencils[world] = sync.OnceValue(func() *stencil { return newStencil(s, world) })
		}
	}
	return s
}

// Begin starts a frame with its background and walls. Where no stencil can
// serve, it starts a black one for [Scenery.Paint] and reports false.
func (s *Scenery) Begin(p Pen, floor *grid.Floor, world, background int) bool {
	if s.stencils[world] == nil {
		p.begin(nil, floor, background)
		return false
	}
	p.begin(s.stencils[world](), floor, background)
	return true
}

// Patch is a part of a frame to paint: the pixels inside Clip, of the squares within Reach of Centre.
type Patch struct {
	Clip   image.Rectangle
	Centre envs.Square
	Reach  int
}

// Whole is the patch of a frame that is so many squares across.
func Whole(centre envs.Square, across int) Patch { return Patch{WholeFrame, centre, across/2 + 1} }

// Paint draws over black the background, and then each square's tile, which may
// be nil. Tiles overlap, so their order matters.
func (s *Scenery) Paint(p Pen, cam Camera, world, background int, part Patch, tile func(envs.Square) *envs.Picture) {
	if background != envs.NoBackground {
		p.Draw(s.Floors[background], cam.World(world), part.Clip)
	}
	for x := part.Centre.X - part.Reach; x <= part.Centre.X+part.Reach; x++ {
		if first, end := cam.columns(x); first >= part.Clip.Max.X || end <= part.Clip.Min.X {
			continue
		}
		for y := part.Centre.Y - part.Reach; y <= part.Centre.Y+part.Reach; y++ {
			sq := envs.Square{X: x, Y: y}
			if picture := tile(sq); picture != nil {
				p.Draw(picture, cam.Square(sq, TileOverlap), part.Clip)
			}
		}
	}
}
