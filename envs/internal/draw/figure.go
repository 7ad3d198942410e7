package draw

import "loupe/envs"

// Colour is red, green and blue.
type Colour [3]uint8

// Texel gives the colour as an opaque texel.
func (c Colour) Texel() texel { return Premultiply(c[0], c[1], c[2], 255) }

// Flat is a picture of one colour.
func Flat(c Colour) *envs.Picture {
	return &envs.Picture{Width: 1, Height: 1, Texels: []texel{c.Texel()}}
}

// FigureSide is the number of texels across a figure.
const FigureSide = 8

// Figure is a shape, with # for its light part.
type Figure [FigureSide]string

// Sprite colours a figure in two shades.
func Sprite(f Figure, light, shade Colour) *envs.Picture {
	p := &envs.Picture{Width: FigureSide, Height: FigureSide}
	for _, row := range f {
		for _, mark := range row {
			c := shade
			if mark == '#' {
				c = light
			}
			p.Texels = append(p.Texels, c.Texel())
		}
	}
	return p
}

// CutOut is a sprite that shows the floor around its figure.
func CutOut(f Figure, c Colour) *envs.Picture {
	p := Sprite(f, c, Colour{})
	for i, t := range p.Texels {
		if t != c.Texel() {
			p.Texels[i] = texel{}
		}
	}
	return p
}

// GemFigure is a cut stone.
var GemFigure = Figure{
	"..####..",
	".######.",
	"########",
	"########",
	".######.",
	".######.",
	"..####..",
	"...##...",
}
