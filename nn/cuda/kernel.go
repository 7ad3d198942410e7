//go:build gpu

package cuda

import (
	"fmt"
	"math"

	"loupe/internal/ceil"
)

// threads is THREADS in kernels/common.h.
const threads = 256

// grid is the size of a launch. Fields left at 0 mean one block, of the usual
// number of threads, with no shared memory.
type grid struct {
	x, y, z, threads int
	shared           int // in floats
}

// each is the grid with a thread for each of count things.
func each(count int) grid { return grid{x: ceil.Div(count, threads)} }

// arguments collects a launch's words. A parameter's type is a pointer or a Size ("u64"), an int ("u32") or "f32".
type arguments struct {
	words  []int
	params []string
	given  int
	unfit  bool
}

func (a *arguments) put(word int, fits func(param string) bool) {
	if a.given == len(a.params) || !fits(a.params[a.given]) {
		a.unfit = true
		return
	}
	a.words, a.given = append(a.words, word), a.given+1
}

func (a *arguments) add(arg any) {
	switch v := arg.(type) {
	case ptr:
		a.put(int(v), func(param string) bool { return param == "u64" })
	case int:
		a.put(v, func(param string) bool { return param == "u64" || param == "u32" && v == int(int32(v)) })
	case bool:
		a.put(bit(v), func(param string) bool { return param == "u32" })
	case float32:
		a.put(int(math.Float32bits(v)), func(param string) bool { return param == "f32" })
	case view:
		for _, field := range [...]any{v.at, v.row, v.head, v.half} {
			a.add(field)
		}
	default:
		a.unfit = true
	}
}

// launch adds a kernel to the tape. Its arguments are ptr, int, bool, float32 or view.
func (s *session) launch(name string, g grid, args ...any) {
	k := s.kernels[name]
	if k == nil {
		s.fail(fmt.Errorf("there is no kernel %s", name))
		return
	}
	s.load(k)
	if g.threads == 0 {
		g.threads = threads
	}
	a := arguments{params: k.params}
	a.words = append(make([]int, 0, 6+len(k.params)), k.id, max(g.x, 1), max(g.y, 1), max(g.z, 1), g.threads, 4*g.shared)
	for _, arg := range args {
		a.add(arg)
	}
	if a.unfit || a.given < len(k.params) {
		s.fail(fmt.Errorf("the arguments of the kernel %s do not fit its parameters, %v", name, k.params))
		return
	}
	words := a.words
	s.counts.Launches++
	s.emit(func() error {
		if err := launchKernel(k, s.stream, words[1:]); err != nil {
			return fmt.Errorf("launching %s: %w", name, err)
		}
		return nil
	}, words...)
}
