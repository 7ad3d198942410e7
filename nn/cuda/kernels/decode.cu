// Attention for one new token of each text, which is all fetching. A block has one query head, and its teams share out the keys.
#include "attention.h"

#define TEAM 16
#define DECODERS 512

template <bool HALF> struct Stored {
  typedef float4 Quad;
  INLINE float4 widened(float4 x) { return x; }
};

template <> struct Stored<true> {
  typedef uint2 Quad;
  INLINE float4 widened(uint2 x) { return widen(x); }
};

// A lane has QUADS quads of a vector, whose depth is a multiple of 4.
template <int QUADS, bool HALF> INLINE void decode(View out, View q, View k, View v, const Task *tasks, Rule rule) {
  typedef typename Stored<HALF>::Quad Quad;
  const int teams = DECODERS / TEAM, ahead = HALF && QUADS > 1 ? 8 / QUADS : 4 / QUADS;
  releaseLater();
  Task t = tasks[blockIdx.x];
  int team = threadIdx.x / TEAM, lane = threadIdx.x % TEAM, head = blockIdx.y, quads = rule.depth / 4;
  int2 range = keysSeen(t, rule, 0, 1);
  auto at = [&](const View &x, int key) { return (const Quad *)x.at + ((t.base + key) * x.row + head / rule.share * x.head) / 4 + lane; };
  float4 query[QUADS] = {}, origin[QUADS] = {}, sum[QUADS] = {};
  float top = -3e38f, total = 0;
  awaitEarlier();
#define EACH_QUAD UNROLL for (int c = 0; c < QUADS; c++) if (lane + TEAM * c < quads)
  EACH_QUAD {
    query[c] = readQuad(q, t.start * q.row + head * q.head, 4 * (lane + TEAM * c), 4);
    if (!HALF && !rule.cap) origin[c] = Stored<HALF>::widened(at(k, 0)[TEAM * c]);
  }
  ROLLED for (int first = range.x; first < range.y; first += ahead * teams) {
    Quad keys[ahead][QUADS] = {}, values[ahead][QUADS] = {};
    UNROLL for (int i = 0; i < ahead; i++) {
      int key = first + i * teams + team;
      EACH_QUAD if (key < range.y) keys[i][c] = at(k, key)[TEAM * c], values[i][c] = at(v, key)[TEAM * c];
    }
    float scores[ahead], higher = top;
    UNROLL for (int i = 0; i < ahead; i++) {
      float dot = 0;
      UNROLL for (int c = 0; c < QUADS; c++) {
        float4 x = times(query[c], minus(Stored<HALF>::widened(keys[i][c]), origin[c]));
        dot += x.x + x.y + x.z + x.w;
      }
      dot = warpSum<TEAM>(dot);
      scores[i] = first + i * teams + team < range.y ? scoreOf(rule, dot).x : MINUS_INFINITY;
      higher = fmaxf(higher, scores[i]);
    }
    float faded = quickExp2((top - higher) * LOG2E);
    top = higher, total *= faded;
    UNROLL for (int c = 0; c < QUADS; c++) sum[c] = times(sum[c], fourOf(faded));
    UNROLL for (int i = 0; i < ahead; i++) {
      float odds = quickExp2((scores[i] - top) * LOG2E);
      total += odds;
      UNROLL for (int c = 0; c < QUADS; c++) sum[c] = plus(sum[c], times(fourOf(odds), Stored<HALF>::widened(values[i][c])));
    }
  }

  // Each warp then adds up some quads, with a lane for each team.
  float2 *tallies = (float2 *)shared();
  float4 *sums = (float4 *)(tallies + teams);
  if (lane == 0) tallies[team] = {top, total};
  EACH_QUAD sums[team * (quads + 1) + lane + TEAM * c] = sum[c];
  __syncthreads();
  float2 tally = tallies[threadIdx.x % 32];
  float share = quickExp2((tally.x - warpMax(tally.x)) * LOG2E);
  share /= warpSum(share * tally.y);
  for (int c = threadIdx.x / 32; c < quads; c += DECODERS / 32) {
    float4 x = times(sums[threadIdx.x % 32 * (quads + 1) + c], fourOf(share));
    x = {warpSum(x.x), warpSum(x.y), warpSum(x.z), warpSum(x.w)};
    if (threadIdx.x % 32 == 0) writeQuad(out, t.start * out.row + head * out.head, 4 * c, 4, x);
  }
}

#define DECODE(name, quads, half)                                                                 \
  KERNEL(name, ALONE(DECODERS), const Task *tasks, RULE, VIEW(out), VIEW(q), VIEW(k), VIEW(v)) {  \
    decode<quads, half>(AS_VIEW(out), AS_VIEW(q), AS_VIEW(k), AS_VIEW(v), tasks, AS_RULE);        \
  }

DECODE(decode64, 1, false)
DECODE(decode128, 2, false)
DECODE(decode256, 4, false)
DECODE(decode64_bf16, 1, true)
DECODE(decode128_bf16, 2, true)
DECODE(decode256_bf16, 4, true)
