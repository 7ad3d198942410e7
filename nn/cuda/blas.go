//go:build gpu

package cuda

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

// The part of cublas_api.h that is used, which versions 12 and 13 share.
typedef struct {
	void *handle;
	int (*multiply)(void *, int, int, int, int, int, const float *, const float *, int, long long,
		const float *, int, long long, const float *, float *, int, long long, int);
} Blas;
enum { DEFAULT_MATH = 0, TF32_TENSOR_OP_MATH = 3, NOT_SUPPORTED = 15 };

static int startBlas(Blas *b, void *library, void *stream, uintptr_t room, size_t bytes, int tf32) {
	int (*create)(void **) = dlsym(library, "cublasCreate_v2");
	int (*setStream)(void *, void *) = dlsym(library, "cublasSetStream_v2");
	int (*setWorkspace)(void *, void *, size_t) = dlsym(library, "cublasSetWorkspace_v2");
	int (*setMathMode)(void *, int) = dlsym(library, "cublasSetMathMode");
	b->multiply = dlsym(library, "cublasSgemmStridedBatched");
	if (!create || !setStream || !setWorkspace || !setMathMode || !b->multiply) return NOT_SUPPORTED;
	int status = create(&b->handle);
	if (!status) status = setStream(b->handle, stream); // which resets the workspace
	if (!status) status = setWorkspace(b->handle, (void *)room, bytes);
	return status ? status : setMathMode(b->handle, tf32 ? TF32_TENSOR_OP_MATH : DEFAULT_MATH);
}

static int multiply(Blas *blas, int ta, int tb, int m, int n, int k, float alpha, uintptr_t a, int lda, long long sa,
		uintptr_t b, int ldb, long long sb, float beta, uintptr_t c, int ldc, long long sc, int batch) {
	return blas->multiply(blas->handle, ta, tb, m, n, k, &alpha, (float *)a, lda, sa, (float *)b, ldb, sb, &beta, (float *)c, ldc, sc, batch);
}
*/
import "C"

import (
	"fmt"
	"math"
	"unsafe"
)

// blas is cuBLAS, which starts when the first large product comes up.
type blas struct {
	name    string
	library unsafe.Pointer
	started bool
	c       C.Blas
	room    ptr // the workspace
	halves  halfBlas
}

// workspace is the floats that cuBLAS gets, as it may not allocate inside a graph.
const workspace = 8 << 20

// hasBlas reports whether cuBLAS is ready for products.
func (s *session) hasBlas() bool {
	b := &s.blas
	found, err := s.blasLibrary()
	s.fail(err)
	b.name, b.library = found.name, found.handle
	if b.library != nil && !b.started {
		room := s.alloc(workspace)
		if s.err != nil {
			return false
		}
		if status := C.startBlas(&b.c, b.library, unsafe.Pointer(s.stream.C()), C.uintptr_t(room), 4*workspace, C.int(bit(s.tf32))); status != 0 {
			s.fail(fmt.Errorf("%s failed to start, with status %d: set LOUPE_CUBLAS to another copy, or to none", b.name, status))
			return false
		}
		delete(s.held, room)
		b.room, b.started = room, true
	}
	return b.started
}

// operand describes the transpose of m to cuBLAS, whose matrices are column-major.
func (m matrix) operand() (transposed, leading int) {
	if m.col == 1 && (m.row >= m.cols || m.rows == 1) {
		return 0, max(m.row, m.cols)
	}
	return 1, max(m.col, m.rows)
}

// blasProduct is c = alpha a b + beta c, which it finds as cᵀ from bᵀ aᵀ.
func (s *session) blasProduct(c matrix, alpha float32, a, b matrix, beta float32) {
	ta, lda := a.operand()
	tb, ldb := b.operand()
	s.counts.Launches++
	s.emit(func() error {
		if status := C.multiply(&s.blas.c, C.int(tb), C.int(ta), C.int(c.cols), C.int(c.rows), C.int(a.cols), C.float(alpha),
			C.uintptr_t(b.at), C.int(ldb), C.longlong(b.step), C.uintptr_t(a.at), C.int(lda), C.longlong(a.step),
			C.float(beta), C.uintptr_t(c.at), C.int(c.row), C.longlong(c.step), C.int(c.batch)); status != 0 {
			return fmt.Errorf("cuBLAS gave status %d for %dx%d times %dx%d", status, a.rows, a.cols, b.rows, b.cols)
		}
		return nil
	}, productCommand, tb, ta, c.cols, c.rows, a.cols, int(math.Float32bits(alpha)), int(b.at), ldb, b.step, int(a.at), lda, a.step,
		int(math.Float32bits(beta)), int(c.at), c.row, c.step, c.batch)
}
