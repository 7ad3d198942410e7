// Package parallel shares loops among a fixed crew of threads.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// crew is the threads that help callers of For. Callers post their loop
// and work on it themselves, so they never wait for a helper to be free.
type crew struct {
	threads  int // as asked for, which sets how work is divided
	running  int // no more than there are cores
	start    sync.Once
	posted   atomic.Pointer[loop]
	sleepers atomic.Int32
	wake     chan struct{}
	retire   chan struct{}
}

type loop struct {
	fn         func(int)
	n          int64
	next, done atomic.Int64
	finished   sync.WaitGroup
	failure    atomic.Pointer[any]
}

var current atomic.Pointer[crew]

func init() { SetThreads(0) }

// SetThreads sets how many threads share the work. 0 means one for each core.
func SetThreads(n int) {
	if n <= 0 {
		n = runtime.GOMAXPROCS(0)
	}
	c := &crew{threads: n, running: min(n, runtime.GOMAXPROCS(0)), wake: make(chan struct{}, n), retire: make(chan struct{})}
	if old := current.Swap(c); old != nil {
		close(old.retire)
	}
}

// Threads is how many threads share the work.
func Threads() int { return current.Load().threads }

// Free is how many threads can be counted on to run at this moment. Work whose
// parts wait for each other should have no more.
func Free() int {
	if crowded() {
		return 1
	}
	return current.Load().running
}

// For calls fn for each i below n, on all threads. Calls may nest. A panic
// in fn is raised again in the caller.
func For(n int, fn func(i int)) {
	c := current.Load()
	if n <= 1 || c.running == 1 {
		for i := range n {
			fn(i)
		}
		return
	}
	c.start.Do(func() {
		for range c.running - 1 {
			go c.help()
		}
	})
	l := &loop{fn: fn, n: int64(n)}
	l.finished.Add(1)
	l.next.Store(1) // the caller takes the first, so that repeated loops find their data in the same cache
	outer := c.posted.Swap(l)
	for range min(int(c.sleepers.Load()), n-1) {
		select {
		case c.wake <- struct{}{}:
		default:
		}
	}
	l.do(0)
	l.drain()
	if !outer.open() {
		outer = nil
	}
	c.posted.CompareAndSwap(l, outer)
	if !spin(func() bool { return l.done.Load() == l.n }) {
		l.finished.Wait()
	}
	if failure := l.failure.Load(); failure != nil {
		panic(*failure)
	}
}

func (l *loop) open() bool { return l != nil && l.next.Load() < l.n }

func (l *loop) drain() {
	for i := l.next.Add(1) - 1; i < l.n; i = l.next.Add(1) - 1 {
		l.do(int(i))
	}
}

func (l *loop) do(i int) {
	defer func() {
		if r := recover(); r != nil {
			failure := r
			l.failure.CompareAndSwap(nil, &failure)
		}
		if l.done.Add(1) == l.n {
			l.finished.Done()
		}
	}()
	if l.failure.Load() == nil {
		l.fn(i)
	}
}

func (c *crew) help() {
	var l *loop
	work := func() bool {
		l = c.posted.Load()
		return l.open()
	}
	for {
		if spin(work) {
			l.drain()
			continue
		}
		c.sleepers.Add(1)
		if !work() {
			l = nil
			select {
			case <-c.wake:
			case <-c.retire:
				return
			}
		}
		c.sleepers.Add(-1)
	}
}
