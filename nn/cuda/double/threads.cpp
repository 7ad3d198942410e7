// A block's threads, as fibres on the caller's thread.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "double.h"

#ifndef __x86_64__
#error "the test double's fibres are written for x86-64"
#endif

Dim threadIdx, blockIdx, blockDim, gridDim;
float *sharedRoom;

// jump saves this stack's pointer in *from, and returns on the stack at to.
// Unlike swapcontext, it makes no system call.
extern "C" void jump(void **from, void *to);
asm(R"(
  .pushsection .text
jump:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
  .popsection
)");

namespace {

const int stackBytes = (64 << 10) + 320; // off a power of two, to spread over the cache

struct Fibre {
  void *stack;
  const char *file; // of the barrier it waits at, or null once it has returned
  int line;
  bool inWarp; // it waits only for its warp
} fibres[maxThreads], *running;

size_t sharedSize;
void *scheduler;
void (*kernel)(const Slot *);
const Slot *arguments;

void start() {
  kernel(arguments);
  running->file = nullptr;
  jump(&running->stack, scheduler);
}

void pick(unsigned thread) { threadIdx = {thread % blockDim.x, thread / blockDim.x % blockDim.y, thread / blockDim.x / blockDim.y}; }

[[noreturn]] void diverged(const char *file, int line) {
  fprintf(stderr, "double: only some threads of a block reached the barrier at %s:%d\n", file, line);
  _Exit(1);
}

// resume runs a thread to its next barrier.
Fibre &resume(unsigned thread, bool fresh) {
  static char *stacks = (char *)mmap(nullptr, (size_t)maxThreads * stackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  running = fibres + thread;
  if (fresh) {
    void **top = (void **)(stacks + (size_t)(thread + 1) * stackBytes);
    top[-1] = nullptr, top[-2] = (void *)start;
    running->stack = top - 8;
    startThread(thread);
  }
  pick(thread);
  jump(&scheduler, running->stack);
  return *running;
}

void together(const Fibre &a, const Fibre &b) {
  const Fibre &waiting = a.file ? a : b;
  if (a.file != b.file || (a.file && a.line != b.line)) diverged(waiting.file, waiting.line);
}

// runWarp runs one to its block's next barrier, and gives one of its lanes.
const Fibre &runWarp(unsigned first, unsigned lanes, bool backwards, bool fresh) {
  for (;; fresh = false) {
    const Fibre &leader = resume(first + (backwards ? lanes - 1 : 0), fresh);
    for (unsigned i = 1; i < lanes; i++) together(resume(first + (backwards ? lanes - 1 - i : i), fresh), leader);
    if (!leader.file || !leader.inWarp) return leader;
    if (lanes < 32) diverged(leader.file, leader.line);
  }
}

void runBlock(unsigned threads, bool backwards) {
  unsigned warps = (threads + 31) / 32;
  for (bool fresh = true;; fresh = false) {
    const Fibre *leader = nullptr;
    for (unsigned i = 0; i < warps; i++) {
      unsigned first = 32 * (backwards ? warps - 1 - i : i);
      const Fibre &lane = runWarp(first, min(32, threads - first), backwards, fresh);
      together(lane, *(leader = leader ? leader : &lane));
    }
    if (!leader->file) return;
  }
}

void waitAt(const char *file, int line, bool inWarp) {
  running->file = file, running->line = line, running->inWarp = inWarp;
  jump(&running->stack, scheduler);
}

} // namespace

void barrier(const char *file, int line) { waitAt(file, line, false); }
void warpBarrier(const char *file, int line) { waitAt(file, line, true); }
unsigned threadNumber() { return running - fibres; }

const void *inShared(const void *p) {
  if ((size_t)((const char *)p - (const char *)sharedRoom) < sharedSize) return p;
  fprintf(stderr, "double: an address is outside the block's shared memory\n");
  _Exit(1);
}

void runGrid(void (*call)(const Slot *), const Slot *slots, Dim grid, Dim block, size_t sharedBytes) {
  kernel = call, arguments = slots, gridDim = grid, blockDim = block, sharedSize = sharedBytes;
  sharedRoom = sharedBytes ? (float *)malloc(sharedBytes) : nullptr;
  static bool backwards, lastFirst;
  lastFirst = !lastFirst;
  for (size_t i = 0, blocks = (size_t)grid.x * grid.y * grid.z; i < blocks; i++) {
    size_t at = lastFirst ? blocks - 1 - i : i;
    blockIdx = {unsigned(at % grid.x), unsigned(at / grid.x % grid.y), unsigned(at / grid.x / grid.y)};
    if (sharedRoom) memset(sharedRoom, 0xff, sharedBytes);
    runBlock(block.x * block.y * block.z, backwards = !backwards);
  }
  free(sharedRoom);
}
