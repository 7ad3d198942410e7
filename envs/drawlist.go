package envs

import "image"

// DrawList is a frame as instructions, for a device that draws its own pixels.
// Render carries out the same ones.
type DrawList struct {
	// Stencil gives the first colour of each pixel, from Floor and Background.
	// If it is nil, the frame starts black.
	Stencil *Stencil
	// Floor has bit x of row y set where square (x, y) is open.
	Floor      [maxWorld]uint32
	Background int
	// Blits are then drawn in order.
	Blits []Blit
}

// Blit blends part of a picture into the pixels from (X0, Y0) up to, but not
// including, (X1, Y1). Pixel (x, y) shows the texel in column
// (U + (x-X0) UX + (y-Y0) UY) >> 16, clamped to the picture, and in the row
// that V, VX and VY give likewise. Each channel c of the pixel becomes the
// texel's plus (t + t>>8 + 128) >> 8, where t = c (255 - alpha).
type Blit struct {
	Picture        *Picture
	X0, Y0, X1, Y1 int32
	U, UX, UY      int32
	V, VX, VY      int32
}

// pen draws on a canvas or, if it has none, writes down what it would draw.
type pen struct {
	canvas *canvas
	list   *DrawList
}

// begin starts a frame from a stencil, which may be nil.
func (p pen) begin(s *Stencil, floor *floorPlan, background int) {
	switch {
	case p.canvas == nil:
		*p.list = DrawList{s, *floor, background, p.list.Blits[:0]}
	case s == nil:
		*p.canvas = canvas{}
	default:
		s.stamp(p.canvas, floor, background)
	}
}

func (p pen) blit(b Blit) {
	switch {
	case b.X0 >= b.X1 || b.Y0 >= b.Y1:
	case p.canvas == nil:
		p.list.Blits = append(p.list.Blits, b)
	default:
		p.canvas.blit(&b)
	}
}

// draw blends a picture, scaled to a box, into the pixels inside clip.
func (p pen) draw(picture *Picture, b box, clip image.Rectangle) {
	if b.pixels().Overlaps(clip) {
		p.upright(picture, scale(b.left, b.width, picture.Width), scale(b.top, b.height, picture.Height), clip)
	}
}

func (p pen) upright(picture *Picture, xs, ys span, clip image.Rectangle) {
	x0, y0 := max(xs.first, clip.Min.X), max(ys.first, clip.Min.Y)
	p.blit(Blit{Picture: picture,
		X0: int32(x0), Y0: int32(y0), X1: int32(min(xs.end, clip.Max.X)), Y1: int32(min(ys.end, clip.Max.Y)),
		U: int32(xs.at(x0)), UX: int32(xs.stride), V: int32(ys.at(y0)), VY: int32(ys.stride)})
}

var black = flat(colour{})

func (p pen) blacken(clip image.Rectangle) {
	all := span{end: FrameSide}
	p.upright(black, all, all, clip)
}

func (c *canvas) blit(b *Blit) {
	p := b.Picture
	rowAt := func(v int32) []texel { return p.Texels[min(max(int(v>>16), 0), p.Height-1)*p.Width:][:p.Width] }
	for y := range b.Y1 - b.Y0 {
		u, v := b.U+y*b.UY, b.V+y*b.VY
		pixels := c.row(int(b.Y0 + y))[3*b.X0 : 3*b.X1]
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
