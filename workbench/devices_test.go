package workbench

import (
	"strings"
	"testing"
)

// .ci/steps/gpu covers the build with a GPU back end, with a driver and without.
func TestDeviceComesFromTheFlagAndThenTheEnvironment(t *testing.T) {
	inEmptyFolder(t, nil)
	for _, c := range []struct {
		variable, args string
		status         int
		want           string
	}{
		{"", "devices", 0, "not available: this build has no GPU back end: use the release for linux-amd64, or run nn/cuda/make"},
		{"", "devices", 0, "Runs use cpu."},
		{"auto", "devices", 0, "Runs use cpu."},
		{"cuda", "devices", 0, "Runs use cuda."},
		{"", "-e print(7) --device auto", 0, "7"},
		{"cuda", "-e print(7)", 2, "no GPU back end"},
		{"cuda", "-e print(7) --device cpu", 0, "7"},
		{"tpu", "-e print(7)", 2, `LOUPE_DEVICE must be auto, cpu or cuda, not "tpu"`},
		{"", "-e print(7) --device=", 2, `--device must be auto, cpu or cuda, not ""`},
		{"auto", "sweep detect --slurm", 2, "cannot see Slurm's nodes"},
	} {
		got := loupeWith(map[string]string{deviceVariable: c.variable}, "", strings.Fields(c.args)...)
		if got.status != c.status || !strings.Contains(got.out+got.err, c.want) {
			t.Errorf("%s=%s loupe %s gave %+v", deviceVariable, c.variable, c.args, got)
		}
	}
}
