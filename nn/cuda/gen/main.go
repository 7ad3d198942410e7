//go:build gpu && nvrtc

// Command gen prints the PTX of a CUDA source file, for an architecture such as
// compute_80. Run it through ../make, which finds NVRTC.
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
	ptx, err := compile(os.Args[1], os.Args[2])
	if err != nil {
		log.Fatalf("%s: %v", os.Args[1], err)
	}
	fmt.Print(strings.TrimRight(ptx, "\x00"))
}

func compile(path, architecture string) (string, error) {
	source, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	dir, name := filepath.Split(path)
	program, err := nvrtc.CreateProgram(string(source), name)
	if err != nil {
		return "", err
	}
	if err := program.Compile("--gpu-architecture="+architecture, "--std=c++17", "--include-path="+dir); err != nil {
		reasons, _ := program.GetLog()
		return "", fmt.Errorf("%w\n%s", err, reasons)
	}
	return program.GetPTX()
}
