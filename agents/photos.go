package agents

import (
	"fmt"
	"slices"

	"loupe/envs"
	"loupe/envs/photo"
	"loupe/nn"
	"loupe/nn/tensor"
)

// photos shows image files to a transformer of images.
func photos[S envs.State](m *nn.Model, states []S) (nn.Input, error) {
	if m.ReadsText() {
		return nn.Input{}, nn.ErrReadsTexts
	}
	image := m.Transformer().Image
	site := nn.Site{Axes: []string{"y", "x", "channel"}, Shape: []int{image.Side, image.Side, image.Channels}}
	size := lenOf(site)
	if err := tensor.Fits(float64(len(states)) * float64(size)); err != nil {
		return nn.Input{}, fmt.Errorf("showing %d images at once %w", len(states), err)
	}
	values := tensor.AllocDirty(len(states) * size)
	for i, state := range states {
		shown := envs.ObservationOf(state)
		if state.Game() != photo.Family || !slices.Equal(shown.Fields()[0].Shape, site.Shape) {
			return nn.Input{}, fmt.Errorf("this model reads image files of %d by %[1]d pixels, as its method images prepares them", image.Side)
		}
		shown.Observe(0, values[i*size:][:size])
	}
	x, err := batchOf(values, site)
	if err != nil {
		return nn.Input{}, err
	}
	return nn.Images(x), nil
}
