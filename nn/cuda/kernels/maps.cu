// Pooling, flattening and edits, of maps stored as [example][y][x][channel].
#include "common.h"

// Spot is four channels of one pixel.
struct Spot {
  int example, y, x, c;
};

INLINE Spot spotAt(unsigned i, unsigned height, unsigned width, int channels) {
  unsigned quads = (channels + 3) / 4, pixel = i / quads, row = pixel / width;
  return {int(row / height), int(row % height), int(pixel % width), int(i % quads * 4)};
}

INLINE void takeLarger(float &best, unsigned &taps, int lane, float v, unsigned tap) {
  if (v > best || v != v) best = v, taps = (taps & ~(255u << 8 * lane)) | tap << 8 * lane;
}

// pool takes the first of the largest in each window. which gets its tap, in a
// byte for each channel. height and width are those of in.
KERNEL(pool, THREADS, float *out, unsigned *which, const float *in, int count, int height, int width, int channels) {
  EACH(i, count);
  Spot s = spotAt(i, (height + 1) / 2, (width + 1) / 2, channels);
  float lowest = __int_as_float(0xff800000);
  float4 best = {lowest, lowest, lowest, lowest};
  unsigned taps = 0x04040404;
  UNROLL for (int tap = 0; tap < 9; tap++) {
    int y = 2 * s.y + tap / 3 - 1, x = 2 * s.x + tap % 3 - 1;
    if (y < 0 || y >= height || x < 0 || x >= width) continue;
    float4 v = loadQuad(in + (((Size)s.example * height + y) * width + x) * channels, s.c, channels);
    takeLarger(best.x, taps, 0, v.x, tap);
    takeLarger(best.y, taps, 1, v.y, tap);
    takeLarger(best.z, taps, 2, v.z, tap);
    takeLarger(best.w, taps, 3, v.w, tap);
  }
  storeQuad(out + (Size)((unsigned)i / ((channels + 3) / 4)) * channels, s.c, channels, best);
  if (which) which[i] = taps;
}

// pool_back gathers for each pixel the gradients of the windows that chose it.
KERNEL(pool_back, THREADS, float *out, const unsigned *which, const float *grad, int count, int height, int width, int channels) {
  EACH(i, count);
  Spot s = spotAt(i, height, width, channels);
  int rows = (height + 1) / 2, cols = (width + 1) / 2;
  float4 sum = {};
  for (int y = s.y / 2; y <= min((s.y + 1) / 2, rows - 1); y++) {
    for (int x = s.x / 2; x <= min((s.x + 1) / 2, cols - 1); x++) {
      Size pixel = ((Size)s.example * rows + y) * cols + x;
      unsigned tap = (s.y - 2 * y + 1) * 3 + s.x - 2 * x + 1, taps = which[pixel * ((channels + 3) / 4) + s.c / 4];
      float4 g = loadQuad(grad + pixel * channels, s.c, channels);
      if ((taps & 255) == tap) sum.x += g.x;
      if ((taps >> 8 & 255) == tap) sum.y += g.y;
      if ((taps >> 16 & 255) == tap) sum.z += g.z;
      if (taps >> 24 == tap) sum.w += g.w;
    }
  }
  storeQuad(out + (((Size)s.example * height + s.y) * width + s.x) * channels, s.c, channels, sum);
}

// transpose turns each example from rows by cols into cols by rows.
KERNEL(transpose, THREADS, float *out, const float *in, Size count, int rows, int cols) {
  EACH(i, count);
  int at = i % (rows * cols);
  out[i] = in[i - at + at % rows * cols + at / rows];
}

KERNEL(from_bytes, THREADS, float *out, const unsigned char *in, Size count) {
  EACH(i, count);
  out[i] = in[i] / 255.0f;
}

// An edit selects the vector at each of its places in each of its examples. Both
// lists hold pairs: where the part starts in the site, and in the edit's value.
struct Start {
  Size site, value;
};

INLINE Start startOf(Size vector, const Start *examples, const Start *places, int placeCount) {
  Start e = examples[vector / placeCount], p = places[vector % placeCount];
  return {e.site + p.site, e.value + p.value};
}

// The first four are those of graph.EditKind. PASS is the gradient of CLAMP, for
// which value is the site as the clamp was given it. SET without a value sets 0.
enum { SET, SHIFT, SCALE, CLAMP, PASS };

KERNEL(edit, THREADS, float *site, Size count, const Start *examples, const Start *places, int placeCount, const Size *channels,
       int channelCount, int kind, const float *value, Size stride, float low, float high) {
  EACH(i, count);
  Start start = startOf(i / channelCount, examples, places, placeCount);
  Size c = channels[i % channelCount], at = start.site + c;
  float x = site[at], v = !value ? 0 : kind == PASS ? value[at] : value[start.value + c * stride];
  switch (kind) {
  case SET: x = v; break;
  case SHIFT: x += v; break;
  case SCALE: x = x == __int_as_float(0xff800000) ? x : x * v; break; // a masked score stays masked
  case CLAMP: x = x < low ? low : x > high ? high : x; break;
  default: x = v < low || v > high ? 0 : x;
  }
  site[at] = x;
}

// gather copies the selected vectors end to end, or if back is set, from there.
KERNEL(gather, THREADS, float *site, Size count, const Start *examples, const Start *places, int placeCount, int width, float *vectors, int back) {
  EACH(i, count);
  Size at = startOf(i / width, examples, places, placeCount).site + i % width;
  if (back) site[at] = vectors[i];
  else vectors[i] = site[at];
}
