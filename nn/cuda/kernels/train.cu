// The optimisers.
#include "common.h"

// Update is graph.Update. It is read from memory, so that one graph serves every step.
struct Update {
  float clip, meanShare, squareShare, keep, rate, epsilon, muonKeep, muonRate;
};

// squares sums the squares of a share of vector blockIdx.y, into partial[block][vector].
KERNEL(squares, THREADS, float *partial, const float *x, Size size) {
  float sum = 0;
  x += blockIdx.y * size;
  for (Size i = blockIdx.x * THREADS + threadIdx.x; i < size; i += gridDim.x * THREADS) sum += x[i] * x[i];
  sum = blockSum(shared(), sum);
  if (threadIdx.x == 0) partial[blockIdx.x * gridDim.y + blockIdx.y] = sum;
}

// shrink scales each vector by limit / (its norm + epsilon), but by no more than most.
KERNEL(shrink, THREADS, float *x, Size size, const float *squares, float limit, float epsilon, float most) {
  EACH(i, size);
  x[blockIdx.y * size + i] *= fminf(most, limit / (sqrtf(squares[blockIdx.y]) + epsilon));
}

// adam leaves alone each group of weights whose byte in others is set.
KERNEL(adam, THREADS, float *weights, Size count, const float *grad, float *mean, float *square, const Update *u, const unsigned char *others, int group) {
  EACH(i, count);
  if (others[i / group]) return;
  float g = grad[i], m = mean[i] += u->meanShare * (g - mean[i]), s = square[i] += u->squareShare * (g * g - square[i]);
  weights[i] = u->keep * weights[i] - u->rate * m / (sqrtf(s) + u->epsilon);
}

KERNEL(nesterov, THREADS, float *direction, Size count, const float *grad, float *momentum, float beta) {
  EACH(i, count);
  float g = (1 - beta) * grad[i], m = momentum[i] = beta * momentum[i] + g;
  direction[i] = beta * m + g;
}

KERNEL(descend, THREADS, float *weights, Size count, const float *direction, const Update *u, float gain) {
  EACH(i, count);
  weights[i] = u->muonKeep * weights[i] - u->muonRate * gain * direction[i];
}
