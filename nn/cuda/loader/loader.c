// Stands for -lcuda when loupe is linked, so that the binary starts without a driver.
// Each call of cuda.h is a jump through a slot, which loadDriver fills.
// ../make writes calls.h, which has CALL(name) for each but cuInit.
#include <dlfcn.h>
#include <stddef.h>

#pragma GCC visibility push(hidden)

enum { SUCCESS = 0, NOT_SUPPORTED = 801 };

static int missing(void) { return NOT_SUPPORTED; }

#define CALL(name)              \
  void *slot_##name = missing;  \
  __asm__(".text\n.globl " #name "\n.hidden " #name "\n.type " #name ", @function\n" #name ": jmp *slot_" #name "(%rip)");
CALL(startDriver)
#include "calls.h"
#undef CALL

// Package cu calls this as it loads, and ends the process if it fails. The driver's own is
// startDriver, so that a program without a GPU can say why, and one that wants none does not wait.
int cuInit(unsigned flags) { return SUCCESS; }

static void fill(void **slot, void *driver, const char *name) {
  void *call = dlsym(driver, name);
  if (call) *slot = call;
}

// loadDriver gives NULL, or why there is no driver.
const char *loadDriver(void) {
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
  if (!driver) return dlerror();
  fill(&slot_startDriver, driver, "cuInit");
#define CALL(name) fill(&slot_##name, driver, #name);
#include "calls.h"
  return NULL;
}
