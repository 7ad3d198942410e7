// cuBLASLt's calls, for products of bfloat16. It has algorithms only for operands that lie on 16 bytes, as the quick ones need.
#include "blas.h"

namespace {

enum { R_32F = 0, R_16F = 2, R_16BF = 14, BIAS = 4, GELU = 32, CHOSEN = 0x10ade };

struct Product {
  int transposed = 0, epilogue = 1;
  const void *bias = nullptr;
};

struct Layout {
  int type;
  size_t rows, cols, leading;

  size_t size() const { return type == R_32F ? 4 : 2; }
  bool holds(const void *p) const { return (size_t)p % 16 == 0 && onDevice(p, size() * ((cols - 1) * leading + rows)); }
  float read(const void *p, size_t i) const {
    if (type == R_32F) return ((const float *)p)[i];
    unsigned word = ((const unsigned short *)p)[i];
    return type == R_16F ? widenF16(word).x : __uint_as_float(word << 16);
  }
};

bool suits(const Product *p, const Layout *a, const Layout *b, const Layout *c) {
  for (const Layout *l : {a, b, c})
    if (l->leading * l->size() % 16 || l->rows * l->size() % 16) return false;
  return a->type != R_32F && b->type == a->type && (c->type == R_32F || c->type == a->type) && (p->transposed ? a->cols : a->rows) == c->rows && (p->transposed ? a->rows : a->cols) == b->rows && b->cols == c->cols;
}

} // namespace

API cublasLtCreate(int **handle) { return *handle = new int, 0; }
API cublasLtMatmulPreferenceCreate(int **wishes) { return *wishes = new int, 0; }
API cublasLtMatmulPreferenceDestroy(int *wishes) { return delete wishes, 0; }
API cublasLtMatmulDescDestroy(Product *product) { return delete product, 0; }
API cublasLtMatrixLayoutDestroy(Layout *layout) { return delete layout, 0; }

API cublasLtMatmulDescCreate(Product **product, int compute, int scale) {
  NEED(compute == 68 && scale == R_32F, INVALID_VALUE);
  return *product = new Product, 0;
}

API cublasLtMatrixLayoutCreate(Layout **layout, int type, size_t rows, size_t cols, size_t leading) {
  NEED((type == R_32F || type == R_16F || type == R_16BF) && rows > 0 && cols > 0 && leading >= rows, INVALID_VALUE);
  return *layout = new Layout{type, rows, cols, leading}, 0;
}

API cublasLtMatmulDescSetAttribute(Product *product, int attribute, const void *value, size_t bytes) {
  NEED(((attribute == 3 || attribute == 7) && bytes == 4) || (attribute == 8 && bytes == 8), INVALID_VALUE);
  memcpy(attribute == 3 ? (void *)&product->transposed : attribute == 7 ? (void *)&product->epilogue : (void *)&product->bias, value, bytes);
  return 0;
}

API cublasLtMatmulPreferenceSetAttribute(int *, int attribute, const void *, size_t bytes) {
  NEED(bytes == (attribute == 1 ? 8 : 4), INVALID_VALUE);
  return 0;
}

API cublasLtMatmulAlgoGetHeuristic(int *, Product *p, Layout *a, Layout *b, Layout *c, Layout *, int *, int wanted, size_t *choice, int *found) {
  NEED(wanted == 1 && suits(p, a, b, c), INVALID_VALUE);
  return *choice = CHOSEN, *found = 1, 0;
}

API cublasLtMatmul(int *, Product *product, const float *alpha, const void *aData, Layout *aLayout, const void *bData, Layout *bLayout, const float *beta,
                   const void *before, Layout *, void *cData, Layout *cLayout, const size_t *choice, void *room, size_t bytes, CUstream stream) {
  Product p = *product;
  Layout a = *aLayout, b = *bLayout, c = *cLayout;
  NEED(*choice == CHOSEN && suits(&p, &a, &b, &c) && before == cData && a.holds(aData) && b.holds(bData) && c.holds(cData), INVALID_VALUE);
  NEED(onDevice(room, bytes) && (size_t)room % 256 == 0 && (!(p.epilogue & BIAS) || onDevice(p.bias, c.size() * c.rows)), INVALID_VALUE);
  CUresult sent = enqueue(stream, [=, alpha = *alpha, beta = *beta] {
    for (size_t j = 0; j < c.cols; j++) {
      for (size_t i = 0; i < c.rows; i++) {
        float x = 0;
        for (size_t k = 0; k < b.rows; k++) x += a.read(aData, p.transposed ? i * a.leading + k : k * a.leading + i) * b.read(bData, j * b.leading + k);
        size_t at = j * c.leading + i;
        x = alpha * x + (beta == 0 ? 0 : beta * c.read(cData, at)) + (p.epilogue & BIAS ? c.read(p.bias, i) : 0);
        if (p.epilogue & GELU) x *= 0.5f * (1 + tanhf(0.79788456f * (x + 0.044715f * x * x * x)));
        if (c.type == R_32F) ((float *)cData)[at] = x;
        else ((unsigned short *)cData)[at] = c.type == R_16F ? packF16(x, 0) : packBF16(x, 0);
      }
    }
  });
  return sent ? EXECUTION_FAILED : 0;
}
