// The gradients of the weights of conv_patch.cu's convolutions.
#include "conv_patch.h"

// A plane is 16 channels of a patch of 8 rows: gradients, or inputs with their border.
// PITCH puts the pixels that a warp reads together in different banks.
#define PITCH 20
#define GRADS (64 * PITCH)
#define INPUTS (100 * PITCH)

// addPatch multiplies over a patch's pixels. A step's 8 terms are every other pixel of rows y and y + 4.
template <bool EXACT> INLINE void addPatch(float (&sum)[9][2][4], float2 &bias, const float *grads, const float *inputs, float floor) {
  Left g[3][2] = {}; // of this row and the two before, by step
  ROLLED for (int y = 0; y < 6; y++) {
    Right x[4][2][2]; // by column, channel and half of the patch
    UNROLL for (int i = 0; i < 8; i++) {
      float2 v = *(const float2 *)(inputs + (10 * y + i % 2 * 40 + i / 2) * PITCH);
      x[i / 2][0][i % 2] = rightOf<EXACT>(larger(v.x, floor));
      x[i / 2][1][i % 2] = rightOf<EXACT>(larger(v.y, floor));
    }
    UNROLL for (int step = 0; step < 2; step++) {
      g[2][step] = g[1][step];
      g[1][step] = g[0][step];
      if (y >= 4) continue;
      float2 upper = *(const float2 *)(grads + (8 * y + step) * PITCH), lower = *(const float2 *)(grads + (8 * y + 32 + step) * PITCH);
      bias = {bias.x + (upper.x + lower.x), bias.y + (upper.y + lower.y)};
      g[0][step] = leftOf<EXACT>(upper, lower);
    }
    UNROLL for (int dy = 2; dy >= 0; dy--) {
      if (!within(y - dy, 4)) continue;
      float part[6][4] = {};
      PASSES(pass) {
        UNROLL for (int i = 0; i < 12; i++) {
          int step = i / 6, dx = i / 2 % 3, c = i % 2;
          multiply<EXACT>(pass, sum[3 * dy + dx][c], part[i % 6], g[dy][step], x[step + dx][c][0], x[step + dx][c][1]);
        }
      }
      UNROLL for (int i = 0; i < 6; i++) settle<EXACT>(sum[3 * dy + i / 2][i % 2], part[i]);
    }
  }
}

// sumPatches fills row blockIdx.y of partial, which is [out][tap][in] and then the bias's [out].
//
// A warp has 16 output channels, 16 input channels and all the taps. A block has outTeams by
// inTeams of those in each of its slots, and each slot has patches of its own.
template <bool EXACT>
INLINE void sumPatches(float *partial, const float *in, const float *grad, float floor, int n, int height, int width, int ins, int outs,
                       unsigned inTeams, unsigned outTeams) {
  unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32, teams = inTeams * outTeams, slots = blockDim.x / 32 / teams;
  unsigned inTeam = warp % inTeams, outTeam = warp / inTeams % outTeams, slot = warp / teams, inSlabs = (ins + 15) / 16 / inTeams;
  int firstIn = (blockIdx.x % inSlabs * inTeams + inTeam) * 16, firstOut = (blockIdx.x / inSlabs * outTeams + outTeam) * 16;
  int planes = outTeams * GRADS + inTeams * INPUTS, stage = slots * planes, quad = lane % 4 * 4;
  float *grads = shared() + slot * planes + outTeam * GRADS, *inputs = shared() + (slot + 1) * planes - (inTeam + 1) * INPUTS;
  int patches = n * ((height + 7) / 8) * ((width + 7) / 8), stride = gridDim.y * slots, rounds = (patches - blockIdx.y * slots + stride - 1) / stride;

  auto fetch = [&](int round) {
    Patch p = patchAt(round * stride + blockIdx.y * slots + slot, height, width, 8);
    Size corner = ((Size)p.example * height + p.top) * width + p.left;
    int rows = p.example < n && p.left + (int)lane / 4 < width ? height - p.top : 0;
    const float *from = grad + (corner + lane / 4) * outs + firstOut + quad;
    float *to = grads + round % 2 * stage + lane / 4 * PITCH + quad;
    ROLLED for (int y = inTeam; y < 8; y += inTeams) copyAsync(to + 8 * y * PITCH, from + y * width * outs, y < rows && firstOut + quad < outs);
    rows = p.example < n && firstIn + quad < ins ? height : 0;
    from = in + corner * ins + firstIn + quad;
    to = inputs + round % 2 * stage + quad;
    ROLLED for (unsigned pixel = 8 * outTeam + lane / 4; pixel < 100; pixel += 8 * outTeams) {
      int y = pixel / 10 - 1, x = pixel % 10 - 1;
      copyAsync(to + pixel * PITCH, from + (y * width + x) * ins, within(p.top + y, rows) && within(p.left + x, width));
    }
  };

  float sum[9][2][4] = {};
  float2 bias = {};
  ROLLED for (int round = -1; round < rounds; round++) {
    awaitCopies<0>();
    __syncthreads();
    if (round + 1 < rounds) fetch(round + 1);
    commitCopies();
    int mine = round % 2 * stage + lane % 4 * 2 * PITCH + lane / 4 * 2;
    if (round >= 0) addPatch<EXACT>(sum, bias, grads + mine, inputs + mine, floor);
  }

  // A lane's results are 18 quads of input channels, and then its biases. A team's warps share the adding of them.
  float4 *room = (float4 *)shared() + lane;
  __syncthreads();
  UNROLL for (int i = 0; i < 18; i++) {
    auto &s = sum[i / 2];
    room[(warp * 19 + i) * 32] = {s[0][i % 2 * 2], s[1][i % 2 * 2], s[0][i % 2 * 2 + 1], s[1][i % 2 * 2 + 1]};
  }
  room[(warp * 19 + 18) * 32] = {warpSum<4>(bias.x), warpSum<4>(bias.y)};
  __syncthreads();
  partial += (Size)blockIdx.y * (9 * ins + 1) * outs;
  int channel = firstOut + lane / 4 * 2;
  ROLLED for (int i = slot; i < 19 && channel < outs; i += slots) {
    float4 total = {};
    ROLLED for (int other = warp % teams; other < slots * teams; other += teams) total = plus(total, room[(other * 19 + i) * 32]);
    if (i < 18 && firstIn + quad < ins) *(float4 *)(partial + ((channel + i % 2) * 9 + i / 2) * ins + firstIn + quad) = total;
    if (i == 18 && firstIn + quad == 0) *(float2 *)(partial + 9 * ins * outs + channel) = {total.x, total.y};
  }
}

#define SUM_PATCHES(name, exact, threads)                                                                                                \
  KERNEL(name, BOUNDS(threads, 1), float *partial, const float *in, const float *grad, int rectify, int n, int height, int width,        \
         int ins, int outs, int inTeams, int outTeams) {                                                                                 \
    sumPatches<exact>(partial, in, grad, floorOf(rectify), n, height, width, ins, outs, inTeams, outTeams);                              \
  }

SUM_PATCHES(conv_weights, true, 256)
SUM_PATCHES(conv_weights_tf32, false, 512)
