package draw

import (
	"image"

	"loupe/envs"
	"loupe/envs/internal/grid"
)

// Pen draws on a canvas or, if it has none, writes down what it would draw.
type Pen struct {
	canvas *Canvas
	list   *envs.DrawList
}

// On gives a pen that draws on the first [envs.FrameBytes] of rgb.
func On(rgb []byte) Pen { return Pen{canvas: (*Canvas)(rgb)} }

// Into gives a pen that writes a draw list, reusing its memory.
func Into(list *envs.DrawList) Pen { return Pen{list: list} }

// Clear starts a black frame.
func (p Pen) Clear() { p.begin(nil, new(grid.Floor), envs.NoBackground) }

// begin starts a frame from a stencil, which may be nil.
func (p Pen) begin(s *stencil, floor *grid.Floor, background int) {
	switch {
	case p.canvas == nil:
		*p.list = envs.DrawList{Floor: *floor, Background: background, Blits: p.list.Blits[:0]}
		if s != nil {
			p.list.Stencil = &s.Stencil
		}
	case s == nil:
		*p.canvas = Canvas{}
	default:
		s.stamp(p.canvas, floor, background)
	}
}

func (p Pen) blit(b envs.Blit) {
	switch {
	case b.X0 >= b.X1 || b.Y0 >= b.Y1:
	case p.canvas == nil:
		p.list.Blits = append(p.list.Blits, b)
	default:
		p.canvas.blit(&b)
	}
}

// Draw blends a picture, scaled to a box, into the pixels inside clip.
func (p Pen) Draw(picture *envs.Picture, b Box, clip image.Rectangle) {
	if b.Pixels().Overlaps(clip) {
		p.upright(picture, scale(b.Left, b.Width, picture.Width), scale(b.Top, b.Height, picture.Height), clip)
	}
}

func (p Pen) upright(picture *envs.Picture, xs, ys span, clip image.Rectangle) {
	x0, y0 := max(xs.first, clip.Min.X), max(ys.first, clip.Min.Y)
	p.blit(envs.Blit{Picture: picture,
		X0: int32(x0), Y0: int32(y0), X1: int32(min(xs.end, clip.Max.X)), Y1: int32(min(ys.end, clip.Max.Y)),
		U: int32(xs.at(x0)), UX: int32(xs.stride), V: int32(ys.at(y0)), VY: int32(ys.stride)})
}

var black = Flat(Colour{})

// Blacken blackens the pixels inside clip.
func (p Pen) Blacken(clip image.Rectangle) { p.Fill(black, clip) }

// Fill gives the pixels inside clip the colour of a flat picture.
func (p Pen) Fill(picture *envs.Picture, clip image.Rectangle) {
	all := span{end: envs.FrameSide}
	p.upright(picture, all, all, clip)
}

func (c *Canvas) blit(b *envs.Blit) {
	p := b.Picture
	rowAt := func(v int32) []texel { return p.Texels[min(max(int(v>>16), 0), p.Height-1)*p.Width:][:p.Width] }
	for y := range b.Y1 - b.Y0 {
		u, v := b.U+y*b.UY, b.V+y*b.VY
		pixels := c.Row(int(b.Y0 + y))[3*b.X0 : 3*b.X1]
		if b.VX == 0 {
			blend(pixels, rowAt(v), u, b.UX)
			continue
		}
		for ; len(pixels) > 0; pixels, u, v = pixels[3:], u+b.UX, v+b.VX {
			blend(pixels[:3], rowAt(v), u, 0)
		}
	}
}

// blend draws one row of texels, from column u on, into a run of pixels.
func blend(rgb []byte, texels []texel, u, stride int32) {
	for i := 0; i < len(rgb)-2; i, u = i+3, u+stride {
		column := int(u >> 16)
		if uint(column) >= uint(len(texels)) {
			column = min(max(column, 0), len(texels)-1)
		}
		t := &texels[column]
		if through := 255 - t[3]; through == 0 {
			rgb[i], rgb[i+1], rgb[i+2] = t[0], t[1], t[2]
		} else {
			rgb[i], rgb[i+1], rgb[i+2] = t[0]+mul(rgb[i], through), t[1]+mul(rgb[i+1], through), t[2]+mul(rgb[i+2], through)
		}
	}
}
