package report

import (
	"image"

	"loupe/internal/files"
)

// SavePNG writes img to path.
func SavePNG(path string, img image.Image) error { return files.Write(path, EncodePNG(img)) }
