package parallel

import "sync/atomic"

// span is the calls that are left of one thread's run: the first in its upper half, and the end in its lower. It has cache lines of its own.
type span struct {
	atomic.Uint64
	_ [120]byte
}

// take removes the first call, or the last.
func (s *span) take(last bool) (i int, ok bool) {
	for {
		left := s.Load()
		first, end := int(left>>32), int(uint32(left))
		switch {
		case first == end:
			return 0, false
		case last && s.CompareAndSwap(left, left-1):
			return end - 1, true
		case !last && s.CompareAndSwap(left, left+1<<32):
			return first, true
		}
	}
}

// Evenly is For, where the calls cost alike. Each thread starts on a run of its own, so that the next
// loop over the same data finds it in the same cache. Then it takes from the ends of the other runs.
func Evenly(n int, fn func(i int)) {
	runs := current.Load().running
	if n <= runs || runs == 1 {
		For(n, fn)
		return
	}
	spans := make([]span, runs)
	for run := range spans {
		spans[run].Store(uint64(run*n/runs)<<32 | uint64((run+1)*n/runs))
	}
	For(runs, func(own int) {
		for k := range runs {
			s := &spans[(own+k)%runs]
			for i, ok := s.take(k > 0); ok; i, ok = s.take(k > 0) {
				fn(i)
			}
		}
	})
}
