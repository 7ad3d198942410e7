package language

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"loupe/nn/models"
	"loupe/nn/tensor"
)

// pixelsOf is a batch of one file, in transformers' order.
func pixelsOf(m *Model, path string) *tensor.Tensor {
	r := tensor.Must(m.Recipe())
	x := tensor.New([]string{"batch", "y", "x", "channel"}, []int{1, r.Height, r.Width, 3})
	r.Normalise(x.Floats(), tensor.Must(r.Pixels(path)))
	return tensor.Must(x.Permute("batch", "channel", "y", "x"))
}

func TestAPreprocessorIsFollowedOrRefused(t *testing.T) {
	image := models.Image{Channels: 3, Side: 224, Patch: 16}
	for settings, want := range map[string]float32{
		`{}`: -0.6, `{"do_normalize": false}`: 0.2, `{"do_rescale": false}`: 101, `{"rescale_factor": 0.01, "image_mean": [0.01, 0, 0]}`: 1,
	} {
		got := make([]float32, 3)
		tensor.Must(parsePreprocessor([]byte(settings), image)).Normalise(got, []byte{51, 0, 0})
		if math.Abs(float64(got[0]-want)) > 1e-5 {
			t.Errorf("%s makes 51 into %g, want %g", settings, got[0], want)
		}
	}
	for settings, want := range map[string]string{
		`{"feature_extractor_type": "ConvNextFeatureExtractor", "size": 224, "crop_pct": 0.875}`: "ConvNext",
		`{"image_processor_type": "DeiTImageProcessor"}`:                                         "DeiT",
		`{"image_mean": [0.4]}`: "three channels",
	} {
		if _, err := parsePreprocessor([]byte(settings), image); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gave %v", settings, err)
		}
	}
}
