// Dense layers, and the passes over values that go with them.
#include "view.h"

// activate is out = f(x) by, or with slope set, f'(x) by. A thread has four values of a row.
KERNEL(activate, THREADS, VIEW(out), Size count, int width, VIEW(x), VIEW(by), int kind, float cap, int slope) {
  followEarlier();
  EACH(i, count);
  unsigned quads = (width + 3) / 4, row = count >> 32 ? i / quads : (unsigned)i / quads, c = 4 * (i - (Size)row * quads);
  float4 x = readQuad(AS_VIEW(x), row * xRow, c, width), by = byAt ? readQuad(AS_VIEW(by), row * byRow, c, width) : fourOf(1);
  auto f = [=](int kind, float x) { return slope ? activation(kind, x, cap).y : activation(kind, x, cap).x; };
  auto all = [=](int kind) { return float4{f(kind, x.x), f(kind, x.y), f(kind, x.z), f(kind, x.w)}; };
  writeQuad(AS_VIEW(out), row * outRow, c, width, times(kind == SILU ? all(SILU) : kind == IDENTITY ? all(IDENTITY) : all(kind), by));
}

// split_terms writes each value as three bfloat16s that add up to it, step apart and the greatest first.
KERNEL(split_terms, THREADS, VIEW(out), Size step, Size count, int width, VIEW(x)) {
  followEarlier();
  EACH(i, count);
  Size row = i / (width / 4), c = i % (width / 4) * 4;
  float4 x = *(const float4 *)((const float *)xAt + row * xRow + c);
  UNROLL for (int term = 0; term < 3; term++) *(uint2 *)((unsigned short *)outAt + row * outRow + term * step + c) = peelTerm(x);
}

// place copies rows of cols values, which go step apart.
KERNEL(place, THREADS, VIEW(out), Size count, const float *in, int cols, Size step) {
  EACH(i, count);
  writeOne(AS_VIEW(out), i / cols * outRow + i % cols * step, in[i]);
}

// A block of few_rows has FEW rows by FEW columns. Each of its warps fetches AHEAD runs of 32 terms at a time.
#define FEW 8
#define AHEAD 4

// Eight is so many neighbouring terms of a row. peel is peelTerm for them all.
struct Eight {
  float4 low, high;
};

INLINE uint4 peel(Eight &x) {
  uint2 low = peelTerm(x.low), high = peelTerm(x.high);
  return {low.x, low.y, high.x, high.y};
}

INLINE uint4 peel(uint4 &halves) { return halves; }

// fewRows is out = f(x weightsᵀ + bias), at the speed that weights can be fetched. They are Eights, or as many bfloat16s in a uint4.
// If exact is set, a float32 x is not rounded. loaded says that the weights never change.
template <class Weights> INLINE void fewRows(View out, View x, const Weights *weights, const float *bias, int rows, int cols, int terms, bool exact, int kind, bool loaded) {
  const bool wide = sizeof(Weights) == sizeof(Eight);
  releaseLater();
  if (!loaded) awaitEarlier();
  int warps = blockDim.x / 32, g = threadIdx.x % 32 / 4, left = blockIdx.x * FEW, top = blockIdx.y * FEW, eights = terms / 8;
  int row = top + threadIdx.x / FEW, col = left + threadIdx.x % FEW;
  const Weights *line = weights + (Size)min(left + g, cols - 1) * eights;
  Size mine = (top + g) * x.row / 8;
  float sum[4] = {}, total = bias && col < cols ? bias[col] : 0;
  auto multiply = [&](uint4 a, uint4 w) { // a product may take its terms in any order
    mmaBF16(sum, {a.x, 0, a.y, 0}, w.x, w.y);
    mmaBF16(sum, {a.z, 0, a.w, 0}, w.z, w.w);
  };
  ROLLED for (int first = 0; first < eights; first += 4 * warps * AHEAD) {
    auto place = [&](int i) { return first + 4 * (warps * i + threadIdx.x / 32) + threadIdx.x % 4; };
    Weights w[AHEAD];
    UNROLL for (int i = 0; i < AHEAD; i++) w[i] = place(i) < eights ? line[place(i)] : Weights{};
    awaitEarlier();
    if (!wide && x.half) {
      uint4 halves[AHEAD];
      UNROLL for (int i = 0; i < AHEAD; i++) halves[i] = place(i) < eights && top + g < rows ? ((const uint4 *)x.at)[mine + place(i)] : uint4{};
      UNROLL for (int i = 0; i < AHEAD; i++) multiply(halves[i], peel(w[i]));
      continue;
    }
    UNROLL for (int i = 0; i < AHEAD; i++) {
      Eight values = place(i) < eights && top + g < rows ? ((const Eight *)x.at)[mine + place(i)] : Eight{};
      uint4 parts[3] = {peel(values), peel(values), peel(values)};
      UNROLL for (int order = 0; order < (wide ? 3 : 1); order++) {
        uint4 term = peel(w[i]);
        UNROLL for (int p = 0; p + order < 3; p++) if (exact || p == 0) multiply(parts[p], term);
      }
    }
  }
  float *room = shared();
  ((float2 *)room)[threadIdx.x] = {sum[0], sum[1]};
  __syncthreads();
  if (threadIdx.x >= FEW * FEW || row >= rows || col >= cols) return;
  for (int w = 0; w < warps; w++) total += room[w * FEW * FEW + threadIdx.x];
  writeOne(out, row * out.row + col, kind == GELU_TANH ? activation(GELU_TANH, total, 0).x : total);
}

#define FEW_ROWS(name, threads, Weights)                                                                                                        \
  KERNEL(name, ALONE(threads), VIEW(out), VIEW(x), const Weights *weights, const float *bias, int rows, int cols, int terms, int exact, int kind, \
         int loaded) {                                                                                                                          \
    fewRows(AS_VIEW(out), AS_VIEW(x), weights, bias, rows, cols, terms, exact, kind, loaded);                                                   \
  }

FEW_ROWS(few_rows, 768, Eight)
FEW_ROWS(few_rows_bf16, 1024, uint4)
