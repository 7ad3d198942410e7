package parallel

import (
	"sync/atomic"
	"time"
)

// lane is the progress of one part through the steps: twice the steps that it has
// finished, plus one while a thread is at the next. It has cache lines of its own.
type lane struct {
	atomic.Int64
	_ [120]byte
}

// Steps calls fn for each part of each step, and starts a step when all of the one
// before is done. It passes fewer cache lines between threads than a For for each step:
// a thread keeps to its own part, and takes another only if that one's thread is absent.
func Steps(steps, parts int, fn func(step, part int)) {
	lanes := make([]lane, parts)
	var failed atomic.Bool
	For(parts, func(own int) {
		step, began := 0, now()
		defer func() {
			if step < steps {
				failed.Store(true) // fn has panicked, and the others must not wait for its part
			}
		}()
		for ; step < steps; step++ {
			free, done := int64(2*step), int64(2*step+2)
			for k := range parts {
				part := (own + k) % parts
				if l := &lanes[part]; l.Load() == free && l.CompareAndSwap(free, free+1) {
					fn(step, part)
					l.Store(done)
				}
			}
			for part := range lanes {
				if finished := func() bool { return lanes[part].Load() >= done || failed.Load() }; !spin(finished) {
					doze(finished, (now()-began)/time.Duration(step+1))
				}
			}
			if failed.Load() {
				return
			}
		}
	})
}
