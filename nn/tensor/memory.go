package tensor

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/metrics"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/pbnjay/memory"
)

// MachineBytes is the machine's memory, or the share of it that a container or a Slurm job is held to.
var MachineBytes = sync.OnceValue(func() float64 {
	total := cmp.Or(memory.TotalMemory(), 1<<40)
	if held, err := memlimit.FromCgroup(); err == nil && held > 0 {
		total = min(total, held)
	}
	return float64(total)
})

var limit atomic.Int64

// SetLimit has Fits refuse more than so many bytes too. 0 is no limit.
func SetLimit(bytes float64) { limit.Store(int64(min(bytes, 1<<62))) }

// Fits refuses a number of values that would not leave a fifth of the
// machine's memory free. Its error completes a sentence that names them.
func Fits(values float64) error {
	if most := float64(limit.Load()); most > 0 && 4*values > most {
		return fmt.Errorf("needs %.3g GB, and --memory allows %.3g GB", 4*values/1e9, most/1e9)
	}
	if 4*values > 0.8*MachineBytes() {
		return fmt.Errorf("needs %.1f GB, and this machine has %.1f GB", 4*values/1e9, MachineBytes()/1e9)
	}
	return nil
}

// Alloc returns n zeros that start on a cache line.
func Alloc(n int) []float32 { return aligned(make([]float32, n+line-1), n) }

// AllocDirty is Alloc for a caller that will write every value. It saves
// clearing them, which for a large cache takes as long as filling it.
func AllocDirty(n int) []float32 {
	collectBefore(n)
	var room strings.Builder // the standard library's one way to memory that is not cleared
	room.Grow(4 * (n + line))
	room.WriteByte(0)
	return aligned(unsafe.Slice((*float32)(unsafe.Pointer(unsafe.StringData(room.String()))), n+line), n)
}

// uncollected counts the values of large buffers made since the last collection asked for.
var uncollected atomic.Int64

// collectBefore frees dropped results before a large buffer is made. Left alone, the
// collector waits until garbage equals the weights, and fresh pages cost far more than it does.
func collectBefore(n int) {
	const large, enough = 1 << 18, 32 << 20
	if n >= large && uncollected.Add(int64(n)) >= enough {
		uncollected.Store(0)
		if !collectorKeepsUp() || n >= enough/2 {
			runtime.GC()
		}
	}
}

var ownCollections atomic.Uint64

// collectorKeepsUp reports whether it has run by itself since the last call, as it does beside a small heap.
// To ask for more then only shrinks the heap, whose pages are given back and must be fetched again.
func collectorKeepsUp() bool {
	count := []metrics.Sample{{Name: "/gc/cycles/automatic:gc-cycles"}}
	metrics.Read(count)
	return ownCollections.Swap(count[0].Value.Uint64()) != count[0].Value.Uint64()
}

// line is the floats in a cache line.
const line = 16

func aligned(buffer []float32, n int) []float32 {
	skip := int(-uintptr(unsafe.Pointer(&buffer[0])) / 4 % line)
	useHugePages(buffer)
	return buffer[skip : skip+n : skip+n]
}
