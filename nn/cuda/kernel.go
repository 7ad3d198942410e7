//go:build gpu

package cuda

import (
	"fmt"
	"math"
	"unsafe"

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

// word encodes an argument for a parameter of the given PTX type.
func word(arg any, param string) (w int, ok bool) {
	switch v := arg.(type) {
	case ptr:
		return int(v), param == "u64"
	case int:
		return v, param == "u64" || param == "u32" && v == int(int32(v))
	case bool:
		return bit(v), param == "u32"
	case float32:
		return int(math.Float32bits(v)), param == "f32"
	}
	return 0, false
}

// launch adds a kernel to the tape. Its arguments are ptr, int, bool or float32.
func (s *session) launch(name string, g grid, args ...any) {
	k := s.kernels[name]
	if k == nil || len(args) != len(k.params) {
		s.fail(fmt.Errorf("there is no kernel %s of %d parameters", name, len(args)))
		return
	}
	s.load(k)
	if g.threads == 0 {
		g.threads = threads
	}
	words := append(make([]int, 0, 6+len(args)), k.id, max(g.x, 1), max(g.y, 1), max(g.z, 1), g.threads, 4*g.shared)
	for i, param := range k.params {
		w, ok := word(args[i], param)
		if !ok {
			s.fail(fmt.Errorf("argument %d of the kernel %s does not fit its type, %s", i, name, param))
		}
		words = append(words, w)
	}
	s.counts.Launches++
	s.emit(func() error {
		params := make([]unsafe.Pointer, len(k.params))
		for i := range params {
			params[i] = unsafe.Pointer(&words[6+i])
		}
		if err := k.function.Launch(words[1], words[2], words[3], words[4], 1, 1, words[5], s.stream, params); err != nil {
			return fmt.Errorf("launching %s: %w", name, err)
		}
		return nil
	}, words...)
}
