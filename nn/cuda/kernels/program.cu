// A chain of elementwise functions in one loop, with any reduction after it. The kernels interpret
// a program, four values at a time. Its registers are in shared memory.
#include "loops.h"

// These are in the order of functions in program.go.
enum {
  SAME, ADD, SUB, MUL, DIV, NEG, ABS, RELU, GT, GE, LT, LE, EQ, NE, MAXIMUM, MINIMUM, WHERE, SQRT, EXP,
  POW, SIGN, LOG, TANH, SIGMOID, SILU, GELU, GELU_TANH, SOFTPLUS, ELU, SIN, COS, ACOS, ERF, LOG1P, FLOOR, CEIL, ROUND
};

// An operand is a register, or LAST for the result of the step before, or counts the constants down from LAST - 1.
#define LAST (-1)

struct alignas(16) Step {
  short function, out;
  int x, y, z;
};

// Operand 0 of the loops is the result, and the leaves follow. Those start in the first registers.
struct Program {
  Loops loops;
  int leaves, steps, unused[2];
  Step step[24];
  float constants[72];
};

// These keep a NaN.
template <class T> INLINE T greater(T x, T y) { return x > y || x != x ? x : y; }
template <class T> INLINE T lesser(T x, T y) { return x < y || x != x ? x : y; }

INLINE float logistic(float x) { return 1 / (1 + expf(-x)); }

RARE float special(int function, float x, float y) {
  switch (function) {
  case POW: return powf(x, y);
  case SIGN: return x > 0 ? 1 : x < 0 ? -1 : x;
  case LOG: return logf(x);
  case TANH: return tanhf(x);
  case SIGMOID: return logistic(x);
  case SILU: return x * logistic(x);
  case GELU: return x * erfcf(x * -0.70710678f) / 2;
  case GELU_TANH: return x * logistic(x * (1.5957691f + 0.071354816f * x * x));
  case SOFTPLUS: return greater(x, 0.f) + log1pf(expf(-fabsf(x)));
  case ELU: return x > 0 ? x : expm1f(x);
  case SIN: return sinf(x);
  case COS: return cosf(x);
  case ACOS: return acosf(x);
  case ERF: return erff(x);
  case LOG1P: return log1pf(x);
  case FLOOR: return floorf(x);
  case CEIL: return ceilf(x);
  default: return rintf(x);
  }
}

#define LANE(field, formula)                           \
  {                                                    \
    [[maybe_unused]] float x = a.field, y = b.field, z = c.field; \
    a.field = formula;                                 \
  }
#define LANES(formula) LANE(x, formula) LANE(y, formula) LANE(z, formula) LANE(w, formula) return a

INLINE float4 apply(int function, float4 a, float4 b, float4 c) {
  switch (function) {
  case SAME: return a;
  case ADD: LANES(x + y);
  case SUB: LANES(x - y);
  case MUL: LANES(x * y);
  case DIV: LANES(x / y);
  case NEG: LANES(-x);
  case ABS: LANES(fabsf(x));
  case RELU: LANES(gate(x, x));
  case GT: LANES(x > y);
  case GE: LANES(x >= y);
  case LT: LANES(x < y);
  case LE: LANES(x <= y);
  case EQ: LANES(x == y);
  case NE: LANES(x != y);
  case MAXIMUM: LANES(greater(x, y));
  case MINIMUM: LANES(lesser(x, y));
  case WHERE: LANES(x != 0 ? y : z);
  case SQRT: LANES(sqrtf(x));
  case EXP: LANES(expf(x));
  default: LANES(special(function, x, y));
  }
}

INLINE float4 operand(int which, const Program *p, const float4 *registers, float4 last) {
  if (which >= 0) return registers[which * THREADS];
  if (which == LAST) return last;
  float v = p->constants[LAST - 1 - which];
  return {v, v, v, v};
}

// evaluate runs a program of at most N leaves on the n values of a pass. The first leaf also starts as the last result.
template <int N> INLINE float4 evaluate(const Program *p, const float *const (&leaves)[7], const Size (&at)[N + 1], int n) {
  float4 *registers = (float4 *)shared() + threadIdx.x, loaded[N] = {};
  int count = p->leaves, steps = p->steps;
  UNROLL for (int k = 0; k < N; k++) {
    if (k < count) loaded[k] = loadRun(leaves[k] + at[k + 1], p->loops.loop[0].stride[k + 1], n);
  }
  if (steps == 0) return loaded[0];
  UNROLL for (int k = 0; k < N; k++) {
    if (k < count) registers[k * THREADS] = loaded[k];
  }
  float4 last = loaded[0];
  ROLLED for (int i = 0; i < steps; i++) {
    Step s = p->step[i];
    last = apply(s.function, operand(s.x, p, registers, last), operand(s.y, p, registers, last), operand(s.z, p, registers, last));
    if (s.out >= 0) registers[s.out * THREADS] = last;
  }
  return last;
}

template <int N> INLINE void map(const Program *p, float *out, int passes, const float *const (&leaves)[7]) {
  EACH(pass, passes);
  Size at[N + 1];
  int n = place(at, &p->loops, pass);
  storeRun(out + at[0], p->loops.loop[0].stride[0], n, evaluate<N>(p, leaves, at, n));
}

// These are those of tensor.Reduction.
enum { SUM, MEAN, NORM, MAX, MIN };

INLINE double folded(int how, double total, double v) { return how < MAX ? total + v : how == MAX ? greater(total, v) : lesser(total, v); }

// Folding says how the passes of a program make kept results of so many terms each, and how a block shares them.
struct Folding {
  int how, kept, terms;
  int lanes; // the threads for one result
  int along; // whether the innermost loop is one of those reduced
  float count;
};

// reduce has block row y take one share of the terms. If there are several, their totals go to partial. A second
// launch then has those as its earlier ones.
template <int N> INLINE void reduce(const Program *p, float *out, Folding f, double *partial, const double *earlier, int shares, const float *const (&leaves)[7]) {
  int across = THREADS / f.lanes, apart = f.along ? 1 : across;
  int lane = f.along ? threadIdx.x % f.lanes : threadIdx.x / across;
  int result = blockIdx.x * across + (f.along ? threadIdx.x / f.lanes : threadIdx.x % across);
  double none = f.how < MAX ? 0 : f.how == MAX ? -INFINITE : INFINITE, total[4] = {none, none, none, none};
  auto passOf = [&](unsigned term) { return f.along ? result * f.terms + term : term * f.kept + result; };
  Size at[N + 1];
  for (int share = lane; result < f.kept && share < shares; share += f.lanes) {
    UNROLL for (int i = 0; i < 4; i++) total[i] = folded(f.how, total[i], earlier[((Size)share * f.kept + result) * 4 + i]);
  }
  for (unsigned term = blockIdx.y * f.lanes + lane; result < f.kept && !earlier && term < f.terms; term += gridDim.y * f.lanes) {
    int n = place(at, &p->loops, passOf(term));
    float4 quad = evaluate<N>(p, leaves, at, n);
    double v[4] = {quad.x, quad.y, quad.z, quad.w};
    UNROLL for (int i = 0; i < 4; i++) {
      if (i < n) total[i] = folded(f.how, total[i], f.how == NORM ? v[i] * v[i] : v[i]);
    }
  }
  if (f.along) {
    UNROLL for (int i = 1; i < 4; i++) total[0] = folded(f.how, total[0], total[i]), total[i] = none;
  }
  double *room = (double *)shared() + threadIdx.x;
  for (int half = f.lanes / 2; half > 0; half /= 2) {
    if (half == f.lanes / 2) __syncthreads(); // the room held registers
    if (lane >= half && lane < 2 * half) {
      UNROLL for (int i = 0; i < 4; i++) room[i * THREADS] = total[i];
    }
    __syncthreads();
    if (lane < half) {
      UNROLL for (int i = 0; i < 4; i++) total[i] = folded(f.how, total[i], room[i * THREADS + half * apart]);
    }
  }
  if (lane > 0 || result >= f.kept) return;
  if (partial) {
    UNROLL for (int i = 0; i < 4; i++) partial[((Size)blockIdx.y * f.kept + result) * 4 + i] = total[i];
    return;
  }
  int n = place(at, &p->loops, passOf(0));
  float v[4];
  UNROLL for (int i = 0; i < 4; i++) v[i] = f.how == MEAN ? total[i] / f.count : f.how == NORM ? sqrt(total[i]) : total[i];
  storeRun(out + at[0], p->loops.loop[0].stride[0], f.along ? 1 : n, {v[0], v[1], v[2], v[3]});
}

#define LEAVES const float *a, const float *b, const float *c, const float *d, const float *e, const float *f, const float *g
// A program of few leaves needs fewer registers, and so has more loads under way.
#define BOUNDS_2 THREADS, 4
#define BOUNDS_7 THREADS, 2
#define PROGRAM_KERNELS(N)                                                                                                       \
  KERNEL(map_##N, BOUNDS_##N, const Program *p, float *out, int passes, LEAVES) { map<N>(p, out, passes, {a, b, c, d, e, f, g}); }  \
  KERNEL(reduce_##N, BOUNDS_##N, const Program *p, float *out, int how, int kept, int terms, int lanes, int along, float count,     \
         double *partial, const double *earlier, int shares, LEAVES) {                                                           \
    reduce<N>(p, out, {how, kept, terms, lanes, along, count}, partial, earlier, shares, {a, b, c, d, e, f, g});                 \
  }
PROGRAM_KERNELS(2)
PROGRAM_KERNELS(7)
