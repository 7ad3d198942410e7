// What every kernel shares. The test double defines the first few names for the host.
//
// Kernels take only scalars and pointers, use only dynamic shared memory, and
// add in a fixed order, without atomics. A null pointer is an operand left out.
#pragma once

#ifdef __CUDACC_RTC__
#define KERNEL(name, threads, ...) extern "C" __global__ void __launch_bounds__(threads) name(__VA_ARGS__)
#define INLINE static __device__ __forceinline__
#define RARE static __device__ __noinline__
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
INLINE float *shared() {
  extern __shared__ float4 room[];
  return (float *)room;
}
#endif

#include "warp.h"

typedef long long Size;

// THREADS is the block of every kernel but the convolution.
#define THREADS 256
// EACH gives a thread its one index below count.
#define EACH(i, count)                                   \
  Size i = (Size)blockIdx.x * THREADS + threadIdx.x;     \
  if (i >= (count)) return

// gate passes x unless by is 0 or less. So gate(x, x) is a ReLU that keeps NaN.
INLINE float gate(float x, float by) { return by <= 0 ? 0 : x; }
INLINE float4 gate(float4 x, float4 by) { return {gate(x.x, by.x), gate(x.y, by.y), gate(x.z, by.z), gate(x.w, by.w)}; }
INLINE float4 plus(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }

RARE float4 loadRagged(const float *p, int left) { return {p[0], left > 1 ? p[1] : 0, left > 2 ? p[2] : 0, left > 3 ? p[3] : 0}; }

RARE void storeRagged(float *p, int left, float4 v) {
  p[0] = v.x;
  if (left > 1) p[1] = v.y;
  if (left > 2) p[2] = v.z;
  if (left > 3) p[3] = v.w;
}

// loadQuad reads channels c to c+3 of a vector, with zeros past its end. c is a
// multiple of 4, and less than channels.
INLINE float4 loadQuad(const float *vector, int c, int channels) {
  return channels % 4 == 0 ? *(const float4 *)(vector + c) : loadRagged(vector + c, channels - c);
}

INLINE void storeQuad(float *vector, int c, int channels, float4 v) {
  if (channels % 4 == 0) *(float4 *)(vector + c) = v;
  else storeRagged(vector + c, channels - c, v);
}

// blockSum adds a value from each thread, and gives them all the total. It uses
// THREADS floats of room.
INLINE float blockSum(float *room, float value) {
  room[threadIdx.x] = value;
  __syncthreads();
  if (threadIdx.x < 16) {
    for (int t = threadIdx.x + 16; t < THREADS; t += 16) value += room[t];
    room[threadIdx.x] = value;
  }
  __syncthreads();
  float total = 0;
  for (int t = 0; t < 16; t++) total += room[t];
  __syncthreads();
  return total;
}
