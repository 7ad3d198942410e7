package parallel

import (
	"sync/atomic"
	"testing"
)

func TestEvenlyMakesEachCallOnce(t *testing.T) {
	for _, n := range []int{0, 1, 2, 3, 17, 5000} {
		calls := make([]atomic.Int32, n)
		Evenly(n, func(i int) { calls[i].Add(1) })
		for i := range calls {
			if made := calls[i].Load(); made != 1 {
				t.Fatalf("call %d of %d was made %d times", i, n, made)
			}
		}
	}
}
