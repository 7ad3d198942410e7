// Loops over tensors of any strides, as loops.go lays them out.
#pragma once
#include "common.h"

#define OPERANDS 8

// Loop divides a number below 2^31 by its size, by multiplying. It has each operand's stride.
struct alignas(16) Loop {
  unsigned size, magic, shift, unused;
  unsigned stride[OPERANDS];
};

// Loops go from the innermost out. A pass of the first covers width of its length values.
struct alignas(16) Loops {
  unsigned count, width, length, unused;
  Loop loop[8];
};

// place finds where the first N operands start in a pass, and gives how many values that has.
template <int N> INLINE int place(Size (&at)[N], const Loops *loops, unsigned pass) {
  unsigned left = 0, scale = loops->width;
  UNROLL for (int k = 0; k < N; k++) at[k] = 0;
  ROLLED for (unsigned level = 0; level < loops->count; level++) {
    const Loop *l = loops->loop + level;
    unsigned whole = (unsigned)((unsigned long long)pass * l->magic >> l->shift), index = (pass - whole * l->size) * scale;
    UNROLL for (int k = 0; k < N; k++) at[k] += (unsigned long long)index * l->stride[k];
    if (level == 0) left = loops->length - index;
    pass = whole, scale = 1;
  }
  return left < loops->width ? left : loops->width;
}

// loadRun reads n values, of 1 to 4, that are some way apart. The rest of its result is of no use.
INLINE float4 loadRun(const float *p, Size apart, int n) {
  if (apart == 1 && n == 4 && (Size)p % 16 == 0) return *(const float4 *)p;
  return {p[0], n > 1 ? p[apart] : 0, n > 2 ? p[2 * apart] : 0, n > 3 ? p[3 * apart] : 0};
}

INLINE void storeRun(float *p, Size apart, int n, float4 v) {
  if (apart == 1 && n == 4 && (Size)p % 16 == 0) {
    *(float4 *)p = v;
    return;
  }
  p[0] = v.x;
  if (n > 1) p[apart] = v.y;
  if (n > 2) p[2 * apart] = v.z;
  if (n > 3) p[3 * apart] = v.w;
}

#define INFINITE __int_as_float(0x7f800000)
