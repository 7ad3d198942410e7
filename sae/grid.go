package sae

import (
	"image"

	"loupe/nn"
)

// Grid is how a site's positions cover a picture: row by row, after some that stand for all of it, such as a class token.
// Across is 0 in a site that is no map.
type Grid struct{ Down, Across, Before int }

func gridOf(m *nn.Model, site nn.Site) Grid {
	r := reader{site: site}
	if t := m.Transformer(); t != nil && !m.ReadsText() && r.size("position") > 0 {
		patches := t.Image.Side / t.Image.Patch
		return Grid{Down: patches, Across: patches, Before: 1}
	}
	return Grid{Down: max(r.size("y"), 1), Across: r.size("x")}
}

// IsCell reports whether a position has its own part of the picture.
func (g Grid) IsCell(position int) bool { return g.Across > 0 && position >= g.Before }

// Cell is the part of a square picture that a position covers.
func (g Grid) Cell(position, side int) image.Rectangle {
	if !g.IsCell(position) {
		return image.Rect(0, 0, side, side)
	}
	x, y := (position-g.Before)%g.Across, (position-g.Before)/g.Across
	return image.Rect(x*side/g.Across, y*side/g.Down, (x+1)*side/g.Across, (y+1)*side/g.Down)
}
