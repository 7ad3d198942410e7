//go:build gpu

package cuda

// This file has the driver calls that gorgonia.org/cu lacks.

/*
#cgo LDFLAGS: -lcuda -ldl
#include <cuda.h>

// These are in loader/loader.c.
const char *loadDriver(void);
CUresult startDriver(unsigned flags);

// Handles that cu keeps to itself are each a struct of one pointer.
static CUresult allowShared(CUfunction *f, int bytes) {
	return cuFuncSetAttribute(*f, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes);
}
static CUresult launch(CUfunction *f, const long *size, CUstream s, int overlaps, int count) {
	void *params[count + 1];
	for (int i = 0; i < count; i++) params[i] = (void *)(size + 5 + i);
	if (!overlaps) return cuLaunchKernel(*f, size[0], size[1], size[2], size[3], 1, 1, size[4], s, params, 0);
	CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, .value.programmaticStreamSerializationAllowed = 1};
	CUlaunchConfig config = {size[0], size[1], size[2], size[3], 1, 1, size[4], s, &early, 1};
	return cuLaunchKernelEx(&config, *f, params, 0);
}
static CUresult beginCapture(CUstream s) { return cuStreamBeginCapture(s, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL); }
*/
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"unsafe"

	"gorgonia.org/cu"
)

//go:generate ./make ptx

// status is a CUresult other than success.
type status C.CUresult

const (
	errNoDevice status = C.CUDA_ERROR_NO_DEVICE
	errStub     status = C.CUDA_ERROR_STUB_LIBRARY
)

func (s status) Error() string {
	var words *C.char
	if C.cuGetErrorString(C.CUresult(s), &words) != C.CUDA_SUCCESS {
		return fmt.Sprintf("CUDA error %d", int(s))
	}
	return fmt.Sprintf("%s, CUDA error %d", C.GoString(words), int(s))
}

// explained adds the driver's words to an error of package cu. That keeps its type to
// itself, and has no name for newer ones, such as that of a GPU which another process holds.
func explained(err error) error {
	for cause := err; cause != nil; cause = errors.Unwrap(cause) {
		if v := reflect.ValueOf(cause); v.Type() == reflect.TypeOf(cu.Success) {
			return fmt.Errorf("%w (%w)", err, status(v.Int()))
		}
	}
	return err
}

func check(r C.CUresult) error {
	if r == C.CUDA_SUCCESS {
		return nil
	}
	return status(r)
}

var errNoDriver = errors.New("there is no NVIDIA driver")

// startDriver loads the driver, which the binary is not linked to.
func startDriver() error {
	runtime.LockOSThread() // the words of a failure are the thread's own
	defer runtime.UnlockOSThread()
	if words := C.loadDriver(); words != nil {
		return fmt.Errorf("%w (%s)", errNoDriver, C.GoString(words))
	}
	return check(C.startDriver(0))
}

// sharedLimit is the most shared memory that a kernel may ask for, in bytes.
const sharedLimit = cu.DeviceAttribute(C.CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)

func allowShared(f cu.Function, bytes int) error {
	return check(C.allowShared((*C.CUfunction)(unsafe.Pointer(&f)), C.int(bytes)))
}

// launchKernel takes the grid's three sizes, the block's threads and shared bytes, and then the arguments.
func launchKernel(k *kernel, s cu.Stream, words []int) error {
	f := k.function
	return check(C.launch((*C.CUfunction)(unsafe.Pointer(&f)), (*C.long)(unsafe.Pointer(&words[0])), handle(s), C.int(bit(k.overlaps)), C.int(len(k.params))))
}

// allocPinned gives host memory that the device can copy to and from by itself.
func allocPinned(bytes int) ([]byte, error) {
	var p unsafe.Pointer
	if err := check(C.cuMemHostAlloc(&p, C.size_t(bytes), 0)); err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(p), bytes), nil
}

func handle(s cu.Stream) C.CUstream { return C.CUstream(unsafe.Pointer(s.C())) }

// recording is an executable graph.
type recording struct{ exec C.CUgraphExec }

// record captures what send gives the stream, without running it.
func record(s cu.Stream, send func() error) (*recording, error) {
	if err := check(C.beginCapture(handle(s))); err != nil {
		return nil, err
	}
	var g C.CUgraph
	var exec C.CUgraphExec
	err := cmp.Or(send(), check(C.cuStreamEndCapture(handle(s), &g)))
	if err == nil {
		err = check(C.cuGraphInstantiateWithFlags(&exec, g, 0))
	}
	if g != nil {
		err = cmp.Or(err, check(C.cuGraphDestroy(g)))
	}
	if err != nil {
		return nil, err
	}
	return &recording{exec}, nil
}

func (r *recording) play(s cu.Stream) error { return check(C.cuGraphLaunch(r.exec, handle(s))) }
func (r *recording) destroy() error         { return check(C.cuGraphExecDestroy(r.exec)) }
