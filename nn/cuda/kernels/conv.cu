// 3x3 convolutions of maps stored as [example][y][x][channel].
#include "common.h"

// A thread computes RUN pixels of a row. A block stages CHUNK input channels at a time.
#define RUN 8
#define CHUNK 8

// Tile is the part of the maps that a block works on.
struct Tile {
  int n, height, width;   // of all the maps
  int frames, rows, cols; // cols is a multiple of RUN
  int frame, top, left;
};

INLINE Tile tileAt(int index, int n, int height, int width, int frames, int rows, int cols) {
  int across = (width + cols - 1) / cols, down = (height + rows - 1) / rows;
  return {n, height, width, frames, rows, cols, index / across / down * frames, index / across % down * rows, index % across * cols};
}

// pixelAt numbers a pixel of the tile among those of all the maps, or is -1 outside them.
INLINE int pixelAt(const Tile &t, int f, int y, int x) {
  f += t.frame, y += t.top, x += t.left;
  return f < t.n && y >= 0 && y < t.height && x >= 0 && x < t.width ? (f * t.height + y) * t.width + x : -1;
}

// A plane holds one channel of a tile, with a border. Its pitch is an odd number
// of float4s, so that threads on different rows use different banks.
INLINE int pitchOf(const Tile &t) { return t.cols + 4; }
INLINE int planeOf(const Tile &t) { return t.frames * (t.rows + 2) * pitchOf(t); }

INLINE void spread(float *to, int plane, float4 v) { to[0] = v.x, to[plane] = v.y, to[2 * plane] = v.z, to[3 * plane] = v.w; }

// stagePlanes copies count channels, rounded up to a multiple of 4, from first on.
INLINE void stagePlanes(float *planes, const Tile &t, const float *in, int channels, int first, int count, bool rectify) {
  Divisor wide = divisor(t.cols + 2), tall = divisor(t.rows + 2);
  for (int i = threadIdx.x; i < t.frames * tall.by * wide.by; i += blockDim.x) {
    int f = i, x = peel(f, wide), y = peel(f, tall), pixel = pixelAt(t, f, y - 1, x - 1);
    float *to = planes + (f * tall.by + y) * pitchOf(t) + x;
    for (int c = 0; c < count; c += 4) {
      float4 v = pixel < 0 ? float4{} : loadQuad(in + (Size)pixel * channels, first + c, channels);
      spread(to + c * planeOf(t), planeOf(t), rectify ? gate(v, v) : v);
    }
  }
}

// stageWeights copies columns from first on, out of rows that are padded to a multiple of 4.
INLINE void stageWeights(float *to, const float *weights, int rows, int outs, int first, int slab) {
  Divisor quads = divisor(slab / 4);
  int padded = (outs + 3) / 4 * 4;
  for (int i = threadIdx.x; i < rows * quads.by; i += blockDim.x) {
    int row = i, k = first + 4 * peel(row, quads);
    ((float4 *)to)[i] = k < padded ? *(const float4 *)(weights + row * padded + k) : float4{};
  }
}

INLINE void addScaled(float4 &sum, float x, float4 w) { sum.x += x * w.x, sum.y += x * w.y, sum.z += x * w.z, sum.w += x * w.w; }

INLINE void loadLine(float (&x)[RUN + 2], const float *line) {
  float4 a = *(const float4 *)line, b = *(const float4 *)(line + 4);
  float2 end = *(const float2 *)(line + 8);
  x[0] = a.x, x[1] = a.y, x[2] = a.z, x[3] = a.w, x[4] = b.x, x[5] = b.y, x[6] = b.z, x[7] = b.w, x[8] = end.x, x[9] = end.y;
}

// accumulate adds count channels to a thread's sums: nine loads for 192 multiply-adds.
template <int QUADS>
INLINE void accumulate(float4 (&sum)[RUN][QUADS], const float *pixels, int pitch, int plane, const float4 *weights, int groups, int count) {
  ROLLED for (int c = 0; c < count; c++, pixels += plane) {
    UNROLL for (int dy = 0; dy < 3; dy++) {
      float x[RUN + 2];
      loadLine(x, pixels + dy * pitch);
      UNROLL for (int dx = 0; dx < 3; dx++) {
        UNROLL for (int q = 0; q < QUADS; q++, weights += groups) {
          float4 w = *weights;
          UNROLL for (int p = 0; p < RUN; p++) addScaled(sum[p][q], x[p + dx], w);
        }
      }
    }
  }
}

// accumulateTF32 is accumulate on tensor cores, for a warp of 8 runs by 4 groups,
// whose weights start at the first of those. Rows g and g+8 of A are neighbouring
// pixels of run g. The columns of two Bs alternate, so that C falls into quads.
template <int QUADS>
INLINE void accumulateTF32(float4 (&sum)[RUN][QUADS], const float *pixels, int pitch, int plane, const float *weights, int groups, int count) {
  int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4, slab = groups * QUADS * 4;
  ROLLED for (int dy = 0; dy < 3; dy++) {
    unsigned a[2][RUN + 2];
    UNROLL for (int half = 0; half < 2; half++) {
      float x[RUN + 2] = {};
      if (t + 4 * half < count) loadLine(x, pixels + (t + 4 * half) * plane + dy * pitch);
      UNROLL for (int p = 0; p < RUN + 2; p++) a[half][p] = tf32(x[p]);
    }
    UNROLL for (int dx = 0; dx < 3; dx++) {
      UNROLL for (int q = 0; q < QUADS; q++) {
        const float *w = weights + (t * 9 + dy * 3 + dx) * slab + q * groups * 4 + 2 * g;
        float2 low = t < count ? *(const float2 *)w : float2{}, high = t + 4 < count ? *(const float2 *)(w + 4 * 9 * slab) : float2{};
        unsigned b[4] = {tf32(low.x), tf32(high.x), tf32(low.y), tf32(high.y)};
        UNROLL for (int p = 0; p < RUN; p += 2) {
          float4 &u = sum[p][q], &v = sum[p + 1][q];
          mma(u.x, u.z, v.x, v.z, a[0][p + dx], a[0][p + dx + 1], a[1][p + dx], a[1][p + dx + 1], b[0], b[1]);
          mma(u.y, u.w, v.y, v.w, a[0][p + dx], a[0][p + dx + 1], a[1][p + dx], a[1][p + dx + 1], b[2], b[3]);
        }
      }
    }
  }
}

// Stage is out = gate(conv(rectify(in)) + bias, mask) + skip. Its weights are
// [input channel][tap][output channel].
struct Stage {
  int rectify;
  const float *weights, *bias, *mask, *skip;
  float *out;
};

// convolve runs one stage, or two if the second has weights: a residual unit,
// forwards or back. Then a tile must be whole frames with all their channels,
// and the first result goes from registers to the planes that held the input.
//
// A thread has QUADS times 4 output channels, and a block groups times as many.
// For TF32, groups is a multiple of 4, and idle threads fill up the last warps.
template <int QUADS, bool TF32>
INLINE void convolve(const float *in, int ins, int outs, Tile t, int groups, Stage stage, Stage second) {
  bool paired = second.weights;
  int pitch = pitchOf(t), plane = planeOf(t), slab = groups * QUADS * 4;
  int group = threadIdx.x % groups, run = threadIdx.x / groups, warp = threadIdx.x / 32;
  if (TF32) group = warp % (groups / 4) * 4 + threadIdx.x % 4, run = warp / (groups / 4) * 8 + threadIdx.x % 32 / 4;
  int y = run % t.rows, x = run / t.rows % (t.cols / RUN) * RUN, f = run / t.rows / (t.cols / RUN), pixel = pixelAt(t, f, y, x);
  if (f >= t.frames) f = 0, pixel = -1;
  float *weights = shared(), *planes = weights + CHUNK * 9 * slab, *mine = planes + (f * (t.rows + 2) + y) * pitch + x;

  if (paired) stagePlanes(planes, t, in, ins, 0, ins, stage.rectify);
  ROLLED for (bool last = !paired;; last = true, stage = second) {
    float4 sum[RUN][QUADS] = {};
    ROLLED for (int first = 0; first < ins; first += CHUNK) {
      int count = min(CHUNK, ins - first);
      if (!paired) stagePlanes(planes, t, in, ins, first, count, stage.rectify);
      stageWeights(weights, stage.weights + (Size)first * 9 * ((outs + 3) / 4 * 4), count * 9, outs, blockIdx.y * slab, slab);
      __syncthreads();
      const float *pixels = mine + (paired ? first * plane : 0);
      if (TF32) accumulateTF32(sum, pixels, pitch, plane, weights + group / 4 * 16, groups, count);
      else if (pixel >= 0) accumulate(sum, pixels, pitch, plane, (const float4 *)weights + group, groups, count);
      __syncthreads();
    }
    UNROLL for (int q = 0; q < QUADS; q++) {
      int k = blockIdx.y * slab + (q * groups + group) * 4;
      if (pixel < 0 || k >= outs) continue;
      float4 bias = stage.bias ? loadQuad(stage.bias, k, outs) : float4{};
      UNROLL for (int p = 0; p < RUN; p++) {
        if (t.left + x + p >= t.width) continue;
        Size at = (Size)(pixel + p) * outs;
        float4 v = plus(sum[p][q], bias);
        if (stage.mask) v = gate(v, loadQuad(stage.mask + at, k, outs));
        if (stage.skip) v = plus(v, loadQuad(stage.skip + at, k, outs));
        if (stage.out) storeQuad(stage.out + at, k, outs, v);
        if (!last) spread(mine + k * plane + pitch + 1 + p, plane, second.rectify ? gate(v, v) : v);
      }
    }
    if (last) return;
  }
}

#define CONVOLVE(name, quads, tensor)                                                                                      \
  KERNEL(name, 512, const float *in, int ins, int outs, int n, int height, int width, int frames, int rows, int cols,      \
         int groups, int rectify, const float *weights, const float *bias, const float *mask, const float *skip,           \
         float *out, int rectify2, const float *weights2, const float *bias2, const float *mask2, const float *skip2,      \
         float *out2) {                                                                                                    \
    convolve<quads, tensor>(in, ins, outs, tileAt(blockIdx.x, n, height, width, frames, rows, cols), groups,               \
                    {rectify, weights, bias, mask, skip, out}, {rectify2, weights2, bias2, mask2, skip2, out2});           \
  }

CONVOLVE(conv4, 1, false)
CONVOLVE(conv8, 2, false)
CONVOLVE(conv4_tf32, 1, true)
CONVOLVE(conv8_tf32, 2, true)

// stagePixels copies slab channels of a tile and its border, as [pixel][channel].
INLINE void stagePixels(float *to, const Tile &t, int border, const float *in, int channels, int first, int slab, bool rectify) {
  Divisor quads = divisor(slab / 4), wide = divisor(t.cols + 2 * border), tall = divisor(t.rows + 2 * border);
  for (int i = threadIdx.x; i < t.frames * tall.by * wide.by * quads.by; i += THREADS) {
    int f = i, c = first + 4 * peel(f, quads), x = peel(f, wide), y = peel(f, tall), pixel = pixelAt(t, f, y - border, x - border);
    float4 v = pixel < 0 || c >= channels ? float4{} : loadQuad(in + (Size)pixel * channels, c, channels);
    ((float4 *)to)[i] = rectify ? gate(v, v) : v;
  }
}

// conv_weights sums the gradient of the weights over every gridDim.x-th tile,
// into a row of partial: [tap][out][in], and then the bias's.
//
// A block has inSlab by outSlab channels, both powers of two. A thread has one
// input channel, 8 output channels, all taps, and one slice of the tile's runs.
// Its bound is twice its block, so that two blocks' registers fit a processor.
KERNEL(conv_weights, 2 * THREADS, float *partial, const float *in, const float *grad, int rectify, int ins, int outs, int n, int height,
       int width, int frames, int rows, int cols, int tiles, int inSlab, int outSlab) {
  int team = inSlab * outSlab / 8, slices = THREADS / team, pixels = frames * rows * cols;
  int c = threadIdx.x % inSlab, octet = threadIdx.x % team / inSlab, slice = threadIdx.x / team;
  int firstIn = blockIdx.y * inSlab, firstOut = blockIdx.z * outSlab;
  float *grads = shared(), *values = grads + pixels * outSlab, bias = 0;
  float4 sum[9][2] = {};
  Divisor across = divisor(cols / RUN), down = divisor(rows);

  ROLLED for (int index = blockIdx.x; index < tiles; index += gridDim.x) {
    Tile t = tileAt(index, n, height, width, frames, rows, cols);
    stagePixels(grads, t, 0, grad, outs, firstOut, outSlab, false);
    stagePixels(values, t, 1, in, ins, firstIn, inSlab, rectify);
    __syncthreads();
    for (int i = threadIdx.x; blockIdx.y == 0 && i < pixels * outSlab; i += THREADS) bias += grads[i];
    ROLLED for (int run = slice; run < pixels / RUN; run += slices) {
      int f = run, x = peel(f, across) * RUN, y = peel(f, down);
      if (pixelAt(t, f, y, x) < 0 || firstIn + c >= ins || firstOut + octet * 8 >= outs) continue;
      const float *window = values + ((f * (rows + 2) + y) * (cols + 2) + x) * inSlab + c;
      const float *g = grads + run * RUN * outSlab + octet * 8;
      float v[3][RUN + 2];
      UNROLL for (int p = 0; p < RUN + 2; p++, window += inSlab) {
        UNROLL for (int dy = 0; dy < 3; dy++) v[dy][p] = window[dy * (cols + 2) * inSlab];
        if (p < 2) continue;
        float4 low = *(const float4 *)g, high = *(const float4 *)(g + 4);
        g += outSlab;
        UNROLL for (int tap = 0; tap < 9; tap++) {
          addScaled(sum[tap][0], v[tap / 3][p - 2 + tap % 3], low);
          addScaled(sum[tap][1], v[tap / 3][p - 2 + tap % 3], high);
        }
      }
    }
    __syncthreads();
  }

  // The slices are added one tap at a time, as [slice][out][in].
  float *room = shared();
  partial += (Size)blockIdx.x * (9 * ins + 1) * outs;
  UNROLL for (int tap = 0; tap < 9; tap++) {
    float *mine = room + (slice * outSlab + octet * 8) * inSlab + c;
    spread(mine, inSlab, sum[tap][0]);
    spread(mine + 4 * inSlab, inSlab, sum[tap][1]);
    __syncthreads();
    ROLLED for (int i = threadIdx.x; i < 8 * team; i += THREADS) {
      float total = 0;
      for (int s = 0; s < slices; s++) total += room[s * 8 * team + i];
      int k = firstOut + i / inSlab;
      if (firstIn + c < ins && k < outs) partial[((Size)tap * outs + k) * ins + firstIn + c] = total;
    }
    __syncthreads();
  }
  room[threadIdx.x] = bias;
  __syncthreads();
  if (blockIdx.y == 0 && threadIdx.x < outSlab && firstOut + threadIdx.x < outs) {
    for (int i = threadIdx.x + outSlab; i < THREADS; i += outSlab) bias += room[i];
    partial[(Size)9 * ins * outs + firstOut + threadIdx.x] = bias;
  }
}

// conv_pack lays out the weights of layer blockIdx.y, which are [out][in][tap],
// for the convolution and for its transpose. A layer is five numbers: where its
// weights and its two packs start, and its input and output channels.
KERNEL(conv_pack, THREADS, float *packs, const float *weights, const Size *layers) {
  const Size *layer = layers + 5 * blockIdx.y;
  int ins = layer[3], outs = layer[4], inPad = (ins + 3) / 4 * 4, outPad = (outs + 3) / 4 * 4;
  EACH(index, 9 * inPad * outPad);
  int i = index, k = i % outPad, tap = i / outPad % 9, c = i / outPad / 9;
  float w = c < ins && k < outs ? weights[layer[0] + (k * ins + c) * 9 + tap] : 0;
  if (c < ins) packs[layer[1] + i] = w;
  if (k < outs) packs[layer[2] + (k * 9 + 8 - tap) * inPad + c] = w;
}
