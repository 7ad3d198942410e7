// Package photo presents image files as states, so that whatever reads a policy's levels reads a classifier's images.
package photo

import (
	"fmt"
	"image"
	"image/color"
	"math"

	"loupe/envs"
	"loupe/internal/picture"
)

// Recipe is how a file becomes a model's input.
type Recipe struct {
	Width, Height int
	// Crop is the share that is kept, from the middle, of the side that fits more tightly. 0 stretches the whole picture instead.
	Crop    float64
	Bicubic bool
	// Mean and Std normalise values from 0 to 1. They have three channels, or one for grey.
	Mean, Std []float64
}

// Image is a file that has been resized and cropped. It is an [envs.Observation], and does not change.
type Image struct {
	recipe *Recipe
	pixels []byte // by row, column and channel
}

// Read reads a PNG, JPEG, GIF, BMP or WebP file, and resizes and crops it to the same bytes as torchvision does.
func (r *Recipe) Read(path string) (*Image, error) {
	p, err := picture.Read(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(r.Mean) == 1 {
		for i := range p.Planes[0] { // Pillow's luma
			p.Planes[0][i] = byte((19595*int(p.Planes[0][i]) + 38470*int(p.Planes[1][i]) + 7471*int(p.Planes[2][i]) + 1<<15) >> 16)
		}
	}
	width, height := r.uncropped(p.Width, p.Height)
	if float64(width)*float64(max(height, p.Height)) > picture.MostPixels {
		return nil, fmt.Errorf("%s: at %d by %d pixels, it is too long and thin to crop", path, p.Width, p.Height)
	}
	p = p.Resized(width, height, map[bool]picture.Filter{false: picture.Bilinear, true: picture.Bicubic}[r.Bicubic])
	left, top := int(math.RoundToEven(float64(width-r.Width)/2)), int(math.RoundToEven(float64(height-r.Height)/2))
	im := &Image{r, make([]byte, 0, r.Width*r.Height*len(r.Mean))}
	for y := range r.Height {
		for x := range r.Width {
			for channel := range r.Mean {
				im.pixels = append(im.pixels, p.Planes[channel][(top+y)*width+left+x])
			}
		}
	}
	return im, nil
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

// Fields implements envs.Observation.
func (im *Image) Fields() []envs.Field {
	return []envs.Field{{Name: envs.Whole, Axes: []string{"y", "x", "channel"}, Shape: []int{im.recipe.Height, im.recipe.Width, len(im.recipe.Mean)}}}
}

// Observe implements envs.Observation.
func (im *Image) Observe(_ int, into []float32) {
	for channel, mean := range im.recipe.Mean {
		var values [256]float32
		for level := range values {
			values[level] = float32((float64(level)/255 - mean) / im.recipe.Std[channel])
		}
		for i := channel; i < len(im.pixels); i += len(im.recipe.Mean) {
			into[i] = values[im.pixels[i]]
		}
	}
}

// Picture implements envs.Pictured.
func (im *Image) Picture() *image.RGBA {
	width, channels := im.recipe.Width, len(im.recipe.Mean)
	shown := image.NewRGBA(image.Rect(0, 0, width, im.recipe.Height))
	for i := range len(im.pixels) / channels {
		pixel := im.pixels[i*channels:]
		shown.SetRGBA(i%width, i/width, color.RGBA{pixel[0], pixel[1%channels], pixel[2%channels], 255})
	}
	return shown
}

// Family is the Game of every image.
const Family = "images"

// Game implements envs.State.
func (*Image) Game() string { return Family }

// Mode implements envs.State.
func (*Image) Mode() string { return "" }

// Sprites implements envs.State.
func (*Image) Sprites() string { return "" }

// Render implements envs.State.
func (im *Image) Render(rgb []byte) { envs.RenderPicture(im, rgb) }

// Draw implements envs.State.
func (im *Image) Draw(into *envs.DrawList) { envs.DrawFrame(im, into) }
