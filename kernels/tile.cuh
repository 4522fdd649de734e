// Tiles of bf16 rows in shared memory, and the two tensor-core products that attention is made of.
#pragma once

#include "common.cuh"

constexpr int kTileRows = 64;
// Four warps, each with 16 rows of the block's own tiles.
constexpr int kTileThreads = 128;

// A warp's 16 x Cols matrix of f32, in mma's accumulator layout. Of its entries, a thread holds those in
// rows lane / 4 and lane / 4 + 8, the two `half`s, and in every group of 8 columns a pair.
template <int Cols> struct Fragment {
    float values[Cols / 8][4] = {};

    // Calls visit(value, half, column) for each entry that this thread holds.
    template <typename Visit> __device__ __forceinline__ void for_each(Visit visit) {
#pragma unroll
        for (int group = 0; group < Cols / 8; ++group) {
#pragma unroll
            for (int i = 0; i < 4; ++i)
                visit(values[group][i], i / 2, 8 * group + 2 * (lane_index() % 4) + i % 2);
        }
    }

    // The same, with the matching entry of another fragment as the second argument.
    template <typename Visit> __device__ __forceinline__ void for_each_with(Fragment &other, Visit visit) {
#pragma unroll
        for (int group = 0; group < Cols / 8; ++group) {
#pragma unroll
            for (int i = 0; i < 4; ++i)
                visit(values[group][i], other.values[group][i], i / 2,
                      8 * group + 2 * (lane_index() % 4) + i % 2);
        }
    }
};

template <int D> struct Tile {
    // 16 bytes of padding put the eight rows that ldmatrix reads together in different banks.
    bf16 rows[kTileRows][D + 8];

    // The block starts copying rows `first` onward of a matrix; those from `end` on become zeros.
    __device__ __forceinline__ void load(const bf16 *matrix, int stride, int first, int end) {
#pragma unroll
        for (int pass = 0; pass < kTileRows * D / 8 / kTileThreads; ++pass) {
            const int piece = pass * kTileThreads + threadIdx.x, row = piece / (D / 8),
                      col = piece % (D / 8) * 8;
            copy_async(&rows[row][col], matrix + size_t(min(first + row, end - 1)) * stride + col,
                       first + row < end);
        }
    }

    // Where this lane points ldmatrix for the 16 x 16 square at (row, col). Its four matrices are then the
    // top left, bottom left, top right and bottom right.
    __device__ __forceinline__ const bf16 *square(int row, int col) const {
        return &rows[row + lane_index() % 16][col + lane_index() / 16 * 8];
    }

    // This warp's 16 rows, times the transpose of the 16 rows of `other` from `other_row`.
    __device__ __forceinline__ Fragment<16> times_transposed(const Tile &other, int other_row) const {
        Fragment<16> product;
#pragma unroll
        for (int col = 0; col < D; col += 16) {
            unsigned a[4], b[4];
            load_matrices(a, square(threadIdx.x / 32 * 16, col));
            load_matrices(b, other.square(other_row, col));
            mma(product.values[0], a, b[0], b[2]);
            mma(product.values[1], a, b[1], b[3]);
        }
        return product;
    }

    // sum += weights times the 16 rows from `row`. Two accumulators side by side are one A operand.
    __device__ __forceinline__ void mix_into(Fragment<D> &sum, const Fragment<16> &weights, int row) const {
        const auto &w = weights.values;
        const unsigned a[4] = {pack_bf16(w[0][0], w[0][1]), pack_bf16(w[0][2], w[0][3]),
                               pack_bf16(w[1][0], w[1][1]), pack_bf16(w[1][2], w[1][3])};
#pragma unroll
        for (int col = 0; col < D; col += 16) {
            unsigned b[4];
            load_matrices_transposed(b, square(row, col));
            mma(sum.values[col / 8], a, b[0], b[1]);
            mma(sum.values[col / 8 + 1], a, b[2], b[3]);
        }
    }

    // Writes this warp's result to its rows of a matrix that has `end` rows. It goes by way of the warp's
    // rows of this tile, which it overwrites, so that global stores are 16 bytes wide.
    __device__ __forceinline__ void write_through(bf16 *matrix, int stride, int end,
                                                  const Fragment<D> &result) {
        const int lane = lane_index(), top = threadIdx.x / 32 * 16, first = blockIdx.x * kTileRows;
        __syncwarp();
#pragma unroll
        for (int group = 0; group < D / 8; ++group) {
#pragma unroll
            for (int half = 0; half < 2; ++half)
                *reinterpret_cast<unsigned *>(&rows[top + 8 * half + lane / 4][8 * group + 2 * (lane % 4)]) =
                    pack_bf16(result.values[group][2 * half], result.values[group][2 * half + 1]);
        }
        __syncwarp();
#pragma unroll
        for (int pass = 0; pass < 16 * D / 8 / 32; ++pass) {
            const int piece = 32 * pass + lane, row = top + piece / (D / 8), col = piece % (D / 8) * 8;
            if (first + row < end)
                *reinterpret_cast<uint4 *>(matrix + size_t(first + row) * stride + col) =
                    *reinterpret_cast<const uint4 *>(&rows[row][col]);
        }
    }
};
