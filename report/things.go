package report

import (
	"image"
	"image/color"
	"math"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Thing is an object on a square, as people are shown it.
type Thing struct {
	At     image.Point
	Name   string
	Icon   Icon
	Colour color.NRGBA
}

// Icon is the shape of a Thing.
type Icon int

// The icons.
const (
	Block Icon = iota
	Wedge
	Jewel
	Star
	Slash
	Cross
	Hoop
	Bars
	Lever
	Mouse
	Key
	Door
	Flag
)

// outlines are polygons about the middle of a square whose side is 100, with y up.
var outlines = map[Icon][][]vg.Length{
	Block: {{-36, -36, 36, -36, 36, 36, -36, 36}},
	Wedge: {{-44, -32, 44, -32, 44, 8, 14, 36, -44, 0}},
	Jewel: {{0, -42, 42, 12, 24, 36, -24, 36, -42, 12}},
	Star:  {starPoints()},
	Slash: {{-42, -28, -28, -42, 42, 28, 28, 42}},
	Cross: {{-36, -22, -22, -36, 0, -14, 22, -36, 36, -22, 14, 0, 36, 22, 22, 36, 0, 14, -22, 36, -36, 22, -14, 0}},
	Bars:  {{-36, 8, 36, 8, 36, 30, -36, 30}, {-36, -30, 36, -30, 36, -8, -36, -8}},
	Lever: {{-8, -24, 6, -24, 34, 34, 20, 40}, {-38, -40, 38, -40, 38, -20, -38, -20}},
	Key:   {{-10, 9, 46, 9, 46, -26, 34, -26, 34, -9, 24, -9, 24, -22, 12, -22, 12, -9, -10, -9}},
	Door:  {{-38, -46, 38, -46, 38, 26, 20, 46, -20, 46, -38, 26}},
	Flag:  {{-30, -44, -20, -44, -20, 44, -30, 44}, {-20, 44, 42, 20, -20, -4}},
}

func starPoints() (points []vg.Length) {
	for i := range 10 {
		sin, cos := math.Sincos(float64(i) * math.Pi / 5)
		reach := vg.Length(48 - 27*(i%2))
		points = append(points, reach*vg.Length(sin), reach*vg.Length(cos)-3)
	}
	return points
}

func (t Thing) draw(c canvas, centre vg.Point, square vg.Length) {
	unit, dark := square/100, forPeople.arrow
	at := func(x, y vg.Length) vg.Point { return centre.Add(vg.Point{X: x, Y: y}.Scale(unit)) }
	paint := func(outline vg.Path, fill color.Color) {
		c.SetColor(fill)
		c.Fill(outline)
		c.SetLineStyle(draw.LineStyle{Color: dark, Width: 4 * unit})
		c.Stroke(outline)
	}
	disc := func(x, y, radius vg.Length, fill color.Color) { paint(circle(at(x, y), radius*unit), fill) }
	for _, points := range outlines[t.Icon] {
		var outline vg.Path
		outline.Move(at(points[0], points[1]))
		for i := 2; i < len(points); i += 2 {
			outline.Line(at(points[i], points[i+1]))
		}
		outline.Close()
		paint(outline, t.Colour)
	}
	switch pink, hole := (color.NRGBA{245, 175, 185, 255}), (color.NRGBA{200, 135, 0, 255}); t.Icon {
	case Wedge:
		disc(-18, -14, 7, hole)
		disc(22, -12, 8, hole)
		disc(8, 12, 5, hole)
	case Key:
		disc(-24, 0, 23, t.Colour)
		disc(-24, 0, 8, forPeople.ground)
	case Door:
		disc(18, -6, 7, forPeople.ground)
	case Hoop:
		disc(0, 0, 36, t.Colour)
		disc(0, 0, 18, forPeople.ground)
	case Mouse:
		disc(-26, 22, 18, pink)
		disc(26, 22, 18, pink)
		disc(0, -8, 30, t.Colour)
		disc(-11, -2, 3, dark)
		disc(11, -2, 3, dark)
		disc(0, -21, 5, pink)
	}
}
