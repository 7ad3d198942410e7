// A 3x3 convolution of three channels and its max pool, as one. With 27 terms there is little for
// tensor cores to do, and the cost to save is that of the map between the two.
#include "conv.h"

// Band is the pooled pixels of a block: so many rows, and 32 columns. After the first band of
// a row, its first column is the last of the band before.
struct Band {
  int example, top, bottom, left;
};

// A staged line starts with a spare float, and then has the pixels from 2 left - 2 on. Its length
// puts the nine taps of a pool in different banks.
#define LINE 206

// stageBand starts copying the input from row 2 top - 3 on.
INLINE Band stageBand(const float *in, int height, int width, int rows) {
  int down = ((height + 1) / 2 + rows - 1) / rows, across = max(1, ((width + 1) / 2 + 29) / 31), top = blockIdx.x / across % down * rows;
  Band b = {int(blockIdx.x / across / down), top, min(top + rows, (height + 1) / 2), int(blockIdx.x % across * 31)};
  ROLLED for (int i = threadIdx.x; i < LINE; i += blockDim.x) {
    int at = 6 * b.left - 7 + i, lines = within(at, 3 * width) ? height : 0;
    const float *from = in + ((Size)b.example * height + 2 * top - 3) * width * 3 + at;
    for (int y = 0; y < 2 * rows + 4; y++, from += 3 * width) copyWordAsync(shared() + y * LINE + i, from, within(2 * top - 3 + y, lines));
  }
  commitCopies();
  return b;
}

// Best is the first of the largest values so far, and its tap.
struct Best {
  float value;
  unsigned tap;
};

template <bool TAPS> INLINE Best better(Best first, Best second) {
  float value = larger(first.value, second.value);
  return {value, TAPS && value != first.value ? second.tap : first.tap};
}

// convolvePool gives a lane one pooled column, and a warp 8 channels at a time. which is as in pool.cu.
template <bool TAPS>
INLINE void convolvePool(float *out, unsigned *which, const float *in, const float *weights, const float *bias, int height, int width, int outs, int rows) {
  Band b = stageBand(in, height, width, rows);
  int lane = threadIdx.x % 32, x = b.left + lane, first = (blockIdx.y * blockDim.x + threadIdx.x) / 32 * 8;
  float *mine = shared() + (2 * rows + 4) * LINE + threadIdx.x / 32 * 28 * 8; // [tap][in][out], and then the bias
  for (int i = lane; i < 27 * 8; i += 32) mine[(i % 9 * 3 + i / 9 % 3) * 8 + i / 27] = weights[27 * first + i];
  if (lane < 8) mine[27 * 8 + lane] = bias ? bias[first + lane] : 0;
  awaitCopies<0>();
  __syncthreads();

  Best above[8];
  UNROLL for (int c = 0; c < 8; c++) above[c] = {lowest(), x > 0 ? 3u : 4u};
  ROLLED for (int y = max(b.top - 1, 0); y < b.bottom; y++) {
    float v[4][12], sum[4][8];
    UNROLL for (int i = 0; i < 24; i++) {
      float2 pair = *(const float2 *)(shared() + (2 * (y - b.top) + 2 + i / 6) * LINE + 4 + 6 * lane + i % 6 * 2);
      v[i / 6][i % 6 * 2] = pair.x, v[i / 6][i % 6 * 2 + 1] = pair.y;
    }
    UNROLL for (int term = -1; term < 27; term++) {
      float4 low = *(const float4 *)(mine + (term + 28) % 28 * 8), high = *(const float4 *)(mine + (term + 28) % 28 * 8 + 4);
      float w[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
      UNROLL for (int p = 0; p < 4; p++) {
        UNROLL for (int c = 0; c < 8; c++) sum[p][c] = term < 0 ? w[c] : sum[p][c] + w[c] * v[p / 2 + term / 9][p % 2 * 3 + term % 9];
      }
    }
    __syncwarp(); // or the compiler would keep every weight in a register

    float pooled[8];
    unsigned taps[2] = {};
    UNROLL for (int c = 0; c < 8; c++) {
      Best line[2];
      UNROLL for (int dy = 0; dy < 2; dy++) {
        float right = 2 * x + 1 < width ? sum[2 * dy + 1][c] : lowest(), left = shuffle(right, lane - 1);
        line[dy] = better<TAPS>({sum[2 * dy][c], 3u * dy + 4}, {right, 3u * dy + 5});
        if (x > 0) line[dy] = better<TAPS>({left, 3u * dy + 3}, line[dy]);
      }
      Best best = better<TAPS>(above[c], line[0]);
      if (2 * y + 1 < height) best = better<TAPS>(best, line[1]);
      above[c] = {line[1].value, line[1].tap - 6};
      pooled[c] = best.value;
      taps[c / 4] |= best.tap << c % 4 * 8;
    }
    if (y < b.top || 2 * x >= width || (lane == 0 && x > 0)) continue;
    Size at = (((Size)b.example * ((height + 1) / 2) + y) * ((width + 1) / 2) + x) * outs + first;
    *(float4 *)(out + at) = {pooled[0], pooled[1], pooled[2], pooled[3]};
    *(float4 *)(out + at + 4) = {pooled[4], pooled[5], pooled[6], pooled[7]};
    if (TAPS) *(uint2 *)(which + at / 4) = {taps[0], taps[1]};
  }
}

#define STEM(name, taps)                                                                                                                         \
  KERNEL(name, THREADS, float *out, unsigned *which, const float *in, const float *weights, const float *bias, int height, int width, int outs,  \
         int rows) {                                                                                                                             \
    convolvePool<taps>(out, which, in, weights, bias, height, width, outs, rows);                                                                \
  }

STEM(stem, false)
STEM(stem_taps, true)

// stem_weights fills row blockIdx.x of partial with the gradient of the weights, as [out][tap][in], and then of
// the bias. Only the pixels that the pool chose have a part in it. A block has 16 channels, and a thread one of them.
KERNEL(stem_weights, THREADS, float *partial, const float *in, const float *grad, const unsigned char *which, int height, int width, int outs, int rows) {
  Band b = stageBand(in, height, width, rows);
  int c = blockIdx.y * 16 + threadIdx.x % 16, across = (width + 1) / 2;
  float sum[28] = {};
  awaitCopies<0>();
  __syncthreads();
  ROLLED for (int top = b.top; top < b.bottom && c < outs; top += 4) {
    float grads[8];
    int taps[8];
    UNROLL for (int i = 0; i < 8; i++) {
      int y = top + i / 2, x = b.left + i % 2 * 16 + threadIdx.x / 16;
      bool real = y < b.bottom && x < across && (x > b.left || x == 0);
      Size at = (((Size)b.example * ((height + 1) / 2) + y) * across + x) * outs + c;
      grads[i] = real ? grad[at] : 0;
      taps[i] = real ? which[at] : -1;
    }
    UNROLL for (int i = 0; i < 8; i++) {
      if (taps[i] < 0) continue;
      const float *under = shared() + (2 * (top - b.top + i / 2) + 1 + taps[i] / 3) * LINE + 1 + 6 * (i % 2 * 16 + threadIdx.x / 16) + taps[i] % 3 * 3;
      UNROLL for (int term = 0; term < 27; term++) sum[term] += grads[i] * under[term / 9 * LINE + term % 9];
      sum[27] += grads[i];
    }
  }
  __syncthreads();
  UNROLL for (int term = 0; term < 28; term++) shared()[threadIdx.x * 29 + term] = sum[term];
  __syncthreads();
  partial += (Size)blockIdx.x * 28 * outs;
  for (int i = threadIdx.x; i < 28 * 16; i += THREADS) {
    int k = blockIdx.y * 16 + i / 28, term = i % 28;
    float total = 0;
    for (int thread = i / 28; thread < THREADS; thread += 16) total += shared()[thread * 29 + term];
    if (k < outs) partial[term < 27 ? 27 * k + term : 27 * outs + k] = total;
  }
}
