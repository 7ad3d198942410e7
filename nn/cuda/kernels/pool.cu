// Pools, means and batch norms, of maps stored as [example][y][x][channel].
#include "common.h"

// Spot is four channels of one pixel.
struct Spot {
  int example, y, x, c;
};

INLINE Spot spotAt(unsigned i, unsigned height, unsigned width, int channels) {
  unsigned quads = (channels + 3) / 4, pixel = i / quads, row = pixel / width;
  return {int(row / height), int(row % height), int(pixel % width), int(i % quads * 4)};
}

// Pool has at most 3 rows and columns, and so many places down and across a map.
struct Pool {
  int height, width, channels, down, across, rows, cols, strideY, strideX, before;
};

INLINE void takeLarger(float &best, unsigned &taps, int lane, float v, unsigned tap) {
  if (v > best || v != v) best = v, taps = (taps & ~(255u << 8 * lane)) | tap << 8 * lane;
}

// maximum takes the first of the largest in each window. which gets its tap, 3 dy + dx, in a byte for each channel.
INLINE void maximum(float *out, unsigned *which, const float *in, int count, Pool p) {
  EACH(i, count);
  Spot s = spotAt(i, p.down, p.across, p.channels);
  float lowest = __int_as_float(0xff800000);
  float4 best = {lowest, lowest, lowest, lowest}, v[9];
  UNROLL for (int tap = 0; tap < 9; tap++) {
    int y = p.strideY * s.y + tap / 3 - p.before, x = p.strideX * s.x + tap % 3 - p.before;
    bool real = tap / 3 < p.rows && tap % 3 < p.cols && y >= 0 && y < p.height && x >= 0 && x < p.width;
    v[tap] = real ? loadQuad(in + (((Size)s.example * p.height + y) * p.width + x) * p.channels, s.c, p.channels) : best;
  }
  unsigned taps = 0x04040404 * p.before;
  UNROLL for (int tap = 0; tap < 9; tap++) {
    takeLarger(best.x, taps, 0, v[tap].x, tap);
    takeLarger(best.y, taps, 1, v[tap].y, tap);
    takeLarger(best.z, taps, 2, v[tap].z, tap);
    takeLarger(best.w, taps, 3, v[tap].w, tap);
  }
  storeQuad(out + (Size)((unsigned)i / ((p.channels + 3) / 4)) * p.channels, s.c, p.channels, best);
  if (which) which[i] = taps;
}

// maximumBack gathers for each pixel the gradients of the windows that chose it. It lies under at most MOST each way.
template <int MOST> INLINE void maximumBack(float *out, const unsigned *which, const float *grad, int count, Pool p) {
  EACH(i, count);
  Spot s = spotAt(i, p.height, p.width, p.channels);
  float4 sum = {};
  UNROLL for (int k = 0; k < MOST * MOST; k++) {
    int y = (s.y + p.before) / p.strideY - k / MOST, dy = s.y + p.before - y * p.strideY;
    int x = (s.x + p.before) / p.strideX - k % MOST, dx = s.x + p.before - x * p.strideX;
    bool real = y >= 0 && y < p.down && dy < p.rows && x >= 0 && x < p.across && dx < p.cols;
    Size pixel = ((Size)s.example * p.down + y) * p.across + x;
    unsigned tap = 3 * dy + dx, taps = real ? which[pixel * ((p.channels + 3) / 4) + s.c / 4] : 0;
    float4 g = real ? loadQuad(grad + pixel * p.channels, s.c, p.channels) : float4{};
    if ((taps & 255) == tap) sum.x += g.x;
    if ((taps >> 8 & 255) == tap) sum.y += g.y;
    if ((taps >> 16 & 255) == tap) sum.z += g.z;
    if (taps >> 24 == tap) sum.w += g.w;
  }
  storeQuad(out + (((Size)s.example * p.height + s.y) * p.width + s.x) * p.channels, s.c, p.channels, sum);
}

#define MAP_PARAMS int count, int height, int width, int channels, int down, int across

// pool is 3x3, with stride 2 and padding 1. small_pool has no padding.
KERNEL(pool, THREADS, float *out, unsigned *which, const float *in, MAP_PARAMS) {
  maximum(out, which, in, count, {height, width, channels, down, across, 3, 3, 2, 2, 1});
}

KERNEL(pool_back, THREADS, float *out, const unsigned *which, const float *grad, MAP_PARAMS) {
  maximumBack<2>(out, which, grad, count, {height, width, channels, down, across, 3, 3, 2, 2, 1});
}

KERNEL(small_pool, THREADS, float *out, unsigned *which, const float *in, MAP_PARAMS, int rows, int cols, int strideY, int strideX) {
  maximum(out, which, in, count, {height, width, channels, down, across, rows, cols, strideY, strideX, 0});
}

KERNEL(small_pool_back, THREADS, float *out, const unsigned *which, const float *grad, MAP_PARAMS, int rows, int cols, int strideY, int strideX) {
  maximumBack<3>(out, which, grad, count, {height, width, channels, down, across, rows, cols, strideY, strideX, 0});
}

// columnSum adds a value from each warp of a block, for each lane. Only the first warp gets the total.
INLINE float columnSum(float *room, float value) {
  room[threadIdx.x] = value;
  __syncthreads();
  for (int t = threadIdx.x + 32; threadIdx.x < 32 && t < THREADS; t += 32) value += room[t];
  return value;
}

// average gives a block 32 channels of example blockIdx.y.
KERNEL(average, THREADS, float *out, const float *in, int area, int channels) {
  int c = blockIdx.x * 32 + threadIdx.x % 32;
  float sum = 0;
  for (int pixel = threadIdx.x / 32; c < channels && pixel < area; pixel += THREADS / 32) sum += in[((Size)blockIdx.y * area + pixel) * channels + c];
  sum = columnSum(shared(), sum);
  if (threadIdx.x < 32 && c < channels) out[(Size)blockIdx.y * channels + c] = sum / area;
}

KERNEL(average_back, THREADS, float *out, const float *grad, int area, int channels) {
  EACH(i, area * channels);
  out[(Size)blockIdx.y * area * channels + i] = grad[(Size)blockIdx.y * channels + (int)i % channels] / area;
}

// batch_norm is out = (in - mean) weight / deviation + bias. Without a mean and a bias, it is the gradient.
KERNEL(batch_norm, THREADS, float *out, const float *in, int count, int channels, const float *weight, const float *bias, const float *mean,
       const float *variance, float epsilon) {
  EACH(i, count);
  unsigned quads = (channels + 3) / 4, c = (unsigned)i % quads * 4;
  Size at = (Size)((unsigned)i / quads) * channels;
  float4 x = loadQuad(in + at, c, channels), w = loadQuad(weight, c, channels), v = loadQuad(variance, c, channels);
  float4 m = mean ? loadQuad(mean, c, channels) : float4{}, b = bias ? loadQuad(bias, c, channels) : float4{};
  auto norm = [=](float x, float m, float w, float v, float b) { return (x - m) * (w * rsqrtf(v + epsilon)) + b; };
  storeQuad(out + at, c, channels, {norm(x.x, m.x, w.x, v.x, b.x), norm(x.y, m.y, w.y, v.y, b.y), norm(x.z, m.z, w.z, v.z, b.z), norm(x.w, m.w, w.w, v.w, b.w)});
}

// batch_norm_weights fills row blockIdx.y of partial with the gradients of the weight and then the bias, for 32 channels.
KERNEL(batch_norm_weights, THREADS, float *partial, const float *in, const float *grad, Size pixels, int channels, const float *mean,
       const float *variance, float epsilon) {
  int c = blockIdx.x * 32 + threadIdx.x % 32;
  float weight = 0, bias = 0;
  for (Size pixel = (blockIdx.y * THREADS + threadIdx.x) / 32; c < channels && pixel < pixels; pixel += gridDim.y * THREADS / 32) {
    weight += grad[pixel * channels + c] * (in[pixel * channels + c] - mean[c]);
    bias += grad[pixel * channels + c];
  }
  weight = columnSum(shared(), weight);
  bias = columnSum(shared() + THREADS, bias);
  if (threadIdx.x >= 32 || c >= channels) return;
  partial[(Size)2 * blockIdx.y * channels + c] = weight * rsqrtf(variance[c] + epsilon);
  partial[(Size)(2 * blockIdx.y + 1) * channels + c] = bias;
}
