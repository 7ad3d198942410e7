package digest

import (
	"errors"
	"sync"
	"testing"
)

type node struct {
	name    string
	weights []float32
	sizes   [2]int
	labels  map[string]any
	next    *node
	call    func()
	lock    sync.Mutex
	cache   []int `digest:"-"`
}

func ring() *node {
	n := &node{name: "a", weights: []float32{1, 2}, labels: map[string]any{"x": 1, "y": "1", "z": [2]int{1, 2}}}
	n.next = &node{next: n}
	return n
}

func TestEveryPartCounts(t *testing.T) {
	seen := map[string]int{}
	for i, change := range []func(*node){
		func(*node) {},
		func(n *node) { n.name = "b" },
		func(n *node) { n.weights[1] = 2.0000002 },
		func(n *node) { n.sizes[1] = 1 },
		func(n *node) { n.labels["x"] = 1.0 },
		func(n *node) { n.labels["x"], n.labels["y"] = "1", 1 },
		func(n *node) { n.next.name = "a" },
		func(n *node) { n.next.next = n.next },
	} {
		a, b := ring(), ring()
		change(a)
		change(b)
		b.cache = []int{1}
		b.lock.Lock()
		first, err := Of(a)
		second, _ := Of(b)
		if other, same := seen[first]; err != nil || first != second || same {
			t.Errorf("change %d gave %s and %s (%v), as change %d did: %t", i, first, second, err, other, same)
		}
		seen[first] = i
	}
}

func TestWhatHasNoDigest(t *testing.T) {
	var long *node
	for range maxDepth {
		long = &node{next: long}
	}
	for _, v := range []any{&node{call: func() {}}, make(chan int), long} {
		if sum, err := Of(v); sum != "" || !errors.Is(err, ErrUnknown) {
			t.Errorf("a %T gave %q, %v", v, sum, err)
		}
	}
}
