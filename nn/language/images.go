package language

import (
	"encoding/json"
	"errors"
	"fmt"

	"loupe/internal/picture"
	"loupe/nn/models"
	"loupe/nn/tensor"
)

const preprocessorFile = "preprocessor_config.json"

// preprocessor is what a model does to an image before it reads it.
type preprocessor struct {
	Resize    bool           `json:"do_resize"`
	Filter    picture.Filter `json:"resample"`
	Rescale   bool           `json:"do_rescale"`
	Normalise bool           `json:"do_normalize"`
	Crop      bool           `json:"do_center_crop"`
	Pad       bool           `json:"do_pad"`
	Size      json.RawMessage
	Factor    float64    `json:"rescale_factor"`
	Mean      [3]float64 `json:"image_mean"`
	Deviation [3]float64 `json:"image_std"`

	side int
}

func parsePreprocessor(data []byte, want models.Image) (*preprocessor, error) {
	half := [3]float64{0.5, 0.5, 0.5}
	p := &preprocessor{Resize: true, Filter: picture.Bilinear, Rescale: true, Normalise: true, Factor: 1.0 / 255, Mean: half, Deviation: half, side: want.Side}
	if err := json.Unmarshal(data, p); err != nil {
		return nil, err
	}
	size := struct{ Height, Width int }{224, 224}
	if json.Unmarshal(p.Size, &size.Height) == nil {
		size.Width = size.Height
	} else if p.Size != nil {
		size.Height = 0
		_ = json.Unmarshal(p.Size, &size) // what is not a size fails below
	}
	switch {
	case p.Crop || p.Pad || want.Channels != 3:
		return nil, errors.New("cropping, padding and images without three channels are not supported")
	case p.Resize && (size.Height != want.Side || size.Width != want.Side):
		return nil, fmt.Errorf("its size must be the model's, %d by %[1]d", want.Side)
	case p.Filter != picture.Bilinear && p.Filter != picture.Bicubic:
		return nil, fmt.Errorf("resample is %d, and only %d (bilinear) and %d (bicubic) are supported", p.Filter, picture.Bilinear, picture.Bicubic)
	}
	return p, nil
}

// Images reads PNG, JPEG, GIF, BMP and WebP files as the model's own preprocessing does: a tensor of batch, channel, y and x.
func (m *Model) Images(paths []string) (*tensor.Tensor, error) {
	if m.Transformer().Image.Side == 0 {
		return nil, errors.New("this model reads texts, not images")
	} else if m.preprocessing == nil {
		return nil, fmt.Errorf("the model's folder has no %s", preprocessorFile)
	}
	p, err := parsePreprocessor(m.preprocessing, m.Transformer().Image)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", preprocessorFile, err)
	} else if err := tensor.Fits(3 * float64(len(paths)) * float64(p.side*p.side)); err != nil {
		return nil, fmt.Errorf("reading %d images %w", len(paths), err)
	}
	all := tensor.New([]string{"batch", "channel", "y", "x"}, []int{len(paths), 3, p.side, p.side})
	for i, path := range paths {
		if err := p.read(all.Floats()[i*3*p.side*p.side:], path); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return all, nil
}

func (p *preprocessor) read(dst []float32, path string) error {
	read, err := picture.Read(path)
	if err != nil {
		return err
	}
	width, height := read.Width, read.Height
	if !p.Resize && (width != p.side || height != p.side) {
		return fmt.Errorf("it has %d by %d pixels, and the model, which does not resize, takes %d by %[3]d", width, height, p.side)
	}
	for channel, plane := range read.Resized(p.side, p.side, p.Filter).Planes {
		for i, level := range plane {
			v := float64(level)
			if p.Rescale {
				v *= p.Factor
			}
			if p.Normalise {
				v = (v - p.Mean[channel]) / p.Deviation[channel]
			}
			dst[channel*len(plane)+i] = float32(v)
		}
	}
	return nil
}
