//go:build gpu

package cuda

import (
	"errors"
	"fmt"
	"math/bits"
	"runtime"
	"runtime/metrics"
	"slices"
	"weak"

	"gorgonia.org/cu"

	"loupe/internal/ceil"
)

// ptr is an address on the device. Offsets and sizes count floats.
type ptr uint64

const null ptr = 0

func (p ptr) plus(floats int) ptr { return p + ptr(4*floats) }

// pool keeps the buffers that are not in use. With only one stream, a buffer
// may be handed out again as soon as its last use is on the tape.
type pool struct {
	// exact stops the rounding of sizes, so that a sanitizer sees every overrun.
	exact bool
	sizes map[ptr]int
	idle  map[int][]ptr // by size, in order
	total int
	owned []ownership
	// reaped counts the collections up to the last reaping. The owned floats are those that survived it, and those of tensors since.
	reaped                uint64
	survived, uncollected int
}

// ownership is a buffer that lasts for as long as some Go value does.
type ownership struct {
	at    ptr
	alive func() bool
}

func newPool(exact bool) pool {
	return pool{exact: exact, sizes: map[ptr]int{}, idle: map[int][]ptr{}}
}

// class rounds a size up, by at most an eighth if it is large.
func (p *pool) class(floats int) int {
	if p.exact {
		return floats
	}
	return ceil.To(floats, max(128, 1<<bits.Len(uint(floats))/16))
}

func (p *pool) put(at ptr) {
	idle := p.idle[p.sizes[at]]
	i, _ := slices.BinarySearch(idle, at)
	p.idle[p.sizes[at]] = slices.Insert(idle, i, at)
}

// reap takes back the buffers of values that the collector has freed.
func (p *pool) reap() {
	collections := []metrics.Sample{{Name: "/gc/cycles/total:gc-cycles"}}
	metrics.Read(collections)
	if collections[0].Value.Uint64() == p.reaped {
		return
	}
	p.reaped, p.survived, p.uncollected = collections[0].Value.Uint64(), 0, 0
	p.owned = slices.DeleteFunc(p.owned, func(o ownership) bool {
		dead := !o.alive()
		if dead {
			p.put(o.at)
		} else {
			p.survived += worth(p.sizes[o.at])
		}
		return dead
	})
}

// disown takes back a buffer whose owner lives on, and has no more use for it.
func (p *pool) disown(at ptr) {
	if i := slices.IndexFunc(p.owned, func(o ownership) bool { return o.at == at }); i >= 0 {
		p.owned = slices.Delete(p.owned, i, i+1)
		p.put(at)
	}
}

// unused counts the floats of the idle buffers.
func (p *pool) unused() (floats int) {
	for size, idle := range p.idle {
		floats += size * len(idle)
	}
	return floats
}

// shortage says that the device's memory ran out. Its sizes are in bytes.
type shortage struct{ needed, available int }

func (e shortage) Error() string {
	return fmt.Sprintf("this needs at least %.1f MB of the GPU's memory, and %.1f MB is available: "+
		"drop models that are no longer needed, stop other programs on the GPU, or use --device cpu", float64(e.needed)/1e6, float64(e.available)/1e6)
}

// alloc gives a buffer, not cleared, with one reference that the session holds.
func (s *session) alloc(floats int) (at ptr) {
	if s.err != nil || floats == 0 {
		return null
	}
	size := s.pool.class(floats)
	if len(s.pool.idle[size]) == 0 {
		s.pool.reap()
	}
	if idle := s.pool.idle[size]; len(idle) > 0 {
		at, s.pool.idle[size] = idle[len(idle)-1], idle[:len(idle)-1]
	} else if at = s.grow(size); at == null {
		return null
	}
	s.held[at] = 1
	return at
}

// reserve is the bytes that the pool leaves free. The driver and cuBLAS take their own
// as they go, to load kernels and to start, and a launch that finds none cannot be undone.
const reserve = 256 << 20

// grow asks the driver for a buffer. If it has none, idle buffers go back to it,
// after a collection has found those that nothing owns any more.
func (s *session) grow(size int) ptr {
	at, spare := s.take(4 * size)
	if at == null && s.err == nil {
		runtime.GC()
		s.pool.reap()
		s.trim()
		at, spare = s.take(4 * size)
	}
	if at == null {
		s.fail(shortage{4 * (s.pool.total + size), 4*s.pool.total + spare})
		return null
	}
	s.pool.sizes[at], s.pool.total = size, s.pool.total+size
	return at
}

// take gives a buffer of the driver's, or null, and the bytes that it had beyond the reserve.
func (s *session) take(bytes int) (_ ptr, spare int) {
	free, _, err := cu.MemInfo()
	var at cu.DevicePtr
	if spare = max(0, int(free)-reserve); err == nil && bytes <= spare {
		at, err = cu.MemAlloc(int64(bytes))
	}
	if err == nil {
		return ptr(at), spare
	} else if !errors.Is(err, cu.OutOfMemory) {
		s.check(err)
	}
	return null, spare
}

// trim frees the idle buffers, and the recordings that may name them.
func (s *session) trim() {
	s.wait()
	s.forgetTapes()
	for size, idle := range s.pool.idle {
		for _, at := range idle {
			s.check(cu.MemFree(cu.DevicePtr(at)))
			delete(s.pool.sizes, at)
			s.pool.total -= size
		}
	}
	clear(s.pool.idle)
}

// share adds a reference to a buffer, unless it is a tensor's.
func (s *session) share(at ptr) ptr {
	if s.held[at] > 0 {
		s.held[at]++
	}
	return at
}

// free drops a reference to each buffer.
func (s *session) free(buffers ...ptr) {
	for _, at := range buffers {
		if s.held[at] > 1 {
			s.held[at]--
		} else if s.held[at] == 1 {
			delete(s.held, at)
			s.pool.put(at)
		}
	}
}

// freeAll drops every buffer but those given.
func (s *session) freeAll(except ...ptr) {
	for at := range s.held {
		if !slices.Contains(except, at) {
			delete(s.held, at)
			s.pool.put(at)
		}
	}
}

// bequeath hands buffers of the session to owner, for as long as it lives.
func bequeath[T any](s *session, owner *T, buffers ...ptr) {
	w := weak.Make(owner)
	for _, at := range buffers {
		if s.held[at] > 0 {
			delete(s.held, at)
			s.pool.owned = append(s.pool.owned, ownership{at, func() bool { return w.Value() != nil }})
		}
	}
}
