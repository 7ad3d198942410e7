// Convolutions of any window, stride and number of channels, as products with the values under
// each place of the window. Those terms are gathered on the way, in the order [tap][channel].
#include "conv.h"

// Window slides over n maps, and has so many places down and across each.
struct Window {
  int n, height, width, channels, rows, cols, strideY, strideX, beforeY, beforeX, down, across;
};

#define WINDOW_PARAMS int n, int height, int width, int channels, int rows, int cols, int strideY, int strideX, int beforeY, int beforeX, int down, int across
#define WINDOW {n, height, width, channels, rows, cols, strideY, strideX, beforeY, beforeX, down, across}

// Spot is a place's first pixel, or how far a term is from that. The sum of the two is a value of the maps.
struct alignas(16) Spot {
  Size at;
  int y, x;
};

// NOWHERE is the row of a place or term past the last.
#define NOWHERE (-(1 << 29))

INLINE Spot placeAt(const Window &w, unsigned place) {
  unsigned line = place / w.across, example = line / w.down;
  int y = line % w.down * w.strideY - w.beforeY, x = place % w.across * w.strideX - w.beforeX;
  return {(((Size)example * w.height + y) * w.width + x) * w.channels, example < w.n ? y : NOWHERE, x};
}

INLINE Spot termAt(const Window &w, unsigned term) {
  unsigned tap = term / w.channels;
  int y = tap / w.cols, x = tap % w.cols;
  return {((Size)y * w.width + x) * w.channels + term % w.channels, y < w.rows ? y : NOWHERE, x};
}

// unitOf is how many values one copy can take.
INLINE int unitOf(int channels) { return channels % 4 == 0 ? 4 : 1; }

INLINE void copyUnit(float *to, const float *from, bool valid, int unit) {
  if (unit == 4) copyAsync(to, from, valid);
  else copyWordAsync(to, from, valid);
}

INLINE void gather(float *to, const float *in, const Window &w, Spot place, Spot term) {
  copyUnit(to, in + place.at + term.at, within(place.y + term.y, w.height) && within(place.x + term.x, w.width), unitOf(w.channels));
}

// loadPair reads channels c and c+1, with a zero past the last. c is even.
INLINE float2 loadPair(const float *vector, int c, int channels) {
  return channels % 2 == 0 ? *(const float2 *)(vector + c) : float2{vector[c], c + 1 < channels ? vector[c + 1] : 0};
}

INLINE void storePair(float *vector, int c, int channels, float2 v) {
  if (channels % 2 == 0) {
    *(float2 *)(vector + c) = v;
    return;
  }
  vector[c] = v.x;
  if (c + 1 < channels) vector[c + 1] = v.y;
}

// Target is the maps that are written. Each place of the window gives a square of their pixels, and its
// results are [pixel][channel], with an even number of channels. A strided input gradient needs that.
struct Target {
  int height, width, channels, rows, cols, beforeY, beforeX;
};

// A stage has 32 terms of each place, LINE apart.
#define LINE 40

// slide is out = gate(conv(max(in, floor)) + bias, mask) + skip. A warp has 32 results at each of
// 32 places. So many teams of warps, each with other results, share a block's places.
template <bool EXACT>
INLINE void slide(float *out, const float *in, const float *weights, const float *bias, const float *mask, const float *skip, float floor,
                  const Window &w, const Target &t, unsigned teams, unsigned slabs) {
  constexpr int WORDS = FRAGMENT * (1 + EXACT), TEAM = 8 * WORDS;
  unsigned lane = threadIdx.x % 32, team = threadIdx.x / 32 % teams, slot = threadIdx.x / 32 / teams, slots = blockDim.x / 32 / teams;
  unsigned tile = (blockIdx.x % slabs * teams + team) * 2, firstPlace = (blockIdx.x / slabs * slots + slot) * 32;
  int steps = (w.rows * w.cols * w.channels + 7) / 8, rounds = (steps + 3) / 4, stage = teams * TEAM + slots * 32 * LINE;
  float *myWeights = shared() + team * TEAM + 4 * lane, *myTerms = shared() + teams * TEAM + slot * 32 * LINE;
  Spot *places = (Spot *)(shared() + 2 * stage) + slot * 32;
  if (team == 0) places[lane] = placeAt(w, firstPlace + lane);

  int unit = unitOf(w.channels), column = lane * unit % 32;
  weights += (Size)tile * steps * 2 * FRAGMENT + 4 * lane;
  auto fetch = [&](int round) {
    Spot term = termAt(w, 32 * round + column);
    for (int i = team * unit + lane * unit / 32; i < 32; i += teams * unit) gather(myTerms + round % 2 * stage + i * LINE + column, in, w, places[i], term);
    ROLLED for (int i = slot; i < 8; i += slots) { // past the last step, the terms are zeros
      copyFragment<EXACT>(myWeights + round % 2 * stage + i * WORDS, weights + (Size)(i / 4 * steps + min(4 * round + i % 4, steps - 1)) * 2 * FRAGMENT);
    }
  };

  float sum[4][2][4] = {};
  ROLLED for (int round = -1; round < rounds; round++) {
    awaitCopies<0>();
    __syncthreads();
    if (round + 1 < rounds) fetch(round + 1);
    commitCopies();
    if (round < 0) continue;
    float part[4][2][4] = {};
    UNROLL for (int step = 0; step < 4; step++) {
      Left a[2];
      Right even[4], odd[4];
      UNROLL for (int m = 0; m < 2; m++) a[m] = loadFragment<EXACT>(myWeights + round % 2 * stage + (4 * m + step) * WORDS);
      UNROLL for (int j = 0; j < 4; j++) {
        float2 v = *(const float2 *)(myTerms + round % 2 * stage + (8 * j + lane / 4) * LINE + 8 * step + lane % 4 * 2);
        even[j] = rightOf<EXACT>(larger(v.x, floor));
        odd[j] = rightOf<EXACT>(larger(v.y, floor));
      }
      PASSES(pass) {
        UNROLL for (int i = 0; i < 8; i++) multiply<EXACT>(pass, sum[i / 2][i % 2], part[i / 2][i % 2], a[i % 2], even[i / 2], odd[i / 2]);
      }
    }
    UNROLL for (int i = 0; i < 8; i++) settle<EXACT>(sum[i / 2][i % 2], part[i / 2][i % 2]);
  }

  // The results pass through shared memory, as [place][result], so that one loop can write them all.
  __syncthreads();
  float *results = shared() + threadIdx.x / 32 * 32 * 34;
  UNROLL for (int i = 0; i < 16; i++) {
    auto &s = sum[i / 4][i / 2 % 2];
    *(float2 *)(results + (i / 4 * 8 + lane % 4 * 2 + i % 2) * 34 + i / 2 % 2 * 16 + lane / 4 * 2) = {s[i % 2], s[2 + i % 2]};
  }
  unsigned result = 16 * tile + lane % 16 * 2, padded = (t.channels + 1) / 2 * 2, pixel = result / padded;
  Spot corner = placeAt({w.n, t.height, t.width, 1, 0, 0, t.rows, t.cols, t.beforeY, t.beforeX, w.down, w.across}, firstPlace + lane);
  int c = result % padded, dy = pixel / t.cols, dx = pixel % t.cols;
  float2 more = bias && dy < t.rows ? loadPair(bias, c, t.channels) : float2{};
  __syncwarp();
  for (int i = lane / 16; i < 32; i += 2) {
    int y = shuffle(corner.y, i) + dy, x = shuffle(corner.x, i) + dx;
    Size at = ((Size)shuffle((int)corner.at, i) + dy * t.width + dx) * t.channels;
    if (dy >= t.rows || !within(y, t.height) || !within(x, t.width)) continue;
    float2 v = *(const float2 *)(results + i * 34 + lane % 16 * 2);
    float2 by = mask ? loadPair(mask + at, c, t.channels) : float2{1, 1}, add = skip ? loadPair(skip + at, c, t.channels) : float2{};
    storePair(out + at, c, t.channels, {gate(v.x + more.x, by.x) + add.x, gate(v.y + more.y, by.y) + add.y});
  }
}

#define SLIDE(name, exact, blocks)                                                                                                \
  KERNEL(name, BOUNDS(THREADS, blocks), float *__restrict__ out, const float *in, const float *weights, const float *bias,        \
         const float *__restrict__ mask, const float *__restrict__ skip, int rectify, WINDOW_PARAMS, int outHeight, int outWidth, \
         int outs, int outRows, int outCols, int outBeforeY, int outBeforeX, int teams, int slabs) {                              \
    slide<exact>(out, in, weights, bias, mask, skip, floorOf(rectify), WINDOW,                                                    \
                 {outHeight, outWidth, outs, outRows, outCols, outBeforeY, outBeforeX}, teams, slabs);                            \
  }

BOTH_PRECISIONS(SLIDE, conv_window, 2)

// A block of sumPlaces has OUTS output channels by TERMS terms. A stage has both for 32 places, PITCH apart.
#define OUTS 64
#define TERMS 128
#define PITCH (OUTS + TERMS + 4)

// sumPlaces fills row blockIdx.y of partial with the gradient of the weights, as [out][term], and then
// of the bias. A warp has 32 channels by 32 terms.
template <bool EXACT> INLINE void sumPlaces(float *partial, const float *in, const float *grad, float floor, const Window &w, int outs) {
  int terms = w.rows * w.cols * w.channels, places = w.n * w.down * w.across, slabs = (terms + TERMS - 1) / TERMS;
  int firstTerm = blockIdx.x % slabs * TERMS, firstOut = blockIdx.x / slabs * OUTS, rounds = ((places + 31) / 32 - blockIdx.y + gridDim.y - 1) / gridDim.y;
  int lane = threadIdx.x % 32, myOut = threadIdx.x / 128 * 32, myTerm = threadIdx.x / 32 % 4 * 32;
  Spot *table = (Spot *)(shared() + 2 * 32 * PITCH);
  if (threadIdx.x < TERMS) table[threadIdx.x] = termAt(w, firstTerm + threadIdx.x);

  // Eight threads copy each place, but only what some warp reads.
  auto fetch = [&](int round) {
    int index = (round * gridDim.y + blockIdx.y) * 32 + threadIdx.x / 8, unit = unitOf(outs);
    float *to = shared() + (round % 2 * 32 + threadIdx.x / 8) * PITCH;
    for (int k = lane % 8 * unit; k < OUTS && firstOut + k / 32 * 32 < outs; k += 8 * unit) {
      copyUnit(to + k, grad + (Size)index * outs + firstOut + k, index < places && firstOut + k < outs, unit);
    }
    Spot place = placeAt(w, index);
    unit = unitOf(w.channels);
    for (int k = lane % 8 * unit; k < TERMS && firstTerm + k / 32 * 32 < terms; k += 8 * unit) gather(to + OUTS + k, in, w, place, table[k]);
  };

  float sum[2][4][4] = {};
  float2 bias[2] = {};
  bool busy = firstOut + myOut < outs && firstTerm + myTerm < terms;
  ROLLED for (int round = -1; round < rounds; round++) {
    awaitCopies<0>();
    __syncthreads();
    if (round + 1 < rounds) fetch(round + 1);
    commitCopies();
    if (round < 0 || !busy) continue;
    const float *mine = shared() + (round % 2 * 32 + lane % 4 * 2) * PITCH + lane / 4 * 2;
    float part[2][4][4] = {};
    UNROLL for (int step = 0; step < 4; step++) {
      Left a[2];
      Right x[2][4]; // by parity of place, and column
      UNROLL for (int m = 0; m < 2; m++) {
        const float *from = mine + 8 * step * PITCH + 16 * m;
        float2 even = *(const float2 *)(from + myOut), odd = *(const float2 *)(from + PITCH + myOut);
        a[m] = leftOf<EXACT>(even, odd);
        bias[m] = {bias[m].x + (even.x + odd.x), bias[m].y + (even.y + odd.y)};
        UNROLL for (int parity = 0; parity < 2; parity++) {
          float2 v = *(const float2 *)(from + parity * PITCH + OUTS + myTerm);
          x[parity][2 * m] = rightOf<EXACT>(larger(v.x, floor));
          x[parity][2 * m + 1] = rightOf<EXACT>(larger(v.y, floor));
        }
      }
      PASSES(pass) {
        UNROLL for (int i = 0; i < 8; i++) multiply<EXACT>(pass, sum[i / 4][i % 4], part[i / 4][i % 4], a[i / 4], x[0][i % 4], x[1][i % 4]);
      }
    }
    UNROLL for (int i = 0; i < 8; i++) settle<EXACT>(sum[i / 4][i % 4], part[i / 4][i % 4]);
  }

  partial += (Size)blockIdx.y * (terms + 1) * outs;
  UNROLL for (int i = 0; i < 4; i++) {
    int k = firstOut + myOut + i / 2 * 16 + lane / 4 * 2 + i % 2;
    float total = warpSum<4>(i % 2 ? bias[i / 2].y : bias[i / 2].x);
    if (k < outs && firstTerm + myTerm + lane % 4 == 0) partial[(Size)terms * outs + k] = total;
    UNROLL for (int j = 0; j < 8; j++) {
      int term = firstTerm + myTerm + j / 4 * 16 + lane % 4 * 4 + j % 4;
      if (k < outs && term < terms) partial[(Size)k * terms + term] = sum[i / 2][j / 4 * 2 + j % 2][i % 2 * 2 + j / 2 % 2];
    }
  }
}

#define SUM_PLACES(name, exact, blocks)                                                                                             \
  KERNEL(name, BOUNDS(THREADS, blocks), float *partial, const float *in, const float *grad, int rectify, WINDOW_PARAMS, int outs) { \
    sumPlaces<exact>(partial, in, grad, floorOf(rectify), WINDOW, outs);                                                            \
  }

BOTH_PRECISIONS(SUM_PLACES, conv_window_weights, 2)
