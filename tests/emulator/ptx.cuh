// Plain C++ twins of kernels/ptx.cuh. Fragment layouts follow the PTX manual's sections "Matrix Fragments
// for mma.m16n8k16 with floating point type" and "ldmatrix".
#pragma once

#include <array>

#include "device.h"

template <typename T> T *shared_memory() { return reinterpret_cast<T *>(emulator::shared_memory()); }

inline unsigned pack_bf16(float low, float high) {
    return emulator::to_bf16(low) | unsigned(emulator::to_bf16(high)) << 16;
}
inline float fast_exp2(float x) { return x < -126.0f ? 0.0f : emulator::approximate(std::exp2(x), 2); }
inline float fast_reciprocal(float x) { return emulator::approximate(1.0f / x, 1); }

inline void copy_async(void *shared, const void *global) { emulator::start_copy(shared, global); }
inline void commit_copies() { emulator::commit_copies(); }
template <int Pending> void wait_for_copies() { emulator::finish_copies(Pending); }

namespace emulator {

inline void load_matrices(unsigned (&out)[4], const void *row, bool transposed) {
    require_shared_row(row);
    const auto row_of_lane = gather_lanes(Collective::LoadMatrices, static_cast<const unsigned short *>(row));
    const int group = threadIdx.x % 32 / 4, pair = 2 * (threadIdx.x % 4);
    for (int matrix = 0; matrix < 4; ++matrix) {
        const auto at = [&](int r, int c) -> unsigned {
            return row_of_lane(8 * matrix + (transposed ? c : r))[transposed ? r : c];
        };
        out[matrix] = at(group, pair) | at(group, pair + 1) << 16;
    }
}

} // namespace emulator

inline void load_matrices(unsigned (&out)[4], const void *row) { emulator::load_matrices(out, row, false); }
inline void load_matrices_transposed(unsigned (&out)[4], const void *row) {
    emulator::load_matrices(out, row, true);
}

inline void mma(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    const auto registers =
        emulator::gather_lanes(emulator::Collective::Mma, std::array{a[0], a[1], a[2], a[3], b0, b1});
    // Both operands put depth k in lane (k % 8) / 2 of a group, and in half k % 2 of a register.
    const auto element = [&](int group, int reg, int k) {
        return emulator::from_bits(registers(4 * group + k % 8 / 2)[reg] >> 16 * (k % 2) << 16);
    };
    const int at_once = emulator::products_at_once();
    for (int i = 0; i < 4; ++i) {
        const int row = threadIdx.x % 32 / 4 + 8 * (i / 2), col = 2 * (threadIdx.x % 4) + i % 2;
        for (int first = 0; first < 16; first += at_once) {
            double sum = c[i];
            for (int k = first; k < first + at_once; ++k)
                sum += element(row % 8, row / 8 + 2 * (k / 8), k) * element(col, 4 + k / 8, k);
            c[i] = emulator::accumulated(sum);
        }
    }
}
