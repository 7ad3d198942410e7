package picture

import (
	"fmt"
	"math"
)

// Recipe is how a file becomes a model's input.
type Recipe struct {
	Width, Height int
	// Crop is the share that is kept, from the middle, of the side that fits more tightly. 0 stretches the whole picture instead.
	Crop    float64
	Bicubic bool
	// Exact refuses a picture of another size.
	Exact bool
	// Mean and Std normalise values from 0 to 1. They have three channels, or one for grey.
	Mean, Std []float64
}

// Pixels reads a PNG, JPEG, GIF, BMP or WebP file, and resizes and crops it to the same bytes as torchvision does: by row, column and channel.
func (r *Recipe) Pixels(path string) ([]byte, error) {
	p, err := read(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	} else if r.Exact && (p.Width != r.Width || p.Height != r.Height) {
		return nil, fmt.Errorf("%s: it has %d by %d pixels, and the model, which does not resize, takes %d by %d", path, p.Width, p.Height, r.Width, r.Height)
	}
	if len(r.Mean) == 1 {
		for i := range p.Planes[0] { // Pillow's luma
			p.Planes[0][i] = byte((19595*int(p.Planes[0][i]) + 38470*int(p.Planes[1][i]) + 7471*int(p.Planes[2][i]) + 1<<15) >> 16)
		}
	}
	width, height := r.uncropped(p.Width, p.Height)
	if float64(width)*float64(max(height, p.Height)) > MostPixels {
		return nil, fmt.Errorf("%s: at %d by %d pixels, it is too long and thin to crop", path, p.Width, p.Height)
	}
	p = p.Resized(width, height, map[bool]Filter{false: Bilinear, true: Bicubic}[r.Bicubic])
	left, top := int(math.RoundToEven(float64(width-r.Width)/2)), int(math.RoundToEven(float64(height-r.Height)/2))
	pixels := make([]byte, 0, r.Width*r.Height*len(r.Mean))
	for y := range r.Height {
		for x := range r.Width {
			for channel := range r.Mean {
				pixels = append(pixels, p.Planes[channel][(top+y)*width+left+x])
			}
		}
	}
	return pixels, nil
}

// uncropped is the size to which a picture is resized.
func (r *Recipe) uncropped(width, height int) (int, int) {
	if r.Crop == 0 {
		return r.Width, r.Height
	}
	across, down := int(float64(r.Width)/r.Crop), int(float64(r.Height)/r.Crop)
	if width*down < height*across {
		return across, across * height / width
	}
	return down * width / height, down
}

// Normalise writes the value of each of the pixels.
func (r *Recipe) Normalise(into []float32, pixels []byte) {
	for channel, mean := range r.Mean {
		var values [256]float32
		for level := range values {
			values[level] = float32((float64(level)/255 - mean) / r.Std[channel])
		}
		for i := channel; i < len(pixels); i += len(r.Mean) {
			into[i] = values[pixels[i]]
		}
	}
}
