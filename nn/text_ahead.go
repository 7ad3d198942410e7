package nn

import (
	"context"
	"slices"

	"loupe/nn/graph"
)

// KVCache is the keys and values of texts so far.
type KVCache struct {
	lengths []int
	prompts []int         // the lengths after the first run
	values  [][][]float32 // by node and text
	// A device that runs the whole model holds them itself.
	device graph.Resident
	past   graph.Past
}

// NewKVCache starts so many texts, which are expected to gain at most so many tokens after their first run.
func NewKVCache(texts, expected int) *KVCache {
	return &KVCache{lengths: make([]int, texts), past: graph.Past{Expected: expected}}
}

// Free gives back any memory that the cache has on a device, without waiting for the collector. The cache is then of no use.
func (c *KVCache) Free() {
	if c.device != nil {
		c.device.Forget(&c.past)
	}
	c.lengths = nil
}

// RunsAhead reports whether RunAhead can take these hooks.
func (m *Model) RunsAhead(hooks []Hook) bool {
	_, resident := m.Reaching(hookedSites(hooks)...).executor.Resident()
	return resident && !slices.ContainsFunc(slices.Concat(m.hooks, hooks), func(h Hook) bool { return h.Func != nil })
}

// RunAhead continues texts by their likeliest tokens, so many times, and gives those by step and text. One is -1
// if its logit is not finite. The tokens stay on the device, which runs one step while the host prepares the next.
func (m *Model) RunAhead(ctx context.Context, texts [][]int, cache *KVCache, hooks []Hook, steps int) ([][]float32, error) {
	defer func() { cache.past.Chosen, cache.past.Follows = nil, false }()
	chosen := make([][]float32, steps)
	for step := range chosen {
		chosen[step] = make([]float32, len(texts))
		cache.past.Chosen, cache.past.Follows = chosen[step], step > 0
		if _, err := m.Run(ctx, Tokens(texts), RunOptions{Hooks: hooks, KVCache: cache, At: []int{-1}, NoOutputs: true}); err != nil {
			return nil, err
		}
		texts = slices.Repeat([][]int{{0}}, len(texts))
	}
	return chosen, cache.device.Wait()
}
