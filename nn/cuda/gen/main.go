//go:build gpu && nvrtc

// Command gen compiles each of a folder's kernels/*.cu to ptx/*.ptx. Run it
// through ../make, which finds NVRTC.
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"gorgonia.org/cu/nvrtc"
)

func main() {
	runtime.LockOSThread() // NVRTC numbers calls with a counter that each thread has its own of
	sources, _ := filepath.Glob(filepath.Join(os.Args[1], "kernels", "*.cu"))
	for _, path := range sources {
		if err := compile(path); err != nil {
			log.Fatalf("%s: %v", path, err)
		}
	}
}

func compile(path string) error {
	source, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	dir, name := filepath.Split(path)
	program, err := nvrtc.CreateProgram(string(source), name)
	if err != nil {
		return err
	}
	if err := program.Compile("--gpu-architecture=compute_80", "--std=c++17", "--include-path="+dir); err != nil {
		reasons, _ := program.GetLog()
		return fmt.Errorf("%w\n%s", err, reasons)
	}
	ptx, err := program.GetPTX()
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "..", "ptx", strings.TrimSuffix(name, ".cu")+".ptx"), []byte(strings.TrimRight(ptx, "\x00")), 0o644)
}
