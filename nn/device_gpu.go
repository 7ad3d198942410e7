//go:build gpu

package nn

import "loupe/nn/cuda"

const builtWithCUDA = true

func findCUDA() error                { return cuda.Find() }
func surveyCUDA() ([]string, error)  { return cuda.Survey() }
func openCUDA() (accelerator, error) { return cuda.Start() }
