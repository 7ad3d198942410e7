package main

import (
	"debug/elf"
	"fmt"
	"runtime"
	"slices"
	"strings"
)

const (
	// gpuSystem is the one whose binary has the CUDA back end, unless its name ends in static.
	gpuSystem = "linux-amd64"
	static    = "-static"
	// oldestGlibc is the minor version of glibc 2 that the binary may need: CentOS 7's.
	oldestGlibc = 17
)

// buildWithGPU runs go with args. As in the other binaries, hosts and users are looked up by Go's own code.
func buildWithGPU(args []string, path string) error {
	if runtime.GOOS+"-"+runtime.GOARCH != gpuSystem {
		return fmt.Errorf("%[1]s can only be built on %[1]s; give -systems without it, or with %[1]s%s, which has no GPU back end", gpuSystem, static)
	}
	if _, err := output(nil, "nn/cuda/make", slices.Concat([]string{"portable", "go"}, args, []string{"-tags=gpu,netgo,osusergo", "."})...); err != nil {
		return err
	}
	return checkPortable(path)
}

// checkPortable refuses a binary that needs anything but an old glibc to start.
func checkPortable(path string) error {
	binary, err := elf.Open(path)
	if err != nil {
		return err
	}
	defer binary.Close()
	libraries, err := binary.ImportedLibraries()
	if err != nil {
		return err
	}
	for _, library := range libraries {
		if name, _, _ := strings.Cut(library, "."); !slices.Contains([]string{"libc", "libdl", "libpthread", "libm", "librt"}, name) {
			return fmt.Errorf("the binary needs %s to start", library)
		}
	}
	symbols, err := binary.ImportedSymbols()
	for _, symbol := range symbols {
		var minor int
		if _, err := fmt.Sscanf(symbol.Version, "GLIBC_2.%d", &minor); err == nil && minor > oldestGlibc {
			return fmt.Errorf("the binary needs %s of %s, which is newer than glibc 2.%d", symbol.Name, symbol.Version, oldestGlibc)
		}
	}
	return err
}
