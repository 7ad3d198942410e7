package nn

import (
	"fmt"
	"sync/atomic"

	"loupe/nn/cpu"
	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// accelerator is a device other than the processor.
type accelerator interface {
	fmt.Stringer
	tensor.Device
	Wait() error
	NewBackend(g *graph.Graph) graph.Backend
	// Worthwhile reports whether a product of this size repays the copies.
	Worthwhile(rows, cols, terms int) bool
	Multiply(c Matrix, alpha float32, a, b Matrix, add bool) error
}

var picked atomic.Pointer[accelerator]

// CheckDevice refuses a name that SetDevice would, without taking the device. Unless
// it is needed here, that may be on another machine.
func CheckDevice(name string, here bool) error {
	if name != "cpu" && name != "cuda" {
		return fmt.Errorf("--device must be cpu or cuda, not %q", name)
	}
	if name == "cuda" && (here || !builtWithCUDA) {
		return deviceError(findCUDA())
	}
	return nil
}

// BestDevice is "cuda" if a GPU could serve, and else "cpu".
func BestDevice() string {
	if findCUDA() != nil {
		return "cpu"
	}
	return "cuda"
}

// SurveyGPU describes the GPU and its libraries, a line for each, or says what is missing.
func SurveyGPU() ([]string, error) { return surveyCUDA() }

// SetDevice picks where later models and large products run: "cpu" or "cuda".
func SetDevice(name string) error {
	if err := CheckDevice(name, true); err != nil {
		return err
	} else if name == "cpu" {
		picked.Store(nil)
		tensor.UseDevice(nil)
		return nil
	}
	device, err := openCUDA()
	if err == nil {
		picked.Store(&device)
		tensor.UseDevice(device)
	}
	return deviceError(err)
}

func deviceError(err error) error {
	if err != nil {
		return fmt.Errorf("--device cuda: %w", err)
	}
	return nil
}

// Device describes the GPU that has been picked, or is "cpu".
func Device() string {
	if device := picked.Load(); device != nil {
		return (*device).String()
	}
	return "cpu"
}

// Wait returns once the GPU, if there is one, has done all that it was given. A run whose results
// stay there returns sooner, so a clock needs this.
func Wait() error {
	if device := picked.Load(); device != nil {
		return (*device).Wait()
	}
	return nil
}

// OnDevice reports whether m runs on a GPU.
func (m *Model) OnDevice() bool { return m.executor.Device != nil }

func newBackend(g *graph.Graph) graph.Backend {
	if device := picked.Load(); device != nil {
		return (*device).NewBackend(g)
	}
	return cpu.New(g)
}

// DeviceFailure is what a product panics with if the GPU fails under it, as
// products return no error. It is not a fault in the caller.
type DeviceFailure struct{ error }

// offload is c = alpha a b, plus c if add is set, if that belongs on a GPU.
func offload(c Matrix, alpha float32, a, b Matrix, add bool) bool {
	device := picked.Load()
	if device == nil || a.Cols != b.Rows || c.Rows != a.Rows || c.Cols != b.Cols || !(*device).Worthwhile(c.Rows, c.Cols, a.Cols) {
		return false
	}
	if err := (*device).Multiply(c, alpha, a, b, add); err != nil {
		panic(DeviceFailure{err})
	}
	return true
}

// WithScenes adds the draw lists of the same frames, for a GPU to draw them from.
func (in Input) WithScenes(scenes graph.Scenes) Input {
	in.scenes = scenes
	return in
}
