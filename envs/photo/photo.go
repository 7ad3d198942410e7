// Package photo presents image files as states, so that whatever reads a policy's levels reads a classifier's images.
package photo

import (
	"image"
	"image/color"

	"loupe/envs"
	"loupe/internal/picture"
)

// Recipe is how a file becomes a model's input.
type Recipe = picture.Recipe

// Image is a file that has been resized and cropped. It is an [envs.Observation], and does not change.
type Image struct {
	recipe *Recipe
	pixels []byte // by row, column and channel
}

// Read prepares a PNG, JPEG, GIF, BMP or WebP file by a recipe.
func Read(r *Recipe, path string) (*Image, error) {
	pixels, err := r.Pixels(path)
	if err != nil {
		return nil, err
	}
	return &Image{r, pixels}, nil
}

// Fields implements envs.Observation.
func (im *Image) Fields() []envs.Field {
	return []envs.Field{{Name: envs.Whole, Axes: []string{"y", "x", "channel"}, Shape: []int{im.recipe.Height, im.recipe.Width, len(im.recipe.Mean)}}}
}

// Observe implements envs.Observation.
func (im *Image) Observe(_ int, into []float32) { im.recipe.Normalise(into, im.pixels) }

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
