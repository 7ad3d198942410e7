package language

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"loupe/internal/picture"
	"loupe/nn"
	"loupe/nn/models"
)

const preprocessorFile = "preprocessor_config.json"

// preprocessor is what a model does to an image before it reads it.
type preprocessor struct {
	Class      string         `json:"image_processor_type"`
	OlderClass string         `json:"feature_extractor_type"`
	Resize     bool           `json:"do_resize"`
	Filter     picture.Filter `json:"resample"`
	Rescale    bool           `json:"do_rescale"`
	Normalise  bool           `json:"do_normalize"`
	Crop       bool           `json:"do_center_crop"`
	Pad        bool           `json:"do_pad"`
	Size       json.RawMessage
	Factor     float64   `json:"rescale_factor"`
	Mean       []float64 `json:"image_mean"`
	Deviation  []float64 `json:"image_std"`
}

func parsePreprocessor(data []byte, want models.Image) (*Recipe, error) {
	p := &preprocessor{Resize: true, Filter: picture.Bilinear, Rescale: true, Normalise: true, Factor: 1.0 / 255,
		Mean: []float64{0.5, 0.5, 0.5}, Deviation: []float64{0.5, 0.5, 0.5}}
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
	switch class := cmp.Or(p.Class, p.OlderClass, "ViT"); {
	case !strings.HasPrefix(class, "ViT"): // others have their own defaults, and read a lone size as the shorter side
		return nil, fmt.Errorf("it is for a %.60q, and only ViTImageProcessor is supported", class)
	case p.Crop || p.Pad || want.Channels != 3:
		return nil, errors.New("cropping, padding and images without three channels are not supported")
	case p.Normalise && (len(p.Mean) != 3 || len(p.Deviation) != 3):
		return nil, errors.New("image_mean and image_std need a value for each of three channels")
	case p.Resize && (size.Height != want.Side || size.Width != want.Side):
		return nil, fmt.Errorf("its size must be the model's, %d by %[1]d", want.Side)
	case p.Filter != picture.Bilinear && p.Filter != picture.Bicubic:
		return nil, fmt.Errorf("resample is %d, and only %d (bilinear) and %d (bicubic) are supported", p.Filter, picture.Bilinear, picture.Bicubic)
	}
	return p.recipe(want.Side), nil
}

// recipe restates the scaling for values from 0 to 1.
func (p *preprocessor) recipe(side int) *Recipe {
	r := &Recipe{Width: side, Height: side, Bicubic: p.Filter == picture.Bicubic, Exact: !p.Resize, Mean: p.Mean, Std: p.Deviation}
	if !p.Normalise {
		r.Mean, r.Std = []float64{0, 0, 0}, []float64{1, 1, 1}
	}
	white := 255.0
	if p.Rescale {
		white *= p.Factor
	}
	for channel := range r.Mean {
		r.Mean[channel] /= white
		r.Std[channel] /= white
	}
	return r
}

// Recipe is how a file becomes a model's input, as package photo takes it.
type Recipe = picture.Recipe

// Recipe gives that of a model of images.
func (m *Model) Recipe() (*Recipe, error) {
	if m.ReadsText() {
		return nil, nn.ErrReadsTexts
	} else if m.preprocessing == nil {
		return nil, fmt.Errorf("the model's folder has no %s", preprocessorFile)
	}
	r, err := parsePreprocessor(m.preprocessing, m.Transformer().Image)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", preprocessorFile, err)
	}
	return r, nil
}
