package envs

import (
	"image"
	"math"
	"slices"
)

// This file is Procgen's way of putting a picture on the screen, for any game.
// Every float product is wrapped in a conversion, which stops the compiler
// from fusing it with an addition: a fused result moves pixels.

// canvas is a frame being drawn.
type canvas [FrameBytes]byte

const rowBytes = 3 * FrameSide

var wholeFrame = image.Rectangle{Max: image.Point{FrameSide, FrameSide}}

type texel = [4]uint8

// Picture is a sprite or a background. It never changes.
type Picture struct {
	Width, Height int
	// Texels run row by row from the top: red, green and blue, already multiplied
	// by alpha, and then alpha.
	Texels [][4]uint8
}

// mul is Qt's rounding of c*a/255, which differs from Go's.
func mul(c, a uint8) uint8 {
	t := uint32(c) * uint32(a)
	return uint8((t + t>>8 + 128) >> 8)
}

func premultiply(r, g, b, a uint8) texel { return texel{mul(r, a), mul(g, a), mul(b, a), a} }

func (p *Picture) mirrored() *Picture {
	m := &Picture{p.Width, p.Height, slices.Clone(p.Texels)}
	for row := range slices.Chunk(m.Texels, m.Width) {
		slices.Reverse(row)
	}
	return m
}

func (p *Picture) opaque() bool {
	return !slices.ContainsFunc(p.Texels, func(t texel) bool { return t[3] != 255 })
}

// camera maps the world to the screen.
type camera struct {
	unit   float32 // pixels to a square
	view   float32 // squares across the frame
	ox, oy float32 // in pixels
}

// newCamera shows n x n squares around the world point (cx, cy).
func newCamera(n int, cx, cy float32) camera {
	unit := FrameSide / float32(n)
	view := FrameSide / unit
	half := float32(view / 2)
	return camera{unit, view, float32(unit * (cx - half)), float32(unit * (cy - half))}
}

// box is a rectangle of the screen, in pixels.
type box struct{ left, top, width, height float32 }

// box projects the world rectangle with left edge x, top edge y and size
// a x b, grown by overlap on every side.
func (c camera) box(x, y, a, b, overlap float32) box {
	both := overlap + overlap
	return box{
		left:   float32((x-overlap)*c.unit) - c.ox,
		top:    float32((c.view-y-overlap)*c.unit) + c.oy,
		width:  float32((a + both) * c.unit),
		height: float32((b + both) * c.unit),
	}
}

func (c camera) square(sq Square, overlap float32) box {
	return c.box(float32(sq.X), float32(sq.Y+1), 1, 1, overlap)
}

// pixels gives the part of the frame that the box covers.
func (b box) pixels() image.Rectangle {
	x0, x1 := cover(b.left, b.width)
	y0, y1 := cover(b.top, b.height)
	return image.Rectangle{image.Point{x0, y0}, image.Point{x1, y1}}
}

// cover gives the pixels along one axis, from first up to but not including end.
func cover(start, length float32) (first, end int) {
	p := float64(start)
	return max(0, round(p)), min(FrameSide, round(p+float64(length)))
}

func round(v float64) int { return int(math.Floor(v + 0.5)) }

// span is nearest-neighbour scaling along one axis, in 16.16 fixed point.
type span struct{ first, end, origin, stride int }

// scale fits size texels to the given stretch of the screen.
func scale(start, length float32, size int) span {
	var s span
	s.first, s.end = cover(start, length)
	s.stride = int(65536 / (float64(length) / float64(size)))
	s.origin = int(math.Ceil((float64(s.first)+0.5-float64(start))*float64(s.stride))) - 1
	if s.index(s.end-1) >= size {
		s.end--
	}
	return s
}

// at gives a pixel's place in the picture, and index the texel there.
func (s span) at(pixel int) int    { return s.origin + (pixel-s.first)*s.stride }
func (s span) index(pixel int) int { return s.at(pixel) >> 16 }

// draw blends a picture, scaled to a box, into the pixels inside clip.
func (c *canvas) draw(p *Picture, b box, clip image.Rectangle) { pen{canvas: c}.draw(p, b, clip) }

func (c *canvas) pixel(x, y int) *[3]byte { return (*[3]byte)(c[y*rowBytes+3*x:]) }

func (c *canvas) row(y int) *[rowBytes]byte { return (*[rowBytes]byte)(c[y*rowBytes:]) }
