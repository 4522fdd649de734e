// CUDA's built-in types and functions, for compiling the kernels as ordinary C++.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <tuple>

#include "card.h"
#include "runtime.h"

#define __global__
#define __device__
#define __forceinline__ inline
#ifndef __launch_bounds__
#define __launch_bounds__(...)
#endif

// As aligned as the hardware demands: the build traps on any access that is less so.
struct alignas(8) int2 {
    int x, y;
};
struct alignas(8) uint2 {
    unsigned x, y;
};
struct alignas(8) float2 {
    float x, y;
};
struct alignas(16) uint4 {
    unsigned x, y, z, w;
};
struct alignas(16) float4 {
    float x, y, z, w;
};

using emulator::blockDim, emulator::blockIdx, emulator::gridDim, emulator::threadIdx;
using std::max, std::min;

// The errors are those in the CUDA programming guide's table of mathematical functions.
inline float rsqrtf(float x) { return emulator::approximate(1.0 / std::sqrt(double(x)), 2); }
#define expf(x) emulator::approximate(std::exp(float(x)), 2)
#define logf(x) emulator::approximate(std::log(float(x)), 1)
#define log2f(x) emulator::approximate(std::log2(float(x)), 1)

inline float __fmul_rn(float a, float b) { return a * b; }
inline float __uint_as_float(unsigned bits) { return emulator::from_bits(bits); }
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    unsigned picked = 0;
    for (int i = 0; i < 4; ++i)
        picked |= ((uint64_t(high) << 32 | low) >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return picked;
}
inline void __syncthreads() { emulator::block_barrier(); }

namespace emulator {

// Waits for the whole warp, and gives access to what each lane brought.
template <typename T> auto gather_lanes(Collective kind, const T &mine) {
    static_assert(sizeof(T) <= sizeof(LaneSlot));
    const LaneSlot *slots = warp_barrier(kind, &mine, sizeof(T));
    return [slots](int lane) -> const T & { return *reinterpret_cast<const T *>(slots + lane); };
}

// Reads a kernel's parameters from the bytes given to cuLaunchKernel, which must match them exactly.
template <typename... Parameters> Body bind(void (*kernel)(Parameters...), const char *bytes, size_t size) {
    size_t offset = 0;
    const auto read = [&](auto &value) {
        const size_t alignment = alignof(decltype(value)),
                     start = (offset + alignment - 1) / alignment * alignment;
        offset = start + sizeof value;
        if (offset <= size) std::memcpy(&value, bytes + start, sizeof value);
    };
    std::tuple<Parameters...> values;
    std::apply([&](auto &...value) { (read(value), ...); }, values);
    return offset == size ? Body([=] { std::apply(kernel, values); }) : Body();
}

} // namespace emulator

inline void __syncwarp() { emulator::gather_lanes(emulator::Collective::Sync, 0); }

template <typename T> T __shfl_xor_sync(unsigned lanes, T value, int flip) {
    if (lanes != 0xffffffffu) emulator::fail("only whole-warp shuffles are emulated");
    return emulator::gather_lanes(emulator::Collective::Shuffle, value)((threadIdx.x % 32) ^ flip);
}

#define REGISTER_KERNEL(name, threads)                               \
    static const bool name##_registered = emulator::register_kernel( \
        {#name, threads, [](const char *bytes, size_t size) { return emulator::bind(name, bytes, size); }});
