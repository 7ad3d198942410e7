// Reading and adding at indices, which the host has checked.
#include "loops.h"

// take_at has the operands out, table and indices. A pass reads one index, of size, whose places are some way apart.
KERNEL(take_at, THREADS, const Loops *loops, int passes, float *out, const float *table, const float *indices, Size size, Size apart) {
  EACH(pass, passes);
  Size at[3];
  int n = place(at, loops, pass);
  Size index = (Size)indices[at[2]];
  const unsigned *stride = loops->loop[0].stride;
  storeRun(out + at[0], stride[0], n, loadRun(table + at[1] + (index < 0 ? index + size : index) * apart, stride[1], n));
}

// countBelow searches n sorted values.
INLINE int countBelow(const float *sorted, int n, float bound) {
  int low = 0;
  while (low < n) {
    int middle = (low + n) / 2;
    if (sorted[middle] < bound) low = middle + 1;
    else n = middle;
  }
  return low;
}

// add_at gives each place of out the sum of the values that have its index. Its operands are out, values, a line of
// sorted indices beside their order, and the place's own index. The count values for a line are some way apart.
KERNEL(add_at, THREADS, const Loops *loops, int passes, float *out, const float *values, const float *sorted, const float *order, int count, Size apart) {
  EACH(pass, passes);
  Size at[4];
  int n = place(at, loops, pass), from = countBelow(sorted + at[2], count, at[3]), to = countBelow(sorted + at[2], count, at[3] + 1);
  const unsigned *stride = loops->loop[0].stride;
  float4 sum = {};
  for (int i = from; i < to; i++) sum = plus(sum, loadRun(values + at[1] + (order ? (Size)order[at[2] + i] : 0) * apart, stride[1], n));
  storeRun(out + at[0], stride[0], n, sum);
}
