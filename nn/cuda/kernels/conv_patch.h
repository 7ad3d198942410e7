// What the 3x3 convolutions of stride 1 share.
#pragma once
#include "conv.h"

// Patch is where one starts: a part of a map, 8 pixels wide, that a warp works on.
struct Patch {
  int example, top, left;
};

INLINE Patch patchAt(unsigned index, int height, int width, int rows) {
  unsigned across = (width + 7) / 8, down = (height + rows - 1) / rows;
  return {int(index / across / down), int(index / across % down * rows), int(index % across * 8)};
}

// Conv is out = gate(conv(max(in, floor)) + bias, mask) + skip, for n maps.
struct Conv {
  float *out;
  const float *in, *weights, *bias, *mask, *skip;
  float floor;
  int n, height, width, ins, outs;
};

#define CONV_PARAMS                                                                                                               \
  float *__restrict__ out, const float *in, const float *weights, const float *__restrict__ bias, const float *__restrict__ mask, \
      const float *__restrict__ skip, int rectify, int n, int height, int width, int ins, int outs
#define CONV {out, in, weights, bias, mask, skip, floorOf(rectify), n, height, width, ins, outs}

// expect asks the second cache for the mask and skip of so many channels of a patch, which finish will read.
template <int ROWS> INLINE void expect(const Conv &c, Patch p, int firstOut, int channels) {
  int x = p.left + threadIdx.x % 8;
  if (p.example >= c.n || x >= c.width) return;
  ROLLED for (int y = p.top + threadIdx.x % 32 / 8; y < min(p.top + ROWS, c.height); y += 4) {
    ROLLED for (int k = firstOut; k < min(firstOut + channels, c.outs); k += 16) {
      Size at = (((Size)p.example * c.height + y) * c.width + x) * c.outs + k;
      if (c.mask) prefetch(c.mask + at);
      if (c.skip) prefetch(c.skip + at);
    }
  }
}

// finish writes a warp's sums, for TILES times 16 channels of a patch.
template <int TILES, int ROWS> INLINE void finish(const Conv &c, const float (&sum)[ROWS][TILES][4], Patch p, int firstOut) {
  // The loads of BATCH rows are in flight together.
  constexpr int BATCH = ROWS < 8 / TILES ? ROWS : 8 / TILES;
  int lane = threadIdx.x % 32, width = c.width, outs = c.outs;
  int channel = firstOut + lane / 4 * 2, x = p.left + lane % 4 * 2;
  Size first = (((Size)p.example * c.height + p.top) * width + x) * outs + channel;
  int left[TILES][2]; // how many rows to write
  float2 biases[TILES];
  UNROLL for (int m = 0; m < TILES; m++) {
    bool real = p.example < c.n && channel + 16 * m < outs;
    biases[m] = c.bias && real ? *(const float2 *)(c.bias + channel + 16 * m) : float2{};
    UNROLL for (int i = 0; i < 2; i++) left[m][i] = real && x + i < width ? c.height - p.top : 0;
  }
  UNROLL for (int top = 0; top < ROWS; top += BATCH) {
    constexpr int COUNT = BATCH * TILES * 2;
    float2 v[COUNT];
    Size at[COUNT];
    bool real[COUNT];
    UNROLL for (int i = 0; i < COUNT; i++) {
      int y = top + i / 2 / TILES, m = i / 2 % TILES;
      v[i] = {sum[y][m][i % 2] + biases[m].x, sum[y][m][2 + i % 2] + biases[m].y};
      at[i] = first + (y * width + i % 2) * outs + 16 * m;
      real[i] = y < left[m][i % 2];
    }
    if (c.mask) {
      UNROLL for (int i = 0; i < COUNT; i++) {
        float2 by = real[i] ? *(const float2 *)(c.mask + at[i]) : float2{};
        v[i] = {gate(v[i].x, by.x), gate(v[i].y, by.y)};
      }
    }
    if (c.skip) {
      UNROLL for (int i = 0; i < COUNT; i++) {
        float2 more = real[i] ? *(const float2 *)(c.skip + at[i]) : float2{};
        v[i] = {v[i].x + more.x, v[i].y + more.y};
      }
    }
    UNROLL for (int i = 0; i < COUNT; i++) {
      if (real[i]) *(float2 *)(c.out + at[i]) = v[i];
    }
  }
}
