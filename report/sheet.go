package report

import (
	"cmp"
	"errors"
	"fmt"
	"html/template"
	"image"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// MaxTiles is the most tiles in one sheet.
const MaxTiles = 256

// Sheet is a grid of pictures under one title.
type Sheet struct {
	Title  string
	Tiles  []Tile
	Bare   bool // has no key
	Across int  // tiles in a row; by default up to 4, or more if there are many
}

// Tile is a picture, a heat map, or one over the other, with marks on top.
type Tile struct {
	Title string
	Image image.Image
	Heat  *Heat
	// Squares cuts the tile into a grid for the marks below. It has a string for
	// each row and a letter for each square, # for wall and . for floor, and
	// stands in for Image in a terminal.
	Squares []string
	Arrows  []Arrow
	Path    []image.Point
	Best    []image.Point // the route that it should have taken
	Rings   []image.Point
	// With Things, the squares are drawn for people, and a page keeps Image a click away.
	Things []Thing
	// What the marks are called in the key, if not by their usual names.
	ArrowName, PathName, RingName string
}

// Arrow is a vector on a square, with y pointing down. A length of 1 fills the square.
type Arrow struct {
	At     image.Point
	DX, DY float64
}

func (s Sheet) check() error {
	if len(s.Tiles) == 0 || len(s.Tiles) > MaxTiles {
		return fmt.Errorf("a picture has 1 to %d panels, not %d", MaxTiles, len(s.Tiles))
	}
	for _, t := range s.Tiles {
		if t.Image == nil && t.Heat == nil {
			return errors.New("a panel has nothing to show: it needs an image or values")
		}
		if t.Heat != nil {
			if err := t.Heat.check(); err != nil {
				return err
			}
		}
		for _, p := range t.marked() {
			if p.Y < 0 || p.Y >= len(t.Squares) || p.X < 0 || p.X >= len(t.Squares[p.Y]) {
				return fmt.Errorf("a mark in row %d, column %d is off a grid of %d rows", p.Y, p.X, len(t.Squares))
			}
		}
	}
	return nil
}

func (s Sheet) across() int {
	return min(len(s.Tiles), cmp.Or(s.Across, max(4, int(math.Ceil(math.Sqrt(2*float64(len(s.Tiles))))))))
}

// frame is the room that a tile takes: its body, and what lies left of it and below.
type frame struct{ width, height, left, below vg.Length }

// frame stretches a heat map either way, and keeps a picture square.
func (t Tile) frame(p *pen, side vg.Length, stretch vg.Point) frame {
	if t.Image != nil {
		stretch = vg.Point{X: min(stretch.X, stretch.Y), Y: min(stretch.X, stretch.Y)}
	}
	if t.Heat == nil {
		return frame{width: side * stretch.X, height: side * stretch.Y}
	}
	return t.Heat.frame(p, side, stretch, t.Image != nil)
}

// room is a frame that holds any of the tiles.
func (s Sheet) room(p *pen, side vg.Length, stretch vg.Point) (room frame) {
	for _, t := range s.Tiles {
		f := t.frame(p, side, stretch)
		room = frame{max(room.width, f.width), max(room.height, f.height), max(room.left, f.left), max(room.below, f.below)}
	}
	return room
}

// Draw renders the sheet in the default style.
func (s Sheet) Draw() (image.Image, error) { return pixelsOf(s) }

func (s Sheet) layout(p *pen, size vg.Point) (scene, error) {
	if err := s.check(); err != nil {
		return scene{}, err
	}
	across := s.across()
	columns, rows := vg.Length(across), vg.Length((len(s.Tiles)+across-1)/across)
	side, stretch := min(3.2*vg.Inch, max(13*vg.Inch/columns, vg.Inch)), vg.Point{X: 1, Y: 1}
	room := s.room(p, side, stretch)
	if size.X > 0 {
		stretch.X = ((size.X-margin)/columns - margin - room.left) / room.width
		stretch.Y = stretch.X
		room = s.room(p, side, stretch)
	}
	stepX := room.left + room.width + margin
	body := columns*stepX + margin
	size.X = cmp.Or(size.X, max(body, min(p.style(14).Width(Escape(s.Title))+2*margin, 20*vg.Inch)))
	head, paintHead := s.key().heading(p, s.Title, size.X)
	if size.Y > 0 {
		stretch.Y *= ((size.Y-head)/rows - margin - lineHeight - room.below) / room.height
		room = s.room(p, side, stretch)
	}
	if min(room.width, room.height) < margin {
		return scene{}, tooSmall(len(s.Tiles))
	}
	stepY := lineHeight + room.height + room.below + margin
	size.Y = cmp.Or(size.Y, head+rows*stepY)
	return scene{size, func(c canvas) {
		paintHead(c)
		for i, t := range s.Tiles {
			f := t.frame(p, side, stretch)
			left := (size.X-body)/2 + margin + vg.Length(i%across)*stepX + room.left
			top := size.Y - head - vg.Length(i/across)*stepY - lineHeight
			caption := fitted(p.style(11), Escape(t.Title), f.width+margin/2)
			caption.XAlign = draw.XCenter
			c.FillText(caption, vg.Point{X: left + f.width/2, Y: top + 3}, Escape(t.Title))
			t.draw(c, vg.Point{X: left, Y: top - f.height}, f)
		}
	}}, nil
}

// mostCellTips is the most cells of a sheet whose values are shown on hover.
const mostCellTips = 20_000

// HTML gives each tile by itself, so that a page can set as many in a row as fit.
func (s Sheet) HTML(style Style) (template.HTML, error) {
	if err := s.check(); err != nil {
		return "", err
	}
	p := newPen(style.Font, ".svg")
	shown, side := shownDrawing{Title: s.Title, Key: s.key().shown(p), Class: "tiles"}, 3*vg.Inch
	cells, labelled := 0, false
	for _, t := range s.Tiles {
		if t.Heat != nil {
			cells += len(t.Heat.Values)
			labelled = labelled || t.Heat.XLabels != nil
		}
	}
	if labelled {
		shown.Class = "plots"
	} else if len(s.Tiles) > 6 {
		shown.Class, side = "tiles small", 1.6*vg.Inch
	}
	for _, t := range s.Tiles {
		f := t.frame(p, side, vg.Point{X: 1, Y: 1})
		drawn := scene{vg.Point{X: f.left + f.width + 2, Y: f.below + f.height + 2}, func(c canvas) {
			if cells > mostCellTips {
				c.tip = nil
			}
			t.draw(c, vg.Point{X: f.left + 1, Y: f.below + 1}, f)
		}}
		panel := shownPanel{Title: t.Title, Drawn: drawn.inline(p, cmp.Or(t.Title, s.Title, "A picture"))}
		if len(t.Things) > 0 {
			panel.View = t.Image
		}
		shown.Panels = append(shown.Panels, panel)
	}
	return part("drawing", shown)
}

// Key gives the sheet's key alone, for a page that lays out bare tiles itself.
func (s Sheet) Key() (template.HTML, error) {
	return part("key", s.key().shown(newPen(Font{}, ".svg")))
}

func (c canvas) fill(box vg.Rectangle, with color.Color) {
	c.SetColor(with)
	c.Fill(box.Path())
}

// draw paints the tile's body from its bottom left corner.
func (t Tile) draw(c canvas, corner vg.Point, f frame) {
	box := vg.Rectangle{Min: corner, Max: corner.Add(vg.Point{X: f.width, Y: f.height})}
	if t.Image != nil && len(t.Things) == 0 {
		c.DrawImage(box, t.Image)
		if t.Heat != nil || len(t.Arrows) > 0 {
			c.fill(box, color.NRGBA{1, 1, 1, 90})
		}
	}
	if t.Heat != nil {
		t.Heat.draw(c, box, f, t.Image != nil)
	}
	if len(t.Squares) > 0 {
		t.drawSquares(c, box)
	}
}

func (t Tile) marked() []image.Point {
	points := slices.Concat(t.Path, t.Best, t.Rings)
	for _, a := range t.Arrows {
		points = append(points, a.At)
	}
	for _, thing := range t.Things {
		points = append(points, thing.At)
	}
	return points
}
