// What the convolutions share. Maps are stored as [example][y][x][channel].
//
// Tensor cores read 11 bits of each factor. An EXACT product adds what that leaves out,
// in one more instruction: x w = high(x) high(w) + (x low(w) + low(x) high(w)), where the
// two small terms need only the 8 bits of bfloat16. Both types have float32's range.
#pragma once
#include "common.h"

#ifdef __CUDACC_RTC__
// larger keeps NaN.
INLINE float larger(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

// copyWordAsync is copyAsync for one float.
INLINE void copyWordAsync(float *to, const float *from, bool valid) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(inShared(to)), "l"(from), "r"(valid ? 4 : 0) : "memory");
}

// copyAhead is copyAsync, and has the rest of the source's 128 bytes brought as far as the second cache.
INLINE void copyAhead(float *to, const float *from, bool valid) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(inShared(to)), "l"(from), "r"(valid ? 16 : 0) : "memory");
}

INLINE void prefetch(const float *at) { asm volatile("prefetch.global.L2 [%0];" ::"l"(at)); }
#else
// Unrolled, these kernels would take the host long to compile, and run no faster.
#undef UNROLL
#define UNROLL
INLINE float larger(float a, float b) { return a > b || a != a ? a : b; }
INLINE void copyWordAsync(float *to, const float *from, bool valid) { *to = valid ? *from : 0; }
INLINE void copyAhead(float *to, const float *from, bool valid) { copyAsync(to, from, valid); }
INLINE void prefetch(const float *) {}
#endif

// BOTH_PRECISIONS has a macro define a kernel, and its twin whose name ends in _tf32.
#define BOTH_PRECISIONS(define, name, ...) define(name, true, __VA_ARGS__) define(name##_tf32, false, __VA_ARGS__)

// BOUNDS, as a kernel's threads, leaves a processor the registers for so many blocks.
#define BOUNDS(threads, blocks) threads, blocks

INLINE float lowest() { return __int_as_float(0xff800000); }
INLINE bool within(int i, int count) { return (unsigned)i < (unsigned)count; }

// floorOf is what an input is raised to: 0 for a ReLU.
INLINE float floorOf(bool rectify) { return rectify ? 0 : lowest(); }

// Left is a lane's part of 16 rows by 8 terms: rows 2g and 2g+1 of term 2t, and then of term 2t+1.
struct Left {
  unsigned high[4], rest[4];
};

// Right is one term of a column. Lane 4g + t has terms 2t and 2t+1 of column g.
struct Right {
  unsigned high, rest;
};

// The rest carries a NaN through an EXACT product, so its rounding need not.
template <bool EXACT> INLINE unsigned highOf(float v) { return EXACT ? (__float_as_uint(v) + 0x1000) & ~0x1fffu : tf32(v); }

template <bool EXACT> INLINE Left leftOf(float2 even, float2 odd) {
  Left a;
  float v[4] = {even.x, even.y, odd.x, odd.y};
  UNROLL for (int i = 0; i < 4; i++) {
    a.high[i] = highOf<EXACT>(v[i]);
    a.rest[i] = packBF16(v[i] - __uint_as_float(a.high[i]), __uint_as_float(a.high[i]));
  }
  return a;
}

template <bool EXACT> INLINE Right rightOf(float v) { return {highOf<EXACT>(v), packBF16(v, v - __uint_as_float(highOf<EXACT>(v)))}; }

// Packed weights are fragments, each a warp's Lefts: FRAGMENT words of highs, and then as many of rests.
#define FRAGMENT 128

// copyFragment and loadFragment take a lane's own part, and leave out rests that are not needed.
template <bool EXACT> INLINE void copyFragment(float *to, const float *from) {
  copyAsync(to, from);
  if (EXACT) copyAsync(to + FRAGMENT, from + FRAGMENT);
}

template <bool EXACT> INLINE Left loadFragment(const float *from) {
  uint4 high = *(const uint4 *)from, rest = EXACT ? *(const uint4 *)(from + FRAGMENT) : uint4{};
  return {{high.x, high.y, high.z, high.w}, {rest.x, rest.y, rest.z, rest.w}};
}

// multiply adds a product of 8 terms to a lane's row 2g of columns 2t and 2t+1, and then of row 2g+1.
// It takes a pass for the highs, and if EXACT, one for the rests. Callers put other sums' passes in
// between, as each waits for the last to the same sum.
//
// Tensor cores round their sums towards 0, so an EXACT sum is made in short parts, which settle adds to it.
#define PASSES(pass) UNROLL for (int pass = !EXACT; pass < 2; pass++)

template <bool EXACT> INLINE void multiply(int pass, float (&sum)[4], float (&part)[4], const Left &a, Right even, Right odd) {
  if (pass == 0) mmaBF16(part, a.rest, even.rest, odd.rest);
  else mmaTF32(EXACT ? part : sum, a.high, even.high, odd.high);
}

template <bool EXACT> INLINE void settle(float (&sum)[4], const float (&part)[4]) {
  UNROLL for (int i = 0; i < 4 * EXACT; i++) sum[i] += part[i];
}
