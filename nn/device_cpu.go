//go:build !gpu

package nn

import "errors"

const builtWithCUDA = false

func findCUDA() error {
	return errors.New("this build has no GPU back end: use the release for linux-amd64, or run nn/cuda/make in loupe's repository, which builds ./loupe with one")
}

func surveyCUDA() ([]string, error)  { return nil, findCUDA() }
func openCUDA() (accelerator, error) { return nil, findCUDA() }
