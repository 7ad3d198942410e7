package report

import (
	"image"
	"image/color"
	"math"

	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// vectorFile is an SVG or PDF file in the making. Lengths are in points, from its top left corner.
// gonum's own writers do not serve: its SVG has no hover, and its PDF only Western letters.
type vectorFile interface {
	shape(outline []segment, with ink, filled bool)
	text(s string, at vg.Point, size vg.Length, degrees float64, colour color.NRGBA)
	image(img image.Image, corner, size vg.Point)
}

// segment is a step of an outline, as SVG names them: M, L, C or Z.
type segment struct {
	op     byte
	points []vg.Point
}

type ink struct {
	colour color.NRGBA
	width  vg.Length
	dashes []vg.Length
}

// vector is a vg.Canvas that draws in a vectorFile.
type vector struct {
	file   vectorFile
	height vg.Length
	vectorState
	stack []vectorState
}

type vectorState struct {
	ink
	origin vg.Point
	angle  float64
	scale  vg.Length
}

// on gives the canvas for painting s in a file, enlarged by scale.
func (s scene) on(file vectorFile, p *pen, scale float64) canvas {
	v := &vector{file: file, height: s.size.Y * vg.Length(scale), vectorState: vectorState{scale: vg.Length(scale)}}
	vg.Initialize(v)
	return canvas{Canvas: draw.NewCanvas(v, s.size.X, s.size.Y), pen: p}
}

func (v *vector) transformed(p vg.Point) vg.Point {
	sin, cos := math.Sincos(v.angle)
	turned := vg.Point{X: p.X*vg.Length(cos) - p.Y*vg.Length(sin), Y: p.X*vg.Length(sin) + p.Y*vg.Length(cos)}
	return v.origin.Add(turned.Scale(v.scale))
}

func (v *vector) place(p vg.Point) vg.Point {
	p = v.transformed(p)
	return vg.Point{X: p.X, Y: v.height - p.Y}
}

func (v *vector) SetLineWidth(width vg.Length) { v.width = width * v.scale }
func (v *vector) Rotate(radians float64)       { v.angle += radians }
func (v *vector) Translate(by vg.Point)        { v.origin = v.transformed(by) }
func (v *vector) Scale(x, _ float64)           { v.scale *= vg.Length(x) }
func (v *vector) Push()                        { v.stack = append(v.stack, v.vectorState) }
func (v *vector) Fill(p vg.Path)               { v.file.shape(v.outline(p), v.ink, true) }

func (v *vector) Pop() {
	v.vectorState = v.stack[len(v.stack)-1]
	v.stack = v.stack[:len(v.stack)-1]
}

func (v *vector) SetLineDash(pattern []vg.Length, _ vg.Length) {
	v.dashes = nil
	for _, length := range pattern {
		v.dashes = append(v.dashes, length*v.scale)
	}
}

func (v *vector) SetColor(c color.Color) {
	if c == nil {
		c = color.Black
	}
	v.colour = color.NRGBAModel.Convert(c).(color.NRGBA)
}

func (v *vector) Stroke(p vg.Path) {
	if v.width > 0 {
		v.file.shape(v.outline(p), v.ink, false)
	}
}

func (v *vector) FillString(f font.Face, at vg.Point, s string) {
	v.file.text(s, v.place(at), f.Font.Size*v.scale, v.angle*180/math.Pi, v.colour)
}

func (v *vector) DrawImage(box vg.Rectangle, img image.Image) {
	v.file.image(img, v.place(vg.Point{X: box.Min.X, Y: box.Max.Y}), box.Size().Scale(v.scale))
}

// outline has lines, and arcs as cubic curves of up to a quarter turn.
func (v *vector) outline(path vg.Path) (outline []segment) {
	add := func(op byte, points ...vg.Point) {
		for i, p := range points {
			points[i] = v.place(p)
		}
		if len(outline) == 0 {
			op = 'M'
		}
		outline = append(outline, segment{op, points})
	}
	for _, part := range path {
		switch part.Type {
		case vg.MoveComp:
			add('M', part.Pos)
		case vg.CloseComp:
			add('Z')
		case vg.ArcComp:
			quarters := math.Ceil(math.Abs(part.Angle) / (math.Pi / 2))
			turn := part.Angle / quarters
			handle := 4.0 / 3 * math.Tan(turn/4)
			at := func(angle, tangent float64) vg.Point {
				sin, cos := math.Sincos(angle)
				return part.Pos.Add(vg.Point{X: vg.Length(cos - tangent*sin), Y: vg.Length(sin + tangent*cos)}.Scale(part.Radius))
			}
			add('L', at(part.Start, 0))
			for i := range int(quarters) {
				from := part.Start + float64(i)*turn
				add('C', at(from, handle), at(from+turn, -handle), at(from+turn, 0))
			}
		default:
			add('L', part.Pos)
		}
	}
	return outline
}
