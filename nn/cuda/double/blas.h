// What the doubles of cuBLAS and cuBLASLt share. Their matrices are column-major.
#pragma once
#include "double.h"

// These are cublasStatus_t's.
enum { NOT_INITIALIZED = 1, ALLOC_FAILED = 3, INVALID_VALUE = 7, EXECUTION_FAILED = 13 };
#undef NEED
#define NEED(ok, status) \
  if (!(ok)) return refuse((CUresult)status, __func__, #ok)

#define API extern "C" __attribute__((visibility("default"))) int
