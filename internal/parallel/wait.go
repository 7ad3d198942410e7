package parallel

import (
	"sync/atomic"
	"time"
)

const (
	// patience is how long an idle thread spins before it sleeps. Waking one costs
	// more than a layer takes on one frame, so it must outlast the gap between two
	// calls in a loop.
	patience = 150 * time.Microsecond

	// A thread that stands still for leastStall has lost its core to other work. If that happens again
	// within soonFactor times as long, the cores are crowded, and nobody spins for restFactor times as long.
	leastStall  = time.Millisecond
	soonFactor  = 4
	restFactor  = 16
	longestRest = 250 * time.Millisecond
)

var (
	epoch        = time.Now()
	crowdedUntil atomic.Int64
	lastStall    atomic.Int64 // when it ended
)

func now() time.Duration { return time.Since(epoch) }

func crowded() bool { return now() < time.Duration(crowdedUntil.Load()) }

func noteStall(length time.Duration) {
	if length <= leastStall {
		return
	}
	end := now()
	calm := end - length - time.Duration(max(lastStall.Swap(int64(end)), crowdedUntil.Load()))
	if calm >= 0 && calm < soonFactor*length { // below 0, two threads have noticed the same one
		crowdedUntil.Store(int64(end + min(restFactor*length, longestRest)))
	}
}

// spin reports whether ready became true within patience. While the cores are crowded it asks only once.
func spin(ready func() bool) bool {
	if ready() {
		return true
	}
	start := now()
	for last := start; last-start <= patience && last >= time.Duration(crowdedUntil.Load()); {
		met := false
		for i := 0; i < 1000 && !met; i++ {
			met = ready()
		}
		before := last
		last = now()
		noteStall(last - before)
		if met {
			return true
		}
	}
	return false
}

// doze sleeps until another thread's work is ready. Work that takes far longer than is usual has stalled.
func doze(ready func() bool, usual time.Duration) {
	start, late := now(), time.Duration(0)
	for !ready() {
		late = now() - start // a sleep may overrun, so the last one does not count
		time.Sleep(patience / 8)
	}
	if late > 4*usual {
		noteStall(late)
	}
}
