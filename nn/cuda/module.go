//go:build gpu

package cuda

import (
	"embed"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"gorgonia.org/cu"
)

//go:embed ptx/*.ptx
var ptxFiles embed.FS

// module is a file of kernels. The driver compiles it when one of them is first launched.
type module struct {
	name, ptx string
	overlap   bool
	loaded    bool
	handle    cu.Module
}

type kernel struct {
	id     int
	name   string
	module *module
	// params has the PTX type of each parameter, which the driver takes on trust.
	params []string
	loaded bool
	// overlaps says that it may start before the kernel ahead of it ends.
	overlaps bool
	function cu.Function
}

// soleChip matches the target of PTX that runs on one compute capability alone.
var soleChip = regexp.MustCompile(`\n\.target sm_(\d+)a`)

// commented starts an instruction that only sm_90 and later have. See kernels/view.h.
const commented = "// sm_90: "

func (m *module) source() string {
	if !m.overlap || !strings.Contains(m.ptx, commented) {
		return m.ptx
	}
	return strings.NewReplacer(commented, "", "\n.target sm_80", "\n.target sm_90").Replace(m.ptx)
}

// listKernels gives the kernels that a chip of the given compute capability can run.
func listKernels(capability, driver int) map[string]*kernel {
	overlap := capability >= 90 && driver >= 12030 // whose graphs can hold such launches
	kernels := map[string]*kernel{}
	files, _ := ptxFiles.ReadDir("ptx")
	for _, file := range files {
		ptx, _ := ptxFiles.ReadFile("ptx/" + file.Name())
		m := &module{name: file.Name(), ptx: string(ptx), overlap: overlap}
		entries := strings.Split(m.ptx, ".visible .entry ")
		if chip := soleChip.FindStringSubmatch(entries[0]); chip != nil && chip[1] != strconv.Itoa(capability) {
			continue
		}
		for _, entry := range entries[1:] {
			name, rest, _ := strings.Cut(entry, "(")
			params, _, _ := strings.Cut(rest, ")")
			k := &kernel{id: firstKernel + len(kernels), name: name, module: m, overlaps: overlap && strings.Contains(rest, commented+"griddepcontrol.wait")}
			for _, param := range strings.Split(params, ".param .")[1:] {
				k.params = append(k.params, param[:3])
			}
			kernels[name] = k
		}
	}
	return kernels
}

// hasKernel reports whether this chip can run a kernel, which may be written for one chip alone.
func (d *Device) hasKernel(name string) bool { return d.kernels[name] != nil }

// load makes a kernel ready to launch. It runs as the tape is written, and so never inside a capture.
func (s *session) load(k *kernel) {
	if k.loaded || s.err != nil {
		return
	}
	var err error
	if m := k.module; !m.loaded {
		m.handle, err = cu.LoadData(m.source())
		m.loaded = err == nil
	}
	if err == nil {
		k.function, err = k.module.handle.Function(k.name)
	}
	if err == nil {
		err = allowShared(k.function, s.shared)
	}
	if err != nil {
		s.fail(fmt.Errorf("loading the kernel %s of %s: %w", k.name, k.module.name, explained(err)))
	}
	k.loaded = err == nil
}
