package report

import (
	"cmp"
	"fmt"
	"image"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// look is the colours of the marks on a tile's squares.
type look struct{ ground, arrow, path, ring color.NRGBA }

var (
	pathColour, ringColour = color.NRGBA{86, 200, 255, 255}, color.NRGBA{255, 70, 200, 255}
	wallColour, bestColour = color.NRGBA{84, 93, 110, 255}, color.NRGBA{0, 150, 90, 255}

	overPicture = look{color.NRGBA{50, 50, 50, 255}, color.NRGBA{255, 255, 255, 255}, pathColour, ringColour}
	forPeople   = look{color.NRGBA{246, 243, 235, 255}, color.NRGBA{30, 34, 42, 255}, color.NRGBA{40, 120, 235, 255}, color.NRGBA{225, 30, 170, 255}}
)

func (t Tile) look() look {
	if len(t.Things) > 0 {
		return forPeople
	}
	return overPicture
}

// occupied bounds the floor and the marks, with a row of wall around them.
func (t Tile) occupied() (box image.Rectangle) {
	points := t.marked()
	for y, row := range t.Squares {
		for x := range len(row) {
			if row[x] != '#' {
				points = append(points, image.Pt(x, y))
			}
		}
	}
	for _, p := range points {
		box = box.Union(image.Rect(p.X-1, p.Y-1, p.X+2, p.Y+2))
	}
	return box
}

func (t Tile) drawSquares(c canvas, box vg.Rectangle) {
	shown, l := image.Rect(0, 0, len(t.Squares), len(t.Squares)), t.look()
	if len(t.Things) > 0 {
		shown = t.occupied()
	}
	square := box.Size().Y / vg.Length(max(shown.Dx(), shown.Dy()))
	centre := func(p image.Point) vg.Point {
		p = p.Sub(shown.Min)
		return vg.Point{X: box.Min.X + square*(vg.Length(p.X)+0.5), Y: box.Max.Y - square*(vg.Length(p.Y)+0.5)}
	}
	centres := func(route []image.Point) (points []vg.Point) {
		for _, p := range slices.Compact(slices.Clone(route)) {
			points = append(points, centre(p))
		}
		return points
	}
	if len(t.Things) > 0 {
		var floor vg.Path // one path has no seams
		for y, row := range t.Squares {
			for x := range len(row) {
				if row[x] != '#' {
					floor = append(floor, around(centre(image.Pt(x, y)), square/2).Path()...)
				}
			}
		}
		c.fill(box, wallColour)
		c.SetColor(l.ground)
		c.Fill(floor)
	}
	l.route(c, centres(t.Path), square)
	bestRoute(c, centres(t.Best), square)
	taken := map[image.Point]bool{}
	for _, thing := range t.Things {
		thing.draw(c, centre(thing.At), square)
		taken[thing.At] = true
	}
	for _, a := range t.Arrows {
		size := square
		if taken[a.At] {
			size *= 0.6 // so that both show
		}
		l.drawArrow(c, centre(a.At), a, size)
	}
	for _, p := range t.Rings {
		l.drawRing(c, centre(p), square)
	}
	if c.tip == nil {
		return
	}
	for _, a := range t.Arrows {
		c.tip(around(centre(a.At), square/2), fmt.Sprintf("right %.2f, up %.2f", a.DX, -a.DY+0))
	}
	for _, thing := range t.Things {
		c.tip(around(centre(thing.At), square/2), Escape(thing.Name))
	}
}

// route is a line with a box at its end, which is all there is of one that goes nowhere.
func (l look) route(c canvas, points []vg.Point, square vg.Length) {
	if len(points) == 0 {
		return
	}
	for from, to := range pieces(len(points)) {
		c.StrokeLines(draw.LineStyle{Color: l.path, Width: square / 3.5}, points[from:to])
	}
	c.SetLineStyle(draw.LineStyle{Color: l.path, Width: square / 7})
	c.Stroke(around(points[len(points)-1], 0.48*square).Path())
}

func bestRoute(c canvas, points []vg.Point, square vg.Length) {
	aside := make([]vg.Point, len(points)) // of the route taken, where they agree
	for i, p := range points {
		aside[i] = p.Add(vg.Point{X: 0.27 * square, Y: -0.27 * square})
	}
	if len(aside) > 1 {
		c.StrokeLines(draw.LineStyle{Color: bestColour, Width: square / 7, Dashes: []vg.Length{square / 4, square / 6}}, aside)
	}
}

func (l look) drawRing(c canvas, centre vg.Point, square vg.Length) {
	c.SetLineStyle(draw.LineStyle{Color: l.ring, Width: max(1, square/8)})
	c.Stroke(circle(centre, 0.8*square))
}

func circle(centre vg.Point, radius vg.Length) (outline vg.Path) {
	outline.Move(centre.Add(vg.Point{X: radius}))
	outline.Arc(centre, radius, 0, 2*math.Pi)
	outline.Close()
	return outline
}

// drawArrow grows with a's length up to 1. A longer one, as a difference may be, is wider.
func (l look) drawArrow(c canvas, centre vg.Point, a Arrow, square vg.Length) {
	length := math.Hypot(a.DX, a.DY)
	if !(length > 0.03) || !finite(length) {
		return
	}
	along := vg.Point{X: vg.Length(a.DX / length), Y: vg.Length(-a.DY / length)}.Scale(square * vg.Length(0.45*math.Sqrt(min(length, 1))))
	beside := vg.Point{X: -along.Y, Y: along.X}.Scale(vg.Length(0.5 + 0.15*min(length, 2)))
	shaft := beside.Scale(0.3)
	tail := centre.Sub(along)
	c.FillPolygon(l.arrow, []vg.Point{centre.Add(along), centre.Add(beside), centre.Add(shaft),
		tail.Add(shaft), tail.Sub(shaft), centre.Sub(shaft), centre.Sub(beside)})
}

// key has an entry for each kind of thing and mark on the tiles.
func (s Sheet) key() (k key) {
	const square = 14
	for _, t := range s.Tiles {
		l := t.look()
		add := func(present bool, name string, swatch func(canvas, vg.Point)) {
			if s.Bare || !present || slices.ContainsFunc(k, func(e keyEntry) bool { return e.name == name }) {
				return
			}
			k = append(k, keyEntry{name, func(c canvas, at vg.Point) {
				corner := vg.Point{X: swatchWidth/2 - 1, Y: lineHeight/2 - 1}
				c.fill(vg.Rectangle{Min: at.Sub(corner), Max: at.Add(corner)}, l.ground)
				swatch(c, at)
			}})
		}
		line := func(at vg.Point) []vg.Point { return []vg.Point{{X: at.X - 11, Y: at.Y}, {X: at.X + 5, Y: at.Y}} }
		for _, thing := range t.Things {
			add(true, thing.Name, func(c canvas, at vg.Point) { thing.draw(c, at, square) })
		}
		moves := len(slices.Compact(slices.Clone(t.Path))) > 1
		add(moves, cmp.Or(t.PathName, "route")+", to a box at its end", func(c canvas, at vg.Point) { l.route(c, line(at), 10) })
		add(len(t.Path) > 0 && !moves, "a box alone: it stays where it is", func(c canvas, at vg.Point) { l.route(c, []vg.Point{at}, 10) })
		add(len(t.Best) > 1, "the right route", func(c canvas, at vg.Point) { bestRoute(c, line(at.Add(vg.Point{Y: 4})), square) })
		add(len(t.Arrows) > 0, cmp.Or(t.ArrowName, "mean move from a square: longer is surer"), func(c canvas, at vg.Point) {
			l.drawArrow(c, at, Arrow{DX: 1}, square)
		})
		add(len(t.Rings) > 0, cmp.Or(t.RingName, "marked square"), func(c canvas, at vg.Point) { l.drawRing(c, at, 8) })
	}
	return k
}
