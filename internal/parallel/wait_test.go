package parallel

import (
	"runtime"
	"sync"
	"testing"
	"time"
)

func TestNoMoreThreadsRunThanThereAreCores(t *testing.T) {
	defer SetThreads(0)
	cores := runtime.GOMAXPROCS(0)
	SetThreads(4 * cores)
	var mu sync.Mutex
	busy, most := 0, 0
	count := func(change int) {
		mu.Lock()
		defer mu.Unlock()
		busy += change
		most = max(most, busy)
	}
	For(16*cores, func(int) {
		count(1)
		time.Sleep(time.Millisecond)
		count(-1)
	})
	if most > cores || Free() > cores || Threads() != 4*cores {
		t.Errorf("%d threads ran at once on %d cores; %d of %d are free", most, cores, Free(), Threads())
	}
}

func TestOneStallIsNotACrowd(t *testing.T) {
	const stall = 2 * leastStall
	time.Sleep(2 * soonFactor * stall)
	crowdedUntil.Store(0)
	lastStall.Store(0)
	noteStall(stall)
	noteStall(stall) // as another thread sees it
	if crowded() {
		t.Error("nobody may spin")
	}
}

func TestNobodySpinsAfterAThreadHasLostItsCoreTwice(t *testing.T) {
	defer crowdedUntil.Store(0)
	asked := 0
	never := func() bool {
		asked++
		if asked == 2 {
			time.Sleep(longestRest / restFactor)
		}
		return false
	}
	for asked < 2 { // on a busy machine, a helper may have found it crowded already
		crowdedUntil.Store(0)
		asked = 0
		lastStall.Store(int64(now()))
		spin(never)
	}
	if !crowded() {
		t.Fatal("the stall went unnoticed")
	}
	crowdedUntil.Store(int64(now() + time.Hour))
	asked = 2
	spin(never)
	if asked != 3 || Free() != 1 {
		t.Errorf("it asked %d times, and %d threads are free", asked-2, Free())
	}
}
