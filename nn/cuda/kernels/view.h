// Values of tokens, as kernels read and write them: in float32 or bfloat16, and perhaps within wider rows.
#pragma once
#include "common.h"

// View has a vector for each head of each row. Its strides count values. Unless it is plain float32 with no gaps,
// they are multiples of 8, as is the length of a vector.
struct View {
  void *at;
  Size row;
  int head, half;
};

// VIEW is the parameters that a kernel takes one in, and AS_VIEW puts them together.
#define VIEW(v) void *v##At, Size v##Row, int v##Head, int v##Half
#define AS_VIEW(v) View{v##At, v##Row, v##Head, v##Half}

// ALONE asks for only one block on a processor, which lets the assembler take the registers that it needs.
#define ALONE(threads) threads, 1

// On sm_90, a kernel that calls awaitEarlier may start once the one before it has called releaseLater. Until awaitEarlier returns,
// it may read only what no kernel of the run writes. Every thread must call it. module.go takes these instructions out of their comments.
#ifdef __CUDACC_RTC__
INLINE void releaseLater() { asm volatile("// sm_90: griddepcontrol.launch_dependents;"); }
INLINE void awaitEarlier() { asm volatile("// sm_90: griddepcontrol.wait;" ::: "memory"); }
#else
INLINE void releaseLater() {}
INLINE void awaitEarlier() {}
#endif

INLINE void followEarlier() { releaseLater(), awaitEarlier(); }

INLINE float4 widen(uint2 words) {
  float2 a = widenBF16(words.x), b = widenBF16(words.y);
  return {a.x, a.y, b.x, b.y};
}

INLINE uint2 narrow(float4 v) { return {packBF16(v.x, v.y), packBF16(v.z, v.w)}; }
INLINE float4 minus(float4 a, float4 b) { return {a.x - b.x, a.y - b.y, a.z - b.z, a.w - b.w}; }
INLINE float4 times(float4 a, float4 b) { return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w}; }
INLINE float4 fourOf(float x) { return {x, x, x, x}; }

// readQuad and writeQuad are loadQuad and storeQuad for the vector at some offset.
INLINE float4 readQuad(const View &v, Size offset, int c, int width) {
  return v.half ? widen(*(const uint2 *)((const unsigned short *)v.at + offset + c)) : loadQuad((const float *)v.at + offset, c, width);
}

INLINE void writeQuad(const View &v, Size offset, int c, int width, float4 x) {
  if (v.half) *(uint2 *)((unsigned short *)v.at + offset + c) = narrow(x);
  else storeQuad((float *)v.at + offset, c, width, x);
}

INLINE float readOne(const View &v, Size at) { return v.half ? widenBF16(((const unsigned short *)v.at)[at]).x : ((const float *)v.at)[at]; }

INLINE void writeOne(const View &v, Size at, float x) {
  if (v.half) ((unsigned short *)v.at)[at] = packBF16(x, 0);
  else ((float *)v.at)[at] = x;
}

// peelTerm gives the bfloat16s nearest to some values, and leaves what remains. Three such terms hold a float32 exactly.
INLINE uint2 peelTerm(float4 &x) {
  uint2 term = narrow(x);
  x = minus(x, widen(term));
  return term;
}

// These are graph.Activation's, and then one for plain products.
enum { RECTIFIER, SILU, GELU, GELU_TANH, SOFT_CAP, IDENTITY };

// activation gives a function's value in x, and its slope in y.
INLINE float2 activation(int kind, float x, float cap) {
  switch (kind) {
  case RECTIFIER: return {gate(x, x), gate(1, x)};
  case GELU: {
    float share = 0.5f * (1 + erff(x * 0.70710678f));
    return {x * share, share + x * 0.39894228f * expf(-0.5f * x * x)};
  }
  case GELU_TANH: {
    float t = tanhf(0.79788456f * (x + 0.044715f * x * x * x));
    return {0.5f * x * (1 + t), 0.5f * (1 + t) + 0.5f * x * (1 - t * t) * 0.79788456f * (1 + 3 * 0.044715f * x * x)};
  }
  case SILU: {
    float share = 1 / (1 + expf(-x));
    return {x * share, share * (1 + x * (1 - share))};
  }
  case SOFT_CAP: {
    float t = tanhf(x / cap);
    return {cap * t, 1 - t * t};
  }
  }
  return {x, 1};
}
