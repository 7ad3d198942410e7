// cuBLAS's calls, with the checks of its documentation.
#include <vector>

#include "blas.h"

namespace {

struct Handle {
  CUstream stream;
  bool workspace;
};

struct Operand {
  const float *data;
  int transposed, rows, cols, leading; // of op(data)
  long long step;

  float at(int batch, int i, int j) const { return data[batch * step + (transposed ? j + (size_t)i * leading : i + (size_t)j * leading)]; }

  int run() const { return transposed ? cols : rows; }
  size_t span(int batches) const { return (batches - 1) * step + (size_t)((transposed ? rows : cols) - 1) * leading + run(); }

  bool valid(int batches) const {
    return (transposed == 0 || transposed == 1) && leading >= max(1, run()) && step != 0 && onDevice(data, 4 * span(batches));
  }

  bool apart(const Operand &other, int batches) const { return data + span(batches) <= other.data || other.data + other.span(batches) <= data; }
};

} // namespace

API cublasCreate_v2(Handle **handle) {
  size_t free, total;
  NEED(cuMemGetInfo(&free, &total) == CUDA_SUCCESS, NOT_INITIALIZED); // which fails without a context
  NEED(roomFor(64), ALLOC_FAILED);
  return *handle = new Handle(), 0;
}

API cublasSetStream_v2(Handle *handle, CUstream stream) { return *handle = {stream, false}, 0; }

API cublasSetWorkspace_v2(Handle *handle, void *room, size_t bytes) {
  NEED(onDevice(room, bytes) && (size_t)room % 256 == 0, INVALID_VALUE);
  return handle->workspace = true, 0;
}

API cublasSetMathMode(Handle *, int mode) {
  NEED(mode == 0 || mode == 3, INVALID_VALUE);
  return 0;
}

API cublasSgemmStridedBatched(Handle *handle, int ta, int tb, int m, int n, int k, const float *alpha, const float *aData, int lda,
                              long long aStep, const float *bData, int ldb, long long bStep, const float *beta, float *cData, int ldc,
                              long long cStep, int batches) {
  Operand a = {aData, ta, m, k, lda, aStep}, b = {bData, tb, k, n, ldb, bStep}, c = {cData, 0, m, n, ldc, cStep};
  NEED(handle->workspace && roomFor(16), ALLOC_FAILED); // it loads a kernel when that is first called
  NEED(m > 0 && n > 0 && k > 0 && batches > 0 && a.valid(batches) && b.valid(batches) && c.valid(batches), INVALID_VALUE);
  NEED(c.apart(a, batches) && c.apart(b, batches) && (batches == 1 || (size_t)cStep >= c.span(1)), INVALID_VALUE);
  CUresult sent = enqueue(handle->stream, [=, alpha = *alpha, beta = *beta]() __attribute__((no_sanitize("address", "alignment"), optimize("O3"))) {
    std::vector<float> room((size_t)m * k + m); // valid has checked every address
    float *packed = room.data(), *sum = packed + (size_t)m * k;
    for (int batch = 0; batch < batches; batch++) {
      for (size_t i = 0; i < (size_t)m * k; i++) packed[i] = a.at(batch, i % m, i / m);
      for (int j = 0; j < n; j++) {
        memset(sum, 0, 4 * m);
        for (int t = 0; t < k; t++) {
          float by = b.at(batch, t, j);
          for (int i = 0; i < m; i++) sum[i] += packed[(size_t)t * m + i] * by;
        }
        float *out = cData + batch * cStep + (size_t)j * ldc;
        for (int i = 0; i < m; i++) out[i] = alpha * sum[i] + (beta == 0 ? 0 : beta * out[i]);
      }
    }
  });
  return sent ? EXECUTION_FAILED : 0;
}
