//go:build gpu

package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"

	"gorgonia.org/cu"

	"loupe/nn/tensor"
)

// Device is the first GPU that CUDA_VISIBLE_DEVICES leaves. One session uses it at a time.
type Device struct {
	chip       cu.Device
	name       string
	driver     int // 1000 major + 10 minor
	capability int // 10 major + minor
	processors int
	shared     int // the most bytes for one block
	tf32       bool
	// Each of these does its slow work once.
	started     func() error
	blasLibrary func() (library, error)

	mu      sync.Mutex
	context cu.CUContext
	stream  cu.Stream
	kernels map[string]*kernel
	blas    blas
	pool    pool
	staging staging
	pages   []constants // that no session has
	assets  assets
	// tapes has the tapes sent so far, with a recording for those sent twice.
	tapes  map[string]*recording
	counts Counts
	// steps counts those of all optimisers.
	steps int
	// descriptions has the programs and loops that have been sent.
	descriptions map[string]ptr
	// broken is a failure after which the context is of no use.
	broken error
}

const oldestDriver, oldestChip = 12000, 8

// Find reports whether there is a device that could serve. It makes no context,
// which in exclusive mode would keep every other process off the GPU.
func Find() error {
	_, err := find()
	return err
}

var find = sync.OnceValues(func() (*Device, error) {
	d := &Device{tapes: map[string]*recording{}, descriptions: map[string]ptr{}, pool: newPool(os.Getenv("LOUPE_CUDA_EXACT") != "")}
	switch precision := os.Getenv("LOUPE_CUDA_PRECISION"); precision {
	case "", "float32":
	case "tf32":
		d.tf32 = true
	default:
		return nil, fmt.Errorf("LOUPE_CUDA_PRECISION must be float32 or tf32, not %q", precision)
	}
	switch err := startDriver(); {
	case errors.Is(err, errNoDriver):
		return nil, fmt.Errorf("%w: install driver 525 or newer, start a container with --gpus, or use --device cpu", err)
	case errors.Is(err, errNoDevice):
		return nil, errors.New("the NVIDIA driver finds no GPU: check nvidia-smi and CUDA_VISIBLE_DEVICES, or use --device cpu")
	case errors.Is(err, errStub):
		return nil, errors.New("libcuda.so.1 is the toolkit's stub, not the driver: take its folder off LD_LIBRARY_PATH, or use --device cpu")
	case err != nil:
		return nil, fmt.Errorf("the NVIDIA driver did not start (%w): check nvidia-smi, or use --device cpu", err)
	}
	if d.driver = cu.Version(); d.driver < oldestDriver {
		return nil, fmt.Errorf("the NVIDIA driver runs CUDA %s, and loupe needs 12.0 or later: install driver 525 or newer, or use --device cpu", version(d.driver))
	}
	d.started = sync.OnceValue(func() error { return advise(d.start()) })
	d.blasLibrary = sync.OnceValues(func() (library, error) { return findBlas(d.driver) })
	return d, advise(d.describe())
})

// Start gives the process's device at once, and starts it while the caller goes on.
// If that fails, so does every use of it.
func Start() (*Device, error) {
	d, err := find()
	if err != nil {
		return nil, err
	}
	go func() {
		if d.started() == nil {
			_, _ = d.blasLibrary() // a large product asks again
		}
	}()
	return d, nil
}

// Open is Start, and waits.
func Open() (*Device, error) {
	d, err := Start()
	if err == nil {
		err = d.started()
	}
	if err != nil {
		return nil, err
	}
	return d, nil
}

func advise(err error) error {
	if err != nil {
		return fmt.Errorf("%w; use another GPU (CUDA_VISIBLE_DEVICES), or --device cpu", explained(err))
	}
	return nil
}

func version(v int) string { return fmt.Sprintf("%d.%d", v/1000, v%1000/10) }

func (d *Device) describe() (err error) {
	if d.chip, err = cu.GetDevice(0); err == nil {
		d.name, err = d.chip.Name()
	}
	var facts []int
	if err == nil {
		facts, err = d.chip.Attributes(cu.ComputeCapabilityMajor, cu.ComputeCapabilityMinor, cu.MultiprocessorCount, sharedLimit)
	}
	if err != nil {
		return fmt.Errorf("the driver cannot describe the GPU: %w", err)
	}
	if facts[0] < oldestChip {
		return fmt.Errorf("%s has compute capability %d.%d, and loupe needs %d.0 or later", d.name, facts[0], facts[1], oldestChip)
	}
	d.capability, d.processors, d.shared = 10*facts[0]+facts[1], facts[2], facts[3]
	d.kernels = listKernels(d.capability, d.driver)
	return nil
}

// start makes the context, the stream and the pinned memory.
func (d *Device) start() (err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if d.context, err = d.chip.RetainPrimaryCtx(); err == nil {
		var failures [4]error
		failures[0] = cu.SetCurrentContext(d.context)
		d.stream, failures[1] = cu.MakeStream(cu.NonBlocking)
		d.staging.room, failures[2] = allocPinned(stagingBytes)
		failures[3] = cu.SetCurrentContext(cu.CUContext{})
		err = cmp.Or(failures[:]...)
	}
	if err != nil {
		return fmt.Errorf("%s did not start: %w", d.name, err)
	}
	return nil
}

// String names the device, and what decides its speed and precision.
func (d *Device) String() string {
	found, _ := d.blasLibrary() // one that cannot be loaded is none
	precision := "float32"
	if d.tf32 {
		precision = "tf32"
	}
	return fmt.Sprintf("%s, CUDA %s, %s, %s", d.name, version(d.driver), cmp.Or(found.name, "no cuBLAS"), precision)
}

// session is one goroutine's turn on the device. After its first failure its
// methods do nothing, so that only the end of a turn needs checking.
type session struct {
	*Device
	err       error
	tape      tape
	constants constants
	// held counts the references to each buffer that the session has allocated.
	held map[ptr]int
	// expects says that results are on their way to the caller's memory.
	expects bool
	// borrowed keeps the memory of the tensors that it uses from being collected.
	borrowed []tensor.Block
	// unrecorded keeps its tapes from becoming graphs.
	unrecorded bool
}

// do runs work in a session. Its results have arrived when do returns, though
// work without any may still be running.
func (d *Device) do(work func(s *session)) (err error) {
	s := &session{Device: d, held: map[ptr]int{}}
	s.enter()
	defer func() {
		s.flush()
		if s.expects {
			s.wait()
		}
		s.freeAll()
		s.returnPage()
		s.leave()
		err = s.err
	}()
	work(s)
	return nil
}

// enter takes the device, and binds its context to this goroutine's thread.
func (s *session) enter() {
	failure := s.started()
	s.mu.Lock()
	runtime.LockOSThread()
	s.broken = cmp.Or(s.broken, failure)
	s.check(cmp.Or(s.broken, cu.SetCurrentContext(s.context)))
}

func (s *session) leave() {
	s.check(cu.SetCurrentContext(cu.CUContext{}))
	runtime.UnlockOSThread()
	s.mu.Unlock()
}

// outside runs the caller's code, which may use the device itself.
func (s *session) outside(f func()) {
	s.flush()
	if s.err == nil {
		s.leave()
		defer s.enter()
		f()
	}
}

func (s *session) fail(err error) { s.err = cmp.Or(s.err, err) }

// check takes a driver call's result. A failure may be that of any earlier
// launch, after which the driver refuses every call. Or it leaves a tape half sent.
func (s *session) check(err error) {
	if err != nil {
		s.broken = cmp.Or(s.broken, fmt.Errorf("the GPU failed, and cannot be used until loupe is started again: %w", explained(err)))
		s.fail(s.broken)
	}
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}
