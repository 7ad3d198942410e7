// The ops of sequence graphs, on the tokens of all texts packed as rows.
#include "view.h"

// lookup gives NaN for an id outside the table, which only an edit can make.
KERNEL(lookup, THREADS, float *out, Size count, VIEW(table), int entries, int width, const float *ids, float factor) {
  followEarlier();
  EACH(i, count);
  float id = ids[i / width];
  out[i] = id >= 0 && id < entries ? factor * readOne(AS_VIEW(table), (Size)id * width + i % width) : __int_as_float(0x7fc00000);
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

// turns gives the cosine and sine of each row's angles, times a factor. A text of more than longFrom tokens has the second list of frequencies.
KERNEL(turns, THREADS, float *out, Size count, const float *positions, const float *frequencies, int pairs, const int *ends, int longFrom, float factor) {
  followEarlier();
  EACH(i, count);
  Size row = i / pairs, pair = i % pairs;
  float angle = frequencies[pair + (longFrom && ends[row] > longFrom ? pairs : 0)] * positions[row];
  out[2 * row * pairs + pair] = factor * cosf(angle);
  out[(2 * row + 1) * pairs + pair] = factor * sinf(angle);
}

// Heads is some vectors on their way from in to out. They may pass through a norm without a mean or a bias, and then
// turn value d with value d + pairs. places, if set, has the row of out that each row goes to.
struct Heads {
  View out, in;
  int heads;
  const float *gain, *turns;
  const int *places;
};

#define HEADS(h) VIEW(h##Out), VIEW(h##In), int h##Heads, const float *h##Gain, const float *h##Turns, const int *h##Places
#define AS_HEADS(h) Heads{AS_VIEW(h##Out), AS_VIEW(h##In), h##Heads, h##Gain, h##Turns, h##Places}
// LANES share a vector.
#define LANES 8

// move_heads takes up to three such at once: queries, keys and values. A sign of -1 turns them back.
KERNEL(move_heads, THREADS, HEADS(q), HEADS(k), HEADS(v), int rows, int depth, int pairs, float sign, float epsilon, float offset) {
  followEarlier();
  Heads h = blockIdx.y == 0 ? AS_HEADS(q) : blockIdx.y == 1 ? AS_HEADS(k) : AS_HEADS(v);
  unsigned vector = blockIdx.x * (THREADS / LANES) + threadIdx.x / LANES, row = vector / h.heads, head = vector % h.heads;
  int mine = threadIdx.x % LANES * 4, end = row < rows ? depth : 0;
  Size from = row * h.in.row + head * h.in.head, to = (h.places && end ? h.places[row] : row) * h.out.row + head * h.out.head;
  const float *turns = h.turns + (Size)row * 2 * pairs;
  float inverse = 0;
  if (!h.turns) pairs = 0;
  if (h.gain) {
    for (int c = mine; c < end; c += 4 * LANES) {
      float4 x = readQuad(h.in, from, c, depth);
      inverse += x.x * x.x + x.y * x.y + x.z * x.z + x.w * x.w;
    }
    inverse = 1 / sqrtf(warpSum<LANES>(inverse) / depth + epsilon);
  }
  if (depth % 4 || pairs % 4) {
    auto value = [&](int d) { return readOne(h.in, from + d) * (h.gain ? inverse * (h.gain[d] + offset) : 1); };
    for (int d = threadIdx.x % LANES; d < end; d += LANES) {
      float x = value(d);
      if (d < 2 * pairs) x = x * turns[d % pairs] + sign * turns[pairs + d % pairs] * (d < pairs ? -value(d + pairs) : value(d - pairs));
      writeOne(h.out, to + d, x);
    }
    return;
  }
  auto quad = [&](int c) {
    float4 x = readQuad(h.in, from, c, 4);
    return h.gain ? times(times(x, fourOf(inverse)), plus(*(const float4 *)(h.gain + c), fourOf(offset))) : x;
  };
  for (int c = mine; c < min(end, pairs); c += 4 * LANES) {
    float4 a = quad(c), b = quad(c + pairs), cos = *(const float4 *)(turns + c), sin = times(*(const float4 *)(turns + pairs + c), fourOf(sign));
    writeQuad(h.out, to, c, 4, minus(times(a, cos), times(b, sin)));
    writeQuad(h.out, to, c + pairs, 4, plus(times(b, cos), times(a, sin)));
  }
  for (int c = 2 * pairs + mine; c < end; c += 8 * LANES) {
    bool both = c + 4 * LANES < end;
    float4 a = quad(c), b = both ? quad(c + 4 * LANES) : a;
    writeQuad(h.out, to, c, 4, a);
    if (both) writeQuad(h.out, to, c + 4 * LANES, 4, b);
  }
}

// A thread of norm holds up to HELD quads of its row.
#define HELD 4

// rowSum is blockSum for any number of warps. Each call needs room of its own.
INLINE float rowSum(float *room, float value) {
  value = warpSum(value);
  if (threadIdx.x % 32 == 0) room[threadIdx.x / 32] = value;
  __syncthreads();
  return warpSum(threadIdx.x % 32 < blockDim.x / 32 ? room[threadIdx.x % 32] : 0);
}

// norm is deviation, normalise and gain at once, of x or else of sum = x + y. A block has a row, whose width is a multiple of 4.
KERNEL(norm, 512, VIEW(out), float4 *sum, const float4 *x, VIEW(y), int width, int centred, float epsilon, const float4 *weight, float offset, const float4 *bias) {
  followEarlier();
  float4 v[HELD] = {}, gains[HELD] = {};
  float mean = 0, squares = 0;
  int quads = width / 4;
  Size row = blockIdx.x;
#define EACH_HELD UNROLL for (int i = 0; i < HELD; i++) if (int c = threadIdx.x + i * blockDim.x; c < quads)
  EACH_HELD {
    v[i] = x[row * quads + c], gains[i] = weight[c];
    if (yAt) v[i] = plus(v[i], readQuad(AS_VIEW(y), row * yRow, 4 * c, 4));
  }
  EACH_HELD {
    if (sum) sum[row * quads + c] = v[i];
    mean += v[i].x + v[i].y + v[i].z + v[i].w;
  }
  mean = centred ? rowSum(shared(), mean) / width : 0;
  EACH_HELD {
    v[i] = minus(v[i], fourOf(mean));
    squares += v[i].x * v[i].x + v[i].y * v[i].y + v[i].z * v[i].z + v[i].w * v[i].w;
  }
  float inverse = 1 / sqrtf(rowSum(shared() + 32, squares) / width + epsilon);
  EACH_HELD writeQuad(AS_VIEW(out), row * outRow, 4 * c, 4, plus(times(times(v[i], fourOf(inverse)), plus(gains[i], fourOf(offset))), bias ? bias[c] : float4{}));
}

// affine is out = factor x + offset.
KERNEL(affine, THREADS, float *out, Size count, const float *x, float factor, float offset) {
  EACH(i, count);
  out[i] = factor * x[i] + offset;
}

// Paired values are [row][head][span], and ends has the length of each row's text. trim clears the channels beyond that.
KERNEL(trim, THREADS, float *x, Size count, const int *ends, int heads, int span) {
  EACH(i, count);
  if (i % span >= ends[i / span / heads]) x[i] = 0;
}

// softmax has a warp for each head of each row. With grad it gives the gradient at x.
KERNEL(softmax, THREADS, float *out, Size vectors, const float *x, const int *ends, int heads, int span, const float *grad) {
  Size vector = (Size)blockIdx.x * (THREADS / 32) + threadIdx.x / 32, row = vector * span;
  if (vector >= vectors) return;
  int end = ends[vector / heads], lane = threadIdx.x % 32;
  float top = -3e38f, total = 0, along = 0;
  for (int k = lane; k < end; k += 32) top = fmaxf(top, x[row + k]);
  top = warpMax(top);
  for (int k = lane; k < end; k += 32) {
    float odds = expf(x[row + k] - top);
    total += odds, along += grad ? odds * grad[row + k] : 0;
  }
  total = warpSum(total), along = warpSum(along) / total;
  for (int k = lane; k < span; k += 32) {
    out[row + k] = k >= end || total == 0 ? 0 : expf(x[row + k] - top) / total * (grad ? grad[row + k] - along : 1);
  }
}

// Best is a logit and its token. A NaN beats all, and of equals the earlier wins.
INLINE float2 better(float2 a, float2 b) { return b.x != b.x || b.x > a.x || (b.x == a.x && b.y < a.y) ? b : a; }

INLINE float2 warpBest(float2 best) {
  UNROLL for (int mask = 16; mask > 0; mask /= 2) best = better(best, {shuffleXor(best.x, mask), shuffleXor(best.y, mask)});
  return best;
}

// likeliest gives each block's Best of row blockIdx.y of logits. Given those instead, it gives the row's token, or -1 if its logit is not finite.
KERNEL(likeliest, THREADS, float *out, const float *logits, const float2 *bests, int width) {
  followEarlier();
  float2 best = {__int_as_float(0xff800000), 0}, *room = (float2 *)shared();
  Size row = (Size)blockIdx.y * width;
  for (int i = blockIdx.x * THREADS + threadIdx.x; i < width; i += gridDim.x * THREADS) best = better(best, logits ? float2{logits[row + i], (float)i} : bests[row + i]);
  best = warpBest(best);
  if (threadIdx.x % 32 == 0) room[threadIdx.x / 32] = best;
  __syncthreads();
  best = warpBest(room[threadIdx.x % (THREADS / 32)]);
  if (threadIdx.x > 0) return;
  if (logits) ((float2 *)out)[blockIdx.y * gridDim.x + blockIdx.x] = best;
  else out[blockIdx.y] = best.x - best.x == 0 ? best.y : -1;
}

// route has a thread for each row of graph.Route. With grad, it gives the gradient at the logits.
KERNEL(route, THREADS, float *out, Size rows, const float *logits, int experts, int top, int renormalised, const float *grad) {
  EACH(row, rows);
  const float *x = logits + row * experts;
  float *weights = out + row * experts, greatest = x[0], total = 0, along = 0;
  for (int e = 0; e < experts; e++) greatest = fmaxf(greatest, x[e]), weights[e] = 0;
  for (int rank = 0; rank < top; rank++) {
    int next = -1;
    for (int e = 0; e < experts; e++) next = !weights[e] && (next < 0 || x[e] > x[next]) ? e : next;
    weights[next] = 1;
  }
  auto odds = [&](int e) { return weights[e] || !renormalised ? expf(x[e] - greatest) : 0; };
  for (int e = 0; e < experts; e++) total += odds(e), along += grad && weights[e] ? odds(e) * grad[row * experts + e] : 0;
  for (int e = 0; e < experts; e++) weights[e] = odds(e) / total * (grad ? weights[e] * grad[row * experts + e] - along / total : weights[e]);
}

// add_rows adds each row of x, times any weight, to the row of out that it names. A row's weight is step times its name into weights.
KERNEL(add_rows, THREADS, float *out, Size count, const float *x, int width, const float *names, const float *weights, int step) {
  EACH(i, count);
  Size row = names[i / width];
  out[row * width + i % width] += x[i] * (weights ? weights[row * step] : 1);
}

// weigh_rows has a block for each row of x, and scales it by its weight. It sets the same place of along to the row's product with y's.
KERNEL(weigh_rows, THREADS, float *x, const float *y, int width, const float *names, const float *weights, float *along, int step) {
  Size at = (Size)names[blockIdx.x] * step;
  float sum = 0;
  ACROSS(c) sum += x[c] * y[c], x[c] *= weights[at];
  sum = blockSum(shared(), sum);
  if (threadIdx.x == 0) along[at] = sum;
}
