package main

import (
	"fmt"
	"slices"

	"loupe/nn"
	"loupe/nn/cpu/kernel"
	"loupe/nn/tensor"
)

// These tasks find the machine's limits. Their items are operations, or bytes.
const (
	floatLimit  = "kernel"
	halfLimit   = "kernel16"
	memoryLimit = "memory"
)

func init() {
	tasks[floatLimit] = func(job) (work, error) { return multiply(kernel.Float32), nil }
	tasks[halfLimit] = func(job) (work, error) {
		if kernel.Best().MultipliesHalves() {
			return multiply(kernel.BothBFloat16), nil
		}
		return multiply(kernel.Float32), nil
	}
	tasks[memoryLimit] = readMemory
}

// multiply runs the widest micro-kernel on each thread, on operands that stay in the first-level cache.
func multiply(format kernel.Format) work {
	const repeats = 200
	set, depth := kernel.Best(), 64*format.Terms()
	tile := set.Tiles()[0]
	operand := func(cols int) kernel.Operand {
		return kernel.Operand{Data: slices.Repeat([]float32{0.5}, 1<<14), Row: cols, Col: 1}
	}
	products := make([]kernel.Product, nn.Threads())
	for i := range products {
		products[i] = kernel.Product{M: tile.Rows, N: tile.Cols, K: depth, Segments: repeats, Format: format,
			A: operand(depth), B: operand(tile.Cols), C: operand(tile.Cols)}
	}
	return work{items: len(products) * repeats * 2 * tile.Rows * tile.Cols * depth * repeats, run: func() error {
		nn.Parallel(len(products), func(i int) {
			for range repeats {
				set.Multiply(&products[i])
			}
		})
		return nil
	}}
}

// readMemory sums more values than any cache holds, on all threads.
func readMemory(j job) (work, error) {
	n := 1 << 26
	if j.Quick {
		n >>= 6
	}
	values := tensor.Range("value", n)
	return work{items: 4 * n, run: func() error {
		values.Total(tensor.Sum)
		return nil
	}}, nil
}

// limit gives the best rate of such a task in this run. Each call tries several processes,
// since on a busy machine one may keep all its threads on one core.
func (b *bench) limit(task string, avx2 bool) (float64, error) {
	const processes, rounds, round = 4, 4, 0.02 // seconds
	var bare team
	defer bare.close()
	j, key := b.fill(job{Task: task}), fmt.Sprint(task, avx2)
	for i := range processes {
		if err := bare.hire(workerCommand(j, avx2), j); err != nil {
			return 0, err
		}
		times, err := bare[i].warm(round)
		if err != nil {
			return 0, err
		}
		for range rounds {
			took, err := bare[i].seconds(times)
			if err != nil {
				return 0, err
			}
			b.limits[key] = max(b.limits[key], float64(bare[i].Items)*float64(times)/took)
		}
	}
	return b.limits[key], nil
}
