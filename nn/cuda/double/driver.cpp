// The driver's calls, with the limits and rules that cuda.h and the programming guide give.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "double.h"

typedef std::vector<std::function<void()>> Work;

struct CUctx_st {};
struct CUmod_st {
  std::string ptx;
};
struct CUfunc_st {
  void (*call)(const Slot *);
  std::vector<size_t> sizes;
  unsigned maxThreads = 1024, maxShared = 48 << 10;
  bool awaits;
};
struct CUgraph_st {
  Work work;
};
struct CUgraphExec_st {
  Work work;
};
struct CUstream_st {
  Work work;
  CUgraph capture;
  pthread_t capturer;
};

namespace {

int setting(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

// The least that any device from sm_80 on has.
const int sharedLimit = 99 << 10, paramLimit = 4096;

typedef std::map<const char *, size_t, std::greater<const char *>> Ranges;

struct State {
  std::recursive_mutex mutex;
  bool started, failed;
  CUctx_st context;
  CUstream_st stream;
  std::map<std::string, CUfunc_st> kernels;
  Ranges device, pinned;
  size_t used;
  int launches;
};

State &state() {
  static State *s = new State();
  return *s;
}

thread_local CUcontext current;

size_t capacity() { return (size_t)setting("DOUBLE_MEGABYTES", 4096) << 20; }

bool within(const Ranges &ranges, const void *start, size_t bytes) {
  auto r = ranges.lower_bound((const char *)start);
  return r != ranges.end() && (const char *)start + bytes <= r->first + r->second;
}

void drain() {
  for (auto &work : state().stream.work)
    if (!getenv("DOUBLE_DRY")) work();
  state().stream.work.clear();
}

// numberAfter reads the number that follows label in text, or gives otherwise.
int numberAfter(const std::string &text, const char *label, int otherwise) {
  size_t at = text.find(label);
  return at == text.npos ? otherwise : atoi(text.c_str() + at + strlen(label));
}

} // namespace

#define STARTED                                                \
  std::lock_guard<std::recursive_mutex> lock(state().mutex);   \
  NEED(state().started, NOT_INITIALIZED)
#define IN_CONTEXT                                             \
  STARTED;                                                     \
  NEED(current == &state().context, INVALID_CONTEXT);          \
  if (state().failed) return CUDA_ERROR_ILLEGAL_ADDRESS
#define NOT_CAPTURING NEED(!state().stream.capture, STREAM_CAPTURE_UNSUPPORTED)

CUresult refuse(CUresult result, const char *call, const char *why) {
  fprintf(stderr, "double: %s needs %s\n", call, why);
  return result;
}

int enrol(const char *name, void (*call)(const Slot *), std::initializer_list<size_t> sizes) {
  state().kernels[name] = {call, sizes};
  return 0;
}

bool onDevice(const void *start, size_t bytes) { return within(state().device, start, bytes); }

CUresult enqueue(CUstream stream, std::function<void()> work) {
  IN_CONTEXT;
  NEED(stream == &state().stream, INVALID_HANDLE);
  (stream->capture ? stream->capture->work : stream->work).push_back(work);
  return CUDA_SUCCESS;
}

bool roomFor(int megabytes) { return state().used + ((size_t)megabytes << 20) <= capacity(); }

CUresult cuGetErrorString(CUresult error, const char **words) {
  *words = error == CUDA_ERROR_DEVICE_UNAVAILABLE ? "the device is busy" : nullptr;
  return *words ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDriverGetVersion(int *version) {
  STARTED;
  return *version = setting("DOUBLE_DRIVER", 12000), CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  NEED(flags == 0, INVALID_VALUE);
  NEED(!getenv("DOUBLE_STUB"), STUB_LIBRARY);
  return (state().started = setting("DOUBLE_DEVICES", 1)) ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  STARTED;
  NEED(ordinal == 0, INVALID_DEVICE);
  return *device = 0, CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice) {
  STARTED;
  return snprintf(name, size, "test double"), CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) {
  STARTED;
  return *bytes = capacity(), CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
  STARTED;
  std::map<int, int> known = {{CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, setting("DOUBLE_CHIP", 86) / 10},
                              {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, setting("DOUBLE_CHIP", 86) % 10},
                              {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 2},
                              {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, sharedLimit}};
  NEED(known.count(attribute), INVALID_VALUE);
  return *value = known[attribute], CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) {
  STARTED;
  NEED(!getenv("DOUBLE_BUSY"), DEVICE_UNAVAILABLE);
  return *context = &state().context, CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  STARTED;
  NOT_CAPTURING;
  NEED(!context || context == &state().context, INVALID_CONTEXT);
  return current = context, CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  IN_CONTEXT;
  NOT_CAPTURING;
  NEED(roomFor(2), OUT_OF_MEMORY);
  std::string ptx = (const char *)image;
  NEED(numberAfter(ptx, ".target sm_", 999) <= setting("DOUBLE_CHIP", 86), INVALID_PTX);
  NEED(ptx.find(".version 8.0\n") != ptx.npos, UNSUPPORTED_PTX_VERSION); // the newest that driver 12.0 reads
  return *module = new CUmod_st{ptx}, CUDA_SUCCESS;
}

// The PTX must describe the kernel that was compiled for the host.
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  IN_CONTEXT;
  size_t at = module->ptx.find(".entry " + std::string(name) + "("), bytes = 0;
  NEED(at != std::string::npos && state().kernels.count(name), NOT_FOUND);
  std::string head = module->ptx.substr(at, module->ptx.find('{', at) - at);
  std::vector<size_t> sizes;
  for (at = 0; (at = head.find(".param .", at + 1)) != head.npos;) {
    sizes.push_back(atoi(head.c_str() + at + strlen(".param .u")) / 8);
    bytes = (bytes + sizes.back() - 1) / sizes.back() * sizes.back() + sizes.back();
  }
  *function = &state().kernels[name];
  NEED(sizes == (*function)->sizes && bytes <= paramLimit, INVALID_PTX);
  at = module->ptx.find(head);
  size_t await = module->ptx.find("griddepcontrol.wait", at);
  (*function)->awaits = await < module->ptx.find(".entry ", at + 1) && module->ptx[await - 2] != ':';
  (*function)->maxThreads = numberAfter(head, ".maxntid ", 1024);
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  IN_CONTEXT;
  NEED(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value >= 0 && value <= sharedLimit, INVALID_VALUE);
  return function->maxShared = value, CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX, unsigned blockY, unsigned blockZ,
                        unsigned sharedBytes, CUstream stream, void **params, void **extra) {
  IN_CONTEXT;
  size_t threads = (size_t)blockX * blockY * blockZ;
  NEED(gridX && gridY && gridZ && gridX <= 0x7fffffff && gridY <= 65535 && gridZ <= 65535, INVALID_VALUE);
  NEED(threads && threads <= 1024 && threads <= f->maxThreads && blockZ <= 64, INVALID_VALUE);
  NEED(sharedBytes <= f->maxShared, INVALID_VALUE);
  NEED(params && !extra, INVALID_VALUE);
  std::vector<Slot> slots(f->sizes.size());
  for (size_t i = 0; i < slots.size(); i++) memcpy(&slots[i], params[i], f->sizes[i]);
  return enqueue(stream, [=] {
    state().failed |= ++state().launches == setting("DOUBLE_FAIL_AFTER", 0);
    runGrid(f->call, slots.data(), {gridX, gridY, gridZ}, {blockX, blockY, blockZ}, sharedBytes);
  });
}

// A kernel that may start early must wait for the last one itself. Here they still run in turn.
CUresult cuLaunchKernelEx(const CUlaunchConfig *c, CUfunction f, void **params, void **extra) {
  NEED(c->numAttrs == 1 && c->attrs->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, INVALID_VALUE);
  NEED(f->awaits && setting("DOUBLE_CHIP", 86) >= 90 && (!c->hStream->capture || setting("DOUBLE_DRIVER", 12000) >= 12030), NOT_SUPPORTED);
  return cuLaunchKernel(f, c->gridDimX, c->gridDimY, c->gridDimZ, c->blockDimX, c->blockDimY, c->blockDimZ, c->sharedMemBytes, c->hStream, params, extra);
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  IN_CONTEXT;
  NOT_CAPTURING;
  return *total = capacity(), *free = capacity() - std::min(capacity(), state().used), CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *at, size_t bytes) {
  IN_CONTEXT;
  NOT_CAPTURING;
  NEED(bytes > 0, INVALID_VALUE);
  void *p;
  if (state().used + bytes > capacity() || posix_memalign(&p, 256, bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  if (!getenv("DOUBLE_DRY")) memset(p, 0xff, bytes);
  state().device[(char *)p] = bytes, state().used += bytes;
  return *at = (CUdeviceptr)p, CUDA_SUCCESS;
}

// Unlike the driver's, this does not wait for the stream.
CUresult cuMemFree(CUdeviceptr at) {
  IN_CONTEXT;
  NOT_CAPTURING;
  NEED(state().device.count((char *)at), INVALID_VALUE);
  state().used -= state().device.extract((char *)at).mapped();
  return free((void *)at), CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **p, size_t bytes, unsigned flags) {
  IN_CONTEXT;
  NOT_CAPTURING;
  NEED(flags == 0 && (*p = malloc(bytes)), INVALID_VALUE);
  return state().pinned[(char *)*p] = bytes, CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  IN_CONTEXT;
  NEED(onDevice((void *)to, bytes) && within(state().pinned, from, bytes), INVALID_VALUE);
  return enqueue(stream, [=] { memcpy((void *)to, from, bytes); });
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  IN_CONTEXT;
  NEED(onDevice((void *)from, bytes) && within(state().pinned, to, bytes), INVALID_VALUE);
  return enqueue(stream, [=] { memcpy(to, (void *)from, bytes); });
}

CUresult cuStreamCreate(CUstream *stream, unsigned) {
  IN_CONTEXT;
  return *stream = &state().stream, CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  IN_CONTEXT;
  NOT_CAPTURING;
  NEED(stream == &state().stream, INVALID_HANDLE);
  drain();
  return state().failed ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  IN_CONTEXT;
  NEED(stream == &state().stream && !stream->capture, ILLEGAL_STATE);
  return stream->capture = new CUgraph_st, stream->capturer = pthread_self(), CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  IN_CONTEXT;
  NEED(stream == &state().stream && stream->capture, ILLEGAL_STATE);
  NEED(pthread_equal(stream->capturer, pthread_self()), STREAM_CAPTURE_WRONG_THREAD);
  return *graph = stream->capture, stream->capture = nullptr, CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *exec, CUgraph graph, unsigned long long) {
  IN_CONTEXT;
  NEED(roomFor(setting("DOUBLE_GRAPH_MEGABYTES", 2)), OUT_OF_MEMORY);
  return *exec = new CUgraphExec_st{graph->work}, CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec exec, CUstream stream) {
  return enqueue(stream, [=] {
    for (auto &work : exec->work) work();
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  IN_CONTEXT;
  return delete graph, CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec exec) {
  IN_CONTEXT;
  return delete exec, CUDA_SUCCESS;
}
