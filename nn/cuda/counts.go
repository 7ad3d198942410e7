//go:build gpu

package cuda

// Counts is what a device has been asked to do.
type Counts struct {
	// Launches are kernels and cuBLAS's products, and Commands those and copies. Replays are
	// tapes sent as one CUDA graph, and Waits the times that the host stopped for the device.
	Launches, Commands, Replays, Waits int
	// These are in bytes.
	Uploaded, Downloaded int
}

// Counts gives the totals so far.
func (d *Device) Counts() Counts {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.counts
}

// Since is what has been added to some earlier counts.
func (c Counts) Since(before Counts) Counts {
	return Counts{c.Launches - before.Launches, c.Commands - before.Commands, c.Replays - before.Replays, c.Waits - before.Waits,
		c.Uploaded - before.Uploaded, c.Downloaded - before.Downloaded}
}
