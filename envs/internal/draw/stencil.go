package draw

import (
	"encoding/binary"
	"math/bits"

	"loupe/envs"
	"loupe/envs/internal/grid"
)

// Tiles overlap, so along each axis a pixel lies in one square or in two: a
// low one and a high one, by coordinate. The high one is drawn on top.
const (
	low = iota
	high
)

// stencil adds the tables that stamp it quickly.
type stencil struct {
	envs.Stencil
	// columns[i][k][b] has a bit for each pixel column whose square i is among
	// those that b, as byte k of a floor plan's row, has set.
	columns [2][4][256]uint64
	// spread turns a bit for each of 8 pixels into a mask of their 24 bytes.
	spread [256][3]uint64
}

func newStencil(t *Scenery, world int) *stencil {
	s := new(stencil)
	cam := NewCamera(world, float32(world)/2, float32(world)/2)
	for i, background := range t.Floors {
		On(s.Floors[1+i][:]).Draw(background, cam.World(world), WholeFrame)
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
		for p := range envs.FrameSide {
			columns[p], s.Rows[side][p] = envs.NoSquare, envs.NoSquare
		}
		for n := range world {
			c := last(side, n)
			b := cam.Square(envs.Square{X: c, Y: c}, TileOverlap)
			scale(b.Left, b.Width, t.Wall.Width).fill(columns, c)
			scale(b.Top, b.Height, t.Wall.Height).fill(&s.Rows[side], c)
		}
		s.indexColumns(side, columns)
		for other := range 2 {
			for n := range world * world {
				sq := envs.Square{X: last(side, n/world), Y: last(other, n%world)}
				On(s.Walls[side][other][:]).Draw(t.Wall, cam.Square(sq, TileOverlap), WholeFrame)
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

func (s span) fill(squares *[envs.FrameSide]uint8, c int) {
	for p := s.first; p < s.end; p++ {
		squares[p] = uint8(c)
	}
}

func (s *stencil) indexColumns(side int, columns *[envs.FrameSide]uint8) {
	for p, x := range columns {
		if x == envs.NoSquare {
			continue
		}
		for b := range 256 {
			s.columns[side][x/8][b] |= uint64(b>>(x%8)&1) << p
		}
	}
}

// walled gives a bit for each pixel of row y whose square (i, j) is a wall.
func (s *stencil) walled(floor *grid.Floor, y, i, j int) uint64 {
	if s.Rows[j][y] == envs.NoSquare {
		return 0
	}
	w, t := ^floor[s.Rows[j][y]], &s.columns[i]
	return t[0][uint8(w)] | t[1][uint8(w>>8)] | t[2][uint8(w>>16)] | t[3][w>>24]
}

// stamp overwrites the whole canvas.
func (s *stencil) stamp(c *Canvas, floor *grid.Floor, background int) {
	*c = s.Floors[1+background]
	for y := range envs.FrameSide {
		done := s.walled(floor, y, high, high)
		s.overlay(c.Row(y), (*Canvas)(&s.Walls[high][high]).Row(y), done)
		// On a seam, a wall drawn earlier shows where no later one hides it.
		for layer := 2; layer >= 0; layer-- {
			i, j := layer/2, layer%2
			shown := s.walled(floor, y, i, j) &^ done
			done |= shown
			for ; shown != 0; shown &= shown - 1 {
				x := bits.TrailingZeros64(shown)
				*c.Pixel(x, y) = *(*Canvas)(&s.Walls[i][j]).Pixel(x, y)
			}
		}
	}
}

// overlay copies the pixels of src whose bit is set, eight at a time.
func (s *stencil) overlay(dst, src *[rowBytes]byte, pixels uint64) {
	if pixels == 1<<envs.FrameSide-1 {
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
