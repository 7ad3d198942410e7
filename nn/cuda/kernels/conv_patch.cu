// 3x3 convolutions of stride 1, and their input gradients, for channels in multiples of 8.
#include "conv_patch.h"

// A staged row of a patch has 10 pixels of 8 channels.
#define LINE 80

// addTaps adds 8 input channels to a patch. Each input pixel is rounded once for three rows of taps.
template <int TILES, int ROWS, bool EXACT>
INLINE void addTaps(float (&sum)[ROWS][TILES][4], const float *weights, const float *pixels, float floor) {
  constexpr int WORDS = FRAGMENT * (1 + EXACT);
  ROLLED for (int dx = 0; dx < 3; dx++, weights += TILES * WORDS, pixels += 8) {
    Left w[TILES][3];
    UNROLL for (int i = 0; i < 3 * TILES; i++) w[i % TILES][i / TILES] = loadFragment<EXACT>(weights + (i / TILES * 3 * TILES + i % TILES) * WORDS);
    float part[ROWS][TILES][4] = {};
    UNROLL for (int y = 0; y < ROWS + 2; y++) {
      float2 v = *(const float2 *)(pixels + y * LINE);
      Right even = rightOf<EXACT>(larger(v.x, floor)), odd = rightOf<EXACT>(larger(v.y, floor));
      PASSES(pass) {
        UNROLL for (int i = 3 * TILES - 1; i >= 0; i--) {
          int dy = i / TILES, m = i % TILES;
          if (within(y - dy, ROWS)) multiply<EXACT>(pass, sum[y - dy][m], part[y - dy][m], w[m][dy], even, odd);
        }
      }
      UNROLL for (int m = 0; m < TILES; m++) {
        if (y >= 2) settle<EXACT>(sum[y - 2][m], part[y - 2][m]);
      }
    }
  }
}

// convolve gives a warp a patch of ROWS rows, and TILES times 16 output channels. So many teams of warps, each
// with other channels, share a block's patches. While 8 input channels are multiplied, the next 8 arrive.
template <int TILES, int ROWS, bool EXACT> INLINE void convolve(const Conv &c, unsigned teams) {
  int n = c.n, height = c.height, width = c.width, ins = c.ins;
  constexpr int WORDS = FRAGMENT * (1 + EXACT), TEAM = 9 * TILES * WORDS, PATCH = (ROWS + 2) * LINE;
  unsigned lane = threadIdx.x % 32, team = threadIdx.x / 32 % teams, slot = threadIdx.x / 32 / teams, slots = blockDim.x / 32 / teams;
  unsigned slabs = (c.outs + 16 * TILES - 1) / (16 * TILES) / teams, tile = (blockIdx.x % slabs * teams + team) * TILES;
  Patch p = patchAt(blockIdx.x / slabs * slots + slot, height, width, ROWS);
  int chunks = ins / 8, stage = teams * TEAM + slots * PATCH;
  float *myWeights = shared() + team * TEAM + 4 * lane, *myPixels = shared() + teams * TEAM + slot * PATCH;

  int column = p.left - 1 + lane / 2, rows = p.example < n && within(column, width) ? height : 0;
  const float *in = c.in + (((Size)p.example * height + p.top - 1 + team) * width + column) * ins + lane % 2 * 4;
  const float *weights = c.weights + ((Size)tile * 9 + slot) * chunks * 2 * FRAGMENT + 4 * lane;
  auto fetch = [&](int chunk) {
    const float *from = in + 8 * chunk;
    float *to = myPixels + chunk % 2 * stage + 4 * lane;
    if (lane < LINE / 4) {
      for (int y = team; y < ROWS + 2; y += teams, from += (int)teams * width * ins) copyAhead(to + y * LINE, from, within(p.top - 1 + y, rows));
    }
    from = weights + chunk * 2 * FRAGMENT;
    to = myWeights + chunk % 2 * stage;
    ROLLED for (int tap = slot; tap < 9; tap += slots, from += slots * chunks * 2 * FRAGMENT) {
      UNROLL for (int m = 0; m < TILES; m++) copyFragment<EXACT>(to + (tap * TILES + m) * WORDS, from + m * 9 * chunks * 2 * FRAGMENT);
    }
  };

  float sum[ROWS][TILES][4] = {};
  ROLLED for (int chunk = -2; chunk < chunks; chunk++) {
    if (chunk >= 0) {
      awaitCopies<1>();
      __syncthreads();
      if (p.example < n) addTaps<TILES, ROWS, EXACT>(sum, myWeights + chunk % 2 * stage, myPixels + chunk % 2 * stage + 2 * lane, c.floor);
    }
    if (chunk + 2 < chunks) {
      if (chunk >= 0) __syncthreads();
      fetch(chunk + 2);
    }
    commitCopies();
    if (chunk == chunks - 3) expect<ROWS>(c, p, 16 * tile, 16 * TILES);
  }

  finish<TILES, ROWS>(c, sum, p, 16 * tile);
}

#define CONVOLVE(name, exact, tiles, rows, blocks) \
  KERNEL(name, BOUNDS(128, blocks), CONV_PARAMS, int teams) { convolve<tiles, rows, exact>(CONV, teams); }

// A name gives a warp's channels and rows.
BOTH_PRECISIONS(CONVOLVE, conv_16x4, 1, 4, 4)
BOTH_PRECISIONS(CONVOLVE, conv_16x8, 1, 8, 4)
CONVOLVE(conv_16x16, true, 1, 16, 2)
CONVOLVE(conv_16x16_tf32, false, 1, 16, 3)
CONVOLVE(conv_32x8, true, 2, 8, 2)
CONVOLVE(conv_32x8_tf32, false, 2, 8, 3)
CONVOLVE(conv_32x16_tf32, false, 2, 16, 2)
