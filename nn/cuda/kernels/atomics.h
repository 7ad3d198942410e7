// Atomics on whole numbers, for the test double, whose threads take turns.
#pragma once

#ifndef __CUDACC_RTC__
INLINE int atomicAdd(int *total, int n) { return (*total += n) - n; }
INLINE void atomicOr(unsigned *word, unsigned bits) { *word |= bits; }
#endif
