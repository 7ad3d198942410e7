// Ops on each line along an axis. The loops have a pass for each line, with the operands out and x. A line of x
// has n values, some way apart.
#include "atomics.h"
#include "loops.h"

typedef unsigned long long Key;
#define NO_KEY (~0ull)

// keyOf is that of ops.Argsort: a whole number that sorts as the value does, and then as its index.
INLINE Key keyOf(float v, unsigned index, bool descending) {
  unsigned word = v == 0 ? 0 : __float_as_uint(v);
  word = v != v ? ~0u : word ^ ((unsigned)((int)word >> 31) | 1u << 31);
  return (Key)(descending ? ~word : word) << 32 | index;
}

// leastKey is that of every step-th value from first on.
INLINE Key leastKey(const float *x, Size apart, int first, int step, int n, bool descending) {
  Key least = NO_KEY;
  for (int i = first; i < n; i += step) {
    Key key = keyOf(x[i * apart], i, descending);
    least = key < least ? key : least;
  }
  return least;
}

// argmax gives so many lanes to each line.
KERNEL(argmax, THREADS, const Loops *loops, int lines, float *out, const float *x, int n, Size apart, int lanes) {
  Size line = ((Size)blockIdx.x * THREADS + threadIdx.x) / lanes, at[2];
  int lane = threadIdx.x % lanes;
  Key best = NO_KEY, *room = (Key *)shared() + threadIdx.x;
  if (line < lines) place(at, loops, line), best = leastKey(x + at[1], apart, lane, lanes, n, true);
  for (int half = lanes / 2; half > 0; half /= 2) {
    if (lane >= half && lane < 2 * half) *room = best;
    __syncthreads();
    if (lane < half && room[half] < best) best = room[half];
  }
  if (lane == 0 && line < lines) out[at[0]] = best >> 32 == 0 ? __int_as_float(0x7fc00000) : (unsigned)best;
}

// cumsum gives each of a line's lanes a stretch of it. Both strides may be negative.
KERNEL(cumsum, THREADS, const Loops *loops, int lines, float *out, const float *x, int n, Size apart, int lanes, Size outApart) {
  Size line = ((Size)blockIdx.x * THREADS + threadIdx.x) / lanes, at[2];
  int lane = threadIdx.x % lanes, each = (n + lanes - 1) / lanes, from = lane * each, to = line < lines ? min(n, from + each) : 0;
  double sum = 0, *room = (double *)shared() + threadIdx.x;
  place(at, loops, line);
  if (lanes > 1) {
    for (int i = from; i < to; i++) sum += x[at[1] + i * apart];
    *room = sum, sum = 0;
    __syncthreads();
    for (int before = lane; before > 0; before--) sum += room[-before];
  }
  for (int i = from; i < to; i++) out[at[0] + i * outApart] = sum += x[at[1] + i * apart];
}

// A sort is bitonic, on lines of keys that are padded to a power of two, and lie end to end.
#define TILE 2048

// order does comparison number pair, between keys some way apart, in sorting runs of a given length.
INLINE void order(Key *keys, Size first, Size pair, int apart, int run, int padded) {
  Size i = 2 * pair - (pair & (apart - 1));
  Key a = keys[i], b = keys[i + apart];
  if ((a > b) == (((first + i) & run & (padded - 1)) == 0)) keys[i] = b, keys[i + apart] = a;
}

// sort_tiles does the steps within a tile for runs of some lengths. It reads x for the first, and after the last writes the kept indices.
KERNEL(sort_tiles, THREADS, const Loops *loops, int lines, float *out, const float *x, int n, Size apart, int descending, int kept, Size outApart,
       Key *keys, int bits, int shortest, int longest) {
  Key *tile = (Key *)shared();
  Size first = (Size)blockIdx.x * TILE, at[2];
  int padded = 1 << bits;
  for (int k = threadIdx.x; k < TILE; k += THREADS) {
    Size line = (first + k) >> bits, i = (first + k) & (padded - 1);
    tile[k] = shortest > 2 ? keys[first + k] : NO_KEY;
    if (shortest == 2 && line < lines && i < n) place(at, loops, line), tile[k] = keyOf(x[at[1] + i * apart], i, descending);
  }
  for (int run = shortest; run <= longest; run *= 2) {
    for (int gap = min(run, TILE) / 2; gap > 0; gap /= 2) {
      __syncthreads();
      for (int pair = threadIdx.x; pair < TILE / 2; pair += THREADS) order(tile, first, pair, gap, run, padded);
    }
  }
  __syncthreads();
  for (int k = threadIdx.x; k < TILE; k += THREADS) {
    Size line = (first + k) >> bits, i = (first + k) & (padded - 1);
    if (longest < padded) keys[first + k] = tile[k];
    else if (line < lines && i < kept) place(at, loops, line), out[at[0] + i * outApart] = (unsigned)tile[k];
  }
}

KERNEL(sort_step, THREADS, Key *keys, Size pairs, int apart, int run, int padded) {
  EACH(pair, pairs);
  order(keys, 0, pair, apart, run, padded);
}

INLINE int rankOf(Key key, const Key *keys, int count) {
  int rank = 0;
  for (int i = 0; i < count; i++) rank += keys[i] < key;
  return rank;
}

// sort_first finds the kept least keys of a block's line, which has more than THREADS values. The last of those can be no greater than
// the kept-th of any keys, such as each thread's least. Few pass that bound, and if more do than a tile holds, they give a tighter one.
KERNEL(sort_first, THREADS, const Loops *loops, int lines, float *out, const float *x, int n, Size apart, int descending, int kept, Size outApart) {
  Key *keys = (Key *)shared(), *bound = keys + TILE;
  int *found = (int *)(bound + 1), count = THREADS;
  Size at[2];
  place(at, loops, blockIdx.x);
  keys[threadIdx.x] = leastKey(x + at[1], apart, threadIdx.x, THREADS, n, descending);
  __syncthreads();
  do {
    for (int k = threadIdx.x; k < min(count, TILE); k += THREADS) {
      if (rankOf(keys[k], keys, min(count, TILE)) == kept - 1) *bound = keys[k];
    }
    __syncthreads();
    if (threadIdx.x == 0) *found = 0;
    __syncthreads();
    Key most = *bound;
    for (int i = threadIdx.x; i < n; i += THREADS) {
      Key key = keyOf(x[at[1] + i * apart], i, descending);
      int slot = key <= most ? atomicAdd(found, 1) : TILE;
      if (slot < TILE) keys[slot] = key;
    }
    __syncthreads();
    count = *found;
  } while (count > TILE);
  for (int k = threadIdx.x; k < count; k += THREADS) {
    int rank = rankOf(keys[k], keys, count);
    if (rank < kept) out[at[0] + rank * outApart] = (unsigned)keys[k];
  }
}
