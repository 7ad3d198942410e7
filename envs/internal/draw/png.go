package draw

import (
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"loupe/envs"
)

// maxPictureSide is well above Procgen's largest picture, 512.
const maxPictureSide = 4096

// LoadPicture reads a PNG, whose name within the folder has slashes.
func LoadPicture(folder, name string) (*envs.Picture, error) {
	img, err := readPNG(filepath.Join(folder, filepath.FromSlash(name)))
	if err != nil {
		if path := (*fs.PathError)(nil); errors.As(err, &path) {
			err = path.Err
		}
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	size := img.Bounds().Size()
	p := &envs.Picture{Width: size.X, Height: size.Y, Texels: make([]texel, 0, size.X*size.Y)}
	for y := range size.Y {
		for x := range size.X {
			c := straightColour(img, x, y)
			p.Texels = append(p.Texels, Premultiply(c.R, c.G, c.B, c.A))
		}
	}
	return p, nil
}

// straightColour reads a PNG's pixel as stored, with no premultiplication.
func straightColour(img image.Image, x, y int) color.NRGBA {
	switch img := img.(type) {
	case *image.NRGBA:
		return img.NRGBAAt(x, y)
	case *image.RGBA: // a PNG with no alpha
		return color.NRGBA(img.RGBAAt(x, y))
	}
	return color.NRGBAModel.Convert(img.At(x, y)).(color.NRGBA)
}

func readPNG(path string) (image.Image, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	config, err := png.DecodeConfig(f)
	if err != nil {
		return nil, err
	}
	if max(config.Width, config.Height) > maxPictureSide {
		return nil, fmt.Errorf("it is %dx%d, and the limit is %d a side", config.Width, config.Height, maxPictureSide)
	}
	if _, err := f.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	return png.Decode(f)
}
