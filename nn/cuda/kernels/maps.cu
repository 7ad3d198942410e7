// Flattening and edits, of maps stored as [example][y][x][channel].
#include "common.h"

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
