//go:build gpu

package cuda

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestOnlyTheModulesThatAreUsedAreLoaded(t *testing.T) {
	d := open(t)
	set(t, &d.kernels, listKernels(d.capability, oldestDriver))
	must(t, d.do(func(s *session) { s.launch("from_bytes", grid{}, null, null, 0) }))
	for name, k := range d.kernels {
		if k.module.loaded != (k.module == d.kernels["from_bytes"].module) || k.loaded != (name == "from_bytes") {
			t.Errorf("%s: the kernel is loaded: %t, and its module: %t", name, k.loaded, k.module.loaded)
		}
	}
}

func TestAFailureToStartInTheBackgroundReachesTheFirstUse(t *testing.T) {
	needDouble(t)
	if os.Getenv("DOUBLE_BUSY") == "" {
		mustFail(t, t.Name(), "started, and then: test double did not start", "DOUBLE_BUSY=1")
	} else if d, err := Start(); err == nil {
		t.Fatal("started, and then:", d.do(func(s *session) { s.alloc(1) }))
	}
}

func TestCuBLASIsLookedForWherePipAndCondaPutIt(t *testing.T) {
	home := t.TempDir()
	for variable, folder := range map[string]string{"HOME": "", "VIRTUAL_ENV": "env [1]", "CONDA_PREFIX": "conda", "PATH": "other/bin"} {
		t.Setenv(variable, filepath.Join(home, folder))
	}
	folders := []string{
		"env [1]/lib/python3.12/site-packages/nvidia/cublas/lib", "conda/lib", "conda/lib/python3.13/site-packages/nvidia/cu13/lib",
		"other/lib/python3.10/site-packages/nvidia/cublas/lib", ".local/lib/python3.11/site-packages/nvidia/cu13/lib",
	}
	for _, folder := range append(folders, "other/bin") {
		must(t, os.MkdirAll(filepath.Join(home, folder), 0o755))
	}
	must(t, os.WriteFile(filepath.Join(home, "other/bin/python3"), nil, 0o755))
	found := blasFolders()
	for _, folder := range folders {
		if !slices.Contains(found, filepath.Join(home, folder)) {
			t.Errorf("%s is not among %q", folder, found)
		}
	}
}
