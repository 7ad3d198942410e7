// The ops of sequence graphs, on the tokens of all texts packed as rows.
#include "view.h"

// lookup gives NaN for an id outside the table, which only an edit can make.
KERNEL(lookup, THREADS, float *out, Size count, const float *table, int entries, int width, const float *ids, float factor) {
  EACH(i, count);
  float id = ids[i / width];
  out[i] = id >= 0 && id < entries ? factor * table[(Size)id * width + i % width] : __int_as_float(0x7fc00000);
}

// lookup_back adds to the table's gradient. The rows with its k-th distinct id are
// rows[starts[k]] up to rows[starts[k+1]], so that one thread adds them in order.
KERNEL(lookup_back, THREADS, float *table, Size count, const float *grad, const Size *ids, const Size *starts, const Size *rows, int width, float factor) {
  EACH(i, count);
  Size k = i / width, c = i % width;
  float sum = 0;
  for (Size at = starts[k]; at < starts[k + 1]; at++) sum += grad[rows[at] * width + c];
  table[ids[k] * width + c] += factor * sum;
}

// part copies heads out of rows of the given width, or if back is set, into them.
KERNEL(part, THREADS, float *heads, Size count, float *rows, int width, int headCount, int depth, int offset, int stride, int back) {
  EACH(i, count);
  Size vector = i / depth, at = vector / headCount * width + offset + vector % headCount * stride + i % depth;
  if (back) rows[at] = heads[i];
  else heads[i] = rows[at];
}

// The kernels of norms have a block for each row.
#define ACROSS(c) for (Size c = (Size)blockIdx.x * width + threadIdx.x; c < (blockIdx.x + (Size)1) * width; c += THREADS)

INLINE float meanOf(const float *x, int width, bool centred) {
  if (!centred) return 0;
  float sum = 0;
  ACROSS(c) sum += x[c];
  return blockSum(shared(), sum) / width;
}

// deviation gives each row's, or with grad, the gradient at x.
KERNEL(deviation, THREADS, float *out, const float *x, int width, int centred, float epsilon, const float *grad) {
  float mean = meanOf(x, width, centred), squares = 0;
  ACROSS(c) squares += (x[c] - mean) * (x[c] - mean);
  float spread = sqrtf(blockSum(shared(), squares) / width + epsilon);
  if (grad) ACROSS(c) out[c] = grad[blockIdx.x] * (x[c] - mean) / (width * spread);
  else if (threadIdx.x == 0) out[blockIdx.x] = spread;
}

// normalise is also its own transpose in x.
KERNEL(normalise, THREADS, float *out, const float *x, int width, int centred, const float *spread) {
  float mean = meanOf(x, width, centred);
  ACROSS(c) out[c] = (x[c] - mean) / spread[blockIdx.x];
}

// normalise_back gives the gradient at spread.
KERNEL(normalise_back, THREADS, float *out, const float *x, int width, int centred, const float *spread, const float *grad) {
  float mean = meanOf(x, width, centred), along = 0, by = spread[blockIdx.x];
  ACROSS(c) along += grad[c] * (x[c] - mean);
  along = blockSum(shared(), along);
  if (threadIdx.x == 0) out[blockIdx.x] = -along / (by * by);
}

KERNEL(gain, THREADS, float *out, Size count, const float *x, int width, const float *weight, float offset, const float *bias) {
  EACH(i, count);
  out[i] = x[i] * (weight[i % width] + offset) + (bias ? bias[i % width] : 0);
}

// rotate turns value d of each head with value d + pairs, or back if sign is -1.
KERNEL(rotate, THREADS, float *out, Size count, const float *x, int width, int depth, const float *positions, const float *frequencies, int pairs, float sign) {
  EACH(i, count);
  int d = i % depth;
  if (d >= 2 * pairs) {
    out[i] = x[i];
    return;
  }
  float angle = frequencies[d % pairs] * positions[i / width];
  out[i] = x[i] * cosf(angle) + sign * sinf(angle) * (d < pairs ? -x[i + pairs] : x[i - pairs]);
}

// Paired values are [row][head][span], and each key head serves share heads. A
// row's text has end keys, from row base of the keys on. Its own is at position.
struct Sight {
  Size base, end, position;
};

INLINE float dot(const float *a, const float *b, int depth) {
  float sum = 0;
  for (int d = 0; d < depth; d += 4) {
    float4 u = loadQuad(a, d, depth), v = loadQuad(b, d, depth);
    sum += u.x * v.x + u.y * v.y + u.z * v.z + u.w * v.w;
  }
  return sum;
}

// dots multiplies each head by its text's keys. With a window it is graph.Scores,
// or with grad too, the gradient at the products.
KERNEL(dots, THREADS, float *out, Size count, const float *rows, const float *keys, const Sight *sights, int heads, int share, int depth, int span,
       float factor, int window, float cap, const float *grad) {
  EACH(i, count);
  Size k = i % span, vector = i / span;
  Sight s = sights[vector / heads];
  if (k >= s.end || (window && (k > s.position || s.position - k >= window))) {
    out[i] = k >= s.end || grad ? 0 : __int_as_float(0xff800000);
    return;
  }
  float product = dot(rows + vector * depth, keys + ((s.base + k) * heads + vector % heads) / share * depth, depth);
  float2 f = activation(cap ? SOFT_CAP : IDENTITY, factor * product, cap);
  out[i] = grad ? grad[i] * f.y * factor : f.x;
}

// mix sums for each head its text's keys, by their weights. A weight of 0 hides even NaN.
KERNEL(mix, THREADS, float *out, Size count, const float *weights, const float *keys, const Sight *sights, int heads, int share, int depth, int span) {
  EACH(i, count);
  Size vector = i / depth, stride = heads / share * depth;
  Sight s = sights[vector / heads];
  keys += s.base * stride + vector % heads / share * depth + i % depth;
  float sum = 0;
  for (Size k = 0; k < s.end; k++) {
    if (float w = weights[vector * span + k]) sum += w * keys[k * stride];
  }
  out[i] = sum;
}

// mix_back is the transpose of mix. Here a Sight is a key's: its text has the
// rows from base up to end.
KERNEL(mix_back, THREADS, float *out, Size count, const float *weights, const float *rows, const Sight *sights, int heads, int share, int depth, int span) {
  EACH(i, count);
  Size head = i / depth * share % heads;
  Sight s = sights[i / depth * share / heads];
  float sum = 0;
  for (Size row = s.base; row < s.end; row++) {
    for (Size vector = row * heads + head; vector < row * heads + head + share; vector++) {
      if (float w = weights[vector * span + s.position]) sum += w * rows[vector * depth + i % depth];
    }
  }
  out[i] = sum;
}

// trim clears the channels beyond each text's end.
KERNEL(trim, THREADS, float *x, Size count, const Sight *sights, int heads, int span) {
  EACH(i, count);
  if (i % span >= sights[i / span / heads].end) x[i] = 0;
}

// softmax has a block for each head of each row. With grad it gives the gradient at x.
KERNEL(softmax, THREADS, float *out, const float *x, const Sight *sights, int heads, int span, const float *grad) {
  Size row = (Size)blockIdx.x * span;
  int end = sights[blockIdx.x / heads].end;
  float *room = shared(), top = -3e38f, total = 0, along = 0;
  for (int k = threadIdx.x; k < end; k += THREADS) top = fmaxf(top, x[row + k]);
  room[threadIdx.x] = top;
  __syncthreads();
  for (int t = 0; t < min(THREADS, end); t++) top = fmaxf(top, room[t]);
  __syncthreads();
  for (int k = threadIdx.x; k < end; k += THREADS) {
    float odds = expf(x[row + k] - top);
    total += odds, along += grad ? odds * grad[row + k] : 0;
  }
  total = blockSum(room, total);
  if (grad) along = blockSum(room, along) / total;
  for (int k = threadIdx.x; k < span; k += THREADS) {
    out[row + k] = k >= end || total == 0 ? 0 : expf(x[row + k] - top) / total * (grad ? grad[row + k] - along : 1);
  }
}
