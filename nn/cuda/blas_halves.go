//go:build gpu

package cuda

/*
#include <dlfcn.h>
#include <stdint.h>
#include <stddef.h>

// The part of cublasLt.h that is used, which versions 12 and 13 share. libcublas brings libcublasLt with it.
typedef struct {
	void *handle;
	int (*create)(void **), (*newProduct)(void **, int, int), (*newLayout)(void **, int, uint64_t, uint64_t, int64_t), (*newWishes)(void **);
	int (*dropProduct)(void *), (*dropLayout)(void *), (*dropWishes)(void *);
	int (*setProduct)(void *, int, const void *, size_t), (*setWishes)(void *, int, const void *, size_t);
	int (*choose)(void *, void *, void *, void *, void *, void *, void *, int, void *, int *);
	int (*multiply)(void *, void *, const float *, uintptr_t, void *, uintptr_t, void *, const float *, uintptr_t, void *, uintptr_t, void *,
		const void *, uintptr_t, size_t, void *);
} Lt;
typedef struct { uint64_t algorithm[8], rest[4]; } Choice;
typedef struct { int m, n, k, transposed, half, float16, epilogue; int64_t lda, ldb, ldc; } Shape;
enum { R_32F = 0, R_16F = 2, R_16BF = 14, COMPUTE_32F = 68, TRANSA = 3, EPILOGUE = 7, BIAS_POINTER = 8, MAX_WORKSPACE = 1, REDUCTIONS = 3, IN_FLOAT32 = 2, ALIGNMENT_A = 5, ALIGNMENT_D = 8 };

static int startLt(Lt *lt, void *library) {
	return (lt->create = dlsym(library, "cublasLtCreate")) && (lt->newProduct = dlsym(library, "cublasLtMatmulDescCreate")) &&
		(lt->newLayout = dlsym(library, "cublasLtMatrixLayoutCreate")) && (lt->newWishes = dlsym(library, "cublasLtMatmulPreferenceCreate")) &&
		(lt->dropProduct = dlsym(library, "cublasLtMatmulDescDestroy")) && (lt->dropLayout = dlsym(library, "cublasLtMatrixLayoutDestroy")) &&
		(lt->dropWishes = dlsym(library, "cublasLtMatmulPreferenceDestroy")) && (lt->setProduct = dlsym(library, "cublasLtMatmulDescSetAttribute")) &&
		(lt->setWishes = dlsym(library, "cublasLtMatmulPreferenceSetAttribute")) && (lt->choose = dlsym(library, "cublasLtMatmulAlgoGetHeuristic")) &&
		(lt->multiply = dlsym(library, "cublasLtMatmul")) && !lt->create(&lt->handle);
}

// callLt makes a choice for a shape, or if it has a stream, multiplies by that choice. It gives cuBLAS's status, or -1 if there is no choice.
static int callLt(Lt *lt, Shape s, Choice *choice, uintptr_t a, uintptr_t b, float beta, uintptr_t c, uintptr_t bias, uintptr_t room, size_t bytes, void *stream) {
	void *product = 0, *wishes = 0, *layouts[3] = {};
	int alignment = 16, reductions = IN_FLOAT32, found = 0, status = lt->newProduct(&product, COMPUTE_32F, R_32F);
	float alpha = 1;
	int halves = s.float16 ? R_16F : R_16BF;
	if (!status) status = lt->setProduct(product, TRANSA, &s.transposed, 4);
	if (!status) status = lt->setProduct(product, EPILOGUE, &s.epilogue, 4);
	if (!status && bias) status = lt->setProduct(product, BIAS_POINTER, &bias, 8);
	if (!status) status = lt->newLayout(layouts, halves, s.transposed ? s.k : s.m, s.transposed ? s.m : s.k, s.lda);
	if (!status) status = lt->newLayout(layouts + 1, halves, s.k, s.n, s.ldb);
	if (!status) status = lt->newLayout(layouts + 2, s.half ? halves : R_32F, s.m, s.n, s.ldc);
	if (!status && stream) {
		status = lt->multiply(lt->handle, product, &alpha, a, layouts[0], b, layouts[1], &beta, c, layouts[2], c, layouts[2], choice, room, bytes, stream);
	} else if (!status && !(status = lt->newWishes(&wishes))) {
		status = lt->setWishes(wishes, MAX_WORKSPACE, &bytes, 8);
		if (!status) status = lt->setWishes(wishes, REDUCTIONS, &reductions, 4);
		for (int operand = ALIGNMENT_A; !status && operand <= ALIGNMENT_D; operand++) status = lt->setWishes(wishes, operand, &alignment, 4);
		if (!status) status = lt->choose(lt->handle, product, layouts[0], layouts[1], layouts[2], layouts[2], wishes, 1, choice, &found);
		if (!status && !found) status = -1;
		lt->dropWishes(wishes);
	}
	for (int i = 0; i < 3; i++) if (layouts[i]) lt->dropLayout(layouts[i]);
	if (product) lt->dropProduct(product);
	return status;
}
*/
import "C"

import (
	"fmt"
	"unsafe"
)

// halfBlas is cuBLASLt, which has products of bfloat16 that add a bias and apply GELU as they finish.
type halfBlas struct {
	c       *C.Lt
	started bool
	// choices has the algorithm for each shape so far, or nil if there is none.
	choices map[C.Shape]*C.Choice
}

const mostChoices = 1 << 14

// These are cublasLtEpilogue_t's.
const plainEpilogue, biasEpilogue, geluEpilogue = 1, 4, 32

// blasLayer writes or adds a layer's outputs for rows of bfloat16, unless cuBLAS cannot. It must have started.
func (s *session) blasLayer(out view, l layer, x view, rows int, add bool) bool {
	b := &s.blas.halves
	if b.c == nil {
		b.c, b.choices = new(C.Lt), map[C.Shape]*C.Choice{}
		b.started = C.startLt(b.c, s.blas.library) != 0
	}
	cols, terms := l.sizes()
	bias, epilogue := l.bias, max(plainEpilogue, biasEpilogue*bit(l.bias != null)+geluEpilogue*bit(l.gelu))
	if out.half && bias != null {
		bias = l.halfBias
	}
	if !b.started || s.err != nil || (out.at|x.at|l.weights.at|bias)%16 != 0 {
		return false
	}
	shape := C.Shape{m: C.int(cols), n: C.int(rows), k: C.int(terms), transposed: C.int(bit(!l.back)), half: C.int(bit(out.half)),
		float16: C.int(bit(l.float16)), epilogue: C.int(epilogue), lda: C.int64_t(l.weights.row), ldb: C.int64_t(x.row), ldc: C.int64_t(out.row)}
	call := func(choice *C.Choice, stream unsafe.Pointer) C.int {
		return C.callLt(b.c, shape, choice, C.uintptr_t(l.weights.at), C.uintptr_t(x.at), C.float(bit(add)), C.uintptr_t(out.at), C.uintptr_t(bias),
			C.uintptr_t(s.blas.room), 4*workspace, stream)
	}
	choice, known := b.choices[shape]
	if !known {
		if len(b.choices) == mostChoices {
			clear(b.choices)
		}
		choice = new(C.Choice)
		if call(choice, nil) != 0 {
			choice = nil
		}
		b.choices[shape] = choice
	}
	if choice == nil {
		return false
	}
	s.counts.Launches++
	s.emit(func() error {
		if status := call(choice, unsafe.Pointer(s.stream.C())); status != 0 {
			return fmt.Errorf("cuBLAS gave status %d for %dx%d times %dx%d in bfloat16", status, rows, terms, terms, cols)
		}
		return nil
	}, productCommand, -1-bit(l.float16), cols, rows, terms, bit(l.back), bit(out.half), epilogue, bit(add), int(bias), int(l.weights.at), l.weights.row, int(x.at), x.row, int(out.at), out.row)
	return true
}
