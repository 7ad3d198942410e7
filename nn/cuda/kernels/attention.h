// Attention on tensor cores. Each attention*.cu makes these kernels for heads of up to some depth D.
//
// Operands are held in shared memory as P terms of bfloat16: one if they may be rounded, or else the three
// that make up a float32. A warp has 16 lines of its own, and the block streams the other side past them.
#pragma once
#include "view.h"

// Task is a block's share of a text: its own lines from first on. The text's queries are count rows
// from start on. They are the last of its end keys, which are rows from base on.
struct Task {
  int start, count, base, end, first;
};

// Rule is graph.Scores's settings. Each key head serves share query heads.
struct Rule {
  int heads, share, depth, window, bidirectional;
  float factor, cap;
};

#define RULE int heads, int share, int depth, int window, int bidirectional, float factor, float cap
#define AS_RULE Rule{heads, share, depth, window, bidirectional, factor, cap}
#define MINUS_INFINITY __int_as_float(0xff800000)
#define LOG2E 1.44269504f

// Lines is a text's vectors for key head blockIdx.y. Those of queries go through the heads that share it, token by token.
// If centred is set, the first is taken from them all.
struct Lines {
  View view;
  int start, share, count;
  bool centred;
};

INLINE Lines queriesOf(View v, const Task &t, const Rule &r) { return {v, t.start, r.share, t.count * r.share, false}; }
INLINE Lines keysOf(View v, const Task &t, bool centred = false) { return {v, t.base, 1, t.end, centred}; }
INLINE Size offsetOf(const Lines &l, int line) { return (l.start + line / l.share) * l.view.row + (blockIdx.y * l.share + line % l.share) * l.view.head; }
INLINE int positionOf(const Task &t, const Rule &r, int query) { return t.end - t.count + query / r.share; }
// vectorOf numbers a query among those of all rows and heads.
INLINE Size vectorOf(const Task &t, const Rule &r, int query) { return (Size)(t.start + query / r.share) * r.heads + blockIdx.y * r.share + query % r.share; }
INLINE bool sees(const Rule &r, int position, int key) { return r.bidirectional | ((unsigned)(position - key) < r.window); }

// keysSeen is the range of keys that some of the queries from first up to end see.
INLINE int2 keysSeen(const Task &t, const Rule &r, int first, int end) {
  return r.bidirectional ? int2{0, t.end} : int2{max(0, positionOf(t, r, first) - r.window + 1), min(t.end, positionOf(t, r, end - 1) + 1)};
}

template <int D, int P> struct Tiles {
  // A step is STEP lines of the other side. A line's terms lie end to end, with a gap that spreads lines over the banks.
  static constexpr int STEP = P == 1 ? (D > 128 ? 32 : 64) : (D > 128 ? 16 : 32), PITCH = P * D + 8;
  typedef unsigned short *Tile;
  typedef float Pairs[STEP / 8][4];
  typedef float Sums[D / 8][4];

  // stage starts to copy so many lines, from first on, with zeros past their ends.
  INLINE void stage(Tile to, int lines, const Lines &l, int first, int depth) {
    if (P == 1 && l.view.half) {
      for (unsigned i = threadIdx.x; i < lines * D / 8; i += blockDim.x) {
        int line = i / (D / 8), c = i % (D / 8) * 8;
        bool valid = first + line < l.count && c < depth;
        copyAsync(to + line * PITCH + c, (unsigned short *)l.view.at + (valid ? offsetOf(l, first + line) + c : 0), valid);
      }
    } else {
      ROLLED for (unsigned from = threadIdx.x; from < lines * D / 4; from += 4 * blockDim.x) {
        float4 x[4];
        UNROLL for (int k = 0; k < 4; k++) {
          unsigned i = from + k * blockDim.x;
          int line = i / (D / 4), c = i % (D / 4) * 4;
          bool valid = line < lines && first + line < l.count && c < depth;
          x[k] = valid ? read(l, offsetOf(l, first + line), c, depth) : float4{};
          if (P > 1 && valid && l.centred) x[k] = minus(x[k], read(l, offsetOf(l, 0), c, depth));
        }
        UNROLL for (int k = 0; k < 4; k++) {
          unsigned i = from + k * blockDim.x;
          UNROLL for (int p = 0; p < P; p++) {
            if (i < lines * D / 4) *(uint2 *)(to + i / (D / 4) * PITCH + p * D + i % (D / 4) * 4) = peelTerm(x[k]);
          }
        }
      }
    }
    commitCopies();
  }

  INLINE float4 read(const Lines &l, Size offset, int c, int depth) {
    const float *p = (const float *)l.view.at + offset + c;
    return depth % 4 == 0 ? *(const float4 *)p : float4{p[0], c + 1 < depth ? p[1] : 0, c + 2 < depth ? p[2] : 0, c + 3 < depth ? p[3] : 0};
  }

  // multiply adds the products of terms that matter. Tensor cores round down as they add, so an exact sum starts afresh.
  INLINE void multiply(float (&c)[4], const unsigned (&a)[P][4], const unsigned (&b)[P][4], int half) {
    if (P == 1) return mmaBF16(c, a[0], b[0][2 * half], b[0][2 * half + 1]);
    float part[4] = {};
    UNROLL for (int order = P - 1; order >= 0; order--) {
      UNROLL for (int p = 0; p <= order; p++) mmaBF16(part, a[p], b[order - p][2 * half], b[order - p][2 * half + 1]);
    }
    UNROLL for (int i = 0; i < 4; i++) c[i] += part[i];
  }

  // dots multiplies the warp's lines by a step's. Pair [n][i] is of line g + 8 (i / 2), and the step's 8n + 2t + i % 2.
  INLINE void dots(Pairs &pairs, Tile own, Tile other, int depth) {
    int lane = threadIdx.x % 32;
    own += (threadIdx.x / 32 * 16 + lane % 16) * PITCH + lane / 16 * 8;
    other += (lane / 16 * 8 + lane % 8) * PITCH + lane / 8 % 2 * 8;
    UNROLL for (int i = 0; i < STEP / 2; i++) pairs[i / 4][i % 4] = 0;
    const int run = P == 1 ? 64 : 16;
    ROLLED for (int first = 0; first < depth; first += run, own += run, other += run) {
      UNROLL for (int c = 0; c < run; c += 16) {
        unsigned a[P][4], b[P][4];
        UNROLL for (int p = 0; p < P; p++) loadMatrices(a[p], own + p * D + c);
        UNROLL for (int n = 0; n < STEP / 16; n++) {
          UNROLL for (int p = 0; p < P; p++) loadMatrices(b[p], other + 16 * n * PITCH + p * D + c);
          multiply(pairs[2 * n], a, b, 0);
          multiply(pairs[2 * n + 1], a, b, 1);
        }
      }
    }
  }

  // mix adds a step's lines to the warp's sums, by the weights of their pairs.
  INLINE void mix(Sums &sums, const Pairs &weights, Tile other, int depth) {
    other += threadIdx.x % 16 * PITCH + threadIdx.x % 32 / 16 * 8;
    UNROLL for (int n = 0; n < STEP / 16; n++) {
      unsigned a[P][4], b[P][4];
      UNROLL for (int half = 0; half < 2; half++) {
        const float(&w)[4] = weights[2 * n + half];
        float4 rest = {w[0], w[1], w[2], w[3]};
        UNROLL for (int p = 0; p < P; p++) {
          uint2 term = peelTerm(rest);
          a[p][2 * half] = term.x, a[p][2 * half + 1] = term.y;
        }
      }
      UNROLL for (int c = 0; c < D / 16; c++) {
        if (P > 1 && c % 2 == 1 && 16 * c >= depth) break;
        UNROLL for (int p = 0; p < P; p++) loadTransposed(b[p], other + 16 * n * PITCH + p * D + 16 * c);
        multiply(sums[2 * c], a, b, 0);
        multiply(sums[2 * c + 1], a, b, 1);
      }
    }
  }

  // store writes the warp's sums, whose first line is first, each line times its factor.
  INLINE void store(const Lines &l, int first, const Sums &sums, const float (&factors)[2], int depth) {
    UNROLL for (int r = 0; r < 2; r++) {
      int line = first + threadIdx.x % 32 / 4 + 8 * r, left = threadIdx.x % 4 * 2;
      Size offset = offsetOf(l, line) + left;
      UNROLL for (int n = 0; n < D / 8; n++) {
        float2 x = {sums[n][2 * r] * factors[r], sums[n][2 * r + 1] * factors[r]};
        float *to = (float *)l.view.at + offset + 8 * n;
        if (line >= l.count || 8 * n + left >= depth) continue;
        if (P == 1 && l.view.half) *(unsigned *)((unsigned short *)l.view.at + offset + 8 * n) = packBF16(x.x, x.y);
        else if (P == 1 || depth % 2 == 0) *(float2 *)to = x;
        else if (to[0] = x.x; 8 * n + left + 1 < depth) to[1] = x.y;
      }
    }
  }
};

// EACH_PAIR visits pairs[n][i], which is of the thread's line r and the step's line j.
#define EACH_PAIR(T)                       \
  UNROLL for (int n = 0; n < T::STEP / 8; n++) \
  UNROLL for (int i = 0; i < 4; i++)       \
  if (int r = i / 2, j = 8 * n + threadIdx.x % 4 * 2 + i % 2; r + j >= 0)

// withConstant compiles f for each value, so that what the pairs of one query share is found once.
template <class F> INLINE void withConstant(bool value, F f) { value ? f(true) : f(false); }

// scoreOf gives the score of a product in x, and its slope in y.
INLINE float2 scoreOf(const Rule &rule, float product) {
  if (!rule.cap) return {rule.factor * product, rule.factor};
  float2 f = activation(SOFT_CAP, rule.factor * product, rule.cap);
  return {f.x, f.y * rule.factor};
}

// Odds has a query's greatest score, the inverse of its softmax's total, and the mean gradient of its pattern.
struct alignas(16) Odds {
  float top, inverse, along, unused;
};

// attend gives the values mixed by the softmax of the scores, none of which leave registers.
template <int D, int P> INLINE void attend(View out, View q, View k, View v, Task t, Rule rule, Odds *odds) {
  typedef Tiles<D, P> T;
  int lines = blockDim.x / 2, mine = t.first + threadIdx.x / 32 * 16, g = threadIdx.x % 32 / 4;
  auto own = (typename T::Tile)shared(), keys = own + lines * T::PITCH, values = keys + T::STEP * T::PITCH;
  Lines queries = queriesOf(q, t, rule), allKeys = keysOf(k, t, !rule.cap);
  int2 range = keysSeen(t, rule, t.first, t.first + lines), seen = keysSeen(t, rule, mine, mine + 16);
  int positions[2] = {positionOf(t, rule, mine + g), positionOf(t, rule, mine + g + 8)};
  int clearFrom = keysSeen(t, rule, mine + 15, mine + 16).x, clearTo = keysSeen(t, rule, mine, mine + 1).y;
  float top[2] = {-3e38f, -3e38f}, total[2] = {}, scale = rule.cap ? 1 : rule.factor;
  typename T::Sums sums = {};
  releaseLater();
  awaitEarlier();
  T::stage(own, lines, queries, t.first, rule.depth);
  T::stage(keys, T::STEP, allKeys, range.x, rule.depth);
  ROLLED for (int first = range.x; first < range.y; first += T::STEP) {
    bool busy = mine < queries.count && first < seen.y && first + T::STEP > seen.x;
    typename T::Pairs s;
    awaitCopies<0>();
    __syncthreads();
    T::stage(values, T::STEP, keysOf(v, t), first, rule.depth);
    if (busy) {
      T::dots(s, own, keys, rule.depth);
      if (rule.cap) EACH_PAIR(T) s[n][i] = scoreOf(rule, s[n][i]).x;
      EACH_PAIR(T) s[n][i] *= scale;
      if (first < clearFrom || first + T::STEP > clearTo) {
        EACH_PAIR(T) if (first + j >= t.end || !sees(rule, positions[r], first + j)) s[n][i] = MINUS_INFINITY;
      }
      float higher[2] = {top[0], top[1]}, faded[2];
      EACH_PAIR(T) higher[r] = fmaxf(higher[r], s[n][i]);
      UNROLL for (int r = 0; r < 2; r++) {
        higher[r] = warpMax<4>(higher[r]);
        faded[r] = quickExp2((top[r] - higher[r]) * LOG2E);
        top[r] = higher[r], total[r] *= faded[r];
      }
      EACH_PAIR(T) total[r] += s[n][i] = quickExp2((s[n][i] - top[r]) * LOG2E);
      UNROLL for (int c = 0; c < D / 8; c++) UNROLL for (int i = 0; i < 4; i++) sums[c][i] *= faded[i / 2];
    }
    awaitCopies<0>();
    __syncthreads();
    if (first + T::STEP < range.y) T::stage(keys, T::STEP, allKeys, first + T::STEP, rule.depth);
    if (busy) T::mix(sums, s, values, rule.depth);
  }
  UNROLL for (int r = 0; r < 2; r++) {
    total[r] = 1 / warpSum<4>(total[r]);
    if (odds && threadIdx.x % 4 == 0 && mine + g + 8 * r < queries.count) odds[vectorOf(t, rule, mine + g + 8 * r)] = {top[r], total[r], 0, 0};
  }
  T::store(queriesOf(out, t, rule), mine, sums, total, rule.depth);
}

// The passes of attendBack, in order. The first finds Odds.along, and the rest a gradient each.
enum { ALONG, OF_QUERIES, OF_KEYS, OF_VALUES };

// attendBack finds the pattern again, from Odds. For the last two passes a block's own lines are keys.
template <int D, int P> INLINE void attendBack(View out, View q, View k, View v, View grad, Task t, Rule rule, Odds *odds, int pass) {
  typedef Tiles<D, P> T;
  bool byKeys = pass >= OF_KEYS;
  int lines = blockDim.x / 2, mine = t.first + threadIdx.x / 32 * 16, g = threadIdx.x % 32 / 4;
  auto own = (typename T::Tile)shared(), ownSecond = own + lines * T::PITCH, other = ownSecond + lines * T::PITCH, otherSecond = other + T::STEP * T::PITCH;
  // A side is the queries with the gradient, or the keys with the values.
  auto side = [&](bool keys, bool second) { return keys ? keysOf(second ? v : k, t, !second && !rule.cap) : queriesOf(second ? grad : q, t, rule); };
  int queries = t.count * rule.share;
  int2 range = keysSeen(t, rule, t.first, t.first + lines);
  if (byKeys) range = rule.bidirectional ? int2{0, queries} : int2{t.first * rule.share, min(t.end, t.first + lines + min(rule.window, t.end)) * rule.share};
  float along[2] = {}, scale = rule.cap ? 1 : rule.factor, inverseSquareCap = rule.cap ? 1 / (rule.cap * rule.cap) : 0;
  typename T::Sums sums = {};
  ROLLED for (int second = 0; second < 2; second++) T::stage(second ? ownSecond : own, lines, side(byKeys, second), t.first, rule.depth);
  ROLLED for (int first = range.x; first < range.y; first += T::STEP) {
    __syncthreads();
    ROLLED for (int second = 0; second < 2; second++) T::stage(second ? otherSecond : other, T::STEP, side(!byKeys, second), first, rule.depth);
    awaitCopies<0>();
    __syncthreads();
    if (mine >= (byKeys ? t.end : queries)) continue;
    typename T::Pairs s, back;
    T::dots(s, own, other, rule.depth);
    T::dots(back, ownSecond, otherSecond, pass == OF_VALUES ? 0 : rule.depth);
    if (rule.cap) EACH_PAIR(T) s[n][i] = scoreOf(rule, s[n][i]).x;
    withConstant(byKeys, [&](bool byKeys) {
      EACH_PAIR(T) {
        int query = byKeys ? first + j : mine + g + 8 * r, key = byKeys ? mine + g + 8 * r : first + j;
        bool seen = (query < queries) & (key < t.end) & sees(rule, positionOf(t, rule, query), key);
        const float *o = &odds[vectorOf(t, rule, min(query, queries - 1))].top;
        float score = s[n][i] * scale, slope = rule.factor * (1 - score * score * inverseSquareCap), share = quickExp2((score - o[0]) * LOG2E) * o[1];
        float by = pass == OF_VALUES ? 1 : pass == ALONG ? back[n][i] : (back[n][i] - o[2]) * slope;
        along[r] += s[n][i] = seen ? share * by : 0;
      }
    });
    if (pass != ALONG) T::mix(sums, s, pass == OF_VALUES ? otherSecond : other, rule.depth);
  }
  if (pass != ALONG) return T::store(byKeys ? keysOf(out, t) : queriesOf(out, t, rule), mine, sums, {1, 1}, rule.depth);
  UNROLL for (int r = 0; r < 2; r++) {
    along[r] = warpSum<4>(along[r]);
    if (threadIdx.x % 4 == 0 && mine + g + 8 * r < queries) odds[vectorOf(t, rule, mine + g + 8 * r)].along = along[r];
  }
}

// The rest is for patterns that a run observes. They are [row][head][span], with zeros past a text's end.

// findScores gives graph.Scores, or with grad, the gradient at the products.
template <int D> INLINE void findScores(float *out, int span, View q, View k, const float *grad, bool centred, Task t, Rule rule) {
  typedef Tiles<D, 3> T;
  int lines = blockDim.x / 2, mine = t.first + threadIdx.x / 32 * 16, g = threadIdx.x % 32 / 4, queries = t.count * rule.share;
  auto own = (typename T::Tile)shared(), keys = own + lines * T::PITCH;
  int2 range = keysSeen(t, rule, t.first, t.first + lines);
  int positions[2] = {positionOf(t, rule, mine + g), positionOf(t, rule, mine + g + 8)};
  Size starts[2] = {vectorOf(t, rule, mine + g) * span, vectorOf(t, rule, mine + g + 8) * span};
  T::stage(own, lines, queriesOf(q, t, rule), t.first, rule.depth);
  ROLLED for (int first = 0; first < span; first += T::STEP) {
    bool busy = first < range.y && first + T::STEP > range.x;
    typename T::Pairs s;
    __syncthreads();
    if (busy) T::stage(keys, T::STEP, keysOf(k, t, centred), first, rule.depth);
    __syncthreads();
    T::dots(s, own, keys, busy && mine < queries ? rule.depth : 0);
    EACH_PAIR(T) {
      int key = first + j;
      if (mine + g + 8 * r >= queries || key >= span) continue;
      Size at = starts[r] + key;
      float2 score = scoreOf(rule, s[n][i]);
      out[at] = key >= t.end ? 0 : !sees(rule, positions[r], key) ? (grad ? 0 : MINUS_INFINITY) : grad ? grad[at] * score.y : score.x;
    }
  }
}

// mixByPattern sums for each query the keys of x by their weights, or for each key the queries.
template <int D> INLINE void mixByPattern(View out, const float *weights, int span, View x, bool centred, bool byKeys, Task t, Rule rule) {
  typedef Tiles<D, 3> T;
  int mine = t.first + threadIdx.x / 32 * 16, g = threadIdx.x % 32 / 4, queries = t.count * rule.share;
  Lines other = byKeys ? queriesOf(x, t, rule) : keysOf(x, t, centred);
  typename T::Sums sums = {};
  ROLLED for (int first = 0; first < other.count; first += T::STEP) {
    typename T::Pairs s;
    bool any = false;
    withConstant(byKeys, [&](bool byKeys) {
      EACH_PAIR(T) {
        int query = byKeys ? first + j : mine + g + 8 * r, key = byKeys ? mine + g + 8 * r : first + j;
        const float *row = weights + vectorOf(t, rule, query) * span;
        s[n][i] = query < queries && key < t.end ? row[key] : 0;
        any |= s[n][i] != 0;
      }
    });
    __syncthreads();
    T::stage((typename T::Tile)shared(), T::STEP, other, first, rule.depth);
    __syncthreads();
    if (ballot(any)) T::mix(sums, s, (typename T::Tile)shared(), rule.depth);
  }
  T::store(byKeys ? keysOf(out, t) : queriesOf(out, t, rule), mine, sums, {1, 1}, rule.depth);
}

#define ATTEND(name, D, P)                                                                         \
  KERNEL(name, ALONE(128), const Task *tasks, RULE, VIEW(out), VIEW(q), VIEW(k), VIEW(v), Odds *odds) {   \
    attend<D, P>(AS_VIEW(out), AS_VIEW(q), AS_VIEW(k), AS_VIEW(v), tasks[blockIdx.x], AS_RULE, odds); \
  }

#define ATTEND_BACK(name, D, P)                                                                                             \
  KERNEL(name, ALONE(128), const Task *tasks, RULE, VIEW(out), VIEW(q), VIEW(k), VIEW(v), VIEW(grad), Odds *odds, int pass) {      \
    attendBack<D, P>(AS_VIEW(out), AS_VIEW(q), AS_VIEW(k), AS_VIEW(v), AS_VIEW(grad), tasks[blockIdx.x], AS_RULE, odds, pass); \
  }

#define ATTENTION(D)                                                                                                          \
  ATTEND(attend##D, D, 3)                                                                                                     \
  ATTEND(attend##D##_bf16, D, 1)                                                                                              \
  ATTEND_BACK(attend_back##D, D, 3)                                                                                           \
  ATTEND_BACK(attend_back##D##_bf16, D, 1)                                                                                    \
  KERNEL(scores##D, ALONE(128), const Task *tasks, RULE, float *out, int span, VIEW(q), VIEW(k), const float *grad, int centred) {   \
    findScores<D>(out, span, AS_VIEW(q), AS_VIEW(k), grad, centred, tasks[blockIdx.x], AS_RULE);                              \
  }                                                                                                                           \
  KERNEL(mix##D, ALONE(128), const Task *tasks, RULE, VIEW(out), const float *weights, int span, VIEW(x), int centred, int byKeys) { \
    mixByPattern<D>(AS_VIEW(out), weights, span, AS_VIEW(x), centred, byKeys, tasks[blockIdx.x], AS_RULE);                    \
  }
