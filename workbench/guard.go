package workbench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"strings"
	"time"

	"loupe/bindings"
	"loupe/nn/tensor"
)

const (
	// patience is how long a call may take to stop before it is given up on.
	patience = 2 * time.Second

	leastMemory = 64 << 20
	weighEvery  = 20 * time.Millisecond
)

var (
	errInterrupted = errors.New("interrupted")
	errTerminated  = fmt.Errorf("%w by the system", errInterrupted)
	errAbandoned   = errors.New("the call would not stop") // and may still be using the interpreter
)

// guard runs work with a context that ends on Ctrl-C, at --timeout or past the memory cap.
// Work that ignores it, such as a blocked read, is abandoned: after a short wait if headless,
// and otherwise on further Ctrl-C.
func (v *invocation) guard(headless bool, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	done := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- fmt.Errorf("internal error, please report it: %v", cause)
			}
		}()
		done <- work(ctx)
	}()

	var late, overdue <-chan time.Time
	if v.timeout > 0 {
		late = time.After(time.Duration(v.timeout))
	}
	scales := time.NewTicker(weighEvery)
	defer scales.Stop()
	// A REPL that is past the cap must still take the entry that frees something.
	limit := max(v.memory.limit(), heapInUse()+leastMemory/4)
	var stop error
	for warned := false; ; {
		var reason error
		select {
		case err := <-done:
			if stop == nil || exited(err) {
				return err
			}
			return stop
		case signal := <-v.Interrupts:
			reason = errInterrupted
			if signal != os.Interrupt {
				stop, reason, headless = nil, errTerminated, true
			} else if warned {
				return fmt.Errorf("%w, and %w", stop, errAbandoned)
			}
		case <-late:
			reason = fmt.Errorf("stopped after %v, the limit of --timeout", time.Duration(v.timeout))
		case <-scales.C:
			if stop == nil && exceeds(limit) {
				reason = fmt.Errorf("stopped for using over %v of memory, the limit of --memory", size(v.memory.limit()))
			} else if stop != nil && headless && exceeds(limit+min(limit/4, 1<<30)+leastMemory) {
				return fmt.Errorf("%w, and %w", stop, errAbandoned) // before the system kills the process
			}
		case <-overdue:
			if headless {
				return fmt.Errorf("%w, and %w", stop, errAbandoned)
			}
			fmt.Fprintln(v.Err, "\nThe call has not stopped yet. Wait, or press Ctrl-C again to leave loupe.")
			warned = true
		}
		if stop == nil && reason != nil {
			stop, overdue = reason, time.After(patience)
			cancel()
		}
	}
}

func heapInUse() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64()+samples[1].Value.Uint64()) - bindings.Ballast
}

// exceeds does not count garbage.
func exceeds(limit int64) bool {
	if heapInUse() <= limit {
		return false
	}
	runtime.GC()
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return int64(live[0].Value.Uint64())-bindings.Ballast > limit
}

// size is the value of --memory in bytes, or 0 for the default.
type size int64

// limit is by default nine tenths of the machine's memory.
func (s size) limit() int64 {
	if s > 0 {
		return int64(s)
	}
	return int64(0.9 * tensor.MachineBytes())
}

// apply has a tensor past the limit refused, and makes the collector work harder as the heap nears the limit.
func (s size) apply() {
	tensor.SetLimit(float64(s))
	if s > 0 || os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(s.limit() + bindings.Ballast + leastMemory/2)
	}
}

func (s *size) Set(text string) error {
	digits := strings.TrimRight(strings.ToUpper(text), "KMGTIB")
	unit := strings.TrimSuffix(strings.TrimSuffix(strings.ToUpper(text)[len(digits):], "B"), "I")
	n, err := strconv.ParseFloat(digits, 64)
	n *= map[string]float64{"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}[unit]
	if err != nil || !(n >= leastMemory && n <= 1<<50) {
		return errors.New("write a size from 64M up, such as 500M or 4G")
	}
	*s = size(n)
	return nil
}

func (s size) String() string {
	switch {
	case s == 0:
		return ""
	case s < 1<<30:
		return fmt.Sprintf("%.4gM", float64(s)/(1<<20))
	}
	return fmt.Sprintf("%.4gG", float64(s)/(1<<30))
}

func (size) Type() string { return "size" }

// duration is the value of --timeout, where a bare number is in seconds.
type duration time.Duration

func (d *duration) Set(text string) error {
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed <= 0 {
		return errors.New("write a time above zero, such as 90, 10m or 2h")
	}
	*d = duration(parsed)
	return nil
}

func (d duration) String() string {
	if d == 0 {
		return ""
	}
	return time.Duration(d).String()
}

func (duration) Type() string { return "time" }
