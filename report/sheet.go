package report

import (
	"cmp"
	"errors"
	"fmt"
	"image"
	"image/color"
	"math"
	"slices"

	raster "golang.org/x/image/draw"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

// MaxTiles is the most tiles in one sheet.
const MaxTiles = 256

// Sheet is a grid of pictures under one title.
type Sheet struct {
	Title  string
	Tiles  []Tile
	Across int // tiles in a row; by default up to 4, or more if there are many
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
	Rings   []image.Point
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
		points := slices.Concat(t.Path, t.Rings)
		for _, a := range t.Arrows {
			points = append(points, a.At)
		}
		for _, p := range points {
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

func (t Tile) frame(side vg.Length) frame {
	if t.Heat == nil {
		return frame{width: side, height: side}
	}
	return t.Heat.frame(side, t.Image != nil)
}

// Draw renders the sheet.
func (s Sheet) Draw() (image.Image, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	across := s.across()
	side := min(3.2*vg.Inch, max(13*vg.Inch/vg.Length(across), vg.Inch))
	var room frame
	for _, t := range s.Tiles {
		f := t.frame(side)
		room = frame{width: max(room.width, f.width), height: max(room.height, f.height+f.below), left: max(room.left, f.left)}
	}
	title, head := sans(14), margin/2
	if s.Title != "" {
		head += 1.4 * lineHeight
	}
	step := vg.Point{X: room.left + room.width + margin, Y: lineHeight + room.height + margin}
	body := vg.Length(across)*step.X + margin
	width := max(body, min(title.Width(Escape(s.Title))+2*margin, 20*vg.Inch))
	height := head + vg.Length((len(s.Tiles)+across-1)/across)*step.Y
	if width*height > 2000*vg.Inch*vg.Inch {
		return nil, errors.New("the picture would be too large: draw fewer panels, or shorten their labels")
	}
	img := vgimg.NewWith(vgimg.UseWH(width, height), vgimg.UseDPI(dotsPerInch))
	c := page{draw.New(img), img.Image()}
	title.XAlign, title.YAlign = draw.XCenter, draw.YTop
	c.FillText(title, vg.Point{X: width / 2, Y: height - margin}, Escape(s.Title))
	for i, t := range s.Tiles {
		f := t.frame(side)
		left := (width-body)/2 + margin + vg.Length(i%across)*step.X + room.left
		top := height - head - vg.Length(i/across)*step.Y - lineHeight
		t.draw(c, vg.Rectangle{Min: vg.Point{X: left, Y: top - f.height}, Max: vg.Point{X: left + f.width, Y: top}}, f)
	}
	return img.Image(), nil
}

// page is a canvas whose pixels can also be set.
type page struct {
	draw.Canvas
	pixels raster.Image
}

// paste stretches img over box, keeping its pixels sharp.
func (c page) paste(img image.Image, box vg.Rectangle) {
	dots := func(l vg.Length) int { return int(math.Round(l.Dots(dotsPerInch))) }
	bottom := c.pixels.Bounds().Dy()
	to := image.Rect(dots(box.Min.X), bottom-dots(box.Max.Y), dots(box.Max.X), bottom-dots(box.Min.Y))
	raster.NearestNeighbor.Scale(c.pixels, to, img, img.Bounds(), raster.Over, nil)
}

func (c page) fill(box vg.Rectangle, with color.Color) {
	c.SetColor(with)
	c.Fill(box.Path())
}

func (t Tile) draw(c page, box vg.Rectangle, f frame) {
	caption := sans(11)
	if wide := caption.Width(Escape(t.Title)); wide > f.width+margin/2 {
		caption.Font.Size = max(6, caption.Font.Size*(f.width+margin/2)/wide)
	}
	caption.XAlign = draw.XCenter
	c.FillText(caption, vg.Point{X: (box.Min.X + box.Max.X) / 2, Y: box.Max.Y + 3}, Escape(t.Title))
	if t.Image != nil {
		c.paste(t.Image, box)
		if t.Heat != nil || len(t.Arrows) > 0 {
			c.fill(box, color.NRGBA{A: 90})
		}
	}
	if t.Heat != nil {
		t.Heat.draw(c, box, f, t.Image != nil)
	}
	if len(t.Squares) == 0 {
		return
	}
	square := f.height / vg.Length(len(t.Squares))
	centre := func(p image.Point) vg.Point {
		return vg.Point{X: box.Min.X + square*(vg.Length(p.X)+0.5), Y: box.Max.Y - square*(vg.Length(p.Y)+0.5)}
	}
	for i := 1; i < len(t.Path); i++ {
		c.StrokeLines(draw.LineStyle{Color: pathColour, Width: square / 4}, []vg.Point{centre(t.Path[i-1]), centre(t.Path[i])})
	}
	for _, a := range t.Arrows {
		c.arrow(centre(a.At), a, square)
	}
	for _, p := range t.Rings {
		var ring vg.Path
		ring.Arc(centre(p), 0.8*square, 0, 2*math.Pi)
		c.SetLineStyle(draw.LineStyle{Color: ringColour, Width: max(1, square/6)})
		c.Stroke(ring)
	}
}

var pathColour, ringColour = color.NRGBA{86, 200, 255, 255}, color.NRGBA{255, 70, 200, 255}

// arrow grows with a's length up to 1. A longer one, as a difference may be, is wider.
func (c page) arrow(centre vg.Point, a Arrow, square vg.Length) {
	length := math.Hypot(a.DX, a.DY)
	if !(length > 0.03) || !finite(length) {
		return
	}
	along := vg.Point{X: vg.Length(a.DX / length), Y: vg.Length(-a.DY / length)}.Scale(square * vg.Length(0.45*math.Sqrt(min(length, 1))))
	beside := vg.Point{X: -along.Y, Y: along.X}.Scale(vg.Length(0.5 + 0.15*min(length, 2)))
	shaft := beside.Scale(0.3)
	tail := centre.Sub(along)
	c.FillPolygon(color.White, []vg.Point{centre.Add(along), centre.Add(beside), centre.Add(shaft),
		tail.Add(shaft), tail.Sub(shaft), centre.Sub(shaft), centre.Sub(beside)})
}
