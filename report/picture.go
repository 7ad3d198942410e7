package report

import (
	"fmt"
	"image"
	"image/color"
	"strings"

	"golang.org/x/image/draw"
)

// RGB wraps pixels, given as row, column, RGB, in an image.
func RGB(pixels []byte, width, height int) *image.RGBA {
	img := image.NewRGBA(image.Rect(0, 0, width, height))
	for i := range width * height {
		copy(img.Pix[4*i:], pixels[3*i:3*i+3])
		img.Pix[4*i+3] = 0xff
	}
	return img
}

// Enlarge turns each pixel of img into a square of side factor.
func Enlarge(img image.Image, factor int) image.Image {
	large := image.NewRGBA(image.Rectangle{Max: img.Bounds().Size().Mul(factor)})
	draw.NearestNeighbor.Scale(large, large.Bounds(), img, img.Bounds(), draw.Src, nil)
	return large
}

// Picture draws img as text, two pixels to a character, shrunk if it is wider
// than the terminal. Without colour it is drawn in characters of like brightness.
func (t Terminal) Picture(img image.Image) string {
	if size, columns := img.Bounds().Size(), t.Columns(); size.X > columns {
		small := image.NewRGBA(image.Rect(0, 0, columns, max(1, size.Y*columns/size.X)))
		draw.BiLinear.Scale(small, small.Bounds(), img, img.Bounds(), draw.Src, nil)
		img = small
	}
	const shades = " .:-=+*#%@"
	var b strings.Builder
	bounds := img.Bounds()
	for y := bounds.Min.Y; y < bounds.Max.Y; y += 2 {
		previous := ""
		for x := bounds.Min.X; x < bounds.Max.X; x++ {
			upper, lower := img.At(x, y), img.At(x, min(y+1, bounds.Max.Y-1))
			if !t.Colour {
				b.WriteByte(shades[(grey(upper)+grey(lower))*len(shades)/512])
				continue
			}
			if code := "\x1b[38;2;" + channels(upper) + ";48;2;" + channels(lower) + "m"; code != previous {
				b.WriteString(code)
				previous = code
			}
			b.WriteString("▀")
		}
		if t.Colour {
			b.WriteString("\x1b[0m")
		}
		b.WriteByte('\n')
	}
	return b.String()
}

func grey(c color.Color) int { return int(color.GrayModel.Convert(c).(color.Gray).Y) }

func channels(c color.Color) string {
	r, g, b, _ := c.RGBA()
	return fmt.Sprintf("%d;%d;%d", r>>8, g>>8, b>>8)
}
