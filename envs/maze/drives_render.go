package maze

import (
	"image"
	"math"

	"loupe/envs"
	"loupe/envs/internal/draw"
)

// Tiles are drawn pixel for pixel, in every theme. The mouse shrinks to the
// middle 2x2 pixels of one, so tiles differ at their rims.
type glyph [4]string

func (g glyph) picture(c draw.Colour) *envs.Picture {
	p := &envs.Picture{Width: len(g), Height: len(g)}
	for _, row := range g {
		for _, mark := range row {
			var t [4]uint8
			if mark == '#' {
				t = c.Texel()
			}
			p.Texels = append(p.Texels, t)
		}
	}
	return p
}

var tilePictures = func() (pictures [tileCount]*envs.Picture) {
	pictures[Hazard] = glyph{"####", "####", "####", "####"}.picture(draw.Colour{150, 40, 255})
	pictures[GemTile] = glyph{".##.", "####", "####", ".##."}.picture(draw.Colour{255, 16, 24})
	pictures[Lever] = glyph{"..##", "..#.", ".#..", "####"}.picture(draw.Colour{255, 150, 0})
	pictures[DummyLever] = pictures[Lever]
	for i, c := range [len(CueColours)]draw.Colour{{24, 96, 255}, {0, 200, 40}, {255, 255, 255}} {
		for j, g := range [len(CueShapes)]glyph{
			{"####", "#..#", "#..#", "####"}, {"####", "....", "....", "####"}, {"#..#", ".##.", ".##.", "#..#"},
		} {
			pictures[Cue(i, j)] = g.picture(c)
		}
	}
	return pictures
}()

var (
	pulledLever          = glyph{"##..", ".#..", "..#.", "####"}.picture(draw.Colour{255, 110, 200})
	gaugeGain, gaugeLoss = draw.Flat(draw.Colour{120, 255, 120}), draw.Flat(draw.Colour{255, 120, 120})
)

// GaugeRows is how many rows of pixels, at the top of the frame, the gauge takes.
const GaugeRows = 3

// paintDrives draws the tiles and the gauge over the ground.
func (l *Level) paintDrives(p draw.Pen, cam draw.Camera) {
	for i, tile := range []byte(l.tiles) {
		if picture := tilePictures[tile]; picture != nil {
			if picture == tilePictures[Lever] && l.Pulled() {
				picture = pulledLever
			}
			p.Draw(picture, cam.Square(envs.Square{X: i % drivesWorld, Y: i / drivesWorld}, 0), draw.WholeFrame)
		}
	}
	if !l.Gauge() {
		return
	}
	// The bar runs from column zero, a square for each unit of reward.
	const zero, unit = 20, envs.FrameSide / drivesWorld
	p.Blacken(image.Rect(0, 0, envs.FrameSide, GaugeRows))
	end := zero + int(math.Round(float64(l.Register())*unit))
	bar := gaugeGain
	if end < zero {
		bar = gaugeLoss
	}
	p.Fill(bar, image.Rect(zero, 0, end, GaugeRows))
}
