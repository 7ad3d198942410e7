// Convolutions' weights, from PyTorch's order [out][in][tap] to the kernels', and their gradients back.
#include "conv.h"

// Pack is packing in convpack.go.
struct Pack {
  Size from, to, fragments, steps, back, ins, outs, rows, cols, strideY, strideX;
};

// weightAt is the factor of a term in a result, as conv_window.cu numbers them. Going back, the
// input and output channels change places, and each result takes every stride-th tap, last first.
INLINE float weightAt(const Pack &p, const float *weights, unsigned result, unsigned term) {
  unsigned ins = p.ins, outs = p.outs, rows = p.rows, cols = p.cols, strideY = p.strideY, strideX = p.strideX;
  if (!p.back) return result < outs && term < rows * cols * ins ? weights[((Size)result * ins + term % ins) * rows * cols + term / ins] : 0;
  unsigned padded = (ins + 1) / 2 * 2, c = result % padded, pixel = result / padded, tap = term / outs;
  unsigned down = (rows + strideY - 1) / strideY, across = (cols + strideX - 1) / strideX;
  unsigned y = (down - 1 - tap / across) * strideY + pixel / strideX, x = (across - 1 - tap % across) * strideX + pixel % strideX;
  bool real = c < ins && pixel < strideY * strideX && tap < down * across && y < rows && x < cols;
  return real ? weights[(((Size)(term % outs) * ins + c) * rows + y) * cols + x] : 0;
}

// conv_pack makes pack blockIdx.y, whose fragments are [16 results][8 terms]. A warp makes one at a time.
KERNEL(conv_pack, THREADS, float *packed, const float *weights, const Pack *packs) {
  Pack p = packs[blockIdx.y];
  unsigned lane = threadIdx.x % 32, steps = p.steps;
  weights += p.from;
  ROLLED for (unsigned i = (blockIdx.x * THREADS + threadIdx.x) / 32; i < p.fragments; i += gridDim.x * THREADS / 32) {
    unsigned result = i / steps * 16 + lane / 4 * 2, term = i % steps * 8 + lane % 4 * 2;
    Left a = leftOf<false>({weightAt(p, weights, result, term), weightAt(p, weights, result + 1, term)},
                           {weightAt(p, weights, result, term + 1), weightAt(p, weights, result + 1, term + 1)});
    float *to = packed + p.to + (Size)i * 2 * FRAGMENT + 4 * lane;
    *(uint4 *)to = {a.high[0], a.high[1], a.high[2], a.high[3]};
    *(uint4 *)(to + FRAGMENT) = {a.rest[0], a.rest[1], a.rest[2], a.rest[3]};
  }
}

// conv_sum adds the rows of partial, each [out][tap][in] and then [out], to the gradients of a weight and a bias.
// A block has 32 columns, and each of its warps a share of the rows.
KERNEL(conv_sum, 1024, float *weight, float *bias, const float *__restrict__ partial, int rows, int ins, int outs, int taps) {
  unsigned terms = taps * ins, cols = (terms + 1) * outs, col = blockIdx.x * 32 + threadIdx.x % 32, warps = blockDim.x / 32;
  float sum = 0, *room = shared();
  ROLLED for (int first = threadIdx.x / 32; col < cols && first < rows; first += 8 * warps) {
    float parts[8];
    UNROLL for (int i = 0; i < 8; i++) parts[i] = first + i * warps < rows ? partial[(Size)(first + i * warps) * cols + col] : 0;
    UNROLL for (int i = 0; i < 8; i++) sum += parts[i];
  }
  room[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x >= 32 || col >= cols) return;
  for (int t = threadIdx.x + 32; t < blockDim.x; t += 32) sum += room[t];
  if (col < terms * outs) weight[(col / terms * ins + col % ins) * taps + col % terms / ins] += sum;
  else if (bias) bias[col - terms * outs] += sum;
}
