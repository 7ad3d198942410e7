// Sums and products of vectors and matrices.
#include "common.h"

// combine is out = a x + b y + c row, where row repeats every width values.
KERNEL(combine, THREADS, float *out, Size count, float a, const float *x, float b, const float *y, float c, const float *row, int width) {
  EACH(i, count);
  out[i] = (x ? a * x[i] : 0) + (y ? b * y[i] : 0) + (row ? c * row[i % width] : 0);
}

// gated is out = gate(x, by) + skip.
KERNEL(gated, THREADS, float *out, Size count, const float *x, const float *by, const float *skip) {
  EACH(i, count);
  out[i] = gate(x[i], by[i]) + (skip ? skip[i] : 0);
}

// sum_rows adds the rows of in to out. A block has 32 columns.
KERNEL(sum_rows, THREADS, float *out, const float *in, int rows, int cols) {
  int col = blockIdx.x * 32 + threadIdx.x % 32;
  float sum = 0, *room = shared();
  for (int row = threadIdx.x / 32; col < cols && row < rows; row += THREADS / 32) sum += in[(Size)row * cols + col];
  room[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x >= 32 || col >= cols) return;
  for (int t = threadIdx.x + 32; t < THREADS; t += 32) sum += room[t];
  out[col] += sum;
}

// A block of product multiplies SIDE rows by SIDE columns, DEPTH terms at a time.
#define SIDE 64
#define DEPTH 16
#define PITCH (SIDE + 4)

// stageTerms copies a part of m as [term][line], reading along whichever is contiguous.
INLINE void stageTerms(float *to, const float *m, int lines, Size lineStride, int terms, Size termStride) {
  UNROLL for (int pass = 0; pass < SIDE * DEPTH / THREADS; pass++) {
    int i = pass * THREADS + threadIdx.x;
    int line = termStride == 1 ? i / DEPTH : i % SIDE, term = termStride == 1 ? i % DEPTH : i / SIDE;
    to[term * PITCH + line] = line < lines && term < terms ? m[line * lineStride + term * termStride] : 0;
  }
}

// product is c = alpha a b + beta add + bias, for matrix blockIdx.z of a batch.
// c and add have the same strides, and contiguous rows.
KERNEL(product, THREADS, int rows, int cols, int terms, float alpha, float beta, const float *add, const float *bias, float *c, Size cRow,
       Size cStep, const float *a, Size aRow, Size aCol, Size aStep, const float *b, Size bRow, Size bCol, Size bStep) {
  int across = (cols + SIDE - 1) / SIDE, top = blockIdx.x / across * SIDE, left = blockIdx.x % across * SIDE;
  int row = threadIdx.x / 16 * 4, col = threadIdx.x % 16 * 4;
  bool busy = top + row < rows && left + col < cols;
  float *as = shared(), *bs = as + DEPTH * PITCH, sum[4][4] = {};
  a += blockIdx.z * aStep + top * aRow;
  b += blockIdx.z * bStep + left * bCol;
  for (int first = 0; first < terms; first += DEPTH) {
    stageTerms(as, a + first * aCol, rows - top, aRow, terms - first, aCol);
    stageTerms(bs, b + first * bRow, cols - left, bCol, terms - first, bRow);
    __syncthreads();
    if (busy) {
      UNROLL for (int k = 0; k < DEPTH; k++) {
        float4 u = *(const float4 *)(as + k * PITCH + row), v = *(const float4 *)(bs + k * PITCH + col);
        float x[4] = {u.x, u.y, u.z, u.w}, y[4] = {v.x, v.y, v.z, v.w};
        UNROLL for (int i = 0; i < 16; i++) sum[i / 4][i % 4] += x[i / 4] * y[i % 4];
      }
    }
    __syncthreads();
  }
  UNROLL for (int i = 0; i < 16; i++) {
    int y = top + row + i / 4, x = left + col + i % 4;
    Size at = blockIdx.z * cStep + y * cRow + x;
    if (y < rows && x < cols) c[at] = alpha * sum[i / 4][i % 4] + (add ? beta * add[at] : 0) + (bias ? bias[x] : 0);
  }
}
