package cpu

import (
	"loupe/internal/ceil"
	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
)

// layout places frames in a buffer as [frame][y][x][channel], with channels
// padded by zeros to a cache line. A map is padded with zeros to whole Winograd
// tiles and has a border of zeros, so that convolutions need no edge cases.
type layout struct {
	graph.Shape
	h, w                int // 1 for a vector
	pixel, row, frame   int // strides
	origin, extraFrames int
	// dirty says that its border is written to, so it shares no buffer with one whose border is not.
	dirty bool
}

func layoutOf(shape graph.Shape, pixel int) layout {
	if shape.Flat() {
		// The odd line keeps rows out of each other's cache sets, and the extra
		// frames let a product round its rows up.
		return layout{Shape: shape, h: 1, w: 1, pixel: pixel, row: pixel, frame: pixel + kernel.Align, extraFrames: kernel.Align}
	}
	row := (ceil.To(shape.W, kernel.TileSide) + 2) * pixel
	l := layout{Shape: shape, h: shape.H, w: shape.W, pixel: pixel, row: row,
		frame: (ceil.To(shape.H, kernel.TileSide) + 2) * row, origin: row + pixel}
	if l.thin() { // its rows are not whole lines, so reading them as such runs past their end
		l.extraFrames = 1
	}
	return l
}

func padded(channels int) int { return ceil.To(channels, kernel.Align) }

// thin reports whether the channels are left unpadded, as an image's are.
func (l *layout) thin() bool { return l.pixel%kernel.Align != 0 }

// value is an activation or a gradient of a program.
type value struct {
	layout
	// group, if set, is how many frames each pass over it takes.
	group  int
	id     int
	buffer int
	// local values live within one stage, and hold only the frames of one pass.
	local bool
}

// rect is rows y0 up to y1 and columns x0 up to x1.
type rect struct{ y0, y1, x0, x1 int }

func (r rect) empty() bool { return r.y0 >= r.y1 || r.x0 >= r.x1 }

func (r rect) union(s rect) rect {
	if r.empty() {
		return s
	}
	if s.empty() {
		return r
	}
	return rect{min(r.y0, s.y0), max(r.y1, s.y1), min(r.x0, s.x0), max(r.x1, s.x1)}
}

func (r rect) intersect(s rect) rect {
	return rect{max(r.y0, s.y0), min(r.y1, s.y1), max(r.x0, s.x0), min(r.x1, s.x1)}
}

// region is the part of a value that an instruction is to compute: n frames of
// the shard from first on, and channels c0 up to c1.
type region struct {
	first, n int
	rect
	c0, c1 int
}

func (l *layout) whole(first, n int) region {
	return region{first, n, rect{0, l.h, 0, l.w}, 0, l.pixel}
}
