// Dense layers with few results and many terms, such as a policy's heads, or any layer of a lone frame.
#include "common.h"

// long_product is c = a b + add + bias, with a warp for each result, whose lanes share its terms.
// c and add have no gaps.
KERNEL(long_product, THREADS, float *c, const float *add, const float *bias, int rows, int cols, int terms, const float *a, int aRow, int aCol,
       const float *b, int bRow, int bCol) {
  int result = (blockIdx.x * THREADS + threadIdx.x) / 32;
  if (result >= rows * cols) return;
  a += result / cols * aRow;
  b += result % cols * bCol;
  float sum = 0;
  ROLLED for (int first = threadIdx.x % 32; first < terms; first += 8 * 32) {
    float x[8], y[8];
    UNROLL for (int i = 0; i < 8; i++) {
      int k = first + 32 * i;
      x[i] = k < terms ? a[k * aCol] : 0;
      y[i] = k < terms ? b[k * bRow] : 0;
    }
    UNROLL for (int i = 0; i < 8; i++) sum += x[i] * y[i];
  }
  sum = warpSum(sum);
  if (threadIdx.x % 32 == 0) c[result] = sum + (add ? add[result] : 0) + (bias ? bias[result % cols] : 0);
}
