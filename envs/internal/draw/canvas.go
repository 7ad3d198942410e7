package draw

import (
	"image"
	"math"
	"slices"

	"loupe/envs"
)

// Canvas is a frame being drawn.
type Canvas [envs.FrameBytes]byte

const rowBytes = 3 * envs.FrameSide

// WholeFrame clips nothing.
var WholeFrame = image.Rectangle{Max: image.Point{envs.FrameSide, envs.FrameSide}}

type texel = [4]uint8

// mul is Qt's rounding of c*a/255, which differs from Go's.
func mul(c, a uint8) uint8 {
	t := uint32(c) * uint32(a)
	return uint8((t + t>>8 + 128) >> 8)
}

// Premultiply gives the texel of a colour and its alpha.
func Premultiply(r, g, b, a uint8) texel { return texel{mul(r, a), mul(g, a), mul(b, a), a} }

// Mirrored swaps left and right.
func Mirrored(p *envs.Picture) *envs.Picture {
	m := &envs.Picture{Width: p.Width, Height: p.Height, Texels: slices.Clone(p.Texels)}
	for row := range slices.Chunk(m.Texels, m.Width) {
		slices.Reverse(row)
	}
	return m
}

func opaque(p *envs.Picture) bool {
	return !slices.ContainsFunc(p.Texels, func(t texel) bool { return t[3] != 255 })
}

// Camera maps the world to the screen.
type Camera struct {
	unit   float32 // pixels to a square
	view   float32 // squares across the frame
	ox, oy float32 // in pixels
}

// NewCamera shows n x n squares around the world point (cx, cy).
func NewCamera(n int, cx, cy float32) Camera {
	unit := envs.FrameSide / float32(n)
	view := envs.FrameSide / unit
	half := float32(view / 2)
	return Camera{unit, view, float32(unit * (cx - half)), float32(unit * (cy - half))}
}

// Box is a rectangle of the screen, in pixels.
type Box struct{ Left, Top, Width, Height float32 }

// Box projects the world rectangle with left edge x, top edge y and size
// a x b, grown by overlap on every side.
func (c Camera) Box(x, y, a, b, overlap float32) Box {
	both := overlap + overlap
	return Box{
		Left:   float32((x-overlap)*c.unit) - c.ox,
		Top:    float32((c.view-y-overlap)*c.unit) + c.oy,
		Width:  float32((a + both) * c.unit),
		Height: float32((b + both) * c.unit),
	}
}

// Square projects one square, as Box does.
func (c Camera) Square(sq envs.Square, overlap float32) Box {
	return c.Box(float32(sq.X), float32(sq.Y+1), 1, 1, overlap)
}

// Pixels gives the part of the frame that the box covers.
func (b Box) Pixels() image.Rectangle {
	x0, x1 := cover(b.Left, b.Width)
	y0, y1 := cover(b.Top, b.Height)
	return image.Rectangle{image.Point{x0, y0}, image.Point{x1, y1}}
}

// cover gives the pixels along one axis, from first up to but not including end.
func cover(start, length float32) (first, end int) {
	p := float64(start)
	return max(0, round(p)), min(envs.FrameSide, round(p+float64(length)))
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

// Pixel gives red, green and blue.
func (c *Canvas) Pixel(x, y int) *[3]byte { return (*[3]byte)(c[y*rowBytes+3*x:]) }

// Row gives a row of pixels, counting from the top.
func (c *Canvas) Row(y int) *[rowBytes]byte { return (*[rowBytes]byte)(c[y*rowBytes:]) }

// Pixels gives the length on the screen of a share of the view.
func (c Camera) Pixels(share float32) float32 { return float32(float32(c.view*share) * c.unit) }

// World projects a whole world of this side.
func (c Camera) World(side int) Box {
	w := float32(side)
	return c.Box(0, w, w, w, 0)
}

// columns gives the pixel columns that the tiles at this x cover.
func (c Camera) columns(x int) (first, end int) {
	b := c.Square(envs.Square{X: x}, TileOverlap)
	return cover(b.Left, b.Width)
}
