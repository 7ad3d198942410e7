//go:build gpu

package cuda

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>
*/
import "C"

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"unsafe"
)

// library is a shared library that has been loaded. Its handle is nil if there is none.
type library struct {
	name   string
	handle unsafe.Pointer
}

func openLibrary(name string) (library, error) {
	path := C.CString(name)
	defer C.free(unsafe.Pointer(path))
	runtime.LockOSThread() // each thread has its own dlerror
	defer runtime.UnlockOSThread()
	handle := C.dlopen(path, C.RTLD_LAZY)
	if handle == nil {
		return library{}, errors.New(C.GoString(C.dlerror()))
	}
	return library{name, handle}, nil
}

// findBlas loads the one that LOUPE_CUBLAS names, or else the newest that the driver can run, if there is one.
func findBlas(driver int) (library, error) {
	if chosen := os.Getenv("LOUPE_CUBLAS"); chosen == "none" {
		return library{}, nil
	} else if chosen != "" {
		found, err := openLibrary(chosen)
		if err != nil {
			err = fmt.Errorf("LOUPE_CUBLAS should name cuBLAS, or be none: %w", err)
		}
		return found, err
	}
	folders := append([]string{""}, blasFolders()...) // the first stands for the library path
	for major := min(driver/1000, 13); major >= 12; major-- {
		for _, folder := range folders {
			if found, err := openLibrary(filepath.Join(folder, fmt.Sprint("libcublas.so.", major))); err == nil {
				return found, nil
			}
		}
	}
	return library{}, nil
}

// blasFolders lists where NVIDIA's toolkit, conda and pip put cuBLAS.
func blasFolders() (folders []string) {
	prefixes := []string{os.Getenv("CUDA_HOME"), "/usr/local/cuda", os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX")}
	if python, err := exec.LookPath("python3"); err == nil {
		prefixes = append(prefixes, filepath.Dir(filepath.Dir(python)))
	}
	if home, err := os.UserHomeDir(); err == nil {
		prefixes = append(prefixes, filepath.Join(home, ".local"))
	}
	for _, prefix := range append(prefixes, "/usr/local") {
		if !filepath.IsAbs(prefix) {
			continue
		}
		for _, pattern := range []string{"lib64", "lib", "lib/python3*/*-packages/nvidia/cu*/lib"} {
			found, _ := fs.Glob(os.DirFS(prefix), pattern) // the patterns are valid
			for _, folder := range found {
				folders = append(folders, filepath.Join(prefix, folder))
			}
		}
	}
	return folders
}
