// A test double of the CUDA driver and cuBLAS, which runs the real kernel sources
// on the host. It is stricter than the driver: what that leaves undefined, it
// refuses or makes wrong.
//
//   - Work runs only when its stream is waited for, so early reads are stale.
//   - New device and shared memory hold NaN, and AddressSanitizer guards both.
//   - A block's warps run one by one up to each barrier, as do a warp's lanes up to what they
//     do together: forwards in one block and backwards in the next, so a missing barrier changes the result.
//     Blocks likewise run backwards in every other launch.
//
// The environment sets the device: DOUBLE_DEVICES, DOUBLE_DRIVER, DOUBLE_CHIP (80 for
// sm_80), DOUBLE_MEGABYTES, DOUBLE_GRAPH_MEGABYTES (that a graph needs free), DOUBLE_STUB,
// DOUBLE_BUSY (another process holds it), and DOUBLE_FAIL_AFTER (launches, before a fault).
// With DOUBLE_DRY set, calls are checked but nothing runs, so any size is quick.
#pragma once
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <functional>

#include "host.h"

// refuse prints why a call fails.
CUresult refuse(CUresult result, const char *call, const char *why);
#define NEED(ok, result) \
  if (!(ok)) return refuse(CUDA_ERROR_##result, __func__, #ok)

// enqueue adds work to a stream, or to the graph that it is capturing.
CUresult enqueue(CUstream stream, std::function<void()> work);
bool onDevice(const void *start, size_t bytes);
// roomFor reports whether the driver or cuBLAS could take so much for itself.
bool roomFor(int megabytes);

const int maxThreads = 1024;
// threadNumber is the running thread's in its block, and startThread clears what the last such one left.
unsigned threadNumber();
void startThread(unsigned thread);
// inShared stops the program unless p is in the block's shared memory.
const void *inShared(const void *p);

// runGrid runs a kernel to its end.
void runGrid(void (*call)(const Slot *), const Slot *slots, Dim grid, Dim block, size_t sharedBytes);
