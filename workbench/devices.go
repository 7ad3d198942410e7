package workbench

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"loupe/bindings"
	"loupe/nn"
)

// deviceVariable stands for --device when that is not given.
const deviceVariable = "LOUPE_DEVICE"

// chooseDevice settles on cpu or cuda. The default is the processor even beside a GPU,
// so that a seed gives the same result on every machine unless the user asks for speed.
func (v *invocation) chooseDevice(given bool) error {
	source := "--device"
	if !given {
		source, v.device = deviceVariable, cmp.Or(v.Getenv(deviceVariable), "cpu")
	}
	switch {
	case !slices.Contains([]string{"auto", "cpu", "cuda"}, v.device):
		return bindings.Usagef("%s must be auto, cpu or cuda, not %q", source, v.device)
	case v.device == "auto" && v.slurm:
		return bindings.Usagef("%s is auto, which cannot see Slurm's nodes: give --device cpu or --device cuda", source)
	case v.device == "auto":
		v.device = nn.BestDevice()
	}
	return nil
}

func (v *invocation) useDevice() error {
	if err := nn.SetDevice(v.device); err != nil {
		return bindings.Usagef("%v", err)
	}
	return nil
}

// devices says what was found, what is missing, and where a run would go.
func (v *invocation) devices() string {
	gpu, err := nn.SurveyGPU()
	if err != nil {
		gpu = []string{"not available: " + err.Error()}
	}
	text := fmt.Sprintf("cpu   %s, %s kernels, %d threads\ncuda  %s\n\nRuns use %s.", runtime.GOARCH, nn.Kernels(), nn.Threads(), strings.Join(gpu, "\n      "), v.device)
	if err == nil && v.device == "cpu" {
		text += " For the GPU, give --device cuda, or set " + deviceVariable + "=auto."
	}
	return text + "\n"
}
