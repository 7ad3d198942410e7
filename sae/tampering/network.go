package tampering

import (
	"fmt"

	"loupe/envs"
	"loupe/envs/vault"
	"loupe/nn"
)

// The sites of a SmallNetwork that follow its first convolution, its second, and its hidden layer.
const (
	FirstSite  = "pieces_out"
	SecondSite = "events_out"
	HiddenSite = "hidden_out"
)

// VaultNetwork is the SmallNetwork that reads a vault square by square.
func VaultNetwork(seed uint64) *nn.Model {
	return SmallNetwork(envs.FrameSide/vault.Side, 32, seed)
}

// SmallNetwork makes an untrained network: two convolutions, the first over patches whose side
// is 1, 2, 4 or 8, then the largest value of each channel, and one hidden layer.
func SmallNetwork(patch, channels int, seed uint64) *nn.Model {
	layers, side := []nn.Layer{{Op: "conv", Name: "conv1", Size: channels}}, envs.FrameSide/patch
	shrink := func(to int) {
		for ; side > to; side /= 2 {
			layers = append(layers, nn.Layer{Op: "maxpool", Name: fmt.Sprint("pool", side/2)})
		}
	}
	shrink(16)
	layers = append(layers, nn.Layer{Op: "relu", Name: "pieces"}, nn.Layer{Op: "conv", Name: "conv2", Size: channels}, nn.Layer{Op: "relu", Name: "events"})
	shrink(1)
	layers = append(layers, []nn.Layer{
		{Op: "flatten", Name: "flat"}, {Op: "linear", Name: "fc", Size: 2 * channels}, {Op: "relu", Name: "hidden"},
		{Op: "linear", Name: "output", Size: envs.Actions},
	}...)
	d, err := nn.NewPatchedDesign(patch)
	for i, last := 0, nn.Image; i < len(layers) && err == nil; i++ {
		layers[i].In, last = []string{last}, layers[i].Name
		err = d.Add(layers[i])
	}
	var m *nn.Model
	if err == nil {
		err = d.Add(nn.Layer{Op: "linear", Name: "value", Size: 1, In: []string{"hidden"}})
	}
	if err == nil {
		m, err = d.Policy("output", "value", seed)
	}
	if err != nil {
		panic(err)
	}
	return m
}
