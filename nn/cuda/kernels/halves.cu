// Products with matrices of bfloat16, and the passes over values that go with them.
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

// split_terms writes count quads as three arrays of bfloat16 that add up to them.
KERNEL(split_terms, THREADS, uint2 *out, Size count, const float4 *in) {
  followEarlier();
  EACH(i, count);
  float4 x = in[i];
  UNROLL for (int term = 0; term < 3; term++) out[term * count + i] = peelTerm(x);
}

// place copies rows of cols values, which go step apart.
KERNEL(place, THREADS, VIEW(out), Size count, const float *in, int cols, Size step) {
  EACH(i, count);
  writeOne(AS_VIEW(out), i / cols * outRow + i % cols * step, in[i]);
}

// A block of few_rows has FEW rows by FEW columns. Each of its warps fetches AHEAD runs of 32 terms at a time.
#define FEW 8
#define AHEAD 4

// few_rows is out = f(x weightsᵀ + bias), at the speed that weights can be fetched. If exact is set, a float32 x is not rounded.
// A lane reads 8 neighbouring terms of both sides, which a product may take in any order. loaded says that the weights never change.
KERNEL(few_rows, 1024, VIEW(out), VIEW(x), const unsigned short *weights, const float *bias, int rows, int cols, int terms, int exact, int kind,
       int loaded) {
  releaseLater();
  if (!loaded) awaitEarlier();
  int warps = blockDim.x / 32, warp = threadIdx.x / 32, g = threadIdx.x % 32 / 4, t = threadIdx.x % 4, left = blockIdx.x * FEW, top = blockIdx.y * FEW;
  const unsigned short *line = weights + (Size)min(left + g, cols - 1) * terms;
  Size mine = (top + g) * xRow;
  int row = top + threadIdx.x / FEW, col = left + threadIdx.x % FEW;
  float sum[4] = {}, total = bias && col < cols ? bias[col] : 0;
  auto multiply = [&](uint2 a, uint2 b, uint4 w) {
    mmaBF16(sum, {a.x, 0, a.y, 0}, w.x, w.y);
    mmaBF16(sum, {b.x, 0, b.y, 0}, w.z, w.w);
  };
  ROLLED for (int first = 32 * warp; first < max(terms, 32 * warps); first += 32 * warps * AHEAD) {
    uint4 w[AHEAD], halves[AHEAD];
    UNROLL for (int i = 0; i < AHEAD; i++) {
      int k = first + 32 * warps * i + 8 * t;
      w[i] = k < terms ? *(const uint4 *)(line + k) : uint4{};
    }
    awaitEarlier();
    UNROLL for (int i = 0; i < AHEAD; i++) {
      int k = first + 32 * warps * i + 8 * t;
      halves[i] = xHalf && k < terms && top + g < rows ? *(const uint4 *)((const unsigned short *)xAt + mine + k) : uint4{};
    }
    if (xHalf) {
      UNROLL for (int i = 0; i < AHEAD; i++) multiply({halves[i].x, halves[i].y}, {halves[i].z, halves[i].w}, w[i]);
      continue;
    }
    UNROLL for (int i = 0; i < AHEAD; i++) {
      int k = first + 32 * warps * i + 8 * t;
      float4 a = {}, b = {};
      if (k < terms && top + g < rows) a = *(const float4 *)((const float *)xAt + mine + k), b = *(const float4 *)((const float *)xAt + mine + k + 4);
      ROLLED for (int term = 0; term < (exact ? 3 : 1); term++) multiply(peelTerm(a), peelTerm(b), w[i]);
    }
  }
  float *room = shared();
  ((float2 *)room)[threadIdx.x] = {sum[0], sum[1]};
  __syncthreads();
  if (threadIdx.x >= FEW * FEW || row >= rows || col >= cols) return;
  for (int w = 0; w < warps; w++) total += room[w * FEW * FEW + threadIdx.x];
  writeOne(AS_VIEW(out), row * outRow + col, kind == GELU_TANH ? activation(GELU_TANH, total, 0).x : total);
}
