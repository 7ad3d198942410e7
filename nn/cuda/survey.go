//go:build gpu

package cuda

import "fmt"

// Survey describes the GPU, the driver and cuBLAS, a line for each, or says why no GPU can serve.
// Like Find, it does not take the device.
func Survey() ([]string, error) {
	d, err := find()
	if err != nil {
		return nil, err
	}
	bytes, err := d.chip.TotalMem()
	if err != nil {
		return nil, advise(fmt.Errorf("the driver cannot describe the GPU: %w", err))
	}
	found, err := d.blasLibrary()
	library := "cuBLAS: " + found.name
	if err != nil {
		library = "no cuBLAS: " + err.Error()
	} else if found.handle == nil {
		library = "no cuBLAS, so large products are slow: pip install nvidia-cublas-cu12, or set LOUPE_CUBLAS to its path"
	}
	return []string{
		fmt.Sprintf("%s, %.0f GiB, compute capability %d.%d", d.name, float64(bytes)/(1<<30), d.capability/10, d.capability%10),
		"driver: for CUDA " + version(d.driver),
		library,
	}, nil
}
