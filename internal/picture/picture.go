// Package picture reads image files, and resizes them to the same bytes as Pillow does.
package picture

import (
	"fmt"
	"image"
	"image/color"
	_ "image/gif" // each registers its format
	_ "image/jpeg"
	_ "image/png"
	"math"
	"os"

	_ "golang.org/x/image/bmp"
	_ "golang.org/x/image/webp"
)

// MostPixels is the size of the largest picture.
const MostPixels = 1 << 28

// Picture has red, green and blue, each row by row.
type Picture struct {
	Width, Height int
	Planes        [3][]byte
}

// Filter is a way to resize.
type Filter int

// The filters, by Pillow's numbers.
const (
	Bilinear Filter = 2
	Bicubic  Filter = 3
)

func read(path string) (Picture, error) {
	decoded, err := decode(path)
	if err != nil {
		return Picture{}, err
	}
	return Picture{decoded.Bounds().Dx(), decoded.Bounds().Dy(), planes(decoded)}, nil
}

// Resized is p at another size.
func (p Picture) Resized(width, height int, f Filter) Picture {
	for i, plane := range p.Planes {
		p.Planes[i] = f.resampled(f.resampled(plane, p.Height, p.Width, width), width, p.Height, height)
	}
	p.Width, p.Height = width, height
	return p
}

func decode(path string) (image.Image, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if size, _, err := image.DecodeConfig(f); err != nil {
		return nil, err
	} else if pixels := size.Width * size.Height; pixels == 0 || pixels > MostPixels {
		return nil, fmt.Errorf("it has %d by %d pixels, and may have from 1 to %d in all", size.Width, size.Height, MostPixels)
	} else if _, err := f.Seek(0, 0); err != nil {
		return nil, err
	}
	picture, _, err := image.Decode(f)
	return picture, err
}

// resampled takes each of some rows to a length, and gives them as columns. It
// rounds as Pillow does, to 22 bits in its weights and to a byte after each direction.
func (f Filter) resampled(plane []byte, rows, cols, length int) []byte {
	const bits = 22
	out, scale := make([]byte, rows*length), float64(cols)/float64(length)
	stretch := max(1, scale)
	reach := stretch * float64(f-1)
	for i := range length {
		centre := (float64(i) + 0.5) * scale
		from, to := max(0, int(centre-reach+0.5)), min(cols, int(centre+reach+0.5))
		weights, total := make([]float64, to-from), 0.0
		for k := range weights {
			weights[k] = f.weight(math.Abs((float64(from+k) + 0.5 - centre) / stretch))
			total += weights[k]
		}
		fixed := make([]int, len(weights))
		for k, w := range weights {
			fixed[k] = int(math.Round(w / total * (1 << bits)))
		}
		for row := range rows {
			sum := 1 << (bits - 1)
			for k, w := range fixed {
				sum += w * int(plane[row*cols+from+k])
			}
			out[i*rows+row] = byte(min(255, max(0, sum>>bits)))
		}
	}
	return out
}

// weight is the filter at some distance: a triangle, or the Catmull-Rom cubic.
func (f Filter) weight(x float64) float64 {
	switch {
	case f == Bilinear:
		return max(0, 1-x)
	case x < 1:
		return (1.5*x-2.5)*x*x + 1
	case x < 2:
		return -0.5 * (((x-5)*x+8)*x - 4)
	}
	return 0
}

// planes gives red, green and blue, row by row. Transparency is dropped.
func planes(picture image.Image) (all [3][]byte) {
	box := picture.Bounds()
	for y := box.Min.Y; y < box.Max.Y; y++ {
		for x := box.Min.X; x < box.Max.X; x++ {
			c := color.NRGBAModel.Convert(picture.At(x, y)).(color.NRGBA)
			all[0], all[1], all[2] = append(all[0], c.R), append(all[1], c.G), append(all[2], c.B)
		}
	}
	return all
}
