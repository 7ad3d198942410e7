package language

import (
	"encoding/json"
	"errors"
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

	"loupe/nn/models"
	"loupe/nn/tensor"
)

const (
	preprocessorFile = "preprocessor_config.json"
	mostPixels       = 1 << 28
)

// The filters, by Pillow's numbers.
const bilinear, bicubic = 2, 3

// preprocessor is what a model does to an image before it reads it.
type preprocessor struct {
	Resize    bool `json:"do_resize"`
	Filter    int  `json:"resample"`
	Rescale   bool `json:"do_rescale"`
	Normalise bool `json:"do_normalize"`
	Crop      bool `json:"do_center_crop"`
	Pad       bool `json:"do_pad"`
	Size      json.RawMessage
	Factor    float64    `json:"rescale_factor"`
	Mean      [3]float64 `json:"image_mean"`
	Deviation [3]float64 `json:"image_std"`

	side int
}

func parsePreprocessor(data []byte, want models.Image) (*preprocessor, error) {
	half := [3]float64{0.5, 0.5, 0.5}
	p := &preprocessor{Resize: true, Filter: bilinear, Rescale: true, Normalise: true, Factor: 1.0 / 255, Mean: half, Deviation: half, side: want.Side}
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
	case p.Filter != bilinear && p.Filter != bicubic:
		return nil, fmt.Errorf("resample is %d, and only %d (bilinear) and %d (bicubic) are supported", p.Filter, bilinear, bicubic)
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

func decodeImage(path string) (image.Image, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if size, _, err := image.DecodeConfig(f); err != nil {
		return nil, err
	} else if pixels := size.Width * size.Height; pixels == 0 || pixels > mostPixels {
		return nil, fmt.Errorf("it has %d by %d pixels, and may have from 1 to %d in all", size.Width, size.Height, mostPixels)
	} else if _, err := f.Seek(0, 0); err != nil {
		return nil, err
	}
	picture, _, err := image.Decode(f)
	return picture, err
}

func (p *preprocessor) read(dst []float32, path string) error {
	picture, err := decodeImage(path)
	if err != nil {
		return err
	}
	width, height := picture.Bounds().Dx(), picture.Bounds().Dy()
	if !p.Resize && (width != p.side || height != p.side) {
		return fmt.Errorf("it has %d by %d pixels, and the model, which does not resize, takes %d by %[3]d", width, height, p.side)
	}
	for channel, plane := range planes(picture) {
		plane = p.resampled(p.resampled(plane, height, width), p.side, height)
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

// resampled takes each of some rows to the model's side, and gives them as columns. It
// rounds as Pillow does, to 22 bits in its weights and to a byte after each direction.
func (p *preprocessor) resampled(plane []byte, rows, cols int) []byte {
	const bits = 22
	out, scale := make([]byte, rows*p.side), float64(cols)/float64(p.side)
	stretch := max(1, scale)
	reach := stretch * float64(p.Filter-1)
	for i := range p.side {
		centre := (float64(i) + 0.5) * scale
		from, to := max(0, int(centre-reach+0.5)), min(cols, int(centre+reach+0.5))
		weights, total := make([]float64, to-from), 0.0
		for k := range weights {
			weights[k] = p.weight(math.Abs((float64(from+k) + 0.5 - centre) / stretch))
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
func (p *preprocessor) weight(x float64) float64 {
	switch {
	case p.Filter == bilinear:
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
