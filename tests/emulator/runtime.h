// What the parts of the emulator offer each other.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>

namespace emulator {

struct Dim {
    unsigned x, y, z;
};
inline thread_local Dim threadIdx, blockIdx, blockDim, gridDim;

using Body = std::function<void()>;

struct Kernel {
    const char *name;
    unsigned max_threads;
    // Returns an empty body if the bytes do not fit the kernel's parameters.
    Body (*bind)(const char *bytes, size_t size);
};

// Memory that is NaN at first in every float type, and that ends at an inaccessible page.
class GuardedMemory {
    char *mapping;
    size_t mapped;

  public:
    char *start;
    size_t size;

    explicit GuardedMemory(size_t size);
    GuardedMemory(const GuardedMemory &) = delete;
    ~GuardedMemory();

    bool holds(const void *address, size_t bytes) const {
        return address >= start && static_cast<const char *>(address) + bytes <= start + size;
    }
};

// threads.cpp: running a grid.
enum class Collective { Sync, Shuffle, LoadMatrices, Mma };
struct alignas(8) LaneSlot {
    char bytes[24];
};
void run_grid(const char *name, const Body &body, Dim grid, unsigned threads, size_t shared_bytes);
void block_barrier();
const LaneSlot *warp_barrier(Collective kind, const void *value, size_t size);
char *shared_memory();
void require_shared_row(const void *address);
void start_copy(void *shared, const void *global);
void commit_copies();
void finish_copies(unsigned pending_groups);
[[noreturn]] void fail(const char *reason);

// driver.cpp and streams.cpp: the device.
struct Stream;
// With EMULATOR_DRY, memory is only counted and nothing runs, so that a model of any size can be tried.
bool is_dry();
bool register_kernel(Kernel kernel);
bool is_device_memory(const void *address, size_t bytes);
// Runs the work, or records it if the stream is capturing.
void enqueue(Stream *stream, Body work);

inline float from_bits(uint32_t bits) {
    float value;
    std::memcpy(&value, &bits, sizeof value);
    return value;
}

inline uint32_t to_bits(float value) {
    uint32_t bits;
    std::memcpy(&bits, &value, sizeof bits);
    return bits;
}

// Rounds to the nearest, and ties to even.
inline uint16_t to_bf16(float value) {
    const uint32_t bits = to_bits(value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

} // namespace emulator
