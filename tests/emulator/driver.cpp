// The part of libcuda that relata calls, with an RTX 3090's limits: devices, kernels and memory.
//
// EMULATOR_GPUS, EMULATOR_MAJOR, EMULATOR_DRIVER, EMULATOR_MEMORY_KIB and EMULATOR_CARD describe other
// machines.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "card.h"
#include "driver.h"

namespace emulator {

namespace {

constexpr size_t kDefaultShared = 48 << 10, kMostShared = 99 << 10;

struct Function {
    Kernel kernel;
    size_t shared_limit = kDefaultShared;
};
using Module = std::map<std::string, Function>;

thread_local void *current_context;

std::mutex memory_lock;
std::map<const void *, std::unique_ptr<GuardedMemory>, std::greater<>> allocations;
size_t bytes_in_use;

Module &all_kernels() {
    static Module kernels;
    return kernels;
}

size_t setting(const char *name, size_t fallback) {
    return std::getenv(name) ? std::atol(std::getenv(name)) : fallback;
}
size_t total_memory() { return setting("EMULATOR_MEMORY_KIB", 24 << 20) << 10; }

template <typename T> Status fill(T *to, T value, size_t count, Stream *stream) {
    if (!is_device_memory(to, count * sizeof(T)) || reinterpret_cast<uintptr_t>(to) % sizeof(T))
        return InvalidValue;
    enqueue(stream, [=] { std::fill_n(to, count, value); });
    return Success;
}

// A real capture would take these copies, and replay them from host memory that is long gone.
Status copy_with_host(void *to, const void *from, const void *on_device, size_t bytes) {
    if (breaks_capture()) return CaptureUnsupported;
    if (!is_device_memory(on_device, bytes)) return InvalidValue;
    if (!is_dry()) std::memcpy(to, from, bytes);
    return Success;
}

} // namespace

bool is_dry() {
    static const bool dry = setting("EMULATOR_DRY", 0);
    return dry;
}

bool register_kernel(Kernel kernel) { return all_kernels().emplace(kernel.name, Function{kernel}).second; }

bool is_device_memory(const void *address, size_t bytes) {
    const std::lock_guard lock(memory_lock);
    const auto below = allocations.lower_bound(address);
    return below != allocations.end() && below->second->holds(address, bytes);
}

extern "C" {

void emulator_choose_card(unsigned number) { card = number; }

Status cuInit(unsigned) { return setting("EMULATOR_GPUS", 1) ? Success : NoDevice; }
Status cuDriverGetVersion(int *version) { return *version = setting("EMULATOR_DRIVER", 13000), Success; }
Status cuDeviceGetCount(int *count) { return *count = setting("EMULATOR_GPUS", 1), Success; }
Status cuDeviceGet(int *device, int ordinal) { return *device = ordinal, Success; }
Status cuDeviceGetName(char *name, int size, int) { return std::snprintf(name, size, "emulator"), Success; }
Status cuDeviceTotalMem_v2(size_t *bytes, int) { return *bytes = total_memory(), Success; }

Status cuDeviceGetAttribute(int *value, int attribute, int) {
    constexpr int kMajor = 75, kMinor = 76;
    *value = attribute == kMajor ? setting("EMULATOR_MAJOR", 8) : card % 2 ? 0 : 6;
    return attribute == kMajor || attribute == kMinor ? Success : InvalidValue;
}

Status cuDevicePrimaryCtxRetain(void **context, int) { return *context = &allocations, Success; }
Status cuCtxSetCurrent(void *context) { return current_context = context, Success; }

// The image is ignored: the same sources were compiled into this library.
Status cuModuleLoadData(Module **module, const void *) {
    return *module = new Module(all_kernels()), Success;
}
Status cuModuleUnload(Module *module) { return delete module, Success; }

Status cuModuleGetFunction(Function **function, Module *module, const char *name) {
    return module->count(name) ? (*function = &module->at(name), Success) : NotFound;
}

Status cuFuncSetAttribute(Function *function, int attribute, int value) {
    constexpr int kMaxDynamicShared = 8;
    return attribute == kMaxDynamicShared && size_t(value) <= kMostShared
               ? (function->shared_limit = value, Success)
               : InvalidValue;
}

Status cuLaunchKernel(Function *function, unsigned x, unsigned y, unsigned z, unsigned threads,
                      unsigned threads_y, unsigned threads_z, unsigned shared, Stream *stream,
                      void **parameters, void **extra) {
    if (!current_context) return InvalidContext;
    if (threads_y != 1 || threads_z != 1 || threads % 32)
        fail("only blocks of whole warps along x are emulated");
    if (parameters || extra[0] != (void *)1 || extra[2] != (void *)2 || extra[4])
        fail("only packed parameters are emulated");
    const Kernel kernel = function->kernel;
    if (!x || !y || !z || !threads || x > 0x7fffffff || y > 65535 || z > 65535) return InvalidValue;
    if (threads > std::min(kernel.max_threads, 1024u) || shared > function->shared_limit) return InvalidValue;
    const Body body = kernel.bind(static_cast<const char *>(extra[1]), *static_cast<size_t *>(extra[3]));
    if (!body) return LaunchOutOfResources;
    enqueue(stream, [=] { run_grid(kernel.name, body, {x, y, z}, threads, shared); });
    return Success;
}

Status cuMemAlloc_v2(void **address, size_t bytes) {
    if (!current_context) return InvalidContext;
    if (breaks_capture()) return CaptureUnsupported;
    if (bytes == 0) return InvalidValue;
    const std::lock_guard lock(memory_lock);
    if (bytes_in_use + bytes > total_memory()) return OutOfMemory;
    auto memory = std::make_unique<GuardedMemory>(bytes);
    *address = memory->start;
    allocations[*address] = std::move(memory);
    bytes_in_use += bytes, ++counts.allocations;
    return Success;
}

Status cuMemFree_v2(void *address) {
    if (captures > 0) fail("freeing may wait for the whole device, which spoils any thread's capture");
    const std::lock_guard lock(memory_lock);
    if (!allocations.count(address)) fail("cuMemFree of memory that is not allocated");
    bytes_in_use -= allocations[address]->size;
    allocations.erase(address);
    return Success;
}

Status cuMemGetInfo_v2(size_t *free, size_t *total) {
    const std::lock_guard lock(memory_lock);
    return *total = total_memory(), *free = *total - bytes_in_use, Success;
}

Status cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes, Stream *) {
    return copy_with_host(to, from, to, bytes);
}
Status cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes, Stream *) {
    return copy_with_host(to, from, from, bytes);
}

Status cuMemcpyDtoDAsync_v2(void *to, const void *from, size_t bytes, Stream *stream) {
    if (!is_device_memory(to, bytes) || !is_device_memory(from, bytes)) return InvalidValue;
    enqueue(stream, [=] { std::memcpy(to, from, bytes); });
    return Success;
}

Status cuMemsetD16Async(uint16_t *to, uint16_t value, size_t count, Stream *stream) {
    return fill(to, value, count, stream);
}
Status cuMemsetD32Async(uint32_t *to, uint32_t value, size_t count, Stream *stream) {
    return fill(to, value, count, stream);
}

} // extern "C"
} // namespace emulator
