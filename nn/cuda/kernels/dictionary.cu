// Training a sparse dictionary. A matrix has rows of 4 quads floats, and a block has a thread for each quad unless it says otherwise.
// A "half" is a copy in float16. Integer atomics decide only where things are listed, and never the order of a sum.
#include "atomics.h"
#include "common.h"

#ifdef __CUDACC_RTC__
#define UNROLL_BY_6 _Pragma("unroll 6")
#else
#define UNROLL_BY_6
#endif

INLINE float dot(float4 a, float4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
INLINE float4 times(float by, float4 a) { return {by * a.x, by * a.y, by * a.z, by * a.w}; }
INLINE void addTimes(float4 &sum, float by, float4 a) { sum.x += by * a.x, sum.y += by * a.y, sum.z += by * a.z, sum.w += by * a.w; }
INLINE uint2 narrow(float4 v) { return {packF16(v.x, v.y), packF16(v.z, v.w)}; }
INLINE float4 widen(float4 v) { return v; }
INLINE float4 widen(uint2 v) {
  float2 low = widenF16(v.x), high = widenF16(v.y);
  return {low.x, low.y, high.x, high.y};
}

// total adds a value from each thread of a block, and gives them all the sum. It uses 32 floats of room.
INLINE float total(float *room, float v) {
  v = warpSum(v);
  __syncthreads();
  if (threadIdx.x % 32 == 0) room[threadIdx.x / 32] = v;
  __syncthreads();
  return warpSum(threadIdx.x % 32 < blockDim.x / 32 ? room[threadIdx.x % 32] : 0);
}

// Limits is what one step's kernels tell each other.
struct Limits {
  float length, bias; // the greatest of any feature's encoder
  int crowded;        // how many features have more than CROWD entries
};

// dictionary_rows has a warp normalise each row, and measure it. Its first block sets the limits instead.
KERNEL(dictionary_rows, THREADS, float4 *x, uint2 *half, float *norms, const float *source, int rows, int width, int quads, const float *centre, float scale,
       Limits *limits, const float *lengths, const float *bias, int features) {
  int lane = threadIdx.x % 32, row = (blockIdx.x - 1) * (THREADS / 32) + threadIdx.x / 32;
  if (blockIdx.x == 0) {
    float length = 0, most = 0, *room = shared();
    for (int f = threadIdx.x; f < features; f += THREADS) length = fmaxf(length, lengths[f]), most = fmaxf(most, fabsf(bias[f]));
    length = warpMax(length), most = warpMax(most);
    if (lane == 0) room[threadIdx.x / 32] = length, room[8 + threadIdx.x / 32] = most;
    __syncthreads();
    for (int i = 0; i < THREADS / 32; i++) length = fmaxf(length, room[i]), most = fmaxf(most, room[8 + i]);
    if (threadIdx.x == 0) *limits = {length, most, 0};
    return;
  }
  float square = 0;
  for (int q = lane; q < quads && row < rows; q += 32) {
    float v[4];
    UNROLL for (int i = 0; i < 4; i++) v[i] = 4 * q + i < width ? (source[(Size)row * width + 4 * q + i] - centre[4 * q + i]) * scale : 0;
    float4 quad = {v[0], v[1], v[2], v[3]};
    x[(Size)row * quads + q] = quad, half[(Size)row * quads + q] = narrow(quad), square += dot(quad, quad);
  }
  square = warpSum(square);
  if (lane == 0 && row < rows) norms[row] = sqrtf(square);
}

// Entry is a feature of a row. A row has k, the greatest first, of which those with the index -1 are none.
struct alignas(8) Entry {
  int index;
  float value;
};

// ROOM is the most candidates at once. k is at most a quarter of it.
#define ROOM 512
// A row has so many threads, each of which finds the greatest of two parts of its scores.
#define CHOOSERS 128
#define CHOOSERS_BOUNDS CHOOSERS, 6
#define TOPS (2 * CHOOSERS)

INLINE void unpack(float (&score)[8], uint4 words) {
  float4 low = widen(uint2{words.x, words.y}), high = widen(uint2{words.z, words.w});
  score[0] = low.x, score[1] = low.y, score[2] = low.z, score[3] = low.w, score[4] = high.x, score[5] = high.y, score[6] = high.z, score[7] = high.w;
}

// kthOfTops has a warp find the k-th greatest of TOPS values of float16, or 0 if that is more.
INLINE float kthOfTops(const float *values, int k) {
  int own[TOPS / 32], found = 0;
  UNROLL for (int i = 0; i < TOPS / 32; i++) own[i] = __float_as_int(values[32 * i + threadIdx.x]);
  ROLLED for (int bit = 1 << 30; bit >= 1 << 13; bit /= 2) {
    int above = 0;
    UNROLL for (int i = 0; i < TOPS / 32; i++) above += __popc(ballot(own[i] >= (found | bit)));
    if (above >= k) found |= bit;
  }
  return __int_as_float(found);
}

// dictionary_choose has a block find a row's k greatest pre-activations above 0. Their scores in float16 are within a margin
// that holds for any input, so they only rule out features, and the rest are computed in float32. If not exact, the scores are the values.
KERNEL(dictionary_choose, CHOOSERS_BOUNDS, Entry *code, int k, const uint4 *scores, int features, const float4 *x, const float *norms, int quads,
       const float4 *encoder, const float *bias, const Limits *limits, int exact) {
  float4 *row = (float4 *)shared();
  Entry *list = (Entry *)(row + quads);
  float *tops = (float *)(list + ROOM), *bound = tops + TOPS;
  int *found = (int *)(bound + 1), octets = (features + 7) / 8, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  scores += (Size)blockIdx.x * octets;

  // Each factor and the result are rounded to 11 bits, the sum is cut to 23 at each term, and the smallest numbers lose 2^-25.
  float norm = norms[blockIdx.x], reach = norm * limits->length + limits->bias, parts[2] = {}, score[8];
  float margin = reach * (1.51f / 1024 + quads * 0x1p-21f) + 0x1p-24f * (quads * (norm + limits->length) + 2);
  bool overflows = !(reach + norm + limits->length < 60000);
  exact = exact || overflows;
  UNROLL_BY_6 for (int i = threadIdx.x; i < octets; i += CHOOSERS) {
    unpack(score, scores[i]);
    UNROLL for (int j = 0; j < 8; j++) parts[j / 4] = fmaxf(parts[j / 4], score[j]);
  }
  tops[threadIdx.x] = parts[0], tops[CHOOSERS + threadIdx.x] = parts[1];
  for (int q = threadIdx.x; exact && q < quads; q += CHOOSERS) row[q] = x[(Size)blockIdx.x * quads + q];
  __syncthreads();
  if (warp == 0) {
    float kth = kthOfTops(tops, k);
    if (lane == 0) *bound = !exact ? fmaxf(kth, 1e-30f) : fmaxf(kth - 2 * margin, -margin), *found = 0;
  }
  __syncthreads();

  // If the candidates are too many, they are taken again a window at a time, beside the best so far.
  float least = *bound, top = fmaxf(parts[0], parts[1]);
  int kept = 0;
  auto enlist = [&](int octet) {
    unpack(score, scores[octet]);
    UNROLL for (int j = 0; j < 8; j++) {
      int slot = (score[j] >= least || overflows) && 8 * octet + j < features ? atomicAdd(found, 1) : ROOM;
      if (slot < ROOM) list[slot] = {8 * octet + j, score[j]};
    }
  };
  for (int first = 0, window = octets; first < octets;) {
    for (int i = first + threadIdx.x; window < octets && i < min(first + window, octets); i += CHOOSERS) enlist(i);
    for (int i = threadIdx.x; window == octets && (top >= least || overflows) && i < octets; i += 6 * CHOOSERS) { // with the loads under way together
      unsigned passing = 0;
      UNROLL for (int j = 0; j < 6; j++) {
        unpack(score, scores[min(i + j * CHOOSERS, octets - 1)]);
        float most = fmaxf(fmaxf(fmaxf(score[0], score[1]), fmaxf(score[2], score[3])), fmaxf(fmaxf(score[4], score[5]), fmaxf(score[6], score[7])));
        passing |= ((most >= least || overflows) && i + j * CHOOSERS < octets) << j;
      }
      for (; passing; passing &= passing - 1) enlist(i + __popc((passing - 1) & ~passing) * CHOOSERS);
    }
    __syncthreads();
    int count = *found;
    if (count > ROOM) {
      window = ROOM / 16, count = 0;
    } else {
      first += window;
    }
    for (int c = kept + warp; exact && c < count; c += CHOOSERS / 32) {
      int f = list[c].index;
      float sum = 0;
      const float4 *weights = encoder + (Size)f * quads;
      ROLLED for (int q = lane; q < quads; q += 6 * 32) {
        float4 w[6];
        UNROLL for (int i = 0; i < 6; i++) w[i] = q + 32 * i < quads ? weights[q + 32 * i] : float4{};
        UNROLL for (int i = 0; i < 6; i++) sum += dot(w[i], row[min(q + 32 * i, quads - 1)]);
      }
      sum = warpSum(sum) + bias[f];
      if (lane == 0) list[c].value = sum > 0 ? sum : 0;
    }
    __syncthreads();
    Entry own[ROOM / CHOOSERS];
    int rank[ROOM / CHOOSERS];
    UNROLL for (int i = 0; i < ROOM / CHOOSERS; i++) {
      int c = i * CHOOSERS + threadIdx.x;
      rank[i] = c < count ? 0 : k, own[i] = list[min(c, max(count, 1) - 1)];
      ROLLED for (int other = 0; c < count && other < count; other++) {
        Entry e = list[other];
        rank[i] += e.value > own[i].value || (e.value == own[i].value && e.index < own[i].index);
      }
    }
    __syncthreads();
    UNROLL for (int i = 0; i < ROOM / CHOOSERS; i++) {
      if (rank[i] < k) list[rank[i]] = own[i];
    }
    kept = min(count, k);
    if (threadIdx.x == 0) *found = kept;
    __syncthreads();
  }
  if (threadIdx.x < k) code[(Size)blockIdx.x * k + threadIdx.x] = threadIdx.x < kept && list[threadIdx.x].value > 0 ? list[threadIdx.x] : Entry{-1, 0};
}

// A feature with more than CROWD entries is shared among SHARES blocks.
#define CROWD 256
#define SHARES 16

// Columns is a code by feature: a bit for each row, how many are set, and where they are, the values. Those that are
// crowded are listed, and each knows its slot in that list.
struct Columns {
  unsigned *bits;
  int *counts, *crowded, *slots;
  float *values;
  int rows, words;
};
#define COLUMNS unsigned *bits, int *counts, int *crowded, int *slots, float *values, int rows
#define COLUMNS_OF {bits, counts, crowded, slots, values, rows, (rows + 31) / 32}

// decode writes a row's error, which is its reconstruction less itself, and enters its code in the columns.
template <class Quad>
INLINE void decode(float4 *errors, uint2 *half, float *losses, const Entry *code, int k, const Quad *decoder, const float4 *bias, const float4 *x, int quads,
                   Columns c, Limits *limits) {
  Entry *list = (Entry *)(shared() + 32);
  int row = blockIdx.x, q = threadIdx.x;
  for (int i = threadIdx.x; i < (k + 7) / 8 * 8; i += blockDim.x) {
    Entry e = i < k ? code[(Size)row * k + i] : Entry{-1, 0};
    list[i] = {max(e.index, 0), e.value};
  }
  __syncthreads();
  float4 sum = {};
  if (q < quads) {
    sum = bias[q];
    addTimes(sum, -1, x[(Size)row * quads + q]);
    for (int first = 0; first < k; first += 8) {
      Quad direction[8];
      UNROLL for (int i = 0; i < 8; i++) direction[i] = decoder[(Size)list[first + i].index * quads + q];
      UNROLL for (int i = 0; i < 8; i++) addTimes(sum, list[first + i].value, widen(direction[i]));
    }
    errors[(Size)row * quads + q] = sum;
    if (half) half[(Size)row * quads + q] = narrow(sum);
  }
  float loss = total(shared(), dot(sum, sum));
  if (threadIdx.x == 0) losses[row] = loss;
  for (int i = threadIdx.x; i < k && list[i].value > 0; i += blockDim.x) {
    int f = list[i].index;
    c.values[(Size)f * c.rows + row] = list[i].value;
    atomicOr(c.bits + (Size)f * c.words + row / 32, 1u << row % 32);
    if (atomicAdd(c.counts + f, 1) == CROWD) c.crowded[c.slots[f] = atomicAdd(&limits->crowded, 1)] = f;
  }
}

// Sums are a thread's part of a feature's gradients, before they are divided by half the rows.
struct Sums {
  float4 encoder, decoder;
  float bias;
};

// addEntries adds those that some words of feature f's column have, which are at most CROWD, and clears the words. It loads a GROUP at a time.
template <int GROUP, class Quad> INLINE void addEntries(Sums &s, Columns c, int f, int from, int to, float4 direction, const Quad *errors, const Quad *x, int quads) {
  float *parts = shared() + 32;
  Entry *list = (Entry *)(parts + 2 * 32 * 8);
  int *found = (int *)(list + CROWD + 8), lane = threadIdx.x % 32, q = min(threadIdx.x, quads - 1);
  __syncthreads();
  if (threadIdx.x < 32) {
    int each = (to - from + 31) / 32, first = from + lane * each, end = min(to, first + each), own = 0;
    unsigned *column = c.bits + (Size)f * c.words;
    for (int w = first; w < end; w++) own += __popc(column[w]);
    int at = own;
    UNROLL for (int back = 1; back < 32; back *= 2) {
      int before = shuffle(at, max(lane - back, 0));
      at += lane >= back ? before : 0;
    }
    int count = shuffle(at, 31);
    at -= own;
    for (int w = first; w < end && own > 0; w++) {
      for (unsigned word = column[w]; word; word &= word - 1) list[at++].index = 32 * w + __popc((word - 1) & ~word);
      column[w] = 0;
    }
    __syncwarp();
    for (int i = lane; i < count; i += 32) list[i].value = c.values[(Size)f * c.rows + list[i].index];
    if (lane < GROUP) list[count + lane] = {0, 0};
    if (lane == 0) *found = count;
  }
  __syncthreads();
  for (int first = 0, count = *found; first < count; first += GROUP) {
    float *room = parts + first / GROUP % 2 * 32 * 8;
    Quad error[GROUP], row[GROUP];
    float slope[GROUP];
    UNROLL for (int i = 0; i < GROUP; i++) error[i] = errors[(Size)list[first + i].index * quads + q], row[i] = x[(Size)list[first + i].index * quads + q];
    UNROLL for (int i = 0; i < GROUP; i++) addTimes(s.decoder, list[first + i].value, widen(error[i])), slope[i] = dot(direction, widen(error[i]));
    // Lanes swap halves of their slopes until each has one to sum: lane i then has that of entry i % GROUP.
    UNROLL for (int half = GROUP / 2; half > 0; half /= 2) {
      UNROLL for (int i = 0; i < half; i++) {
        bool upper = lane & half;
        slope[i] = (upper ? slope[i + half] : slope[i]) + shuffleXor(upper ? slope[i] : slope[i + half], half);
      }
    }
    UNROLL for (int mask = GROUP; mask < 32; mask *= 2) slope[0] += shuffleXor(slope[0], mask);
    if (lane < GROUP) room[threadIdx.x / 32 * GROUP + lane] = slope[0];
    __syncthreads();
    float whole = 0;
    for (int warp = 0; warp < blockDim.x / 32; warp++) whole += room[warp * GROUP + lane % GROUP];
    if (first + lane % GROUP >= count) whole = 0;
    UNROLL for (int i = 0; i < GROUP; i++) {
      float by = shuffle(whole, i);
      addTimes(s.encoder, by, widen(row[i])), s.bias += by;
    }
  }
}

INLINE float4 ownQuad(const float4 *matrix, Size row, int quads) { return threadIdx.x < quads ? matrix[row * quads + threadIdx.x] : float4{}; }

// BAND is how many rows of errors one block sums, for the decoder's bias.
#define BAND 32

// shares has its first blocks sum the bands. The rest take turns at the shares of crowded features, each of which has 2 quads + 1 in partial.
template <int GROUP, class Quad>
INLINE void shares(float4 *partial, float4 *bands, Columns c, const Limits *limits, const float4 *decoder, const Quad *errors, const Quad *x, int quads) {
  int q = threadIdx.x, bandCount = (c.rows + BAND - 1) / BAND;
  if (blockIdx.x < bandCount) {
    float4 sum = {};
    UNROLL_BY_6 for (int row = blockIdx.x * BAND; q < quads && row < min(c.rows, (blockIdx.x + 1) * BAND); row++) sum = plus(sum, widen(errors[(Size)row * quads + q]));
    if (q < quads) bands[(Size)blockIdx.x * quads + q] = sum;
    return;
  }
  for (int task = blockIdx.x - bandCount; task < limits->crowded * SHARES; task += gridDim.x - bandCount) {
    int f = c.crowded[task / SHARES], each = (c.words + SHARES - 1) / SHARES, end = min(c.words, (task % SHARES + 1) * each);
    Sums s = {};
    for (int from = task % SHARES * each; from < end; from += CROWD / 32) addEntries<GROUP>(s, c, f, from, min(end, from + CROWD / 32), ownQuad(decoder, f, quads), errors, x, quads);
    float4 *own = partial + (Size)task * (2 * quads + 1);
    if (q < quads) own[q] = s.encoder, own[quads + q] = s.decoder;
    if (q == 0) own[2 * quads].x = s.bias;
  }
}

// finish writes a feature's gradients, less the part along its direction, and the square of their norm.
INLINE void finish(float4 *grad, float *squares, int f, int features, int quads, float4 direction, float4 encoder, float4 decoder, float bias) {
  if (threadIdx.x >= quads) encoder = decoder = {};
  addTimes(decoder, -total(shared(), dot(decoder, direction)), direction);
  float square = total(shared(), dot(encoder, encoder) + dot(decoder, decoder));
  if (threadIdx.x < quads) grad[(Size)f * quads + threadIdx.x] = encoder, grad[(Size)(features + f) * quads + threadIdx.x] = decoder;
  if (threadIdx.x == 0) squares[f] = square + bias * bias;
}

// back has a block for the decoder's bias, whose square comes last, and then one for each feature. It scales their sums by a factor.
template <int GROUP, class Quad>
INLINE void back(float4 *grad, float *squares, int features, const float4 *partial, const float4 *bands, Columns c, const float4 *decoder, const Quad *errors,
                 const Quad *x, int quads, float by) {
  int f = blockIdx.x - 1, q = threadIdx.x;
  float4 *biases = grad + 2 * (Size)features * quads;
  Sums s = {};
  if (f < 0) {
    UNROLL_BY_6 for (int band = 0; band < (c.rows + BAND - 1) / BAND; band++) addTimes(s.decoder, by, ownQuad(bands, band, quads));
    float square = total(shared(), dot(s.decoder, s.decoder));
    if (q < quads) biases[q] = s.decoder;
    if (q == 0) squares[features] = square;
    return;
  }
  float4 direction = ownQuad(decoder, f, quads);
  int count = c.counts[f];
  if (count > 0 && count <= CROWD) addEntries<GROUP>(s, c, f, 0, c.words, direction, errors, x, quads);
  ROLLED for (int share = 0; count > CROWD && share < SHARES; share++) {
    const float4 *own = partial + ((Size)c.slots[f] * SHARES + share) * (2 * quads + 1);
    s.encoder = plus(s.encoder, ownQuad(own, 0, quads)), s.decoder = plus(s.decoder, ownQuad(own, 1, quads)), s.bias += own[2 * quads].x;
  }
  if (q == 0) ((float *)(biases + quads))[f] = by * s.bias;
  finish(grad, squares, f, features, quads, direction, times(by, s.encoder), times(by, s.decoder), by * s.bias);
}

#define WIDEST 1024
#define DECODE_KERNEL(name, Quad)                                                                                                     \
  KERNEL(dictionary_decode_##name, WIDEST, float4 *errors, uint2 *half, float *losses, const Entry *code, int k, const Quad *decoder, \
         const float4 *bias, const float4 *x, int quads, Limits *limits, COLUMNS) {                                                   \
    decode(errors, half, losses, code, k, decoder, bias, x, quads, COLUMNS_OF, limits);                                               \
  }
DECODE_KERNEL(float, float4)
DECODE_KERNEL(half, uint2)

// A block of more than THREADS has registers for smaller groups.
#define NARROW_BOUNDS THREADS, 3
#define WIDE_BOUNDS WIDEST, 1
#define BACK_KERNELS(name, Quad, GROUP, WIDTH)                                                                                                  \
  KERNEL(dictionary_shares_##name, WIDTH##_BOUNDS, float4 *partial, float4 *bands, const Limits *limits, const float4 *decoder,                 \
         const Quad *errors, const Quad *x, int quads, COLUMNS) {                                                                               \
    shares<GROUP>(partial, bands, COLUMNS_OF, limits, decoder, errors, x, quads);                                                               \
  }                                                                                                                                             \
  KERNEL(dictionary_back_##name, WIDTH##_BOUNDS, float4 *grad, float *squares, int features, const float4 *partial, const float4 *bands,        \
         const float4 *decoder, const Quad *errors, const Quad *x, int quads, float by, COLUMNS) {                                              \
    back<GROUP>(grad, squares, features, partial, bands, COLUMNS_OF, decoder, errors, x, quads, by);                                            \
  }
BACK_KERNELS(float, float4, 4, NARROW)
BACK_KERNELS(half, uint2, 8, NARROW)
BACK_KERNELS(float_wide, float4, 2, WIDE)
BACK_KERNELS(half_wide, uint2, 4, WIDE)

// dictionary_tally is one block of WIDEST. It sums the losses, the entries, the squares and the features that are now dead, and clears the counts.
KERNEL(dictionary_tally, WIDEST, float4 *summary, const float *losses, int rows, int *counts, const float *squares, float *silent, int features, float window) {
  float4 sum = {0, 0, threadIdx.x == 0 ? squares[features] : 0, 0};
  for (int row = threadIdx.x; row < rows; row += WIDEST) sum.x += losses[row];
  for (int first = threadIdx.x; first < features; first += 8 * WIDEST) {
    int count[8];
    float quiet[8];
    UNROLL for (int i = 0, f = first; i < 8; i++, f += WIDEST) {
      if (f < features) count[i] = counts[f], quiet[i] = silent[f] + 1, sum.z += squares[f];
    }
    UNROLL for (int i = 0, f = first; i < 8; i++, f += WIDEST) {
      if (f < features) counts[f] = 0, silent[f] = count[i] ? 0 : quiet[i], sum.y += count[i], sum.w += !count[i] && quiet[i] >= window;
    }
  }
  sum = {total(shared(), sum.x), total(shared(), sum.y), total(shared(), sum.z), total(shared(), sum.w)};
  if (threadIdx.x == 0) *summary = sum;
}

// dictionary_project is finish for gradients that are there already. If some features are chosen, it has a block for each, and first adds more to theirs.
KERNEL(dictionary_project, WIDEST, float4 *grad, float *squares, int features, const float4 *decoder, int quads, const Size *chosen, const float *moreEncoder,
       const float *moreDecoder, const float *moreBias, int width) {
  int f = chosen ? chosen[blockIdx.x] : blockIdx.x, c = 4 * threadIdx.x;
  float4 encoder = ownQuad(grad, f, quads), direction = ownQuad(grad, features + f, quads);
  float *biases = (float *)(grad + (2 * (Size)features + 1) * quads), bias = biases[f] + (chosen ? moreBias[blockIdx.x] : 0);
  if (chosen && c < width) {
    encoder = plus(encoder, loadQuad(moreEncoder + (Size)blockIdx.x * width, c, width));
    direction = plus(direction, loadQuad(moreDecoder + (Size)blockIdx.x * width, c, width));
  }
  finish(grad, squares, f, features, quads, ownQuad(decoder, f, quads), encoder, direction, bias);
  if (threadIdx.x == 0) biases[f] = bias;
}

struct Adam {
  float clip, meanShare, squareShare, rate, epsilon;
};

INLINE void step(float &weight, float grad, float &mean, float &power, Adam a) {
  grad *= a.clip, mean += a.meanShare * (grad - mean), power += a.squareShare * (grad * grad - power);
  weight -= a.rate * mean / (sqrtf(power) + a.epsilon);
}

INLINE void step(float4 &w, float4 g, float4 &m, float4 &p, Adam a) {
  step(w.x, g.x, m.x, p.x, a), step(w.y, g.y, m.y, p.y, a), step(w.z, g.z, m.z, p.z, a), step(w.w, g.w, m.w, p.w, a);
}

// dictionary_step has a block for each row of the two matrices, and then enough for the vectors, which are not negative from
// quad positive on. It leaves alone a feature whose square has been 0 for so many steps, and counts those in nextIdle.
// With no grad it only makes the copies: the halves, and the lengths of the encoder's rows.
KERNEL(dictionary_step, WIDEST, float4 *weights, const float4 *grad, float4 *mean, float4 *power, Size count, Size positive, int features, int quads,
       const float *squares, const float *idle, float *nextIdle, float rest, float clip, float meanShare, float squareShare, float rate, float epsilon,
       uint2 *halfEncoder, uint2 *halfDecoder, uint2 *halfBias, float *lengths) {
  int row = blockIdx.x, f = row % features;
  bool vector = row >= 2 * features;
  Size at = (Size)row * quads + threadIdx.x;
  bool owned = threadIdx.x < quads && at < count;
  if (grad && !vector) {
    float steps = squares[f] > 0 ? 0 : idle[f] + 1;
    if (row < features && threadIdx.x == 0) nextIdle[f] = steps;
    if (steps >= rest) return;
  }
  float4 w = owned ? weights[at] : float4{};
  if (grad && owned) {
    float4 m = mean[at], p = power[at];
    step(w, grad[at], m, p, {clip, meanShare, squareShare, rate, epsilon});
    mean[at] = m, power[at] = p;
  }
  float length = sqrtf(total(shared(), dot(w, w)));
  if (!owned) return;
  if (at >= positive) w = gate(w, w);
  if (grad && row >= features && !vector && length > 0) w = times(1 / length, w);
  if (grad) weights[at] = w;
  Size inBias = at - (2 * (Size)features + 1) * quads;
  if (halfEncoder && row < features) halfEncoder[at] = narrow(w);
  if (halfDecoder && row >= features && !vector) halfDecoder[(Size)f * quads + threadIdx.x] = narrow(w);
  if (halfBias && inBias >= 0 && inBias < (features + 7) / 8 * 2) halfBias[inBias] = narrow(w);
  if (lengths && row < features && threadIdx.x == 0) lengths[f] = length;
}
