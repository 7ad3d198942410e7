//go:build gpu

package nn

import "loupe/nn/cuda"

func openCUDA() (accelerator, error) { return cuda.Open() }
