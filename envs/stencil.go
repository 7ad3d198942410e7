package envs

import (
	"encoding/binary"
	"math/bits"
)

// Tiles overlap, so along each axis a pixel lies in one square or in two: a
// low one and a high one, by coordinate. The high one is drawn on top.
const (
	low = iota
	high
)

// NoSquare marks a pixel of a [Stencil] that lies in no square.
const NoSquare = maxWorld

// Stencil draws the background and walls of any level of one world size and
// theme by choosing, pixel by pixel, between frames drawn in advance. The
// camera must be still and the wall opaque. It never changes.
//
// A pixel starts as in Floors[1+background]. Then for i and, inside that, j
// from 0 to 1, it becomes as in Walls[i][j] if its square (i, j) is a wall.
type Stencil struct {
	Floors [1 + Backgrounds]canvas // black, then each background
	// Walls[i][j] is a world of solid wall in which each pixel shows its
	// square i along x and j along y.
	Walls [2][2]canvas
	// Columns[i] gives the x of each pixel column's square i, and Rows[j] the y of
	// each pixel row's square j, or NoSquare.
	Columns, Rows [2][FrameSide]uint8
	// columns[i][k][b] has a bit for each pixel column whose square i is among
	// those that b, as byte k of a floor plan's row, has set.
	columns [2][4][256]uint64
	// spread turns a bit for each of 8 pixels into a mask of their 24 bytes.
	spread [256][3]uint64
}

func newStencil(t *Theme, world int) *Stencil {
	s := new(Stencil)
	cam := newCamera(world, float32(world)/2, float32(world)/2)
	for i, background := range t.backgrounds {
		s.Floors[1+i].draw(background, worldBox(cam, world), wholeFrame)
	}
	// last(side, n) is the nth coordinate in an order that leaves side on top.
	last := func(side, n int) int {
		if side == low {
			return world - 1 - n
		}
		return n
	}
	for side := range 2 {
		columns := &s.Columns[side]
		for p := range FrameSide {
			columns[p], s.Rows[side][p] = NoSquare, NoSquare
		}
		for n := range world {
			c := last(side, n)
			b := cam.square(Square{c, c}, tileOverlap)
			scale(b.left, b.width, t.wall.Width).fill(columns, c)
			scale(b.top, b.height, t.wall.Height).fill(&s.Rows[side], c)
		}
		s.indexColumns(side, columns)
		for other := range 2 {
			for n := range world * world {
				sq := Square{last(side, n/world), last(other, n%world)}
				s.Walls[side][other].draw(t.wall, cam.square(sq, tileOverlap), wholeFrame)
			}
		}
	}
	for b := range s.spread {
		for i := range 24 {
			s.spread[b][i/8] |= uint64(b>>(i/3)&1) * 0xff << (i % 8 * 8)
		}
	}
	return s
}

func (s span) fill(squares *[FrameSide]uint8, c int) {
	for p := s.first; p < s.end; p++ {
		squares[p] = uint8(c)
	}
}

func (s *Stencil) indexColumns(side int, columns *[FrameSide]uint8) {
	for p, x := range columns {
		if x == NoSquare {
			continue
		}
		for b := range 256 {
			s.columns[side][x/8][b] |= uint64(b>>(x%8)&1) << p
		}
	}
}

// walled gives a bit for each pixel of row y whose square (i, j) is a wall.
func (s *Stencil) walled(floor *floorPlan, y, i, j int) uint64 {
	if s.Rows[j][y] == NoSquare {
		return 0
	}
	w, t := ^floor[s.Rows[j][y]], &s.columns[i]
	return t[0][uint8(w)] | t[1][uint8(w>>8)] | t[2][uint8(w>>16)] | t[3][w>>24]
}

// stamp overwrites the whole canvas.
func (s *Stencil) stamp(c *canvas, floor *floorPlan, background int) {
	*c = s.Floors[1+background]
	for y := range FrameSide {
		done := s.walled(floor, y, high, high)
		s.overlay(c.row(y), s.Walls[high][high].row(y), done)
		// On a seam, a wall drawn earlier shows where no later one hides it.
		for layer := 2; layer >= 0; layer-- {
			i, j := layer/2, layer%2
			shown := s.walled(floor, y, i, j) &^ done
			done |= shown
			for ; shown != 0; shown &= shown - 1 {
				x := bits.TrailingZeros64(shown)
				*c.pixel(x, y) = *s.Walls[i][j].pixel(x, y)
			}
		}
	}
}

// overlay copies the pixels of src whose bit is set, eight at a time.
func (s *Stencil) overlay(dst, src *[rowBytes]byte, pixels uint64) {
	if pixels == 1<<FrameSide-1 {
		*dst = *src
		return
	}
	for i := 0; i <= rowBytes-24; i += 24 {
		d, w, mask := (*[24]byte)(dst[i:]), (*[24]byte)(src[i:]), &s.spread[uint8(pixels)]
		merge(d[0:], w[0:], mask[0])
		merge(d[8:], w[8:], mask[1])
		merge(d[16:], w[16:], mask[2])
		pixels >>= 8
	}
}

func merge(dst, src []byte, mask uint64) {
	d := binary.LittleEndian.Uint64(dst)
	binary.LittleEndian.PutUint64(dst, d^(d^binary.LittleEndian.Uint64(src))&mask)
}
