package draw

import (
	"math"

	"loupe/envs"
)

// As in canvas.go, conversions keep products from being fused with additions.

// Heading is a clockwise turn on the screen, in eighths of a circle.
type Heading int8

// The right angles.
const (
	QuarterTurn Heading = 2
	HalfTurn    Heading = 4
)

var cosines = [8]float64{1, math.Sqrt2 / 2, 0, -math.Sqrt2 / 2, -1, -math.Sqrt2 / 2, 0, math.Sqrt2 / 2}

func (h Heading) cosSin() (cos, sin float64) { return cosines[h], cosines[(h+8-QuarterTurn)%8] }

// DrawTurned draws a picture in a box that is turned about its centre.
func (p Pen) DrawTurned(picture *envs.Picture, b Box, turn Heading) {
	switch turn {
	case 0:
		p.Draw(picture, b, WholeFrame)
	case HalfTurn:
		p.upright(picture, reverse(b.Left, b.Width, picture.Width), reverse(b.Top, b.Height, picture.Height), WholeFrame)
	default:
		p.slanted(picture, b, turn)
	}
}

// reverse is scale with the picture's far end first.
func reverse(start, length float32, size int) span {
	half := float64(float64(length) / 2)
	centre := float64(start) + half
	s := span{first: max(0, round(centre-half)), end: min(envs.FrameSide, round(centre+half)), stride: -int(65536 / (float64(length) / float64(size)))}
	s.origin = size<<16 + int(math.Floor((float64(s.first)+0.5-(centre-half))*float64(s.stride))) + 1
	if s.index(s.first) >= size {
		s.origin, s.end = s.origin+s.stride, s.end-1
	}
	return s
}

// slanted draws a row of pixels at a time.
func (p Pen) slanted(picture *envs.Picture, b Box, turn Heading) {
	cos, sin := turn.cosSin()
	halfWidth, halfHeight := float64(float64(b.Width)/2), float64(float64(b.Height)/2)
	cx, cy := float64(b.Left)+halfWidth, float64(b.Top)+halfHeight
	// along gives a texel coordinate at pixel (0, 0), and its steps, in 16.16.
	along := func(size int, length float32, dx, dy float64) (origin, stepX, stepY int) {
		ratio := float64(size) / float64(length)
		at := float64(float64(size)/2) + float64(ratio*(float64((0.5-cx)*dx)+float64((0.5-cy)*dy)))
		return int(math.Ceil(65536*at)) - 1, int(65536 * ratio * dx), int(65536 * ratio * dy)
	}
	u, ux, uy := along(picture.Width, b.Width, cos, sin)
	v, vx, vy := along(picture.Height, b.Height, -sin, cos)

	reach := float64(halfWidth*math.Abs(sin)) + float64(halfHeight*math.Abs(cos))
	for y := max(0, round(cy-reach)); y < min(envs.FrameSide, round(cy+reach)); y++ {
		down := float64(y) + 0.5 - cy
		left1, right1 := strip(cos, float64(down*sin), halfWidth)
		left2, right2 := strip(-sin, float64(down*cos), halfHeight)
		x, end := max(0, round(cx+max(left1, left2))), min(envs.FrameSide, round(cx+min(right1, right2)))
		p.blit(envs.Blit{Picture: picture, X0: int32(x), Y0: int32(y), X1: int32(end), Y1: int32(y + 1),
			U: int32(u + x*ux + y*uy), UX: int32(ux), V: int32(v + x*vx + y*vy), VX: int32(vx)})
	}
}

// strip solves |slope x + offset| <= half for x. With no slope, every x will do.
func strip(slope, offset, half float64) (from, to float64) {
	if slope == 0 {
		return math.Inf(-1), math.Inf(1)
	}
	a, b := (-half-offset)/slope, (half-offset)/slope
	return min(a, b), max(a, b)
}
