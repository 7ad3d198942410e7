//go:build !gpu

package nn

import "errors"

func openCUDA() (accelerator, error) {
	return nil, errors.New("this build has no GPU back end: build one with nn/cuda/make in loupe's repository, or use --device cpu")
}
