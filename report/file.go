package report

import (
	"bytes"
	"fmt"
	"image"
	"image/png"

	"loupe/internal/files"
)

// SavePNG writes img to path.
func SavePNG(path string, img image.Image) error {
	var b bytes.Buffer
	encoder := png.Encoder{CompressionLevel: png.BestSpeed}
	if err := encoder.Encode(&b, img); err != nil {
		return fmt.Errorf("cannot encode %s: %w", path, err)
	}
	return files.Write(path, b.Bytes())
}
